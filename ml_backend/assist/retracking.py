"""Single-object tracking in the editor's units: the solver's dense path becomes a few keyframes between a person's.

`vision.following` counts pixels and decoded frames. Here boxes are in percent, and frames are the editor's, from 0.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ml_backend.assist.corrections import Prior
from ml_backend.assist.editor_track import EditorTrack
from ml_backend.vision.dense.footage import Footage
from ml_backend.vision.doubt import peaks
from ml_backend.vision.following.hints import Hints
from ml_backend.vision.following.solver import snap, solve
from tracks.arrays import Floats, Ints
from tracks.boxes import centres, sizes, to_xywh, to_xyxy, turned, upright
from tracks.clock import Clock
from tracks.keys import Key, keyframes_of
from tracks.thinning import Tolerance, thin
from tracks.track import Keyframes, Span


@dataclass(frozen=True)
class RetrackParams:
    tolerance: Tolerance = field(default_factory=lambda: Tolerance(pixels=0.75, share=0.04))
    """Of thinning. A looser one leaves fewer machine keyframes, and makes people draw more."""
    min_growth_frames: int = 140
    """The solver follows this far before it stops with the target in view. If higher, such a track counts as ended."""
    path_frames: int = 5
    """Clicks closer than this are a dragged path. If higher, more clicks lose the keyframe on their frame."""
    context_frames: int = 600
    """A person's keyframes this near a window are given to the solver too. More takes longer, and tells it little."""
    max_doubts: int = 60
    """Peaks of uncertainty kept in a track's `meta`, which every later request carries."""


class Window(NamedTuple):
    """Frames to track anew. The machine's keyframes inside it are replaced. Its ends are keyframes, which stay."""

    first: int
    last: int
    back_to: int | None = None
    on_to: int | None = None
    """The frames to which the track may grow from each end, in place of what was there. None where it may not."""

    @property
    def reach(self) -> Span:
        return Span(self.first if self.back_to is None else self.back_to, self.on_to or self.last)


class Trajectory(NamedTuple):
    boxes: Keyframes
    """One on each of the N frames that show the target."""
    doubt: Floats
    """(N,) uncertainty, from 0 to 1."""
    unfinished: frozenset[int]
    """As `EditorTrack.unfinished`."""
    lost: frozenset[int]
    """The directions in which an open end lost the target."""


@dataclass(frozen=True, eq=False)
class TrackSolver:
    """For one video. Its methods raise `NotAnalysedError` where they need frames that are not analysed yet."""

    footage: Footage
    clock: Clock
    keep_size: bool = False
    """The box only moves, as for a point or a target too small to measure."""
    choice: int = 0
    """Which of the candidate boxes at a click to take; 0 is the likeliest."""
    others: Sequence[Keyframes] = ()
    """Other targets' tracks, whose detections are not this one's."""
    prior: Prior | None = None
    """The track before the edits that are being tracked."""
    params: RetrackParams = field(default_factory=RetrackParams)

    def retrack(
        self, track: EditorTrack, window: Window, clicks: Collection[int] = (), anchors: Collection[int] = ()
    ) -> EditorTrack:
        """With the window tracked anew. Keyframes on the frames `clicks` give way to boxes; those on `anchors` stay."""
        (first, last), pinned = window.reach, {window.first, window.last, *anchors}
        stays = [key for key in track.keys if not (key.machine and first <= key.frame <= last) or key.frame in pinned]
        if window.on_to is not None:
            stays = [key.switched(True) if key.frame == window.last and key.machine else key for key in stays]
        stops = [key for key in stays if window.first <= key.frame <= window.last]
        if (path := self.follow(self._hints(stays, window), window.reach, clicks)) is None:
            return replace(track, unfinished=frozenset())
        boxes = self.prior.merged(path.boxes, stops) if self.prior and not (clicks or anchors) else path.boxes

        solved = set(boxes.frames.tolist())
        fixed = {key.frame: key for key in stays if key.frame not in clicks or key.frame not in solved}
        dragged = {
            at for pair in pairwise(sorted(clicks)) if pair[1] - pair[0] < self.params.path_frames for at in pair
        }
        # On the way from a negative side to a positive one, the editor would shrink the box to nothing.
        beside_flipped = {key.frame + step for key in fixed.values() if key.is_flipped for step in (-1, 1)}
        made = self._thinned(boxes, ({*fixed, *clicks} - dragged) | beside_flipped)
        if window.on_to is None and made[-1].frame == window.last:
            made[-1] = made[-1].switched(stops[-1].enabled)
        elif window.on_to is not None and made[-1].frame in fixed and made[-1].frame < window.on_to:
            # The target is gone at once, and an enabled keyframe would hold it to the end of the video.
            made.append(made[-1]._replace(frame=made[-1].frame + 1))

        doubts = {at: doubt for at, doubt in track.doubts.items() if not first <= at <= last}
        drawn = [frame for frame, key in fixed.items() if not key.machine]
        doubts |= peaks(path.boxes.frames, path.doubt, self.clock.rate, self.params.max_doubts, drawn)
        worst = dict(sorted(doubts.items(), key=lambda item: -item[1])[: self.params.max_doubts])
        grew = {step for step, limit in ((-1, window.back_to), (1, window.on_to)) if limit is not None}
        lost = {step: frame for step, frame in track.lost.items() if step not in grew}
        lost |= {step: made[0 if step < 0 else -1].frame for step in path.lost & grew}
        unfinished = (track.unfinished - grew) | (path.unfinished & grew)
        return EditorTrack(made, worst, unfinished, lost).with_keys(fixed.values())

    def follow(self, keys: Sequence[Key], within: Span, clicks: Collection[int] = ()) -> Trajectory | None:
        """The dense path through these keys. On the frames `clicks` only the key's centre counts."""
        drawn = keyframes_of(keys)
        own, rows = self._for_solver(drawn)
        drawn, pictures = replace(drawn, xywh=drawn.xywh * self._pixels), own.frames
        near = (each for each in self.others if each.frames[0] <= within.last and each.frames[-1] >= within.first)
        others = [self._for_solver(each)[0] for each in near]
        hints = Hints(own, np.isin(drawn.frames[rows], list(clicks)), self.keep_size, self.choice, others)
        solution = solve(self.footage, hints, Span(*self.decoded(np.array(within)).tolist()))

        frames = np.arange(max(within.first, 0), min(within.last + 1, self.clock.frame_count))
        shown = drawn.visible(frames) | (frames < drawn.frames[0])
        frames = frames[shown & np.isin(self.clock.shown[frames], solution.frames)]
        if not len(frames):
            return None
        found = solution.frames.searchsorted(self.clock.shown[frames])
        rotation = drawn.rotations(frames)
        xywh = _rotated_boxes(solution.xyxy[found], drawn.boxes(frames), rotation) / self._pixels
        grown = {-1: pictures[0] - solution.frames[0], 1: solution.frames[-1] - pictures[-1]}
        far = min(self.params.min_growth_frames, self.footage.reach * 9 // 10)
        unfinished = frozenset(step for step in grown if solution.unfinished and grown[step] >= far)
        return Trajectory(Keyframes.on_frames(frames, xywh, rotation), solution.doubt[found], unfinished, solution.lost)

    def snap(self, key: Key) -> Key:
        """A person's keyframe on the edges of the object that it roughly covers."""
        xywh, rotation = np.array([key.xywh]) * self._pixels, np.array([key.rotation])
        xyxy = snap(self.footage, int(self.decoded(np.array(key.frame))), to_xyxy(upright(xywh, rotation))[0])
        snapped = _rotated_boxes(xyxy[None], xywh, rotation)[0] / self._pixels
        return key._replace(xywh=tuple(snapped.round(4).tolist()), machine=False, sent=None)

    def decoded(self, frames: Ints) -> Ints:
        """The decoded frame that the editor shows on each of its own."""
        return self.clock.shown[frames.clip(0, self.clock.frame_count - 1)]

    def editor_frames(self, decoded_count: int) -> int:
        """How many of the editor's frames last as long as this many decoded ones."""
        return round(decoded_count * self.clock.rate / self.clock.video.fps)

    def _for_solver(self, keys: Keyframes) -> tuple[Keyframes, Ints]:
        """Upright, in pixels and on decoded frames, and the rows kept: of several on one picture, the last."""
        pictures = self.decoded(keys.frames)
        rows = np.flatnonzero(np.append(pictures[1:] != pictures[:-1], True))
        xywh = upright(keys.xywh * self._pixels, keys.rotation)
        return Keyframes(pictures[rows], xywh[rows], keys.enabled[rows], np.zeros(len(rows))), rows

    def _hints(self, keys: Sequence[Key], window: Window) -> list[Key]:
        """The keyframes that the solver gets. It extends a track beyond them only if the last is enabled."""
        first = window.first - self.params.context_frames * (window.back_to is None)
        last = window.last + self.params.context_frames * (window.on_to is None)
        near = (key for key in keys if first <= key.frame <= last)
        hints = [key for key in near if not key.machine or window.first <= key.frame <= window.last]
        return [*hints[:-1], hints[-1].switched(window.back_to is not None or window.on_to is not None)]

    def _thinned(self, boxes: Keyframes, kept: Collection[int]) -> list[Key]:
        """Few keyframes that interpolate to these dense boxes, among them those on the `kept` frames."""
        # Rotation runs straight between the kept frames, so it needs no keyframes of its own.
        flat = replace(boxes, xywh=boxes.xywh * self._pixels, rotation=np.zeros(len(boxes)))
        cuts = np.union1d(np.flatnonzero(np.isin(boxes.frames, list(kept))), [0, len(boxes) - 1])
        pieces = thin([flat[start : stop + 1] for start, stop in pairwise(cuts)] or [flat], self.params.tolerance)
        few = boxes[boxes.frames.searchsorted(np.unique(np.concatenate([piece.frames for piece in pieces])))]
        columns = few.frames.tolist(), map(tuple, few.xywh.tolist()), few.enabled.tolist(), few.rotation.tolist()
        return list(map(Key, *columns))

    @property
    def _pixels(self) -> Floats:
        """(4,) pixels in one percent of x, y, width and height."""
        return np.array(self.clock.video.size_wh * 2) / 100


def _rotated_boxes(xyxy: Floats, like_xywh: Floats, degrees: Floats) -> Floats:
    """(N, 4) xywh boxes at these angles that fill the upright ones, in the proportions of `like_xywh`."""
    if not degrees.any():
        return to_xywh(xyxy)
    scale = np.sqrt(sizes(xyxy).prod(axis=1) / np.maximum(upright(like_xywh, degrees)[:, 2:].prod(axis=1), 1e-9))
    size = like_xywh[:, 2:] * scale[:, None]
    return np.column_stack([centres(xyxy) - turned(size / 2, degrees), size])
