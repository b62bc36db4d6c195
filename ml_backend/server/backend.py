"""What the backend answers, whichever web framework carries it."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial

from filelock import Timeout

from label_configs.roles import read_roles
from ml_backend.assist.assistant import Assistant
from ml_backend.assist.library import Library
from ml_backend.assist.prefetch import Prefetcher
from ml_backend.identity.background import Follower
from ml_backend.identity.identities import Identities
from ml_backend.learning.training.background import Trainer
from ml_backend.learning.unwanted.background import Sifter
from ml_backend.models.device import device
from ml_backend.models.store import ModelStore, ProjectKey
from ml_backend.prelabel.delivery import Delivery, Posted, PrelabelTask
from ml_backend.prelabel.notices import post_notice
from ml_backend.prelabel.prelabeller import Prelabeller
from ml_backend.prelabel.reports import Reports
from ml_backend.prelabel.watcher import Watcher
from ml_backend.runtime.crashes import Crashes
from ml_backend.runtime.executor import Abandoned, Job, Rank, Scheduler
from ml_backend.runtime.settings import Settings
from ml_backend.runtime.state import TaskKey
from ml_backend.studio.client import Json
from ml_backend.studio.session import StudioError, StudioUnavailable
from ml_backend.wiring import make_prelabeller
from tracks.errors import DiskFullError, PacerError, VideoError, explain

log = logging.getLogger(__name__)

MOST_WAITING = 16
"""Requests that may wait for pre-labels at once. Each holds one of the web server's threads."""
_RATE_SECONDS = 3.0
"""An opened task waits this long for its frame rate, however short the wait for its pre-labels."""
_STORING_SECONDS = 2.0
"""Label Studio may ask again for this long after a reply, if it looked before it had stored that."""
_MOST_EARLY = 200
_NO_VERSION = "pacer"


class Backend:
    """Starts its threads at once; `load` brings the models."""

    def __init__(self, settings: Settings, prelabeller: Prelabeller | None = None, attach_url: str | None = None):
        """With `attach_url`, new projects are connected to that address."""
        self.settings = settings
        self._delivery = Delivery(settings, prelabeller or make_prelabeller(settings))
        self._loaded = False
        self._seats = threading.Semaphore(MOST_WAITING)
        self._reports = Reports(settings)
        self._crashes = Crashes(settings)
        self._early: dict[TaskKey, None] = {}
        """Tasks that were opened without pre-labels."""
        self._scheduler = Scheduler(self._compute, self._store)
        self._watcher = Watcher(settings, self._delivery, self._scheduler, self._reports, attach_url)
        self.identities = Identities(settings, self._delivery.models)
        self.follower = Follower(self.identities)
        self.trainer = Trainer(settings, self.hint)
        self.sifter = Sifter(settings, self._delivery, self._scheduler, self.hint)
        library = Library(settings, self._delivery)
        self._analyst = Prefetcher(library, self._scheduler, self._reports)
        self._assistant = Assistant(library, self.identities, self._analyst.hurry, self._analyst.prepare)

    def load(self) -> None:
        self._delivery.models.load()
        self._loaded = True

    def stop(self) -> None:
        self._watcher.stop()
        self.follower.stop()
        self.trainer.stop()
        self.sifter.stop()
        self._scheduler.stop()
        self._analyst.stop()

    def setup(self, key: ProjectKey, config: str) -> str:
        """The model version. Any config is accepted: a new project is connected before it has its own."""
        project = key.id
        try:
            version = self._delivery.prelabeller.version(
                roles := read_roles(config), ModelStore(self.settings, key).live()
            )
            if not self._watcher.is_looking_at(project):
                self._analyst.look_ahead(project, roles)
        except PacerError as error:
            self._reports.project_problem(project, str(error))
            version = _NO_VERSION
        self._watcher.greeted(project, version)
        return version

    def hint(self, project: int) -> None:
        """Something may have changed in this project."""
        self._watcher.look(project)

    def predict(
        self,
        key: ProjectKey,
        config: str,
        tasks: Sequence[Json],
        context: object,
        gone: Callable[[], bool] = bool,
        from_studio: bool = False,
    ) -> Json:
        """The reply to /predict. `gone` tells whether the caller has hung up, and `from_studio` that it stores replies.

        Label Studio stores nothing for a task whose place in `results` is an empty list, and asks again later.
        """
        project = key.id
        pressed = context.get("result") if isinstance(context, dict) else None
        if not tasks or not (context is None or (pressed and isinstance(pressed, list))):
            return {"results": []}
        try:
            roles = read_roles(config)
            if pressed:
                return self._press(PrelabelTask.of(project, tasks[0], roles, ""), tasks[0], pressed)
            learnt = ModelStore(self.settings, key).live()
            version = self._delivery.prelabeller.version(roles, learnt)
            return self._prelabels(
                [PrelabelTask.of(project, task, roles, version, learnt) for task in tasks], gone, from_studio
            )
        except (PacerError, OSError) as error:
            self._reports.project_problem(project, explain(error))
            if isinstance(error, OSError):
                self._watcher.look_later(project)
            return {"results": [], "errors": [explain(error)]}

    def status(self, project: int | None) -> Json:
        status: Json = {
            "models": "ready" if self._loaded else "loading",
            "device": {"text": str(device()), "fault": device().fault} if self._loaded else None,
            "label_studio_url": self.settings.label_studio_url,
            "has_api_key": self._delivery.has_api,
            "problem": self._reports.problem,
            "waiting": self._delivery.studio.session.trouble,
        }
        if project is not None:
            checked = self._watcher.checked(project)
            queued, running = self._scheduler.jobs(project)
            status["project"] = self._reports.of(project) | {
                "checked": checked,
                "queued": len(queued),
                "running": {job.order.task: job.share for job in running},
                "training": self.trainer.status(project),
            }
        return status

    def _prelabels(self, orders: Sequence[PrelabelTask], gone: Callable[[], bool], from_studio: bool) -> Json:
        # Without a key, Pacer cannot ask whether an earlier reply was stored.
        asked_at = time.time() - (_STORING_SECONDS if from_studio and not self._delivery.has_api else 0)
        with ExitStack() as stack:
            seated = self._seats.acquire(blocking=False)
            if seated:
                stack.callback(self._seats.release)
            deadline = time.monotonic() + (self.settings.open_wait if seated else 0)
            if len(orders) == 1:
                answers = [self._open(orders[0], asked_at, deadline, seated, gone)]
                for view in orders[0].views:
                    self._analyst.opened(view)
            else:
                answers = self._batch(orders, asked_at, deadline)
        results: list[Json | list[Json]] = [prediction or [] for prediction, _ in answers]
        errors = [f"task {order.task}: {cause}" for order, (_, cause) in zip(orders, answers, strict=True) if cause]
        return {"results": results if any(results) else []} | ({"errors": errors} if errors else {})

    def _press(self, order: PrelabelTask, task: Json, results: list[Json]) -> Json:
        view = order.pressed(results)
        # An image's answer may wait a minute for SAM, which is too long to hold up other work.
        with self._analyst.giving_way() if view.roles.is_video else ExitStack():
            self._analyst.opened(view)
            answer = self._assistant.answer(view, task, results, self._tidings(order, task))
        # With Auto-Accept on, even an empty `result` would delete the points of extreme clicks under way.
        return {"results": [{"result": answer}] if answer else []}

    def _tidings(self, order: PrelabelTask, task: Json) -> str:
        """For someone who opened the task without pre-labels. The editor shows a message only after a press."""
        if order.key not in self._early:
            return ""
        cause, ready = self._reports.cause(order), task.get("predictions")
        if ready or cause:
            self._early.pop(order.key, None)
            how = "Pre-labels are ready: type prelabels in a box's command field to add them."
            return how * bool(order.roles.command) if ready else f"No pre-labels: {cause}."
        queued, running = self._scheduler.jobs(order.project)
        share = next((job.share for job in running + queued if job.order.task == order.task), None)
        return "" if share is None else f"Pre-labels are on their way ({min(share, 0.99):.0%})."

    def _open(
        self, order: PrelabelTask, asked_at: float, deadline: float, seated: bool, gone: Callable[[], bool]
    ) -> tuple[Json | None, str | None]:
        """Someone's editor waits. The writer lock is held throughout, so that only the reply can store."""
        with ExitStack() as stack:
            lock = self._delivery.writer_lock(order)
            with suppress(Timeout):
                stack.enter_context(lock.acquire(timeout=max(deadline - time.monotonic(), seated * 1.0)))
            with self._scheduler.awaiting(order) as job:
                if seated and order.lacks_rate:
                    job.rated.wait(max(deadline - time.monotonic(), _RATE_SECONDS))
                _wait(job, deadline, gone)
            self._delivery.note_opened(order)
            fits = order.lacks_rate or job.order.footage == order.footage
            # Without a key only a reply can deliver what an earlier job made, however short the wait.
            ready = job.prediction or (None if self._delivery.has_api else self._delivery.kept(order))
            if ready and fits and lock.is_locked and not gone():
                if self._delivery.hand_over(order, asked_at):
                    self._early.pop(order.key, None)
                    return ready, None
                if not self._delivery.has_api:
                    time.sleep(_STORING_SECONDS / 4)  # The page then reads the task with what the other reply carried.
                return None, None
            if self._delivery.has_api:
                self._early[order.key] = None
                for old in list(self._early)[:-_MOST_EARLY]:
                    self._early.pop(old, None)
            return None, job.failure

    def _batch(
        self, orders: Sequence[PrelabelTask], asked_at: float, deadline: float
    ) -> list[tuple[Json | None, str | None]]:
        """Retrieve Predictions. They go through the API; without a key, the reply takes what is ready in time."""
        jobs = [self._scheduler.add(order, trusted=True) for order in orders]
        if self._delivery.has_api:
            return [(None, None)] * len(jobs)
        for job in jobs:
            job.finished.wait(deadline - time.monotonic())
        answers: list[tuple[Json | None, str | None]] = []
        for job in jobs:
            ready = job.prediction or self._delivery.kept(job.order)
            with suppress(Timeout), self._delivery.writer_lock(job.order).acquire(blocking=False):
                if ready and self._delivery.hand_over(job.order, asked_at):
                    answers.append((ready, None))
                    continue
            answers.append((None, job.failure))
        return answers

    def _compute(self, job: Job) -> None:
        def may_wait() -> bool:
            self._scheduler.checkpoint(job, 0)
            return job.rank == Rank.BACKGROUND

        try:
            if not job.trusted:
                if (fresh := self._delivery.reread(job.order)) is None and not job.waiters:
                    return
                job.order = fresh or job.order
            with self._crashes.watching("prelabel", job.order.key, job.order.created, wait=may_wait):
                # A request is answered from its own data even when Label Studio cannot be asked in return.
                with suppress(StudioError) if job.trusted else ExitStack():
                    job.order = self._delivery.with_rate(job.order)
                job.rated.set()
                job.prediction = self._delivery.predict(job.order, partial(self._scheduler.checkpoint, job))
        except Abandoned:
            raise
        except Exception as error:
            self._fail(job, error)
        finally:
            job.rated.set()

    def _store(self, job: Job) -> None:
        try:
            if not job.prediction:
                return
            posted = self._delivery.post(job.order, job.prediction) if self._delivery.has_api else Posted.STORED
            if posted is Posted.CHANGED:
                self._scheduler.add(job.order)
            elif posted is Posted.NEEDLESS:
                self._watcher.look(job.order.project, 1.0)  # The config may have changed unannounced.
            else:
                post_notice(self._delivery, job.order, None)
                self._reports.succeeded(job.order)
                self.follower.look(job.order.project, soon=False)
        except Exception as error:
            self._fail(job, error)
        finally:
            self._watcher.job_ended(job.order.project)

    def _fail(self, job: Job, error: Exception) -> None:
        if job.dropped:
            return
        job.failure = explain(error)
        if not isinstance(error, PacerError | OSError):
            log.exception("task %d met a fault in Pacer", job.order.task)
        if isinstance(error, VideoError):
            post_notice(self._delivery, job.order, job.failure)
        if isinstance(error, StudioUnavailable):
            self._reports.studio_problem(job.failure)
        else:
            self._reports.failed(job.order, error)
        if isinstance(error, StudioUnavailable | DiskFullError):
            # The tasks behind it would fare no better.
            self._scheduler.clear(job.order.project)
            self._watcher.look_later(job.order.project)


def _wait(job: Job, deadline: float, gone: Callable[[], bool]) -> None:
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
