"""Trails."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tracks.arrays import Floats, Ints
from tracks.boxes import iou, to_xyxy, upright
from tracks.track import Track
from tracks.video import Video


@dataclass(frozen=True)
class OverlapParams:
    least_iou: float = 0.4
    """Of two boxes on one target. Raising it loses answers when a new detector draws boxes in another style."""
    slack: float = 0.1
    """IoU by which a box may fit worse than the best one. Raising it passes answers on to close neighbours."""
    least_share: float = 0.5
    """Of the shorter trail's frames. Raising it loses answers when tracks are cut in other places."""
    least_time_iou: float = 0.8
    """For a target that was stored without a trajectory. Raising it loses more of such targets' answers."""


OVERLAP = OverlapParams()
_STEPS = 8192
"""Of a stored coordinate, across the picture."""
_ROW = np.dtype([("frame", "<i4"), ("xyxy", "<i2", 4)])


@dataclass(frozen=True, eq=False)
class Trail:
    """A target's box on each frame. It holds nothing of its appearance, so it may outlast forgetting."""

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

    def iou(self, other: "Trail") -> Floats:
        """(N,) on each of this trail's frames; 0 where the other has no box."""
        rows = other.frames.searchsorted(self.frames).clip(max=len(other.frames) - 1)
        return iou(self.xyxy, other.xyxy[rows]) * (other.frames[rows] == self.frames)


def overlapping(trails: Sequence[Trail], earlier: Mapping[str, Trail]) -> list[list[str]]:
    """For each trail, the keys of the earlier ones that show its target, those that share the most frames first.

    An earlier box counts for the trail that fits it best. So a track that is now in pieces passes to all of them,
    pieces that are now one track all pass to it, and nothing passes to someone who walks alongside.
    """
    ends = np.array([one.frames[[0, -1]] if len(one.frames) else (0, -1) for one in trails]).reshape(-1, 2)
    shared: list[dict[str, int]] = [{} for _ in trails]
    for key, old in earlier.items():
        near = np.flatnonzero((ends[:, 0] <= old.frames[-1]) & (ends[:, 1] >= old.frames[0])).tolist()
        ious = np.array([old.iou(trails[row]) for row in near]).reshape(len(near), len(old.frames))
        hits = ious >= np.maximum(ious.max(axis=0, initial=0) - OVERLAP.slack, OVERLAP.least_iou)
        for row, count in zip(near, hits.sum(axis=1).tolist(), strict=True):
            if count >= OVERLAP.least_share * min(len(old.frames), len(trails[row].frames)):
                shared[row][key] = count
    return [sorted(counts, key=counts.__getitem__, reverse=True) for counts in shared]
