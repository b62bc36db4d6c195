"""Label Studio's Start Training button."""

import logging
import subprocess
import sys
import threading
from collections.abc import Callable

from ml_backend.learning.training.job import train_project
from ml_backend.learning.training.status import Outcome, Status, read_status
from ml_backend.runtime.settings import Settings
from ml_backend.runtime.worker_process import start_child
from ml_backend.studio.client import Json
from tracks.errors import PacerError, explain

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5


class Trainer:
    """One training at a time, each in a process of its own. Asking again meanwhile leads to one more look."""

    def __init__(self, settings: Settings, changed: Callable[[int], None]) -> None:
        """`changed` is told a project whose models may have changed."""
        self._settings, self._changed = settings, changed
        self._news = threading.Condition()
        self._waiting: dict[int, None] = {}
        self._current: int | None = None
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def asked(self, project: int) -> None:
        with self._news:
            self._waiting[project] = None
            self._news.notify()

    def status(self, project: int) -> Json | None:
        """Also of a training that `pacer train` runs."""
        with self._news:
            expected = project in self._waiting or project == self._current
        status = read_status(self._settings, project)
        if expected and not (status and status.outcome == Outcome.RUNNING):
            return {"outcome": Outcome.RUNNING, "text": "Waiting for its turn", "share": 0.0, "notes": ()}
        if status is None:
            return None
        return {"outcome": status.outcome, "text": status.text, "share": status.share, "notes": status.notes}

    def stop(self) -> None:
        self._stopped.set()
        with self._news:
            self._news.notify()
        self._thread.join(3 * _LOOK_SECONDS)

    def _work(self) -> None:
        while True:
            with self._news:
                self._current = None
                self._news.wait_for(lambda: self._waiting or self._stopped.is_set())
                if self._stopped.is_set():
                    return
                self._current = project = next(iter(self._waiting))
                del self._waiting[project]
            try:
                self._train(project)
            except Exception as error:
                log.warning("project %d is not trained: %s", project, explain(error))

    def _train(self, project: int) -> None:
        if self._settings.api_key is None:
            raise PacerError("reading its work needs LABEL_STUDIO_API_KEY")
        with start_child(_train_in_child, self._settings, project) as process:
            try:
                self._follow(project, process)
            finally:
                process.kill()
        if self._stopped.is_set():
            return
        status = read_status(self._settings, project)
        if status is None or (process.returncode and status.outcome != Outcome.FAILED):
            running = status and status.outcome == Outcome.RUNNING
            raise PacerError("`pacer train` is at it" if running else f"its process ended with {process.returncode}")
        _log_end(status)
        self._changed(project)

    def _follow(self, project: int, process: subprocess.Popen[bytes]) -> None:
        logged = None
        while not self._stopped.wait(_LOOK_SECONDS) and process.poll() is None:
            status = read_status(self._settings, project)
            running = status and status.outcome == Outcome.RUNNING
            if status and running and logged != (logged := (status.message, int(status.share * 5))):
                log.info("project %d, training: %s", project, status.text)


def _train_in_child(settings: Settings, project: int) -> None:
    try:
        train_project(settings, project, lambda stage, share: None)
    except (PacerError, OSError):
        sys.exit(1)  # The cause is in its status.


def _log_end(status: Status) -> None:
    if status.outcome == Outcome.FAILED:
        log.warning("project %d, training failed: %s", status.project.id, status.message)
        return
    for line in (status.message, *status.notes):
        log.info("project %d, training: %s", status.project.id, line)
