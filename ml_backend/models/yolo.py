"""Ultralytics YOLO as a detector."""

import math

import cv2
import numpy as np

from ml_backend.models.detections import Detections, Query, suppress
from ml_backend.models.network import Network
from tracks.arrays import Floats, Picture

_STRIDE = 32
_PADDING = 114
"""The grey that YOLO was trained with."""


class YoloDetector:
    def __init__(self, network: Network) -> None:
        self._network = network
        self.names = network.names
        self.batch = network.batch

    def detect(self, pictures: list[Picture], query: Query) -> list[Detections]:
        height, width = pictures[0].shape[:2]
        inner = np.maximum(np.round(np.array([width, height]) * query.size / max(width, height)).astype(int), 1)
        outer = -(-inner // _STRIDE) * _STRIDE
        left, top = (outer - inner) // 2
        batch = np.full((len(pictures), outer[1], outer[0], 3), _PADDING, dtype=np.uint8)
        for padded, picture in zip(batch, pictures, strict=True):
            smoothing = cv2.INTER_AREA if width > 2 * inner[0] else cv2.INTER_LINEAR
            padded[top : top + inner[1], left : left + inner[0]] = cv2.resize(picture, inner, interpolation=smoothing)

        found = []
        size = np.array([width, height] * 2)
        for outputs in zip(*self._network(batch), strict=True):
            levels = [_candidates(*level, outer[0], query) for level in zip(outputs[::2], outputs[1::2], strict=True)]
            cells = Detections.joined(levels)
            xyxy = np.clip((cells.xyxy - [left, top, left, top]) * size / np.tile(inner, 2), 0, size)
            real = (xyxy[:, 2:] - xyxy[:, :2] >= 1).all(axis=1)
            found.append(suppress(Detections(xyxy, cells.scores, cells.classes)[real], query.overlap))
        return found


def _candidates(distances: Floats, logits: Floats, input_width: int, query: Query) -> Detections:
    """One level's confident cells, in pixels of the network's input."""
    wanted = logits[list(query.classes)]
    best = wanted.max(axis=0)
    confidence = min(max(query.confidence, 0.01), 0.999)
    rows, columns = np.nonzero(best > math.log(confidence / (1 - confidence)))
    bins = len(distances) // 4
    sides = distances[:, rows, columns].T.reshape(-1, 4, bins)
    if bins > 1:  # Each side is a distribution over whole cells.
        weights = np.exp(sides - sides.max(axis=-1, keepdims=True))
        sides = weights @ np.arange(bins)[:, None] / weights.sum(axis=-1, keepdims=True)
    cells = np.column_stack([columns, rows, columns, rows]) + 0.5
    xyxy = (cells + sides[..., 0] * [-1, -1, 1, 1]) * (input_width / logits.shape[-1])
    classes = np.array(query.classes)[wanted[:, rows, columns].argmax(axis=0)]
    return Detections(xyxy, 1 / (1 + np.exp(-best[rows, columns])), classes)
