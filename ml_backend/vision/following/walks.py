"""Filling and growing a track from the pictures alone."""

from itertools import islice

import numpy as np

from ml_backend.vision.dense.clip import Clip
from ml_backend.vision.following.correlation import Follower, Step
from ml_backend.vision.following.hints import Fit
from tracks.arrays import Floats
from tracks.boxes import around, centres, sizes

_APART = 0.25
"""Two walks further apart than this share of the box do not follow the same thing."""
_MEETING = 0.6
"""The share of a gap that both walks cover before they are compared."""
_MET = 0.1
_LOST, _FIRM = 0.2, 0.3
"""Strengths of a match."""
_ENOUGH = 0.45
"""A stronger match proves no more: a walk that is stuck on the background matches best of all."""
_CHECK_SECONDS = 0.25
_PATIENCE_SECONDS = 1.0
"""How long a growing track goes on without a good match, in case the target comes back."""


def follow_between(follower: Follower, frames: range, line: Floats, stride: int, fps: float) -> tuple[Fit, float]:
    """Walk in from both keyframes. Where the walks agree, blend them; else change from one to the other at the best
    place, and put their difference where the matches were weakest.

    With the fit comes the share of frames on which the walks agree.
    """
    size, count = sizes(line), len(line)
    steps = [[Step(complex(*centres(box)), complex(*sizes(box)), 1.0)] for box in line[[0, -1]]]
    walks = [
        follower.walk(frames[::way], taken[0].centre, (size[::way] @ [1, 1j]).tolist(), stride, zoom=False)
        for way, taken in zip((1, -1), steps, strict=True)
    ]
    # Walks that meet in the middle need go no further, which saves nearly half the time.
    for reach in (int(_MEETING * count) + 1, count):
        for walk, taken in zip(walks, steps, strict=True):
            taken.extend(islice(walk, max(reach - len(taken), 0)))
        onward, backward = (np.array(taken) for taken in steps)
        shared = slice(count - len(backward), len(onward))
        ahead = np.vstack([onward, backward[::-1][shared.stop - shared.start :]])
        back = np.vstack([onward[: shared.start], backward[::-1]])
        apart = np.hypot(*(_to_xy(ahead[:, 0] - back[:, 0]) / size).T)
        if np.median(apart[shared]) < _MET:
            break
    proofs = np.minimum([ahead[:, 2].real, back[:, 2].real], _ENOUGH) / _ENOUGH
    lead = np.cumsum(proofs[0] - proofs[1]) * 2 / fps
    # A jump is cheap where a walk matches badly, since that is where it was lost.
    change = shared.start + int((np.log1p(apart / _APART) * 4 * proofs.min(axis=0) ** 2 - lead)[shared].argmin())
    early = np.arange(count) <= change
    strength = np.where(early, ahead[:, 2], back[:, 2]).real
    blame = np.append(0, np.cumsum(np.maximum(strength[1:], 0.05) ** -4))
    difference = back[change, 0] - ahead[change, 0]
    path = np.where(early, ahead[:, 0], back[:, 0] - difference) + difference * blame / blame[-1]
    if len(onward) == count:
        path = np.where(apart < _APART, ahead[:, 0] + (back - ahead)[:, 0] * np.linspace(0, 1, count), path)
    error = 0.1 + 0.1 * np.minimum(apart, 1) + _weakness(strength)
    return Fit(around(_to_xy(path), size), error), float((apart < _APART).mean())


def follow_on(follower: Follower, clip: Clip, frames: range, xyxy: Floats, stride: int, zoom: bool, wary: bool) -> Fit:
    """From a box until the target leaves the picture or is seen no more.

    It is seen where it looks as on a keyframe. Unless `wary` of other targets, also where the walk matches well and
    moves against the background, as it does on a target that has turned.
    """
    steps = [Step(complex(*centres(xyxy)), complex(*sizes(xyxy)), 1.0)]
    width, height = clip.size_wh.tolist()
    least = _FIRM if wary else _LOST
    found, pause = 1, stride * max(round(_CHECK_SECONDS * clip.fps / stride), 1)
    for row, step in enumerate(follower.walk(frames, steps[0].centre, [steps[0].size] * len(frames), stride, zoom), 1):
        if not (0 <= step.centre.real <= width and 0 <= step.centre.imag <= height):
            break
        steps.append(step)
        if row % pause and row < len(frames) - 1:
            continue
        path = _to_xy(np.array(steps[-pause - 1 :])[:, 0])
        moved = np.hypot(*(path[-1] - path[0] - clip.drift(frames[row + 1 - len(path) : row + 1], path)[-1]))
        alive = not wary and step.strength >= _FIRM and moved >= 0.1 * abs(step.size)
        if alive or follower.likeness(frames[row], step.centre, step.size) >= least:
            found = len(steps)
        elif len(steps) - found > _PATIENCE_SECONDS * clip.fps:
            break
    while found < len(steps) and follower.likeness(frames[found], *steps[found][:2]) >= least:
        found += 1
    walk = np.array(steps[:found])
    weakest = np.minimum.accumulate(walk[:, 2].real)  # Once lost, a walk may match something else well.
    error = 0.1 + _weakness((walk[:, 2].real + weakest) / 2)
    return Fit(around(_to_xy(walk[:, 0]), _to_xy(walk[:, 1])), error)


def _weakness(strength: Floats) -> Floats:
    """The 1 - IoU that a match of this strength adds."""
    return 0.6 * np.maximum(0.6 - strength, 0)


def _to_xy(points: np.ndarray) -> Floats:
    return np.column_stack([points.real, points.imag])
