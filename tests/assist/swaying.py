"""A clip that straight lines cannot follow: the street photo swings to and fro, by a person's width and more."""

import cv2
import numpy as np

from ml_backend.setup.demo import street_photo
from tests.browser.sliding import IN_PHOTO, overlap
from tests.clips import write_video

FRAME_COUNT = 90
SIZE_WH = (640, 360)
BALL_PIXELS = 10
_TOP, _BOTTOM, _SCALE = 140, 940, 0.45


def _shift(index):
    return round(135 + 90 * np.sin(index / 14))


def _ball(index):
    return np.array([320 + 200 * np.cos(index / 25), 25 + 12 * np.sin(index / 7)])


def write_clip(path):
    photo = cv2.resize(street_photo()[_TOP:_BOTTOM], None, fx=_SCALE, fy=_SCALE, interpolation=cv2.INTER_AREA)

    def picture(index):
        canvas = np.full((*SIZE_WH[::-1], 3), 128, dtype=np.uint8)
        canvas[:, _shift(index) : _shift(index) + photo.shape[1]] = photo
        canvas[:50] = 90
        return cv2.circle(canvas, _ball(index).round().astype(int).tolist(), BALL_PIXELS // 2, (255, 230, 0), -1)

    return write_video(path, map(picture, range(FRAME_COUNT)))


def true_box(name, frame):
    """In percent, on a decoded frame counted from 1."""
    if name == "ball":
        return tiny_box(_ball(frame - 1) * 100 / SIZE_WH, BALL_PIXELS)
    x, y, width, height = IN_PHOTO[name]
    return (np.array([x, y - _TOP, width, height]) * _SCALE + (_shift(frame - 1), 0, 0, 0)) * 100 / (SIZE_WH * 2)


def centre(xywh):
    return np.add(xywh[:2], np.divide(xywh[2:], 2))


def tiny_box(centre_xy, pixels=8):
    size = np.divide(100 * pixels, SIZE_WH)
    return np.concatenate([centre_xy - size / 2, size])


def click_on(name, frame):
    return tiny_box(centre(true_box(name, frame)))


def share_on(name, box_at, frames):
    """Of the frames on which the box sits on this target."""
    return np.mean(
        [(box := box_at(frame)) is not None and overlap(box, true_box(name, frame)) > 0.7 for frame in frames]
    )
