"""A scene model: an ensemble of linear classifiers that rescores a detector's boxes, and a box regressor."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import expit, logit

from ml_backend.learning.stored import packed, unpacked
from ml_backend.models.registry import ModelRegistry
from ml_backend.runtime.settings import Settings
from ml_backend.vision.analysis import Analysis
from ml_backend.vision.pipeline import TrackingPipeline
from ml_backend.vision.tracking.scene import Scene
from ml_backend.vision.tracking.tracklets import pairs_within
from ml_backend.vision.views import ANY_VIEW, similar_footage
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import areas, centres, cut_to, intersections, iou, sizes

FORMAT = 2
"""Format 1 has no views, and serves all."""
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class SceneParams:
    context_samples: int = 3
    """Analysed frames before and after a box that it gets features from. Stored models depend on it."""
    rival_iou: float = 0.5
    """Boxes that overlap more compete for one target."""
    min_support: float = 0.01
    """A box in another frame with less support is no neighbour."""
    ensemble_weight: float = 0.5
    """The members' part in a score. The rest is the detector's, which still ranks the boxes that all vote for."""
    outvoted_penalty: float = 1.0
    """The log odds that a box loses with a member that prefers one of its rivals."""
    max_shift: float = 0.3
    """Of an edge, in box widths or heights."""


_PARAMS = SceneParams()


@dataclass(frozen=True, eq=False)
class DetectionFeatures:
    """A row per detection: the detector's descriptor, and the context in space and time. Nothing depends on the
    position in the picture, so one model can serve several cameras."""

    logits: Floats
    descriptors: Floats
    context: Floats
    pulls: Floats
    """(N, 4, steps) from each edge to the mean of its temporal neighbours', in widths and heights."""
    clipped: Bools
    rivals: tuple[Ints, Ints]
    """The pairs of rows, both ways round, that compete for one target."""

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        found, scene = analysis.detections, Scene.of(analysis)
        logits = logit(np.clip(found.scores, 1e-4, 1 - 1e-4))
        descriptors = np.empty((len(found), 0)) if found.descriptors is None else found.descriptors
        overlaps, rivals = _spatial_context(scene)
        shape = np.log(np.maximum(sizes(found.xyxy), 1))
        aspect = shape[:, 0] - shape[:, 1]
        support, pulls = zip(
            *(_temporal_context(scene, step + 1) for step in range(_PARAMS.context_samples)), strict=True
        )
        context = np.column_stack([logits, aspect, scene.clipped.any(axis=1), overlaps, *support])
        return cls(logits, descriptors, context.astype(np.float32), np.stack(pulls, axis=2), scene.clipped, rivals)

    def matrix(self, rows: Ints) -> Floats:
        """(N, D): a constant, the context, the descriptor."""
        return np.column_stack([np.ones(len(rows)), self.context[rows], self.descriptors[rows]])


def _spatial_context(scene: Scene) -> tuple[Floats, tuple[Ints, Ints]]:
    """(N, 5) what NMS would see: each box's overlaps with stronger ones, and with a weaker one; and the rivals."""
    columns, rivals = np.zeros((len(scene.times), 5)), []
    for i, j in pairs_within(scene.times, scene.times, 0, 0):
        own, other, weaker = scene.xyxy[i], scene.xyxy[j], scene.scores[i] < scene.scores[j]
        overlap, shared = iou(own, other) * (i != j), intersections(own, other)
        under = np.column_stack([overlap, overlap > 0.45, shared / areas(own), shared / areas(other)])
        contest = overlap * ~weaker * scene.scores[j] / scene.scores[i]
        np.maximum.at(columns, i, np.column_stack([under * weaker[:, None], contest]))
        rivals.append(np.stack([i, j])[:, overlap > _PARAMS.rival_iou])
    first, second = np.hstack(rivals)
    return columns, (first, second)


def _temporal_context(scene: Scene, step: int) -> tuple[Floats, Floats]:
    """Support from the most similar boxes, `step` analysed frames before and after.

    (N, 3): their score on the worse side and on the better one, and whether both stand in the very same place. At the
    video's ends the one side counts twice. (N, 4): how far each edge is from the middle of the two.
    """
    samples, rows = scene.samples * 1.0, np.arange(len(scene.samples))
    tolerance = np.array([0.1 + 0.12 * step, 0.06 + 0.03 * step, 0.35, 0.12])
    support, nearest = np.zeros((2, len(rows))), np.stack([rows, rows])
    for i, j in pairs_within(samples, samples, step, step):
        a, b = scene.xyxy[i], scene.xyxy[j]
        moved = 2 * (centres(a) - centres(b)) / (sizes(a) + sizes(b))[:, 1:]
        misfit = np.hstack([moved, np.log(sizes(a) / sizes(b))]) / tolerance
        alike = np.exp(-np.vecdot(misfit, misfit) / 2)
        for side, (own, other) in enumerate(((j, i), (i, j))):
            np.maximum.at(support[side], own, strength := alike * scene.scores[other])
            best = (strength >= support[side, own]) & (strength > _PARAMS.min_support)
            nearest[side, own[best]] = other[best]
    both = (nearest != rows).all(axis=0)
    pull = (scene.xyxy[nearest].mean(axis=0) - scene.xyxy) / np.tile(sizes(scene.xyxy), 2) * both[:, None]
    still = both & (iou(scene.xyxy[nearest], scene.xyxy) > 0.85).all(axis=0)
    before = np.where(samples >= step, *support)
    after = np.where(samples < len(scene.camera.times) - step, *support[::-1])
    return np.column_stack([np.minimum(before, after), np.maximum(before, after), still]), np.clip(pull, -0.5, 0.5)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Of one class. The field names are keys in stored files. All weights apply to `DetectionFeatures.matrix`."""

    members: Floats
    """(D, M) what each member adds to the detector's logit."""
    edges: Floats
    """(D, 4) how far each edge of a box moves, in widths and heights."""
    pulls: Floats
    """(4, steps) weights on `DetectionFeatures.pulls`, which smooth the edges over time."""


@dataclass(frozen=True, eq=False)
class SceneModel:
    detector: str
    """The digest of the weights whose descriptors it reads."""
    modest: bool
    """Whether small videos are given to the detector at `modest_size`."""
    ensembles: dict[int, Ensemble]
    """By class. Other classes stay as they are."""
    views: Floats
    """(K, V) the views that it serves."""

    @classmethod
    def load(cls, path: Path) -> "SceneModel":
        return _load(path, path.stat().st_mtime_ns)

    def to_bytes(self) -> bytes:
        arrays = {f"{name}{kind}": value for kind, one in self.ensembles.items() for name, value in vars(one).items()}
        about = {"detector": self.detector, "modest": self.modest, "classes": list(self.ensembles)}
        return packed(FORMAT, about | arrays | {"views": self.views})

    def serves(self, view: Floats) -> bool:
        """Its gain depends on the light, so a known background is not enough."""
        return bool(similar_footage(self.views, view).any())

    def applied(self, analysis: Analysis, features: DetectionFeatures | None = None) -> Analysis:
        """Spatial consensus: each score moves toward the members' mean vote for that box among its rivals."""
        found, features = analysis.detections, features or DetectionFeatures.of(analysis)
        scores, xyxy = found.scores.copy(), found.xyxy.copy()
        for kind, ensemble in self.ensembles.items():
            rows = np.flatnonzero(found.classes == kind)
            logits = np.full((len(found), ensemble.members.shape[1]), -np.inf, dtype=np.float32)
            for part in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1):
                matrix = features.matrix(part)
                logits[part] = features.logits[part, None] + matrix @ ensemble.members
                shift = matrix @ ensemble.edges + np.vecdot(features.pulls[part], ensemble.pulls)
                xyxy[part] += shift.clip(-_PARAMS.max_shift, _PARAMS.max_shift) * np.tile(sizes(xyxy[part]), 2)
            scores[rows] += _PARAMS.ensemble_weight * (_votes(logits, features.rivals)[rows] - scores[rows])
        # A box on the picture's border stays there, as the tracker reads that as cut off.
        xyxy = np.where(features.clipped, found.xyxy, cut_to(xyxy, analysis.video.size_wh))
        xyxy = np.where((sizes(xyxy) > 0).all(axis=1, keepdims=True), xyxy, found.xyxy)
        return replace(analysis, detections=replace(found, xyxy=xyxy, scores=scores, descriptors=None))


def scene_pipeline(settings: Settings) -> TrackingPipeline[SceneModel]:
    return TrackingPipeline(ModelRegistry(settings), SceneModel.load)


def _votes(logits: Floats, rivals: tuple[Ints, Ints]) -> Floats:
    best_rival = np.full_like(logits, -np.inf)
    np.maximum.at(best_rival, rivals[0], logits[rivals[1]])
    return expit(logits - _PARAMS.outvoted_penalty * (best_rival > logits), dtype=float).mean(axis=1)


@lru_cache(maxsize=16)
def _load(path: Path, modified: int) -> SceneModel:
    arrays = unpacked(path, FORMAT)
    ensembles = {
        kind: Ensemble(*(arrays[f"{name}{kind}"] for name in Ensemble.__annotations__))
        for kind in arrays["classes"].tolist()
    }
    return SceneModel(str(arrays["detector"]), bool(arrays["modest"]), ensembles, arrays.get("views", ANY_VIEW[None]))
