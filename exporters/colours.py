"""Colours that are told apart at a glance."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from tracks.arrays import Floats

Colour = tuple[int, int, int]

_MOST = 100
"""Beyond these, colours repeat: more could not be told apart."""
_SRGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def to_lab(rgb: Floats) -> Floats:
    """CIELAB, in which distances follow what the eye sees. `rgb` is from 0 to 255."""
    shares = rgb / 255
    linear = np.where(shares > 0.04045, ((shares + 0.055) / 1.055) ** 2.4, shares / 12.92)
    xyz = linear @ _SRGB_TO_XYZ.T / _SRGB_TO_XYZ.sum(axis=1)
    x, y, z = np.moveaxis(np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116), -1, 0)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=-1)


@cache
def _palette() -> list[Colour]:
    """Each is as far as possible from those before it and from all greys, and shows on both black and white."""
    rgb = np.indices((16, 16, 16)).reshape(3, -1).T * 17.0
    rgb = rgb[np.abs(to_lab(rgb)[:, 0] - 60) < 25]
    lab, chosen = to_lab(rgb), []
    nearest = np.hypot(lab[:, 1], lab[:, 2])
    for _ in range(_MOST):
        red, green, blue = rgb[best := nearest.argmax()].astype(int).tolist()
        chosen.append((red, green, blue))
        nearest = np.minimum(nearest, np.linalg.norm(lab - lab[best], axis=1))
    return chosen


def distinct_colours(count: int) -> Sequence[Colour]:
    return [_palette()[place % _MOST] for place in range(count)]


def is_light(colour: Colour) -> bool:
    """Whether black is easier to read on it than white."""
    return bool(to_lab(np.array(colour, dtype=float))[0] > 55)
