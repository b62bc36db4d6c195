"""A steady path through noisy boxes, across gaps and behind occluders."""

import numpy as np
from scipy.linalg import solveh_banded

from tracks.arrays import Floats, Ints
from tracks.boxes import centres, sizes

_PLACE_SECONDS = 0.2
_SIZE_SECONDS = (0.8, 0.4)
"""Of width and height. A walker's width swings with each step, and people who draw boxes do not follow that."""
_INWARD, _OUTWARD = 0.1, 0.07
"""An edge that is off by this share of the height, or twice this of the width, counts half."""
_SHARP_TURN = 1.5
"""Acceleration, in box lengths per second squared, beyond which the path may bend freely."""
_ROUNDS = 5
_STRETCHES = (1, 15)
_ASTRAY, _MOST_ASTRAY = 0.15, 0.1
"""A path is too stiff if it misses over this share of the boxes' centres by so much of their length."""


def smooth(times: Floats, seen: Ints, xyxy: Floats, weights: Floats) -> Floats:
    """(T, 4) boxes at all the `times`, from boxes at the indices `seen` with a weight from 0 to 1 for each edge.

    An edge of little weight follows from the opposite edge and the size before and after.
    """
    if len(times) == 1:
        return xyxy.copy()
    length = np.interp(times, times[seen], sizes(xyxy).max(axis=1))
    # A target that is shaken about leaves its steady path behind. With time stretched, the path is far more supple.
    for stretch in _STRETCHES:
        axes = [_smooth_axis(times * stretch, seen, xyxy[:, a::2].T, weights[:, a::2].T, a, length) for a in (0, 1)]
        path = np.stack(axes, axis=-1).reshape(-1, 4)
        off = np.linalg.norm(centres(path[seen]) - centres(xyxy), axis=1) > _ASTRAY * length[seen]
        if np.average(off, weights=weights.min(axis=1)) <= _MOST_ASTRAY:
            break
    return path


def _smooth_axis(times: Floats, seen: Ints, edges: Floats, weights: Floats, axis: int, length: Floats) -> Floats:
    """(T, 2) low and high edges, by reweighted least squares. The unknowns alternate: centre, half size, centre..."""
    gaps = np.diff(times)
    slope = np.stack([-1 / gaps, 1 / gaps])
    bend = np.stack([1 / gaps[:-1], -1 / gaps[:-1] - 1 / gaps[1:], 1 / gaps[1:]]) * 2 / (gaps[:-1] + gaps[1:])
    steady = np.zeros((5, 2 * len(times)))
    _penalise(steady[:, 0::2], slope, 1e-4)
    _penalise(steady[:, 1::2], slope, (_SIZE_SECONDS[axis] / 2) ** 2)
    _penalise(steady[:, 1::2], bend, (_SIZE_SECONDS[axis] / 2) ** 4)

    trust, stiffness = weights, np.full(len(times) - 2, 0.05)
    for _ in range(_ROUNDS):
        band, pull = steady.copy(), np.zeros(2 * len(times))
        _penalise(band[:, 0::2], bend, _PLACE_SECONDS**4 * stiffness)
        for offset, sides in enumerate(([1, 1], [-1, 1])):
            band[0, 2 * seen + offset] += trust.sum(axis=0)
            pull[2 * seen + offset] = sides @ (trust * edges)
        band[1, 2 * seen] += trust[1] - trust[0]
        centre, half = solveh_banded(band[: len(pull)], pull, lower=True).reshape(-1, 2).T
        half = np.maximum(half, 0.5)
        path = np.stack([centre - half, centre + half])

        inward = (edges - path[:, seen]) * [[1], [-1]] / (2 * half[seen]) / (2 - axis)
        trust = weights / (1 + (inward / np.where(inward > 0, _INWARD, _OUTWARD)) ** 2)
        acceleration = (bend * [centre[:-2], centre[1:-1], centre[2:]]).sum(axis=0) / length[1:-1]
        stiffness = 1 / (1 + (acceleration / _SHARP_TURN) ** 2)
    return path.T


def _penalise(band: Floats, stencil: Floats, weight: Floats | float) -> None:
    """Add the squares of a finite difference to one unknown's columns of the banded normal matrix."""
    taps, count = stencil.shape
    for a in range(taps):
        for b in range(a, taps):
            band[2 * (b - a), a : a + count] += weight * stencil[a] * stencil[b]
