"""The server's pre-labelling jobs: queued in the executor, then computed, stored, and reported."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial

from ml_backend.prelabel.delivery import Delivery, Posted, PrelabelTask
from ml_backend.prelabel.reports import Reports
from ml_backend.runtime.executor import Executor, Job, Mode, Preempted, Priority
from ml_backend.studio.client import Json
from ml_backend.studio.session import StudioError, StudioUnavailable
from tracks.errors import DiskFullError, PacerError, VideoError, explain

log = logging.getLogger(__name__)


@dataclass(eq=False, kw_only=True)
class PrelabelJob(Job):
    ref: PrelabelTask
    trusted: bool
    """Whether `ref` stands as a request gave it, or is read again from Label Studio before work starts."""
    rated: threading.Event = field(default_factory=threading.Event)
    """Set once the task's frame rate is settled."""
    prediction: Json | None = None
    failure: str | None = None


@dataclass(frozen=True)
class PrelabelQueue:
    delivery: Delivery
    executor: Executor
    reports: Reports
    resync: Callable[[int, float], None]
    """Has a project read again after so many seconds."""
    retry: Callable[[int], None]
    stored: Callable[[int], None]
    """Is told a project that has a new prediction."""

    def add(self, ref: PrelabelTask, trusted: bool = False) -> PrelabelJob:
        """The task's job, which is new unless one is under way."""
        new = PrelabelJob(
            key=ref.work, work=self._run, mode=Mode.SHARED, base_priority=Priority.BACKGROUND, ref=ref, trusted=trusted
        )
        with self.executor.changing():
            job = self.executor.submit(new)
            if trusted and not job.started:
                job.ref, job.trusted = ref, True
            return job

    @contextmanager
    def awaiting(self, ref: PrelabelTask) -> Iterator[PrelabelJob]:
        """The task's job, first in line during the block and ahead of the background after it."""
        with self.executor.changing():
            job = self.add(ref, trusted=True)
            job.base_priority = Priority.OPENED
            job.waiters += 1
        try:
            yield job
        finally:
            with self.executor.changing():
                job.waiters -= 1

    def jobs(self, project: int) -> list[PrelabelJob]:
        jobs = self.executor.jobs(Mode.SHARED)
        return [job for job in jobs if isinstance(job, PrelabelJob) and job.ref.project == project]

    def clear(self, project: int) -> None:
        """Drop the project's queued jobs that no request asked for."""
        with self.executor.changing():
            for job in self.jobs(project):
                if not (job.started or job.trusted):
                    self.executor.drop(job)

    def _run(self, job: PrelabelJob) -> None:
        began = time.monotonic()
        with self._reporting(job):
            self._compute(job)
        job.rated.set()
        self.executor.release(job)
        if job.prediction and not job.dropped:
            with self._reporting(job):
                self._store(job.ref, job.prediction, time.monotonic() - began)

    def _compute(self, job: PrelabelJob) -> None:
        def may_wait() -> bool:
            self.executor.checkpoint(job)
            return job.priority is Priority.BACKGROUND

        if not job.trusted:
            if (fresh := self.delivery.reread(job.ref)) is None and not job.waiters:
                return
            job.ref = fresh or job.ref
        with self.executor.crashes.watching("prelabel", job.ref.key, job.ref.created, wait=may_wait):
            # A request is answered from its own data even when Label Studio cannot be asked in return.
            with suppress(StudioError) if job.trusted else nullcontext():
                job.ref = self.delivery.with_rate(job.ref)
            job.rated.set()
            job.prediction = self.delivery.predict(job.ref, partial(self.executor.checkpoint, job))

    def _store(self, ref: PrelabelTask, prediction: Json, seconds: float) -> None:
        posted = self.delivery.post(ref, prediction) if self.delivery.has_api else Posted.STORED
        if posted is Posted.CHANGED:
            self.add(ref)
        elif posted is Posted.NEEDLESS:
            self.resync(ref.project, 1.0)  # The config may have changed unannounced.
        else:
            self.delivery.post_notice(ref, None)
            self.reports.succeeded(ref)
            log.info("project %d, task %d is pre-labelled, in %.1f s", ref.project, ref.task, seconds)
            self.stored(ref.project)

    @contextmanager
    def _reporting(self, job: PrelabelJob) -> Iterator[None]:
        """A task that fails does so alone."""
        try:
            yield
        except Preempted:
            raise
        except Exception as error:
            if job.dropped:
                return
            job.failure = explain(error)
            if not isinstance(error, PacerError | OSError):
                log.exception("task %d met a fault in Pacer", job.ref.task)
            if isinstance(error, VideoError):
                self.delivery.post_notice(job.ref, job.failure)
            if isinstance(error, StudioUnavailable):
                self.reports.studio_problem(job.failure)
            else:
                self.reports.failed(job.ref, error)
            if isinstance(error, StudioUnavailable | DiskFullError):
                self.clear(job.ref.project)  # The tasks behind it would fare no better.
                self.retry(job.ref.project)
