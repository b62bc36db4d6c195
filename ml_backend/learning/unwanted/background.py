"""Learning, while people annotate, which tracks they do not want."""

import logging
import os
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from ml_backend.learning.project import LearningProject
from ml_backend.learning.scene.model import scene_pipeline
from ml_backend.learning.unwanted.examples import Forgotten
from ml_backend.learning.unwanted.filtering import MAX_TASKS, UNASKED, filter_project, is_paused
from ml_backend.runtime.executor import Priority
from ml_backend.runtime.loop import ProjectLoop, Routine
from ml_backend.runtime.settings import Settings
from ml_backend.runtime.worker_process import WorkerProcess
from tracks.errors import PacerError, explain

log = logging.getLogger(__name__)

SETTLE_SECONDS = 10.0
"""Whoever has just submitted is about to open their next task."""
_SWEEP_SECONDS = 300.0


class FilterUpdater:
    """Learns connected projects' filters in a process at the lowest priority. Does nothing without an API key."""

    def __init__(
        self, settings: Settings, loop: ProjectLoop, changed: Callable[[int], None], forgotten: Forgotten
    ) -> None:
        """`changed` is told a project whose models have changed."""
        self._settings, self._loop, self._changed = settings, loop, changed
        self._fit = partial(_fit, settings, forgotten)
        self._fitted_on: dict[int, dict[int, str]] = {}
        self._routine = Routine("filter", self._visit, Priority.BACKGROUND, rest=5)
        loop.sweep(self._routine, _SWEEP_SECONDS, _SWEEP_SECONDS)

    def annotated(self, project: int) -> None:
        self._loop.request(self._routine, project, SETTLE_SECONDS)

    def _visit(self, project: int) -> None:
        with suppress(PacerError):  # Pre-labelling reports a project that cannot be read.
            if self._settings.api_key and project in self._loop.connected():
                self._update(project)

    def _update(self, project: int) -> None:
        found = LearningProject.of(self._settings, project)
        if not found.roles.is_video or is_paused(store := found.store):
            return
        if (work := found.revisions(MAX_TASKS)) and work != self._fitted_on.get(project):
            before = store.live()
            with closing(WorkerProcess()) as worker:
                done, lines = worker.call(partial(self._fit, project), self._loop.checkpoint)
            for line in lines:
                log.info("filter of project %d: %s", project, line)
            if done:
                self._fitted_on[project] = work
            if store.live() != before:
                self._changed(project)


def _fit(settings: Settings, forgotten: Forgotten, project: int, _: object) -> tuple[bool, list[str]]:
    """False if it is worth trying again with the same work, and the lines for the server's log."""
    os.nice(19)
    try:
        outcome = filter_project(scene_pipeline(settings), project, forgotten, UNASKED)
    except (PacerError, OSError) as error:
        return False, [explain(error)]
    return True, outcome.faults + (outcome.lines if outcome.adopted else [])
