"""Tracking by detection, from a video file to its tracks. The costly half, the detection pass, is cached."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from label_configs.roles import Roles
from ml_backend.models.detections import Query
from ml_backend.models.registry import ModelRegistry, matched
from ml_backend.models.store import NOTHING_LEARNT, LiveModels
from ml_backend.runtime.cache import Cache
from ml_backend.vision.analysis import Analysis, kept_analysis
from ml_backend.vision.scan import Progress, Scanner
from ml_backend.vision.tracking.tracker import find_tracks
from ml_backend.vision.views import same_view, unpack_views, view_of
from tracks.annotation import Annotation
from tracks.arrays import Floats
from tracks.video import Video, probe

CANDIDATE_CONFIDENCE = 0.04
"""The weakest detection that a scene model rescores."""
_MODEST_SHARE = 0.65


class Rescorer(Protocol):
    """A scene model: it rescores and shifts one detector's boxes, on footage like that which it was adapted to."""

    @property
    def detector(self) -> str:
        """The digest of the weights whose descriptors it reads."""

    @property
    def modest(self) -> bool:
        """Whether small videos are given to the detector at `modest_size`."""

    def serves(self, view: Floats) -> bool: ...

    def applied(self, analysis: Analysis) -> Analysis: ...


Scene = TypeVar("Scene", bound=Rescorer, covariant=True)


@dataclass(frozen=True)
class TrackingPipeline(Generic[Scene]):
    """`roles` choose the classes and thresholds, and `live` are the models learnt for the project. Thread-safe."""

    models: ModelRegistry
    load_scene: Callable[[Path], Scene]

    def scene(self, roles: Roles, live: LiveModels) -> Scene | None:
        """The live scene model, if it was made for the live detector."""
        model = self.load_scene(live.scene.file()) if live.scene else None
        return model if model and model.detector == self.models.weights(roles, live).digest else None

    def track(
        self, path: Path, roles: Roles, progress: Progress | None = None, live: LiveModels = NOTHING_LEARNT
    ) -> tuple[Annotation, Analysis]:
        """All tracks, with a keyframe on every frame, and the detections that they were linked from."""
        labels = matched(self.models.match(roles, live)).labels
        analysis = self.analyse(path, roles, progress, live)
        found = find_tracks(analysis, labels, roles.model.score_threshold)
        tracks = tuple(replace(track, id=roles.id_prefix + track.id) for track in found)
        return Annotation(path.stem, analysis.video, tracks), analysis

    def analyse(
        self, path: Path, roles: Roles, progress: Progress | None = None, live: LiveModels = NOTHING_LEARNT
    ) -> Analysis:
        """The detections, rescored by the scene model if that serves this video's view."""
        video, query = probe(path, whole=True), self.models.query(roles, live)
        if (scene := self.scene(roles, live)) and scene.serves(view_of(path, video)):
            return scene.applied(self.candidates(path, roles, progress, live, scene.modest)).above(query.confidence)
        return self._scan(path, video, query, roles, progress, live)

    def candidates(
        self, path: Path, roles: Roles, progress: Progress | None, live: LiveModels, modest: bool
    ) -> Analysis:
        """Weak detections too, with their descriptors. A size that the operator has set is never made `modest`."""
        video, query = probe(path, whole=True), self.models.query(roles, live)
        if modest and not self.models.settings.detector_size:
            query = replace(query, size=modest_size(query.size, video.size_wh))
        query = replace(query, confidence=CANDIDATE_CONFIDENCE, described=True)
        return self._scan(path, video, query, roles, progress, live)

    def _scan(
        self, path: Path, video: Video, query: Query, roles: Roles, progress: Progress | None, live: LiveModels
    ) -> Analysis:
        models, settings, scope = self.models, self.models.settings, live.detector and live.detector.scope
        if scope and not same_view(unpack_views(scope.views), view_of(path, video)).any():
            query = replace(query, untrained=scope.classes)
        scanner = Scanner(models.detector(roles, live), models.embedder(), query, settings.analysis_fps)
        versions = (models.weights(roles, live).digest, models.embedder_digest, settings.int8)
        scan = partial(scanner.scan, path, video, progress or (lambda share: None))
        return kept_analysis(Cache(settings), path, video, (versions, query, scanner.fps), scan)


def modest_size(size: int, size_wh: tuple[int, int]) -> int:
    """The detector's input for a video that `size` would enlarge far beyond its detail; for others, `size`."""
    modest = 32 * round(max(_MODEST_SHARE * size, *size_wh) / 32)
    return modest if modest <= 0.75 * size else size
