"""What a detector is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import cv2
import numpy as np

from tracks.arrays import Bools, Floats, Ints, Picture
from tracks.boxes import iou, to_xywh

_MOST = 300
"""Detections in one picture."""


@dataclass(frozen=True)
class Query:
    classes: tuple[int, ...]
    size: int
    """Pixels on the longer side of the network's input."""
    confidence: float
    overlap: float
    """Of two boxes with a higher IoU than this, only the more confident stays."""


@dataclass(frozen=True, eq=False)
class Detections:
    xyxy: Floats
    """(N, 4), in pixels of the picture passed."""
    scores: Floats
    classes: Ints

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*((part.xyxy, part.scores, part.classes) for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Bools | Ints) -> Self:
        return type(self)(self.xyxy[rows], self.scores[rows], self.classes[rows])


class Detector(Protocol):
    names: tuple[str, ...]
    size: int
    """The `Query.size` that suits it."""
    batch: int
    """How many pictures to pass at once."""

    def detect(self, pictures: list[Picture], query: Query) -> list[Detections]:
        """The objects in pictures of one size, most confident first. Several threads may call at once."""


def suppress(candidates: Detections, overlap: float) -> Detections:
    """One detection for each cluster of candidates, whatever their classes. Its box is their weighted mean, which is
    steadier than the box of the most confident one."""
    if not len(candidates):
        return candidates
    rows = cv2.dnn.NMSBoxes(to_xywh(candidates.xyxy).tolist(), candidates.scores.tolist(), 0, overlap)
    best = candidates[np.array(rows[:_MOST], dtype=int)]
    overlaps = iou(best.xyxy[:, None], candidates.xyxy[None])
    votes = (overlaps >= np.maximum(overlaps.max(axis=0), min(max(overlap, 0.7), 0.99))) * candidates.scores**2
    xyxy = votes @ candidates.xyxy / np.maximum(votes.sum(axis=1, keepdims=True), 1e-12)
    return Detections(xyxy, best.scores, best.classes)
