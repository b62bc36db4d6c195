"""A run of frames, analysed densely: small pictures, flow, camera motion and the detector's box at every cell.

A chunk is one NumPy record, so that a file of it can be mapped into memory and only what a track touches is read.
"""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass

import cv2
import numpy as np

from ml_backend.models.detections import Cells, Detections, suppress
from ml_backend.models.yolo import YoloDetector
from ml_backend.vision.camera import STILL
from ml_backend.vision.dense.colours import LOOK_LENGTH, looks_of
from tracks.arrays import Floats, Picture
from tracks.boxes import areas, intersections
from tracks.pictures import Decoded
from tracks.video import Video

FLOW_CELL = 4
"""Pixels on each side of a flow vector."""
FLOW_UNIT = 64
"""Flow is stored as whole numbers: this many to a pixel."""
BOX_UNIT = 8
LOGIT_UNIT = 256
CONFIDENT = 0.4
FOUND = np.dtype([("xyxy", "f4", 4), ("score", "f4"), ("hidden", "f4"), ("look", "u1", LOOK_LENGTH)])
"""A detection. `hidden` is the share of it behind a confident one that stands lower in the picture."""

_AREA = 480 * 270
"""Pixels in a small picture. They take most of the cache: 0.5 MB a frame in all."""
_MOST_FOUND = 100
_WEAKEST_LOGIT = -3.0

Chunk = dict[str, np.ndarray]


def small_size(size_wh: tuple[int, int]) -> tuple[int, int]:
    scale = min(np.sqrt(_AREA / np.prod(size_wh)), 1)
    width, height = (max(round(side * scale / FLOW_CELL), 8) * FLOW_CELL for side in size_wh)
    return width, height


def scaled_cells(detector: YoloDetector, picture: Picture, size: int, size_wh: tuple[int, int]) -> Cells:
    """The dense boxes of a picture, as if it were of `size_wh`."""
    cells = detector.cells(picture, size)
    return Cells(cells.xyxy * np.tile(np.divide(size_wh, picture.shape[1::-1]), 2), cells.logits)


@dataclass(frozen=True)
class ChunkMaker:
    video: Video
    detector: YoloDetector | None
    detector_size: int
    stride: int
    """The detector sees the frames whose number this divides."""
    pool: Executor

    def make(self, frames: Iterable[Decoded], before: Picture | None) -> Chunk:
        """All in pixels of the small picture. `before` is that of the frame before these."""
        size_wh = self.video.fitted_wh(self.detector_size)
        pictures, motions, boxes = [], [], []
        for frame in frames:
            small = frame.picture(small_size(self.video.size_wh))
            motions.append(self.pool.submit(_motion, small if before is None else before, small))
            if self.detector and frame.index % self.stride == 0:
                boxes.append(self.pool.submit(self._boxes, self.detector, frame.picture(size_wh), small))
            pictures.append(before := small)
        chunk: Chunk = {"pictures": np.stack(pictures)}
        for names, jobs in ((("flows", "cameras"), motions), (("cells", "found"), boxes)):
            chunk.update(zip(names, map(np.stack, zip(*(job.result() for job in jobs), strict=True)), strict=False))
        return chunk

    def _boxes(self, detector: YoloDetector, picture: Picture, small: Picture) -> tuple[np.ndarray, np.ndarray]:
        """(5, C) every cell's box and logit, and the detections, padded with scores of 0."""
        cells = scaled_cells(detector, picture, self.detector_size, small_size(self.video.size_wh))
        likely = cells[cells.logits > _WEAKEST_LOGIT]
        best = suppress(Detections(likely.xyxy, 1 / (1 + np.exp(-likely.logits)), np.zeros(len(likely), int)), 0.7)
        best = best[np.arange(min(len(best), _MOST_FOUND))]
        in_front = (best.xyxy[:, 3] > best.xyxy[:, 3:]) & (best.scores > CONFIDENT)
        covered = (intersections(best.xyxy[:, None], best.xyxy) * in_front).max(axis=1, initial=0)
        columns = (best.xyxy, best.scores, covered / np.maximum(areas(best.xyxy), 1))
        found = np.zeros(_MOST_FOUND, FOUND)
        for name, column in zip(FOUND.names or (), (*columns, looks_of(small, best.xyxy)), strict=True):
            found[name][: len(best)] = column
        dense = np.vstack([cells.xyxy.T * BOX_UNIT, np.clip(cells.logits, -99, 99) * LOGIT_UNIT])
        return dense.round().astype(np.int16), found


def _motion(before: Picture, after: Picture) -> tuple[np.ndarray, Floats]:
    """(2, h, w, 2) the flow from `before` to `after` and back, and (2, 3) the camera's step."""
    first, second = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (before, after))
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(1)
    search.setPatchStride(5)
    search.setGradientDescentIterations(8)
    size = [side // FLOW_CELL for side in first.shape[::-1]]
    pairs, unknown = ((first, second), (second, first)), np.empty(0, np.float32)
    flows = np.stack([cv2.resize(search.calc(a, b, unknown), size) for a, b in pairs])

    points = (np.indices(size).T[2::5, 2::5].reshape(-1, 2) + 0.5) * FLOW_CELL
    step, _ = cv2.estimateAffinePartial2D(points, points + flows[0, 2::5, 2::5].reshape(-1, 2), ransacReprojThreshold=1)
    stored = np.clip(flows * FLOW_UNIT, -(2**15), 2**15 - 1).round().astype(np.int16)
    return stored, np.asarray(STILL[:2] if step is None else step, dtype=float)
