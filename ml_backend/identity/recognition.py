"""The networks behind identities, and their use on photos without Label Studio: gallery search and bib reading."""

import threading
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from label_configs.classes import is_person
from ml_backend.identity import appearance
from ml_backend.identity.appearance import Gallery, View, unit
from ml_backend.identity.bibs import Bib, BibIndex, best_number, in_photo, read_bib
from ml_backend.models.detections import Detections, Query
from ml_backend.models.registry import ModelRegistry
from ml_backend.models.text import TextReader
from ml_backend.models.weights import HUB_EMBEDDER, Weights
from ml_backend.runtime.cache import Cache, digest
from ml_backend.runtime.pools import thread_pool
from ml_backend.runtime.settings import Settings
from tracks.arrays import Floats, Picture
from tracks.boxes import areas, centres
from tracks.errors import PacerError
from tracks.race import camera_in_name
from tracks.stills import cut, pictures_in, read_picture


@dataclass(frozen=True)
class PhotoParams:
    size: int = 640
    """Pixels of the detector's input. Raising it finds smaller people, more slowly."""
    confidence: float = 0.45
    """Raising it misses people."""
    nms_iou: float = 0.7
    """Raising it keeps more duplicates."""
    prominence: float = 0.15
    """Its weight against recurring in the other photos. Raising it lets a large bystander pass for the subject."""
    few_probes: int = 10
    """Fewer cannot show their camera's mean. Raising it suppresses camera directions more often."""


PHOTOS = PhotoParams()
_PHOTOS_AT_ONCE = 24
_PROBES_AT_ONCE = 2000


class Recogniser:
    """Each model is loaded when first needed. Several threads may use it at once."""

    def __init__(self, settings: Settings, models: ModelRegistry | None = None) -> None:
        self._models = models or ModelRegistry(settings)
        self._weights = Weights(settings.embedder, settings.weights_folder)
        self._reader: TextReader | None = None
        self._loading = threading.Lock()

    def version(self, people: bool = True) -> str:
        """Vectors can be compared only within one version."""
        embedder = self._weights.digest if people or self._weights.is_transformers else HUB_EMBEDDER
        return f"{embedder}-{appearance.FORMAT}"

    def is_calibrated(self, people: bool) -> bool:
        """The likelihood ratios were measured for OSNet on people. DINOv2 finds any two of a kind alike."""
        return people and not self._weights.is_transformers

    def describe(self, crops: Sequence[Picture], people: bool = True) -> Floats:
        """(crops, D) descriptors."""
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
        return detector.detect([photo], Query(classes, PHOTOS.size, PHOTOS.confidence, PHOTOS.nms_iou))[0]

    def subjects(self, photos: Sequence[Picture]) -> list[Picture]:
        """The one person whom all these photos show: the most prominent in each, unless another recurs.

        A small or slender picture is a crop already, and so is one in which nobody is found.
        """
        choices = [self._prominent(photo) for photo in photos]
        if len(choices) == 1 or all(len(crops) == 1 for crops, _ in choices):
            return [crops[0] for crops, _ in choices]
        vectors = [unit(self.describe(crops).astype(np.float32)) for crops, _ in choices]
        chosen = []
        for own, (crops, prominence) in zip(vectors, choices, strict=True):
            recurrence = np.mean([(own @ other.T).max(axis=1) for other in vectors if other is not own], axis=0)
            chosen.append(crops[int(np.argmax(recurrence + PHOTOS.prominence * prominence))])
        return chosen

    def _prominent(self, photo: Picture) -> tuple[list[Picture], Floats]:
        """The few people who may be the photo's subject, and how prominent each is, from 1 down."""
        height, width = photo.shape[:2]
        if max(height, width) <= 400 or height >= 1.9 * width or not len(found := self.people_in(photo)):
            return [photo], np.ones(1)
        prominence = np.sqrt(areas(found.xyxy)) * (1 - np.abs(centres(found.xyxy)[:, 0] / width - 0.5))
        best = [row for row in np.argsort(-prominence)[:4] if prominence[row] > 0.5 * prominence.max()]
        return [cut(photo, found.xyxy[row]) for row in best], prominence[best] / prominence.max()


def identity_folders(folder: Path) -> dict[str, list[Path]]:
    """The pictures in each of a folder's folders, by its name."""
    if not folder.is_dir():
        raise PacerError(f"{folder} is not a folder")
    inner = (each for each in sorted(folder.iterdir()) if each.is_dir() and not each.name.startswith((".", "__MACOSX")))
    if not (found := {each.name: files for each in inner if (files := pictures_in(each))}):
        raise PacerError(f"{folder} must hold a folder of pictures for each identity, and has none")
    return found


def search(settings: Settings, probes: Sequence[Path], folder: Path, top: int) -> Iterator[tuple[str, int, str, float]]:
    """Probe, rank, identity and score."""
    recogniser = Recogniser(settings)
    wanted = list(map(_files, probes))
    folders = identity_folders(folder)
    queries = [View("", _camera(files[0]), _described(recogniser, files)) for files in wanted]
    views = _gallery_views(Cache(settings), recogniser, folder, folders)
    gallery = Gallery(views, queries, blind=len(queries) < PHOTOS.few_probes)
    # Single images may well show one target many times, so only a camera's folders are weighed against each other.
    groups = defaultdict(list)
    for place, (probe, view) in enumerate(zip(probes, queries, strict=True)):
        groups[view.camera * probe.is_dir(), place // _PROBES_AT_ONCE].append(place)
    ranked = {}
    for (camera, _), places in groups.items():
        scores = (gallery.contested if camera else gallery.scores)([queries[place] for place in places])
        for place, row in zip(places, scores, strict=True):
            ranked[place] = [(column, float(row[column])) for column in np.argsort(-row, kind="stable")[:top].tolist()]
    for place, probe in enumerate(probes):
        for rank, (column, score) in enumerate(ranked[place], 1):
            yield str(probe), rank, gallery.identities[column], round(score, 4)


def _files(path: Path) -> list[Path]:
    if not (files := pictures_in(path) if path.is_dir() else [path]):
        raise PacerError(f"{path} holds no pictures")
    return files


def _camera(file: Path) -> str:
    return camera_in_name(file.stem) or ""


def _described(recogniser: Recogniser, files: Sequence[Path]) -> Floats:
    parts = (files[start : start + _PHOTOS_AT_ONCE] for start in range(0, len(files), _PHOTOS_AT_ONCE))
    return np.concatenate([recogniser.describe(recogniser.subjects(list(map(read_picture, part)))) for part in parts])


def _gallery_views(cache: Cache, recogniser: Recogniser, root: Path, folders: dict[str, list[Path]]) -> list[View]:
    """Vectors are cached for the whole gallery. Only the views whose files changed are described again."""
    name = digest(root.resolve(), recogniser.version()) + ".npz"
    kept: dict[str, Floats] = {}
    with suppress(OSError, ValueError, KeyError, zipfile.BadZipFile):
        if path := cache.find(name):
            with np.load(path) as saved:
                kept = dict(zip(saved["keys"].tolist(), np.split(saved["vectors"], saved["ends"][:-1]), strict=True))
    views = {}
    for identity, pictures in folders.items():
        for camera, group in groupby(sorted(pictures, key=_camera), _camera):
            files = list(group)
            key = digest(identity, [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files])
            views[key] = View(identity, camera, kept[key] if key in kept else _described(recogniser, files))
    if views.keys() != kept.keys():
        vectors = [view.vectors for view in views.values()]
        with cache.writing(name) as file:
            np.savez(file, keys=list(views), vectors=np.concatenate(vectors), ends=np.cumsum(list(map(len, vectors))))
    return list(views.values())


def read_bibs(settings: Settings, photos: Sequence[Path], bibs: Sequence[str]) -> Iterator[tuple[str, str, float]]:
    """File, bib and confidence, for each person with a number. Given `bibs`, only those can be read."""
    recogniser, index = Recogniser(settings), BibIndex(bibs)
    for path in [file for photo in photos for file in _files(photo)]:
        picture = read_picture(path)
        boxes = list(recogniser.people_in(picture).xyxy) or [np.array([0.0, 0, *picture.shape[1::-1]])]
        found = [bib for box in boxes if (bib := recogniser.read_bib([(picture, box)]))]
        for text, confidence in in_photo([(bib, *best_number(bib.votes, bibs, index)) for bib in found]):
            yield str(path), text, round(confidence, 3)
