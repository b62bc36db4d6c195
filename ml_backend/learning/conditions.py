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


@dataclass(frozen=True)
class ConditionParams:
    """Each tuple has a measure's values at grades 1 to 5. Between them, grades are interpolated."""

    brightness: tuple[float, ...] = (20, 40, 60, 80, 100)
    """The median grey, of 255."""
    contrast: tuple[float, ...] = (30, 60, 90, 120, 150)
    """Greys between the 5th and the 95th percentile."""
    overexposed: tuple[float, ...] = (0.55, 0.42, 0.3, 0.2, 0.1)
    """The share of the picture that is white."""
    lines: tuple[float, ...] = (150, 260, 420, 650, 950)
    """Of detail, across the shorter side."""
    occlusion: tuple[float, ...] = (0.4, 0.27, 0.17, 0.09, 0.02)
    """The mean share of a target's box that lies behind a nearer one."""
    targets: tuple[float, ...] = (25, 15, 8, 4, 1.5)
    """In one picture."""
    sharp_share: float = 0.55
    """Halving a sharp picture loses about as much at each size. Halving an enlarged one loses under this share."""
    overhead_slope: float = 0.4
    """A person's height over the camera's: it is more than 4 m up."""
    frontal_sine: float = 0.5
    side_sine: float = 0.8
    """Of 30 and 53 degrees between a path and the line of sight."""
    min_speed: float = 0.25
    max_speed: float = 4.0
    """Body heights a second. A walker covers 0.8."""
    min_moves: int = 3
    black: int = 8
    """The grey of letterbox bars, at most."""


_PARAMS = ConditionParams()


@dataclass(frozen=True)
class FramePairStats:
    """What two pictures that are a moment apart show."""

    lighting: float
    lines: float
    occlusion: Floats
    """For each target."""
    moves: Floats
    """(moving targets, 2) body heights a second, across the view and along it."""
    feet: Floats
    """(whole targets, 2) the row of the feet and the height, as shares of the picture's height."""

    @classmethod
    def of(cls, pictures: Sequence[Picture], xyxy: Sequence[Floats], seconds: float) -> "FramePairStats":
        grey = np.asarray(cv2.cvtColor(pictures[0], cv2.COLOR_RGB2GRAY), dtype=np.uint8)
        whole = _untruncated(xyxy[0], grey.shape)
        feet = np.column_stack([whole[:, 3], sizes(whole)[:, 1]]) / len(grey)
        grey = _without_bars(grey)
        return cls(_lighting(grey), _effective_lines(grey), _occlusion(xyxy[0]), _moves(pictures, xyxy, seconds), feet)


def grades(pairs: Sequence[FramePairStats]) -> Floats:
    """Of one video: lighting, resolution, angle, occlusion and crowding.

    The last three are NaN without targets, and the angle also if too few of them move.
    """
    occlusion = np.concatenate([one.occlusion for one in pairs])
    return np.array(
        [
            np.mean([one.lighting for one in pairs]),
            _grade(np.median([one.lines for one in pairs]), _PARAMS.lines),
            _angle(np.vstack([one.moves for one in pairs]), np.vstack([one.feet for one in pairs])),
            _grade(occlusion.mean(), _PARAMS.occlusion) if len(occlusion) else np.nan,
            _grade(len(occlusion) / len(pairs), _PARAMS.targets) if len(occlusion) else np.nan,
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
    left, top, width, height = cv2.boundingRect((grey > _PARAMS.black).astype(np.uint8))
    # An upright video in a wide frame fills a third of it. Less is a lamp at night.
    return grey[top : top + height, left : left + width] if width * height > grey.size / 4 else grey


def _lighting(grey: Picture) -> float:
    """The worst grade of brightness, contrast and overexposure."""
    lit = grey[::4, ::4]
    low, middle, high = np.percentile(lit, (5, 50, 95))
    white = _grade((lit >= 250).mean(), _PARAMS.overexposed)
    return min(_grade(middle, _PARAMS.brightness), _grade(high - low, _PARAMS.contrast), white)


def _effective_lines(grey: Picture) -> float:
    """The size of the finest level of a Laplacian pyramid that holds strong edges. Upscaling adds nothing."""
    level, losses = grey.astype(np.float32), []
    while min(level.shape) >= 48:
        half = cv2.pyrDown(level)
        lost = np.abs(level - cv2.pyrUp(half, dstsize=level.shape[::-1]))
        losses.append(np.percentile(lost[::2, ::2], 99))
        level = half.astype(np.float32)
    if not losses or not max(losses):
        return 0.0
    shares = np.maximum.accumulate(losses) / max(losses)
    return min(grey.shape) / 2 ** float(np.interp(_PARAMS.sharp_share, shares, np.arange(len(shares))))


def _occlusion(xyxy: Floats) -> Floats:
    """Of two targets, the one whose feet are lower in the picture is nearer."""
    behind = xyxy[:, None, 3] < xyxy[None, :, 3]
    return (intersections(xyxy[:, None], xyxy[None]) * behind).max(axis=1, initial=0) / areas(xyxy)


def _untruncated(xyxy: Floats, shape: tuple[int, ...]) -> Floats:
    return xyxy[(xyxy[:, :2] > 2).all(axis=1) & (xyxy[:, 2] < shape[1] - 2) & (xyxy[:, 3] < shape[0] - 2)]


def _moves(pictures: Sequence[Picture], xyxy: Sequence[Floats], seconds: float) -> Floats:
    """(N, 2) velocities across and along the view, by a pinhole camera whose focal length is the longer side."""
    height, width = pictures[0].shape[:2]
    before, after = (_untruncated(boxes, (height, width)) for boxes in xyxy)
    if not (seconds > 0 and len(before) and len(after)):
        return np.empty((0, 2))
    camera = CameraMotion((width, height))
    camera.step(pictures[0], xyxy[0])
    if (step := camera.step(pictures[1], xyxy[1])) is None:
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
    return moves[(speeds > _PARAMS.min_speed) & (speeds < _PARAMS.max_speed) & (np.abs(growth[pairs]) < 0.3)]


def _angle(moves: Floats, feet: Floats) -> float:
    """5 from the front, 4 from front and side, 3 from above, 2 from the side."""
    if len(moves) < _PARAMS.min_moves:
        return np.nan
    # On flat ground, a person's height grows with the row of their feet by their height over the camera's.
    if len(feet) >= 8 and feet[:, 0].std() > 0.06 and np.polyfit(feet[:, 0], feet[:, 1], 1)[0] < _PARAMS.overhead_slope:
        return 3.0
    across = np.median(moves[:, 0] / np.linalg.norm(moves, axis=1))
    return 5.0 if across < _PARAMS.frontal_sine else 4.0 if across < _PARAMS.side_sine else 2.0
