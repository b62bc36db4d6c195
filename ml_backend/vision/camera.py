"""Global motion estimation (Shi-Tomasi corners, Lucas-Kanade flow, RANSAC) and shot boundary detection."""

from dataclasses import dataclass

import cv2
import numpy as np

from tracks.arrays import Floats, Picture

STILL: Floats = np.eye(3)


@dataclass(frozen=True)
class CameraParams:
    side: int = 320
    """Pixels on the longer side of the picture that is measured. Time grows with its square."""
    min_inliers: int = 8
    cut_distance: float = 0.35
    """Bhattacharyya distance of colour histograms. Fast pans stay under 0.3; different places are over 0.4."""
    calm_shift: float = 0.02
    """Share of the picture. After a smaller shift, `cut_share` of the picture changing is a cut in any colours."""
    cut_share: float = 0.4


_PARAMS = CameraParams()


class CameraMotion:
    """Takes a video's pictures in order. Boxes and steps are in pixels of a picture of `size_wh`."""

    def __init__(self, size_wh: tuple[int, int]) -> None:
        self._small_wh = [max(round(side * _PARAMS.side / max(size_wh)), 16) for side in size_wh]
        self._scale = np.array(self._small_wh) / size_wh
        self._last: tuple[Picture, Floats, Floats] | None = None
        self._step, self._calm = STILL, False

    def step(self, picture: Picture, targets_xyxy: Floats) -> Floats | None:
        """The (3, 3) similarity transform from the last picture's background to this one's; None at a cut."""
        small = cv2.resize(picture, self._small_wh, interpolation=cv2.INTER_AREA)
        grey = np.asarray(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), dtype=np.uint8)
        colours = np.asarray(cv2.calcHist([small], [0, 1, 2], None, [8] * 3, [0, 256] * 3), dtype=np.float32)
        last, self._last = self._last, (grey, colours, targets_xyxy)
        if last is None:
            return STILL
        if (step := self._measure(last[0], grey, last[2])) is not None:
            self._step = step
            self._calm = np.abs(step[:2, 2] * self._scale).max() < _PARAMS.calm_shift * _PARAMS.side
            return step
        # Blur and bare walls also defeat the flow. At a cut the colours change too, or a calm picture all at once.
        recoloured = cv2.compareHist(last[1], colours, cv2.HISTCMP_BHATTACHARYYA) > _PARAMS.cut_distance
        cut = recoloured or (self._calm and _layout_changed(last[0], grey))
        if cut:
            self._step, self._calm = STILL, False
        return None if cut else self._step

    def _measure(self, before: Picture, after: Picture, targets_xyxy: Floats) -> Floats | None:
        mask = np.full(before.shape, 255, dtype=np.uint8)
        for left, top, right, bottom in np.round(targets_xyxy * np.tile(self._scale, 2)).astype(int):
            mask[max(top - 3, 0) : bottom + 3, max(left - 3, 0) : right + 3] = 0
        corners = cv2.goodFeaturesToTrack(before, 120, 0.01, 12, mask=mask)
        if corners is None or len(corners) < _PARAMS.min_inliers:
            return None
        # First from where the corners were, then from where a pan that goes on would have put them.
        for shift in (np.zeros(2), self._step[:2, 2] * self._scale):
            guess = (corners + shift).astype(np.float32)
            moved, found, _ = cv2.calcOpticalFlowPyrLK(
                before, after, corners, guess, winSize=(15, 15), maxLevel=4, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
            )
            if found.sum() >= _PARAMS.min_inliers:
                starts, ends = ((points[found[:, 0] == 1, 0] + 0.5) / self._scale for points in (corners, moved))
                step, inliers = cv2.estimateAffinePartial2D(starts, ends, ransacReprojThreshold=1.5 / self._scale[0])
                if step is not None and inliers.sum() >= max(_PARAMS.min_inliers, len(corners) / 5):
                    return np.vstack([step, [0, 0, 1]])
        return None


def _layout_changed(before: Picture, after: Picture) -> bool:
    """Whether even the coarse layout of light and dark has changed, and over much of the picture: before a bare wall,
    one target or a caption holds all the contrast."""
    coarse = [cv2.resize(picture, (32, 24), interpolation=cv2.INTER_AREA).astype(float) for picture in (before, after)]
    first, second = (picture - picture.mean() for picture in coarse)
    change = first - second
    widespread = (np.abs(change - np.median(change)) > 5).mean() > _PARAMS.cut_share
    return bool(widespread and (change**2).sum() > 0.6 * ((first**2).sum() + (second**2).sum()) + 25 * first.size)
