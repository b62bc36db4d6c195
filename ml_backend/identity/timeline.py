"""Space and time as evidence: which sightings cannot be one person, and when each runner should pass a camera."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tracks.arrays import Bools, Floats
from tracks.race import Runner, metres

Spans = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class TravelParams:
    """Raising any of these rules out fewer pairs of sightings."""

    sprint: float = 12.0
    """Metres a second, along a course."""
    drive: float = 50.0
    """Metres a second, between GPS positions."""
    sight: float = 200.0
    """Metres within which two cameras may show one person at the same moment."""
    clock_error: float = 10.0
    """Seconds by which two cameras may disagree."""
    passing: float = 90.0
    """Seconds for which a runner may stay in one camera's sight."""


@dataclass(frozen=True)
class ForecastParams:
    """Raising any of these weakens time as evidence."""

    uneven_pace: float = 0.012
    """A runner's usual deviation from even speed halfway between two splits, as a share of the time between them."""
    jitter: float = 10.0
    """Seconds: a camera sees a runner for a while, and does not stand exactly at its kilometre."""
    unchecked_clock: float = 60.0
    """Seconds by which a camera's clock may be off, until someone is recognised there."""
    outliers: float = 0.02
    """The share of runners whose time says nothing: a late start, a long stop, a faulty mat."""


TRAVEL, FORECAST = TravelParams(), ForecastParams()


@dataclass(frozen=True)
class Place:
    """Where and when a target was seen."""

    video: int
    camera: str
    spans: Spans
    """The seconds of the video in which the target shows, both ends included."""
    passed: float | None = None
    """When it was nearest to the camera, in seconds of the epoch."""
    km: float | None = None
    position: tuple[float, float] | None = None
    """Latitude and longitude."""


def clashes(these: Sequence[Place], those: Sequence[Place], racing: bool) -> Bools:
    """(these, those) cannot-link constraints: True where the two show together, or are too far apart for the time
    between them. Someone who is `racing` passes each kilometre once."""
    passed, km, camera, video, first, last, *position = _columns(these)[..., None]
    their_passed, their_km, their_camera, their_video, start, end, *their_position = _columns(those)[:, None]
    seconds, along = np.abs(passed - their_passed), 1000 * np.abs(km - their_km)
    allowed = seconds + TRAVEL.clock_error
    clashing = (metres(np.dstack(position), np.dstack(their_position)) - TRAVEL.sight) / TRAVEL.drive > allowed
    if racing:
        clashing |= (along - TRAVEL.sight) / TRAVEL.sprint > allowed
        clashing |= (camera == their_camera) & (along == 0) & (seconds > TRAVEL.passing)
    for row, column in np.argwhere((video == their_video) & (first <= end) & (start <= last)):
        clashing[row, column] |= spans_overlap(these[row].spans, those[column].spans)
    return clashing


def spans_overlap(these: Spans, those: Spans) -> bool:
    return any(first <= end and start <= last for first, last in these for start, end in those)


def _columns(places: Sequence[Place]) -> Floats:
    """(8, N). NaN stands for the unknown, which clashes with nothing."""
    rows = [
        (at.passed, at.km, hash(at.camera), at.video, at.spans[0][0], at.spans[-1][1], *(at.position or (None, None)))
        for at in places
    ]
    return np.array(rows, dtype=float).reshape(-1, 8).T


class Anchor(NamedTuple):
    """A runner who was surely seen."""

    runner: int
    """The row in the roster."""
    camera: str
    km: float
    passed: float
    """Seconds of the epoch, by the camera's clock."""


@dataclass(frozen=True, eq=False)
class Forecast:
    """For one camera, by the runner's row in the roster. NaN where nothing is known."""

    passes: Floats
    """Seconds of the epoch, by that camera's clock."""
    spreads: Floats
    """Seconds: the scale of the error."""

    def evidence(self, passed: Floats) -> Floats:
        """(moments, runners) the log-likelihood ratio of each moment, for that runner against any passer-by."""
        known = ~np.isnan(self.passes)
        if not known.any():
            return np.zeros((len(passed), len(known)), dtype=np.float32)
        # Counted from the first runner, single precision holds the seconds, at a third of the time.
        first = self.passes[known].min()
        moments, passes = (np.nan_to_num(times - first).astype(np.float32) for times in (passed, self.passes))
        spreads = np.where(known, self.spreads, np.inf).astype(np.float32)
        errors = (moments[:, None] - passes) / spreads
        densities = (0.3676 / spreads) / (1 + errors**2 / 3) ** 2  # Student's t with three degrees of freedom.
        background = 0.8 * densities.sum(axis=1, keepdims=True) / int(known.sum()) + 0.2 / (passes.max() + 1800)
        evidence = np.log(densities * ((1 - FORECAST.outliers) / background) + FORECAST.outliers)
        evidence *= known
        evidence[np.isnan(passed)] = 0
        return evidence


class Timeline:
    """Interpolates each runner's splits, and corrects that by robust regression on those who were recognised."""

    def __init__(self, runners: Sequence[Runner], guns: Mapping[str, float]) -> None:
        """`guns` are the known starts, in seconds of the epoch, by wave."""
        self._runners, self._guns = runners, guns
        self._waves, self._wave_of = np.unique([runner.wave for runner in runners], return_inverse=True)
        self._by_km: dict[float, Floats] = {}

    def guns(self, anchors: Sequence[Anchor]) -> dict[str, float]:
        """The given starts, and those that follow from the anchors of all cameras."""
        found: dict[str, list[float]] = {}
        for anchor in anchors:
            if not np.isnan(since := self._course(anchor.km)[0, anchor.runner]):
                found.setdefault(self._runners[anchor.runner].wave, []).append(anchor.passed - since)
        return {wave: float(np.median(moments)) for wave, moments in found.items()} | dict(self._guns)

    def forecast(self, km: float, anchors: Sequence[Anchor], guns: Mapping[str, float]) -> Forecast:
        """`anchors` are this camera's. They correct its clock, and the pace of the course since the last split."""
        since, slack, slowdown = self._course(km)
        guns = self.guns(anchors) | dict(guns)
        passes = since + np.array([guns.get(wave, np.nan) for wave in self._waves.tolist()])[self._wave_of]
        spreads = np.hypot(FORECAST.jitter, slack * np.hypot(FORECAST.uneven_pace, 0.12 * slowdown))
        anchors = [anchor for anchor in anchors if not np.isnan(passes[anchor.runner])]
        if not anchors:
            return Forecast(passes, np.hypot(2 * spreads, FORECAST.unchecked_clock))

        rows = np.array([anchor.runner for anchor in anchors])
        late = np.array([anchor.passed for anchor in anchors]) - passes[rows]
        design = np.column_stack([np.ones(len(passes)), slack - np.median(slack[rows]), slack * slowdown])
        ridge = np.diag([0, 1 / 0.03**2, 1 / 0.2**2])
        correction, scale = np.array([np.median(late), 0, 0]), 1.0
        for _ in range(6):  # Iteratively reweighted least squares, with Student's t weights.
            errors = (late - design[rows] @ correction) / spreads[rows]
            # Until many are recognised, the spread stays wider than they show.
            scale = (len(rows) * 1.3 * np.median(np.abs(errors)) + 3 * 4) / (len(rows) + 3)
            weighted = design[rows].T / (1 + (errors / scale) ** 2 / 3) / (scale * spreads[rows]) ** 2
            correction = np.linalg.solve(weighted @ design[rows] + ridge, weighted @ late)
        return Forecast(passes + design @ correction, scale * spreads)

    def _course(self, km: float) -> Floats:
        """(3, runners): seconds since the gun; slack, the seconds between the splits on either side, tapering to 0 at
        each; and the slowdown on that stretch, as a share of the pace before it."""
        if km not in self._by_km:
            self._by_km[km] = np.array([_interpolate(runner, km) for runner in self._runners]).reshape(-1, 3).T
        return self._by_km[km]


def _interpolate(runner: Runner, km: float) -> tuple[float, float, float]:
    seconds = runner.seconds_at(km)
    if seconds is None or runner.start is None:
        return np.nan, 0, 0
    places, times = (0, *runner.km), (0, *runner.seconds)
    after = min(max(int(np.searchsorted(places, km)), 1), len(runner.km))
    length, time = places[after] - places[after - 1], times[after] - times[after - 1]
    share = min((km - places[after - 1]) / length, 1)
    slowdown = time / length / (times[after - 1] / places[after - 1]) - 1 if after > 1 else 0
    return runner.start + seconds, time * 4 * share * (1 - share), min(slowdown, 1)
