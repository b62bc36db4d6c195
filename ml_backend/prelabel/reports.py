"""What went wrong and what went right, for the log and for /status, and which failed tasks are due again."""

import logging
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ml_backend.prelabel.delivery import PrelabelTask
from ml_backend.runtime.cache import digest, file_stamp
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json
from ml_backend.studio.media import Media
from ml_backend.studio.session import Session
from tracks.errors import DiskFullError, PacerError, VideoError, explain

log = logging.getLogger(__name__)

FORMAT = 1

_RETRY_SECONDS = (60.0, 600.0)
"""The pauses before a failed task's second and third try. After that it waits to be opened, changed or asked for."""
_FULL_DISK_SECONDS = (4.0, 15.0, 60.0, 600.0)
"""The same while the disk is full, but the last repeats for ever."""
_MOST_STRANGERS = 100
"""Projects that only a request has named, and failures of each."""


@dataclass(frozen=True)
class _Failure:
    work: str
    """A digest of the order and its file."""
    cause: str
    full_disk: bool
    tries: int
    due: float | None
    """Seconds of the epoch. None if it is given up."""


@dataclass
class _Project:
    version: str | None = None
    problem: str | None = None
    unmatched: tuple[str, ...] = ()
    done: int = 0
    failures: dict[int, _Failure] = field(default_factory=dict)


class Reports:
    """Thread-safe. A problem that lasts is logged once.

    Only the failures of unreadable videos outlast the process. Any other may be mended by the settings of the next.
    """

    def __init__(self, settings: Settings) -> None:
        self.problem: str | None = None
        """Why Label Studio cannot be used."""
        self._folder = settings.private(f"failures-v{FORMAT}") / digest(settings.label_studio_url)
        self._media = Media(settings, Session(settings))
        self._projects: dict[int, _Project] = {}
        self._lock = threading.Lock()

    def studio_problem(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem

    def project_problem(self, project: int, problem: str) -> None:
        with self._lock:
            if problem != (state := self._state(project)).problem:
                log.warning("project %d gets no pre-labels: %s", project, problem)
            state.problem = problem

    def project_ready(self, project: int, version: str, unmatched: tuple[str, ...]) -> None:
        with self._lock:
            if (state := self._state(project)).version is None:
                state.failures = self._stored(project) | state.failures
            state.version, state.problem, state.unmatched = version, None, unmatched

    def project_gone(self, project: int) -> None:
        self.keep_failures(project, ())
        with self._lock:
            self._projects.pop(project, None)

    def succeeded(self, order: PrelabelTask) -> None:
        with self._lock:
            self._state(order.project).done += 1
            self._forget(order.project, order.task)
        log.info("project %d, task %d is pre-labelled", order.project, order.task)

    def failed(self, order: PrelabelTask, error: Exception) -> None:
        work, full = self._work(order), isinstance(error, DiskFullError)
        with self._lock:
            state = self._state(order.project)
            last = state.failures.get(order.task)
            tries = last.tries + 1 if last and (last.work, last.full_disk) == (work, full) else 1
            failure = _Failure(work, explain(error), full, tries, _due(full, tries))
            if state.version or len(state.failures) < _MOST_STRANGERS:
                state.failures[order.task] = failure
            if state.version and isinstance(error, VideoError):
                with suppress(OSError):
                    (path := self._path(order.project, order.task)).parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(msgspec.json.encode(failure))
        log.warning("project %d, task %d failed: %s", order.project, order.task, failure.cause)

    def cause(self, order: PrelabelTask) -> str | None:
        """Why the task's last try failed, if it did."""
        return last.cause if (last := self._last(order)) else None

    def may_try(self, order: PrelabelTask) -> bool:
        last = self._last(order)
        return last is None or (last.due is not None and time.time() >= last.due) or last.work != self._work(order)

    def keep_failures(self, project: int, tasks: Collection[int]) -> None:
        """Forget the failures of tasks that need no pre-labels any more."""
        with self._lock:
            for task in [task for task in self._state(project).failures if task not in tasks]:
                self._forget(project, task)

    def of(self, project: int) -> Json:
        with self._lock:
            state = self._projects.get(project, _Project())
            return vars(state) | {"failures": {task: failure.cause for task, failure in state.failures.items()}}

    def _state(self, project: int) -> _Project:
        if project not in self._projects:
            for stranger in [key for key, each in self._projects.items() if not each.version][:-_MOST_STRANGERS]:
                del self._projects[stranger]
        return self._projects.setdefault(project, _Project())

    def _last(self, order: PrelabelTask) -> _Failure | None:
        with self._lock:
            return self._projects.get(order.project, _Project()).failures.get(order.task)

    def _work(self, order: PrelabelTask) -> str:
        """A local file that was still being copied is another video once it is whole."""
        with suppress(PacerError, OSError, ValueError):
            if local := self._media.local_file(order.address):
                return digest(order.work, file_stamp(local))
        return digest(order.work)

    def _path(self, project: int, task: int) -> Path:
        return self._folder / f"{project}-{task}.json"

    def _stored(self, project: int) -> dict[int, _Failure]:
        failures = {}
        for path in self._folder.glob(f"{project}-*.json"):
            with suppress(OSError, ValueError, msgspec.DecodeError):
                failures[int(path.stem.partition("-")[2])] = msgspec.json.decode(path.read_bytes(), type=_Failure)
        return failures

    def _forget(self, project: int, task: int) -> None:
        if self._projects[project].failures.pop(task, None):
            with suppress(OSError):
                self._path(project, task).unlink()


def _due(full_disk: bool, tries: int) -> float | None:
    if full_disk:
        return time.time() + _FULL_DISK_SECONDS[min(tries, len(_FULL_DISK_SECONDS)) - 1]
    return time.time() + _RETRY_SECONDS[tries - 1] if tries <= len(_RETRY_SECONDS) else None
