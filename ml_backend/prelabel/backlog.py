"""A whole project's pre-labels: made in the foreground, or watched while a server makes them."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from label_configs.roles import Roles
from ml_backend.models.store import LiveModels
from ml_backend.prelabel.delivery import Delivery, Posted, PrelabelTask
from ml_backend.prelabel.pool import Unfit, WorkerPool, local_pool
from ml_backend.prelabel.prelabeller import Prelabeller
from ml_backend.runtime.crashes import Crashes
from ml_backend.runtime.settings import Settings
from ml_backend.studio.backend import backend_status
from ml_backend.studio.client import Studio
from ml_backend.studio.session import StudioUnavailable
from ml_backend.studio.task_ref import VERSION_PREFIX
from tracks.errors import DiskFullError, PacerError, VideoError, explain

log = logging.getLogger(__name__)

Show = Callable[[float, int], None]
"""Takes the tasks done, with the shares of those in hand, and the tasks in all."""

_FATAL = (StudioUnavailable, DiskFullError, Unfit)
"""No task is to blame for these, and all would meet them."""
_DISCOVERY_SECONDS = 60
"""For a server to find a project that was connected to it."""
_CONCURRENT_REQUESTS = 4
"""Tasks that are downloaded or stored at once. More only queue in Label Studio, ahead of its annotators."""
_MOST_IN_FLIGHT = 2000
PAGE_TASKS = 50
"""Tasks read at a time, shortly before they are worked on."""
_RECIPE_SECONDS = 2.0
"""Between two looks at whether the config or the learnt models have changed."""


@dataclass
class Outcome:
    done: int = 0
    failures: dict[int, str] = field(default_factory=dict)
    """The cause for each task that failed."""
    notes: list[str] = field(default_factory=list)


def prelabel_project(
    settings: Settings, project: int, show: Show, prelabeller: Prelabeller, ray: str | None = None
) -> Outcome:
    """On this machine, or on the Ray cluster at the address `ray`. A task that fails does so alone."""
    start_pool: Callable[[int], WorkerPool] = partial(local_pool, settings, prelabeller)
    if ray is not None:
        from ml_backend.prelabel.cluster import Cluster, checked_address

        start_pool = partial(Cluster, checked_address(ray), settings, prelabeller)
    delivery, outcome = Delivery(settings, prelabeller), Outcome()
    delivery.studio.project(project)
    recipe = None
    while recipe != (recipe := delivery.recipe(project)):
        outcome = _Pass(delivery, project, *recipe).run(start_pool, show)
    return outcome


class _Stopped(Exception):
    pass


class _Pass:
    """Over the tasks that lack one version. A bounded number are in flight, each on a thread from download to store."""

    def __init__(self, delivery: Delivery, project: int, roles: Roles, live: LiveModels) -> None:
        self._delivery, self._project, self._recipe = delivery, project, (roles, live)
        self._version = delivery.prelabeller.version(roles, live)
        self._pending = partial(delivery.pending, project, roles, self._version, live)
        self._crashes = Crashes(delivery.settings)
        self._requests, self._stopped = threading.Semaphore(_CONCURRENT_REQUESTS), threading.Event()
        self._shares: dict[int, float] = {}
        self._outcome = Outcome()

    def run(self, start_pool: Callable[[int], WorkerPool], show: Show) -> Outcome:
        """Ends early if the version changes."""
        if not (total := sum(1 for _ in self._pending())):
            return self._outcome
        show(0, total)
        self._delivery.models.load()
        self._outcome.notes += _unmatched_note(self._delivery.models.check_labels(*self._recipe))
        refs, in_flight, ended = self._refs(), dict[Future[bool], int](), 0
        with closing(start_pool(total)) as pool, ThreadPoolExecutor(_MOST_IN_FLIGHT) as threads:
            try:
                while True:
                    pool.tend()
                    # Beside those at work, enough to have the next videos at hand while the last are stored.
                    for ref in islice(refs, max(len(pool.workers) * 3 // 2 + 2 - len(in_flight), 0)):
                        in_flight[threads.submit(self._prelabel, pool, ref)] = ref.task
                    if not in_flight:
                        break
                    for job in wait(in_flight, 0.2, FIRST_COMPLETED).done:
                        self._record(in_flight.pop(job), job)
                        ended += 1
                    total = max(total, ended + len(in_flight))
                    show(ended + sum(self._shares.get(task, 0) for task in in_flight.values()), total)
            finally:
                self._stopped.set()
        show(total, total)
        return self._outcome

    def _refs(self) -> Iterator[PrelabelTask]:
        looked = time.monotonic()
        for ref in self._pending(PAGE_TASKS):
            if time.monotonic() > looked + _RECIPE_SECONDS:
                looked = time.monotonic()
                if self._delivery.recipe(self._project) != self._recipe:
                    return
            yield ref

    def _record(self, task: int, job: Future[bool]) -> None:
        self._shares.pop(task, None)
        if isinstance(error := job.exception(), _FATAL):
            raise error
        if isinstance(error, Exception):
            self._outcome.failures[task] = explain(error)
            log.warning("project %d, task %d failed: %s", self._project, task, explain(error))
        elif job.result():
            log.info("project %d, task %d is pre-labelled", self._project, task)
            self._outcome.done += 1
            if self._outcome.done == 1:
                self._outcome.notes += _show_in_label_stream(self._delivery.studio, self._project, self._version)

    def _prelabel(self, pool: WorkerPool, ref: PrelabelTask) -> bool:
        """Whether the task has its prediction now. One that was deleted or taken up meanwhile has not, nor failed."""
        try:
            while (posted := self._attempt(pool, ref)) is Posted.CHANGED:
                if (fresh := self._delivery.reread(ref)) is None:
                    return False
                ref = fresh
            self._delivery.post_notice(ref, None)
            return posted is Posted.STORED
        except (_Stopped, *_FATAL):
            raise
        except Exception as error:
            if self._delivery.reread(ref) is None:
                return False
            if isinstance(error, VideoError):
                self._delivery.post_notice(ref, explain(error))
            raise

    def _attempt(self, pool: WorkerPool, ref: PrelabelTask) -> Posted:
        progress = partial(self._progress, ref.task)
        watch = self._crashes.watching("prelabel", ref.key, ref.created, wait=lambda: not self._stopped.is_set())
        with watch if pool.in_process or ref.lacks_rate else nullcontext():
            with self._requests:
                progress(0)
                ref = self._delivery.with_rate(ref)
                for view in self._delivery.proposed_views(ref):
                    self._delivery.fetch(view)
            prediction = self._delivery.predict(ref, progress, pool.predict)
        with self._requests:
            progress(1)
            return self._delivery.post(ref, prediction)

    def _progress(self, task: int, share: float) -> None:
        if self._stopped.is_set():
            raise _Stopped
        self._shares[task] = share


def _unmatched_note(labels: tuple[str, ...]) -> list[str]:
    return [f"No class of the detector gives the labels {', '.join(labels)}."] if labels else []


def _show_in_label_stream(studio: Studio, project: int, version: str) -> list[str]:
    """The label stream shows one version: the chosen backend's, or else a stored one that the project names."""
    chosen = studio.project(project)["model_version"] or ""
    backend = next((backend for backend in studio.backends(project) if backend["title"] == chosen), None)
    if not backend and (not chosen or chosen.startswith(VERSION_PREFIX)):
        studio.update_project(project, model_version=version)
    elif (shown := backend["model_version"] if backend else chosen) != version:
        return [f"The label stream shows the predictions of {shown!r}, and these are {version!r}."]
    return []


def follow(settings: Settings, url: str, project: int, show: Show) -> Outcome:
    """Wait until the server at `url` has pre-labelled a project that is connected to it."""
    total, give_up = 0, time.monotonic() + _DISCOVERY_SECONDS
    while True:
        status = backend_status(settings, url, project)
        if status is None:
            raise PacerError(f"the backend at {url} has stopped; `pacer prelabel {project}` does the rest")
        state = status["project"]
        if problem := state["problem"] or status["problem"]:
            raise PacerError(f"the backend at {url} reports: {problem}")
        left = state["queued"] + len(state["running"])
        total = max(total, left + state["done"] + len(state["failures"]))
        if total:
            show(total - left + sum(state["running"].values()), total)
        if state["checked"] and not left:
            failures = {int(task): cause for task, cause in state["failures"].items()}
            return Outcome(total - len(failures), failures, _unmatched_note(state["unmatched"]))
        if state["checked"] or left or status["models"] != "ready":
            give_up = time.monotonic() + _DISCOVERY_SECONDS
        elif time.monotonic() > give_up:
            raise PacerError(f"the backend at {url} does not find project {project} at {status['label_studio_url']}")
        time.sleep(0.2)
