"""What a detector is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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
    described: bool = False
    """Whether the detections carry descriptors."""
    untrained: tuple[int, ...] = ()
    """Classes for which a trained detector's second head is not heard."""


@dataclass(frozen=True, eq=False)
class Detections:
    xyxy: Floats
    """(N, 4), in pixels of the picture passed."""
    scores: Floats
    classes: Ints
    descriptors: Floats | None = None
    """(N, D) all else that the detector says of each box. D depends on the detector."""

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return {name: column for name, column in vars(self).items() if column is not None}

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0].columns})

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Bools | Ints) -> Self:
        return type(self)(**{name: column[rows] for name, column in self.columns.items()})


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
    steadier than the box of the most confident one. So is its descriptor, followed by how well the cluster agrees."""
    rows = cv2.dnn.NMSBoxes(to_xywh(candidates.xyxy).tolist(), candidates.scores.tolist(), 0, overlap)
    best = candidates[np.array(rows[:_MOST], dtype=int)]
    overlaps = iou(best.xyxy[:, None], candidates.xyxy[None])
    votes = (
        overlaps >= np.maximum(overlaps.max(axis=0, initial=0), min(max(overlap, 0.7), 0.99))
    ) * candidates.scores**2
    total = np.maximum(votes.sum(axis=1, keepdims=True), 1e-12)
    merged = Detections(votes @ candidates.xyxy / total, best.scores, best.classes)
    if candidates.descriptors is None:
        return merged
    shares, astray = votes / total, ((overlaps > 0.4) & (votes == 0)) @ candidates.scores**2
    agreement = (np.log(total), np.log1p((votes > 0).sum(axis=1)), np.vecdot(shares, overlaps), np.log1p(astray))
    return replace(
        merged, descriptors=np.column_stack([shares @ candidates.descriptors, *agreement]).astype(np.float16)
    )


@dataclass(frozen=True, eq=False)
class Cells:
    xyxy: Floats
    """(N, 4), pixels."""
    logits: Floats
    """(N,) of the likeliest class."""

    def __len__(self) -> int:
        return len(self.logits)

    def __getitem__(self, rows: Bools | Ints) -> Self:
        return type(self)(self.xyxy[rows], self.logits[rows])
