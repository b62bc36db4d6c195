"""Answering Label Studio's calls for pre-labels, in the time that it waits."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from filelock import Timeout

from ml_backend.prelabel.delivery import PrelabelTask
from ml_backend.prelabel.jobs import PrelabelJob, PrelabelQueue
from ml_backend.runtime.state import TaskKey
from ml_backend.studio.client import Json
from ml_backend.studio.task_ref import TaskRef

MOST_WAITING = 16
"""Requests that may wait for pre-labels at once. Each holds one of the web server's threads."""
_RATE_SECONDS = 3.0
"""An opened task waits this long for its frame rate, however short the wait for its pre-labels."""
_STORING_SECONDS = 2.0
"""Label Studio may ask again for this long after a reply, if it looked before it had stored that."""
_MOST_EARLY = 200


class Replies:
    """Thread-safe."""

    def __init__(self, queue: PrelabelQueue) -> None:
        self._queue, self._delivery = queue, queue.delivery
        self._seats = threading.Semaphore(MOST_WAITING)
        self._early: dict[TaskKey, None] = {}
        """Tasks that were opened without pre-labels."""

    def reply(self, refs: Sequence[PrelabelTask], gone: Callable[[], bool], from_studio: bool) -> Json:
        """`gone` tells whether the caller has hung up, and `from_studio` that it stores replies.

        Label Studio stores nothing for a task whose place in `results` is an empty list, and asks again later.
        """
        # Without a key, Pacer cannot ask whether an earlier reply was stored.
        asked_at = time.time() - (_STORING_SECONDS if from_studio and not self._delivery.has_api else 0)
        with ExitStack() as stack:
            seated = self._seats.acquire(blocking=False)
            if seated:
                stack.callback(self._seats.release)
            deadline = time.monotonic() + (self._delivery.settings.open_wait if seated else 0)
            if len(refs) == 1:
                answers = [self._open(refs[0], asked_at, deadline, seated, gone)]
            else:
                answers = self._batch(refs, asked_at, deadline)
        results: list[Json | list[Json]] = [prediction or [] for prediction, _ in answers]
        errors = [f"task {ref.task}: {cause}" for ref, (_, cause) in zip(refs, answers, strict=True) if cause]
        return {"results": results if any(results) else []} | ({"errors": errors} if errors else {})

    def news(self, ref: TaskRef, task: Json) -> str:
        """For someone who opened the task without pre-labels. The editor shows a message only after a press."""
        if ref.key not in self._early:
            return ""
        cause, ready = self._queue.reports.cause(ref), task.get("predictions")
        if ready or cause:
            self._early.pop(ref.key, None)
            how = "Pre-labels are ready: type prelabels in a box's command field to add them."
            return how * bool(ref.roles.command) if ready else f"No pre-labels: {cause}."
        share = max((job.share for job in self._queue.jobs(ref.project) if job.ref.task == ref.task), default=None)
        return "" if share is None else f"Pre-labels are on their way ({min(share, 0.99):.0%})."

    def _open(
        self, ref: PrelabelTask, asked_at: float, deadline: float, seated: bool, gone: Callable[[], bool]
    ) -> tuple[Json | None, str | None]:
        """Someone's editor waits. The writer lock is held throughout, so that only the reply can store."""
        with ExitStack() as stack:
            lock = self._delivery.writer_lock(ref)
            with suppress(Timeout):
                stack.enter_context(lock.acquire(timeout=max(deadline - time.monotonic(), seated * 1.0)))
            with self._queue.awaiting(ref) as job:
                if seated and ref.lacks_rate:
                    job.rated.wait(max(deadline - time.monotonic(), _RATE_SECONDS))
                _wait(job, deadline, gone)
            self._delivery.note_opened(ref)
            fits = ref.lacks_rate or job.ref.footage == ref.footage
            # Without a key only a reply can deliver what an earlier job made, however short the wait.
            ready = job.prediction or (None if self._delivery.has_api else self._delivery.kept(ref))
            if ready and fits and lock.is_locked and not gone():
                if self._delivery.hand_over(ref, asked_at):
                    self._early.pop(ref.key, None)
                    return ready, None
                if not self._delivery.has_api:
                    time.sleep(_STORING_SECONDS / 4)  # The page then reads the task with what the other reply carried.
                return None, None
            if self._delivery.has_api:
                self._early[ref.key] = None
                for old in list(self._early)[:-_MOST_EARLY]:
                    self._early.pop(old, None)
            return None, job.failure

    def _batch(
        self, refs: Sequence[PrelabelTask], asked_at: float, deadline: float
    ) -> list[tuple[Json | None, str | None]]:
        """Retrieve Predictions. They go through the API; without a key, the reply takes what is ready in time."""
        jobs = [self._queue.add(ref, trusted=True) for ref in refs]
        if self._delivery.has_api:
            return [(None, None)] * len(jobs)
        for job in jobs:
            job.finished.wait(deadline - time.monotonic())
        answers: list[tuple[Json | None, str | None]] = []
        for job in jobs:
            ready = job.prediction or self._delivery.kept(job.ref)
            with suppress(Timeout), self._delivery.writer_lock(job.ref).acquire(blocking=False):
                if ready and self._delivery.hand_over(job.ref, asked_at):
                    answers.append((ready, None))
                    continue
            answers.append((None, job.failure))
        return answers


def _wait(job: PrelabelJob, deadline: float, gone: Callable[[], bool]) -> None:
    """Until the job ends, or it is clear that it will not by the deadline."""
    since = None
    while not job.finished.wait(min(deadline - time.monotonic(), 0.2)):
        now = time.monotonic()
        if now >= deadline or gone():
            return
        if since is None:
            since = (now, job.share) if job.share else None
        elif now - since[0] > 3 and job.share > since[1]:
            left = (1 - job.share) * (now - since[0]) / (job.share - since[1])
            if left > 2 * (deadline - now):
                return
