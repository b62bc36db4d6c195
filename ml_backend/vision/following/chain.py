"""The best way through a run of detections, for a target that moves steadily and may be hidden for a while."""

import numpy as np

from tracks.arrays import Floats, Ints

_NOISE = 0.06
"""Of a detection's centre. This and the next two are in units of the box's longer side."""
_SPEED = 0.8
_ACCELERATION = 0.25
_VERTICAL = 0.5
"""Targets move about half as freely up and down."""
_LONGEST_SKIP_SECONDS = 3.0
_GATE, _OPEN_SKIP_SECONDS = 12.0, 1.5
"""Limits on a way with an open end, which would else always gain by jumping to another target when its own is gone."""


def best_chain(seconds: Floats, states: Floats, gains: Floats, closed: bool) -> Ints:
    """The rows to pass through, in order, without the first, where the way starts, nor the last if it must end there.

    `seconds` rise, and `states` are centres with the camera's motion taken out, and logarithms of sizes. Each row
    keeps the speed of the best way into it, as a Kalman filter would, so steady motion is preferred at a crossing.
    """
    count = len(seconds)
    points, heights = states[:, 0] + 1j * states[:, 1] / _VERTICAL, states[:, 3]
    units = np.exp(2 * states[:, 2:].max(axis=1))
    totals, before = np.zeros(count), np.zeros(count, dtype=int)
    speeds, speed_variances = np.zeros(count, dtype=complex), np.full(count, _SPEED**2)
    starts = np.flatnonzero(np.diff(seconds)) + 1
    earliest = np.searchsorted(seconds, seconds[starts - 1] - _LONGEST_SKIP_SECONDS)
    for start, stop, first in zip(starts.tolist(), [*starts[1:].tolist(), count], earliest.tolist(), strict=False):
        past, now = slice(0 if closed and stop == count else first, start), slice(start, stop)
        gap = seconds[start] - seconds[past]
        variance = _NOISE**2 + gap * gap * (speed_variances[past] + gap * (_ACCELERATION**2 / 3))
        miss = points[now, None] - (points[past] + speeds[past] * gap)
        surprise = (miss.real**2 + miss.imag**2) / (variance * units[past])
        surprise += (heights[now, None] - heights[past]) ** 2 / (0.01 + 0.02 * gap)
        scores = (totals[past] - np.log(variance / _NOISE**2)) - 4 * np.log1p(surprise / 6)
        if not closed:
            scores[(surprise > _GATE) | (gap > _OPEN_SKIP_SECONDS)] = -1e9
        for row, best in enumerate(scores.argmax(axis=1).tolist()):
            source, skipped = past.start + best, float(gap[best])
            covariance = skipped * (speed_variances[source] + _ACCELERATION**2 * skipped / 2)
            gain = covariance / variance[best]
            totals[start + row], before[start + row] = scores[row, best] + gains[start + row], source
            speeds[start + row] = speeds[source] + gain * miss[row, best]
            speed_variances[start + row] = speed_variances[source] + _ACCELERATION**2 * skipped - gain * covariance
    rows = [before[-1] if closed else totals.argmax()]
    while rows[-1]:
        rows.append(before[rows[-1]])
    return np.array(rows[-2::-1], dtype=int)
