"""How well the end of one chain and the start of another fit one movement.

The three coordinates are the centre's x and y, in lengths of the box's longer side, and the logarithm of its height.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ml_backend.vision.tracking.scene import Scene
from ml_backend.vision.tracking.tracklets import Tracklets
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import centres, sizes

_NOISE = np.array([0.025, 0.03, 0.06])
"""A good detection's error."""
_UNRELATED = np.array([1.0, 0.3, 0.3])
"""How far apart two unrelated targets tend to be."""
_TAIL = 6.0
"""Degrees of freedom of the errors' distribution: gross ones are rare, not impossible."""


@dataclass(frozen=True)
class Pace:
    speed: tuple[float, float, float]
    """Typical, per second."""
    agility: tuple[float, float, float]
    """Typical change of speed in one second."""
    memory: float
    """Seconds over which speed is measured."""
    log_prior: float


_PACES = (
    Pace(speed=(0.6, 0.2, 0.1), agility=(0.25, 0.06, 0.05), memory=0.6, log_prior=0.0),  # Walking.
    Pace(speed=(6.0, 2.0, 0.3), agility=(2.0, 2.0, 0.2), memory=0.3, log_prior=-1.0),  # Running, driving, thrown.
)
_SHAKEN = Pace(speed=(3.0, 3.0, 0.6), agility=(8.0, 8.0, 1.5), memory=0.1, log_prior=-1.5)
"""Only for lone targets: in a crowd it would excuse a jump to a neighbour."""


@dataclass(frozen=True, eq=False)
class _Ends:
    """A straight line fitted to one end of each chain. Arrays are (C, 3) but for `scale`."""

    place: Floats
    place_variance: Floats
    velocity: Floats
    velocity_variance: Floats
    scale: Floats

    @classmethod
    def fit(cls, scene: Scene, chains: Tracklets, end_rows: Ints, pace: Pace) -> Self:
        rows, owner = chains.rows, chains.owner
        size = sizes(scene.xyxy[rows])
        seen = np.column_stack([centres(scene.xyxy[rows]), np.log(size[:, 1])])
        age = (scene.times[rows] - scene.times[end_rows][owner])[:, None]
        roughness = (1 + 2 * scene.hidden[rows]) * (1.8 - scene.scores[rows])
        weight = np.exp(-np.abs(age) / pace.memory) / (_NOISE * roughness[:, None]) ** 2

        total = chains.sum(weight)
        mean, mean_age = chains.sum(weight * seen) / total, chains.sum(weight * age) / total
        age = age - mean_age[owner]
        velocity_variance = 1 / (chains.sum(weight * age**2) + 1 / np.square(pace.speed))
        velocity = chains.sum(weight * age * (seen - mean[owner])) * velocity_variance
        return cls(
            place=mean - velocity * mean_age,
            place_variance=1 / total + mean_age**2 * velocity_variance + _NOISE**2 / 2,
            velocity=velocity,
            velocity_variance=velocity_variance,
            scale=chains.sum(weight[:, 0] * size.max(axis=1)) / total[:, 0],
        )


class Motion:
    def __init__(self, scene: Scene, chains: Tracklets, lone: Bools) -> None:
        """`lone` marks the chains of classes that are seldom in company."""
        self._lone = lone
        self._fits = [
            (pace, _Ends.fit(scene, chains, chains.last, pace), _Ends.fit(scene, chains, chains.first, pace))
            for pace in (*_PACES, *[_SHAKEN] * bool(lone.any()))
        ]

    def log_odds(self, before: Ints, after: Ints, seconds: Floats) -> Floats:
        """For pairs of chains this far apart: how much likelier their ends are for one target than for two."""
        odds = np.array([_log_odds(*fit, before, after, seconds[:, None]) for fit in self._fits])
        odds[len(_PACES) :, ~(self._lone[before] & self._lone[after])] = -np.inf
        return np.logaddexp.reduce(odds)


def _log_odds(pace: Pace, tails: _Ends, heads: _Ends, i: Ints, j: Ints, gap: Floats) -> Floats:
    scale = np.sqrt(tails.scale[i] * heads.scale[j])
    unit = np.column_stack([scale, scale, np.ones(len(scale))])
    speed, agility = np.square(pace.speed), np.square(pace.agility)

    # Both ends speak of the velocity in the gap, so a link scores the same with time reversed.
    drift = agility * (np.abs(gap) + pace.memory) / 2
    from_tail, from_head = 1 / (tails.velocity_variance[i] + drift), 1 / (heads.velocity_variance[j] + drift)
    certainty = np.maximum(from_tail + from_head - 1 / speed, np.maximum(from_tail, from_head))
    velocity = (tails.velocity[i] * from_tail + heads.velocity[j] * from_head) / certainty

    miss = (heads.place[j] - tails.place[i] - velocity * gap) / unit
    variance = tails.place_variance[i] + heads.place_variance[j] + gap**2 / certainty + agility * np.abs(gap) ** 3 / 12
    place = _heavy_tailed(miss, variance) - np.log(variance / _UNRELATED**2) / 2

    turn_variance = 1 / from_tail + 1 / from_head
    turn = (tails.velocity[i] - heads.velocity[j]) / unit
    heading = _heavy_tailed(turn, turn_variance) + np.log1p(2 * speed / turn_variance) / 4
    return place.sum(axis=1) + heading[:, :2].sum(axis=1) + pace.log_prior


def _heavy_tailed(error: Floats, variance: Floats) -> Floats:
    return -(_TAIL + 1) / 2 * np.log1p(error**2 / variance / _TAIL)
