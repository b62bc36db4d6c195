"""Camera motion compensation: a video's detections in scene coordinates, in which the background stands still."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ml_backend.vision.analysis import Analysis
from ml_backend.vision.scan import occlusion_ratios
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import around, centres, iou, sizes


@dataclass(frozen=True)
class CompensationParams:
    decay_seconds: float = 2.0
    """Zoom and rotation are compensated only over this long. Summed for ever, a camera that drives forward would shrink
    the scene to a point."""
    follow_margin: float = 1.15
    """The camera follows its targets where, over about `follow_seconds`, IoU is this much higher uncompensated."""
    follow_seconds: float = 1.0


@dataclass(frozen=True, eq=False)
class CameraPath:
    """A similarity transform for each sample, in complex numbers: scene = origin + scale * picture."""

    times: Floats
    origin: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, analysis: Analysis, params: CompensationParams) -> Self:
        times = analysis.video.times[analysis.frames]
        middle = complex(*analysis.video.size_wh) / 2
        origin, scale = [0j], [1 + 0j]
        for zoom, shift, seconds in zip(*_steps_to_compensate(analysis, params), np.diff(times), strict=True):
            middle_in_scene = origin[-1] + scale[-1] * (middle - shift) / zoom
            scale.append((scale[-1] / zoom) ** np.exp(-seconds / params.decay_seconds))
            origin.append(middle_in_scene - scale[-1] * middle)
        return cls(times, np.array(origin), np.array(scale))

    def to_scene(self, xyxy: Floats, times: Floats) -> Floats:
        return _transformed(xyxy, *self._at(times))

    def to_picture(self, xyxy: Floats, times: Floats) -> Floats:
        origin, scale = self._at(times)
        return _transformed(xyxy, -origin / scale, 1 / scale)

    def _at(self, times: Floats) -> tuple[np.ndarray, np.ndarray]:
        return np.interp(times, self.times, self.origin), np.interp(times, self.times, self.scale)


def _steps_to_compensate(analysis: Analysis, params: CompensationParams) -> tuple[np.ndarray, np.ndarray]:
    """The camera's zoom and shift into each sample but the first. While it follows its targets they are steadier in
    the picture than against the background, and there it counts as still."""
    zoom, shift = analysis.zooms_and_shifts(slice(1, None))
    sure = analysis.detections.scores >= 0.3
    boxes = np.split(
        analysis.detections.xyxy[sure], np.searchsorted(analysis.samples[sure], np.arange(1, len(zoom) + 1))
    )
    fits = np.zeros((len(zoom), 2))
    for index, (before, after) in enumerate(pairwise(boxes)):
        guesses = np.stack([before, _transformed(before, shift[[index]], zoom[[index]])])
        fits[index] = iou(guesses[:, :, None], after).max(axis=2, initial=0).sum(axis=1)
    if len(zoom):
        seconds = analysis.covered.sum() / analysis.video.fps / len(analysis.frames)
        plain, compensated = gaussian_filter1d(fits, params.follow_seconds / seconds, axis=0).T
        following = plain > params.follow_margin * compensated
        zoom[following], shift[following] = 1, 0
    return zoom, shift


def _transformed(xyxy: Floats, origin: np.ndarray, scale: np.ndarray) -> Floats:
    points = origin + scale * (centres(xyxy) @ [1, 1j])
    return around(np.column_stack([points.real, points.imag]), sizes(xyxy) * np.abs(scale)[:, None])


@dataclass(frozen=True, eq=False)
class Scene:
    """Parallel arrays with a row per detection, in order of time."""

    camera: CameraPath
    samples: Ints
    times: Floats
    shots: Ints
    xyxy: Floats
    """(N, 4), in scene coordinates."""
    clipped: Bools
    """(N, 4) which edges lie on the picture's border, and so may not be the target's."""
    scores: Floats
    classes: Ints
    occlusion: Floats
    """The share of the box under a more confident one."""
    step: float
    """The usual seconds between samples."""

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        camera = CameraPath.of(analysis, CompensationParams())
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
            occlusion=np.concatenate([occlusion_ratios(found[np.arange(a, b)]) for a, b in pairwise(bounds)]),
            step=float(np.diff(camera.times).mean()) if len(camera.times) > 1 else 1 / analysis.video.fps,
        )

    def enough(self, score_sums: Floats, least: float) -> Bools:
        """Whether detections with these summed scores are `least` score-seconds of evidence, or the like share of a
        clip too short to give that."""
        return score_sums >= min(least / self.step, len(self.camera.times) / 3)
