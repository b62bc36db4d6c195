"""The features wired together into one backend, whichever web framework carries it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

from label_configs.roles import read_roles
from ml_backend.assist.assistant import Assistant
from ml_backend.assist.prefetch import Prefetcher
from ml_backend.assist.resources import Resources
from ml_backend.identity.background import IdentityUpdater
from ml_backend.identity.identities import Identities
from ml_backend.identity.lookups import forgotten_regions
from ml_backend.learning.training.background import Trainer
from ml_backend.learning.unwanted.background import FilterUpdater
from ml_backend.models.device import device
from ml_backend.models.store import ModelStore, ProjectKey
from ml_backend.prelabel.delivery import Delivery, PrelabelTask
from ml_backend.prelabel.prelabeller import Prelabeller
from ml_backend.prelabel.replies import Replies
from ml_backend.prelabel.reports import Reports
from ml_backend.prelabel.watcher import NewProjects, Watcher
from ml_backend.runtime.executor import Executor
from ml_backend.runtime.loop import ProjectLoop
from ml_backend.runtime.pools import release_free_memory
from ml_backend.runtime.settings import Settings
from ml_backend.setup.projects import connect
from ml_backend.studio.client import Json
from ml_backend.studio.task_ref import TaskRef
from ml_backend.wiring import assist_features, make_prelabeller
from tracks.errors import PacerError, explain

_NO_VERSION = "pacer"
_TRIM_SECONDS = 5.0


class Backend:
    """Starts its threads at once; `load` brings the models."""

    def __init__(self, settings: Settings, prelabeller: Prelabeller | None = None, attach_url: str | None = None):
        """With `attach_url`, new projects are connected to that address."""
        self.settings, self._loaded = settings, False
        self._delivery = delivery = Delivery(settings, prelabeller or make_prelabeller(settings))
        self._executor = Executor(settings)
        self._loop = loop = ProjectLoop(self._executor, delivery.state.projects)
        self._reports = Reports(delivery)
        self.identities = Identities(settings, delivery.models)
        self._identity = IdentityUpdater(self.identities, loop)
        self._watcher = Watcher(delivery, self._executor, loop, self._reports, self._identity.prelabelled)
        self._replies = Replies(self._watcher.queue)
        self.trainer = Trainer(settings, loop, self.hint)
        self.filters = FilterUpdater(settings, loop, self.hint, forgotten_regions)
        resources = Resources(settings, delivery, delivery.models, self._executor)
        self._prefetcher = Prefetcher(resources, self._reports.cause)
        features = assist_features(self.identities, delivery)
        self._assistant = Assistant(resources, features, self._prefetcher.hurry, self._prefetcher.prepare)
        if attach_url:
            attach = partial(connect, settings, delivery.studio, url=attach_url)
            NewProjects(delivery.studio, loop, self._reports, attach)
        loop.every(_TRIM_SECONDS, "memory", release_free_memory)
        loop.thread.start()

    def load(self) -> None:
        self._delivery.models.load()
        self._loaded = True

    def stop(self) -> None:
        self._loop.stop()
        self._executor.stop()

    def dead_loops(self) -> list[str]:
        return [thread.name for thread in (self._executor.thread, self._loop.thread) if not thread.is_alive()]

    def setup(self, key: ProjectKey, config: str) -> str:
        """The model version. Any config is accepted: a new project is connected before it has its own."""
        project = key.id
        try:
            version = self._delivery.prelabeller.version(
                roles := read_roles(config), ModelStore(self.settings, key).live()
            )
            if not self._watcher.is_looking_at(project):
                self._prefetcher.look_ahead(project, roles)
        except PacerError as error:
            self._reports.project_problem(project, str(error))
            version = _NO_VERSION
        self._watcher.greeted(project, version)
        return version

    def hint(self, project: int) -> None:
        """Tasks, the config or the models may have changed in this project."""
        self._watcher.look(project)

    def annotated(self, project: int) -> None:
        """Submitted work may have changed, and with it who is known and which tracks are wanted."""
        self._identity.annotated(project)
        self.filters.annotated(project)

    def predict(
        self,
        key: ProjectKey,
        config: str,
        tasks: Sequence[Json],
        context: object,
        gone: Callable[[], bool] = bool,
        from_studio: bool = False,
    ) -> Json:
        """The reply to /predict: a press, or a call for pre-labels. `Replies.reply` explains the last two arguments."""
        project = key.id
        pressed = context.get("result") if isinstance(context, dict) else None
        if not tasks or not (context is None or (pressed and isinstance(pressed, list))):
            return {"results": []}
        try:
            roles = read_roles(config)
            if pressed:
                return self._press(TaskRef.of(project, tasks[0], roles), tasks[0], pressed)
            live = ModelStore(self.settings, key).live()
            version = self._delivery.prelabeller.version(roles, live)
            refs = [PrelabelTask.of(project, task, roles, version, live) for task in tasks]
            reply = self._replies.reply(refs, gone, from_studio)
            for view in refs[0].views if len(refs) == 1 else ():
                self._prefetcher.opened(view)
            return reply
        except (PacerError, OSError) as error:
            self._reports.project_problem(project, explain(error))
            if isinstance(error, OSError):
                self._watcher.retry(project)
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
            jobs = self._watcher.queue.jobs(project)
            status["project"] = self._reports.of(project) | {
                "checked": checked,
                "queued": sum(not job.started for job in jobs),
                "running": {job.ref.task: job.share for job in jobs if job.started},
                "training": self.trainer.status(project),
            }
        return status

    def _press(self, ref: TaskRef, task: Json, results: list[Json]) -> Json:
        view = ref.pressed(results)
        # An image's answer may wait a minute for SAM, which is too long to hold up other work.
        with self._executor.pressing() if view.roles.is_video else nullcontext():
            self._prefetcher.opened(view)
            answer = self._assistant.answer(view, task, results, self._replies.news(ref, task))
        # With Auto-Accept on, even an empty `result` would delete the points of extreme clicks under way.
        return {"results": [{"result": answer}] if answer else []}
