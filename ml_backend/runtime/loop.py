"""The server's one loop over projects. It keeps the timetable; each feature's routine does the work, in the executor.

A request only says which project to visit. A visit reads the truth from Label Studio, so none can be missed.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial

from ml_backend.runtime.executor import Executor, Job, Preempted, Priority
from tracks.errors import PacerError

log = logging.getLogger(__name__)

SWEEP_SECONDS = 60.0
"""Between two visits to a connected project when nothing prompts one: the delay that a lost webhook costs."""
_MOST_DUE = 1000
"""Projects that wait for one routine. Anyone who can reach the server can send a webhook."""
_MOST_REST_SECONDS = 300.0


@dataclass(eq=False)
class Routine:
    """Work that is done for one project at a time. Requests for a project that is waiting already make one visit."""

    name: str
    visit: Callable[[int], float | None]
    """Returns the seconds until the project's next visit, if one is wanted."""
    priority: Priority = Priority.AWAITED
    rest: float = 0.0
    """After a visit, this many times its length passes before one that is not urgent."""
    guarded: bool = False
    """Whether it decodes media in this process, and so needs the crash guard."""
    current: int | None = None
    due: dict[int, float] = field(default_factory=dict)
    """By project, in seconds of the monotonic clock."""
    urgent: set[int] = field(default_factory=set)
    rested: float = 0.0

    def starts(self, project: int) -> float:
        return self.due[project] if project in self.urgent else max(self.due[project], self.rested)


class ProjectLoop:
    """Thread-safe. A visit that raises is logged, and the loop goes on."""

    def __init__(self, executor: Executor, connected: Callable[[], Iterable[int]]) -> None:
        self.connected = connected
        """The projects that use this backend."""
        self._executor = executor
        self._changed = threading.Condition()
        self._routines: dict[Routine, None] = {}
        self._stopping = False
        self.thread = threading.Thread(target=self._run, name="project loop", daemon=True)

    def request(self, routine: Routine, project: int, delay: float = 0.0, urgent: bool = False) -> None:
        """Visit the project after `delay` seconds, or earlier if that is planned already."""
        with self._changed:
            if project in routine.due or project == routine.current or len(routine.due) < _MOST_DUE:
                routine.due[project] = min(time.monotonic() + delay, routine.due.get(project, math.inf))
                if urgent:
                    routine.urgent.add(project)
                self._routines[routine] = None
                self._changed.notify()

    def every(self, seconds: float, name: str, work: Callable[[], object], delay: float = 0.0) -> None:
        """Repeat light work that concerns no single project."""

        def visit(_: int) -> None:
            try:
                work()
            finally:
                self.request(routine, 0, seconds)

        self.request(routine := Routine(name, visit), 0, delay)

    def sweep(self, routine: Routine, seconds: float, delay: float = 0.0) -> None:
        """Visit every connected project at this interval."""

        def request_all() -> None:
            with suppress(OSError):
                for project in self.connected():
                    self.request(routine, project)

        self.every(seconds, routine.name, request_all, delay)

    def checkpoint(self, share: float = 0.0) -> None:
        """For a long visit to call often. Raises `Preempted` once the server is stopping."""
        if self._stopping:
            raise Preempted

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()

    def _run(self) -> None:
        with self._changed:
            while not self._stopping:
                idle = (routine for routine in self._routines if routine.current is None)
                plans = ((routine.starts(project), project, routine) for routine in idle for project in routine.due)
                if (plan := min(plans, key=lambda plan: plan[0], default=None)) is None:
                    self._changed.wait()
                elif (wait := plan[0] - time.monotonic()) > 0:
                    self._changed.wait(wait)
                else:
                    _, project, routine = plan
                    routine.current = project
                    del routine.due[project]
                    routine.urgent.discard(project)
                    work = partial(self._visit, routine, project)
                    self._executor.submit(Job(key=object(), work=work, base_priority=routine.priority))

    def _visit(self, routine: Routine, project: int, _: Job) -> None:
        began, again = time.monotonic(), None
        try:
            with self._executor.crashes.watching(routine.name, project) if routine.guarded else nullcontext():
                again = routine.visit(project)
        except Preempted:
            pass
        except PacerError as error:
            log.warning("%s of project %d: %s", routine.name, project, error)
        except Exception:
            log.exception("%s of project %d met a fault in Pacer", routine.name, project)
            again = SWEEP_SECONDS
        finally:
            with self._changed:
                if again is not None:
                    self.request(routine, project, again)
                ended = time.monotonic()
                routine.current, routine.rested = None, ended + min(routine.rest * (ended - began), _MOST_REST_SECONDS)
                self._changed.notify()
