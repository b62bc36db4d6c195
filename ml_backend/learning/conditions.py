"""How easy footage is to label: five conditions, each from 1 (worst) to 5, measured on a few pairs of pictures."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from ml_backend.vision.camera import CameraMotion
from tracks.arrays import Floats, Picture
from tracks.boxes import areas, centres, intersections, sizes

NEUTRAL = 3

# Each table has what a measure is at grades 1 to 5. Between them, grades are interpolated.
_BRIGHTNESS = (20, 40, 60, 80, 100)
"""The median grey, of 255."""
_CONTRAST = (30, 60, 90, 120, 150)
"""Greys between the darkest and the brightest twentieth."""
_BURNT_OUT = (0.55, 0.42, 0.3, 0.2, 0.1)
"""The share of the picture that is white."""
_LINES = (150, 260, 420, 650, 950)
"""Of detail, across the shorter side."""
_HIDDEN = (0.4, 0.27, 0.17, 0.09, 0.02)
"""The mean share of a target's box that lies behind a nearer one."""
_TARGETS = (25, 15, 8, 4, 1.5)
"""In one picture."""

_SHARP = 0.55
"""Halving a sharp picture loses about as much at each size. Halving an enlarged one loses under this share of that."""
_ABOVE = 0.4
"""A person's height over the camera's: it is more than 4 m up."""
_FRONTAL, _SIDEWAYS = 0.5, 0.8
"""The sines of 30 and 53 degrees between a path and the line of sight."""
_SLOWEST, _FASTEST = 0.25, 4.0
"""Body heights a second. A walker covers 0.8."""
_FEWEST = 3
_BLACK = 8


@dataclass(frozen=True)
class Glimpse:
    """What two pictures that are a moment apart show."""

    lighting: float
    lines: float
    hidden: Floats
    """For each target."""
    moves: Floats
    """(moving targets, 2) body heights a second, across the view and along it."""
    stands: Floats
    """(whole targets, 2) the row of the feet and the height, as shares of the picture's height."""

    @classmethod
    def of(cls, pictures: Sequence[Picture], xyxy: Sequence[Floats], seconds: float) -> "Glimpse":
        grey = np.asarray(cv2.cvtColor(pictures[0], cv2.COLOR_RGB2GRAY), dtype=np.uint8)
        whole = _whole(xyxy[0], grey.shape)
        stands = np.column_stack([whole[:, 3], sizes(whole)[:, 1]]) / len(grey)
        grey = _without_bars(grey)
        return cls(_lighting(grey), _lines(grey), _hidden(xyxy[0]), _moves(pictures, xyxy, seconds), stands)


def grades(glimpses: Sequence[Glimpse]) -> Floats:
    """Of one video: lighting, resolution, angle, occlusion and crowding.

    The last three are NaN without targets, and the angle also if too few of them move.
    """
    hidden = np.concatenate([one.hidden for one in glimpses])
    return np.array(
        [
            np.mean([one.lighting for one in glimpses]),
            _grade(np.median([one.lines for one in glimpses]), _LINES),
            _angle(np.vstack([one.moves for one in glimpses]), np.vstack([one.stands for one in glimpses])),
            _grade(hidden.mean(), _HIDDEN) if len(hidden) else np.nan,
            _grade(len(hidden) / len(glimpses), _TARGETS) if len(hidden) else np.nan,
        ]
    )


def combined(videos: Sequence[Floats]) -> list[int]:
    """A camera's whole grades, from those of its videos."""
    means = np.ma.masked_invalid(videos).mean(axis=0).filled(NEUTRAL)
    return [int(mean + 0.5) for mean in means]


def _grade(value: float, table: Sequence[float]) -> float:
    order = np.argsort(table)
    return float(np.interp(value, np.array(table)[order], order + 1))


def _without_bars(grey: Picture) -> Picture:
    left, top, width, height = cv2.boundingRect((grey > _BLACK).astype(np.uint8))
    # An upright video in a wide frame fills a third of it. Less is a lamp at night.
    return grey[top : top + height, left : left + width] if width * height > grey.size / 4 else grey


def _lighting(grey: Picture) -> float:
    """The worst of dark, flat and burnt out."""
    lit = grey[::4, ::4]
    low, middle, high = np.percentile(lit, (5, 50, 95))
    return min(_grade(middle, _BRIGHTNESS), _grade(high - low, _CONTRAST), _grade((lit >= 250).mean(), _BURNT_OUT))


def _lines(grey: Picture) -> float:
    """The size to which the picture can be halved before its strongest edges suffer. Enlarging it adds nothing."""
    level, losses = grey.astype(np.float32), []
    while min(level.shape) >= 48:
        half = cv2.pyrDown(level)
        lost = np.abs(level - cv2.pyrUp(half, dstsize=level.shape[::-1]))
        losses.append(np.percentile(lost[::2, ::2], 99))
        level = half.astype(np.float32)
    if not losses or not max(losses):
        return 0.0
    shares = np.maximum.accumulate(losses) / max(losses)
    return min(grey.shape) / 2 ** float(np.interp(_SHARP, shares, np.arange(len(shares))))


def _hidden(xyxy: Floats) -> Floats:
    """Of two targets, the one whose feet are lower in the picture is nearer."""
    behind = xyxy[:, None, 3] < xyxy[None, :, 3]
    return (intersections(xyxy[:, None], xyxy[None]) * behind).max(axis=1, initial=0) / areas(xyxy)


def _whole(xyxy: Floats, shape: tuple[int, ...]) -> Floats:
    return xyxy[(xyxy[:, :2] > 2).all(axis=1) & (xyxy[:, 2] < shape[1] - 2) & (xyxy[:, 3] < shape[0] - 2)]


def _moves(pictures: Sequence[Picture], xyxy: Sequence[Floats], seconds: float) -> Floats:
    """A target's distance, in its own heights, is the focal length over its height. Most lenses have about the
    picture's longer side."""
    height, width = pictures[0].shape[:2]
    before, after = (_whole(boxes, (height, width)) for boxes in xyxy)
    if not (seconds > 0 and len(before) and len(after)):
        return np.empty((0, 2))
    watcher = CameraMotion((width, height))
    watcher.step(pictures[0], xyxy[0])
    if (step := watcher.step(pictures[1], xyxy[1])) is None:
        return np.empty((0, 2))
    panned = centres(before) @ step[:2, :2].T + step[:2, 2]
    tall, then = sizes(before)[:, None, 1], sizes(after)[None, :, 1]
    shifts, growth = (centres(after)[None] - panned[:, None]) / tall[..., None], np.log(then / tall)
    pairs = linear_sum_assignment(np.minimum(np.linalg.norm(shifts, axis=2) + 3 * np.abs(growth), 2))
    along = (growth * max(width, height) / tall)[pairs]
    # Walking along the view, off its centre, a target drifts outward as it grows.
    outward = (growth * (panned[:, :1] - width / 2) / tall)[pairs]
    moves = np.abs(np.column_stack([shifts[pairs][:, 0] - outward, along])) / seconds
    speeds = np.linalg.norm(moves, axis=1)
    return moves[(speeds > _SLOWEST) & (speeds < _FASTEST) & (np.abs(growth[pairs]) < 0.3)]


def _angle(moves: Floats, stands: Floats) -> float:
    """5 from the front, 4 from front and side, 3 from above, 2 from the side."""
    if len(moves) < _FEWEST:
        return np.nan
    # On flat ground, a person's height grows with the row of their feet by their height over the camera's.
    if len(stands) >= 8 and stands[:, 0].std() > 0.06 and np.polyfit(stands[:, 0], stands[:, 1], 1)[0] < _ABOVE:
        return 3.0
    across = np.median(moves[:, 0] / np.linalg.norm(moves, axis=1))
    return 5.0 if across < _FRONTAL else 4.0 if across < _SIDEWAYS else 2.0
