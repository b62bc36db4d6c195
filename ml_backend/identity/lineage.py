"""Track lineage: carrying answers and forgetting over to a video's new tracks, matched by per-frame IoU.

Region ids cannot do that: each version of the pre-labels, and each annotator, gives them out anew. So a target's key
stands for one tube, which never changes. What is tied to that key holds for every later target on that tube, however
often the tracks are renewed, split, merged, held back or brought back.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ml_backend.identity.store import TargetRecord, VideoRecord
from tracks.arrays import Floats, Ints
from tracks.boxes import iou, to_xyxy, upright
from tracks.names import target_key
from tracks.track import Track
from tracks.video import Video


@dataclass(frozen=True)
class OverlapParams:
    least_iou: float = 0.4
    """Of two boxes on one target. Raising it loses answers when a new detector draws boxes in another style."""
    slack: float = 0.1
    """IoU by which a box may fit worse than the best one. Raising it passes answers on to close neighbours."""
    least_share: float = 0.5
    """Of the shorter tube's frames. Raising it loses answers when tracks are cut in other places."""
    least_time_iou: float = 0.8
    """For a target that was stored without a tube. Raising it loses more of such targets' answers."""


OVERLAP = OverlapParams()
_STEPS = 8192
"""Of a stored coordinate, across the picture."""
_ROW = np.dtype([("frame", "<i4"), ("xyxy", "<i2", 4)])


@dataclass(frozen=True, eq=False)
class Tube:
    """A spatio-temporal tube: a target's box on each frame. It shows no appearance, so it may outlast forgetting."""

    frames: Ints
    """(N,) decoded frames, rising."""
    xyxy: Floats
    """(N, 4) shares of the picture's width and height."""

    @classmethod
    def of(cls, pieces: Sequence[Track], video: Video) -> Self:
        shown = [(one.keyframes, one.keyframes.visible_frames(video.frame_count)) for one in pieces]
        xywh = np.concatenate([upright(keys.boxes(frames), keys.rotations(frames)) for keys, frames in shown])
        frames, rows = np.unique(np.concatenate([frames for _, frames in shown]), return_index=True)
        return cls(frames, to_xyxy(xywh[rows]) / np.tile(video.size_wh, 2))

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        rows = np.frombuffer(stored, _ROW)
        return cls(rows["frame"].astype(np.int64), rows["xyxy"] / _STEPS)

    def to_bytes(self) -> bytes:
        rows = np.empty(len(self.frames), _ROW)
        rows["frame"], rows["xyxy"] = self.frames, (self.xyxy.clip(-3, 3) * _STEPS).round()
        return rows.tobytes()

    def iou(self, other: "Tube") -> Floats:
        """(N,) on each of this tube's frames; 0 where the other has no box."""
        rows = other.frames.searchsorted(self.frames).clip(max=len(other.frames) - 1)
        return iou(self.xyxy, other.xyxy[rows]) * (other.frames[rows] == self.frames)


def targets_of(tracks: Sequence[Track]) -> list[list[Track]]:
    """Tracks that share `who` are pieces of one target."""
    pieces = defaultdict(list)
    for track in tracks:
        pieces[target_key(track.who) if track.who else (track.id,)].append(track)
    return list(pieces.values())


def match_tubes(tubes: Sequence[Tube], earlier: Mapping[str, Tube]) -> list[list[str]]:
    """For each tube, the keys of the earlier ones that show its target, those that share the most frames first.

    An earlier box counts for the tube that fits it best. So a track that is now in pieces passes to all of them,
    pieces that are now one track all pass to it, and nothing passes to someone who walks alongside.
    """
    ends = np.array([one.frames[[0, -1]] if len(one.frames) else (0, -1) for one in tubes]).reshape(-1, 2)
    shared: list[dict[str, int]] = [{} for _ in tubes]
    for key, old in earlier.items():
        near = np.flatnonzero((ends[:, 0] <= old.frames[-1]) & (ends[:, 1] >= old.frames[0])).tolist()
        ious = np.array([old.iou(tubes[row]) for row in near]).reshape(len(near), len(old.frames))
        hits = ious >= np.maximum(ious.max(axis=0, initial=0) - OVERLAP.slack, OVERLAP.least_iou)
        for row, count in zip(near, hits.sum(axis=1).tolist(), strict=True):
            if count >= OVERLAP.least_share * min(len(old.frames), len(tubes[row].frames)):
                shared[row][key] = count
    return [sorted(counts, key=counts.__getitem__, reverse=True) for counts in shared]


def replace_targets(
    record: VideoRecord,
    stored: Mapping[str, Tube],
    found: Sequence[tuple[TargetRecord, Tube]],
    same_regions: bool,
    new_key: Callable[[], str],
) -> dict[str, Tube]:
    """Replace the record's targets by those `found`. Returns all the tubes that it needs now, by key.

    `same_regions` says that region ids mean what they did, as when a person edits a saved annotation.
    """
    known = {one.key: one for one in (*record.former, *record.targets)}
    lacking = [one for one in known.values() if one.key not in stored]
    tubes = {**stored, **{one.key: tube for one in lacking if (tube := _likely_tube(one, found, same_regions))}}
    links = match_tubes([tube for _, tube in found], tubes)
    linked = {key for keys in links for key in keys}
    by_region = {region: one for one in record.targets if same_regions for region in one.regions}
    unchanged = {one.boxes: one for one in known.values()}

    for (target, tube), keys in zip(found, links, strict=True):
        same = unchanged.pop(target.boxes, None)
        # A region that a person moved off its old boxes is still who it was, unless another took its place.
        for old in filter(None, (same, *map(by_region.get, target.regions))):
            keys += [key for key in (old.key, *old.follows) if key in known and key not in (*linked, *keys)]
        target.key, target.asked = (same.key, same.asked) if same else (new_key(), False)
        target.votes = same.votes if same else None
        target.follows = [key for key in keys if key != target.key]
        target.forgotten = any(known[key].forgotten for key in keys)
        tubes[target.key] = tube

    targets = [target for target, _ in found]
    _pass_on_names(targets, known, {one.key for one in record.targets})
    present = {target.key for target in targets}
    left = (one for one in known.values() if one.key not in present and (one.asked or one.forgotten))
    record.targets, record.former = targets, [replace(one, texts={}, votes=None) for one in left]
    kept = present | {one.key for one in record.former}
    for target in targets:
        target.follows = [key for key in target.follows if key in kept]
    return {key: tube for key, tube in tubes.items() if key in kept}


def _pass_on_names(targets: Sequence[TargetRecord], known: Mapping[str, TargetRecord], latest: Collection[str]) -> None:
    """Each placeholder goes to one successor, and with it the names that people had typed there."""
    taken = set()
    for target in sorted(targets, key=lambda one: (one.key not in latest, -_seconds(one))):
        keys = sorted((target.key, *target.follows), key=lambda key: key not in latest)
        if old := next((known[key] for key in keys if key in known and known[key].placeholder not in taken), None):
            target.placeholder, target.called = old.placeholder, list(old.called)
            taken |= {old.placeholder} - {""}


def _likely_tube(old: TargetRecord, found: Sequence[tuple[TargetRecord, Tube]], same_regions: bool) -> Tube | None:
    """For a target that release 0.1.0 stored, without a tube: that of the one track with its boxes, its region,
    or its time span and, among several, its best moment."""
    concurrent = [pair for pair in found if _time_iou(old, pair[0]) >= OVERLAP.least_time_iou]
    for fitting in (
        [pair for pair in found if pair[0].boxes == old.boxes],
        [pair for pair in found if same_regions and set(pair[0].regions) & set(old.regions)],
        concurrent,
        [pair for pair in concurrent if pair[0].nearest == old.nearest],
    ):
        if len(fitting) == 1:
            return fitting[0][1]
    return None


def _seconds(target: TargetRecord) -> float:
    return target.spans[-1][1] - target.spans[0][0]


def _time_iou(one: TargetRecord, other: TargetRecord) -> float:
    shared = min(one.spans[-1][1], other.spans[-1][1]) - max(one.spans[0][0], other.spans[0][0])
    return shared / max(_seconds(one) + _seconds(other) - shared, 1e-9)
