"""Ultralytics YOLO as a detector."""

import math
from dataclasses import replace

import cv2
import numpy as np

from ml_backend.models.detections import Cells, Detections, Query, weighted_nms
from ml_backend.models.network import Network
from tracks.arrays import Floats, Ints, Picture

_PADDING = 114
"""The grey that YOLO was trained with."""
_NEVER = -30.0
"""The logit of a class that is ignored."""


class YoloDetector:
    def __init__(self, network: Network) -> None:
        self._network = network
        self.names = network.names
        self.size = network.size
        self.batch = network.batch

    def detect(self, pictures: list[Picture], query: Query) -> list[Detections]:
        fit = _Letterbox(pictures[0], query.size, self._network.stride)
        found = []
        for outputs in zip(*self._network(fit.batch(pictures)), strict=True):
            levels = list(zip(outputs[::2], outputs[1::2], strict=True))
            for _, logits in levels[len(levels) // 2 :]:
                logits[list(query.untrained)] = _NEVER
            cells = Detections.joined([_candidates(*level, fit.outer[0], query) for level in levels])
            xyxy = fit.to_picture(cells.xyxy)
            real = (xyxy[:, 2:] - xyxy[:, :2]).min(axis=1) >= 1
            found.append(weighted_nms(replace(cells, xyxy=xyxy)[real], query.overlap))
        return found

    def cells(self, picture: Picture, size: int) -> Cells:
        """The box of every cell, however unsure. `size` is the pixels on the longer side of the network's input."""
        fit = _Letterbox(picture, size, self._network.stride)
        outputs = [output[0] for output in self._network(fit.batch([picture]))]
        levels = []
        for distances, logits in zip(outputs[::2], outputs[1::2], strict=True):
            rows, columns = np.indices(logits.shape[1:]).reshape(2, -1)
            xyxy = _boxes(distances.reshape(len(distances), -1), rows, columns) * (fit.outer[0] / logits.shape[-1])
            levels.append((fit.to_picture(xyxy), logits.max(axis=0).ravel()))
        return Cells(*map(np.concatenate, zip(*levels, strict=True)))


class _Letterbox:
    """A picture scaled into the middle of the network's input."""

    def __init__(self, picture: Picture, size: int, stride: int) -> None:
        self.size_wh = np.array(picture.shape[1::-1])
        self.inner = np.maximum(np.round(self.size_wh * size / self.size_wh.max()).astype(int), 1)
        # Squeezing by a fortieth saves a whole row of cells: 640 x 360 runs as 640 x 352, not 640 x 384.
        self.outer = np.ceil(self.inner * 0.975 / stride).astype(int) * stride
        self.inner = np.minimum(self.inner, self.outer)
        self.corner = (self.outer - self.inner) // 2

    def batch(self, pictures: list[Picture]) -> Picture:
        (left, top), (right, bottom) = self.corner, self.corner + self.inner
        smoothing = cv2.INTER_AREA if self.size_wh[0] > 2 * self.inner[0] else cv2.INTER_LINEAR
        batch = np.full((len(pictures), self.outer[1], self.outer[0], 3), _PADDING, dtype=np.uint8)
        for padded, picture in zip(batch, pictures, strict=True):
            padded[top:bottom, left:right] = cv2.resize(picture, self.inner, interpolation=smoothing)
        return batch

    def to_picture(self, xyxy: Floats) -> Floats:
        size = np.tile(self.size_wh, 2)
        return np.clip((xyxy - np.tile(self.corner, 2)) * size / np.tile(self.inner, 2), 0, size)


def _boxes(distances: Floats, rows: Ints, columns: Ints) -> Floats:
    """(N, 4) xyxy of the cells with these (4 x bins, N) distances, in cells."""
    bins = len(distances) // 4
    sides = distances.reshape(4, bins, len(rows))
    if bins > 1:  # Distribution focal loss (DFL): each side is the mean of a distribution over whole cells.
        weights = np.exp(sides - sides.max(axis=1, keepdims=True))
        sides = np.arange(bins, dtype=np.float32)[None] @ weights / weights.sum(axis=1, keepdims=True)
    return np.column_stack([columns, rows, columns, rows]) + 0.5 + sides[:, 0].T * [-1, -1, 1, 1]


def _candidates(distances: Floats, logits: Floats, input_width: int, query: Query) -> Detections:
    """One level's confident cells, in pixels of the network's input."""
    wanted = logits[list(query.classes)]
    best = wanted.max(axis=0)
    confidence = min(max(query.confidence, 0.01), 0.999)
    rows, columns = np.nonzero(best > math.log(confidence / (1 - confidence)))
    xyxy = _boxes(distances[:, rows, columns], rows, columns) * (input_width / logits.shape[-1])
    classes = np.array(query.classes)[wanted[:, rows, columns].argmax(axis=0)]
    descriptors = _descriptors(distances[:, rows, columns], logits[:, rows, columns]) if query.described else None
    return Detections(xyxy, 1 / (1 + np.exp(-best[rows, columns])), classes, descriptors)


def _descriptors(distances: Floats, logits: Floats) -> Floats:
    """Each cell's logits for all classes, and the log peak of each side's distribution. COCO's 80 logits are a
    linear image of the 80 features before them, so these cost no further output."""
    sides = distances.reshape(4, len(distances) // 4, logits.shape[1])
    peaks = 1 / np.exp(sides - sides.max(axis=1, keepdims=True)).sum(axis=1)
    return np.vstack([logits, np.log(peaks)]).T
