"""Filling and growing a track from the pictures alone."""

import numpy as np

from ml_backend.analysis.clip import Clip
from ml_backend.assist.correlation import Follower, Step
from ml_backend.assist.hints import Fit
from tracks.arrays import Floats
from tracks.boxes import around, centres, sizes

_APART = 0.25
"""Two walks further apart than this share of the box do not follow the same thing."""
_LOST = 0.2
_PATIENCE_SECONDS = 1.0
"""How long a growing track goes on without a good match, in case the target comes back."""
W = [0.08, 0.3, 0.3]


def follow_between(follower: Follower, frames: range, line: Floats, stride: int, fps: float) -> Fit:
    """Walk in from both keyframes. Where the walks agree, blend them; else change from one to the other at the best
    place, and put their difference where the matches were weakest."""
    size = sizes(line)
    walks = []
    for way in (1, -1):
        start, size_at = complex(*centres(line[::way][0])), (size[::way] @ [1, 1j]).tolist()
        steps = [Step(start, size_at[0], 1.0), *follower.walk(frames[::way], start, size_at, stride, zoom=False)]
        walks.append(np.array(steps[::way]))
    ahead, back = (_to_xy(walk[:, 0]) for walk in walks)
    strengths = [walk[:, 2].real for walk in walks]

    apart = np.hypot(*((ahead - back) / size).T)
    change = int((np.minimum(apart, 1) / _APART - np.cumsum(strengths[0] - strengths[1]) * 10 / fps).argmin())
    early = np.arange(len(line)) <= change
    strength = np.where(early, *strengths)
    blame = np.append(0, np.cumsum(np.maximum(strength[1:], 0.05) ** -4))[:, None]
    difference = back[change] - ahead[change]
    joined = np.where(early[:, None], ahead, back - difference) + difference * blame / blame[-1]
    along = np.linspace(0, 1, len(line))[:, None]
    path = np.where(apart[:, None] < _APART, ahead + (back - ahead) * along, joined)
    return Fit(around(path, size), W[0] + W[1] * np.minimum(apart, 1) + W[2] * np.maximum(0.6 - strength, 0))


def follow_on(follower: Follower, clip: Clip, frames: range, xyxy: Floats, stride: int, zoom: bool) -> Fit:
    """From a keyframe until the target leaves the picture or is matched no more."""
    steps = [Step(complex(*centres(xyxy)), complex(*sizes(xyxy)), 1.0)]
    width, height = clip.size_wh.tolist()
    found = 1
    for step in follower.walk(frames, steps[0].centre, [steps[0].size] * len(frames), stride, zoom):
        inside = 0 <= step.centre.real <= width and 0 <= step.centre.imag <= height
        if not inside or len(steps) - found > _PATIENCE_SECONDS * clip.fps:
            break
        steps.append(step)
        found = len(steps) if step.strength >= _LOST else found
    walk = np.array(steps[:found])
    weakest = np.minimum.accumulate(walk[:, 2].real)  # Once lost, a walk may match something else well.
    error = W[0] + W[2] * np.maximum(0.6 - (walk[:, 2].real + weakest) / 2, 0)
    return Fit(around(_to_xy(walk[:, 0]), _to_xy(walk[:, 1])), error)


def _to_xy(points: np.ndarray) -> Floats:
    return np.column_stack([points.real, points.imag])
