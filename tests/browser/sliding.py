"""A clip whose true boxes follow from the number in each picture: the street photo slides past, fast and evenly."""

import cv2
import numpy as np

from ml_backend.setup.demo import street_photo
from tests.clips import numbered_picture, read_number, write_video

FRAME_COUNT = 60
SIZE_WH = (1080, 540)
STEP = 10
"""Pixels a frame."""
IN_PHOTO = {
    "coat": (49, 398, 196, 504),
    "jacket": (222, 405, 123, 455),
    "walker": (670, 385, 140, 492),
    "bus": (15, 230, 785, 510),
}
"""Model-labelled x, y, width and height in the photo's pixels."""
PEOPLE = ("coat", "jacket", "walker")
_TOP, _BOTTOM, _SCALE, _BAR = 140, 940, 0.6, 60


def write_clip(path, **options):
    photo = cv2.resize(street_photo()[_TOP:_BOTTOM], None, fx=_SCALE, fy=_SCALE, interpolation=cv2.INTER_AREA)

    def picture(index):
        canvas = np.full((*SIZE_WH[::-1], 3), 128, dtype=np.uint8)
        canvas[: photo.shape[0], index * STEP : index * STEP + photo.shape[1]] = photo
        canvas[-_BAR:] = numbered_picture(index, (SIZE_WH[0], _BAR))[-1]
        return canvas

    return write_video(path, map(picture, range(FRAME_COUNT)), fps=30, **options)


def number_in(picture):
    """The decoded frame, from 0, in a picture of any size."""
    return read_number(picture[-len(picture) * _BAR // SIZE_WH[1] :])


def true_box(name, index):
    x, y, width, height = IN_PHOTO[name]
    return np.array([x, y - _TOP, width, height]) * _SCALE + (index * STEP, 0, 0, 0)


def in_pixels(percent, size_wh=SIZE_WH):
    return np.multiply(percent, size_wh * 2) / 100


def overlap(one, other):
    """Intersection over union of two boxes given as x, y, width, height."""
    one, other = np.asarray(one), np.asarray(other)
    sides = np.minimum(one[:2] + one[2:], other[:2] + other[2:]) - np.maximum(one[:2], other[:2])
    shared = sides.clip(0).prod()
    return shared / (one[2:].prod() + other[2:].prod() - shared)
