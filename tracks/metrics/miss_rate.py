"""Miss rate against false positives per image, as pedestrian detectors are measured (Dollár et al. 2012)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import iou
from tracks.metrics.matching import SAME_TARGET
from tracks.rows import by_frame

_POINTS = np.logspace(-2, 0, 9)
_LEAST = 1e-3
"""A miss rate of 0 has no logarithm."""


def greedy_matches(frames: Ints, xyxy: Floats, scores: Floats, true_frames: Ints, true_xyxy: Floats) -> Ints:
    """Greedy matching by falling score, as in PASCAL VOC: (N,) the row of each box's true one, or -1."""
    found = np.full(len(frames), -1)
    boxes_on, true_on = by_frame(frames), by_frame(true_frames)
    for frame in np.intersect1d(frames, true_frames):
        rows, true = boxes_on(frame), true_on(frame)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        overlaps = iou(xyxy[rows, None], true_xyxy[None, true])
        for place in np.flatnonzero(overlaps.max(axis=1) >= SAME_TARGET):
            if overlaps[place, best := overlaps[place].argmax()] >= SAME_TARGET:
                found[rows[place]], overlaps[:, best] = true[best], 0
    return found


@dataclass(frozen=True, eq=False)
class MissRateCurve:
    """A point for each threshold, from the strictest."""

    false_per_image: Floats
    miss_rate: Floats

    @classmethod
    def of(cls, scores: Floats, hits: Bools, true_boxes: int, images: int) -> Self:
        order = np.argsort(-scores, kind="stable")
        # No threshold can part boxes of one score.
        ends = np.diff(scores[order], append=-np.inf) != 0
        found, false = (np.append(0, np.cumsum(flags[order])[ends]) for flags in (hits, ~hits))
        return cls(false / max(images, 1), 1 - found / max(true_boxes, 1))

    def at(self, false_per_image: Floats) -> Floats:
        """The lowest miss rate with no more false positives than these."""
        return self.miss_rate[np.searchsorted(self.false_per_image, false_per_image, side="right") - 1]

    @property
    def log_average(self) -> float:
        """The geometric mean of the miss rate at nine points from 0.01 to 1 false positives an image."""
        return float(np.exp(np.log(np.maximum(self.at(_POINTS), _LEAST)).mean()))
