"""The solver, as seen from the editor's frames and percentages."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ml_backend.vision.dense.footage import Footage
from ml_backend.vision.following.hints import Hints
from ml_backend.vision.following.solver import snap, solve
from tracks.arrays import Floats, Ints
from tracks.boxes import centres, sizes, to_xywh, to_xyxy, turned, upright
from tracks.clock import Clock
from tracks.keys import Key, keyframes_of
from tracks.thinning import Tolerance, thin
from tracks.track import Keyframes, Span

_SPARSE = Tolerance(pixels=0.75, share=0.04)
"""A looser one leaves fewer machine keyframes, and makes people draw more."""
_LONG_GROWTH = 140
"""Frames. The solver follows a target at least this far before it stops with the target in view."""


@dataclass(frozen=True, eq=False)
class Followed:
    boxes: Keyframes
    """One on each editor frame that shows the target, in percent."""
    doubt: Floats
    unfinished: frozenset[int]
    """The directions, -1 for back and 1 for on, in which it stopped with the target still in view."""


@dataclass(frozen=True, eq=False)
class TrackSolver:
    """Its methods raise `NotAnalysedError`."""

    footage: Footage
    clock: Clock
    keep_size: bool = False
    choice: int = 0

    def follow(self, keys: Sequence[Key], within: Span, clicks: Collection[int] = ()) -> Followed | None:
        """The track through these keys. `clicks` are the frames of those whose centre alone counts."""
        drawn = self._in_pixels(keys)
        # Where several editor frames show one picture, the last keyframe speaks for it.
        pictures = self.pictures(drawn.frames)
        rows = np.flatnonzero(np.append(pictures[1:] != pictures[:-1], True))
        upright_keys = Keyframes(
            pictures[rows], upright(drawn.xywh, drawn.rotation)[rows], drawn.enabled[rows], np.zeros(len(rows))
        )
        hints = Hints(upright_keys, np.isin(drawn.frames[rows], list(clicks)), self.keep_size, self.choice)
        solution = solve(self.footage, hints, Span(*self.pictures(np.array(within)).tolist()))

        frames = np.arange(max(within.first, 0), min(within.last + 1, self.clock.frame_count))
        shown = drawn.visible(frames) | (frames < drawn.frames[0])
        frames = frames[shown & np.isin(self.clock.shown[frames], solution.frames)]
        if not len(frames):
            return None
        found = solution.frames.searchsorted(self.clock.shown[frames])
        rotation = drawn.rotations(frames)
        xywh = _turned_boxes(solution.xyxy[found], drawn.boxes(frames), rotation) / self._pixels
        grown = {-1: pictures[0] - solution.frames[0], 1: solution.frames[-1] - pictures[-1]}
        far = min(_LONG_GROWTH, self.footage.reach * 9 // 10)
        unfinished = frozenset(step for step in grown if solution.unfinished and grown[step] >= far)
        return Followed(Keyframes.on_frames(frames, xywh, rotation), solution.doubt[found], unfinished)

    def snap(self, key: Key) -> Key:
        """A person's keyframe on the edges of the object that it roughly covers."""
        xywh, rotation = np.array([key.xywh]) * self._pixels, np.array([key.rotation])
        xyxy = snap(self.footage, int(self.pictures(np.array(key.frame))), to_xyxy(upright(xywh, rotation))[0])
        snapped = _turned_boxes(xyxy[None], xywh, rotation)[0] / self._pixels
        return key._replace(xywh=tuple(snapped.round(4).tolist()), machine=False, sent=None)

    def sparse(self, boxes: Keyframes, kept: Collection[int]) -> list[Key]:
        """Few keyframes for dense boxes, among them those on the `kept` frames."""
        # Rotation runs straight between the kept frames, so it needs no keyframes of its own.
        flat = replace(boxes, xywh=boxes.xywh * self._pixels, rotation=np.zeros(len(boxes)))
        cuts = np.union1d(np.flatnonzero(np.isin(boxes.frames, list(kept))), [0, len(boxes) - 1])
        pieces = thin([flat[start : stop + 1] for start, stop in pairwise(cuts)] or [flat], _SPARSE)
        few = boxes[boxes.frames.searchsorted(np.unique(np.concatenate([piece.frames for piece in pieces])))]
        columns = few.frames.tolist(), map(tuple, few.xywh.tolist()), few.enabled.tolist(), few.rotation.tolist()
        return list(map(Key, *columns))

    def pictures(self, frames: Ints) -> Ints:
        return self.clock.shown[frames.clip(0, self.clock.frame_count - 1)]

    @property
    def _pixels(self) -> Floats:
        """(4,) to one percent."""
        return np.array(self.clock.video.size_wh * 2) / 100

    def _in_pixels(self, keys: Sequence[Key]) -> Keyframes:
        keyframes = keyframes_of(keys)
        return replace(keyframes, xywh=keyframes.xywh * self._pixels)


def _turned_boxes(xyxy: Floats, like_xywh: Floats, degrees: Floats) -> Floats:
    """xywh boxes at these angles that fill the upright ones, in the proportions of `like_xywh`."""
    if not degrees.any():
        return to_xywh(xyxy)
    scale = np.sqrt(sizes(xyxy).prod(axis=1) / np.maximum(upright(like_xywh, degrees)[:, 2:].prod(axis=1), 1e-9))
    size = like_xywh[:, 2:] * scale[:, None]
    return np.column_stack([centres(xyxy) - turned(size / 2, degrees), size])
