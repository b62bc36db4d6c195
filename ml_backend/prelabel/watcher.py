"""Reading from Label Studio what remains to pre-label. Requests only say where to look, so none can be missed."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from label_configs.roles import Roles, read_roles
from ml_backend.models.store import LiveModels, ModelStore, ProjectKey
from ml_backend.prelabel.delivery import Delivery
from ml_backend.prelabel.reports import Reports
from ml_backend.runtime.crashes import Crashes
from ml_backend.runtime.executor import Job, Scheduler
from ml_backend.runtime.settings import Settings
from ml_backend.setup.projects import connect, same_address
from ml_backend.studio.login import renew_login
from ml_backend.studio.session import StudioError, StudioUnavailable
from ml_backend.studio.task_ref import VERSION_PREFIX
from tracks.errors import PacerError, explain

log = logging.getLogger(__name__)

SWEEP_SECONDS = 60.0
"""Between two looks at a connected project when nothing prompts one: the delay that a lost webhook costs."""
RETRY_SECONDS = 5.0
NEW_PROJECT_SECONDS = 1.5
SHELF_SECONDS = 1.0
"""Between two looks at the learnt models, which a command in another process may change."""
_MOST_QUEUED = 1000
"""Tasks of one project. The rest are read when these are done."""
_WAITING_SHARE = 0.2
"""Of the cache, for videos that wait to be tracked. Before one's turn as much again is tracked, and as much fetched."""
_WAITING_SECONDS = 0.2
_MOST_HINTS = 1000
"""Projects waiting for a look. Anyone who can reach the server can send a hint."""


class Watcher:
    """Does nothing without an API key."""

    def __init__(
        self, settings: Settings, delivery: Delivery, scheduler: Scheduler, reports: Reports, attach_url: str | None
    ) -> None:
        self._settings, self._delivery, self._scheduler, self._reports = settings, delivery, scheduler, reports
        self._studio = delivery.studio
        self._changed = threading.Condition()
        self._stopped = threading.Event()
        self._due: dict[int, float] = {}
        with suppress(OSError):  # Label Studio's next call names the project again.
            self._due = dict.fromkeys(delivery.ledger.projects(), 0.0)
        self._looking: int | None = None
        self._versions: dict[int, str] = {}
        """Of the projects that were connected when last looked at."""
        self._shelves: dict[int, tuple[ModelStore, LiveModels]] = {}
        self._cut_short: set[int] = set()
        self._unrated: queue.SimpleQueue[Job] = queue.SimpleQueue()
        if delivery.has_api:
            _start(self._watch)
            _start(self._watch_shelves)
            _start(self._set_rates)
            if attach_url:
                _start(lambda: self._attach_new_projects(attach_url))

    def stop(self) -> None:
        self._stopped.set()
        with self._changed:
            self._changed.notify_all()

    def look(self, project: int, delay: float = 0.0) -> None:
        with self._changed:
            if project in self._due or project in self._versions or len(self._due) < _MOST_HINTS:
                due = time.monotonic() + delay
                self._due[project] = min(due, self._due.get(project, due))
                self._changed.notify_all()

    def look_later(self, project: int) -> None:
        self.look(project, RETRY_SECONDS)

    def greeted(self, project: int, version: str) -> None:
        """Label Studio calls /setup on connecting, but also on every page load and whenever its backends are listed."""
        if self._delivery.has_api and self._versions.get(project) != version and self._looking != project:
            self._remember(project)
            # The first call comes just before the backend is saved.
            self.look(project, 0.3)

    def is_looking_at(self, project: int) -> bool:
        return self._looking == project

    def job_ended(self, project: int) -> None:
        if project in self._cut_short and not self._scheduler.jobs(project)[0]:
            self.look(project)

    def checked(self, project: int) -> bool:
        """Whether everything that the project needs is known to be queued."""
        with self._changed:
            prompted = self._due.get(project, 0) < time.monotonic() + RETRY_SECONDS
            return project in self._versions and not (prompted or project in self._cut_short)

    def _watch(self) -> None:
        while (project := self._next()) is not None:
            again = SWEEP_SECONDS
            try:
                if not self._scan(project):
                    # A call to /setup during this look went unheeded, so a known project gets one more.
                    again = 1.0 if project in self._delivery.ledger.projects() else 0
                    self._versions.pop(project, None)
                    self._shelves.pop(project, None)
                    self._reports.project_gone(project)
                    self._scheduler.clear(project)
                    self._delivery.ledger.drop_project(project)
                self._reports.studio_problem(None)
            except StudioUnavailable as error:
                self._reports.studio_problem(str(error))
                again = RETRY_SECONDS
            except (PacerError, OSError) as error:
                self._reports.project_problem(project, explain(error))
                self._scheduler.clear(project)
                again = RETRY_SECONDS if isinstance(error, OSError) else again
            except Exception:
                log.exception("project %d cannot be read", project)
            self._looking = None
            if again:
                self.look(project, again)

    def _next(self) -> int | None:
        with self._changed:
            while not self._stopped.is_set():
                project = min(self._due, key=self._due.__getitem__, default=None)
                wait = None if project is None else self._due[project] - time.monotonic()
                if project is not None and wait is not None and wait <= 0:
                    del self._due[project]
                    self._looking = project
                    return project
                self._changed.wait(wait)
        return None

    def _scan(self, project: int) -> bool:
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
        shelf = ModelStore(self._settings, ProjectKey.of(found))
        learnt = shelf.live()
        self._shelves[project] = shelf, learnt
        version = self._delivery.prelabeller.version(roles, learnt)
        # Listing made Label Studio ask each backend for its version, which tells this one under any name.
        if not (first["model_version"] == version or same_address(first["url"], self._settings.backend_url or "")):
            return False
        if (found["model_version"] or "").startswith(VERSION_PREFIX) and found["model_version"] != first["title"]:
            # `pacer prelabel` named its version while there was no backend. The label stream must now follow this one.
            self._studio.update_project(project, model_version=first["title"])
        with suppress(StudioError):  # Only Start Training needs it, and the next look tries again.
            renew_login(self._settings, self._studio, first)
        self._remember(project)
        self._versions[project] = version
        self._drop_outdated(project, roles, version, learnt)
        self._reports.project_ready(project, version, self._delivery.models.check_labels(roles, learnt))
        self._queue(project, roles, version, learnt)
        return True

    def _remember(self, project: int) -> None:
        with suppress(OSError):  # It only saves waiting for Label Studio's first call after a restart.
            self._delivery.ledger.add_project(project)

    def _drop_outdated(self, project: int, roles: Roles, version: str, learnt: LiveModels) -> None:
        """What a request asked for is made with the new config and models instead."""
        queued, under_way = self._scheduler.jobs(project)
        for job in under_way + queued:
            outdated = (job.order.roles, job.order.version) != (roles, version)
            if outdated and self._scheduler.drop(job) and job.trusted:
                self._scheduler.add(replace(job.order, roles=roles, version=version, learnt=learnt), trusted=True)

    def _queue(self, project: int, roles: Roles, version: str, learnt: LiveModels) -> None:
        self._cut_short.discard(project)
        queued, under_way = self._scheduler.jobs(project)
        known = {job.order.work for job in queued + under_way}
        wanted, count = dict[int, Hashable](), 0
        for order in self._delivery.pending(project, roles, version, learnt):
            wanted[order.task] = order.work
            if not self._reports.may_try(order):
                continue
            if (count := count + 1) > _MOST_QUEUED:
                self._cut_short.add(project)
                return
            if order.work not in known:
                job = self._scheduler.add(order)
                if order.lacks_rate:
                    self._unrated.put(job)
        for job in queued + under_way:
            if not (job.trusted or job.opened or wanted.get(job.order.task) == job.order.work):
                self._scheduler.drop(job)
        self._reports.keep_failures(project, wanted)

    def _watch_shelves(self) -> None:
        while not self._stopped.wait(SHELF_SECONDS):
            for project, (shelf, learnt) in list(self._shelves.items()):
                with suppress(PacerError, OSError):  # The next sweep reports it.
                    if (live := shelf.live()) != learnt:
                        self._shelves[project] = shelf, live
                        self.look(project)

    def _set_rates(self) -> None:
        """Ahead of the tracking, so that whoever opens a task early finds its frame rate there. That takes the video,
        so it goes only as far ahead as the cache keeps videos until their turn."""
        crashes, waiting = Crashes(self._settings), dict[Job, int]()
        while (job := self._unrated.get()) and not self._stopped.is_set():
            while sum(waiting.values()) > _WAITING_SHARE * self._settings.cache_bytes:
                if self._stopped.wait(_WAITING_SECONDS):
                    return
                waiting = {other: size for other, size in waiting.items() if not other.finished.is_set()}
            # The job itself meets the same fault, and reports it.
            with suppress(Exception):
                work = "rate", job.order.key, job.order.created
                if not (job.rated.is_set() or job.dropped or crashes.deaths(*work)):
                    with crashes.watching(*work):
                        self._delivery.with_rate(job.order)
                    if size := self._delivery.downloaded_bytes(job.order):
                        waiting[job] = size

    def _attach_new_projects(self, url: str) -> None:
        """Label Studio announces no new project. Each is connected once, when it has a config that suits."""
        newest: int | None = None
        waiting: set[int] = set()
        while True:
            try:
                if newest is None:
                    newest = next(self._studio.projects(), {"id": 0})["id"]
                # A project is left alone for one round, in which `pacer create` may connect it.
                newest, waiting = self._attach_round(url, newest, waiting)
            except StudioError as error:
                self._reports.studio_problem(str(error))
            else:
                self._reports.studio_problem(None)
            if self._stopped.wait(NEW_PROJECT_SECONDS):
                return

    def _attach_round(self, url: str, newest: int, waiting: set[int]) -> tuple[int, set[int]]:
        oldest = min(waiting, default=newest + 1)
        projects = list(takewhile(lambda project: project["id"] >= oldest, self._studio.projects()))
        still = {project["id"] for project in projects if project["id"] > newest}
        for project in projects:
            if project["id"] in waiting and not self._attach(project["id"], project["label_config"], url):
                still.add(project["id"])
        return max([newest, *still]), still

    def _attach(self, project: int, config: str, url: str) -> bool:
        """False if it is worth trying again."""
        try:
            if read_roles(config).box is None:
                return False
        except PacerError:
            return False
        try:
            if not self._studio.backends(project):
                connect(self._settings, self._studio, project, url)
                log.info("project %d is connected", project)
        except StudioUnavailable:
            raise
        except PacerError as error:
            self._reports.project_problem(project, str(error))
        return True


def _start(target: Callable[[], None]) -> None:
    threading.Thread(target=target, daemon=True).start()
