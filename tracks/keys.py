"""A region's keyframes as the editor holds them, and the checksums that tell who made or changed each.

An answer must return a person's keyframes exactly, and no conversion to pixels and decoded frames could promise that.
So these alone stay in the editor's units: percent of the picture, and the editor's frames from 0.
"""

import base64
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tracks.arrays import Floats, Ints
from tracks.track import Keyframes

CHECKSUM = "pacer"
"""Under this name a machine keyframe holds its own checksum. A flag would not do: an edited keyframe keeps it, and a
new one inherits it from its neighbour."""
PROPOSED, TOUCHED = "prediction", "prediction-changed"
"""A region's `origin`. The editor turns the first into the second at a label key or an entry in its fields."""

_MIXERS = np.array([0x9E3779B97F4A7C15 * number**5 % 2**64 | 1 for number in range(3, 17, 2)], dtype=np.uint64)
_OFF_THE_GRID = 0.4142
"""Dragging changes untouched values by about 1e-15, so values are cut where no likely one lies."""


class Key(NamedTuple):
    frame: int
    xywh: tuple[float, ...]
    enabled: bool
    rotation: float = 0.0
    machine: bool = True
    sent: Mapping[str, Any] | None = None
    """The keyframe in the request, for as long as it is unchanged."""

    @property
    def is_flipped(self) -> bool:
        """Whether it goes back to the editor with a negative side."""
        return self.sent is not None and min(float(self.sent["width"]), float(self.sent["height"])) < 0

    def switched(self, enabled: bool) -> "Key":
        return self if enabled == self.enabled else self._replace(enabled=enabled, sent=None)


def keyframes_of(keys: Sequence[Key]) -> Keyframes:
    frames, xywh, enabled, rotation, _, _ = zip(*keys, strict=True)
    return Keyframes(np.array(frames), np.array(xywh, dtype=float), np.array(enabled), np.array(rotation, dtype=float))


def checksums(table: Floats) -> Ints:
    """(K,) of (K, 7) rows as Label Studio has them: frame from 1, x, y, width, height, rotation and enabled."""
    mixed = np.floor(table * 1e4 + _OFF_THE_GRID).astype(np.int64).view(np.uint64) * _MIXERS
    return ((mixed ^ mixed >> 29).sum(axis=1) * _MIXERS[0] >> 33).astype(np.int64)


def stamps(table: Floats) -> Ints:
    """(K,) for the same rows, each keyframe's frame and checksum in one number."""
    return (table[:, 0].round().astype(np.int64) - 1) << 32 | checksums(table)


def frames_that_differ(one: Ints, other: Ints) -> Ints:
    """Where a keyframe was added, changed or removed between two tracks with these stamps."""
    return np.unique(np.setxor1d(one, other) >> 32)


def to_digest(stamped: Ints) -> str:
    """A track's `stamps` as base64. Unlike a hash, it tells on which frames the track changed."""
    return base64.b64encode(stamped.astype("<i8").tobytes()).decode()


def from_digest(digest: str) -> Ints:
    return np.frombuffer(base64.b64decode(digest), dtype="<i8")
