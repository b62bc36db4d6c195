"""Which frames an edit puts in question. Frames are the editor's."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ml_backend.assist.guide import TrackSolver
from tracks.boxes import iou, to_xyxy
from tracks.keys import Key
from tracks.track import Keyframes, Span

_NEAR_SECONDS = 1.0
"""A correction speaks at least for this long, either way."""
_PROBE_SECONDS = (2.5, 10.0)
"""How far a correction is followed to see where it meets the old track: first briefly, as most soon do."""
_REJOINED, _SAME_TARGET, _TOUCHING = 0.7, 0.3, 0.1
"""Intersection over union."""


class Window(NamedTuple):
    """The machine keyframes inside it are made anew. Its ends are keyframes, which stay."""

    first: int
    last: int
    back_to: int | None = None
    on_to: int | None = None
    """How far the track may grow from each end, in place of what was there. None where it may not."""

    @property
    def reach(self) -> Span:
        return Span(self.first if self.back_to is None else self.back_to, self.on_to or self.last)


def runs(keys: Sequence[Key]) -> list[list[Key]]:
    """The keyframes of each stretch without a hidden span."""
    ends = [place for place, key in enumerate(keys[:-1], 1) if not key.enabled]
    return [list(keys[start:stop]) for start, stop in pairwise([0, *ends, len(keys)])]


def whole(keys: Sequence[Key], frame_count: int) -> list[Window]:
    """All of a track. An open one grows both ways."""
    windows = [Window(run[0].frame, run[-1].frame) for run in runs(keys)]
    if keys[-1].enabled:
        windows[-1] = windows[-1]._replace(on_to=frame_count - 1)
        windows[0] = windows[0]._replace(back_to=0)
    return windows


def around(keys: Sequence[Key], edits: Collection[int], guide: TrackSolver, proposal: Keyframes | None) -> list[Window]:
    """In order and apart. `proposal` is a pre-label as it was before these edits, and None for a person's own track."""
    windows: list[Window] = []
    stretches, edited, end = runs(keys), sorted(edits), guide.clock.frame_count - 1
    for run in stretches:
        starts, ends = run is stretches[0], run is stretches[-1]
        back = _Side(run, -1, 0 if starts else run[0].frame, guide, proposal)
        on = _Side(run, 1, end if ends else run[-1].frame, guide, proposal)
        is_open = run[-1].enabled
        for frame in edited[bisect_left(edited, run[0].frame) : bisect_left(edited, run[-1].frame + 1)]:
            (first, back_to), (last, on_to) = back.bound(frame), on.bound(frame)
            if is_open and frame == run[-1].frame:
                on_to = end
            if starts and frame == run[0].frame and keys[-1].enabled:
                back_to = 0
            windows.append(Window(first, last, back_to, on_to))
        if is_open and edited[-1] > run[-1].frame:
            windows.append(Window(run[-1].frame, run[-1].frame, on_to=end))
    return _merged(windows)


def within_limit(
    windows: Sequence[Window], fixed: Sequence[int], most_frames: int
) -> tuple[list[Window], list[int], list[Span]]:
    """What one press tracks, the `fixed` keyframes that wait for the next, and the gaps too long for any."""
    now, later, too_long, left = [], [], [], most_frames
    for window in windows:
        stops = [window.first, *(frame for frame in fixed if window.first < frame < window.last), window.last]
        for first, last in pairwise(stops):
            pieces = [Window(first, last)]
            if last - first > most_frames:
                too_long.append(Span(first, last))
                pieces = [Window(first, first), Window(last, last)]
            elif (left := left - (last - first)) < 0:
                later.append(last)
                continue
            if first == window.first:
                pieces[0] = pieces[0]._replace(back_to=window.back_to)
            if last == window.last:
                pieces[-1] = pieces[-1]._replace(on_to=window.on_to)
            now += pieces
    return _merged(now), later, too_long


def _merged(windows: Sequence[Window]) -> list[Window]:
    merged: list[Window] = []
    for window in sorted(windows, key=lambda window: window.reach):
        if merged and window.reach.first <= (held := merged[-1]).reach.last:
            farthest = max(held, window, key=lambda each: each.reach.last)
            merged[-1] = held._replace(last=farthest.last, on_to=farthest.on_to)
        else:
            merged.append(window)
    return merged


@dataclass(frozen=True, eq=False)
class _Side:
    """One direction along a run."""

    run: list[Key]
    step: int
    limit: int
    """The farthest frame to which the run may grow."""
    guide: TrackSolver
    proposal: Keyframes | None

    def bound(self, frame: int) -> tuple[int, int | None]:
        """The keyframe at which an edit on this frame stops mattering, and how far to grow from it, if at all."""
        place = bisect_left(self.run, frame, key=attrgetter("frame"))
        edit = self.run[place] if self.run[place].frame == frame else None
        beyond = range(place + bool(edit), len(self.run)) if self.step > 0 else range(place - 1, -1, -1)
        old = []
        for key in (self.run[index] for index in beyond):
            old.append(key)
            if not key.machine:
                break
        if not old:
            return frame, None
        held = not old[-1].machine
        if held and (not self.proposal or len(old) == 1 or self._seconds(old[-1], frame) <= _PROBE_SECONDS[0]):
            return old[-1].frame, None
        near = next((key for key in old if self._seconds(key, frame) >= _NEAR_SECONDS), old[-1])
        if edit is None or edit.machine:
            return near.frame, None
        if meeting := self._meeting(edit, old, near):
            return meeting.frame, None
        # The old track follows something else from here on. What a pre-label followed before may well be right.
        if held or (self.proposal and self.step < 0):
            return (old[-1] if held and self.step > 0 else near).frame, None
        return frame, self.limit

    def _meeting(self, edit: Key, old: Sequence[Key], near: Key) -> Key | None:
        """The old keyframe from which the old track can stay. None if the corrected one surely parts from it."""
        frames, xyxy = np.array([key.frame for key in old]), to_xyxy(np.array([key.xywh for key in old]))
        far_enough = np.abs(frames - edit.frame) >= abs(near.frame - edit.frame)
        for seconds in _PROBE_SECONDS:
            distance = max(seconds * self.guide.clock.rate, abs(near.frame - edit.frame))
            stop = edit.frame + self.step * round(min(distance, abs(old[-1].frame - edit.frame)))
            followed = self.guide.follow([edit.switched(True)], Span(*sorted((edit.frame, stop))))
            if followed is None:
                return near
            reached = followed.boxes.visible(frames)
            overlaps = iou(to_xyxy(followed.boxes.boxes(frames)), xyxy) * reached
            if (rejoined := far_enough & (overlaps >= _REJOINED)).any():
                return old[rejoined.argmax()]
            if stop == old[-1].frame or not followed.boxes.visible(np.array(stop)):
                break
        if followed is None or not reached.any():
            return near
        last = np.flatnonzero(reached)[-1]
        sure = followed.doubt[followed.boxes.frames.searchsorted(frames[last])] <= 0.5
        alike = np.flatnonzero(overlaps >= _SAME_TARGET)
        if overlaps[last] >= _SAME_TARGET:
            return old[last]
        if self._is_nudge(edit):
            return near
        return old[alike[-1]] if len(alike) and not sure else None

    def _is_nudge(self, edit: Key) -> bool:
        """A pre-label is mostly nudged where its target is hidden, and from there the solver follows what hides it."""
        if self.proposal is None:
            return False
        return bool(iou(to_xyxy(self.proposal.boxes(np.array(edit.frame))), to_xyxy(np.array(edit.xywh))) >= _TOUCHING)

    def _seconds(self, key: Key, frame: int) -> float:
        return abs(key.frame - frame) / self.guide.clock.rate
