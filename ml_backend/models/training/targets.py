"""What each cell of a detector's head should answer on a tile."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ml_backend.models.training.tiles import Marks
from tracks.arrays import Floats
from tracks.boxes import areas, centres, sizes

_CELLS_ACROSS = (2.75, 6.5)
"""A level answers for targets of this many of its cells across. Neighbouring levels share the sizes in between."""
_CORE = 0.5
"""Of a box's width and height: the cells that should find it."""
_RIM, _RIM_WEIGHT, _SIZE_SLACK = 0.75, 0.3, 1.5
"""The cells around the core, and on the next level, cannot be told from it sharply. They should stay silent but learn
the box too, so that their answers fall to the same cluster."""


class Targets(NamedTuple):
    """Of one level."""

    scores: Floats
    """(classes, h, w)"""
    score_weights: Floats
    """(classes, h, w)"""
    distances: Floats
    """(4, h, w) to the box's left, top, right and bottom, in cells."""
    box_weights: Floats
    """(h, w)"""


def targets(marks: Marks, side: int, strides: Sequence[int]) -> list[Targets]:
    across = np.sqrt(areas(marks.xyxy))
    across = np.clip(across, _CELLS_ACROSS[0] * min(strides), _CELLS_ACROSS[1] * max(strides))
    return [_level(marks, across / stride, side // stride, stride) for stride in strides]


def _level(marks: Marks, cells_across: Floats, count: int, stride: int) -> Targets:
    points = (np.indices((count, count))[::-1].reshape(2, -1).T + 0.5) * stride
    scores, distances = np.zeros((len(marks.complete), len(points))), np.zeros((4, len(points)))
    weights, box_weights = scores + marks.complete[:, None], np.zeros(len(points))
    weights[:, (_reach(points, marks.ignored_xyxy, 0) < 1).any(axis=0)] = 0
    if len(marks.xyxy):
        # However small a target is, the nearest cell is in its core.
        reach = _reach(points, marks.xyxy, 1.01 * stride / _CORE)
        misfit = np.maximum(_CELLS_ACROSS[0] / cells_across, cells_across / _CELLS_ACROSS[1])
        reach[misfit > _SIZE_SLACK] = np.inf
        reach[misfit > 1] = np.maximum(reach[misfit > 1], _CORE)
        owners, nearest = reach.argmin(axis=0), reach.min(axis=0)
        weights[:, nearest < _RIM] *= _RIM_WEIGHT
        (core,) = np.nonzero(nearest < _CORE)
        # A box with one label has none of the others, whatever is known of the rest of the picture.
        weights[:, core], scores[marks.classes[owners[core]], core] = 1, 1
        distances = ((marks.xyxy[owners] - np.tile(points, 2)) * [-1, -1, 1, 1] / stride).T
        box_weights = np.where(nearest < _CORE, 1, _RIM_WEIGHT * (nearest < 1))
    parts = (scores, weights, distances, box_weights)
    return Targets(*(part.reshape(*part.shape[:-1], count, count).astype(np.float32) for part in parts))


def _reach(points_xy: Floats, xyxy: Floats, least_side: float) -> Floats:
    """(boxes, points): 0 at a box's centre, and 1 on its edge."""
    halves = np.maximum(sizes(xyxy), max(least_side, 1e-6))[:, None] / 2
    return (np.abs(points_xy - centres(xyxy)[:, None]) / halves).max(axis=2)
