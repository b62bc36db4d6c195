"""How the camera moves between two pictures, and whether they belong to one shot."""

import cv2
import numpy as np

from tracks.arrays import Floats, Picture

_SIDE = 320
"""Pixels on the longer side of the grey picture that is measured."""
_FEWEST_POINTS = 8
STILL = np.eye(3)


def thumbnail(picture: Picture) -> Picture:
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    scale = _SIDE / max(grey.shape)
    size = [max(round(side * scale), 16) for side in grey.shape[::-1]]
    return np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), dtype=np.uint8)


def camera_step(before: Picture, after: Picture, targets_xyxy: Floats, size_wh: tuple[int, int]) -> Floats | None:
    """The (3, 3) shift, turn and zoom that carries the background of one thumbnail onto the next; None across a cut.

    `targets_xyxy` are left out of the first. They and the result are in pixels of a picture of `size_wh`.
    """
    scale = np.array(before.shape[::-1]) / size_wh
    mask = np.full(before.shape, 255, dtype=np.uint8)
    for left, top, right, bottom in np.round(targets_xyxy * np.tile(scale, 2)).astype(int):
        mask[max(top - 3, 0) : bottom + 3, max(left - 3, 0) : right + 3] = 0
    corners = cv2.goodFeaturesToTrack(before, 120, 0.01, 12, mask=mask)
    if corners is not None and len(corners) >= _FEWEST_POINTS:
        moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy(), winSize=(15, 15), maxLevel=4)
        found = found[:, 0] == 1
        if found.sum() >= _FEWEST_POINTS:
            points = [(ends[found, 0] + 0.5) / scale for ends in (corners, moved)]
            step, agree = cv2.estimateAffinePartial2D(*points, ransacReprojThreshold=1.5 / scale[0])
            if step is not None and agree.sum() >= max(_FEWEST_POINTS, len(corners) / 5):
                return np.vstack([step, [0, 0, 1]])
    return None if _differ(before, after) else STILL


def _differ(before: Picture, after: Picture) -> bool:
    """Whether even the coarse layout of light and dark has changed. Blur or a bare wall also defeat the flow."""
    coarse = [cv2.resize(picture, (16, 12), interpolation=cv2.INTER_AREA).astype(float) for picture in (before, after)]
    first, second = (picture - picture.mean() for picture in coarse)
    return bool(((first - second) ** 2).sum() > 0.5 * ((first**2).sum() + (second**2).sum()) + 25 * first.size)
