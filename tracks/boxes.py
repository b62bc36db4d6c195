"""Geometry of upright boxes. The last axis holds the four numbers; the other axes broadcast."""

import numpy as np
from numpy.typing import ArrayLike

from tracks.arrays import Floats


def to_xyxy(xywh: Floats) -> Floats:
    return np.concatenate([xywh[..., :2], xywh[..., :2] + xywh[..., 2:]], axis=-1)


def to_xywh(xyxy: Floats) -> Floats:
    return np.concatenate([xyxy[..., :2], xyxy[..., 2:] - xyxy[..., :2]], axis=-1)


def centres(xyxy: Floats) -> Floats:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def sizes(xyxy: Floats) -> Floats:
    return xyxy[..., 2:] - xyxy[..., :2]


def around(centre_xy: Floats, size_wh: Floats) -> Floats:
    """The xyxy boxes with these centres and sizes."""
    return np.concatenate([centre_xy - size_wh / 2, centre_xy + size_wh / 2], axis=-1)


def cut_to(xyxy: Floats, size_wh: ArrayLike) -> Floats:
    """The part of each box that lies in a picture of this size."""
    return np.clip(xyxy, 0, np.tile(size_wh, 2))


def areas(xyxy: Floats) -> Floats:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def intersections(a_xyxy: Floats, b_xyxy: Floats) -> Floats:
    sides = np.maximum(np.minimum(a_xyxy[..., 2:], b_xyxy[..., 2:]) - np.maximum(a_xyxy[..., :2], b_xyxy[..., :2]), 0)
    return sides[..., 0] * sides[..., 1]


def iou(a_xyxy: Floats, b_xyxy: Floats) -> Floats:
    """Intersection over union. For all pairs, pass `a[:, None]` and `b[None]`."""
    shared = intersections(a_xyxy, b_xyxy)
    return shared / np.maximum(areas(a_xyxy) + areas(b_xyxy) - shared, 1e-9)


def turned(offset_xy: Floats, degrees: Floats) -> Floats:
    """Offsets in the picture, turned clockwise."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    x, y = offset_xy[..., 0], offset_xy[..., 1]
    return np.stack([x * cos - y * sin, x * sin + y * cos], axis=-1)


def upright(xywh: Floats, degrees: Floats) -> Floats:
    """The smallest upright xywh boxes around boxes that are turned clockwise about (x, y)."""
    across, down = turned(xywh[..., 2:] * (1, 0), degrees), turned(xywh[..., 2:] * (0, 1), degrees)
    corner = xywh[..., :2] + np.minimum(across, 0) + np.minimum(down, 0)
    return np.concatenate([corner, np.abs(across) + np.abs(down)], axis=-1)
