"""What went wrong and what went right, for the log and for /status, and which failed tasks are due again."""

import logging
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from ml_backend.prelabel.delivery import PrelabelTask
from ml_backend.runtime.cache import digest, file_stamp
from ml_backend.studio.client import Json
from ml_backend.studio.task_ref import TaskRef, TaskSource
from tracks.errors import DiskFullError, PacerError, VideoError, explain

log = logging.getLogger(__name__)

_KIND = "failure"


@dataclass(frozen=True)
class FailureParams:
    retry_seconds: tuple[float, ...] = (60.0, 600.0)
    """The pauses before a failed task's second and third try. Then it waits to be opened, changed or asked for."""
    full_disk_seconds: tuple[float, ...] = (4.0, 15.0, 60.0, 600.0)
    """The same while the disk is full, but the last repeats for ever."""
    most_unconnected: int = 100
    """Projects that only a request has named, and failures of each. More costs memory."""


PARAMS = FailureParams()


@dataclass(frozen=True)
class _Failure:
    work: str
    """A digest of the job's key and its file."""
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

    def __init__(self, tasks: TaskSource) -> None:
        self.problem: str | None = None
        """Why Label Studio cannot be used."""
        self._store, self._media = tasks.state, tasks.media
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
                state.failures = self._store.records(_KIND, project, _Failure) | state.failures
            state.version, state.problem, state.unmatched = version, None, unmatched

    def project_gone(self, project: int) -> None:
        self.keep_failures(project, ())
        with self._lock:
            self._projects.pop(project, None)

    def succeeded(self, ref: PrelabelTask) -> None:
        with self._lock:
            self._state(ref.project).done += 1
            self._forget(ref.project, ref.task)

    def failed(self, ref: PrelabelTask, error: Exception) -> None:
        work, full = self._work(ref), isinstance(error, DiskFullError)
        with self._lock:
            state = self._state(ref.project)
            last = state.failures.get(ref.task)
            tries = last.tries + 1 if last and (last.work, last.full_disk) == (work, full) else 1
            failure = _Failure(work, explain(error), full, tries, _due(full, tries))
            if state.version or len(state.failures) < PARAMS.most_unconnected:
                state.failures[ref.task] = failure
            if state.version and isinstance(error, VideoError):
                with suppress(OSError):
                    self._store.put(_KIND, ref.project, ref.task, msgspec.json.encode(failure))
        log.warning("project %d, task %d failed: %s", ref.project, ref.task, failure.cause)

    def cause(self, ref: TaskRef) -> str | None:
        """Why the task's last try failed, if it did."""
        return last.cause if (last := self._last(ref)) else None

    def may_try(self, ref: PrelabelTask) -> bool:
        last = self._last(ref)
        return last is None or (last.due is not None and time.time() >= last.due) or last.work != self._work(ref)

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
            for unconnected in [key for key, each in self._projects.items() if not each.version][
                : -PARAMS.most_unconnected
            ]:
                del self._projects[unconnected]
        return self._projects.setdefault(project, _Project())

    def _last(self, ref: TaskRef) -> _Failure | None:
        with self._lock:
            return self._projects.get(ref.project, _Project()).failures.get(ref.task)

    def _work(self, ref: PrelabelTask) -> str:
        """A local file that was still being copied is another video once it is whole."""
        with suppress(PacerError, OSError, ValueError):
            if local := self._media.local_file(ref.address):
                return digest(ref.work, file_stamp(local))
        return digest(ref.work)

    def _forget(self, project: int, task: int) -> None:
        if self._projects[project].failures.pop(task, None):
            with suppress(OSError):
                self._store.delete(_KIND, project, task)


def _due(full_disk: bool, tries: int) -> float | None:
    if full_disk:
        return time.time() + PARAMS.full_disk_seconds[min(tries, len(PARAMS.full_disk_seconds)) - 1]
    return time.time() + PARAMS.retry_seconds[tries - 1] if tries <= len(PARAMS.retry_seconds) else None
