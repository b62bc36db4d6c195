"""When each runner should pass a camera, corrected by the runners who were recognised."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tracks.arrays import Floats
from tracks.race import Runner

_UNEVEN = 0.012
"""How far from even speed a runner usually is halfway between two splits, as a share of the time between them."""
_JITTER = 10.0
"""Seconds: a camera sees a runner for a while, and does not stand exactly at its kilometre."""
_UNCHECKED_CLOCK = 60.0
"""Seconds by which a camera's clock may be off, until someone is recognised there."""
_UNTIMED = 0.02
"""The share of runners whose time says nothing: a late start, a long stop, a faulty mat."""


class Anchor(NamedTuple):
    """A runner who was surely seen."""

    runner: int
    """The place in the roster."""
    camera: str
    km: float
    passed: float
    """Seconds of the epoch, by the camera's clock."""


@dataclass(frozen=True, eq=False)
class Forecast:
    """For one camera, by the runner's place in the roster. NaN where nothing is known."""

    passes: Floats
    """Seconds of the epoch, by that camera's clock."""
    spreads: Floats

    def evidence(self, passed: Floats) -> Floats:
        """(moments, runners) the log of how many times likelier each moment is for a runner than for anybody."""
        known = ~np.isnan(self.passes)
        if not known.any():
            return np.zeros((len(passed), len(known)), dtype=np.float32)
        # Counted from the first runner, single precision holds the seconds, at a third of the time.
        first = self.passes[known].min()
        moments, passes = (np.nan_to_num(times - first).astype(np.float32) for times in (passed, self.passes))
        spreads = np.where(known, self.spreads, np.inf).astype(np.float32)
        errors = (moments[:, None] - passes) / spreads
        densities = (0.3676 / spreads) / (1 + errors**2 / 3) ** 2  # Student's t with three degrees of freedom.
        anybody = 0.8 * densities.sum(axis=1, keepdims=True) / int(known.sum()) + 0.2 / (passes.max() + 1800)
        evidence = np.log(densities * ((1 - _UNTIMED) / anybody) + _UNTIMED)
        evidence *= known
        evidence[np.isnan(passed)] = 0
        return evidence


class Timeline:
    def __init__(self, runners: Sequence[Runner], guns: Mapping[str, float]) -> None:
        """`guns` are the known starts, in seconds of the epoch, by wave."""
        self._runners, self._guns = runners, guns
        self._waves, self._wave_of = np.unique([runner.wave for runner in runners], return_inverse=True)
        self._at: dict[float, Floats] = {}

    def guns(self, anchors: Sequence[Anchor]) -> dict[str, float]:
        """The given starts, and those that follow from the anchors of all cameras."""
        found: dict[str, list[float]] = {}
        for anchor in anchors:
            if not np.isnan(since := self._course(anchor.km)[0, anchor.runner]):
                found.setdefault(self._runners[anchor.runner].wave, []).append(anchor.passed - since)
        return {wave: float(np.median(moments)) for wave, moments in found.items()} | dict(self._guns)

    def forecast(self, km: float, anchors: Sequence[Anchor], guns: Mapping[str, float]) -> Forecast:
        """`anchors` are this camera's. They correct its clock, and the pace of the course since the last split."""
        since, slack, unsteady = self._course(km)
        guns = self.guns(anchors) | dict(guns)
        passes = since + np.array([guns.get(wave, np.nan) for wave in self._waves.tolist()])[self._wave_of]
        spreads = np.hypot(_JITTER, slack * np.hypot(_UNEVEN, 0.12 * unsteady))
        anchors = [anchor for anchor in anchors if not np.isnan(passes[anchor.runner])]
        if not anchors:
            return Forecast(passes, np.hypot(2 * spreads, _UNCHECKED_CLOCK))

        rows = np.array([anchor.runner for anchor in anchors])
        late = np.array([anchor.passed for anchor in anchors]) - passes[rows]
        causes = np.column_stack([np.ones(len(passes)), slack - np.median(slack[rows]), slack * unsteady])
        firmness = np.diag([0, 1 / 0.03**2, 1 / 0.2**2])
        correction, scale = np.array([np.median(late), 0, 0]), 1.0
        for _ in range(6):  # Least squares that gives up on outliers.
            errors = (late - causes[rows] @ correction) / spreads[rows]
            # Until many are recognised, the spread stays wider than they show.
            scale = (len(rows) * 1.3 * np.median(np.abs(errors)) + 3 * 4) / (len(rows) + 3)
            weighed = causes[rows].T / (1 + (errors / scale) ** 2 / 3) / (scale * spreads[rows]) ** 2
            correction = np.linalg.solve(weighed @ causes[rows] + firmness, weighed @ late)
        return Forecast(passes + causes @ correction, scale * spreads)

    def _course(self, km: float) -> Floats:
        """(3, runners): seconds since the gun; the seconds between the splits on either side, less the nearer one of
        them is; and by what share the runner was slower there than before."""
        if km not in self._at:
            self._at[km] = np.array([_passing(runner, km) for runner in self._runners]).reshape(-1, 3).T
        return self._at[km]


def _passing(runner: Runner, km: float) -> tuple[float, float, float]:
    seconds = runner.seconds_at(km)
    if seconds is None or runner.start is None:
        return np.nan, 0, 0
    places, times = (0, *runner.km), (0, *runner.seconds)
    after = min(max(int(np.searchsorted(places, km)), 1), len(runner.km))
    length, time = places[after] - places[after - 1], times[after] - times[after - 1]
    share = min((km - places[after - 1]) / length, 1)
    slower = time / length / (times[after - 1] / places[after - 1]) - 1 if after > 1 else 0
    return runner.start + seconds, time * 4 * share * (1 - share), min(slower, 1)
