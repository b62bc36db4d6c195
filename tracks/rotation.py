"""Boxes that the editor has turned."""

import numpy as np

from tracks.arrays import Floats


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
