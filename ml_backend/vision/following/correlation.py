"""Following any object by its picture: a correlation filter on edges and colour, led by the flow."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ml_backend.vision.dense.clip import Clip
from tracks.arrays import Floats, Ints
from tracks.boxes import centres, sizes

_GRID = 20
"""Cells on a side of the window in which the target is looked for."""
_CELL = 3
_DIRECTIONS = 8
_PADDING = 1.5
_SMALLEST_WINDOW = 36.0
"""Pixels. A ball moves by several times its size."""
_PEAK_CELLS = 1.0
_RIDGE = 0.06
_LESSON_SECONDS, _MEMORY_SECONDS = 0.25, 1.0
"""How often the adapting filter learns, and how long it remembers."""
_DRAWN_SHARE = 0.5
"""How much the keyframes' filter counts against the one that adapts. More drifts less, and loses a turning target."""
_RETRY = 0.8
"""A match this much weaker than the last ones is also looked for where the other guess of the motion points."""
_ZOOM = 1.05

_SIDE = _GRID * _CELL
_AXIS = np.arange(_GRID, dtype=np.float32) - np.float32((_GRID - 1) / 2)
_CELLS = (np.indices((_SIDE, _SIDE)) // _CELL * [[[_GRID]], [[1]]]).sum(axis=0).ravel()
_BINS = np.arange(_DIRECTIONS + 1) % _DIRECTIONS * _GRID**2
_TAPER = np.sqrt(np.outer(*[np.hanning(_GRID + 2)[1:-1]] * 2)).astype(np.float32)
_NEARNESS = np.exp(-(_AXIS[:, None] ** 2 + _AXIS**2) / 128).astype(np.float32)
_COLOUR_SCALE = np.array([1 / 128, 1 / 32, 1 / 32], dtype=np.float32)[:, None, None]
_WAVES = [(-2j * np.pi * rates(_GRID)).astype(np.complex64) for rates in (np.fft.fftfreq, np.fft.rfftfreq)]
_DOWN, _ACROSS = (np.exp(np.outer(np.arange(_GRID), waves).astype(complex)).astype(np.complex64) for waves in _WAVES)
_BACK_DOWN = _DOWN.conj()
_BACK_ACROSS = (_ACROSS.view(np.float32) * np.repeat([1, *[2] * (_GRID // 2 - 1), 1], 2) / _GRID**2).T.astype(
    np.float32
)


class Match(NamedTuple):
    strength: float
    """About 1 on a keyframe's own picture, and under 0.2 on something else."""
    centre: complex
    size: complex
    features: Floats
    offset: complex
    """Cells from the middle of the features to the target."""


class Step(NamedTuple):
    centre: complex
    size: complex
    strength: float


class Follower:
    """Knows the target from keyframes. Points and sizes are complex numbers, which are far quicker than arrays."""

    def __init__(self, clip: Clip, frames: Ints, xyxy: Floats) -> None:
        self._clip = clip
        self._sizes = sizes(xyxy) @ [1, 1j]
        views = zip(frames.tolist(), (centres(xyxy) @ [1, 1j]).tolist(), self._sizes.tolist(), strict=True)
        spectra = np.array([_spectrum(self._features(*view), 0j, view[2]) for view in views]).transpose(2, 3, 0, 1)
        # The ridge regression is solved exactly at each frequency, so that one filter answers to all the keyframes.
        # The usual shortcut, a mean of filters, needs half as many keyframes again on a target that turns.
        adjoint = spectra.conj().swapaxes(2, 3)
        gram = spectra @ adjoint
        ridge = _RIDGE * np.einsum("ijkk", gram).real.mean() / len(frames) + 1e-6
        self._inverse = np.linalg.inv(gram + ridge * np.eye(len(frames), dtype=np.float32))
        self._duals = self._inverse.sum(axis=3) * _peak(0j)[..., None]
        self._filter = np.ascontiguousarray((adjoint @ self._duals[..., None])[..., 0].transpose(2, 0, 1))

    def misplacements(self) -> Floats:
        """(K, 2) pixels from each keyframe to where the other keyframes would put it."""
        left_out = _peak(0j)[..., None] - self._duals / np.einsum("ijkk->ijk", self._inverse)
        responses = _inverse(left_out.transpose(2, 0, 1)) * _NEARNESS**4
        moves = [_to_pixels(_summit(r)[1], _window(size)) for r, size in zip(responses, self._sizes, strict=True)]
        return np.array([(move.real, move.imag) for move in moves])

    def walk(self, frames: range, centre: complex, size_at: list[complex], stride: int, zoom: bool) -> Iterator[Step]:
        """The target on each of these frames but the first, where it is at `centre`.

        The filter is asked on every `stride`th frame, and the flow fills in. With `zoom` the sizes are only a start.
        """
        match = Match(1, centre, size_at[0], self._features(frames[0], centre, size_at[0]), 0j)
        numerator, energy = _learn(match)
        lesson = stride * max(round(_LESSON_SECONDS * self._clip.fps / stride), 1)
        rate = 1 - math.exp(-lesson / self._clip.fps / _MEMORY_SECONDS)
        velocity, flow_leads, usual, scale = 0j, True, 0.6, 1.0
        seconds = self._clip.seconds(frames).tolist()
        for start in range(0, len(frames) - 1, stride):
            count = min(stride, len(frames) - 1 - start)
            frame, size = frames[start + count], size_at[start + count] * scale
            flowed = [centre]
            for at in frames[start : start + count]:
                flowed.append(flowed[-1] + self._clip.shift(at, frames.step, flowed[-1], size.real, size.imag))
            elapsed = [second - seconds[start] for second in seconds[start : start + count + 1]]
            coasted = [centre + velocity * passed for passed in elapsed]

            if start % lesson == 0:
                for known, new in zip((numerator, energy), _learn(match), strict=True):
                    known += rate * (new - known)
                adapted = numerator * ((1 - _DRAWN_SHARE) / (energy + (0.01 / energy.size * energy.sum() + 1e-6)))
                both = adapted + _DRAWN_SHARE * self._filter

            # The flow follows the background around a thin or fast target, so the guess that was right last leads.
            cell = abs(_window(size)) / _GRID / math.sqrt(2)
            first, second = (flowed[-1], coasted[-1]) if flow_leads else (coasted[-1], flowed[-1])
            match = self._match(both, frame, first, size)
            others = [(second, size)] if match.strength < _RETRY * usual and abs(first - second) > 1.5 * cell else []
            if zoom and start // stride % 4 == 3:
                others += [(first, size * _ZOOM), (first, size / _ZOOM)]
            match = max([match, *(self._match(both, frame, *other) for other in others)], key=lambda m: m.strength)
            scale *= (abs(match.size) / abs(size)) ** 0.6

            flow_leads = abs(match.centre - flowed[-1]) <= max(cell, abs(match.centre - coasted[-1]))
            path = flowed if flow_leads else coasted
            for passed in range(1, count + 1):
                point = path[passed] + (match.centre - path[-1]) * elapsed[passed] / elapsed[-1]
                yield Step(point, size_at[start + passed] * scale, match.strength)
            velocity += ((match.centre - centre) / elapsed[-1] - velocity) / 2
            centre, usual = match.centre, usual + 0.3 * (match.strength - usual)

    def likeness(self, frame: int, centre: complex, size: complex) -> float:
        """The strength of a match with the keyframes alone, which a walk that has settled on the background lacks."""
        match = self._match(self._filter, frame, centre, size)
        return match.strength if abs(match.offset) < 2 else 0.0

    def _match(self, kernel: np.ndarray, frame: int, centre: complex, size: complex) -> Match:
        features = self._features(frame, centre, size)
        response = _inverse((kernel * _fourier(features * _TAPER)).sum(axis=0))
        strength, offset = _summit(response * _NEARNESS)
        return Match(strength, centre + _to_pixels(offset, _window(size)), size, features, offset)

    def _features(self, frame: int, centre: complex, size: complex) -> Floats:
        """(C, grid, grid): how strong the edges of each direction are in each cell, and its colour."""
        window = _window(size)
        pixel = window / _SIDE
        corner = centre - (window + pixel) / 2 - (0.5 + 0.5j)
        matrix = np.array([[pixel.real, 0, corner.real], [0, pixel.imag, corner.imag]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        patch = cv2.warpAffine(self._clip.picture(frame), matrix, (_SIDE + 2,) * 2, None, flags, cv2.BORDER_REPLICATE)
        patch = cv2.cvtColor(patch, cv2.COLOR_RGB2YCrCb)
        grey = patch[..., 0].astype(np.float32)
        lengths, angles = cv2.cartToPolar(grey[1:-1, 2:] - grey[1:-1, :-2], grey[2:, 1:-1] - grey[:-2, 1:-1])
        slots = _BINS.take((angles.ravel() * (_DIRECTIONS / math.tau) + 0.5).astype(np.intp)) + _CELLS
        features = np.empty((_DIRECTIONS + 3, _GRID, _GRID), dtype=np.float32)
        edges = features[:_DIRECTIONS]
        edges.reshape(-1)[:] = np.bincount(slots, lengths.ravel(), edges.size)
        edges /= cv2.blur(edges.sum(axis=0), (3, 3)) + 4 * _CELL**2
        colours = cv2.resize(patch[1:-1, 1:-1], (_GRID, _GRID), interpolation=cv2.INTER_AREA).transpose(2, 0, 1)
        features[_DIRECTIONS:] = colours * _COLOUR_SCALE
        features -= features.sum(axis=(1, 2), keepdims=True) / _GRID**2
        return features


def _fourier(features: Floats) -> np.ndarray:
    """`rfft2` as two products of matrices, which at this size take a third of its time."""
    return np.asarray(_DOWN @ (features @ _ACROSS.view(np.float32)).view(np.complex64))


def _inverse(spectrum: np.ndarray) -> Floats:
    return np.asarray((_BACK_DOWN @ spectrum).view(np.float32) @ _BACK_ACROSS)


def _window(size: complex) -> complex:
    padding = _PADDING * math.sqrt(size.real * size.imag)
    return complex(max(size.real + padding, _SMALLEST_WINDOW), max(size.imag + padding, _SMALLEST_WINDOW))


def _to_pixels(cells: complex, window: complex) -> complex:
    return complex(cells.real * window.real, cells.imag * window.imag) / _GRID


def _spectrum(features: Floats, offset: complex, size: complex) -> np.ndarray:
    """Of the features around the target only, so that little of the background is learnt."""
    window = _window(size)
    down, across = (
        np.exp(-2 * ((_AXIS - shift) / max(share * _GRID, 2.5)) ** 2)
        for shift, share in ((offset.imag, size.imag / window.imag), (offset.real, size.real / window.real))
    )
    return _fourier(features * (down[:, None] * across))


def _peak(offset: complex) -> np.ndarray:
    """The spectrum of the response that a target this far from the middle should give."""
    down, across = (
        np.exp(waves * (waves * (_PEAK_CELLS**2 / 2) + (shift + (_GRID - 1) / 2)))
        for waves, shift in zip(_WAVES, (offset.imag, offset.real), strict=True)
    )
    return np.asarray(down[:, None] * (across * (math.tau * _PEAK_CELLS**2)))


def _learn(match: Match) -> tuple[np.ndarray, np.ndarray]:
    """The numerator and denominator of the filter for one picture."""
    spectrum = _spectrum(match.features, match.offset, match.size)
    conjugate = spectrum.conj()
    return _peak(match.offset) * conjugate, (spectrum * conjugate).real.sum(axis=0)


def _summit(response: Floats) -> tuple[float, complex]:
    """The highest value, and how many cells from the middle it lies."""
    _, strength, _, (column, row) = cv2.minMaxLoc(response[1:-1, 1:-1])
    if strength < 0.01:
        return 0.0, 0j
    across, down = response[row + 1, column : column + 3], response[row : row + 3, column + 1]
    x, y = (
        index + 1 - (_GRID - 1) / 2 + min(max((after - before) / max(4 * top - 2 * (before + after), 1e-9), -0.6), 0.6)
        for index, (before, top, after) in ((column, across.tolist()), (row, down.tolist()))
    )
    return strength, complex(x, y)
