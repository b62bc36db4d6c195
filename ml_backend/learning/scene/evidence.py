"""What a classifier is told of each candidate: the detector's descriptor, and what lies around it in space and time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logit

from ml_backend.vision.analysis import Analysis
from ml_backend.vision.tracking.scene import Scene
from ml_backend.vision.tracking.tracklets import pairs_within
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import areas, centres, intersections, iou, sizes

_REACH = 3
"""Samples before and after."""
_SAME_PLACE = 0.5
_SURE = 1e-4
_FAINT = 0.01


@dataclass(frozen=True, eq=False)
class Evidence:
    """Parallel arrays with a row per detection. Nothing here depends on where in the picture it is, so one model can
    serve several cameras."""

    logits: Floats
    descriptors: Floats
    context: Floats
    pulls: Floats
    """(N, 4, steps) how far the boxes before and after would move each edge, in widths and heights."""
    clipped: Bools
    rivals: tuple[Ints, Ints]
    """The pairs of rows, both ways round, that claim one place."""

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        found, scene = analysis.detections, Scene.of(analysis)
        logits = logit(np.clip(found.scores, _SURE, 1 - _SURE))
        descriptors = np.empty((len(found), 0)) if found.descriptors is None else found.descriptors
        crowding, rivals = _crowding(scene)
        shape = np.log(np.maximum(sizes(found.xyxy), 1))
        aspect = shape[:, 0] - shape[:, 1]
        support, pulls = zip(*(_neighbours(scene, step + 1) for step in range(_REACH)), strict=True)
        context = np.column_stack([logits, aspect, scene.clipped.any(axis=1), crowding, *support])
        return cls(logits, descriptors, context.astype(np.float32), np.stack(pulls, axis=2), scene.clipped, rivals)

    def features(self, rows: Ints) -> Floats:
        """(N, D): a constant, the context, the descriptor."""
        return np.column_stack([np.ones(len(rows)), self.context[rows], self.descriptors[rows]])


def _crowding(scene: Scene) -> tuple[Floats, tuple[Ints, Ints]]:
    """How far more confident boxes overlap, cover or lie within each, and how strongly a weaker one contests it."""
    columns, rivals = np.zeros((len(scene.times), 5)), []
    for i, j in pairs_within(scene.times, scene.times, 0, 0):
        own, other, weaker = scene.xyxy[i], scene.xyxy[j], scene.scores[i] < scene.scores[j]
        overlap, shared = iou(own, other) * (i != j), intersections(own, other)
        under = np.column_stack([overlap, overlap > 0.45, shared / areas(own), shared / areas(other)])
        contest = overlap * ~weaker * scene.scores[j] / scene.scores[i]
        np.maximum.at(columns, i, np.column_stack([under * weaker[:, None], contest]))
        rivals.append(np.stack([i, j])[:, overlap > _SAME_PLACE])
    first, second = np.hstack(rivals)
    return columns, (first, second)


def _neighbours(scene: Scene, step: int) -> tuple[Floats, Floats]:
    """What the likest boxes this many samples before and after say of each.

    (N, 3): their score on the worse side and on the better one, and whether both stand in the very same place. At the
    video's ends the one side counts twice. (N, 4): how far each edge is from the middle of the two.
    """
    samples, rows = scene.samples * 1.0, np.arange(len(scene.samples))
    tolerance = np.array([0.1 + 0.12 * step, 0.06 + 0.03 * step, 0.35, 0.12])
    support, likest = np.zeros((2, len(rows))), np.stack([rows, rows])
    for i, j in pairs_within(samples, samples, step, step):
        a, b = scene.xyxy[i], scene.xyxy[j]
        moved = 2 * (centres(a) - centres(b)) / (sizes(a) + sizes(b))[:, 1:]
        misfit = np.hstack([moved, np.log(sizes(a) / sizes(b))]) / tolerance
        alike = np.exp(-np.vecdot(misfit, misfit) / 2)
        for side, (own, other) in enumerate(((j, i), (i, j))):
            np.maximum.at(support[side], own, strength := alike * scene.scores[other])
            best = (strength >= support[side, own]) & (strength > _FAINT)
            likest[side, own[best]] = other[best]
    both = (likest != rows).all(axis=0)
    pull = (scene.xyxy[likest].mean(axis=0) - scene.xyxy) / np.tile(sizes(scene.xyxy), 2) * both[:, None]
    still = both & (iou(scene.xyxy[likest], scene.xyxy) > 0.85).all(axis=0)
    before = np.where(samples >= step, *support)
    after = np.where(samples < len(scene.camera.times) - step, *support[::-1])
    return np.column_stack([np.minimum(before, after), np.maximum(before, after), still]), np.clip(pull, -0.5, 0.5)
