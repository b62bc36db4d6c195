"""Keyframe reduction: Douglas-Peucker simplification of each track's box over time, then removal of spare keyframes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracks.arrays import Bools, Floats, Ints
from tracks.track import Keyframes


@dataclass(frozen=True)
class Tolerance:
    """How far an edge, a width or a height may move: the larger of the two bounds."""

    pixels: float
    share: float = 0.0
    """Of the box's width for horizontal errors, of its height for vertical ones."""


FAITHFUL = Tolerance(pixels=0.4)
"""For boxes that people made. With rounding on the way out, a round trip stays within half a pixel."""

_MARGIN = 0.1
"""A segment is never split this close to an end, which keeps the number of rounds logarithmic."""


def thin(tracks: Sequence[Keyframes], tolerance: Tolerance) -> list[Keyframes]:
    """Each track with fewer keyframes, visible on the same frames and within the tolerance on all of them.

    Pass all tracks at once: they are laid end to end and thinned together, so that many short ones cost no more than
    one long one.
    """
    if not tracks:
        return []
    frames = np.concatenate([track.frames for track in tracks])
    xywh = np.concatenate([track.xywh for track in tracks])
    ends = np.cumsum([len(track) for track in tracks])

    kept = ~np.concatenate([track.enabled for track in tracks])
    kept[ends - 1] = True
    kept |= np.roll(kept, 1)
    turning = np.diff(np.concatenate([track.rotation for track in tracks])) != 0
    kept[1:] |= turning
    kept[:-1] |= turning

    curves = _Curves(
        axis=np.cumsum(np.append(0, np.maximum(np.diff(frames), 1))).astype(float),
        xywh=np.ascontiguousarray(xywh.T),
        bounds=np.maximum(tolerance.pixels, tolerance.share * np.abs(xywh[:, 2:].T)),
    )
    needed = kept.copy()
    _douglas_peucker(curves, kept)
    for parity in (0, 1, 0, 1):
        _drop_spare(curves, kept, needed, parity)
    return [track[rows] for track, rows in zip(tracks, np.split(kept, ends[:-1]), strict=True)]


@dataclass(frozen=True)
class _Curves:
    axis: Floats
    """(N,) frames, rising across tracks."""
    xywh: Floats
    """(4, N)"""
    bounds: Floats
    """(2, N) pixels, horizontal and vertical."""

    def errors(self, rows: Ints, left: Ints, right: Ints) -> Floats:
        """How far these rows are from the line between their left and right rows, as a multiple of the bound."""
        along = (self.axis[rows] - self.axis[left]) / (self.axis[right] - self.axis[left])
        worst = np.zeros(len(rows))
        for direction, bound in enumerate(self.bounds):
            start, side = (c[left] + (c[right] - c[left]) * along - c[rows] for c in self.xywh[direction::2])
            off = np.maximum(np.maximum(np.abs(start), np.abs(side)), np.abs(start + side))
            worst = np.maximum(worst, off / bound[rows])
        return worst


def _neighbours(kept: Bools, rows: Ints) -> tuple[Ints, Ints]:
    anchors = np.flatnonzero(kept)
    after = np.searchsorted(anchors, rows)
    return anchors[after - 1], anchors[after]


def _douglas_peucker(curves: _Curves, kept: Bools) -> None:
    """Adds to `kept`, (N,), in place. Every segment that is too far off is split in the same round."""
    rows = np.flatnonzero(~kept)
    while len(rows):
        left, right = _neighbours(kept, rows)
        errors = curves.errors(rows, left, right)
        opens = np.append(True, left[1:] != left[:-1])
        starts, segment = np.flatnonzero(opens), np.cumsum(opens) - 1
        too_far = (np.maximum.reduceat(errors, starts) > 1)[segment]
        errors[np.minimum(rows - left, right - rows) < _MARGIN * (right - left)] = -1
        worst = np.flatnonzero(too_far & (errors == np.maximum.reduceat(errors, starts)[segment]))
        kept[rows[worst[np.diff(segment[worst], prepend=-1) != 0]]] = True
        rows = rows[too_far & ~kept[rows]]


def _drop_spare(curves: _Curves, kept: Bools, needed: Bools, parity: int) -> None:
    """Drop every second keyframe from `kept`, in place, unless that puts a frame outside the tolerance."""
    on_trial = np.flatnonzero(kept)[parity::2]
    on_trial = on_trial[~needed[on_trial]]
    kept[on_trial] = False
    rows = np.flatnonzero(~kept)
    left, right = _neighbours(kept, rows)
    broken = np.zeros(len(kept), dtype=bool)
    broken[left[curves.errors(rows, left, right) > 1]] = True
    kept[on_trial] = broken[_neighbours(kept, on_trial)[0]]
