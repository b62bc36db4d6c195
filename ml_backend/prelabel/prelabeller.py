"""Pre-labelling one video or image."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Protocol

import numpy as np

from exporters.label_studio.answer import status_result
from exporters.label_studio.results import results, score
from label_configs.roles import Roles
from ml_backend.models.registry import ModelRegistry, matched
from ml_backend.models.store import NOTHING_LEARNT, LiveModels
from ml_backend.runtime.cache import digest
from ml_backend.studio.task_ref import VERSION_PREFIX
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


@dataclass(frozen=True)
class KeyframeParams:
    tolerances: tuple[float, ...] = (0.06, 0.09, 0.12, 0.15)
    """Of a box's size, tried in turn. The first is well within the detector's own error; the others are for shaky
    footage. More gives fewer keyframes and looser boxes."""
    per_second: float = 2.3
    """For each track: about as many as can be edited by hand."""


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
        self.pipeline = TrackingPipeline(models, loaders.scene)

    def version(self, roles: Roles, live: LiveModels = NOTHING_LEARNT) -> str:
        """The `model_version` of the predictions that these models make for this config. Loads no network."""
        self._filter(live)  # A damaged one is a fault of the project, not of each task after its analysis.
        weights = self.models.weights(roles, live)
        models = (live if self.pipeline.scene(roles, live) else replace(live, scene=None)).models
        labels = sorted((label.value, label.text, label.predicted_values) for label in roles.labels)
        thresholds = (roles.model.score_threshold, roles.model.conf, roles.model.iou)
        recipe = (_METHOD, weights.digest, roles.box, roles.media, roles.labels_tag, labels, thresholds)
        others = [(self.version(view, live), view.model.skip) for view in roles.others]
        # Label Studio finds versions by substring, so none may begin with another.
        mark = digest(*recipe, *others, *(model.digest for model in models))[:8]
        configured = [] if live.detector else [weights.title[:40]]
        return VERSION_PREFIX + "-".join([*configured, *(model.name for model in models), mark])

    def _filter(self, live: LiveModels) -> TrackFilter | None:
        return self.loaders.filter(live.filter.file(), self.models.embedder_digest) if live.filter else None

    def predict(
        self, path: Path, roles: Roles, rate: float, progress: Progress | None = None, live: LiveModels = NOTHING_LEARNT
    ) -> dict[str, Any]:
        """A Label Studio prediction, for an editor that runs at `rate` frames a second."""
        annotation, held = self.propose(path, roles, progress, live)
        proposed = results(annotation, roles, rate, sparse_tolerance(annotation)).results
        return {
            "result": _with_notice(proposed, roles, len(held)) if held else proposed,
            "score": score(annotation),
            "model_version": self.version(roles, live),
        }

    def annotate(
        self, path: Path, roles: Roles, progress: Progress | None = None, live: LiveModels = NOTHING_LEARNT
    ) -> Annotation:
        """The proposed tracks, with a keyframe on every frame. An image is a video of one frame."""
        return self.propose(path, roles, progress, live)[0]

    def propose(
        self, path: Path, roles: Roles, progress: Progress | None = None, live: LiveModels = NOTHING_LEARNT
    ) -> tuple[Annotation, Collection[Track]]:
        """The proposed tracks, and those that the filter holds back. A track has the same name either way."""
        if not roles.is_video:
            return self._annotate_image(path, roles, live), ()
        found, analysis = self.pipeline.track(path, roles, progress, live)
        held = unwanted.held(found.tracks, analysis, path) if (unwanted := self._filter(live)) else ()
        return replace(found, tracks=tuple(track for track in found.tracks if track not in held)), held

    def _annotate_image(self, path: Path, roles: Roles, live: LiveModels) -> Annotation:
        labels, picture = matched(self.models.match(roles, live)).labels, read_picture(path)
        (found,) = self.models.detector(roles, live).detect([picture], self.models.query(roles, live))
        boxes = [Keyframes.on_frames(np.array([0]), xywh[None]) for xywh in to_xywh(found.xyxy)]
        tracks = tuple(
            Track(f"{roles.id_prefix}p{row + 1}", box, labels[found.classes[row]], score=float(found.scores[row]))
            for row, box in enumerate(boxes)
        )
        return Annotation(path.stem, Video.steady((picture.shape[1], picture.shape[0]), 1, 1), tracks)


def joined(predictions: Sequence[dict[str, Any]], version: str) -> dict[str, Any]:
    """A task's one prediction, from those of its views. They share the status line, and the last one's stays."""
    listed = {(result["id"], result["from_name"]): result for each in predictions for result in each["result"]}
    scores = [each["score"] for each in predictions if each["result"]]
    return {"result": list(listed.values()), "score": round(fmean(scores or [0]), 4), "model_version": version}


def sparse_tolerance(annotation: Annotation, params: KeyframeParams = KeyframeParams()) -> Tolerance:
    """The tightest tolerance that thins proposed tracks to the budget of keyframes."""
    dense = [track.keyframes for track in annotation.tracks]
    budget = params.per_second * sum(map(len, dense)) / annotation.video.fps
    *tight, loosest = (Tolerance(25 * share, share) for share in params.tolerances)
    return next((each for each in tight if sum(map(len, thin(dense, each))) <= budget), loosest)


def _with_notice(proposed: list[dict[str, Any]], roles: Roles, held: int) -> list[dict[str, Any]]:
    """In the status line or, where the config has none, in each track's Info panel."""
    line = f"Held back {held} track{'s' * (held > 1)} like those that were deleted in this project."
    if roles.command:
        line += " To get them, select or draw a box and type held."
    for result in () if roles.status else proposed:
        if "meta" in result:
            result["meta"]["text"] = [*result["meta"].get("text", ()), f"{line}\n"]
    return proposed + status_result(roles, line)
