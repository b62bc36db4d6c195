"""Training tiles: augmented square crops of labelled pictures, and the target of each cell of the head on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from tracks.arrays import Bools, Floats, Ints, Picture
from tracks.boxes import areas, around, centres, intersections, sizes
from tracks.stills import from_jpeg

USUAL_SIDE = 256
"""Of a tile, unless the targets need more."""
_ALIGN = 64
"""The coarsest stride of any YOLO."""
_GREY = (114, 114, 114)


@dataclass(frozen=True)
class AugmentationParams:
    """A few seconds of footage must stand for all that follows. Stronger augmentation needs more steps."""

    zoom_range: tuple[float, float] = (0.6, 1.7)
    random_crop_share: float = 0.6
    """Of tiles, cut without regard to the targets. More gives fewer false boxes, and fewer targets to learn from."""
    most_pastes: int = 2
    """Copy-paste: targets from other pictures, in one tile."""
    paste_context: float = 1.3
    """A pasted target fades out over this multiple of its box, so that no seam gives the box away."""
    occluded_share: float = 0.35
    """Random erasing: the share of targets that are partly covered with background."""
    blurred_share: float = 0.4
    blur_pixels: int = 16
    """The most that motion blur reaches to either side."""
    min_share_in_view: float = 0.5
    """A target with less of its area in the tile is ignored."""


@dataclass(frozen=True)
class AssignmentParams:
    """Label assignment as in FCOS: by size to a level, and by centre sampling to its cells."""

    cells_across: tuple[float, float] = (2.75, 6.5)
    """A level answers for targets of this size, in its own cells. Neighbouring levels share the sizes in between."""
    core: float = 0.5
    """Of a box's width and height: the positive cells. More adds positives whose boxes are poor."""
    rim: float = 0.75
    """Cells out to here, and on a level within `size_slack` of fitting, are soft negatives of `rim_weight`. They learn
    the box too, so that NMS puts their answers in the same cluster."""
    rim_weight: float = 0.3
    size_slack: float = 1.5


_AUGMENT, _ASSIGN = AugmentationParams(), AssignmentParams()


@dataclass(frozen=True, eq=False)
class Marks:
    """The ground truth of one picture."""

    xyxy: Floats
    """(N, 4), pixels."""
    classes: Ints
    """(N,)"""
    ignored_xyxy: Floats
    """(M, 4) regions that are neither target nor background."""
    complete: Bools
    """(classes,) those of which every target has a box. Of the others, the picture is no background."""


@dataclass(frozen=True, eq=False)
class Example:
    jpeg: bytes
    """At the size at which the detector sees it."""
    marks: Marks


class Tiler:
    """Several threads may use it at once."""

    def __init__(self, examples: Sequence[Example], classes: Sequence[int], largest: int) -> None:
        """Tiles are cut around the targets of these classes, each of which some example must show."""
        self._examples = examples
        self._showing = {kind: [one for one in examples if kind in one.marks.classes] for kind in classes}
        xyxy = np.concatenate([one.marks.xyxy[np.isin(one.marks.classes, classes)] for one in examples])
        large = float(np.percentile(sizes(xyxy).max(axis=1), 90))
        self.side = _rounded_up(min(max(1.8 * large, USUAL_SIDE), largest), _ALIGN)

    def tile(self, number: int) -> tuple[Picture, Marks]:
        """An augmented (side, side, 3) tile. `number` seeds it."""
        random = np.random.default_rng(number)
        if random.random() < _AUGMENT.random_crop_share:
            example = _any_of(random, self._examples)
            source = from_jpeg(example.jpeg)
            middle: Floats = random.random(2) * source.shape[1::-1]
        else:
            example, row = self._target(random)
            source, middle = from_jpeg(example.jpeg), centres(example.marks.xyxy[row])
        affine = self._random_affine(random, middle)
        picture, marks = self._warped(source, affine), _mapped(example.marks, affine)
        for _ in range(random.integers(_AUGMENT.most_pastes + 1)):
            marks = self._paste(random, picture, marks)
        for box in marks.xyxy[random.random(len(marks.xyxy)) < _AUGMENT.occluded_share][:4]:
            self._erase(random, picture, box, source, example.marks)
        # The same on the background, or a seam would pass for a sign of a target.
        decoy = around(random.random(2) * self.side, random.uniform(0.15, 0.5, 2) * self.side)
        if not intersections(decoy, marks.xyxy).any():
            self._erase(random, picture, decoy, source, example.marks)
        return _photometric(random, picture), self._in_view(marks)

    def whole(self, number: int) -> tuple[Picture, list[tuple[Ints, Marks]]]:
        """A picture as it is, and the corner and marks of some tiles in it. The receptive field is larger than a tile,
        so some false positives arise only in whole pictures."""
        random = np.random.default_rng(number)
        example = _any_of(random, self._examples)
        picture = from_jpeg(example.jpeg)
        # Each size of input is compiled apart.
        down, across = (max(_rounded_up(side, 2 * _ALIGN), self.side) - side for side in picture.shape[:2])
        padded = np.pad(picture, ((0, down), (0, across), (0, 0)), constant_values=_GREY[0])
        spare = np.array(padded.shape[1::-1]) - self.side
        count = max(picture.shape[0] * picture.shape[1] // self.side**2, 1)
        corners = (np.clip(random.uniform(-0.5, 1.5, (count, 2)), 0, 1) * spare / _ALIGN).round().astype(int) * _ALIGN
        return padded, [(corner, _mapped(example.marks, np.column_stack([np.eye(2), -corner]))) for corner in corners]

    def _target(self, random: np.random.Generator) -> tuple[Example, int]:
        """Class-balanced sampling: an example and a row of its marks."""
        kind = random.choice(list(self._showing))
        example = _any_of(random, self._showing[kind])
        return example, int(random.choice(np.flatnonzero(example.marks.classes == kind)))

    def _random_affine(self, random: np.random.Generator, point_xy: Floats) -> Floats:
        """(2, 3) affine map that zooms, turns and mirrors about the point and puts it somewhere in the tile."""
        angle = np.radians(random.normal(0, 30 if random.random() < 0.25 else 8))
        zoom = np.exp(random.uniform(*np.log(_AUGMENT.zoom_range)) + random.normal(0, 0.16, 2))
        stretch = zoom * (random.choice([-1, 1]), 1)
        linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * stretch
        return np.column_stack([linear, random.uniform(0.15, 0.85, 2) * self.side - linear @ point_xy])

    def _warped(self, source: Picture, affine: Floats) -> Picture:
        return np.asarray(cv2.warpAffine(source, affine, (self.side, self.side), borderValue=_GREY), dtype=np.uint8)

    def _paste(self, random: np.random.Generator, picture: Picture, marks: Marks) -> Marks:
        example, row = self._target(random)
        affine = self._random_affine(random, centres(example.marks.xyxy[row]))
        theirs = _mapped(example.marks, affine)
        patch = around(centres(theirs.xyxy[row]), _AUGMENT.paste_context * sizes(theirs.xyxy[row]))
        if (intersections(patch, marks.xyxy) > 0.15 * areas(marks.xyxy)).any():
            return marks
        _blend(picture, self._warped(from_jpeg(example.jpeg), affine), patch, 0.25)
        others = np.vstack([np.delete(theirs.xyxy, row, axis=0), theirs.ignored_xyxy])
        brought = np.clip(others[intersections(patch, others) > 0], np.tile(patch[:2], 2), np.tile(patch[2:], 2))
        return Marks(
            np.vstack([marks.xyxy, theirs.xyxy[row]]),
            np.append(marks.classes, theirs.classes[row]),
            np.vstack([marks.ignored_xyxy, brought]),
            marks.complete,
        )

    def _erase(self, random: np.random.Generator, picture: Picture, box: Floats, source: Picture, marks: Marks) -> None:
        """Put a piece of the source's background over a part of the box."""
        size = sizes(box) * random.permutation([random.uniform(0.25, 0.7), random.uniform(0.5, 1.5)])
        here = centres(box) + random.uniform(-0.5, 0.5, 2) * sizes(box)
        there = random.uniform(0.1, 0.9, 2) * source.shape[1::-1]
        if not intersections(around(there, size), np.vstack([marks.xyxy, marks.ignored_xyxy])).any():
            _blend(picture, self._warped(source, np.column_stack([np.eye(2), here - there])), around(here, size), 0.1)

    def _in_view(self, marks: Marks) -> Marks:
        xyxy = np.clip(marks.xyxy, 0, self.side)
        seen = areas(xyxy) >= _AUGMENT.min_share_in_view * areas(marks.xyxy)
        return Marks(xyxy[seen], marks.classes[seen], np.vstack([marks.ignored_xyxy, xyxy[~seen]]), marks.complete)


def _any_of(random: np.random.Generator, examples: Sequence[Example]) -> Example:
    return examples[int(random.integers(len(examples)))]


def _rounded_up(pixels: float, step: int) -> int:
    return math.ceil(pixels / step) * step


def _mapped(marks: Marks, affine: Floats) -> Marks:
    """A turned target is taken for an ellipse: the box around its turned box would be too loose."""
    linear, shift = affine[:, :2].T, affine[:, 2]
    xyxy = around(centres(marks.xyxy) @ linear + shift, np.sqrt(sizes(marks.xyxy) ** 2 @ linear**2))
    ignored = around(centres(marks.ignored_xyxy) @ linear + shift, sizes(marks.ignored_xyxy) @ np.abs(linear))
    return Marks(xyxy, marks.classes, ignored, marks.complete)


def _blend(picture: Picture, other: Picture, xyxy: Floats, fade: float) -> None:
    """Copy a rounded box from the other picture. Its outer share `fade` is see-through."""
    left, top, right, bottom = np.clip(xyxy, 0, len(picture)).astype(int)
    (x, y), (width, height) = centres(xyxy), sizes(xyxy) / 2
    rows, columns = np.arange(top, bottom)[:, None], np.arange(left, right)
    reach = (((columns - x) / width) ** 4 + ((rows - y) / height) ** 4) ** 0.25
    share, window = np.clip((1 - reach) / fade, 0, 1)[..., None], np.s_[top:bottom, left:right]
    picture[window] = share * other[window] + (1 - share) * picture[window]


def _photometric(random: np.random.Generator, picture: Picture) -> Picture:
    """Motion blur, gain and gamma. Hues change only a little, as colour may be what tells two labels apart."""
    if random.random() < _AUGMENT.blurred_share:
        reach = _AUGMENT.blur_pixels
        line = np.zeros((2 * reach + 1,) * 2, dtype=np.float32)
        x, y = (random.uniform(-1, 1, 2) * random.uniform(3, reach)).round().astype(int).tolist()
        cv2.line(line, (reach - x, reach - y), (reach + x, reach + y), 1)
        picture = np.asarray(cv2.filter2D(picture, -1, line / line.sum()), dtype=np.uint8)
    gains = np.exp(random.normal(0, 0.2) + random.normal(0, 0.04, 3))
    curves = np.linspace(0, 1, 256)[:, None, None] ** np.exp(random.normal(0, 0.2)) * gains
    return np.asarray(cv2.LUT(picture, np.clip(255 * curves, 0, 255).astype(np.uint8)), dtype=np.uint8)


class Targets(NamedTuple):
    """Of one level."""

    scores: Floats
    """(classes, h, w)"""
    score_weights: Floats
    """(classes, h, w)"""
    distances: Floats
    """(4, h, w) to the box's left, top, right and bottom, in cells."""
    box_weights: Floats
    """(h, w)"""


def targets(marks: Marks, side: int, strides: Sequence[int]) -> list[Targets]:
    """For each level of the head, on a tile of `side` pixels."""
    across = np.sqrt(areas(marks.xyxy))
    across = np.clip(across, _ASSIGN.cells_across[0] * min(strides), _ASSIGN.cells_across[1] * max(strides))
    return [_level(marks, across / stride, side // stride, stride) for stride in strides]


def _level(marks: Marks, cells_across: Floats, count: int, stride: int) -> Targets:
    points = (np.indices((count, count))[::-1].reshape(2, -1).T + 0.5) * stride
    scores, distances = np.zeros((len(marks.complete), len(points))), np.zeros((4, len(points)))
    weights, box_weights = scores + marks.complete[:, None], np.zeros(len(points))
    weights[:, (_centre_distances(points, marks.ignored_xyxy, 0) < 1).any(axis=0)] = 0
    if len(marks.xyxy):
        # However small a target is, the nearest cell is in its core.
        reach = _centre_distances(points, marks.xyxy, 1.01 * stride / _ASSIGN.core)
        misfit = np.maximum(_ASSIGN.cells_across[0] / cells_across, cells_across / _ASSIGN.cells_across[1])
        reach[misfit > _ASSIGN.size_slack] = np.inf
        reach[misfit > 1] = np.maximum(reach[misfit > 1], _ASSIGN.core)
        assigned, nearest = reach.argmin(axis=0), reach.min(axis=0)
        weights[:, nearest < _ASSIGN.rim] *= _ASSIGN.rim_weight
        (core,) = np.nonzero(nearest < _ASSIGN.core)
        # A box with one label has none of the others, whatever is known of the rest of the picture.
        weights[:, core], scores[marks.classes[assigned[core]], core] = 1, 1
        distances = ((marks.xyxy[assigned] - np.tile(points, 2)) * [-1, -1, 1, 1] / stride).T
        box_weights = np.where(nearest < _ASSIGN.core, 1, _ASSIGN.rim_weight * (nearest < 1))
    parts = (scores, weights, distances, box_weights)
    return Targets(*(part.reshape(*part.shape[:-1], count, count).astype(np.float32) for part in parts))


def _centre_distances(points_xy: Floats, xyxy: Floats, least_side: float) -> Floats:
    """(boxes, points): 0 at a box's centre, and 1 on its edge."""
    halves = np.maximum(sizes(xyxy), max(least_side, 1e-6))[:, None] / 2
    return (np.abs(points_xy - centres(xyxy)[:, None]) / halves).max(axis=2)
