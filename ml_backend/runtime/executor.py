"""The server's one executor: a preemptive priority scheduler over long-lived threads.

Preemption is cooperative. A job calls `checkpoint` often, which pauses or ends it when another comes first.
"""

import queue
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from functools import partial
from typing import Any, Self, TypeVar, cast

from ml_backend.runtime.crashes import Crashes
from ml_backend.runtime.pools import CORES
from ml_backend.runtime.settings import Settings

AT_ONCE = min(max(CORES // 4, 1), 4)
"""Shared jobs that run side by side. One decodes in a single thread, which feeds the networks on three more cores."""
PATIENCE = 0.6
"""Seconds that a press waits. Meanwhile the editor shows nothing, and the answer would overwrite new edits."""
_MOST_PAUSED = 3
"""Shared jobs. Each holds a decoder and its detections."""
_MOST_RELEASED = 4
"""Jobs that still store their results. When Label Studio is slow to take them, no more are started."""
_MOST_RESULTS = 64
_QUIET_SECONDS = 0.5
"""Exclusive work that nobody waits for starts only this long after a press, since presses come in bursts."""
_ROUND_SECONDS, _SHARED_SECONDS = 10.0, 2.0
"""Against starvation: while exclusive jobs never rest, shared ones run beside them at the end of each round."""
_TICK_SECONDS = 0.2


class Priority(IntEnum):
    AWAITED = 0
    """A request waits for it."""
    OPENED = 1
    """For a task that someone has open."""
    BACKGROUND = 2


class Mode(Enum):
    """How a job takes the processor."""

    SHARED = auto()
    """Pre-labelling: `AT_ONCE` at a time, and any that are awaited. It is paused, and later goes on where it was."""
    EXCLUSIVE = auto()
    """Dense analysis: one at a time. It pauses shared jobs of a lower priority and, unless awaited, yields to the
    others. It caches what it has done, so it is not paused but started anew."""
    UNPAUSED = auto()
    """Work without checkpoints. Unless awaited, it starts when no press or shared job of a higher priority is there."""


class Preempted(Exception):
    """The job must make room or is no longer wanted, or the server is stopping."""


class NotReadyError(Exception):
    """The work goes on in the background. `share` of it, from 0 to 1, is done."""

    def __init__(self, share: float = 0.0) -> None:
        super().__init__(share)
        self.share = share


@dataclass(eq=False, kw_only=True)
class Job:
    key: Hashable
    """Equal for jobs that do the same."""
    work: Callable[[Self], Any]
    mode: Mode = Mode.UNPAUSED
    base_priority: Priority = Priority.AWAITED
    place: float = 0.0
    """Within a priority the lowest comes first, and then the oldest."""
    guard: tuple[object, ...] = ()
    """What the crash guard knows the work by, if it decodes media or runs a network."""
    waiters: int = 0
    started: bool = False
    dropped: bool = False
    share: float = 0.0
    finished: threading.Event = field(default_factory=threading.Event)
    result: Any = None
    error: BaseException | None = None

    @property
    def priority(self) -> Priority:
        return Priority.AWAITED if self.waiters else self.base_priority


T = TypeVar("T")
J = TypeVar("J", bound=Job)


class Executor:
    """Thread-safe. Its threads are daemons, unlike those of `concurrent.futures`: a download must not delay an exit."""

    def __init__(self, settings: Settings) -> None:
        self.crashes = Crashes(settings)
        self._changed = threading.Condition()
        self._jobs: dict[Hashable, Job] = {}
        """Those that are queued or running, oldest first."""
        self._running: list[Job] = []
        self._released: list[Job] = []
        self._results: dict[Hashable, Job] = {}
        self._presses, self._last_press = 0, 0.0
        self._exclusive_since: float | None = None
        self._stopping = False
        self._inbox: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._idle_threads = 0
        self.thread = threading.Thread(target=self._dispatch, name="executor", daemon=True)
        self.thread.start()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """No job starts or ends during the block, which may change their priorities."""
        with self._changed:
            yield
            self._changed.notify_all()

    def submit(self, job: J) -> J:
        """Returns the job, or the unfinished one with the same key, which keeps the better place of the two."""
        with self.changing():
            known = self._jobs.setdefault(job.key, job)
            known.place = min(known.place, job.place)
            return cast(J, known)

    def result(
        self,
        key: Hashable,
        work: Callable[[Callable[[float], None]], T],
        patience: float = PATIENCE,
        keep: bool = True,
        guard: tuple[object, ...] = (),
    ) -> T:
        """For work that may outlast the press that needs it. It starts at once, unless it is under way or done.

        `work` takes a function for the share done. Raises `NotReadyError` after `patience` seconds, or once what the
        work raised. With `keep`, the result is there for later calls too.
        """
        with self._changed:
            new = Job(key=key, work=lambda job: work(partial(self.checkpoint, job)), guard=guard)
            job = self._results.pop(key) if key in self._results else self.submit(new)
            self._results[key] = job
            for old in [each for each in self._results.values() if each.finished.is_set()][:-_MOST_RESULTS]:
                del self._results[old.key]
        if not job.finished.wait(patience):
            raise NotReadyError(job.share)
        if job.error or not keep:
            with self._changed:
                self._results.pop(key, None)
        if job.error:
            raise job.error
        return cast(T, job.result)

    @contextmanager
    def pressing(self) -> Iterator[None]:
        """The block answers a press. Of other work, only what presses wait for goes on."""
        with self._changed:
            self._presses += 1
        try:
            yield
        finally:
            with self.changing():
                self._presses, self._last_press = self._presses - 1, time.monotonic()

    def checkpoint(self, job: Job, share: float = 0.0) -> None:
        """Note the share done. Blocks while the job is paused, and raises `Preempted` if it must end."""
        job.share = share
        with self._changed:
            while not (self._stopping or job.dropped or self._must_yield(job)):
                if not self._is_paused(job):
                    return
                self._changed.wait(_TICK_SECONDS)
        raise Preempted

    def release(self, job: Job) -> None:
        """The running job has its result, and needs the processor no more. What it does now cannot be dropped."""
        with self.changing():
            self._running.remove(job)
            self._released.append(job)
            self._finish(job)

    def drop(self, job: Job) -> bool:
        """Cancel a job, at its next checkpoint if it runs. False if someone waits for it, or it has finished."""
        with self.changing():
            if job.waiters or job.finished.is_set():
                return False
            job.dropped = True
            self._finish(job)
            return True

    def jobs(self, mode: Mode) -> list[Job]:
        """Those that are queued, running or released."""
        with self._changed:
            return [job for job in (*self._jobs.values(), *self._released) if job.mode is mode and not job.dropped]

    def stop(self, patience: float = 3.0) -> None:
        with self._changed:
            self._stopping = True
            self._inbox.put(None)
            self._changed.notify_all()
            self._changed.wait_for(lambda: all(job.mode is Mode.UNPAUSED for job in self._running), patience)

    def _finish(self, job: Job) -> None:
        if self._jobs.get(job.key) is job:
            del self._jobs[job.key]
        job.finished.set()

    def _active(self, mode: Mode) -> list[Job]:
        return [job for job in self._running if job.mode is mode]

    def _first(self, mode: Mode, queued_only: bool = False) -> Job | None:
        jobs = (job for job in self._jobs.values() if job.mode is mode and not (queued_only and job.started))
        return min(jobs, key=lambda job: (job.priority, job.place), default=None)

    def _is_paused(self, job: Job) -> bool:
        if job.mode is not Mode.SHARED:
            return False
        if self._presses or job.priority is Priority.AWAITED:
            return bool(self._presses)
        if job not in sorted(self._active(Mode.SHARED), key=lambda other: other.priority)[:AT_ONCE]:
            return True
        in_round = (time.monotonic() - (self._exclusive_since or 0)) % _ROUND_SECONDS
        outranked = any(other.priority < job.priority for other in self._active(Mode.EXCLUSIVE))
        return outranked and in_round < _ROUND_SECONDS - _SHARED_SECONDS

    def _must_yield(self, job: Job) -> bool:
        if job.mode is Mode.EXCLUSIVE:
            return job is not self._due_exclusive()
        shared = self._active(Mode.SHARED)
        if job.mode is Mode.UNPAUSED or len(shared) < AT_ONCE + _MOST_PAUSED:
            return False
        cheapest = max(shared, key=lambda other: (other.priority, -other.share))
        waiting = self._first(Mode.SHARED, queued_only=True)
        return job is cheapest and waiting is not None and waiting.priority < job.priority

    def _due_exclusive(self) -> Job | None:
        job = self._first(Mode.EXCLUSIVE)
        if job is None or job.priority is Priority.AWAITED:
            return job
        quiet = not self._presses and time.monotonic() > self._last_press + _QUIET_SECONDS
        rival = self._first(Mode.SHARED)
        return job if quiet and (rival is None or rival.priority > job.priority) else None

    def _next(self) -> Job | None:
        """A queued job that may start."""
        job, shared = self._first(Mode.UNPAUSED, queued_only=True), self._active(Mode.SHARED)
        if job and job.priority is Priority.AWAITED:
            return job
        if job and not self._presses and job.priority <= (self._first(Mode.SHARED) or job).priority:
            return job
        if not self._active(Mode.EXCLUSIVE) and (job := self._due_exclusive()):
            return job
        job = self._first(Mode.SHARED, queued_only=True)
        if not job or len(shared) + max(len(self._released) - _MOST_RELEASED, 0) >= AT_ONCE + _MOST_PAUSED:
            return None
        ahead = sum(other.priority <= job.priority for other in shared)
        return job if job.priority is Priority.AWAITED or ahead < AT_ONCE else None

    def _dispatch(self) -> None:
        with self._changed:
            while not self._stopping:
                while job := self._next():
                    job.started = True
                    self._running.append(job)
                    self._inbox.put(job)
                    if self._idle_threads:
                        self._idle_threads -= 1
                    else:
                        threading.Thread(target=self._serve, name="job", daemon=True).start()
                busy = self._active(Mode.EXCLUSIVE)
                self._exclusive_since = (self._exclusive_since or time.monotonic()) if busy else None
                self._changed.wait(_TICK_SECONDS if self._jobs else None)

    def _serve(self) -> None:
        while job := self._inbox.get():
            self._run(job)
        self._inbox.put(None)

    def _run(self, job: Job) -> None:
        preempted = False
        try:
            with self.crashes.watching(*job.guard) if job.guard else nullcontext():
                job.result = job.work(job)
        except BaseException as error:
            preempted = isinstance(error, Preempted) and not self._stopping
            job.error = None if preempted else error
        with self.changing():
            (self._running if job in self._running else self._released).remove(job)
            self._idle_threads += 1
            if preempted:
                job.started, job.share = False, 0.0
            else:
                job.work = bool  # A kept result must not hold on to the request that the work referred to.
                self._finish(job)
