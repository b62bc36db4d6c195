"""Pre-labelling one video or image."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Protocol

import numpy as np

from exporters.label_studio.answer import status_result
from exporters.label_studio.results import results, score
from label_configs.roles import Roles
from ml_backend.models.detections import Detector, Query
from ml_backend.models.registry import ModelRegistry, matched
from ml_backend.models.store import NOTHING_LEARNT, LiveModels
from ml_backend.runtime.cache import digest
from ml_backend.vision.analysis import Analysis
from ml_backend.vision.pipeline import Rescorer, TrackingPipeline
from ml_backend.vision.scan import Progress
from tracks.annotation import Annotation
from tracks.boxes import to_xywh
from tracks.stills import read_picture
from tracks.thinning import Tolerance, thin
from tracks.track import Keyframes, Track
from tracks.video import Video

_METHOD = 2
"""Raise it when the same weights would give other tracks: untouched pre-labels are then made anew."""

_TOLERANCES = tuple(Tolerance(25 * share, share) for share in (0.06, 0.09, 0.12, 0.15))
"""The first is well within the detector's own error; the others are for shaky footage."""
_KEYFRAMES_A_SECOND = 2.3
"""About as many as can be edited by hand."""


class TrackFilter(Protocol):
    def held(self, tracks: Sequence[Track], analysis: Analysis, path: Path) -> Collection[Track]:
        """Those of a video's tracks that are like the ones that people delete."""


class Loaders(NamedTuple):
    """Readers of the files of learnt models. They are sent to worker processes, so they must pickle."""

    scene: Callable[[Path], Rescorer]
    filter: Callable[[Path, str], TrackFilter]
    """Also takes the embedder's digest."""


class Prelabeller:
    """Turns a media file into a Label Studio prediction. Thread-safe."""

    def __init__(self, models: ModelRegistry, loaders: Loaders) -> None:
        self.models, self.loaders = models, loaders
        self.detector = models.detector
        self.pipeline = TrackingPipeline(models, loaders.scene)

    def version(self, roles: Roles, learnt: LiveModels = NOTHING_LEARNT) -> str:
        """The name of the predictions that these weights make for this config. Loads no network."""
        self._filter(learnt)  # A damaged one is a fault of the project, not of each task after its analysis.
        weights = self.models.weights(roles, learnt)
        models = (learnt if self.pipeline.scene(roles, learnt) else replace(learnt, scene=None)).models
        labels = sorted((label.value, label.text, label.predicted_values) for label in roles.labels)
        thresholds = (roles.model.score_threshold, roles.model.conf, roles.model.iou)
        recipe = (_METHOD, weights.digest, roles.box, roles.media, roles.labels_tag, labels, thresholds)
        others = [(self.version(view, learnt), view.model.skip) for view in roles.others]
        # Label Studio finds versions by substring, so none may begin with another.
        mark = digest(*recipe, *others, *(model.digest for model in models))[:8]
        configured = [] if learnt.detector else [weights.title[:40]]
        return "-".join(["pacer", *configured, *(model.name for model in models), mark])

    def _filter(self, learnt: LiveModels) -> TrackFilter | None:
        return self.loaders.filter(learnt.filter.file(), self.models.embedder_digest) if learnt.filter else None

    def predict(
        self,
        path: Path,
        roles: Roles,
        rate: float,
        progress: Progress | None = None,
        learnt: LiveModels = NOTHING_LEARNT,
    ) -> dict[str, Any]:
        """A Label Studio prediction, for an editor that runs at `rate` frames a second."""
        annotation, held = self.sift(path, roles, progress, learnt)
        proposed = results(annotation, roles, rate, sparse_tolerance(annotation)).results
        return {
            "result": _with_notice(proposed, roles, len(held)) if held else proposed,
            "score": score(annotation),
            "model_version": self.version(roles, learnt),
        }

    def annotate(
        self, path: Path, roles: Roles, progress: Progress | None = None, learnt: LiveModels = NOTHING_LEARNT
    ) -> Annotation:
        """The proposed tracks, with a keyframe on every frame. An image is a video of one frame."""
        return self.sift(path, roles, progress, learnt)[0]

    def sift(
        self, path: Path, roles: Roles, progress: Progress | None = None, learnt: LiveModels = NOTHING_LEARNT
    ) -> tuple[Annotation, Collection[Track]]:
        """The proposed tracks, and those that the filter holds back. A track has the same name either way."""
        if not roles.is_video:
            labels, query = matched(self.models.match(roles, learnt)).labels, self.models.query(roles, learnt)
            return _annotate_image(path, self.models.detector(roles, learnt), query, labels, roles), ()
        found, analysis = self.pipeline.track(path, roles, progress, learnt)
        held = unwanted.held(found.tracks, analysis, path) if (unwanted := self._filter(learnt)) else ()
        return replace(found, tracks=tuple(track for track in found.tracks if track not in held)), held


def joined(predictions: Sequence[dict[str, Any]], version: str) -> dict[str, Any]:
    """A task's one prediction, from those of its views. They share the status line, and the last one's stays."""
    listed = {(result["id"], result["from_name"]): result for each in predictions for result in each["result"]}
    scores = [each["score"] for each in predictions if each["result"]]
    return {"result": list(listed.values()), "score": round(fmean(scores or [0]), 4), "model_version": version}


def sparse_tolerance(annotation: Annotation) -> Tolerance:
    """The tightest tolerance that leaves proposed tracks with few keyframes."""
    dense = [track.keyframes for track in annotation.tracks]
    budget = _KEYFRAMES_A_SECOND * sum(map(len, dense)) / annotation.video.fps
    return next((t for t in _TOLERANCES[:-1] if sum(map(len, thin(dense, t))) <= budget), _TOLERANCES[-1])


def _with_notice(proposed: list[dict[str, Any]], roles: Roles, held: int) -> list[dict[str, Any]]:
    """In the status line or, where the config has none, in each track's Info panel."""
    line = f"Held back {held} track{'s' * (held > 1)} like those that were deleted in this project."
    if roles.command:
        line += " To get them, select or draw a box and type held."
    for result in () if roles.status else proposed:
        if "meta" in result:
            result["meta"]["text"] = [*result["meta"].get("text", ()), f"{line}\n"]
    return proposed + status_result(roles, line)


def _annotate_image(
    path: Path, detector: Detector, query: Query, labels: dict[int, str | None], roles: Roles
) -> Annotation:
    picture = read_picture(path)
    (found,) = detector.detect([picture], query)
    boxes = (
        Track(
            f"{roles.id_prefix}p{number}",
            Keyframes.on_frames(np.array([0]), xywh[None]),
            labels[kind],
            score=float(score),
        )
        for number, (xywh, score, kind) in enumerate(
            zip(to_xywh(found.xyxy), found.scores, found.classes, strict=True), 1
        )
    )
    return Annotation(path.stem, Video.steady((picture.shape[1], picture.shape[0]), 1, 1), tuple(boxes))
