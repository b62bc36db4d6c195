"""From a click or a rough box to the object's box, on one picture."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from ml_backend.models.detections import Cells, Detector
from ml_backend.models.yolo import YoloDetector
from ml_backend.vision.dense.chunk import overview_size, scaled_cells
from ml_backend.vision.dense.clip import Clip
from tracks.arrays import Floats, Picture
from tracks.boxes import areas, around, centres, cut_to, iou, sizes


@dataclass(frozen=True)
class ClickParams:
    aim: float = 0.08
    """How far from the middle people click, as a share of the box."""
    logit_weight: float = 0.3
    """Well under 1, because the target may be of no class that the detector knows."""
    contrast_weight: float = 12.0
    """Log odds for a box whose colours all differ from those around it. Higher prefers a part of one colour."""
    roughness: float = 0.15
    """How far off the edges of a rough box may be, as a share of the box."""
    kept: int = 48
    """Cells that are weighed."""
    offers: int = 8
    """Boxes that `next` goes through."""


PARAMS = ClickParams()

_STEPS = np.linspace(-0.665, 0.665, 20, dtype=np.float32)
_GRID = np.stack(np.meshgrid(_STEPS, _STEPS)).reshape(2, -1)
_INSIDE, _OUTSIDE = np.abs(_GRID).max(axis=0) < 0.46, np.abs(_GRID).max(axis=0) > 0.5


@dataclass(frozen=True, eq=False)
class Guesses:
    """Boxes that may be meant, at least one, with the logarithms of their odds."""

    xyxy: Floats
    odds: Floats

    @property
    def shares(self) -> Floats:
        weights = np.exp(self.odds - self.odds.max())
        return weights / weights.sum()

    def ranked(self, count: int = PARAMS.offers) -> Floats:
        """(N, 4) unlike boxes, the best first. Each is the mean of the guesses around the one that overlaps most."""
        overlaps, shares = iou(self.xyxy[:, None], self.xyxy), self.shares + 1e-30
        offers: list[Floats] = []
        while shares.any() and len(offers) < count:
            best = (overlaps @ shares * (shares > 0)).argmax()
            votes = shares * (overlaps[best] > 0.6)
            offers.append(votes @ self.xyxy / votes.sum())
            shares = shares * (overlaps[best] <= 0.6) * (iou(self.xyxy, offers[-1]) < 0.7)
        return np.array(offers)


def guesses_at(point_xy: Floats, picture: Picture, views: list[tuple[Cells, Floats]]) -> Guesses:
    """The boxes that a click may mean. A view is the cells of this picture or of one close in time, with what moves a
    box from here to there. Without any, colour alone decides among boxes of all shapes."""
    boxes, odds = [], []
    for cells, moved in views:
        left, top, right, bottom = cells.xyxy.T
        width, height = right - left + 1e-3, bottom - top + 1e-3
        x, y = (point_xy + moved[:2]).tolist()
        off = (((left + right) / 2 - x) / width) ** 2 + (((top + bottom) / 2 - y) / height) ** 2
        near = np.flatnonzero((off < 0.35**2) & (np.minimum(width, height) >= 1))
        boxes.append(cells.xyxy[near] - moved)
        # A large box is near more clicks by chance, hence the area.
        odds.append(
            PARAMS.logit_weight * cells.logits[near] - off[near] / (2 * PARAMS.aim**2) - np.log(areas(boxes[-1]))
        )
    if sum(map(len, boxes)):
        kept = np.argsort(-np.concatenate(odds))[: PARAMS.kept]
        xyxy, prior = np.concatenate(boxes)[kept], np.concatenate(odds)[kept]
        return Guesses(xyxy, prior + PARAMS.contrast_weight * contrast(picture, xyxy))
    sides = np.geomspace(0.03, 0.8, 16) * min(picture.shape[:2])
    shapes = (sides[:, None, None] * np.geomspace(0.55, 1 / 0.55, 5)[:, None] ** [1, -1]).reshape(-1, 2)
    tried = cut_to(around(point_xy, shapes), picture.shape[1::-1])
    tried[:, 2:] = np.maximum(tried[:, 2:], tried[:, :2] + 1)
    return Guesses(tried, 2 * PARAMS.contrast_weight * contrast(picture, tried))


def guesses_in_clip(clip: Clip, frame: int, point_xy: Floats) -> Guesses:
    """The boxes that a click on this frame may mean."""
    near = around(point_xy, 24 / clip.scale[:2])
    found = guesses_at(point_xy * clip.scale[:2], clip.overview(frame), _views(clip, frame, near))
    return Guesses(found.xyxy / clip.scale, found.odds)


def snapped_in_clip(clip: Clip, frame: int, xyxy: Floats) -> Floats:
    return snapped(xyxy * clip.scale, _views(clip, frame, xyxy)) / clip.scale


def _views(clip: Clip, frame: int, xyxy: Floats) -> list[tuple[Cells, Floats]]:
    """The cells of the two nearest samples, each with what moves a box from this frame to it, in the overview."""
    nearest = np.argsort(np.abs(clip.samples - frame), kind="stable")[:2].tolist()
    return [(clip.cells(sample), clip.flow(frame, int(clip.samples[sample]), xyxy) * clip.scale) for sample in nearest]


def snapped(xyxy: Floats, views: list[tuple[Cells, Floats]]) -> Floats:
    """The object's box for a rough one, or the same box if the detector has none near it."""
    near = [(cells[iou(cells.xyxy, xyxy + moved) > 0.4], moved) for cells, moved in views]
    if not sum(len(cells) for cells, _ in near):
        return xyxy
    boxes = np.concatenate([cells.xyxy - moved for cells, moved in near])
    off = (((boxes - xyxy) / np.tile(sizes(xyxy), 2)) ** 2).sum(axis=1)
    odds = PARAMS.logit_weight * np.concatenate([cells.logits for cells, _ in near]) - off / (2 * PARAMS.roughness**2)
    kept = np.argsort(-odds)[: PARAMS.kept]
    return np.asarray(Guesses(boxes[kept], odds[kept]).ranked(1)[0])


def contrast(picture: Picture, xyxy: Floats) -> Floats:
    """(N,) from 0 to 1: how much the colours inside each box differ from those just outside."""
    x, y = np.moveaxis(centres(xyxy)[..., None] + sizes(xyxy)[..., None] * _GRID - 0.5, 1, 0).astype(np.float32)
    colours = cv2.remap(picture, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE).astype(np.intp) >> 5
    slots = colours[..., 0] * 64 + colours[..., 1] * 8 + colours[..., 2] + 512 * np.arange(len(xyxy))[:, None]
    inside, outside = (np.bincount(slots[:, part].ravel(), minlength=512 * len(xyxy)) for part in (_INSIDE, _OUTSIDE))
    return 1 - np.sqrt(inside * outside / (_INSIDE.sum() * _OUTSIDE.sum())).reshape(len(xyxy), -1).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Still:
    """An analysed image, of under 1 MB. Keep it for further clicks, which then run no model."""

    small: Picture
    scale: Floats
    """(4,) turns a box in the image into one in the small picture."""
    views: list[tuple[Cells, Floats]]

    @classmethod
    def of(cls, picture: Picture, detector: Detector, detector_size: int) -> Self:
        height, width = picture.shape[:2]
        size = overview_size((width, height))
        small = np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), dtype=np.uint8)
        views: list[tuple[Cells, Floats]] = []
        if isinstance(detector, YoloDetector):
            views.append((scaled_cells(detector, picture, detector_size or detector.size, size), np.zeros(4)))
        return cls(small, np.tile(np.divide(size, (width, height)), 2), views)

    def click(self, point_xy: Floats) -> Floats:
        """(N, 4) xyxy boxes, the likeliest first; at least one."""
        return guesses_at(point_xy * self.scale[:2], self.small, self.views).ranked() / self.scale

    def snap(self, xyxy: Floats) -> Floats:
        """The object's box for a rough one, or the same box if none is near."""
        return snapped(xyxy * self.scale, self.views) / self.scale
