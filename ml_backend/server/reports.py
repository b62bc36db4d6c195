"""What went wrong and what went right since the server started, for the log and for /status."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from ml_backend.studio.client import Json
from ml_backend.workflows.prelabelling.delivery import Order

log = logging.getLogger(__name__)

_RETRY_SECONDS = (60.0, 600.0)
"""The pauses before a failed task's second and third try. After that it waits to be opened, changed or asked for."""


@dataclass(frozen=True)
class _Failure:
    order: Order
    cause: str
    tries: int
    time: float

    def concerns(self, order: Order) -> bool:
        return self.order.work == order.work


@dataclass
class _Project:
    version: str | None = None
    problem: str | None = None
    unmatched: tuple[str, ...] = ()
    done: int = 0
    failures: dict[int, _Failure] = field(default_factory=dict)


class Reports:
    """Thread-safe. A problem that lasts is logged once."""

    def __init__(self) -> None:
        self.problem: str | None = None
        """Why Label Studio cannot be used."""
        self._projects: defaultdict[int, _Project] = defaultdict(_Project)
        self._lock = threading.Lock()

    def studio_problem(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem

    def project_problem(self, project: int, problem: str) -> None:
        with self._lock:
            if problem != self._projects[project].problem:
                log.warning("project %d gets no pre-labels: %s", project, problem)
            self._projects[project].problem = problem

    def project_ready(self, project: int, version: str, unmatched: tuple[str, ...]) -> None:
        with self._lock:
            state = self._projects[project]
            state.version, state.problem, state.unmatched = version, None, unmatched

    def succeeded(self, order: Order) -> None:
        with self._lock:
            self._projects[order.project].done += 1
            self._projects[order.project].failures.pop(order.task, None)
        log.info("project %d, task %d is pre-labelled", order.project, order.task)

    def failed(self, order: Order, cause: str) -> None:
        with self._lock:
            failures = self._projects[order.project].failures
            last = failures.get(order.task)
            tries = last.tries + 1 if last and last.concerns(order) else 1
            failures[order.task] = _Failure(order, cause, tries, time.monotonic())
        log.warning("project %d, task %d failed: %s", order.project, order.task, cause)

    def may_try(self, order: Order) -> bool:
        with self._lock:
            last = self._projects[order.project].failures.get(order.task)
        if last is None or not last.concerns(order):
            return True
        return last.tries <= len(_RETRY_SECONDS) and time.monotonic() > last.time + _RETRY_SECONDS[last.tries - 1]

    def keep_failures(self, project: int, tasks: Collection[int]) -> None:
        """Forget the failures of tasks that need no pre-labels any more."""
        with self._lock:
            state = self._projects[project]
            state.failures = {task: failure for task, failure in state.failures.items() if task in tasks}

    def of(self, project: int) -> Json:
        with self._lock:
            state = self._projects.get(project, _Project())
            return vars(state) | {"failures": {task: failure.cause for task, failure in state.failures.items()}}
