"""Bending a guide towards measured boxes, as far as smooth motion and the measurements' noise allow."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded

from tracks.arrays import Floats, Ints
from tracks.boxes import around, centres, sizes

_OUTLIER = 2.0
"""A measurement this many deviations off counts half."""
_BIAS_SECONDS = 1.0


@dataclass(frozen=True)
class Spread:
    """Standard deviations, each for x, y, width and height, as shares of the box."""

    speed: Floats
    """How far the track strays from the guide in a second."""
    acceleration: Floats
    """How much its speed changes in a second."""
    noise: Floats
    """Of one measurement."""
    bias: Floats
    """Of the error that measurements close in time share, which averaging does not remove."""


def to_state(xyxy: Floats) -> Floats:
    """Centres and the logarithms of the sizes."""
    return np.concatenate([centres(xyxy), np.log(np.maximum(sizes(xyxy), 0.5))], axis=-1)


def to_boxes(state: Floats) -> Floats:
    return around(state[..., :2], np.exp(state[..., 2:]))


def bend(
    guide: Floats, pinned: list[int], rows: Ints, xyxy: Floats, weights: Floats, spread: Spread, fps: float | Floats
) -> Floats:
    """The (N, 4) guide, unchanged on the pinned rows. `xyxy` are measured on `rows`, with (M, 4) or (M, 1) weights.
    `fps` is one rate, or (N - 1,) one for each step.

    The unknowns are each frame's offset from the guide and the measurements' bias, side by side, which makes the least
    squares problem banded. A person's keyframe thus corrects the detector's boxes for about a second around it.
    """
    count = len(guide)
    if count < 3 or not len(rows):
        return guide
    state = to_state(guide)
    unit = np.column_stack([np.exp(state[:, 2:].mean(axis=0, keepdims=True)), [[1, 1]]])
    measured = ((to_state(xyxy) - state[rows]) / unit).T

    prior = np.zeros((5, 4, count, 2))  # Diagonal, coordinate, frame, and offset or bias.
    offset, bias = prior[..., 0], prior[..., 1]
    rate = np.broadcast_to(fps, count - 1)
    step = 1 / rate
    for stencil, deviation, seconds in (
        ((-rate, rate), spread.speed, rate),
        ((rate[:-1], -rate[:-1] - rate[1:], rate[1:]), spread.acceleration, (step[:-1] + step[1:]) / 2),
    ):
        for first, second in zip(*np.triu_indices(len(stencil)), strict=True):
            weight = stencil[first] * stencil[second] / (deviation[:, None] ** 2 * seconds)
            offset[2 * (second - first), :, first : first + count - len(stencil) + 1] += weight
    offset[0] += 1e-3
    offset[0][:, pinned] += 1e8
    memory = np.exp(-step / _BIAS_SECONDS)
    precision = 1 / (spread.bias[:, None] ** 2 * (1 - memory**2))
    bias[0][:, 0] = 1 / spread.bias**2
    bias[0][:, :-1] += precision * memory**2
    bias[0][:, 1:] += precision
    bias[2, :, :-1] = -precision * memory

    trust = full = weights.T / spread.noise[:, None] ** 2
    for _ in range(4):
        band, pull = prior.copy(), np.zeros((4, count, 2))
        band[0][:, rows] += trust[..., None]
        band[1][:, rows, 0] += trust
        pull[:, rows] = (trust * measured)[..., None]
        solved = solveh_banded(band.reshape(5, -1), pull.ravel(), lower=True, check_finite=False).reshape(4, count, 2)
        misses = ((measured - solved[:, rows].sum(axis=2)) / (_OUTLIER * spread.noise[:, None])) ** 2
        trust = full / (1 + misses + misses[[2, 3, 0, 1]])  # A wrong width puts the centre in doubt, and back.
    return to_boxes(state + solved[..., 0].T * unit)
