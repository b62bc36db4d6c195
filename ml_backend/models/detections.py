"""The detector's contract: a query in, boxes out, and the non-maximum suppression that all detectors share."""

from dataclasses import dataclass, replace
from typing import Protocol

import cv2
import numpy as np

from tracks.arrays import Floats, Ints, Picture, Table
from tracks.boxes import iou, to_xywh

_MOST_DETECTIONS = 300
"""In one picture."""


@dataclass(frozen=True)
class Query:
    classes: tuple[int, ...]
    size: int
    """Pixels on the longer side of the network's input."""
    confidence: float
    overlap: float
    """The IoU threshold of non-maximum suppression."""
    described: bool = False
    """Whether the detections carry descriptors."""
    untrained: tuple[int, ...] = ()
    """Classes for which a fine-tuned detector's second head is ignored."""


@dataclass(frozen=True, eq=False)
class Detections(Table):
    xyxy: Floats
    """(N, 4), in pixels of the picture passed."""
    scores: Floats
    classes: Ints
    descriptors: Floats | None = None
    """(N, D) the raw outputs behind each box, as features for rescoring. D depends on the detector."""


class Detector(Protocol):
    names: tuple[str, ...]
    size: int
    """The `Query.size` that suits it."""
    batch: int
    """How many pictures to pass at once."""

    def detect(self, pictures: list[Picture], query: Query) -> list[Detections]:
        """The objects in pictures of one size, most confident first. Several threads may call at once."""


def weighted_nms(candidates: Detections, overlap: float) -> Detections:
    """Class-agnostic NMS with box voting: a cluster's box is its mean, weighted by squared score, which jitters less
    than its best box. So is its descriptor, followed by four measures of how well the cluster agrees."""
    rows = cv2.dnn.NMSBoxes(to_xywh(candidates.xyxy).tolist(), candidates.scores.tolist(), 0, overlap)
    best = candidates[np.array(rows[:_MOST_DETECTIONS], dtype=int)]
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
class Cells(Table):
    """The dense output of a one-stage detector: a class-agnostic box at every cell, before any threshold."""

    xyxy: Floats
    """(N, 4), pixels."""
    logits: Floats
    """(N,) of the likeliest class."""
