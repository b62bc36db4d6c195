"""Pre-labelling one video or image."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from exporters.label_studio.answer import status_result
from exporters.label_studio.results import results, score
from label_configs.classes import ClassMatch, match_classes
from label_configs.roles import Roles
from ml_backend.learning.scene.ensemble import CANDIDATE_CONFIDENCE, SceneModel, modest_size
from ml_backend.learning.unwanted.filter import Filter, Rule
from ml_backend.models.detections import Detector, Query
from ml_backend.models.embedder import Embedder
from ml_backend.models.loading import load_detector, load_embedder
from ml_backend.models.store import NOTHING_LEARNT, LiveModels
from ml_backend.models.weights import HUB_DETECTOR, HUB_EMBEDDER, Weights, installed
from ml_backend.runtime.cache import Cache, digest
from ml_backend.runtime.settings import Settings
from ml_backend.vision.analysis import Analysis, kept_analysis
from ml_backend.vision.scan import Progress, Scanner
from ml_backend.vision.tracking.tracker import find_tracks
from ml_backend.vision.views import same_view, unpack_views, view_of
from tracks.annotation import Annotation
from tracks.boxes import to_xywh
from tracks.errors import PacerError
from tracks.stills import read_picture
from tracks.thinning import Tolerance, thin
from tracks.track import Keyframes, Track
from tracks.video import Video, probe

_METHOD = 2
"""Raise it when the same weights would give other tracks: untouched pre-labels are then made anew."""

_TOLERANCES = tuple(Tolerance(25 * share, share) for share in (0.06, 0.09, 0.12, 0.15))
"""The first is well within the detector's own error; the others are for shaky footage."""
_KEYFRAMES_A_SECOND = 2.3
"""About as many as can be edited by hand."""

_VIDEO_CONFIDENCE = 0.1
"""Boxes this weak start no track, but can carry one through an occlusion."""
_IMAGE_CONFIDENCE = 0.5
_OVERLAP = 0.7
_HUB_FPS = 3.0
"""The stand-in detector takes about a second a frame on a CPU."""
_MOST_DETECTORS = 4
"""In memory. Each training makes a new one."""


class Prelabeller:
    """Holds the models, each loaded once and when first needed. Several threads may use it at once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cache = settings.converted_folder
        self._default = Weights(settings.detector, settings.weights_folder)
        self._embedder_weights = Weights(settings.embedder, settings.weights_folder)
        self._loading = threading.Lock()
        self._detectors: dict[str, Detector] = {}
        self._embedder: Embedder | None = None

    def load(self) -> None:
        """Load the configured models now, to learn at once if they cannot be had."""
        self.detector()
        self.embedder()

    def detector(self, roles: Roles | None = None, learnt: LiveModels = NOTHING_LEARNT) -> Detector:
        weights = self.weights(roles, learnt)
        with self._loading:
            kept = self._detectors.pop(weights.digest, None)
            detector = kept or load_detector(weights, self._cache, self._settings.int8)
            self._detectors = dict([*self._detectors.items(), (weights.digest, detector)][-_MOST_DETECTORS:])
            return detector

    def embedder(self) -> Embedder:
        with self._loading:
            self._embedder = self._embedder or load_embedder(self._embedder_weights, self._cache)
            return self._embedder

    @property
    def embedder_digest(self) -> str:
        return self._embedder_weights.digest

    def version(self, roles: Roles, learnt: LiveModels = NOTHING_LEARNT) -> str:
        """The name of the predictions that these weights make for this config. Loads no network."""
        self.filter(learnt)  # A damaged one is a fault of the project, not of each task after its analysis.
        weights = self.weights(roles, learnt)
        models = (learnt if self.scene(roles, learnt) else replace(learnt, scene=None)).models
        labels = sorted((label.value, label.text, label.predicted_values) for label in roles.labels)
        thresholds = (roles.model.score_threshold, roles.model.conf, roles.model.iou)
        recipe = (_METHOD, weights.digest, roles.box, roles.media, roles.labels_tag, labels, thresholds)
        others = [(self.version(view, learnt), view.model.skip) for view in roles.others]
        # Label Studio finds versions by substring, so none may begin with another.
        mark = digest(*recipe, *others, *(model.digest for model in models))[:8]
        configured = [] if learnt.detector else [weights.title[:40]]
        return "-".join(["pacer", *configured, *(model.name for model in models), mark])

    def weights(self, roles: Roles | None, learnt: LiveModels = NOTHING_LEARNT) -> Weights:
        if learnt.detector:
            return Weights(str(learnt.detector.file()), self._default.folder)
        return installed(roles.model.path, self._default) if roles and roles.model.path else self._default

    def scene(self, roles: Roles, learnt: LiveModels) -> SceneModel | None:
        """A scene model serves only the detector that it was made for."""
        model = SceneModel.load(learnt.scene.file()) if learnt.scene else None
        return model if model and model.detector == self.weights(roles, learnt).digest else None

    def filter(self, learnt: LiveModels) -> Filter:
        return Filter.load(learnt.filter.file(), self.embedder_digest) if learnt.filter else Filter()

    def match(self, roles: Roles, learnt: LiveModels = NOTHING_LEARNT) -> ClassMatch:
        return match_classes(roles.labels, self.detector(roles, learnt).names)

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
    ) -> tuple[Annotation, dict[Track, Rule]]:
        """The proposed tracks, and those that the filter holds back. A track has the same name either way."""
        labels = matched(self.match(roles, learnt)).labels
        if not roles.is_video:
            return _annotate_image(path, self.detector(roles, learnt), self.query(roles, learnt), labels, roles), {}
        analysis = self.analyse(path, roles, progress, learnt)
        found = find_tracks(analysis, labels, roles.model.score_threshold)
        tracks = [replace(track, id=roles.id_prefix + track.id) for track in found]
        held = self.filter(learnt).held(tracks, analysis, path) if learnt.filter else {}
        return Annotation(path.stem, analysis.video, tuple(track for track in tracks if track not in held)), held

    def analyse(
        self, path: Path, roles: Roles, progress: Progress | None = None, learnt: LiveModels = NOTHING_LEARNT
    ) -> Analysis:
        """What the detector finds in a video, as the scene model has it if that serves this view."""
        video, query = probe(path, whole=True), self.query(roles, learnt)
        if (scene := self.scene(roles, learnt)) and scene.serves(view_of(path, video)):
            return scene.applied(self.candidates(path, roles, progress, learnt, scene.modest)).above(query.confidence)
        return self._scan(path, video, query, roles, progress, learnt)

    def candidates(
        self, path: Path, roles: Roles, progress: Progress | None, learnt: LiveModels, modest: bool
    ) -> Analysis:
        """Weak detections too, with their descriptors. A size that the operator has set is never made `modest`."""
        video, query = probe(path, whole=True), self.query(roles, learnt)
        size = modest_size(query.size, video.size_wh) if modest and not self._settings.detector_size else query.size
        query = replace(query, size=size, confidence=CANDIDATE_CONFIDENCE, described=True)
        return self._scan(path, video, query, roles, progress, learnt)

    def _scan(
        self, path: Path, video: Video, query: Query, roles: Roles, progress: Progress | None, learnt: LiveModels
    ) -> Analysis:
        """From the cache, if it has been made."""
        settings, scope = self._settings, learnt.detector and learnt.detector.scope
        if scope and not same_view(unpack_views(scope.views), view_of(path, video)).any():
            query = replace(query, untrained=scope.classes)
        scanner = Scanner(self.detector(roles, learnt), self.embedder(), query, settings.analysis_fps)
        models = (self.weights(roles, learnt).digest, self.embedder_digest, settings.int8)
        scan = partial(scanner.scan, path, video, progress or (lambda share: None))
        return kept_analysis(Cache(settings), path, video, (models, query, scanner.fps), scan)

    def query(self, roles: Roles, learnt: LiveModels = NOTHING_LEARNT) -> Query:
        options, size = roles.model, self._settings.detector_size or self.detector(roles, learnt).size
        given = (options.conf,) if roles.is_video else (options.conf, options.score_threshold)
        usual = _VIDEO_CONFIDENCE if roles.is_video else _IMAGE_CONFIDENCE
        confidence = max((value for value in given if value is not None), default=usual)
        overlap = _OVERLAP if options.iou is None else options.iou
        return Query(tuple(self.match(roles, learnt).labels), size, confidence, overlap)


def joined(predictions: Sequence[dict[str, Any]], version: str) -> dict[str, Any]:
    """A task's one prediction, from those of its views. They share the status line, and the last one's stays."""
    listed = {(result["id"], result["from_name"]): result for each in predictions for result in each["result"]}
    scores = [each["score"] for each in predictions if each["result"]]
    return {"result": list(listed.values()), "score": round(fmean(scores or [0]), 4), "model_version": version}


def matched(match: ClassMatch) -> ClassMatch:
    """Refuses a config for which every prediction would be empty."""
    if not match.labels:
        raise PacerError(
            f"none of the labels {', '.join(match.unmatched)} matches a class of the detector;"
            ' name the class on a label, as in predicted_values="person", or submit some work and run `pacer train`'
        )
    return match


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


def with_reachable_models(settings: Settings) -> tuple[Settings, list[str]]:
    """The settings with a Hugging Face model in place of each default that cannot be had, and a line on each."""
    notes = []
    for role, stand_in in (("detector", HUB_DETECTOR), ("embedder", HUB_EMBEDDER)):
        if (name := getattr(settings, role)) == getattr(Settings, role):
            try:
                getattr(Prelabeller(settings), role)()
            except PacerError:
                change: dict[str, Any] = {role: stand_in}
                settings = replace(settings, **change)
                notes.append(f"The default {role}, {name}, cannot be downloaded. Going on with {stand_in}.")
    if notes and settings.detector == HUB_DETECTOR and settings.analysis_fps == Settings.analysis_fps:
        settings = replace(settings, analysis_fps=_HUB_FPS)
    return settings, notes
