"""Clicks and rough boxes on a single image."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from ml_backend.analysis.chunk import scaled_cells, small_size
from ml_backend.assist.clicks import guesses_at, snapped
from ml_backend.models.cells import Cells
from ml_backend.models.detections import Detector
from ml_backend.models.yolo import YoloDetector
from tracks.arrays import Floats, Picture


@dataclass(frozen=True, eq=False)
class Still:
    """An analysed image, of under 1 MB. Keep it for further clicks, which then run no model."""

    small: Picture
    scale: Floats
    """(4,) turns a box in the image into one in the small picture."""
    views: list[tuple[Cells, Floats]]

    @classmethod
    def of(cls, picture: Picture, detector: Detector, detector_size: int) -> Self:
        height, width = picture.shape[:2]
        size = small_size((width, height))
        small = np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), dtype=np.uint8)
        views: list[tuple[Cells, Floats]] = []
        if isinstance(detector, YoloDetector):
            views.append((scaled_cells(detector, picture, detector_size or detector.size, size), np.zeros(4)))
        return cls(small, np.tile(np.divide(size, (width, height)), 2), views)

    def click(self, point_xy: Floats) -> Floats:
        """(N, 4) xyxy boxes, the likeliest first; at least one."""
        return guesses_at(point_xy * self.scale[:2], self.small, self.views).ranked() / self.scale

    def snap(self, xyxy: Floats) -> Floats:
        """The object's box for a rough one, or the same box if none is near."""
        return snapped(xyxy * self.scale, self.views) / self.scale
