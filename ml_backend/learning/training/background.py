"""Label Studio's Start Training button."""

import logging
from collections.abc import Callable
from contextlib import closing
from functools import partial

from ml_backend.learning.training.job import train_project
from ml_backend.learning.training.status import Outcome, read_status
from ml_backend.runtime.loop import ProjectLoop, Routine
from ml_backend.runtime.settings import Settings
from ml_backend.runtime.worker_process import WorkerLost, WorkerProcess
from ml_backend.studio.client import Json
from tracks.errors import PacerError, explain

log = logging.getLogger(__name__)


class Trainer:
    """One training at a time, each in a worker process. Asking again meanwhile leads to one more run."""

    def __init__(self, settings: Settings, loop: ProjectLoop, changed: Callable[[int], None]) -> None:
        """`changed` is told a project whose models may have changed."""
        self._settings, self._loop, self._changed = settings, loop, changed
        self._routine = Routine("training", self._train)
        self._logged: object = None

    def asked(self, project: int) -> None:
        self._loop.request(self._routine, project)

    def status(self, project: int) -> Json | None:
        """Also of a training that `pacer train` runs."""
        expected = project in self._routine.due or project == self._routine.current
        status = read_status(self._settings, project)
        if expected and not (status and status.outcome == Outcome.RUNNING):
            return {"outcome": Outcome.RUNNING, "text": "Waiting for its turn", "share": 0.0, "notes": ()}
        if status is None:
            return None
        return {"outcome": status.outcome, "text": status.text, "share": status.share, "notes": status.notes}

    def _train(self, project: int) -> None:
        if self._settings.api_key is None:
            log.warning("project %d is not trained: reading its work needs LABEL_STUDIO_API_KEY", project)
            return
        with closing(WorkerProcess()) as worker:
            try:
                fault = worker.call(partial(_train, self._settings, project), partial(self._log_stage, project))
            except WorkerLost as lost:
                fault = str(lost)
        status = read_status(self._settings, project)
        if status is None or (fault and status.outcome != Outcome.FAILED):
            log.warning("project %d is not trained: %s", project, fault)
        elif status.outcome == Outcome.FAILED:
            log.warning("project %d, training failed: %s", project, status.message)
        else:
            for line in (status.message, *status.notes):
                log.info("project %d, training: %s", project, line)
        self._changed(project)

    def _log_stage(self, project: int, _: float) -> None:
        """A line for each fifth of a stage."""
        self._loop.checkpoint()
        status = read_status(self._settings, project)
        if status and status.outcome == Outcome.RUNNING:
            if (stage := (project, status.message, int(status.share * 5))) != self._logged:
                log.info("project %d, training: %s", project, status.text)
            self._logged = stage


def _train(settings: Settings, project: int, _: object) -> str | None:
    """Returns the fault, if there is one."""
    try:
        train_project(settings, project, lambda stage, share: None)
    except (PacerError, OSError) as error:
        return explain(error)
    return None
