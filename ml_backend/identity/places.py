"""Where and when a target was seen, and which sightings therefore cannot be one person."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracks.arrays import Bools, Floats
from tracks.cameras import metres

_SPRINT = 12.0
"""Metres a second, along a course."""
_DRIVE = 50.0
"""Metres a second, between GPS positions."""
_SIGHT = 200.0
"""Metres. Cameras nearer than this may show one person at the same moment."""
_CLOCKS = 10.0
"""Seconds by which two cameras may disagree."""
_PASSING = 90.0
"""Seconds for which a runner may stay in one camera's sight."""


@dataclass(frozen=True)
class Place:
    video: int
    camera: str
    spans: tuple[tuple[float, float], ...]
    """The seconds of the video in which the target shows, both ends included."""
    passed: float | None = None
    """When it was nearest to the camera, in seconds of the epoch."""
    km: float | None = None
    position: tuple[float, float] | None = None
    """Latitude and longitude."""


def clashes(these: Sequence[Place], those: Sequence[Place], racing: bool) -> Bools:
    """(these, those) True where one person cannot be both. Someone who is `racing` passes each kilometre once."""
    one, other = _table(these)[:, None], _table(those)[None]
    apart = np.abs(one[..., 0] - other[..., 0])
    along = 1000 * np.abs(one[..., 1] - other[..., 1])
    clashing = (metres(one[..., 2:4], other[..., 2:4]) - _SIGHT) / _DRIVE > apart + _CLOCKS
    same_video = one[..., 4] == other[..., 4]
    if racing:
        clashing |= ((along - _SIGHT) / _SPRINT > apart + _CLOCKS) | (one[..., 7] == other[..., 7]) & (along == 0) & (
            apart > _PASSING
        )
    for row, column in np.argwhere(same_video & (one[..., 5] <= other[..., 6]) & (other[..., 5] <= one[..., 6])):
        clashing[row, column] |= any(
            first <= end and start <= last for first, last in these[row].spans for start, end in those[column].spans
        )
    return clashing


def _table(places: Sequence[Place]) -> Floats:
    """NaN stands for the unknown, which clashes with nothing."""
    rows = [
        (
            one.passed,
            one.km,
            *(one.position or (None, None)),
            one.video,
            one.spans[0][0],
            one.spans[-1][1],
            hash(one.camera),
        )
        for one in places
    ]
    return np.array(rows, dtype=float).reshape(-1, 8)
