"""The models that tell people apart, and what they make of photos."""

import threading
from collections.abc import Sequence

import numpy as np

from label_configs.classes import is_person
from ml_backend.identity import appearance
from ml_backend.identity.bibs import Bib, read_bib
from ml_backend.models.detections import Detections, Query
from ml_backend.models.registry import ModelRegistry
from ml_backend.models.text import TextReader
from ml_backend.models.weights import HUB_EMBEDDER, Weights
from ml_backend.runtime.pools import thread_pool
from ml_backend.runtime.settings import Settings
from tracks.arrays import Floats, Picture
from tracks.boxes import areas, centres
from tracks.errors import PacerError
from tracks.stills import cut

_PHOTO_SIZE = 640
_CONFIDENT = 0.45


class Recogniser:
    """Each model is loaded when first needed. Several threads may use it at once."""

    def __init__(self, settings: Settings, models: ModelRegistry | None = None) -> None:
        self._models = models or ModelRegistry(settings)
        self._weights = Weights(settings.embedder, settings.weights_folder)
        self._reader: TextReader | None = None
        self._loading = threading.Lock()

    def version(self, people: bool = True) -> str:
        """Vectors can be compared only within one version."""
        return (
            f"{self._weights.digest if people or self._weights.is_transformers else HUB_EMBEDDER}-{appearance.FORMAT}"
        )

    def is_calibrated(self, people: bool) -> bool:
        """How sure looks make Pacer was measured for OSNet on people. DINOv2 finds any two of a kind alike."""
        return people and not self._weights.is_transformers

    def describe(self, crops: Sequence[Picture], people: bool = True) -> Floats:
        """(crops, D)"""
        # OSNet knows only people.
        embedder = self._models.embedder(None if people or self._weights.is_transformers else HUB_EMBEDDER)
        return np.array(list(thread_pool("identity").map(lambda crop: appearance.describe(embedder, crop), crops)))

    def read_bib(self, views: Sequence[tuple[Picture, Floats]]) -> Bib | None:
        with self._loading:
            self._reader = self._reader or TextReader()
        return read_bib(self._reader, views)

    def people_in(self, photo: Picture) -> Detections:
        detector = self._models.detector()
        classes = tuple(index for index, name in enumerate(detector.names) if is_person(name))
        if not classes:
            raise PacerError("the detector has no class for people, so it cannot find them in photos")
        return detector.detect([photo], Query(classes, _PHOTO_SIZE, _CONFIDENT, 0.7))[0]

    def subjects(self, photos: Sequence[Picture]) -> list[Picture]:
        """The one person whom all these photos show: the most prominent in each, unless another recurs.

        A small or slender picture is a crop already, and so is one in which nobody is found.
        """
        choices = [self._prominent(photo) for photo in photos]
        if len(choices) == 1 or all(len(crops) == 1 for crops, _ in choices):
            return [crops[0] for crops, _ in choices]
        vectors = [appearance.unit(self.describe(crops).astype(np.float32)) for crops, _ in choices]
        chosen = []
        for own, (crops, prominence) in zip(vectors, choices, strict=True):
            recurrence = np.mean([(own @ other.T).max(axis=1) for other in vectors if other is not own], axis=0)
            chosen.append(crops[int(np.argmax(recurrence + 0.15 * prominence))])
        return chosen

    def _prominent(self, photo: Picture) -> tuple[list[Picture], Floats]:
        """The few people who may be the photo's subject, and how prominent each is, from 1 down."""
        height, width = photo.shape[:2]
        if max(height, width) <= 400 or height >= 1.9 * width or not len(found := self.people_in(photo)):
            return [photo], np.ones(1)
        prominence = np.sqrt(areas(found.xyxy)) * (1 - np.abs(centres(found.xyxy)[:, 0] / width - 0.5))
        best = [row for row in np.argsort(-prominence)[:4] if prominence[row] > 0.5 * prominence.max()]
        return [cut(photo, found.xyxy[row]) for row in best], prominence[best] / prominence.max()
