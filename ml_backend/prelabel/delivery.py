"""Giving each task exactly one prediction, for the server and the commands alike.

Label Studio refuses no duplicate, and a prediction can reach it in two ways: the API, or the reply to /predict, which
is the only one that a waiting label stream sees. Both are taken under the task's writer lock, after reading it again.
"""

import json
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Self

from filelock import BaseFileLock, Timeout

from exporters.label_studio.results import rate_data
from label_configs.roles import Roles, read_roles
from ml_backend.models.registry import prelabelled_views
from ml_backend.models.store import NOTHING_LEARNT, LiveModels, ModelStore, ProjectKey
from ml_backend.prelabel import superseding
from ml_backend.prelabel.prelabeller import Prelabeller, joined
from ml_backend.runtime.cache import Cache, digest, file_stamp
from ml_backend.runtime.files import in_use
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import UNPREDICTED, UNTOUCHED, Json, Studio, where
from ml_backend.studio.session import Session, StudioError, with_retries
from ml_backend.studio.task_ref import TaskRef, TaskSource
from ml_backend.vision.scan import Progress
from tracks.errors import PacerError
from tracks.video import probe

STORING_SECONDS = 15.0
"""How long Label Studio may take to store the prediction in a reply. After that the reply counts as lost."""

HASTY_SECONDS = 3.0
"""For calls made while Label Studio waits for a reply: all its workers may be waiting, with none left to answer."""

NOTICE = "pacer_problem"
"""The key in a task's data, and so the Data Manager's column, for why it has no pre-labels. The editor shows no error
of a backend, and a prediction that held only a message would pass for the task's pre-labels."""

Predict = Callable[[Path, Roles, float, Progress, LiveModels], Json]
"""`Prelabeller.predict`, wherever it runs."""

_IN_LABEL_STREAM = where("locks", "empty", False)
_NOT_IN_LABEL_STREAM = where("locks", "empty", True)


def _lacking(version: str) -> Json:
    return where("predictions_model_versions", "not_contains", [version], "List")


class Posted(Enum):
    CHANGED = auto()
    """The task needs another prediction than the one given."""
    STORED = auto()
    NEEDLESS = auto()


@dataclass(frozen=True)
class PrelabelTask(TaskRef):
    """A task with the models that it is to be pre-labelled by."""

    version: str = ""
    live: LiveModels = NOTHING_LEARNT
    unasked: bool = False
    """Pacer chose the task for being untouched, and leaves it alone if someone starts on it."""

    @classmethod
    def of(cls, project: int, task: Json, roles: Roles, version: str = "", live: LiveModels = NOTHING_LEARNT) -> Self:
        return replace(super().of(project, task, roles), version=version, live=live)

    @property
    def work(self) -> Hashable:
        """Equal for requests that one job can fill."""
        return self.key, self.roles, self.version


def _part_done(progress: Progress, part: int, parts: int, share: float) -> None:
    progress((part + share) / parts)


def _stored(studio: Studio, ref: PrelabelTask) -> list[Json]:
    return [each for each in studio.predictions(ref.task) if each["model_version"] == ref.version]


class Delivery(TaskSource):
    """Thread-safe. Without an API key it still makes predictions and hands them over in replies."""

    def __init__(self, settings: Settings, prelabeller: Prelabeller) -> None:
        super().__init__(settings)
        self.prelabeller, self.models = prelabeller, prelabeller.models
        self._hasty = Studio(settings, Session(settings, HASTY_SECONDS))
        self._cache = Cache(settings)

    def recipe(self, project: int) -> tuple[Roles, LiveModels]:
        """The project's config and learnt models, just now."""
        found = self.studio.brief(project)
        return read_roles(found["label_config"]), ModelStore(self.settings, ProjectKey.of(found)).live()

    def pending(
        self, project: int, roles: Roles, version: str, live: LiveModels = NOTHING_LEARNT, page: int = 0
    ) -> Iterator[PrelabelTask]:
        """The tasks that lack this version: those that someone opened too early, then the untouched ones.

        With a small `page`, each was read shortly before it comes.
        """
        superseding.delete_retired(self.studio, project)
        owed = set()
        for key in self.state.owed(project):
            task = self.studio.task(project, key.task, _lacking(version))
            if task and (ref := PrelabelTask.of(project, task, roles, version, live)).key == key:
                owed.add(key.task)
                yield ref
            else:
                self.state.settle(key)
        for task in self.studio.tasks(project, _lacking(version), *UNTOUCHED, full=False, size=page):
            if task["id"] not in owed:
                yield replace(PrelabelTask.of(project, task, roles, version, live), unasked=True)

    def reread(self, ref: PrelabelTask) -> PrelabelTask | None:
        """With the task's present data. None if it needs no prediction now, or its media, config or models changed."""
        untouched = UNTOUCHED if ref.unasked and self.state.handed(ref.key) is None else ()
        try:
            task = self.studio.task(ref.project, ref.task, _lacking(ref.version), *untouched)
            if not task or self.recipe(ref.project) != (ref.roles, ref.live):
                return None
        except StudioError as error:
            if error.status == 404:
                return None
            raise
        fresh = PrelabelTask.of(ref.project, task, ref.roles, ref.version, ref.live)
        return replace(fresh, unasked=ref.unasked) if fresh.key == ref.key else None

    def downloaded_bytes(self, ref: PrelabelTask) -> int:
        """What the videos that tell the task's frame rates take of the cache."""
        views = (view for view in ref.views if view.lacks_rate and not self.media.local_file(view.address))
        return sum(self.fetch(view).stat().st_size for view in views)

    @with_retries
    def with_rate(self, ref: PrelabelTask) -> PrelabelTask:
        """Write the video's frame rate into a task that lacks one, unless something already counts frames without it.

        That is any annotation, draft or prediction, and any editor that has the task open. The label stream reads a
        task before it asks the backend, so it keeps the old data even while it waits.
        """
        if not (ref.lacks_rate and self.has_api):
            return ref
        rates: Json = {}
        for view in ref.views:
            # Views that share a key get the first one's rate.
            if view.lacks_rate and view.roles.rate_key not in rates:
                with in_use(self.fetch(view)) as path:
                    rates |= rate_data(view.roles, probe(path, whole=True))
        with self.data_lock(ref):
            free = (*UNTOUCHED, UNPREDICTED, _NOT_IN_LABEL_STREAM)
            unused = self.studio.task(ref.project, ref.task, *free)
            task = unused or self.studio.task(ref.project, ref.task)
            if not task or (fresh := replace(ref, data=task["data"])).key != ref.key:
                return ref
            if unused and fresh.lacks_rate and self.state.handed(ref.key) is None:
                fresh = replace(fresh, data=fresh.data | rates)
                self.studio.set_task_data(ref.task, fresh.data)
            return fresh

    def predict(self, ref: PrelabelTask, progress: Progress, job: Predict | None = None) -> Json:
        """Made once, by `job` or else in this thread, and cached until Label Studio can take it."""
        self.models.check_labels(ref.roles, ref.live)
        name = self._cache_name(ref)
        with self.state.lock("predict", name):
            if kept := self.kept(ref):
                return kept
            views, parts = self.proposed_views(ref), []
            for place, view in enumerate(views):
                with in_use(self.fetch(view)) as path:
                    done = partial(_part_done, progress, place, len(views))
                    parts.append((job or self.prelabeller.predict)(path, view.roles, view.rate, done, ref.live))
            prediction = joined(parts, self.prelabeller.version(ref.roles, ref.live))
            with suppress(OSError), self._cache.writing(name) as file:
                file.write(json.dumps(prediction).encode())
            return prediction

    def proposed_views(self, ref: PrelabelTask) -> list[PrelabelTask]:
        """Those that get pre-labels."""
        able = [view for view in prelabelled_views(ref.roles) if self.models.match(view, ref.live).labels]
        return [view for view in ref.views if view.roles in able]

    def kept(self, ref: PrelabelTask) -> Json | None:
        """The prediction, if it has been made."""
        try:
            path = self._cache.find(self._cache_name(ref))
            return json.loads(path.read_bytes()) if path else None
        except (PacerError, OSError, ValueError):
            return None

    @with_retries
    def post(self, ref: PrelabelTask, prediction: Json) -> Posted:
        """Store the prediction through the API unless it is there already."""
        while True:
            with self.writer_lock(ref):
                if (fresh := self.reread(ref)) is None:
                    self.state.settle(ref.key)
                    return Posted.STORED if self._deduplicate(ref) else Posted.NEEDLESS
                if fresh.footage != ref.footage or ref.created not in (None, fresh.created):
                    return Posted.CHANGED
                if time.time() > (self.state.handed(ref.key) or 0) + STORING_SECONDS:
                    self._store(fresh, prediction)
                    self.state.settle(ref.key)
                    return Posted.STORED
            time.sleep(0.3)

    def post_notice(self, ref: TaskRef, cause: str | None) -> None:
        """Show beside the task why it has no pre-labels or, with None, take that away."""
        if not self.has_api or ref.data.get(NOTICE) == cause:
            return
        with suppress(StudioError, OSError), self.data_lock(ref):
            task = self.studio.task(ref.project, ref.task)
            if task and TaskRef.of(ref.project, task, ref.roles).key == ref.key:
                data = {key: value for key, value in task["data"].items() if key != NOTICE}
                self.studio.set_task_data(ref.task, data | ({NOTICE: cause} if cause else {}))

    def writer_lock(self, ref: PrelabelTask) -> BaseFileLock:
        return self.state.lock("write", ref.key)

    def data_lock(self, ref: TaskRef) -> BaseFileLock:
        """Label Studio replaces a task's data whole, so those who change it take turns."""
        return self.state.lock("data", ref.key)

    def note_opened(self, ref: PrelabelTask) -> None:
        """An editor is about to open the task: its rate is final, and it is owed pre-labels whatever is drawn."""
        if self.has_api:
            self.state.owe(ref.key)
            # A rate that is being written just now must land before the editor reads the task.
            with suppress(Timeout), self.data_lock(ref).acquire(timeout=HASTY_SECONDS):
                pass

    def hand_over(self, ref: PrelabelTask, asked_at: float) -> bool:
        """Whether a reply may carry the prediction; if so, others now wait for it. Call it under the writer lock."""
        handed, stored = self.state.handed(ref.key) or 0, []
        try:
            stored = _stored(self._hasty, ref)
            while not stored and time.time() < handed + 2:
                time.sleep(0.2)
                stored = _stored(self._hasty, ref)
            if stored:
                if handed or not self._hasty.task(ref.project, ref.task, _IN_LABEL_STREAM, *UNTOUCHED):
                    return False
                # It was posted just after the label stream looked, and the stream shows only what the reply holds.
                if not superseding.was_rewritten(stored[0]):
                    self._hasty.delete_prediction(stored[0]["id"])
            superseding.retire(self._hasty, superseding.replaceable(self._hasty, ref.project, ref.task))
        except StudioError:
            if stored or handed >= asked_at:
                return False
        self.state.owe(ref.key, handed=True)
        return True

    def _store(self, ref: PrelabelTask, prediction: Json) -> None:
        if earlier := superseding.replaceable(self.studio, ref.project, ref.task):
            superseding.overwrite(self.studio, earlier, prediction)
        else:
            self._deduplicate(ref, self.studio.add_prediction(ref.task, prediction)["id"])

    def _deduplicate(self, ref: PrelabelTask, own: int | None = None) -> bool:
        """Whether the task has its prediction. Duplicates come from a lost answer, or from another machine's Pacer.

        The first stays, and so does one that an editor may have started from.
        """
        stored = [each["id"] for each in _stored(self.studio, ref)]
        for copy in stored[1:]:
            if copy == own or self.studio.task(ref.project, ref.task, _NOT_IN_LABEL_STREAM, *UNTOUCHED):
                self.studio.delete_prediction(copy)
        return bool(stored)

    def _cache_name(self, ref: PrelabelTask) -> str:
        files = [self.media.local_file(view.address) for view in ref.views]
        stamps = [file_stamp(file) if file else ref.created for file in files]
        return digest(self.studio.session.url, ref.work, ref.footage, stamps) + ".json"
