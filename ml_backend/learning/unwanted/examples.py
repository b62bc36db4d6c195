"""The tracks that people kept and deleted in a project's latest tasks. Each task is read once for each change."""

import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from importers.label_studio.choice import submitted_work
from importers.label_studio.results import saved_annotation
from importers.sources import blaming
from label_configs.roles import Roles, read_roles
from ml_backend.identity.store import PeopleStore
from ml_backend.learning.unwanted.features import TrackFeatures, track_features
from ml_backend.learning.unwanted.fitting import Examples
from ml_backend.learning.unwanted.review import Review, review, shown_prelabels
from ml_backend.models.store import Kind, ModelStore, ProjectKey
from ml_backend.prelabel.delivery import Delivery
from ml_backend.runtime.cache import digest, in_use
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json
from ml_backend.studio.session import StudioUnavailable
from ml_backend.studio.task_ref import TaskRef, is_pacers
from ml_backend.vision.track_matching import unmatched_tracks
from ml_backend.vision.views import view_of
from tracks.annotation import Annotation
from tracks.errors import PacerError, explain, writing_to
from tracks.track import Track
from tracks.video import probe

FORMAT = 3
_MOST_TRACKS = 3000
_FOLDER = "examples"


def drop_examples(settings: Settings, project: Json) -> None:
    """They hold embeddings. When they are made again, those of forgotten people are left out."""
    shelf = ModelStore(settings, ProjectKey.of(project))
    with shelf.learning(Kind.FILTER), suppress(FileNotFoundError):
        shutil.rmtree(shelf.folder / _FOLDER)


class ExampleReader:
    """Hold the shelf's lock for learning a filter."""

    def __init__(self, settings: Settings, delivery: Delivery, project: Json) -> None:
        shelf = ModelStore(settings, ProjectKey.of(project))
        self._delivery, self._project, self._roles = delivery, project["id"], read_roles(project["label_config"])
        self._folder, self._learnt = shelf.folder / _FOLDER, shelf.live()
        self._people = PeopleStore.of(settings, project["id"], project["created_at"])
        self._must_read = bool(self._learnt.filter)
        self.faults: dict[int, str] = {}
        self.compared = 0
        """Tasks whose work `compare` has held against Pacer's tracks."""

    def read(self, tasks: Sequence[Json], show: Callable[[float, int], None]) -> Examples | None:
        """From these briefly listed tasks, the newest first. None while there is no filter and nobody has deleted a
        track: until then no model is loaded and no video analysed."""
        recipe = (FORMAT, self._delivery.models.embedder_digest, self._roles.labels)
        files = {task["id"]: self._folder / digest(task, recipe) for task in tasks}
        self._folder.mkdir(parents=True, exist_ok=True)
        for stale in set(self._folder.iterdir()) - set(files.values()):
            stale.unlink()
        found = {number: part for number, file in files.items() if (part := _load(file)) is not None}
        for place, (number, file) in enumerate([*files.items()] * 2):
            # An empty file marks a task without deletions. It is read again once another task has some.
            in_earnest = self._in_earnest(found.values())
            if number not in found and (in_earnest or not file.exists()):
                show(min(place, len(files)), len(files))
                part = self._try(number, partial(self._reviewed, in_earnest=in_earnest))
                if number not in self.faults:
                    _save(file, part, number)
                if part is not None:
                    found[number] = part
        parts = [found[number] for number in files if len(found.get(number, ()))]
        if not (parts and self._in_earnest(parts)):
            return None
        return Examples.joined(parts[: np.searchsorted(np.cumsum(list(map(len, parts))), _MOST_TRACKS) + 1])

    def compare(self, tasks: Sequence[Json], show: Callable[[float, int], None]) -> Examples | None:
        """Like `read`, but work that did not start from pre-labels deletes what Pacer would have proposed beside it.
        None if that is nothing."""
        parts: list[Examples] = []
        for place, task in enumerate(tasks):
            if sum(map(len, parts)) < _MOST_TRACKS:
                show(place, len(tasks))
                parts += filter(None, [self._try(task["id"], self._compared)])
        if all(part.wanted.all() for part in parts):
            return None
        self._must_read, self.compared = True, len(parts)
        own, reviewed = Examples.joined(parts), self.read(tasks, show)
        return Examples.joined([own, reviewed[~np.isin(reviewed.tasks, own.tasks)]]) if reviewed else own

    def _in_earnest(self, parts: Iterable[Examples]) -> bool:
        return self._must_read or any(not part.wanted.all() for part in parts)

    def _try(self, number: int, read: Callable[[TaskRef, Json, Json], Examples | None]) -> Examples | None:
        """`read` takes a video of the task, the task and its work. A task that cannot be read counts as empty, and is
        fitted again next time."""
        try:
            with blaming(f"task {number}"):
                task = self._delivery.studio.task(self._project, number, full=True)
                if task and (work := submitted_work(task)) and work["result"]:
                    orders = TaskRef.of(self._project, task, self._roles).views
                    parts = [read(order, task, work) for order in orders if order.roles.is_video]
                    if found := [part for part in parts if part]:
                        return Examples.joined(found)
                    return None if None in parts else _NONE
        except StudioUnavailable:
            raise
        except PacerError as error:
            self.faults[number] = str(error)
        except OSError as error:
            self.faults[number] = f"task {number}: {explain(error)}"
        return _NONE

    def _reviewed(self, order: TaskRef, task: Json, work: Json, in_earnest: bool) -> Examples | None:
        # Where Pacer proposed nothing, the video has not been analysed either.
        if not any(map(is_pacers, task["predictions"])):
            return _NONE
        if (
            not (shown := shown_prelabels(list(filter(is_pacers, task["predictions"])), work, order.roles))
            and not in_earnest
        ):
            return None
        with self._opened(order, work) as (path, submitted):
            judged = review(saved_annotation(shown, "", submitted.video, order.rate, order.roles).targets, submitted)
            return self._examples(order, path, submitted, judged) if in_earnest or not judged.wanted.all() else None

    def _compared(self, order: TaskRef, task: Json, work: Json) -> Examples | None:
        """Only of the labels that the work uses."""
        if shown_prelabels(list(filter(is_pacers, task["predictions"])), work, order.roles):
            return None
        with self._opened(order, work) as (path, submitted):
            if not (
                used := {track.label for track in self._as_proposed(submitted.targets, order.roles)}
                & self._labels(order.roles)
            ):
                return None
            found = self._delivery.prelabeller.annotate(path, order.roles, learnt=replace(self._learnt, filter=None))
            proposed = [track for track in found.tracks if track.label in used]
            return self._examples(order, path, submitted, review(proposed, submitted))

    @contextmanager
    def _opened(self, order: TaskRef, work: Json) -> Iterator[tuple[Path, Annotation]]:
        with in_use(self._delivery.fetch(order)) as path:
            yield path, saved_annotation(work["result"], "", probe(path), order.rate, order.roles)

    def _examples(self, order: TaskRef, path: Path, submitted: Annotation, judged: Review) -> Examples:
        analysis = self._delivery.prelabeller.pipeline.analyse(path, order.roles, live=self._learnt)
        traits = track_features(self._as_proposed(judged.tracks, order.roles), analysis, view_of(path, analysis.video))
        traits.embeddings[self._forgotten(order.task, submitted, judged)] = np.nan
        return Examples(traits, judged.wanted, judged.seconds, np.full(len(traits), order.task))

    def _labels(self, roles: Roles) -> set[str | None]:
        return set(self._delivery.models.match(roles, self._learnt).labels.values())

    def _as_proposed(self, tracks: Iterable[Track], roles: Roles) -> list[Track]:
        """People who are proposed without a label get one from whoever draws them."""
        labels = self._labels(roles)
        return [track if track.label in labels else replace(track, label=None) for track in tracks]

    def _forgotten(self, number: int, submitted: Annotation, judged: Review) -> list[int]:
        clip = self._people.records().get(number) if self._people.exists() else None
        ids = {region for target in (clip.targets if clip else ()) if target.forgotten for region in target.regions}
        if not (theirs := [track for track in submitted.tracks if track.id in ids]):
            return []
        others = unmatched_tracks(judged.tracks, theirs, submitted.video)
        return [row for row, track in enumerate(judged.tracks) if track not in others or track.id in ids]


_NONE = Examples(
    TrackFeatures(np.zeros(0, str), *[np.zeros((0, 0))] * 3), np.zeros(0, bool), np.zeros(0), np.zeros(0, int)
)


def _save(file: Path, part: Examples | None, task: int) -> None:
    with writing_to(file.parent), file.open("wb") as opened:
        if part is not None:
            np.savez_compressed(opened, **vars(part.features), wanted=part.wanted, seconds=part.seconds, task=task)


def _load(file: Path) -> Examples | None:
    try:
        with np.load(file) as stored:
            traits = TrackFeatures(*(stored[name] for name in ("labels", "values", "embeddings", "views")))
            return Examples(traits, stored["wanted"], stored["seconds"], np.full(len(traits), stored["task"]))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None
