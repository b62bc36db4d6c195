"""Choosing the few detections that are worth an embedding."""

import numpy as np

from ml_backend.models.detections import Detections
from tracks.arrays import Bools, Floats
from tracks.boxes import areas, intersections, iou

_CONFIDENT = 0.3
_MOST_HIDDEN = 0.8
_REFRESH_SECONDS = 0.5
_PER_SECOND = 30
"""The budget. A crop costs about a fifteenth of a detector call."""


def hidden_shares(found: Detections) -> Floats:
    """For each detection, the largest share of it that lies under a more confident one."""
    shared = intersections(found.xyxy[:, None], found.xyxy[None]) * (found.scores[:, None] < found.scores[None])
    return shared.max(axis=1, initial=0) / np.maximum(areas(found.xyxy), 1e-9)


class CropChooser:
    """Picks targets in clear view that are new or were last embedded a while ago, the longest waiting first."""

    def __init__(self) -> None:
        self._xyxy: Floats = np.empty((0, 4))
        self._waited: Floats = np.empty(0)
        self._allowance = _PER_SECOND / 2

    def choose(self, found: Detections, seconds_since_last: float) -> Bools:
        waited = np.full(len(found), 2.0 * _REFRESH_SECONDS)
        if len(self._xyxy):
            overlaps = iou(found.xyxy[:, None], self._xyxy[None])
            followed = overlaps.max(axis=1) > 0.3
            waited[followed] = self._waited[overlaps.argmax(axis=1)[followed]] + seconds_since_last
        due = (found.scores >= _CONFIDENT) & (hidden_shares(found) <= _MOST_HIDDEN) & (waited >= _REFRESH_SECONDS * 0.9)
        self._allowance = min(self._allowance + _PER_SECOND * seconds_since_last, _PER_SECOND)
        rows = np.argsort(-(due * waited * found.scores), kind="stable")[: min(due.sum(), int(self._allowance))]
        self._allowance -= len(rows)
        waited[rows] = 0
        self._xyxy, self._waited = found.xyxy, waited
        return np.isin(np.arange(len(found)), rows)
