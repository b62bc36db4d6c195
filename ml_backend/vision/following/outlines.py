"""Following a target by its foreground mask, which gives its size and shape as it bends and turns.

The mask is a threshold on the difference from the background, where the camera is still, or on the likelihood of each
colour. The keyframes choose the kind and the threshold: those whose connected components give the person's own boxes.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

import cv2
import numpy as np

from ml_backend.vision.dense.clip import Background, Clip
from ml_backend.vision.dense.colours import COLOUR_BINS, colour_bins
from ml_backend.vision.following.hints import Step
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import around, centres, iou, sizes


class Foreground(Enum):
    DARKER = auto()
    LIGHTER = auto()
    CHANGED = auto()
    COLOURED = auto()


@dataclass(frozen=True)
class OutlineParams:
    side: int = 144
    """Pixels of the window that is segmented. Its time grows with the square."""
    window: float = 2.2
    """Its side in target lengths. More catches a longer dart, and blurs a thin tail."""
    differences: tuple[int, ...] = (3, 5, 8, 13, 21, 34)
    """The thresholds to try, in grey levels."""
    likelihoods: tuple[int, ...] = (90, 128, 170)
    """The same for colours, of 255."""
    area_change: float = 2.0
    """A mask that grows or shrinks by more in one step has leaked, or the target is hidden."""
    colour_rate: float = 0.1
    """How quickly the colours adapt. Faster follows the light, and learns a leak."""


PARAMS = OutlineParams()


@dataclass(frozen=True)
class _Window:
    """A square of one frame."""

    corner: complex
    pixel: float

    @classmethod
    def around(cls, centre: complex, length: float) -> "_Window":
        side = max(PARAMS.window * length, 48)
        return cls(centre - side * (0.5 + 0.5j), side / PARAMS.side)

    def patch(self, clip: Clip, frame: int | Background) -> np.ndarray:
        far = self.corner + self.pixel * PARAMS.side * (1 + 1j)
        return clip.patch(frame, (self.corner.real, self.corner.imag, far.real, far.imag), (PARAMS.side,) * 2)

    def reach(self, xyxy: Floats) -> Floats:
        """Each pixel's distance from the box's centre: 0.5 on its edges."""
        along = (np.arange(PARAMS.side, dtype=np.float32) + 0.5) * self.pixel
        (x, y), (width, height) = centres(xyxy).tolist(), sizes(xyxy).tolist()
        down, across = np.abs(along + self.corner.imag - y) / height, np.abs(along + self.corner.real - x) / width
        return np.maximum(down[:, None], across)

    def box(self, mask: Bools) -> Floats:
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        return np.array([x, y, x + width, y + height]) * self.pixel + [self.corner.real, self.corner.imag] * 2

    def distances(self, mask: Bools, earlier: "_Window", camera: complex) -> Floats:
        """Pixels from each of this window's to a mask in an earlier window."""
        zoom = self.pixel / earlier.pixel
        shift = (self.corner - camera - earlier.corner) / earlier.pixel + (zoom - 1) * (0.5 + 0.5j)
        matrix = np.array([[zoom, 0, shift.real], [0, zoom, shift.imag]])
        moved = cv2.warpAffine(mask.view(np.uint8), matrix, mask.shape, flags=cv2.WARP_INVERSE_MAP)
        return np.asarray(np.minimum(cv2.distanceTransform(1 - moved, cv2.DIST_L2, 3), 99), dtype=np.float32)


class OutlineTracker:
    def __init__(self, clip: Clip, frames: Ints, xyxy: Floats) -> None:
        self._clip = clip
        windows = [_Window.around(complex(*centres(box)), sizes(box).max()) for box in xyxy]
        views = list(zip(frames.tolist(), windows, xyxy, strict=True))
        self._histograms = np.mean([self._colours(*view) for view in views], axis=0)
        reaches = [window.reach(box) for _, window, box in views]
        trials = []
        for kind in Foreground if clip.is_still else [Foreground.COLOURED]:
            maps = [self._evidence(kind, frame, window, self._histograms) for frame, window, _ in views]
            thresholds = PARAMS.likelihoods if kind is Foreground.COLOURED else PARAMS.differences
            styles = []
            for threshold in thresholds:
                masks = (_blobs_in(each > threshold, reach) for each, reach in zip(maps, reaches, strict=True))
                styles.append(_Style(np.array(list(map(_Window.box, windows, masks))), xyxy))
            # A threshold beside a poor one will not last, and colours are tested on what taught them.
            fits = np.convolve(np.pad([style.fit for style in styles], 1, "edge"), [0.2, 0.6, 0.2], "valid")
            best = int(fits.argmax())
            trials.append((fits[best] - 0.05 * (kind is Foreground.COLOURED), kind, thresholds[best], styles[best]))
        self.fit, self.kind, self._threshold, self._style = max(trials, key=lambda trial: trial[0])
        """`fit` is about the mean IoU of the masks' boxes with the keyframes."""

    def walk(self, frames: list[int], centre: complex, size: complex, resizing: bool = True) -> Iterator[Step]:
        """The target on each of these frames but the first, where its box is given."""
        box = around(np.array([centre.real, centre.imag]), np.array([size.real, size.imag]))
        length, histograms, is_colour = max(size.real, size.imag), self._histograms, self.kind is Foreground.COLOURED
        last = _Window.around(centre, length)
        foreground = self._evidence(self.kind, frames[0], last, histograms) > self._threshold
        own = _blobs_in(foreground, reach := last.reach(box)) & (reach < 0.6)
        others, area = foreground & ~own, max(int(own.sum()), 1) * last.pixel**2
        colours, velocity, unseen, seen_on = self._mask_colours(frames[0], last, own), 0j, 0, frames[0]
        for number, frame in enumerate(frames[1:], 1):
            carried = self._clip.carry(seen_on, frame, centre)
            window = _Window.around(carried + velocity / 2, length * (1 + 0.2 * min(unseen, 4)))
            foreground = self._evidence(self.kind, frame, window, histograms) > self._threshold
            near, far = (window.distances(mask, last, carried - centre) for mask in (own, others))
            mask, alone = _continued(foreground, near, far, area / window.pixel**2, length / window.pixel)
            found = int(mask.sum()) * window.pixel**2
            change = abs(math.log(found / area + 1e-3))
            # What turns up after a while must also have the target's colours.
            stranger = unseen > 2 and np.sqrt(self._mask_colours(frame, window, mask) * colours).sum() < 0.5
            if stranger or change > math.log(PARAMS.area_change) * (1 + 0.1 * unseen):
                unseen += 1
                yield Step(carried, size, 0.0, False)
                continue
            box = self._style.applied(window.box(mask))
            centre, size = complex(*centres(box)), complex(*sizes(box)) if resizing else size
            velocity, unseen, seen_on = (centre - carried) / (unseen + 1), 0, frame
            last, own, others = window, mask, foreground & ~mask
            area += (found - area) * (0.5 if is_colour else 0.15)
            length += 0.4 * (sizes(box).max() - length)
            if is_colour and number % 2 == 0:
                seen = 0.7 * self._colours(frame, window, box) + 0.3 * self._histograms
                histograms = histograms + PARAMS.colour_rate * (seen - histograms)
            yield Step(centre, size, math.exp(alone - 1 - change), True)

    def _colours(self, frame: int, window: _Window, xyxy: Floats) -> Floats:
        """(2, bins) how many pixels of each colour lie in the box and around it, in box areas."""
        bins, reach = self._bins(frame, window), window.reach(xyxy)
        counts = np.array([np.bincount(bins[part], minlength=COLOUR_BINS) for part in (reach < 0.5, reach > 0.55)])
        return np.asarray(counts / max(counts[0].sum(), 1))

    def _mask_colours(self, frame: int, window: _Window, mask: Bools) -> Floats:
        return np.bincount(self._bins(frame, window)[mask], minlength=COLOUR_BINS) / max(int(mask.sum()), 1)

    def _bins(self, frame: int, window: _Window) -> np.ndarray:
        return colour_bins(cv2.cvtColor(window.patch(self._clip, frame), cv2.COLOR_RGB2YCrCb))

    def _evidence(self, kind: Foreground, frame: int, window: _Window, histograms: Floats) -> np.ndarray:
        """Bytes, high on the foreground and 0 outside the picture."""
        clip = self._clip
        if kind is Foreground.COLOURED:
            likelihood = (255 * histograms[0] / (histograms.sum(axis=0) + 2e-3)).astype(np.uint8)
            evidence = likelihood.take(self._bins(frame, window))
        else:
            patch = window.patch(clip, frame)
            if kind is Foreground.DARKER:
                difference = cv2.subtract(window.patch(clip, Background.LIGHT), patch)
            elif kind is Foreground.LIGHTER:
                difference = cv2.subtract(patch, window.patch(clip, Background.DARK))
            else:
                difference = cv2.absdiff(patch, window.patch(clip, Background.MEDIAN))
            evidence = cv2.cvtColor(difference, cv2.COLOR_RGB2GRAY)
        low, high = ((corner - window.corner) / window.pixel for corner in (0, complex(*clip.size_wh)))
        left, top, right, bottom = (max(round(edge), 0) for edge in (low.real, low.imag, high.real, high.imag))
        inside = np.zeros_like(evidence)
        inside[top:bottom, left:right] = cv2.GaussianBlur(evidence, (3, 3), 0)[top:bottom, left:right]
        return inside


class _Style:
    """How the person's boxes differ from the masks': by the blur that a threshold takes in, a margin and a shift."""

    def __init__(self, masks_xyxy: Floats, xyxy: Floats) -> None:
        wider = np.median(sizes(xyxy) - sizes(masks_xyxy)) * len(xyxy) / (len(xyxy) + 0.5)
        self._blur, self._margin, self._shift = float(np.clip(wider, -0.06 * sizes(xyxy).max(), 0)), 1.0, np.zeros(2)
        overlaps = iou(boxes := self.applied(masks_xyxy), xyxy)
        ratios = np.log(sizes(xyxy) / sizes(boxes)).mean(axis=1)[overlaps > 0.6]
        self.fit, self._margin = float(overlaps.mean()), math.exp(ratios.sum() / (len(ratios) + 0.5))
        # A shift is the person's style only as far as all keyframes share it. Else it is a tail that the mask lacks.
        shifts = (centres(xyxy) - centres(boxes)) / sizes(xyxy)
        self._shift = np.clip(0, shifts.min(axis=0), shifts.max(axis=0)) * (len(ratios) > 1)

    def applied(self, xyxy: Floats) -> Floats:
        size = np.maximum(sizes(xyxy) + self._blur, 1) * self._margin
        return around(centres(xyxy) + self._shift * size, size)


def _components(foreground: Bools) -> tuple[int, np.ndarray]:
    """Connected across gaps of two pixels. The background is 0."""
    count, labels = cv2.connectedComponents(cv2.dilate(foreground.view(np.uint8), np.ones((3, 3), np.uint8)))
    return count, labels * foreground


def _blobs_in(foreground: Bools, reach: Floats) -> Bools:
    """The components that fill a box, with whatever they have outside it."""
    count, labels = _components(foreground)
    inside = np.bincount(labels[reach < 0.55], minlength=count) * (np.arange(count) > 0)
    return np.asarray((inside > inside.max() / 4).take(labels))


def _continued(foreground: Bools, near: Floats, far: Floats, area: float, length: float) -> tuple[Bools, float]:
    """The target's mask, and the share of its component that is its own.

    `near` and `far` are the distances to its last mask and to the rest of the last foreground. Where two targets touch,
    each pixel goes to the one that was nearer. `area` and `length` are the target's usual ones, in these pixels.
    """
    count, labels = _components(foreground)
    members, near_each, far_each = labels[foreground], near[foreground], far[foreground]
    pixels = np.bincount(members, minlength=count) + 1e-6
    share, gap, taken = (
        np.bincount(members, each, count) / pixels
        for each in (near_each < far_each, near_each / length, far_each < 1.5)
    )
    larger = np.log(pixels / area)
    costs = np.where(larger > 0, np.minimum(larger, np.abs(np.log(pixels * share / area + 1e-3)) + 0.3), -larger)
    costs += 2 * gap * share + (1 - share) * (1 + 3 * taken * (larger < 0.35))
    if costs[best := int(costs.argmin())] > 2.5:
        return np.zeros_like(foreground), 0.0
    mask, merged = labels == best, larger[best] > 0.25 and share[best] < 0.8
    scraps = (share > 0.8) & (gap < 0.06) & (pixels > 0.08 * area) & (np.arange(count) != best)
    return (mask & (near < far) if merged else mask) | scraps.take(labels), float(share[best]) if merged else 1.0
