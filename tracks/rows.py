"""An annotation as a row for each box on each frame, which is what most formats hold."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from tracks.annotation import EXCLUDED, OCCLUDED, Annotation, is_label, is_target
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import upright
from tracks.errors import PacerError
from tracks.limits import check_boxes
from tracks.names import target_key
from tracks.track import Reading, Track

_NAMED_AT_MOST = 10


@dataclass(frozen=True, eq=False)
class Rows:
    """Columns with a row for each interpolated box: track after track, each in order of frame."""

    annotation: Annotation
    tracks: Sequence[Track]
    frames_by_track: list[Ints]

    @classmethod
    def of(cls, annotation: Annotation, tracks: Sequence[Track] | None = None) -> "Rows":
        """Of these of its tracks, or of all."""
        tracks = annotation.tracks if tracks is None else tracks
        frames, total = [], 0
        for track in tracks:
            frames.append(track.keyframes.visible_frames(annotation.video.frame_count))
            total += len(frames[-1])
            check_boxes(total)
        return cls(annotation, tracks, frames)

    @cached_property
    def frames(self) -> Ints:
        return np.concatenate([np.empty(0, dtype=np.int64), *self.frames_by_track])

    @property
    def places(self) -> Ints:
        """(rows,) the index in `tracks` of each row's track."""
        return self.spread(range(len(self.tracks)))

    def spread(self, per_track: Sequence[int]) -> Ints:
        """(rows,) from one value for each track."""
        return np.repeat(np.array(per_track, dtype=np.int64), [len(frames) for frames in self.frames_by_track])

    def column(self, values: Callable[[Track, Ints], Floats]) -> Floats:
        return np.concatenate([np.empty(0), *map(values, self.tracks, self.frames_by_track)])

    def upright_xywh(self) -> Floats:
        """(rows, 4). A turned box gives the upright one around it."""
        return self.column(lambda track, frames: _upright_boxes(track, frames).ravel()).reshape(-1, 4)

    def reading(self, *names: Reading, default: Callable[[Track], float] = lambda _: 1) -> Floats:
        """(rows,) the first of these readings that each row's track has."""
        found = [next((one.readings[name] for name in names if name in one.readings), None) for one in self.tracks]
        firsts = [steps.values[0] if steps else default(one) for one, steps in zip(self.tracks, found, strict=True)]
        values, stop = np.array(firsts, dtype=float)[self.places], 0
        for steps, frames in zip(found, self.frames_by_track, strict=True):
            stop += len(frames)
            if steps and len(steps.values) > 1:
                values[stop - len(frames) : stop] = steps.at(frames)
        return values.round(6)

    def marked(self, label: str) -> Bools:
        """(rows,) mask of those under a span with this label that names their target."""
        spans, marked = defaultdict(list), np.zeros(len(self.frames), dtype=bool)
        for one in self.annotation.behaviours:
            if one.who and is_label(one.label, label):
                spans[target_key(one.who)].append((one.span.first, one.span.last + 1))
        start = 0
        for track, frames in zip(self.tracks if spans else (), self.frames_by_track, strict=False):
            for first, stop in start + frames.searchsorted(spans.get(target_key(track.who or ""), [])):
                marked[first:stop] = True
            start += len(frames)
        return marked

    def set_aside(self) -> Bools:
        """(rows,) mask of ignored regions, boxes around groups, and excluded boxes."""
        others = self.spread([not is_target(track) for track in self.tracks]) > 0
        return others | self.annotation.excluded_frames()[self.frames] | self.marked(EXCLUDED)

    def counted(self) -> Bools:
        """(rows,) mask of MOT's flag 1: the targets to train on and to score."""
        return ~self.set_aside() & (self.reading(Reading.FLAG) != 0)

    def visibility(self) -> Floats:
        """0 under an Occluded span, unless the box was imported as partly hidden. -1 where a file said so."""
        visibility = self.reading(Reading.VISIBILITY)
        return np.where(self.marked(OCCLUDED) & (np.abs(visibility) >= 1), 0, visibility)


def by_frame(frames: Ints) -> Callable[[int], Ints]:
    """An index of (N,) frames, or any other numbers: a function from a frame to its rows, in their order."""
    order = np.argsort(frames, kind="stable")
    rising = frames[order]
    return lambda frame: order[rising.searchsorted(frame) : rising.searchsorted(frame, side="right")]


def _upright_boxes(track: Track, frames: Ints) -> Floats:
    keyframes = track.keyframes
    xywh = keyframes.boxes(frames)
    return upright(xywh, keyframes.rotations(frames)) if np.count_nonzero(keyframes.rotation) else xywh


def target_ids(rows: Rows, notes: list[str]) -> list[int]:
    """Each track's target as a number. Tracks that share `who` share it, and may not show on the same frame.

    P7 is 7. Another name keeps the number that it ends in, if that is free. The rest follow the highest that
    was ever given.
    """
    keys = [target_key(track.who) if track.who else (place,) for place, track in enumerate(rows.tracks)]
    numbers: dict[object, int] = {key: key for key in keys if isinstance(key, int)}
    taken = set(numbers.values())
    for key in keys:
        if isinstance(key, str) and (end := re.search(r"(?<!\d)\d{1,6}$", key)) and int(end[0]) not in taken:
            numbers[key] = int(end[0])
            taken.add(int(end[0]))
    unnumbered = [key for key in dict.fromkeys(keys) if key not in numbers]
    numbers.update(zip(unnumbered, count(max([*taken, rows.annotation.highest_id]) + 1), strict=False))

    renamed = {track.who: numbers[key] for track, key in zip(rows.tracks, keys, strict=True) if isinstance(key, str)}
    if renamed:
        listed = [f"{who} is {number}" for who, number in renamed.items()]
        notes.append(f"ids are numbers: {', '.join(listed[:_NAMED_AT_MOST])}{'...' * (len(listed) > _NAMED_AT_MOST)}")
    ids = [numbers[key] for key in keys]
    if len(numbers) < len(keys):
        _refuse_overlap(rows, rows.spread(ids))
    return ids


def _refuse_overlap(rows: Rows, ids: Ints) -> None:
    frames = rows.frames
    order = np.lexsort((ids, frames))
    if len(twice := np.flatnonzero((np.diff(frames[order]) == 0) & (np.diff(ids[order]) == 0))):
        pair = order[twice[0] : twice[0] + 2]
        first, second = (rows.tracks[place] for place in rows.places[pair])
        raise PacerError(
            f"regions {first.id} and {second.id} are both {first.who} on frame {frames[pair[0]] + 1}; "
            "rename one, or end it before the other starts"
        )
