"""A video's detections with the camera's motion taken out."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ml_backend.vision.analysis import Analysis
from ml_backend.vision.scan import hidden_shares
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import around, centres, iou, sizes

_FORGET_SECONDS = 2.0
"""Zoom and turn are taken out only over this long. Summed for ever, a camera that drives forward would shrink the
scene to a point."""
_FOLLOW_SECONDS = 1.0
_FOLLOW_MARGIN = 1.15
"""The camera follows its targets where, over about that long, their boxes overlap this much better left in place."""


@dataclass(frozen=True, eq=False)
class Camera:
    """Carries boxes between the picture and the scene. Points are complex numbers: scene = origin + turn x picture."""

    times: Floats
    origin: np.ndarray
    turn: np.ndarray

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        times = analysis.video.times[analysis.frames]
        middle = complex(*analysis.video.size_wh) / 2
        origin, turn = [0j], [1 + 0j]
        for zoom, shift, seconds in zip(*_helpful_steps(analysis), np.diff(times), strict=True):
            middle_in_scene = origin[-1] + turn[-1] * (middle - shift) / zoom
            turn.append((turn[-1] / zoom) ** np.exp(-seconds / _FORGET_SECONDS))
            origin.append(middle_in_scene - turn[-1] * middle)
        return cls(times, np.array(origin), np.array(turn))

    def to_scene(self, xyxy: Floats, times: Floats) -> Floats:
        return _moved(xyxy, *self._at(times))

    def to_picture(self, xyxy: Floats, times: Floats) -> Floats:
        origin, turn = self._at(times)
        return _moved(xyxy, -origin / turn, 1 / turn)

    def _at(self, times: Floats) -> tuple[np.ndarray, np.ndarray]:
        return np.interp(times, self.times, self.origin), np.interp(times, self.times, self.turn)


def _helpful_steps(analysis: Analysis) -> tuple[np.ndarray, np.ndarray]:
    """The camera's zoom and shift into each sample but the first. While it follows its targets they are steadier in
    the picture than against the background, and there it counts as still."""
    zoom, shift = analysis.zooms_and_shifts(slice(1, None))
    sure = analysis.detections.scores >= 0.3
    boxes = np.split(
        analysis.detections.xyxy[sure], np.searchsorted(analysis.samples[sure], np.arange(1, len(zoom) + 1))
    )
    fits = np.zeros((len(zoom), 2))
    for index, (before, after) in enumerate(pairwise(boxes)):
        guesses = np.stack([before, _moved(before, shift[[index]], zoom[[index]])])
        fits[index] = iou(guesses[:, :, None], after).max(axis=2, initial=0).sum(axis=1)
    if len(zoom):
        seconds = analysis.covered.sum() / analysis.video.fps / len(analysis.frames)
        plain, compensated = gaussian_filter1d(fits, _FOLLOW_SECONDS / seconds, axis=0).T
        following = plain > _FOLLOW_MARGIN * compensated
        zoom[following], shift[following] = 1, 0
    return zoom, shift


def _moved(xyxy: Floats, origin: np.ndarray, turn: np.ndarray) -> Floats:
    points = origin + turn * (centres(xyxy) @ [1, 1j])
    return around(np.column_stack([points.real, points.imag]), sizes(xyxy) * np.abs(turn)[:, None])


@dataclass(frozen=True, eq=False)
class Scene:
    """Parallel arrays with a row per detection, in order of time."""

    camera: Camera
    samples: Ints
    times: Floats
    shots: Ints
    xyxy: Floats
    """(N, 4), in the scene."""
    clipped: Bools
    """(N, 4) which edges lie on the picture's border, and so may not be the target's."""
    scores: Floats
    classes: Ints
    hidden: Floats
    """The share of the box under a more confident one."""
    step: float
    """The usual seconds between samples."""

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        camera = Camera.of(analysis)
        found, times = analysis.detections, camera.times[analysis.samples]
        size = np.array(analysis.video.size_wh)
        margin = 0.005 * size.max()
        bounds = np.searchsorted(analysis.samples, np.arange(len(analysis.frames) + 1))
        return cls(
            camera=camera,
            samples=analysis.samples,
            times=times,
            shots=np.cumsum(analysis.cuts, dtype=np.int64)[analysis.samples],
            xyxy=camera.to_scene(found.xyxy, times),
            clipped=np.hstack([found.xyxy[:, :2] < margin, found.xyxy[:, 2:] > size - margin]),
            scores=found.scores,
            classes=found.classes,
            hidden=np.concatenate([hidden_shares(found[np.arange(a, b)]) for a, b in pairwise(bounds)]),
            step=float(np.diff(camera.times).mean()) if len(camera.times) > 1 else 1 / analysis.video.fps,
        )

    def enough(self, score_sums: Floats, least: float) -> Bools:
        """Whether detections with these summed scores are `least` score-seconds of evidence, or the like share of a
        clip too short to give that."""
        return score_sums >= min(least / self.step, len(self.camera.times) / 3)
