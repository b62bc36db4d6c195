"""The start column of a results table: times of day, or how long after the gun each runner crossed the line."""

from collections.abc import Sequence

import numpy as np

from importers.times import duration, time_of_day
from tracks.arrays import Floats

FIRST_HOUR = 3600
"""Seconds. A field whose first start is earlier counts from the gun. For a gun at midnight that is the same."""
_LATEST = 6 * 3600
_EARLIEST_HOUR = 4
"""A start at 3:10 is minutes and seconds, and one at 9:10 a time of day."""
_EVEN_KM = 16
"""Up to here runners hold their pace."""
_RUNNER_SPREAD, _COURSE_SPREAD = 0.03, 0.03
"""By what share the paces of the first two legs differ: for one runner, and for all alike because of a hill."""
_MOST_EVIDENCE = 30
"""Runners. More do not make it surer, as those who start late also run differently."""
_OUTLIER, _SURE = 9.0, 25.0
"""Three and five standard deviations, squared."""


def read_starts(cells: Sequence[str]) -> Floats:
    """Seconds since midnight or since the gun. NaN where unknown."""
    written = [duration(cell) for cell in cells]
    short = [one.value for one in written if one and one.parts == 2]
    if short and (min(short) < _EARLIEST_HOUR * 60 or max(short) >= 24 * 60):
        elapsed = np.array([one.value if one and one.parts > 1 else np.nan for one in written])
        # As hours and minutes, these are starts on both sides of midnight.
        if not (max(short) >= 22 * 60 and all(value < 120 or 22 * 60 <= value < 24 * 60 for value in short)):
            return elapsed
    return np.array([time_of_day(cell) for cell in cells], dtype=float)


def are_elapsed(starts: Floats) -> bool:
    known = starts[~np.isnan(starts)]
    return bool(len(known) and known.min() < FIRST_HOUR and known.max() < _LATEST)


def count_from_gun(km: Floats, seconds: Floats, delay: Floats) -> bool | None:
    """Whether (rows, splits) times include each runner's wait for the line, which makes the first leg look slow.

    None if the times do not tell.
    """
    if len(km) and (seconds[:, 0] <= delay).sum() > len(delay) / 10:
        return False
    if len(km) < 2 or km[1] > _EVEN_KM:
        return None
    even = (seconds[:, 1] - seconds[:, 0]) * km[0] / (km[1] - km[0])
    if not (timed := even > 0).any():
        return None

    def misfit(wait: Floats) -> float:
        slower = ((seconds[:, 0] - wait) / even - 1)[timed]
        shared, count = np.median(slower), min(len(slower), _MOST_EVIDENCE)
        own = np.minimum(((slower - shared) / _RUNNER_SPREAD) ** 2, _OUTLIER).mean() * count
        return float(own + shared**2 / (_COURSE_SPREAD**2 + _RUNNER_SPREAD**2 / count))

    lead = misfit(0 * delay) - misfit(delay)
    return None if abs(lead) < _SURE else lead > 0
