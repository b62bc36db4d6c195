"""A track in the editor's units, frames from 0 and percent of the picture, and the edits that need no pictures."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import inf

import numpy as np

from tracks.keys import Key, keyframes_of
from tracks.track import Span


@dataclass(frozen=True)
class EditorTrack:
    keys: Sequence[Key]
    """Keyframes in frame order. The editor interpolates linearly from an enabled one to the next."""
    doubts: Mapping[int, float] = field(default_factory=dict)
    """Local maxima of the tracker's uncertainty, from 0 to 1, by frame. The highest become Check marks."""
    unfinished: frozenset[int] = frozenset()
    """The directions in which tracking stopped with the target in view: -1 for backward, 1 for forward."""
    lost: Mapping[int, int] = field(default_factory=dict)
    """By direction, the frame of an end at which the target was lost inside the picture."""

    @property
    def drawn(self) -> list[Key]:
        """The keyframes that a person set."""
        return [key for key in self.keys if not key.machine]

    @property
    def runs(self) -> list[Sequence[Key]]:
        """The keyframes of each stretch in which the box shows without a break."""
        ends = [index for index, key in enumerate(self.keys[:-1], 1) if not key.enabled]
        return [self.keys[start:stop] for start, stop in pairwise([0, *ends, len(self.keys)])]

    def with_keys(self, keys: Iterable[Key]) -> "EditorTrack":
        """With these keyframes added, in place of any on the same frames."""
        return replace(self, keys=sorted({key.frame: key for key in (*self.keys, *keys)}.values()))

    def part(self, first: int | None = None, last: int | None = None) -> "EditorTrack":
        """The same boxes on these frames, both included, and none elsewhere. It may have no keyframes."""
        if not self.keys:
            return self
        low, high = -inf if first is None else first, inf if last is None else last
        keys = {key.frame: key for key in self.keys if low <= key.frame <= high}
        shown = keyframes_of(self.keys)
        for frame in (first, last):
            if frame is not None and low <= high and frame not in keys and shown.visible(at := np.array([frame])).all():
                index = int(shown.frames.searchsorted(frame))
                machine = any(key.machine for key in self.keys[index - 1 : index + 1])
                xywh = tuple(shown.boxes(at)[0].tolist())
                keys[frame] = Key(frame, xywh, True, float(shown.rotations(at)[0]), machine)
        if last in keys:
            keys[last] = keys[last].switched(False)
        return EditorTrack(sorted(keys.values()), {at: doubt for at, doubt in self.doubts.items() if low <= at <= high})

    def with_tail(self, tail: "EditorTrack", frame: int) -> "EditorTrack":
        """This track before `frame`, and `tail` from it on."""
        before, after = self.part(last=frame - 1), tail.part(first=frame)
        keys = list(before.keys)
        if keys and after.keys and after.keys[0].frame - keys[-1].frame == 1:
            unchanged = (key for key in self.keys if key.frame == frame - 1 and key.enabled)
            keys[-1] = next(unchanged, keys[-1].switched(True))
        return EditorTrack([*keys, *after.keys], {**before.doubts, **after.doubts})

    def without(self, span: Span) -> "EditorTrack":
        """Hidden on these frames. It may have no keyframes."""
        if not self.part(*span).keys:
            return self
        before, after = self.part(last=span.first - 1), self.part(first=span.last + 1)
        keys, ends = [*before.keys, *after.keys], {-1: before.keys, 1: after.keys}
        lost = {step: frame for step, frame in self.lost.items() if ends[step]}
        return EditorTrack(keys, {**before.doubts, **after.doubts}, frozenset(filter(ends.get, self.unfinished)), lost)

    def with_part(self, other: "EditorTrack", span: Span) -> "EditorTrack":
        """With the other track's boxes on these frames. It may have no keyframes."""
        part, rest = other.part(*span), self.without(span)
        keys = sorted([*rest.keys, *part.keys])
        for row, (key, following) in enumerate(pairwise(keys)):
            if key.machine and following.frame == key.frame + 1:
                keys[row] = key.switched(True)
        return EditorTrack(keys, {**rest.doubts, **part.doubts})

    def bridged(self, span: Span) -> "EditorTrack":
        """Visible across the ends of this span, where a machine's keyframe hides it."""
        keys = list(self.keys)
        for row, (key, following) in enumerate(pairwise(self.keys)):
            if key.machine and (key.frame < span.first <= following.frame or key.frame <= span.last < following.frame):
                keys[row] = key.switched(True)
        return replace(self, keys=keys)

    def restored(self, closed: Sequence[Key]) -> "EditorTrack":
        """With these disabled keyframes as they were sent. Where the track goes on, it does so from the next frame."""
        present = {key.frame for key in self.drawn}
        closed = [key for key in closed if key.frame in present]
        following = (key for each in closed for key in self.part(each.frame + 1).keys[:1])
        taken = {key.frame for key in self.keys}
        return self.with_keys([*(key._replace(machine=True) for key in following if key.frame not in taken), *closed])

    def straightened(self) -> "EditorTrack":
        """Without the machine's keyframes, but for those on which the box appears or goes."""
        return EditorTrack([key for run in self.runs for key in run if not key.machine or key in (run[0], run[-1])])


def first_shared_frame(one: Sequence[Key], other: Sequence[Key]) -> int | None:
    """The first frame that shows both tracks. It is a keyframe of one of them, so no others are tried."""
    frames = np.unique([key.frame for key in (*one, *other)])
    shared = frames[keyframes_of(one).visible(frames) & keyframes_of(other).visible(frames)]
    return int(shared[0]) if len(shared) else None
