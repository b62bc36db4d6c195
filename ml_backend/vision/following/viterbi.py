"""The Viterbi path through a run of detections, for a target that moves steadily and may be hidden for a while."""

from dataclasses import dataclass

import numpy as np

from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import centres, sizes


@dataclass(frozen=True)
class ViterbiParams:
    """Lengths are in units of the box's longer side. Raising any of them lets the path jump to a neighbour sooner."""

    noise: float = 0.06
    """Of a detection's centre."""
    speed: float = 0.8
    acceleration: float = 0.4
    vertical: float = 0.5
    """How freely targets move up and down, against sideways."""
    height_noise: float = 0.07
    """Of the logarithm of a detection's height."""
    longest_skip_seconds: float = 3.0
    open_skip_seconds: float = 1.5
    open_gate: float = 12.0
    """Squared deviations. Without these two, an open path always gains by going on with another target."""


PARAMS = ViterbiParams()


def viterbi_path(seconds: Floats, xyxy: Floats, cut: Bools, gains: Floats, closed: bool) -> Ints:
    """The rows to pass through, in order, without the first, where the path starts, nor the last if it must end there.

    `seconds` rise, `xyxy` has the camera's motion taken out, `cut` marks edges on the picture's border, and `gains` are
    the log odds that each box is the target. Each row keeps the velocity of the best path into it, as a Kalman filter
    would, so steady motion is preferred at a crossing.
    """
    count, size = len(seconds), np.maximum(sizes(xyxy), 1)
    points, heights, lengths = centres(xyxy) @ [1, 1j / PARAMS.vertical], np.log(size[:, 1]), size.max(axis=1)
    noise = PARAMS.noise**2 * np.where(cut.any(axis=1), 3, 1)
    height_noise = PARAMS.height_noise**2 + np.where(cut[:, 1::2].any(axis=1), 0.1, 0)
    totals, before = np.zeros(count), np.zeros(count, dtype=int)
    velocities, velocity_variances = np.zeros(count, dtype=complex), np.full(count, PARAMS.speed**2)
    agility = PARAMS.acceleration**2
    starts = np.flatnonzero(np.diff(seconds)) + 1
    earliest = np.searchsorted(seconds, seconds[starts - 1] - PARAMS.longest_skip_seconds)
    for start, stop, first in zip(starts.tolist(), [*starts[1:].tolist(), count], earliest.tolist(), strict=False):
        past, now = slice(0 if closed and stop == count else first, start), slice(start, stop)
        gap = seconds[start] - seconds[past]
        variance = noise[past] + gap * gap * (velocity_variances[past] + gap * (agility / 3))
        miss = points[now, None] - (points[past] + velocities[past] * gap)
        surprise = (miss.real**2 + miss.imag**2) / (variance * lengths[past] * lengths[now, None])
        surprise += (heights[now, None] - heights[past]) ** 2 / (
            height_noise[now, None] + height_noise[past] + gap / 50
        )
        scores = (totals[past] - np.log(variance / PARAMS.noise**2)) - 4 * np.log1p(surprise / 6)  # Student's t.
        if not closed:
            scores[(surprise > PARAMS.open_gate) | (gap > PARAMS.open_skip_seconds)] = -1e9
        best = np.arange(stop - start), scores.argmax(axis=1)
        source, skipped = past.start + best[1], gap[best[1]]
        covariance = skipped * (velocity_variances[source] + agility * skipped / 2)
        gain = covariance / variance[best[1]]
        totals[now], before[now] = scores[best] + gains[now], source
        velocities[now] = velocities[source] + gain * miss[best]
        velocity_variances[now] = velocity_variances[source] + agility * skipped - gain * covariance
    rows = [before[-1] if closed else totals.argmax()]
    while rows[-1]:
        rows.append(before[rows[-1]])
    return np.array(rows[-2::-1], dtype=int)
