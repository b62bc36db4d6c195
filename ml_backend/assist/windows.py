"""Which frames to track anew after an edit. Frames are the editor's, from 0.

A corrected box is tracked forward and backward until it rejoins the old track, judged by IoU. Only the frames up to
there are replaced. If it never does, the old track had switched to another target, and the correction grows freely.
"""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter

import numpy as np

from ml_backend.assist.editor_track import EditorTrack
from ml_backend.assist.retracking import TrackSolver, Window
from tracks.boxes import iou, to_xyxy
from tracks.keys import Key
from tracks.track import Span


@dataclass(frozen=True)
class WindowParams:
    min_seconds: float = 1.0
    """Tracked anew on each side of a correction, at least. More replaces more boxes that were right."""
    nudge_seconds: float = 4.0
    """The same for a nudge of a pre-label. More carries the person's box style further, and makes a press slower."""
    gap_seconds: float = 4.0
    """In a pre-label, all is tracked anew up to a person's keyframe this near. More makes a press slower."""
    inset_seconds: float = 1.0
    """Of a pre-label's end, where it is least sure, tracked anew when it is extended. More replaces more of it."""
    probe_seconds: tuple[float, ...] = (2.5, 10.0)
    """How far a correction is followed, first briefly, as most soon rejoin. More makes a press slower."""
    rejoin_iou: float = 0.7
    """With an old keyframe, from which the old track then stays. A higher one widens the windows."""
    same_target_iou: float = 0.3
    """Below it the two tracks are on different targets. A higher one discards the old track more often."""
    beside_iou: float = 0.1
    """With the pre-label's box; above it an edit is no other target's. A higher one discards more tails."""
    max_doubt: float = 0.5
    """Up to which a probe that left the old track is believed. A higher one discards the old track more often."""


PARAMS = WindowParams()


def whole(track: EditorTrack, frame_count: int) -> list[Window]:
    """A window for each run. A track whose last keyframe is enabled also grows both ways."""
    windows = [Window(run[0].frame, run[-1].frame) for run in track.runs]
    if track.keys[-1].enabled:
        windows[-1] = windows[-1]._replace(on_to=frame_count - 1)
        windows[0] = windows[0]._replace(back_to=0)
    return windows


def around(track: EditorTrack, edits: Collection[int], solver: TrackSolver, room: Span) -> list[Window]:
    """Sorted and disjoint. The track may grow within `room`."""
    windows: list[Window] = []
    runs, edited, end = track.runs, sorted(edits), room.last
    drawn = {key.frame for key in track.drawn}
    for run in runs:
        starts, ends = run is runs[0], run is runs[-1]
        back = _BoundSearch(run, -1, room.first if starts else run[0].frame, solver)
        on = _BoundSearch(run, 1, end if ends else run[-1].frame, solver)
        is_open = run[-1].enabled
        for frame in edited[bisect_left(edited, run[0].frame) : bisect_left(edited, run[-1].frame + 1)]:
            (first, back_to), (last, on_to) = back.bound(frame), on.bound(frame)
            if is_open and frame == run[-1].frame:
                on_to = end
            if starts and frame == run[0].frame and track.keys[-1].enabled:
                back_to = room.first
            # A correction that reaches an end where the target was lost may be what it takes to get further.
            if ends and last == track.lost.get(1) and run[-1].machine and frame in drawn:
                last, on_to = frame, end
            if starts and first <= track.lost.get(-1, -1) and (run[0].machine or first == frame) and frame in drawn:
                first, back_to = frame, room.first
            windows.append(Window(first, last, back_to, on_to))
        if is_open and edited[-1] > run[-1].frame:
            windows.append(Window(run[-1].frame, run[-1].frame, on_to=end))
    return _merged(windows)


def within_limit(
    windows: Sequence[Window], fixed: Sequence[int], most_frames: int
) -> tuple[list[Window], list[int], list[Span]]:
    """Cut at the `fixed` frames: what one press tracks, the frames left for the next, and gaps too long for any."""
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
        if merged and window.reach.first <= (previous := merged[-1]).reach.last:
            farthest = max(previous, window, key=lambda each: each.reach.last)
            merged[-1] = previous._replace(last=farthest.last, on_to=farthest.on_to)
        else:
            merged.append(window)
    return merged


@dataclass(frozen=True, eq=False)
class _BoundSearch:
    """The search for a window's end along a run: backward if `step` is -1, forward if it is 1."""

    run: Sequence[Key]
    step: int
    limit: int
    """The farthest frame to which the run may grow."""
    solver: TrackSolver

    def bound(self, frame: int) -> tuple[int, int | None]:
        """The keyframe at which an edit on this frame stops mattering, and how far to grow from it, if at all."""
        index = bisect_left(self.run, frame, key=attrgetter("frame"))
        edit = self.run[index] if self.run[index].frame == frame else None
        beyond = range(index + bool(edit), len(self.run)) if self.step > 0 else range(index - 1, -1, -1)
        old = []
        for key in (self.run[each] for each in beyond):
            old.append(key)
            if not key.machine:
                break
        if not old:
            return frame, None
        pinned = not old[-1].machine  # A person's keyframe lies ahead.
        prior = self.solver.prior if self.solver.prior and self.solver.prior.proposed else None
        if pinned and (not prior or len(old) == 1 or self._seconds(old[-1], frame) <= PARAMS.gap_seconds):
            return old[-1].frame, None
        if prior and not prior.was_proposed(frame):
            # The edit says nothing against the pre-label, and all that was filled in beside that is in question.
            inset = self.step * round(PARAMS.inset_seconds * self.solver.clock.rate)
            inside = (key for key in old if prior.was_proposed(key.frame) and prior.was_proposed(key.frame - inset))
            if anchor := next(inside, old[-1] if pinned or prior.was_proposed(old[-1].frame) else None):
                return anchor.frame, None
        if edit and prior and prior.is_nudge(edit):
            return next((key for key in old if self._seconds(key, frame) >= PARAMS.nudge_seconds), old[-1]).frame, None
        near = next((key for key in old if self._seconds(key, frame) >= PARAMS.min_seconds), old[-1])
        if edit is None or edit.machine:
            return near.frame, None
        if rejoining := self._rejoining(edit, old, near):
            return rejoining.frame, None
        # The old track follows something else from here on. What a pre-label followed before may well be right.
        if pinned or (prior and self.step < 0):
            return (old[-1] if pinned and self.step > 0 else near).frame, None
        return frame, self.limit

    def _rejoining(self, edit: Key, old: Sequence[Key], near: Key) -> Key | None:
        """The old keyframe from which the old track can stay. None if the corrected one surely parts from it."""
        frames, xyxy = np.array([key.frame for key in old]), to_xyxy(np.array([key.xywh for key in old]))
        far_enough = np.abs(frames - edit.frame) >= abs(near.frame - edit.frame)
        for seconds in PARAMS.probe_seconds:
            distance = max(seconds * self.solver.clock.rate, abs(near.frame - edit.frame))
            stop = edit.frame + self.step * round(min(distance, abs(old[-1].frame - edit.frame)))
            path = self.solver.follow([edit.switched(True)], Span(*sorted((edit.frame, stop))))
            if path is None:
                return near
            reached = path.boxes.visible(frames)
            overlaps = iou(to_xyxy(path.boxes.boxes(frames)), xyxy) * reached
            if (rejoined := far_enough & (overlaps >= PARAMS.rejoin_iou)).any():
                return old[rejoined.argmax()]
            if stop == old[-1].frame or not path.boxes.visible(np.array(stop)):
                break
        if path is None or not reached.any():
            return near
        last = np.flatnonzero(reached)[-1]
        sure = path.doubt[path.boxes.frames.searchsorted(frames[last])] <= PARAMS.max_doubt
        alike = np.flatnonzero(overlaps >= PARAMS.same_target_iou)
        if overlaps[last] >= PARAMS.same_target_iou:
            return old[last]
        if self._is_beside(edit):
            return near
        return old[alike[-1]] if len(alike) and not sure else None

    def _is_beside(self, edit: Key) -> bool:
        """A pre-label is mostly nudged where its target is hidden, and from there the solver follows what hides it."""
        prior = self.solver.prior
        return bool(prior and prior.proposed and prior.overlap(edit) >= PARAMS.beside_iou)

    def _seconds(self, key: Key, frame: int) -> float:
        return abs(key.frame - frame) / self.solver.clock.rate
