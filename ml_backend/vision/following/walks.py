"""Walks of a visual tracker from keyframes, and how far to believe them.

Between two keyframes the tracker walks in from both ends. A walk is proved up to the last frame on which it agrees with
the other (the forward-backward test); arriving at the far keyframe is the strongest case of that.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from ml_backend.vision.dense.clip import Clip
from ml_backend.vision.following.association import occlusion
from ml_backend.vision.following.correlation import window_pixel
from ml_backend.vision.following.hints import Step
from tracks.arrays import Floats, Ints, Table
from tracks.boxes import areas, around, centres, iou, sizes


@dataclass(frozen=True)
class WalkParams:
    matches: int = 100
    """On one walk. Longer ones skip frames, which saves time and loses a shaken target."""
    matches_a_second: float = 10
    """At least."""
    apart: float = 0.25
    """Two walks that are further apart than this share of the box do not follow the same thing."""
    overlap: float = 0.62
    """The share of a gap that both walks cover before they are compared. If they agree there, they go no further."""
    erratic: float = 0.08
    """A target that strays by this share of its box from its own course within a second defeats any straight line."""
    sure: float = 0.6
    """The strength of a walk that is surely on something."""
    patience_seconds: float = 2.0
    """How long an open end looks for a target that it does not see."""
    blink_seconds: float = 0.25
    """A target that is unseen for no longer where the picture or the frames end is not lost."""


PARAMS = WalkParams()


class Tracker(Protocol):
    def walk(self, frames: list[int], centre: complex, size: complex, resizing: bool) -> Iterator[Step]: ...


@dataclass(frozen=True, eq=False)
class Walk(Table):
    """In the order walked. The first row is the keyframe."""

    frames: Ints
    xyxy: Floats
    strength: Floats


class Meeting(NamedTuple):
    """The better of two walks on each frame of a gap. Shares are from 0 to 1."""

    xyxy: Floats
    proved: Floats
    doubly_proved: Floats
    """How far both walks are proved."""
    unlost: Floats
    """The chance that the walk had not yet lost the target, if it did lose it somewhere."""
    strength: Floats
    erratic: float
    """How much the walks show the target to move in a way that no line follows."""


class Walker:
    """One walk, taken as far as it is asked for."""

    def __init__(self, tracker: Tracker, frames: Ints, xyxy: Floats, resizing: bool) -> None:
        self._frames, self._taken = frames, [Step(complex(*centres(xyxy)), complex(*sizes(xyxy)), 1.0, True)]
        self._steps = tracker.walk(frames.tolist(), *self._taken[0][:2], resizing)

    def up_to(self, count: int) -> Walk:
        self._taken.extend(islice(self._steps, max(count - len(self._taken), 0)))
        centre, size, strength, _ = np.array(self._taken).T
        xyxy = around(np.column_stack([centre.real, centre.imag]), np.column_stack([size.real, size.imag]))
        return Walk(self._frames[: len(xyxy)], xyxy, strength.real)

    def until_lost(self, clip: Clip) -> tuple[Walk, bool]:
        """Up to the last frame on which the target is seen, and whether it was lost rather than left the picture."""
        seconds, last, unseen = clip.seconds(self._frames), 0, 0.0
        for row, step in enumerate(self._steps, 1):
            if not (0 <= step.centre.real <= clip.size_wh[0] and 0 <= step.centre.imag <= clip.size_wh[1]):
                break
            self._taken.append(step)
            last = row if step.seen else last
            if (unseen := abs(seconds[row] - seconds[last])) > PARAMS.patience_seconds:
                break
        lost = bool(unseen > PARAMS.blink_seconds)
        walk = self.up_to(0)[: last + 1 if lost else None]
        return walk, lost and not ((walk.xyxy[-1, :2] <= 0) | (walk.xyxy[-1, 2:] >= clip.size_wh)).any()


def frames_to_match(clip: Clip, start: int, stop: int, size_wh: Floats, sparse: bool) -> Ints:
    """From one frame to another, both included, at the stride that suits a target of this size."""
    affordable = min(round(abs(stop - start) / PARAMS.matches), round(clip.fps / PARAMS.matches_a_second)) * sparse
    tiled = clip.stride_for(window_pixel(complex(*size_wh)))
    stride, (low, high) = max(affordable // tiled, 1) * tiled, sorted((start, stop))
    return np.union1d([low, high], np.arange(-(low // -stride) * stride, high, stride))[:: 1 if stop > start else -1]


def meet(clip: Clip, tracker: Tracker, frames: Ints, ends_xyxy: Floats, resizing: bool, drifts: bool) -> Meeting:
    """Between the keyframes on the first and last of these frames. The error of a tracker that `drifts` adds up."""
    count = len(frames)
    walkers = [Walker(tracker, frames[::way], box, resizing) for way, box in zip((1, -1), ends_xyxy, strict=True)]
    reach = max(round(PARAMS.overlap * count), min(count, 20))
    onward, backward = (walker.up_to(reach) for walker in walkers)
    if np.quantile(iou(onward.xyxy[count - reach :], backward.xyxy[count - reach :][::-1]), 0.2) > 0.6:
        onward, backward = _completed(onward, backward, count), _completed(backward, onward, count)
    else:
        onward, backward = (walker.up_to(count) for walker in walkers)

    size = np.maximum(np.sqrt(sizes(onward.xyxy) * sizes(backward.xyxy[::-1])), 1)
    size = size if drifts else np.sqrt(size * size.max(axis=1, keepdims=True))
    apart = np.hypot(*((centres(onward.xyxy) - centres(backward.xyxy[::-1])) / size).T)
    agreement = np.exp(-((apart / PARAMS.apart) ** 2) / 2)
    one = _judged(clip, onward, agreement, ends_xyxy[1], drifts)
    two = _judged(clip, backward, agreement[::-1], ends_xyxy[0], drifts)[::-1]

    say, other_say = ((each[:, 4] + 0.3 * each[:, 5]) * (each[:, 5] + 0.05) + 1e-9 for each in (one, two))
    mix = say / (say + other_say)
    mix = (agreement * mix + (1 - agreement) * (mix > 0.5))[:, None]
    both = np.minimum(one[:, 4], two[:, 4])
    proved, unlost, strength = np.where(mix > 0.5, one, two)[:, 4:].T
    table = np.column_stack([(mix * one + (1 - mix) * two)[:, :4], proved * (1 - (1 - agreement) * both / 2), both])
    dense = on_every_frame(clip, frames, np.column_stack([table, unlost, strength]))
    # A weak walk may wander by itself, but one that matches well vouches for its wandering alone.
    wanders = [(_wander(clip, walk), np.median(walk.strength[: count // 2 + 1])) for walk in (onward, backward)]
    wander = max(min(wanders)[0], *(each * (strength > PARAMS.sure) for each, strength in wanders)) / PARAMS.erratic
    return Meeting(dense[:, :4], dense[:, 4], dense[:, 5], dense[:, 6], dense[:, 7], wander**4 / (1 + wander**4))


def on_every_frame(clip: Clip, frames: Ints, rows: Floats) -> Floats:
    """Rows on these frames, in either order, interpolated in the same order."""
    step = 1 if frames[-1] >= frames[0] else -1
    return clip.interpolated(np.arange(frames[0], frames[-1] + step, step), frames, rows)


def _completed(walk: Walk, other: Walk, count: int) -> Walk:
    """A walk that has met the other goes on beside it."""
    beside = other[count - len(walk) :: -1]
    centre = centres(beside.xyxy) + centres(walk.xyxy[-1]) - centres(beside.xyxy[0])
    size = sizes(beside.xyxy) * sizes(walk.xyxy[-1]) / sizes(beside.xyxy[0])
    return Walk.joined([walk, replace(beside, xyxy=around(centre, size))[1:]])


def _judged(clip: Clip, walk: Walk, agreement: Floats, end_xyxy: Floats, drifts: bool) -> Floats:
    """(N, 7) a walk's box, how far it is proved, its chance of not being lost, and its strength."""
    count, xyxy, strength = len(walk.frames), walk.xyxy, walk.strength
    lasting = np.minimum(agreement, uniform_filter1d(agreement, min(9, count // 2 | 1)))
    proved = np.maximum.accumulate(lasting[::-1])[::-1]
    # A walk is lost where its match is weak or dips, or where something passes in front.
    hidden = occlusion(clip, walk.frames, xyxy)
    dip = strength / np.maximum(uniform_filter1d(strength, 15), 0.3) if drifts else strength
    hazard = np.clip(dip, 0.3, 1) ** -5 * (0.6 / np.clip(strength, 0.2, 0.6)) ** 2 * (1 + 10 * hidden) / count
    hazard[0] = 0.1 + 2 * hidden[0] + 2 * clip.on_border(xyxy[0]).any()
    unlost = (1 - np.cumsum(hazard) / hazard.sum()) * (1 - 0.7 * hidden)
    if drifts:  # What it misses the far keyframe by has built up on the way.
        along = np.linspace(0, agreement[-1], count)[:, None]
        centre = centres(xyxy) + along * (centres(end_xyxy) - centres(xyxy[-1]))
        xyxy = around(centre, sizes(xyxy) * (sizes(end_xyxy) / sizes(xyxy[-1])) ** along)
    return np.column_stack([xyxy, proved * (strength > 0), unlost * (strength > 0), strength])


def _wander(clip: Clip, walk: Walk) -> float:
    """The median share of its box by which the first half of a walk strays from its own smoothed course."""
    half = max(len(walk.frames) // 2, 2)
    frames, xyxy = walk.frames[:half], walk.xyxy[:half]
    spread = 0.4 * (half - 1) / np.ptp(clip.seconds(frames))

    def strayed(points: Floats) -> float:
        points = points - np.linspace(points[0], points[-1], half)
        return float(
            np.median(np.hypot(*(points - gaussian_filter1d(points, spread, axis=0)).T) / np.sqrt(areas(xyxy)))
        )

    return min(strayed(centres(xyxy)), strayed(centres(xyxy) - clip.drift_at(frames, xyxy)))
