"""The one provider of loaded networks, and of the digests that tell their versions apart."""

import platform
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from label_configs.classes import ClassMatch, is_person, match_classes
from label_configs.editing import choose_config
from label_configs.roles import Roles, read_roles
from ml_backend.models.detections import Detector, Query
from ml_backend.models.device import device
from ml_backend.models.network import Embedder, Graph, load_network
from ml_backend.models.store import NOTHING_LEARNT, LiveModels
from ml_backend.models.weights import HUB_DETECTOR, HUB_EMBEDDER, DownloadError, Weights, installed
from ml_backend.models.yolo import YoloDetector
from ml_backend.runtime.settings import Settings
from tracks.errors import DiskFullError, PacerError

T = TypeVar("T")

_KEPT_MODELS = 4
"""Of each kind, in memory. Each training makes a new detector."""
_OSNET_CROP_WH = (128, 256)
_HUB_CROP_WH = (70, 126)
"""Whole patches of DINOv2. Its usual 224 x 224 costs six times as much."""
_HUB_FPS = 3.0
"""The stand-in detector takes about a second a frame on a CPU."""
_VIDEO_CONFIDENCE = 0.1
"""Boxes this weak start no track, but carry one through an occlusion, as in ByteTrack. Raising it splits tracks."""
_IMAGE_CONFIDENCE = 0.5
"""Raising it trades false boxes for missed ones."""
_NMS_IOU = 0.7
"""Raising it keeps more of a crowd, and more duplicates. The label config can set all three."""


class _Loaded(Generic[T]):
    """An LRU cache that loads each key once. A caller waits only for the key that it asks for."""

    def __init__(self) -> None:
        self._lock, self._loads = threading.Lock(), dict[str, Future[T]]()

    def get(self, key: str, load: Callable[[], T]) -> T:
        own = Future[T]()
        with self._lock:
            loading = self._loads.pop(key, own)
            self._loads = dict([*self._loads.items(), (key, loading)][-_KEPT_MODELS:])
        if loading is own:
            try:
                own.set_result(load())
            except BaseException as error:
                with self._lock:  # The next caller tries again.
                    self._loads.pop(key, None)
                own.set_exception(error)
        return loading.result()


class ModelRegistry:
    """Loads each network when it is first needed. Thread-safe.

    A project's detector is the one trained for it (`live`), else its config's `model_path`, else the operator's.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings, self._converted = settings, settings.converted_folder
        self._detectors, self._embedders = _Loaded[Detector](), _Loaded[Embedder]()

    def load(self) -> None:
        """Load the configured models now, to learn at once if they cannot be had."""
        self.detector()
        self.embedder()

    def weights(self, roles: Roles | None = None, live: LiveModels = NOTHING_LEARNT) -> Weights:
        """The detector's. Their `digest` is its version, and needs no loading."""
        if live.detector:
            return self._named(str(live.detector.file()))
        configured = self._named(self.settings.detector)
        return installed(roles.model.path, configured) if roles and roles.model.path else configured

    def detector(self, roles: Roles | None = None, live: LiveModels = NOTHING_LEARNT) -> Detector:
        weights = self.weights(roles, live)
        return self._detectors.get(weights.digest, lambda: load_detector(weights, self._converted, self.settings.int8))

    def embedder(self, name: str | None = None) -> Embedder:
        """The configured one, unless another is named."""
        weights = self._named(name or self.settings.embedder)
        return self._embedders.get(weights.name, lambda: load_embedder(weights, self._converted))

    @property
    def embedder_digest(self) -> str:
        return self._named(self.settings.embedder).digest

    def match(self, roles: Roles, live: LiveModels = NOTHING_LEARNT) -> ClassMatch:
        """Which of the detector's classes give which of the config's labels."""
        return match_classes(roles.labels, self.detector(roles, live).names)

    def query(self, roles: Roles, live: LiveModels = NOTHING_LEARNT) -> Query:
        """The classes, input size and thresholds that the config asks of its detector."""
        options, size = roles.model, self.settings.detector_size or self.detector(roles, live).size
        given = (options.conf,) if roles.is_video else (options.conf, options.score_threshold)
        usual = _VIDEO_CONFIDENCE if roles.is_video else _IMAGE_CONFIDENCE
        confidence = max((value for value in given if value is not None), default=usual)
        overlap = _NMS_IOU if options.iou is None else options.iou
        return Query(tuple(self.match(roles, live).labels), size, confidence, overlap)

    def check_labels(self, roles: Roles, live: LiveModels = NOTHING_LEARNT) -> tuple[str, ...]:
        """Refuse a config for which every prediction would be empty. Returns the labels that no class gives."""
        matches = [self.match(view, live) for view in prelabelled_views(roles)]
        matched(max(matches, key=lambda match: len(match.labels)))
        return tuple(dict.fromkeys(label for match in matches for label in match.unmatched))

    def _named(self, name: str) -> Weights:
        return Weights(name, self.settings.weights_folder)


def prelabelled_views(roles: Roles) -> list[Roles]:
    """The config's videos or images that take boxes from the detector. Raises if there is none."""
    if roles.box is None:
        raise PacerError("the label config has no VideoRectangle to hold tracks")
    if not (views := [view for view in roles.views if view.box and not view.model.skip]):
        raise PacerError(f'model_skip="true" on {roles.box!r} turns pre-labels off')
    return views


def matched(match: ClassMatch) -> ClassMatch:
    """Refuses a config for which every prediction would be empty."""
    if not match.labels:
        raise PacerError(
            f"none of the labels {', '.join(match.unmatched)} matches a class of the detector;"
            ' name the class on a label, as in predicted_values="person", or submit some work and run `pacer train`'
        )
    return match


def with_reachable_models(settings: Settings) -> tuple[Settings, list[str]]:
    """The settings with a Hugging Face model in place of each default that cannot be had, and a line on each."""
    notes = []
    for role, stand_in in (("detector", HUB_DETECTOR), ("embedder", HUB_EMBEDDER)):
        if (name := getattr(settings, role)) == getattr(Settings, role):
            try:
                getattr(ModelRegistry(settings), role)()
            except PacerError:
                change: dict[str, Any] = {role: stand_in}
                settings = replace(settings, **change)
                notes.append(f"The default {role}, {name}, cannot be downloaded. Going on with {stand_in}.")
    if notes and settings.detector == HUB_DETECTOR and settings.analysis_fps == Settings.analysis_fps:
        settings = replace(settings, analysis_fps=_HUB_FPS)
    return settings, notes


def load_detector(weights: Weights, cache: Path, int8: bool = True) -> Detector:
    """On ARM, 8 bits lose accuracy and gain no speed, so `int8` is ignored there."""
    int8 = int8 and not platform.machine().lower().startswith(("arm", "aarch"))

    def build() -> Graph:
        path = weights.file()
        from ml_backend.models import graphs

        return graphs.yolo(path, int8)

    with _explained(weights, "PACER_DETECTOR", "a YOLO detection, segmentation or pose .pt file", HUB_DETECTOR):
        if weights.is_transformers:
            from ml_backend.models.hub import HubDetector

            return HubDetector(weights.name)
        return YoloDetector(load_network(build, cache / f"{weights.digest}-{'detector' if int8 else 'float'}"))


def load_embedder(weights: Weights, cache: Path) -> Embedder:
    crop_wh = _HUB_CROP_WH if weights.is_transformers else _OSNET_CROP_WH

    def build() -> Graph:
        path = None if weights.is_transformers else weights.file()
        from ml_backend.models import graphs

        return graphs.hub_embedder(weights.name, crop_wh) if path is None else graphs.osnet(path, crop_wh)

    with _explained(weights, "PACER_EMBEDDER", "an OSNet file", HUB_EMBEDDER):
        return Embedder(load_network(build, cache / f"{weights.digest}-embedder"), crop_wh)


@contextmanager
def _explained(weights: Weights, setting: str, own_file: str, hub_name: str) -> Iterator[None]:
    device()  # Its faults are not those of the weights.
    try:
        yield
    except DiskFullError:
        raise
    except Exception as error:  # Downloads and foreign checkpoints fail in ways that no library lists.
        cause = str(error).strip().partition("\n")[0][:160].rstrip(".") or type(error).__name__
        # transformers refuses a kind of model with a ValueError.
        on_hub = weights.is_transformers and not Path(weights.name).is_dir() and not isinstance(error, ValueError)
        advice = "Check the connection, or set" if on_hub or isinstance(error, DownloadError) else "Set"
        raise PacerError(
            f"cannot load {weights.name} ({cause}). {advice} {setting} to {own_file} on this machine"
            f" or to a Hugging Face model such as {hub_name}"
        ) from error


def roles_for_files(models: ModelRegistry, config: str | None, labels: Sequence[str]) -> Roles:
    """Unless told otherwise, people; or all classes of a detector that knows no people."""
    if not config and not labels and not any(map(is_person, models.detector().names)):
        labels = models.detector().names
    roles = read_roles(choose_config(config or "video", labels, ()))
    if not roles.is_video or not roles.box:
        raise PacerError(f"{config} has no Video tag with a VideoRectangle")
    return roles
