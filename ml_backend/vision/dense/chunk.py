"""A run of frames, analysed for presses: pictures at two resolutions, camera motion, and the detector's dense output.

A chunk is one NumPy record, so that a file of it can be mapped into memory and only what a track touches is read.
Pictures are JPEG: an overview of the whole frame, and tiles at full resolution for targets that are small in it.
"""

import math
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from ml_backend.models.detections import Cells, Detections, weighted_nms
from ml_backend.models.yolo import YoloDetector
from ml_backend.vision.dense.colours import HISTOGRAM_LENGTH, colour_histograms
from tracks.arrays import Floats, Picture
from tracks.boxes import areas, intersections
from tracks.pictures import Decoded
from tracks.video import Video

TILE = 256
"""Pixels on a tile's side."""
BOX_UNIT, LOGIT_UNIT = 8, 256
"""Dense boxes and logits are stored as whole numbers: this many to one."""
CONFIDENT = 0.4
DETECTION = np.dtype([("xyxy", "f4", 4), ("score", "f4"), ("hidden", "f4"), ("colours", "u1", HISTOGRAM_LENGTH)])
"""`hidden` is the share of the box behind a confident one that stands lower in the picture."""
STILL: Floats = np.eye(3)[:2]

Chunk = dict[str, np.ndarray]


@dataclass(frozen=True)
class ChunkParams:
    """Raising any of these costs cache, which is about 0.2 MB a frame at 1080p, and time to analyse."""

    overview_pixels: int = 480 * 270
    overview_quality: int = 88
    detail_side: int = 1920
    """Pixels on the longer side of the tiled picture, at most."""
    detail_quality: int = 75
    detail_pixels_a_frame: int = 1_000_000
    """Larger pictures are tiled only on every second or third frame."""
    details_a_second: float = 10
    """At least, whatever their size."""
    detections_a_second: float = 6
    most_detections: int = 100
    weakest_logit: float = -3.0


PARAMS = ChunkParams()


@dataclass(frozen=True)
class Layout:
    """What the chunks of one video hold. A stride is for the frames whose number it divides."""

    overview_wh: tuple[int, int]
    detail_wh: tuple[int, int]
    detail_stride: int
    """0 if the overview shows all there is."""
    detection_stride: int

    @classmethod
    def of(cls, video: Video) -> Self:
        overview, detail = overview_size(video.size_wh), video.shrunk_wh(PARAMS.detail_side)
        affordable = math.ceil(math.prod(detail) / PARAMS.detail_pixels_a_frame)
        stride = min(affordable, max(round(video.fps / PARAMS.details_a_second), 1))
        # Detecting on every frame would cost twice as much as on every second, even at 7 frames a second.
        detection_stride = min(max(round(video.fps / PARAMS.detections_a_second + 0.2), 2), 10)
        return cls(overview, detail, stride * (detail[0] > 1.2 * overview[0]), detection_stride)

    @property
    def tiles_xy(self) -> tuple[int, int]:
        return math.ceil(self.detail_wh[0] / TILE), math.ceil(self.detail_wh[1] / TILE)


def overview_size(size_wh: tuple[int, int]) -> tuple[int, int]:
    scale = min(math.sqrt(PARAMS.overview_pixels / math.prod(size_wh)), 1)
    width, height = (max(round(side * scale / 4), 8) * 4 for side in size_wh)
    return width, height


def scaled_cells(detector: YoloDetector, picture: Picture, size: int, size_wh: tuple[int, int]) -> Cells:
    """The dense boxes of a picture, as if it were of `size_wh`."""
    cells = detector.cells(picture, size)
    return Cells(cells.xyxy * np.tile(np.divide(size_wh, picture.shape[1::-1]), 2), cells.logits)


@dataclass(frozen=True)
class ChunkMaker:
    video: Video
    layout: Layout
    detector: YoloDetector | None
    detector_size: int
    pool: Executor

    def make(self, frames: Iterable[Decoded], before: Picture | None) -> tuple[Chunk, Picture]:
        """The chunk, in pixels of the overview, and its last overview. `before` is that of the frame before these.

        `jpegs` holds each frame's overview and then its tiles, row by row, and `ends` where each of those ends.
        """
        layout, pictures, boxes = self.layout, [], []
        for frame in frames:
            overview = frame.picture(layout.overview_wh)
            tiled = layout.detail_stride and frame.index % layout.detail_stride == 0
            detail = frame.picture(layout.detail_wh) if tiled else None
            pictures.append(self.pool.submit(self._encoded, overview if before is None else before, overview, detail))
            if self.detector and frame.index % layout.detection_stride == 0:
                fitted = frame.picture(self.video.fitted_wh(self.detector_size))
                boxes.append(self.pool.submit(self._detected, self.detector, fitted, overview))
            before = overview
        jpegs, cameras = zip(*(job.result() for job in pictures), strict=True)
        chunk: Chunk = {
            "jpegs": np.concatenate([jpeg for each in jpegs for jpeg in each]),
            "ends": np.cumsum([len(jpeg) for each in jpegs for jpeg in each]).reshape(len(jpegs), -1),
            "cameras": np.stack(cameras),
        }
        stacked = map(np.stack, zip(*(job.result() for job in boxes), strict=True))
        return chunk | dict(zip(("cells", "detections"), stacked, strict=False)), overview

    def _encoded(self, before: Picture, overview: Picture, detail: Picture | None) -> tuple[list[np.ndarray], Floats]:
        columns, rows = self.layout.tiles_xy
        tiles = [
            np.empty(0, np.uint8)
            if detail is None
            else _jpeg(detail[y : y + TILE, x : x + TILE], PARAMS.detail_quality)
            for y in range(0, rows * TILE, TILE)
            for x in range(0, columns * TILE, TILE)
        ]
        return [_jpeg(overview, PARAMS.overview_quality), *tiles], camera_step(before, overview)

    def _detected(self, detector: YoloDetector, picture: Picture, overview: Picture) -> tuple[np.ndarray, np.ndarray]:
        """(5, C) every cell's box and logit, and the `DETECTION` records, padded with scores of 0."""
        cells = scaled_cells(detector, picture, self.detector_size, self.layout.overview_wh)
        likely = cells[cells.logits > PARAMS.weakest_logit]
        best = weighted_nms(Detections(likely.xyxy, 1 / (1 + np.exp(-likely.logits)), np.zeros(len(likely), int)), 0.7)
        best = best[np.arange(min(len(best), PARAMS.most_detections))]
        in_front = (best.xyxy[:, 3] > best.xyxy[:, 3:]) & (best.scores > CONFIDENT)
        covered = (intersections(best.xyxy[:, None], best.xyxy) * in_front).max(axis=1, initial=0)
        hidden = covered / np.maximum(areas(best.xyxy), 1)
        records = np.zeros(PARAMS.most_detections, DETECTION)
        columns = (best.xyxy, best.scores, hidden, colour_histograms(overview, best.xyxy))
        for name, column in zip(DETECTION.names or (), columns, strict=True):
            records[name][: len(best)] = column
        dense = np.vstack([cells.xyxy.T * BOX_UNIT, np.clip(cells.logits, -99, 99) * LOGIT_UNIT])
        return dense.round().astype(np.int16), records


def camera_step(before: Picture, after: Picture) -> Floats:
    """(2, 3) the similarity transform of the background: Lucas-Kanade flow on a grid, and RANSAC.

    The points lie on a grid and not on corners, which on a plain background are all on the targets. A still camera
    gives exactly `STILL`, since errors of a twentieth of a pixel add up over a track to the size of a small target.
    """
    first, second = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (before, after))
    height, width = first.shape
    grid = np.stack(np.meshgrid(np.linspace(8, width - 8, 16), np.linspace(8, height - 8, 12)), -1, dtype=np.float32)
    points, criteria = grid.reshape(-1, 2), (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
    flowed, found, _ = cv2.calcOpticalFlowPyrLK(first, second, points, points.copy(), None, None, (15, 15), 3, criteria)
    starts, ends = points[found[:, 0] == 1], flowed[found[:, 0] == 1]
    if len(starts) < 8 or np.median(np.hypot(*(ends - starts).T)) < 0.08:
        return STILL
    step, _ = cv2.estimateAffinePartial2D(starts, ends, ransacReprojThreshold=0.7)
    if step is None:
        return STILL
    first, second = cv2.blur(first, (3, 3)), cv2.blur(second, (3, 3))
    moved = cv2.warpAffine(first, step, (width, height), borderMode=cv2.BORDER_REPLICATE)
    with_step, without = (np.minimum(cv2.absdiff(each, second), 8).mean() for each in (moved, first))
    return np.asarray(step, dtype=float) if with_step < 0.95 * without else STILL


def _jpeg(picture: Picture, quality: int) -> np.ndarray:
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
