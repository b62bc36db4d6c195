"""Searching folders of pictures and reading bibs in photos, without Label Studio."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import numpy as np

from ml_backend.identity.appearance import Gallery, View
from ml_backend.identity.bibs import BibIndex, best_number, in_photo
from ml_backend.identity.recognition import Recogniser
from ml_backend.runtime.cache import Cache, digest
from ml_backend.runtime.settings import Settings
from tracks.arrays import Floats
from tracks.cameras import camera_in_name
from tracks.errors import PacerError
from tracks.stills import pictures_in, read_picture

_PHOTOS_AT_ONCE = 24
_PROBES_AT_ONCE = 2000
_FEW_PROBES = 10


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
    asked = [View("", _camera(files[0]), _described(recogniser, files)) for files in wanted]
    gallery = Gallery(
        _gallery_views(Cache(settings), recogniser, folder, folders), asked, blind=len(asked) < _FEW_PROBES
    )
    # Single images may well show one target many times, so only a camera's folders are weighed against each other.
    groups = defaultdict(list)
    for place, (probe, view) in enumerate(zip(probes, asked, strict=True)):
        groups[view.camera * probe.is_dir(), place // _PROBES_AT_ONCE].append(place)
    ranked = {}
    for (camera, _), places in groups.items():
        scores = (gallery.contested if camera else gallery.scores)([asked[place] for place in places])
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
