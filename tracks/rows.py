"""An annotation as a row for each box on each frame, which is what most formats hold."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from tracks.annotation import Annotation
from tracks.arrays import Floats, Ints
from tracks.errors import PacerError
from tracks.limits import check_boxes
from tracks.names import target_key
from tracks.rotation import upright
from tracks.track import Track

_NAMED_AT_MOST = 10


@dataclass(frozen=True)
class Rows:
    """Track after track, each in order of frame."""

    tracks: Sequence[Track]
    frames_by_track: list[Ints]

    @classmethod
    def of(cls, annotation: Annotation) -> "Rows":
        frames, total = [], 0
        for track in annotation.tracks:
            frames.append(track.keyframes.visible_frames(annotation.video.frame_count))
            total += len(frames[-1])
            check_boxes(total)
        return cls(annotation.tracks, frames)

    @property
    def frames(self) -> Ints:
        return np.concatenate([np.empty(0, dtype=np.int64), *self.frames_by_track])

    def spread(self, per_track: Sequence[int]) -> Ints:
        """Each track's value on all its rows."""
        return np.repeat(np.array(per_track, dtype=np.int64), [len(frames) for frames in self.frames_by_track])

    def column(self, values: Callable[[Track, Ints], Floats]) -> Floats:
        return np.concatenate([np.empty(0), *map(values, self.tracks, self.frames_by_track)])

    def upright_xywh(self) -> Floats:
        """(rows, 4). A turned box gives the upright one around it."""
        return self.column(lambda track, frames: _upright_boxes(track, frames).ravel()).reshape(-1, 4)


def _upright_boxes(track: Track, frames: Ints) -> Floats:
    keyframes = track.keyframes
    xywh = keyframes.boxes(frames)
    return upright(xywh, keyframes.rotations(frames)) if keyframes.rotation.any() else xywh


def target_ids(rows: Rows, notes: list[str]) -> Ints:
    """Each row's target as a number. Tracks that share `who` share it, and may not show on the same frame.

    P7 is 7. Another name keeps the number that it ends in, if that is free. The rest follow the highest.
    """
    keys = [target_key(track.who) if track.who else (place,) for place, track in enumerate(rows.tracks)]
    numbers: dict[object, int] = {key: key for key in keys if isinstance(key, int)}
    taken = set(numbers.values())
    for key in keys:
        if isinstance(key, str) and (end := re.search(r"(?<!\d)\d{1,6}$", key)) and int(end[0]) not in taken:
            numbers[key] = int(end[0])
            taken.add(int(end[0]))
    unnumbered = [key for key in dict.fromkeys(keys) if key not in numbers]
    numbers.update(zip(unnumbered, count(max(taken, default=0) + 1), strict=False))

    renamed = {track.who: numbers[key] for track, key in zip(rows.tracks, keys, strict=True) if isinstance(key, str)}
    if renamed:
        listed = [f"{who} is {number}" for who, number in renamed.items()]
        notes.append(f"ids are numbers: {', '.join(listed[:_NAMED_AT_MOST])}{'...' * (len(listed) > _NAMED_AT_MOST)}")
    ids = rows.spread([numbers[key] for key in keys])
    if len(numbers) < len(keys):
        _refuse_overlap(rows, ids)
    return ids


def _refuse_overlap(rows: Rows, ids: Ints) -> None:
    frames = rows.frames
    order = np.lexsort((ids, frames))
    if len(twice := np.flatnonzero((np.diff(frames[order]) == 0) & (np.diff(ids[order]) == 0))):
        pair = order[twice[0] : twice[0] + 2]
        first, second = (rows.tracks[place] for place in rows.spread(range(len(rows.tracks)))[pair])
        raise PacerError(
            f"regions {first.id} and {second.id} are both {first.who} on frame {frames[pair[0]] + 1}; "
            "rename one, or end it before the other starts"
        )
