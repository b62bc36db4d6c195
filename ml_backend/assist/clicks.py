"""From a click or a rough box to the object's box, on one picture."""

import numpy as np

from ml_backend.models.cells import Cells
from ml_backend.models.detections import Detections, suppress
from tracks.arrays import Floats
from tracks.boxes import centres, iou, sizes


def boxes_at(cells: Cells, point_xy: Floats) -> Floats:
    """(N, 4) unlike boxes for a click, the likeliest first; at least one."""
    off = (((centres(cells.xyxy) - point_xy) / np.maximum(sizes(cells.xyxy), 1)) ** 2).sum(axis=1)
    scores = cells.logits - off / (2 * 0.06**2)
    rows = np.argsort(-scores)[:100]
    return suppress(Detections(cells.xyxy[rows], 1 + scores[rows] - scores[rows].min(), rows), 0.7).xyxy[:8]


def snapped(cells: Cells, xyxy: Floats) -> Floats:
    overlaps = iou(cells.xyxy, xyxy)
    return cells.xyxy[(cells.logits + 20 * overlaps).argmax()] if overlaps.max() > 0.5 else xyxy
