"""A run of frames, analysed densely: small pictures, flow, camera motion and the detector's box at every cell.

A chunk is one NumPy record, so that a file of it can be mapped into memory and only what a track touches is read.
"""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ml_backend.analysis.camera import STILL
from ml_backend.models.cells import Cells
from ml_backend.models.detections import Detections, suppress
from ml_backend.models.yolo import YoloDetector
from tracks.arrays import Floats, Picture
from tracks.pictures import Decoded
from tracks.video import Video

FLOW_CELL = 4
"""Pixels of the small picture on each side of a flow vector."""
FLOW_UNIT = 64
"""Flow is stored as whole numbers: this many to a pixel of the small picture."""

_AREA = 480 * 270
"""Pixels in a small picture. They take most of the cache: 0.5 MB a frame in all."""
_SHARE_UNIT = 2**14
_LOGIT_UNIT = 256
_MOST_FOUND = 100
_WEAKEST_LOGIT = -3.5

Chunk = dict[str, np.ndarray]


def small_size(video: Video) -> tuple[int, int]:
    scale = min(np.sqrt(_AREA / np.prod(video.size_wh)), 1)
    width, height = (max(round(side * scale / FLOW_CELL), 8) * FLOW_CELL for side in video.size_wh)
    return width, height


@dataclass(frozen=True)
class ChunkMaker:
    video: Video
    detector: YoloDetector | None
    detector_size: int
    pool: Executor

    def make(self, frames: list[Decoded] | Any, before: Picture | None, stride: int) -> np.ndarray:
        """The record of these frames. `before` is the small picture of the frame before them."""
        scale = self.detector_size / max(self.video.size_wh)
        width, height = (max(round(side * scale), 1) for side in self.video.size_wh)
        pictures, motions, boxes = [], [], []
        for frame in frames:
            pictures.append(frame.picture(small_size(self.video)))
            motions.append(self.pool.submit(_motion, pictures[-1] if before is None else before, pictures[-1]))
            if self.detector and frame.index % stride == 0:
                boxes.append(self.pool.submit(self._boxes, frame.picture((width, height))))
            before = pictures[-1]
        fields = {"pictures": np.stack(pictures)}
        for names, jobs in ((("flows", "cameras"), motions), (("cells", "found"), boxes)):
            fields.update(zip(names, map(np.stack, zip(*(job.result() for job in jobs), strict=True)), strict=False))
        layout = [(name, array.dtype, array.shape) for name, array in fields.items()]
        return np.array([tuple(fields.values())], dtype=np.dtype(layout, align=True))

    def _boxes(self, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
        assert self.detector
        cells = self.detector.cells(picture, self.detector_size)
        likely = cells[cells.logits > _WEAKEST_LOGIT]
        best = suppress(Detections(likely.xyxy, 1 / (1 + np.exp(-likely.logits)), likely.classes), 0.7)
        to_shares = _SHARE_UNIT / np.tile(picture.shape[1::-1], 2)
        found = np.zeros((_MOST_FOUND, 6))
        rows = np.column_stack([best.xyxy * to_shares, best.scores * _SHARE_UNIT, best.classes])[:_MOST_FOUND]
        found[: len(rows)] = rows
        vagueness = np.minimum(cells.vagueness, 1) * _SHARE_UNIT
        dense = np.column_stack([cells.xyxy * to_shares, cells.logits * _LOGIT_UNIT, cells.classes, vagueness])
        return dense.round().astype(np.int16), found.round().astype(np.int16)


def read_cells(rows: np.ndarray, size_wh: tuple[int, int]) -> Cells:
    xyxy = rows[:, :4] * (np.tile(size_wh, 2) / _SHARE_UNIT)
    return Cells(xyxy, rows[:, 4] / _LOGIT_UNIT, rows[:, 5], rows[:, 6] / _SHARE_UNIT)


def read_found(rows: np.ndarray, size_wh: tuple[int, int]) -> Detections:
    return Detections(rows[..., :4] * (np.tile(size_wh, 2) / _SHARE_UNIT), rows[..., 4] / _SHARE_UNIT, rows[..., 5])


def _motion(before: Picture, after: Picture) -> tuple[np.ndarray, Floats]:
    """(2, h, w, 2) the flow from `before` to `after` and back, and (2, 3) the camera's step."""
    first, second = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (before, after))
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(1)
    search.setPatchStride(5)
    search.setGradientDescentIterations(8)
    size = [side // FLOW_CELL for side in first.shape[::-1]]
    flows = np.stack([cv2.resize(search.calc(a, b, None), size) for a, b in ((first, second), (second, first))])

    points = (np.indices(size).T[2::5, 2::5].reshape(-1, 2) + 0.5) * FLOW_CELL
    step, _ = cv2.estimateAffinePartial2D(points, points + flows[0, 2::5, 2::5].reshape(-1, 2), ransacReprojThreshold=1)
    stored = np.clip(flows * FLOW_UNIT, -(2**15), 2**15 - 1).round().astype(np.int16)
    return stored, STILL[:2] if step is None else step
