"""Clicks and rough boxes on a single image."""

from dataclasses import dataclass
from typing import Self

from ml_backend.assist.clicks import boxes_at, snapped
from ml_backend.models.cells import Cells
from ml_backend.models.detections import Detector
from ml_backend.models.yolo import YoloDetector
from tracks.arrays import Floats, Picture


@dataclass(frozen=True, eq=False)
class Still:
    """An analysed image, of under 1 MB. Keep it for further clicks, which then run no model."""

    cells: Cells

    @classmethod
    def of(cls, picture: Picture, detector: Detector, detector_size: int) -> Self:
        assert isinstance(detector, YoloDetector)
        return cls(detector.cells(picture, detector_size or detector.size))

    def click(self, point_xy: Floats) -> Floats:
        """(N, 4) xyxy boxes, the likeliest first; at least one."""
        return boxes_at(self.cells, point_xy)

    def snap(self, xyxy: Floats) -> Floats:
        """The object's box for a rough one, or the same box if none is near."""
        return snapped(self.cells, xyxy)
