"""Fusing keyframes and noisy detections into one trajectory: a robust Kalman smoother, solved as banded least squares.

The state is the whole target, also where it reaches out of the picture. An edge on the picture's border only says that
the target goes at least that far, so someone who walks out keeps their width, and their box shrinks as it should.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded

from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import around

Four = tuple[float, float, float, float]


@dataclass(frozen=True)
class SmootherParams:
    """Standard deviations are for x, y, width and height, as shares of the box's side along that axis."""

    speed: Four = (1.5, 0.4, 0.3, 0.15)
    """A second. Lower, and a stretch without detections becomes a straight line."""
    acceleration: Four = (0.4, 0.1, 0.2, 0.05)
    """The change of speed in a second. Higher follows turns, and the detector's noise too."""
    bias: Four = (0.04, 0.02, 0.08, 0.03)
    """The error that detections close in time share, which averaging does not remove."""
    bias_seconds: float = 1.0
    """How long that error lasts, and so how far a keyframe corrects the detections around it."""
    outlier: float = 2.0
    """A detection, or a change of speed, that is this many deviations off counts half."""
    rounds: int = 4
    """Of reweighting."""


PARAMS = SmootherParams()

_UNKNOWNS = 4
"""For each axis and frame: centre, size, and the detector's bias in each."""
_SIDES = np.array([-0.5, 0.5])


@dataclass(frozen=True, eq=False)
class Observations:
    """Boxes on some rows of a trajectory, at most one on each."""

    rows: Ints
    xyxy: Floats
    noise: Floats
    """(M, 4) each edge's standard deviation, as a share of the box."""
    cut: Bools
    """(M, 4) the edges that the target may reach beyond."""


def smooth(
    seconds: Floats, size_wh: Floats, drift: Floats, keyframes: Observations, detections: Observations, agility: float
) -> Floats:
    """(N, 4) boxes at N rising times, given (N, 2) rough sizes and the (N, 2) drift that the camera adds.

    `agility` multiplies the speeds and accelerations that are expected.
    """
    scale = size_wh.mean(axis=0)
    unit, steps = (size_wh / scale).T[..., None], np.diff(seconds)[:, None]  # (axis, N, 1) and (N - 1, 1).
    speed, acceleration, bias = (
        np.reshape(each, (2, 2)).T[:, None] for each in (PARAMS.speed, PARAMS.acceleration, PARAMS.bias)
    )
    prior = np.zeros((2 * _UNKNOWNS + 1, 2, len(seconds), _UNKNOWNS))  # Diagonal, axis, frame, unknown.
    prior[0] = 1e-6
    _penalise(prior[..., :2], (-1, 1), 1 / ((agility * speed) ** 2 * steps * unit[:, 1:] * unit[:, :-1]))
    memory = np.exp(-steps / PARAMS.bias_seconds)
    _penalise(prior[..., 2:], (-memory, 1), 1 / ((bias * unit[:, 1:]) ** 2 * (1 - memory**2)))
    prior[0, :, :1, 2:] += 1 / (bias * unit[:, :1]) ** 2
    turn, spans = (1 / steps[:-1], -1 / steps[:-1] - 1 / steps[1:], 1 / steps[1:]), (steps[:-1] + steps[1:]) / 2
    stiffness = 1 / ((agility * acceleration * unit[:, 1:-1]) ** 2 * spans)

    edges = [_Edges(keyframes, drift, scale, unit, biased=False), _Edges(detections, drift, scale, unit, biased=True)]
    suppleness = np.ones_like(stiffness)
    for _ in range(PARAMS.rounds):
        band, pull = prior.copy(), np.zeros(prior.shape[1:])
        _penalise(band[..., :2], turn, stiffness / suppleness)
        for each in edges:
            each.add_to(band, pull)
        solved = solveh_banded(band.reshape(len(band), -1), pull.ravel(), True, lower=True, check_finite=False)
        state = solved.reshape(pull.shape)
        for each in edges:
            each.reweigh(state)
        turned = np.diff(np.diff(state[..., :2], axis=1) / steps, axis=1)
        suppleness = 1 + turned**2 * stiffness / spans / PARAMS.outlier**2
    return around(state[..., 0].T * scale + drift, np.maximum(state[..., 1].T * scale, 1))


class _Edges:
    """Observations as (axis, M, side) edges, with the weights of iteratively reweighted least squares."""

    def __init__(self, seen: Observations, drift: Floats, scale: Floats, unit: Floats, biased: bool) -> None:
        def by_axis(columns: np.ndarray) -> np.ndarray:
            return columns.reshape(-1, 2, 2).transpose(2, 0, 1)

        self._rows, self._cut, self._biased = seen.rows, by_axis(seen.cut), biased
        self._places = by_axis((seen.xyxy - np.tile(drift[seen.rows], 2)) / np.tile(scale, 2))
        self._precision = 1 / (by_axis(seen.noise) * unit[:, seen.rows]) ** 2
        self._weights = np.where(self._cut, np.minimum(self._precision, 2), self._precision)
        self._factors = np.array([[1, 1], _SIDES] * (1 + biased))

    def add_to(self, band: Floats, pull: Floats) -> None:
        for column, factor in enumerate(self._factors):
            pull[:, self._rows, column] += (self._weights * self._places) @ factor
            for apart, other in enumerate(self._factors[column:]):
                band[apart][:, self._rows, column] += self._weights @ (factor * other)

    def reweigh(self, state: Floats) -> None:
        outward = (state[:, self._rows, : len(self._factors)] @ self._factors - self._places) * [-1, 1]
        beyond, weights = self._cut & (outward > 0), self._precision
        if self._biased:  # One wrong edge puts the others of its box in doubt.
            misses = np.where(beyond, 0, outward**2 * weights) / PARAMS.outlier**2
            weights = weights / (1 + misses + misses.mean(axis=(0, 2), keepdims=True))
        self._weights = np.where(beyond, 0.01, np.where(self._cut, np.minimum(weights, 400), weights))


def _penalise(band: Floats, stencil: tuple[Floats | float, ...], weight: Floats) -> None:
    """Add the squares of a finite difference over frames to the banded normal matrix."""
    count = band.shape[2] - len(stencil) + 1
    for first, factor in enumerate(stencil):
        for apart, other in enumerate(stencil[first:]):
            band[_UNKNOWNS * apart, :, first : first + count] += weight * factor * other
