"""Reading from Label Studio what remains to pre-label, and which projects are new."""

import logging
import time
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from label_configs.roles import Roles, read_roles
from ml_backend.models.store import LiveModels, ModelStore, ProjectKey
from ml_backend.prelabel.delivery import Delivery
from ml_backend.prelabel.jobs import PrelabelJob, PrelabelQueue
from ml_backend.prelabel.reports import Reports
from ml_backend.runtime.executor import Executor, Priority
from ml_backend.runtime.loop import SWEEP_SECONDS, ProjectLoop, Routine
from ml_backend.studio.backend import renew_login, same_address
from ml_backend.studio.client import Studio
from ml_backend.studio.local_files import StorageKeeper
from ml_backend.studio.session import StudioError, StudioUnavailable
from ml_backend.studio.task_ref import VERSION_PREFIX
from tracks.errors import PacerError, explain

log = logging.getLogger(__name__)

RETRY_SECONDS = 5.0
"""Before a project is read again when Label Studio or the disk has failed."""
NEW_PROJECT_SECONDS = 1.5
POLL_SECONDS = 1.0
"""Between two looks at the learnt models, which a command in another process may change."""
_MOST_QUEUED = 1000
"""Tasks of one project. The rest are read when these are done."""
_WAITING_SHARE = 0.2
"""Of the cache, for videos that wait to be tracked. Before one's turn as much again is tracked, and as much fetched."""
_WAITING_SECONDS = 0.2


class Watcher:
    """Keeps the queue in step with the connected projects. Does nothing without an API key."""

    def __init__(
        self, delivery: Delivery, executor: Executor, loop: ProjectLoop, reports: Reports, stored: Callable[[int], None]
    ) -> None:
        self.queue = PrelabelQueue(delivery, executor, reports, self.look, self.retry, stored)
        self._delivery, self._executor, self._loop, self._reports = delivery, executor, loop, reports
        self._settings, self._studio = delivery.settings, delivery.studio
        self._storages = StorageKeeper(self._settings, self._studio)
        self._versions: dict[int, str] = {}
        """Of the projects that were connected when last looked at."""
        self._models: dict[int, tuple[ModelStore, LiveModels]] = {}
        self._cut_short: set[int] = set()
        self._unrated: deque[PrelabelJob] = deque()
        self._downloaded: dict[PrelabelJob, int] = {}
        self._syncing, self._rating = Routine("pre-labels", self._visit), Routine("frame rates", self._set_rates)
        if delivery.has_api:
            loop.every(POLL_SECONDS, "pre-labels", self._poll)
            with suppress(OSError):  # Label Studio's next call names the project again.
                for project in loop.connected():
                    self.look(project)

    def look(self, project: int, delay: float = 0.0) -> None:
        if self._delivery.has_api:
            self._loop.request(self._syncing, project, delay)

    def retry(self, project: int) -> None:
        self.look(project, RETRY_SECONDS)

    def greeted(self, project: int, version: str) -> None:
        """Label Studio calls /setup on connecting, but also on every page load and whenever its backends are listed."""
        if self._delivery.has_api and self._versions.get(project) != version and not self.is_looking_at(project):
            self._remember(project)
            self.look(project, 0.3)  # The first call comes just before the backend is saved.

    def is_looking_at(self, project: int) -> bool:
        return self._syncing.current == project

    def checked(self, project: int) -> bool:
        """Whether everything that the project needs is known to be queued."""
        prompted = self._syncing.due.get(project, 0) < time.monotonic() + RETRY_SECONDS
        return project in self._versions and not (prompted or project in self._cut_short)

    def _visit(self, project: int) -> float | None:
        try:
            again = SWEEP_SECONDS if self._sync(project) else self._forget(project)
        except StudioUnavailable as error:
            self._reports.studio_problem(str(error))
            return RETRY_SECONDS
        except (PacerError, OSError) as error:
            self._reports.project_problem(project, explain(error))
            self.queue.clear(project)
            return RETRY_SECONDS if isinstance(error, OSError) else SWEEP_SECONDS
        self._reports.studio_problem(None)
        return again

    def _forget(self, project: int) -> float | None:
        """A call to /setup during this visit went unheeded, so a known project gets one more."""
        was_known = project in self._loop.connected()
        self._versions.pop(project, None)
        self._models.pop(project, None)
        self._cut_short.discard(project)
        self._reports.project_gone(project)
        self.queue.clear(project)
        self._delivery.state.drop_project(project)
        return 1.0 if was_known else None

    def _sync(self, project: int) -> bool:
        """Queue what the project lacks. False if it is gone, or does not use this backend."""
        try:
            found = self._studio.project(project)
            backends = self._studio.backends(project)
        except StudioError as error:
            if error.status == 404:
                return False
            raise
        if not backends:
            return False
        first = backends[0]  # Label Studio asks no other.
        roles = read_roles(found["label_config"])
        store = ModelStore(self._settings, ProjectKey.of(found))
        live = store.live()
        self._models[project] = store, live
        version = self._delivery.prelabeller.version(roles, live)
        # Listing made Label Studio ask each backend for its version, which tells this one under any name.
        if not (first["model_version"] == version or same_address(first["url"], self._settings.backend_url or "")):
            return False
        if (found["model_version"] or "").startswith(VERSION_PREFIX) and found["model_version"] != first["title"]:
            # `pacer prelabel` named its version while there was no backend. The label stream must now follow this one.
            self._studio.update_project(project, model_version=first["title"])
        with suppress(StudioError):  # Only Start Training needs it, and the next look tries again.
            renew_login(self._settings, self._studio, first)
        with suppress(StudioError):  # Only the editor needs them.
            self._storages.update(project)
        self._remember(project)
        self._versions[project] = version
        self._drop_outdated(project, roles, version, live)
        self._reports.project_ready(project, version, self._delivery.models.check_labels(roles, live))
        self._enqueue(project, roles, version, live)
        return True

    def _remember(self, project: int) -> None:
        with suppress(OSError):  # It only saves waiting for Label Studio's first call after a restart.
            self._delivery.state.add_project(project)

    def _drop_outdated(self, project: int, roles: Roles, version: str, live: LiveModels) -> None:
        """What a request asked for is made with the new config and models instead."""
        for job in self.queue.jobs(project):
            if (job.ref.roles, job.ref.version) != (roles, version) and self._executor.drop(job) and job.trusted:
                self.queue.add(replace(job.ref, roles=roles, version=version, live=live), trusted=True)

    def _enqueue(self, project: int, roles: Roles, version: str, live: LiveModels) -> None:
        self._cut_short.discard(project)
        jobs = self.queue.jobs(project)
        known = {job.ref.work for job in jobs}
        wanted, count = dict[int, Hashable](), 0
        for ref in self._delivery.pending(project, roles, version, live):
            wanted[ref.task] = ref.work
            if not self._reports.may_try(ref):
                continue
            if (count := count + 1) > _MOST_QUEUED:
                self._cut_short.add(project)
                return
            if ref.work not in known:
                job = self.queue.add(ref)
                if ref.lacks_rate:
                    self._unrated.append(job)
                    self._loop.request(self._rating, 0)
        for job in jobs:
            is_asked_for = job.trusted or job.base_priority is Priority.OPENED
            if not (is_asked_for or wanted.get(job.ref.task) == job.ref.work):
                self._executor.drop(job)
        self._reports.keep_failures(project, wanted)

    def _poll(self) -> None:
        for project in list(self._cut_short):
            if all(job.started for job in self.queue.jobs(project)):
                self.look(project)
        for project, (store, known) in list(self._models.items()):
            with suppress(PacerError, OSError):  # The next sweep reports it.
                if (live := store.live()) != known:
                    self._models[project] = store, live
                    self.look(project)

    def _set_rates(self, _: int) -> float | None:
        """Ahead of the tracking, so that whoever opens a task early finds its frame rate there. That takes the video,
        so it goes only as far ahead as the cache keeps videos until their turn."""
        while self._unrated:
            self._loop.checkpoint()
            self._downloaded = {job: size for job, size in self._downloaded.items() if not job.finished.is_set()}
            if sum(self._downloaded.values()) > _WAITING_SHARE * self._settings.cache_bytes:
                return _WAITING_SECONDS
            job, crashes = self._unrated.popleft(), self._executor.crashes
            guard = "rate", job.ref.key, job.ref.created
            with suppress(Exception):  # The job itself meets the same fault, and reports it.
                if not (job.rated.is_set() or job.dropped or crashes.deaths(*guard)):
                    with crashes.watching(*guard):
                        self._delivery.with_rate(job.ref)
                    if size := self._delivery.downloaded_bytes(job.ref):
                        self._downloaded[job] = size
        return None


class NewProjects:
    """Label Studio announces no new project, so they are polled for. Each is connected once its config suits."""

    def __init__(self, studio: Studio, loop: ProjectLoop, reports: Reports, connect: Callable[[int], object]) -> None:
        self._studio, self._reports, self._connect = studio, reports, connect
        self._newest: int | None = None
        self._waiting: set[int] = set()
        """A project is left alone for one round, in which `pacer create` may connect it."""
        loop.every(NEW_PROJECT_SECONDS, "new projects", self._poll)

    def _poll(self) -> None:
        try:
            newest = next(self._studio.projects(), {"id": 0})["id"] if self._newest is None else self._newest
            self._newest, oldest = newest, min(self._waiting, default=newest + 1)
            recent = takewhile(lambda project: project["id"] >= oldest, self._studio.projects())
            configs = {project["id"]: project["label_config"] for project in recent}
            unsuited = {each for each in self._waiting & configs.keys() if not self._attach(each, configs[each])}
            self._waiting = unsuited | {each for each in configs if each > newest}
            self._newest = max([newest, *self._waiting])
        except StudioError as error:
            self._reports.studio_problem(str(error))
        else:
            self._reports.studio_problem(None)

    def _attach(self, project: int, config: str) -> bool:
        """False if it is worth trying again."""
        try:
            if read_roles(config).box is None:
                return False
        except PacerError:
            return False
        try:
            if not self._studio.backends(project):
                self._connect(project)
                log.info("project %d is connected", project)
        except StudioUnavailable:
            raise
        except PacerError as error:
            self._reports.project_problem(project, str(error))
        return True
