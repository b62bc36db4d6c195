"""Following any object by its picture: a discriminative correlation filter (DCF) on HOG and colour.

The filter is no larger than the target and is fitted to the whole search window, so the background around the target
teaches it what not to follow (BACF, Galoogahi et al. 2017). A colour histogram helps on targets that change shape
(Staple, Bertinetto et al. 2016). Points and sizes are complex numbers, which are far quicker than arrays of two.
"""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ml_backend.vision.dense.clip import Clip
from ml_backend.vision.dense.colours import COLOUR_BINS, colour_bins
from ml_backend.vision.following.hints import Step
from tracks.arrays import Floats, Ints
from tracks.boxes import centres, sizes


@dataclass(frozen=True)
class CorrelationParams:
    padding: float = 1.8
    """Box sizes added to the search window. More catches faster motion, and sees the target more coarsely."""
    smallest_window: float = 40.0
    """Pixels. A ball moves by several times its size."""
    peak_cells: float = 0.8
    """The width of the response that the filter is fitted to."""
    ridge: float = 0.05
    iterations: tuple[int, int] = (10, 3)
    """Of conjugate gradients, for the first fit and for each update."""
    update_seconds: float = 0.25
    """Between updates of the filter, each of which costs as much as three matches."""
    memory_seconds: float = 1.0
    nudge_seconds: float = 0.25
    """How long a keyframe that is off the filter's own match moves the boxes beside it."""
    keyframe_share: float = 0.4
    """Of the training samples. More drifts less, and loses a target that turns."""
    colour_share: float = 0.3
    """Of the response. More holds a target that changes shape, and jumps to others of its colour."""
    retry: float = 0.7
    """A match this much weaker than usual is also looked for where other guesses of the motion point."""
    hidden: float = 0.5
    """Under this share of the usual strength the target counts as hidden, and teaches nothing."""
    weakest: float = 0.2
    """The strength under which it always does."""
    found_again: float = 0.8
    """The share of the usual strength that a match far from the last needs, or after more than `brief_matches`."""
    brief_matches: int = 10
    zoom: float = 1.04
    """The step of the scale search. Larger follows a quick approach, and jitters."""
    zoom_every: int = 3
    """Matches between scale searches, which cost two more each."""


PARAMS = CorrelationParams()

GRID_CELLS, CELL_PIXELS, ORIENTATIONS = 24, 3, 8
_SIDE = GRID_CELLS * CELL_PIXELS
_AXIS = np.arange(GRID_CELLS, dtype=np.float32) - np.float32((GRID_CELLS - 1) / 2)
_PIXELS = np.arange(_SIDE, dtype=np.float32) - np.float32((_SIDE - 1) / 2)
_CELL_OF_PIXEL = (np.indices((_SIDE, _SIDE)) // CELL_PIXELS * [[[GRID_CELLS]], [[1]]]).sum(axis=0).ravel()
_CHANNEL_OF_ANGLE = np.arange(ORIENTATIONS + 1) % ORIENTATIONS * GRID_CELLS**2
_TAPER = np.sqrt(np.outer(*[np.hanning(GRID_CELLS + 2)[1:-1]] * 2)).astype(np.float32)
_NEARNESS = np.exp(-(_AXIS[:, None] ** 2 + _AXIS**2) / 200).astype(np.float32)
_COLOUR_SCALE = np.array([1 / 128, 1 / 32, 1 / 32], dtype=np.float32)[:, None, None]
_LAGS = np.abs(np.fft.fftfreq(GRID_CELLS, 1 / GRID_CELLS)).astype(np.float32)
_WAVES = [(-2j * np.pi * rates(GRID_CELLS)).astype(np.complex64) for rates in (np.fft.fftfreq, np.fft.rfftfreq)]
_DOWN, _ACROSS = (np.exp(np.outer(np.arange(GRID_CELLS), waves)).astype(np.complex64) for waves in _WAVES)
_BACK_DOWN = _DOWN.conj()
_MIRRORED = np.repeat([1, *[2] * (GRID_CELLS // 2 - 1), 1], 2)
_BACK_ACROSS = (_ACROSS.view(np.float32) * _MIRRORED / GRID_CELLS**2).T.astype(np.float32)


def window_pixel(size: complex) -> float:
    """The side of one pixel of the search window around a target of this size."""
    window = _window(size)
    return math.sqrt(window.real * window.imag) / _SIDE


class _View:
    """The search window around a box on one frame, as the spectrum of its features."""

    def __init__(self, clip: Clip, frame: int, centre: complex, size: complex) -> None:
        self.centre, self.cell = centre, _window(size) / GRID_CELLS
        self.extent = complex(size.real / self.cell.real, size.imag / self.cell.imag)
        """The box's size in cells."""
        low, high = (centre + side * self.cell * (_SIDE + 2) / CELL_PIXELS for side in (-0.5, 0.5))
        patch = clip.patch(frame, (low.real, low.imag, high.real, high.imag), (_SIDE + 2, _SIDE + 2))
        ycrcb = cv2.cvtColor(patch, cv2.COLOR_RGB2YCrCb)
        grey, self._colours = ycrcb[..., 0].astype(np.float32), ycrcb[1:-1, 1:-1]
        lengths, angles = cv2.cartToPolar(grey[1:-1, 2:] - grey[1:-1, :-2], grey[2:, 1:-1] - grey[:-2, 1:-1])
        slots = _CHANNEL_OF_ANGLE.take((angles.ravel() * (ORIENTATIONS / math.tau) + 0.5).astype(np.intp))
        features = np.empty((ORIENTATIONS + 3, GRID_CELLS, GRID_CELLS), dtype=np.float32)
        hog = features[:ORIENTATIONS]
        hog.reshape(-1)[:] = np.bincount(slots + _CELL_OF_PIXEL, lengths.ravel(), hog.size)
        hog /= cv2.blur(hog.sum(axis=0), (3, 3)) + 4 * CELL_PIXELS**2
        means = cv2.resize(self._colours, (GRID_CELLS, GRID_CELLS), interpolation=cv2.INTER_AREA)
        features[ORIENTATIONS:] = means.transpose(2, 0, 1) * _COLOUR_SCALE
        features -= features.sum(axis=(1, 2), keepdims=True) / GRID_CELLS**2
        self.spectrum = _fourier(features * _TAPER)

    def point(self, cells: complex) -> complex:
        return self.centre + complex(cells.real * self.cell.real, cells.imag * self.cell.imag)

    def equations(self, offset: complex) -> np.ndarray:
        """(C + 1, C, ...) at each frequency, the normal equations for a target this many cells from the middle."""
        down, across = (
            np.exp(waves * (waves * (PARAMS.peak_cells**2 / 2) + (shift + (GRID_CELLS - 1) / 2)))
            for waves, shift in zip(_WAVES, (offset.imag, offset.real), strict=True)
        )
        peak = down[:, None] * (across * (math.tau * PARAMS.peak_cells**2))
        return np.asarray(np.concatenate([self.spectrum, peak[None]])[:, None] * self.spectrum.conj())

    def histograms(self, offset: complex) -> Floats:
        """(2, bins) the colours of the target and of its surroundings."""
        down = np.abs(_PIXELS / CELL_PIXELS - offset.imag) / self.extent.imag
        reach = np.maximum(down[:, None], np.abs(_PIXELS / CELL_PIXELS - offset.real) / self.extent.real)
        bins = colour_bins(self._colours)
        counts = np.array([np.bincount(bins[part], minlength=COLOUR_BINS) for part in (reach < 0.4, reach > 0.55)])
        return np.asarray(counts / (counts.sum(axis=1, keepdims=True) + 1), dtype=np.float32)

    def colour_response(self, likelihood: Floats) -> Floats:
        box = [max(round(side * CELL_PIXELS * 0.8), 1) | 1 for side in (self.extent.real, self.extent.imag)]
        means = cv2.blur(likelihood.take(colour_bins(self._colours)), box)[1::CELL_PIXELS, 1::CELL_PIXELS]
        return np.asarray(means - means.mean())


class _Match(NamedTuple):
    strength: float
    """About 1 on a picture that the filter was fitted to, and under 0.2 on something else."""
    view: _View
    offset: complex
    """Cells from the middle of the view to the target."""

    @property
    def centre(self) -> complex:
        return self.view.point(self.offset)


class CorrelationTracker:
    """Knows the target from the keyframes on which it shows."""

    def __init__(self, clip: Clip, frames: Ints, xyxy: Floats) -> None:
        self._clip, self._frames = clip, frames
        self._views = _views(clip, frames, xyxy)
        self._equations = np.mean([view.equations(0j) for view in self._views], axis=0)
        self._histograms = np.mean([view.histograms(0j) for view in self._views], axis=0)

    def misplacements(self) -> Floats:
        """(K, 2) pixels from each keyframe to where the other keyframes would put it."""
        moves, count = [], len(self._views)
        for view in self._views:
            others = _Filter((self._equations * count - view.equations(0j)) / (count - 1), self._histograms, view)
            moves.append(others.match(view, _NEARNESS**6).centre - view.centre)
        return np.column_stack([np.real(moves), np.imag(moves)])

    def likeness(self, frames: Ints, xyxy: Floats) -> float:
        """The median strength with which the keyframes alone match these boxes. It is high for a rigid target."""
        model = _Filter(self._equations, self._histograms, self._views[0])
        return float(np.median([model.response(view).max() for view in _views(self._clip, frames, xyxy)]))

    def walk(self, frames: list[int], centre: complex, size: complex, resizing: bool) -> Iterator[Step]:
        """The target on each of these frames but the first, where its box is given. If it is hidden there, the walk
        waits for a strong match."""
        clip, seconds = self._clip, self._clip.seconds(np.array(frames)).tolist()
        view = _View(clip, frames[0], centre, size)
        in_view = frames[0] in self._frames
        model = _Filter(self._equations, self._histograms, view, adopt=in_view)
        # The person has put this box a little off where the other keyframes would, and means it for a while.
        nudge = (centre - model.match(view, _NEARNESS**6).centre) * in_view
        centre, velocity, usual, unseen, updated = centre - nudge, 0j, 0.6, int(not in_view), seconds[0]
        for number, frame in enumerate(frames[1:], 1):
            passed, carried = abs(seconds[number] - seconds[number - 1]), clip.carry(frames[number - 1], frame, centre)
            expected = carried + velocity * passed
            match = self._search(model, frame, size, (expected, centre, carried), usual, unseen)
            if not (in_view := in_view or match.strength > usual):
                centre, unseen = expected, unseen + 1
                yield Step(centre, size, 0.0, False)
                continue
            searching = unseen >= PARAMS.brief_matches
            needed = PARAMS.found_again if searching else PARAMS.hidden
            if seen := match.strength >= max(needed * usual, PARAMS.weakest):
                velocity += 0.6 * ((match.centre - carried) / passed - velocity) * (not unseen)
                centre, unseen = match.centre, 0
                if resizing and number % PARAMS.zoom_every == 0:
                    size *= self._growth(model, frame, centre, size, match.strength)
                if (waited := abs(seconds[number] - updated)) >= PARAMS.update_seconds:
                    model.update(match, min(waited, 2 * PARAMS.update_seconds) * min(match.strength / usual, 1))
                    updated = seconds[number]
            else:
                centre, velocity, unseen = (match.centre + expected) / 2, 0.8 * velocity, unseen + 1
            if seen or not searching:  # Else a long search would end by taking anything for the target.
                usual -= math.expm1(-passed / (1 if seen else 3)) * (match.strength - usual)
            fading = math.exp(-abs(seconds[number] - seconds[0]) / PARAMS.nudge_seconds)
            yield Step(centre + nudge * fading, size, match.strength, seen)

    def _search(
        self, model: "_Filter", frame: int, size: complex, guesses: tuple[complex, ...], usual: float, unseen: int
    ) -> _Match:
        """At the first guess; if that is weak, at the others; and for a hidden target, along a widening spiral."""

        def at(point: complex) -> _Match:
            return model.match(_View(self._clip, frame, point, size))

        first = best = at(guesses[0])
        if first.strength < PARAMS.retry * usual:
            tried = [guesses[0]]
            for point in (*guesses[1:], first.centre):
                if min(abs(point - each) for each in tried) > abs(first.view.cell):
                    tried.append(point)
                    best = max(best, at(point), key=_strength)
        if best.strength < PARAMS.hidden * usual:
            turns = range(4 * unseen, 4 * unseen + 4)
            spiral = (cmath.rect(7 * math.sqrt(max(turn % 48 / 4, 1)), 2.4 * turn) for turn in turns)
            far = max((at(first.view.point(cells)) for cells in spiral), key=_strength)
            if far.strength > 0.8 * best.strength and (far := at(far.centre)).strength > PARAMS.found_again * usual:
                return far
        return best

    def _growth(self, model: "_Filter", frame: int, centre: complex, size: complex, strength: float) -> float:
        middle = slice(GRID_CELLS // 2 - 1, GRID_CELLS // 2 + 1)
        smaller, larger = (
            float(model.response(_View(self._clip, frame, centre, size * zoom))[middle, middle].mean())
            for zoom in (1 / PARAMS.zoom, PARAMS.zoom)
        )
        return float(PARAMS.zoom ** min(max(15 * (larger - smaller) / strength, -0.75), 0.75))


class _Filter:
    """The model of one walk: fitted to the keyframes and to a running mean of what the walk has seen."""

    def __init__(self, equations: np.ndarray, histograms: Floats, view: _View, adopt: bool = False) -> None:
        """With `adopt`, the view shows the target, and is the first that the walk has seen."""
        self._keyframes = equations, histograms
        self._equations = view.equations(0j) if adopt else equations.copy()
        self._histograms = (histograms + view.histograms(0j)) / 2 if adopt else histograms.copy()
        self._weights = np.zeros((len(view.spectrum), GRID_CELLS, GRID_CELLS), dtype=np.float32)
        self._fit(view.extent, PARAMS.iterations[0])

    def response(self, view: _View) -> Floats:
        return _inverse((self._spectrum * view.spectrum).sum(axis=0))

    def match(self, view: _View, nearness: Floats = _NEARNESS) -> _Match:
        response = self.response(view) + PARAMS.colour_share * view.colour_response(self._likelihood)
        strength, offset = _peak(response * nearness)
        return _Match(strength, view, offset)

    def update(self, match: _Match, seconds: float) -> None:
        rate = -math.expm1(-seconds / PARAMS.memory_seconds)
        self._equations += rate * (match.view.equations(match.offset) - self._equations)
        self._histograms += rate / 2 * (match.view.histograms(match.offset) - self._histograms)
        self._fit(match.view.extent, PARAMS.iterations[1])

    def _fit(self, extent: complex, iterations: int) -> None:
        """Ridge regression over the box's cells, by preconditioned conjugate gradients from the last weights."""
        equations, histograms = (
            seen + PARAMS.keyframe_share * (drawn - seen)
            for seen, drawn in zip((self._equations, self._histograms), self._keyframes, strict=True)
        )
        self._likelihood = (histograms[0] + 1e-4) / (histograms.sum(axis=0) + 3e-4)
        down, across = (np.clip(max(side / 2, 1.5) + 0.5 - _LAGS, 0, 1) for side in (extent.imag, extent.real))
        support = down[:, None] * across
        power = np.einsum("iijk->ijk", equations[:-1]).real
        ridge = PARAMS.ridge * power.mean() + 1e-6
        conditioner = 1 / (power + 0.3 * power.mean(axis=0) + 5 * ridge)
        inside, penalty = support > 0, ridge / np.maximum(support, 0.05) ** 2

        def product(vector: Floats) -> Floats:
            return (_inverse((equations[:-1] * _fourier(vector)[:, None]).sum(axis=0)) + penalty * vector) * inside

        weights = self._weights * inside
        residual = _inverse(equations[-1]) * inside - product(weights)
        direction, last = np.zeros_like(weights), 1.0
        for _ in range(iterations):
            step = _inverse(_fourier(residual) * conditioner) * inside
            size = float(np.vdot(residual, step))
            direction = step + size / last * direction
            pushed = product(direction)
            length = size / (float(np.vdot(direction, pushed)) + 1e-20)
            weights, residual, last = weights + length * direction, residual - length * pushed, size + 1e-20
        self._weights, self._spectrum = weights, _fourier(weights)


def _views(clip: Clip, frames: Ints, xyxy: Floats) -> list[_View]:
    boxes = zip(frames.tolist(), (centres(xyxy) @ [1, 1j]).tolist(), (sizes(xyxy) @ [1, 1j]).tolist(), strict=True)
    return [_View(clip, *box) for box in boxes]


def _strength(match: _Match) -> float:
    return match.strength


def _window(size: complex) -> complex:
    padding = PARAMS.padding * math.sqrt(size.real * size.imag)
    return complex(max(size.real + padding, PARAMS.smallest_window), max(size.imag + padding, PARAMS.smallest_window))


def _fourier(features: Floats) -> np.ndarray:
    """`rfft2` as two products of matrices, which at this size take a third of its time."""
    return np.asarray(_DOWN @ (features @ _ACROSS.view(np.float32)).view(np.complex64))


def _inverse(spectrum: np.ndarray) -> Floats:
    return np.asarray((_BACK_DOWN @ spectrum).view(np.float32) @ _BACK_ACROSS)


def _peak(response: Floats) -> tuple[float, complex]:
    """The highest value, and how many cells from the middle a parabola through its neighbours puts it."""
    _, strength, _, (column, row) = cv2.minMaxLoc(response[1:-1, 1:-1])
    if strength < 0.01:
        return 0.0, 0j
    across, down = response[row + 1, column : column + 3], response[row : row + 3, column + 1]
    x, y = (
        float(_AXIS[index + 1]) + min(max((after - before) / max(4 * top - 2 * (before + after), 1e-9), -0.6), 0.6)
        for index, (before, top, after) in ((column, across.tolist()), (row, down.tolist()))
    )
    return strength, complex(x, y)
