"""The start and finish of one race: gun or net times, and the finish's distance, which must agree with the splits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from importers.race.result_columns import TimeColumn
from importers.race.times import HALF_KM, MARATHON_KM, MILE_KM, distance, duration, time_of_day
from tracks.arrays import Floats
from tracks.errors import PacerError

_USUAL_KM = np.array([5, 10, 15, 10 * MILE_KM, HALF_KM, MARATHON_KM, 50, 50 * MILE_KM, 100, 100 * MILE_KM])
FIRST_HOUR = 3600
"""Seconds. A field whose first start is earlier counts from the gun. For a gun at midnight that is the same."""
_LATEST = 6 * 3600
_EARLIEST_HOUR = 4
"""A start at 3:10 is minutes and seconds, and one at 9:10 a time of day."""


@dataclass(frozen=True)
class PaceParams:
    """How evenly a field of runners is taken to run."""

    distance_tolerance: float = 0.04
    """Share by which a distance extrapolated from the last split may miss a usual one. More guesses more distances."""
    time_tolerance: float = 0.15
    last_leg_tolerance: float = 0.5
    """Shares of the whole time and of the last leg's by which a finish may miss an even pace. More lets a column of
    paces or placings pass for finish times."""
    even_km: float = 16
    """Runners hold their pace up to here. More takes fatigue for a wait at the start."""
    runner_sigma: float = 0.03
    course_sigma: float = 0.03
    """Relative standard deviations between the paces of the first two legs: of one runner, and of all alike because
    of a hill. More asks the user more often whether times are gun or net."""
    max_runners: int = 30
    """That count as evidence. More is overconfident, as those who start late also run differently."""
    outlier_chi2: float = 9.0
    """Caps one runner's squared z-score. More lets one faulty time decide."""
    decisive_chi2: float = 25.0
    """By how much gun or net times must fit better. More asks the user more often."""


PACE = PaceParams()


@dataclass(frozen=True)
class LastSplit:
    """Each runner's; NaN for one who has none."""

    km: Floats
    seconds: Floats

    @classmethod
    def of(cls, km: Floats, seconds: Floats) -> "LastSplit":
        """From (splits,) kilometres and (rows, splits) times."""
        reached = np.where(np.isnan(seconds), np.nan, km)
        return cls(*(np.fmax.reduce(each, axis=1, initial=np.nan) for each in (reached, seconds)))

    def is_followed_by_leg(self, finish: Floats) -> bool:
        """Whether these times are of the last leg, and not of the whole race."""
        return bool(np.nanmedian(finish / self.seconds) < 0.9)

    def extrapolate(self, finish: Floats) -> Floats:
        """The kilometres that each runner covers in this time at their pace so far."""
        return self.km * finish / self.seconds


def read_finish(
    column: TimeColumn, race: str, km: float | None, last: LastSplit, starts: Floats | None
) -> tuple[Floats, Floats]:
    """(rows,) kilometres and seconds. `km` is the user's distance; `starts` are given if splits are times of day."""
    if np.isnan(column.values).all():
        return column.values, column.values
    if starts is not None and not np.nanmedian(column.values - starts - last.seconds) >= 0:
        starts = None
    km = km or _km_in_name(race, column, last, starts)
    about = km or float(np.nanmedian(last.km)) * 1.1
    if not np.isnan(about) and (finish := column.seconds(about, starts)) is not None:
        finish = finish + last.seconds if last.is_followed_by_leg(finish) else finish
        if (distances := np.full(len(finish), km) if km else _usual_km(finish, last)) is not None:
            return distances, finish
    option = f"--distance '{race}=KM'" if race else "--distance KM"
    raise PacerError(
        f"column {column.name!r} holds finish times, but their distance is not clear; give {option} or, if the"
        " finish is in another column, --column finish=NAME"
    )


def check_finish(name: str, km: Floats, finish: Floats, last: LastSplit) -> None:
    """A pace or a placing, read in the unit that suits it best, shows as a last leg that nobody runs."""
    even = last.seconds * km / last.km
    allowed = PACE.time_tolerance * even + PACE.last_leg_tolerance * np.abs(even - last.seconds)
    if abs(np.nanmedian((finish - even) / allowed)) > 1:
        raise PacerError(
            f"column {name!r} gives a finish at {np.nanmedian(km):g} km after about {np.nanmedian(finish) / 60:.0f}"
            f" minutes, and the splits lead to {np.nanmedian(even) / 60:.0f}; check the distance, and name the column"
            " of finish times with --column finish=NAME"
        )


def _km_in_name(race: str, column: TimeColumn, last: LastSplit, starts: Floats | None) -> float | None:
    """Unless the times rule it out: `Marathon Weekend` has shorter races too."""
    if (km := distance(race)) is None or (finish := column.seconds(km, starts)) is None:
        return None
    return None if np.nanmedian(last.extrapolate(finish)) < 0.8 * km and not last.is_followed_by_leg(finish) else km


def _usual_km(finish: Floats, last: LastSplit) -> Floats | None:
    """For each runner, the usual race distance that the splits lead to. None if they lead to none."""
    if abs(np.nanmedian(finish - last.seconds)) < 1:  # The last split is the finish.
        return np.full(len(finish), np.nanmedian(last.km[finish == last.seconds]))
    reached = last.extrapolate(finish)
    usual = _USUAL_KM[np.argmin(np.abs(np.log(np.nan_to_num(reached, nan=1)[:, None] / _USUAL_KM)), axis=1)]
    if not abs(np.nanmedian(reached / usual) - 1) < PACE.distance_tolerance:
        return None
    # One table can hold several races without saying so. Only a distance that many share is one.
    values, counts = np.unique(usual[np.abs(reached / usual - 1) < PACE.distance_tolerance], return_counts=True)
    common = values[counts >= 0.05 * counts.sum()]
    return np.where(np.isin(usual, common), usual, common[0] if len(common) == 1 else np.nan)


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
    if len(km) < 2 or km[1] > PACE.even_km:
        return None
    even = (seconds[:, 1] - seconds[:, 0]) * km[0] / (km[1] - km[0])
    if not (timed := even > 0).any():
        return None

    def chi2(wait: Floats) -> float:
        slower = ((seconds[:, 0] - wait) / even - 1)[timed]
        shared, count = np.median(slower), min(len(slower), PACE.max_runners)
        own = np.minimum(((slower - shared) / PACE.runner_sigma) ** 2, PACE.outlier_chi2).mean() * count
        return float(own + shared**2 / (PACE.course_sigma**2 + PACE.runner_sigma**2 / count))

    lead = chi2(0 * delay) - chi2(delay)
    return None if abs(lead) < PACE.decisive_chi2 else lead > 0
