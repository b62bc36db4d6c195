"""Which jobs have the processor. A job that someone waits for pauses the others, which later go on where they were."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum

from ml_backend.prelabel.delivery import TaskRef
from ml_backend.runtime.pools import CORES
from ml_backend.studio.client import Json

AT_ONCE = min(max(CORES // 4, 1), 4)
"""Jobs that run side by side. One decodes in a single thread, which feeds the networks on about three more cores."""
_MOST_PAUSED = 3
"""Each holds a decoder and its detections."""
_STORING_THREADS = 4


class Rank(IntEnum):
    AWAITED = 0
    OPENED = 1
    BACKGROUND = 2


class Abandoned(Exception):
    """The job must make room or is no longer wanted, or the server is stopping."""


@dataclass(eq=False)
class Job:
    order: TaskRef
    trusted: bool
    """Whether `order` stands as a request gave it, or is read again from Label Studio before work starts."""
    opened: bool = False
    dropped: bool = False
    waiters: int = 0
    share: float = 0.0
    rated: threading.Event = field(default_factory=threading.Event)
    """Set once the task's frame rate is settled."""
    finished: threading.Event = field(default_factory=threading.Event)
    prediction: Json | None = None
    failure: str | None = None

    @property
    def rank(self) -> Rank:
        return Rank.AWAITED if self.waiters else Rank.OPENED if self.opened else Rank.BACKGROUND


class Scheduler:
    def __init__(self, compute: Callable[[Job], None], store: Callable[[Job], None]) -> None:
        """Neither may raise, but for `Abandoned` from `compute`. Only `compute` counts as using the processor."""
        self._compute, self._store = compute, store
        self._changed = threading.Condition()
        self._jobs: dict[Hashable, Job] = {}
        self._queued: dict[Job, None] = {}
        self._started: list[Job] = []
        self._storing: list[Job] = []
        self._pauses: list[Rank] = []
        self._stopping = False
        self._most_started = AT_ONCE + _MOST_PAUSED
        for _ in range(self._most_started + _STORING_THREADS):
            threading.Thread(target=self._work, daemon=True).start()

    def add(self, order: TaskRef, trusted: bool = False) -> Job:
        """The task's job, which is new unless one is under way."""
        with self._changed:
            if (job := self._jobs.get(order.work)) is None:
                job = self._jobs[order.work] = Job(order, trusted)
                self._queued[job] = None
                self._changed.notify()
            elif trusted and job in self._queued:
                job.order, job.trusted = order, True
            return job

    @contextmanager
    def awaiting(self, order: TaskRef) -> Iterator[Job]:
        """The task's job, first in line during the block and ahead of the background after it."""
        with self._changed:
            job = self.add(order, trusted=True)
            job.opened = True
            job.waiters += 1
            self._changed.notify_all()
        try:
            yield job
        finally:
            with self._changed:
                job.waiters -= 1
                self._changed.notify_all()

    @contextmanager
    def pausing(self, rank: Rank) -> Iterator[None]:
        """During the block, jobs of this rank and below wait at their next checkpoint."""
        with self._changed:
            self._pauses.append(rank)
        try:
            yield
        finally:
            with self._changed:
                self._pauses.remove(rank)
                self._changed.notify_all()

    def has_work(self, rank: Rank) -> bool:
        """Whether a job of this rank or above needs the processor."""
        with self._changed:
            return any(job.rank <= rank for job in (*self._started, *self._queued))

    def checkpoint(self, job: Job, share: float) -> None:
        """Called often by a running job. Blocks while another comes first."""
        job.share = share
        with self._changed:
            while True:
                crowded = len(self._started) >= self._most_started and job is self._last_started()
                if self._stopping or job.dropped or (crowded and any(other.rank < job.rank for other in self._queued)):
                    raise Abandoned
                first = job.rank == Rank.AWAITED or job in sorted(self._started, key=lambda other: other.rank)[:AT_ONCE]
                if first and all(job.rank < rank for rank in self._pauses):
                    return
                self._changed.wait()

    def jobs(self, project: int) -> tuple[list[Job], list[Job]]:
        """Those that are queued, and those under way."""
        with self._changed:
            queued = [job for job in self._queued if job.order.project == project]
            begun = (job for job in self._started + self._storing if not job.dropped)
            return queued, [job for job in begun if job.order.project == project]

    def clear(self, project: int) -> None:
        """Drop the project's queued jobs that no request asked for."""
        with self._changed:
            for job in self.jobs(project)[0]:
                if not job.trusted:
                    self.drop(job)

    def drop(self, job: Job) -> bool:
        """End a job, at its next checkpoint if it has begun. False if someone waits for it, or its work is done."""
        with self._changed:
            if job.waiters or self._jobs.get(job.order.work) is not job:
                return False
            job.dropped = True
            del self._jobs[job.order.work]
            self._queued.pop(job, None)
            job.finished.set()
            self._changed.notify_all()
            return True

    def stop(self, patience: float = 3.0) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._started, patience)

    def _last_started(self) -> Job:
        """The one whose loss costs least."""
        return max(self._started, key=lambda job: (job.rank, -job.share))

    def _next(self) -> Job | None:
        if not self._queued or len(self._started) >= self._most_started:
            return None
        job = min(self._queued, key=lambda job: job.rank)
        ahead = sum(other.rank <= job.rank for other in self._started)
        return job if job.rank == Rank.AWAITED or ahead < AT_ONCE else None

    def _work(self) -> None:
        while True:
            with self._changed:
                while not self._stopping and (job := self._next()) is None:
                    self._changed.wait()
                if self._stopping or job is None:
                    return
                del self._queued[job]
                self._started.append(job)
                self._changed.notify_all()
            try:
                self._compute(job)
            except Abandoned:
                job.share = 0.0
                with self._changed:
                    self._started.remove(job)
                    if not job.dropped:
                        self._queued = {job: None} | self._queued
                    self._changed.notify_all()
                continue
            with self._changed:
                self._started.remove(job)
                self._changed.notify_all()
                if job.dropped:
                    continue
                self._storing.append(job)
                del self._jobs[job.order.work]
            job.finished.set()
            self._store(job)
            with self._changed:
                self._storing.remove(job)
