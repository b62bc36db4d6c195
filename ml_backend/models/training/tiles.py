"""Square cuts of labelled pictures, varied so that a few seconds of footage stand for all that may follow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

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
_ZOOM = (0.6, 1.7)
_ANYWHERE = 0.6
"""The share of tiles that are cut without regard to the targets."""
_PASTES = 2
"""The most targets from other pictures that are pasted into a tile."""
_HIDDEN, _SMEARED = 0.35, 0.4
"""The shares of targets that are partly covered, and of tiles with motion blur."""
_SMEAR = 16
"""The most pixels that it reaches to either side."""
_LEAST_IN_VIEW = 0.5
_CONTEXT = 1.3
"""A pasted target fades out over this multiple of its box, so that no seam gives the box away."""


@dataclass(frozen=True, eq=False)
class Marks:
    """What people said about one picture."""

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
        sides = np.concatenate([sizes(one.marks.xyxy[np.isin(one.marks.classes, classes)]) for one in examples]).max(
            axis=1
        )
        self.side = _rounded_up(min(max(1.8 * float(np.percentile(sides, 90)), USUAL_SIDE), largest), _ALIGN)

    def tile(self, number: int) -> tuple[Picture, Marks]:
        """The same for the same number."""
        random = np.random.default_rng(number)
        if random.random() < _ANYWHERE:
            example = _any_of(random, self._examples)
            source = from_jpeg(example.jpeg)
            middle: Floats = random.random(2) * source.shape[1::-1]
        else:
            example, row = self._target(random)
            source, middle = from_jpeg(example.jpeg), centres(example.marks.xyxy[row])
        move = self._move(random, middle)
        picture, marks = self._warped(source, move), _moved(example.marks, move)
        for _ in range(random.integers(_PASTES + 1)):
            marks = self._paste(random, picture, marks)
        for box in marks.xyxy[random.random(len(marks.xyxy)) < _HIDDEN][:4]:
            self._cover(random, picture, box, source, example.marks)
        # The same on the background, or a seam would pass for a sign of a target.
        decoy = around(random.random(2) * self.side, random.uniform(0.15, 0.5, 2) * self.side)
        if not intersections(decoy, marks.xyxy).any():
            self._cover(random, picture, decoy, source, example.marks)
        return _degraded(random, picture), self._in_view(marks)

    def whole(self, number: int) -> tuple[Picture, list[tuple[Ints, Marks]]]:
        """A picture as it is, and the corner and marks of some tiles in it. The network looks further than a tile, so
        what passes for a target in a whole picture may never do so in a cut."""
        random = np.random.default_rng(number)
        example = _any_of(random, self._examples)
        picture = from_jpeg(example.jpeg)
        # Each size of input is compiled apart.
        down, across = (max(_rounded_up(side, 2 * _ALIGN), self.side) - side for side in picture.shape[:2])
        padded = np.pad(picture, ((0, down), (0, across), (0, 0)), constant_values=_GREY[0])
        spare = np.array(padded.shape[1::-1]) - self.side
        count = max(picture.shape[0] * picture.shape[1] // self.side**2, 1)
        corners = (np.clip(random.uniform(-0.5, 1.5, (count, 2)), 0, 1) * spare / _ALIGN).round().astype(int) * _ALIGN
        return padded, [(corner, _moved(example.marks, np.column_stack([np.eye(2), -corner]))) for corner in corners]

    def _target(self, random: np.random.Generator) -> tuple[Example, int]:
        """Each class as often as any other."""
        kind = random.choice(list(self._showing))
        example = _any_of(random, self._showing[kind])
        return example, int(random.choice(np.flatnonzero(example.marks.classes == kind)))

    def _move(self, random: np.random.Generator, point_xy: Floats) -> Floats:
        """(2, 3), which zooms, turns and mirrors about the point and puts it somewhere in the tile."""
        angle = np.radians(random.normal(0, 30 if random.random() < 0.25 else 8))
        stretch = np.exp(random.uniform(*np.log(_ZOOM)) + random.normal(0, 0.16, 2)) * (random.choice([-1, 1]), 1)
        linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * stretch
        return np.column_stack([linear, random.uniform(0.15, 0.85, 2) * self.side - linear @ point_xy])

    def _warped(self, source: Picture, move: Floats) -> Picture:
        return np.asarray(cv2.warpAffine(source, move, (self.side, self.side), borderValue=_GREY), dtype=np.uint8)

    def _paste(self, random: np.random.Generator, picture: Picture, marks: Marks) -> Marks:
        example, row = self._target(random)
        move = self._move(random, centres(example.marks.xyxy[row]))
        theirs = _moved(example.marks, move)
        patch = around(centres(theirs.xyxy[row]), _CONTEXT * sizes(theirs.xyxy[row]))
        if (intersections(patch, marks.xyxy) > 0.15 * areas(marks.xyxy)).any():
            return marks
        _blend(picture, self._warped(from_jpeg(example.jpeg), move), patch, 0.25)
        others = np.vstack([np.delete(theirs.xyxy, row, axis=0), theirs.ignored_xyxy])
        brought = np.clip(others[intersections(patch, others) > 0], np.tile(patch[:2], 2), np.tile(patch[2:], 2))
        return Marks(
            np.vstack([marks.xyxy, theirs.xyxy[row]]),
            np.append(marks.classes, theirs.classes[row]),
            np.vstack([marks.ignored_xyxy, brought]),
            marks.complete,
        )

    def _cover(self, random: np.random.Generator, picture: Picture, box: Floats, source: Picture, marks: Marks) -> None:
        """Put a piece of the source's background over a part of the box."""
        size = sizes(box) * random.permutation([random.uniform(0.25, 0.7), random.uniform(0.5, 1.5)])
        here = centres(box) + random.uniform(-0.5, 0.5, 2) * sizes(box)
        there = random.uniform(0.1, 0.9, 2) * source.shape[1::-1]
        if not intersections(around(there, size), np.vstack([marks.xyxy, marks.ignored_xyxy])).any():
            _blend(picture, self._warped(source, np.column_stack([np.eye(2), here - there])), around(here, size), 0.1)

    def _in_view(self, marks: Marks) -> Marks:
        xyxy = np.clip(marks.xyxy, 0, self.side)
        seen = areas(xyxy) >= _LEAST_IN_VIEW * areas(marks.xyxy)
        return Marks(xyxy[seen], marks.classes[seen], np.vstack([marks.ignored_xyxy, xyxy[~seen]]), marks.complete)


def _any_of(random: np.random.Generator, examples: Sequence[Example]) -> Example:
    return examples[int(random.integers(len(examples)))]


def _rounded_up(pixels: float, step: int) -> int:
    return math.ceil(pixels / step) * step


def _moved(marks: Marks, move: Floats) -> Marks:
    """A turned target is taken for an ellipse: the box around its turned box would be too loose."""
    linear, shift = move[:, :2].T, move[:, 2]
    xyxy = around(centres(marks.xyxy) @ linear + shift, np.sqrt(sizes(marks.xyxy) ** 2 @ linear**2))
    ignored = around(centres(marks.ignored_xyxy) @ linear + shift, sizes(marks.ignored_xyxy) @ np.abs(linear))
    return Marks(xyxy, marks.classes, ignored, marks.complete)


def _blend(picture: Picture, other: Picture, xyxy: Floats, fade: float) -> None:
    """Copy a rounded box from the other picture. Its outer share `fade` is see-through."""
    left, top, right, bottom = np.clip(xyxy, 0, len(picture)).astype(int)
    (x, y), (width, height) = centres(xyxy), sizes(xyxy) / 2
    reach = (
        ((np.arange(left, right) - x) / width) ** 4 + ((np.arange(top, bottom)[:, None] - y) / height) ** 4
    ) ** 0.25
    share, window = np.clip((1 - reach) / fade, 0, 1)[..., None], np.s_[top:bottom, left:right]
    picture[window] = share * other[window] + (1 - share) * picture[window]


def _degraded(random: np.random.Generator, picture: Picture) -> Picture:
    """Hues change only a little, as colour may be what tells two labels apart."""
    if random.random() < _SMEARED:
        line = np.zeros((2 * _SMEAR + 1,) * 2, dtype=np.float32)
        x, y = (random.uniform(-1, 1, 2) * random.uniform(3, _SMEAR)).round().astype(int).tolist()
        cv2.line(line, (_SMEAR - x, _SMEAR - y), (_SMEAR + x, _SMEAR + y), 1)
        picture = np.asarray(cv2.filter2D(picture, -1, line / line.sum()), dtype=np.uint8)
    gains = np.exp(random.normal(0, 0.2) + random.normal(0, 0.04, 3))
    curves = np.linspace(0, 1, 256)[:, None, None] ** np.exp(random.normal(0, 0.2)) * gains
    return np.asarray(cv2.LUT(picture, np.clip(255 * curves, 0, 255).astype(np.uint8)), dtype=np.uint8)
