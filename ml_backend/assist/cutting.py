"""The edits that need no pictures. Frames are the editor's."""

from collections.abc import Sequence

import numpy as np

from ml_backend.assist.retracking import EditorTrack
from ml_backend.assist.windows import Window, runs
from tracks.keys import Key, keyframes_of

_LEAST_REST = 10
"""Frames."""


def part(draft: EditorTrack, first: int | None = None, last: int | None = None) -> EditorTrack:
    """The same boxes on these frames, both included, and none elsewhere. It may have no keyframes."""
    low, high = -np.inf if first is None else first, np.inf if last is None else last
    keys = {key.frame: key for key in draft.keys if low <= key.frame <= high}
    shown = keyframes_of(draft.keys)
    for frame in (first, last):
        if frame is not None and low <= high and frame not in keys and shown.visible(at := np.array([frame])).all():
            place = int(shown.frames.searchsorted(frame))
            machine = any(key.machine for key in draft.keys[place - 1 : place + 1])
            keys[frame] = Key(frame, tuple(shown.boxes(at)[0].tolist()), True, float(shown.rotations(at)[0]), machine)
    if last in keys:
        keys[last] = keys[last].switched(False)
    return EditorTrack(
        sorted(keys.values()), {frame: each for frame, each in draft.doubts.items() if low <= frame <= high}
    )


def with_tail(head: EditorTrack, tail: EditorTrack, frame: int) -> EditorTrack:
    """One track before this frame, and the other from it on."""
    before, after = part(head, last=frame - 1), part(tail, first=frame)
    keys = list(before.keys)
    if keys and after.keys and after.keys[0].frame - keys[-1].frame == 1:
        unchanged = [key for key in head.keys if key.frame == frame - 1 and key.enabled]
        keys[-1] = next(iter(unchanged), keys[-1].switched(True))
    return EditorTrack([*keys, *after.keys], {**before.doubts, **after.doubts})


def with_rest(new: EditorTrack, old: EditorTrack, window: Window) -> EditorTrack:
    """Where a correction could be followed no further, the old track goes on, under a Check mark.

    It may be on another target, or the correction was lost behind one. Only a person can tell.
    """
    end = max(key.frame for key in new.keys if key.frame <= window.reach.last)
    if window.on_to is None or not any(end + _LEAST_REST < key.frame <= window.on_to for key in old.keys):
        return new
    joined = with_tail(new, old, end + 1)
    return EditorTrack(joined.keys, {**joined.doubts, end + 1: 1.0}, new.unfinished - {1})


def straightened(keys: Sequence[Key]) -> list[Key]:
    """Without the machine keyframes, but for those on which the box appears or goes."""
    return [key for run in runs(keys) for key in run if not key.machine or key is run[0] or key is run[-1]]


def first_shared_frame(one: Sequence[Key], other: Sequence[Key]) -> int | None:
    """If two tracks ever show together, they do so on a keyframe."""
    frames = np.unique([key.frame for key in (*one, *other)])
    shared = frames[keyframes_of(one).visible(frames) & keyframes_of(other).visible(frames)]
    return int(shared[0]) if len(shared) else None
