"""Learning, while people annotate, which tracks they do not want."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from label_configs.roles import read_roles
from ml_backend.learning.unwanted.filtering import UNASKED, filter_project, is_paused, latest_work
from ml_backend.models.store import ModelStore, ProjectKey
from ml_backend.prelabel.delivery import Delivery
from ml_backend.runtime.executor import Rank, Scheduler
from ml_backend.runtime.settings import Settings
from ml_backend.runtime.worker_process import start_child
from ml_backend.studio.client import Json
from tracks.errors import PacerError, explain

log = logging.getLogger(__name__)

SETTLE_SECONDS = 10.0
"""Whoever has just submitted is about to open their next task."""
_SWEEP_SECONDS = 300.0
"""The delay that a lost webhook costs."""
_REST = 5
"""After a round it rests this many times as long as the round took, up to a sweep."""
_MOST_HINTS = 1000


class Sifter:
    """Learns in a process of its own, at the lowest priority. A hint only says where to look, and only connected
    projects are looked at. Does nothing without an API key."""

    def __init__(
        self, settings: Settings, delivery: Delivery, scheduler: Scheduler, changed: Callable[[int], None]
    ) -> None:
        """`changed` is told a project whose models have changed."""
        self._settings, self._delivery, self._scheduler, self._changed = settings, delivery, scheduler, changed
        self._hints: set[int] = set()
        self._prompted, self._stopped = threading.Event(), threading.Event()
        self._learnt_from: dict[int, list[Json]] = {}
        self._process: subprocess.Popen[bytes] | None = None
        if delivery.has_api:
            threading.Thread(target=self._sift, daemon=True).start()

    def look(self, project: int) -> None:
        """Someone may have submitted work."""
        if len(self._hints) < _MOST_HINTS:
            self._hints.add(project)
        self._prompted.set()

    def stop(self) -> None:
        self._stopped.set()
        self._prompted.set()
        if self._process:
            self._process.kill()

    def _sift(self) -> None:
        sweep = time.monotonic() + _SWEEP_SECONDS
        while True:
            self._prompted.wait(sweep - time.monotonic())
            if self._stopped.wait(SETTLE_SECONDS):
                return
            if self._scheduler.has_work(Rank.OPENED):
                continue
            self._prompted.clear()
            hints, began = {self._hints.pop() for _ in range(len(self._hints))}, time.monotonic()
            if everything := began >= sweep:
                sweep = began + _SWEEP_SECONDS
            try:
                for project in self._delivery.ledger.projects():
                    if everything or project in hints:
                        with suppress(PacerError):  # The watcher reports a project that cannot be read.
                            self._update(project)
            except Exception:
                log.exception("the filter met a fault in Pacer")
            self._stopped.wait(min(_REST * (time.monotonic() - began), _SWEEP_SECONDS))

    def _update(self, project: int) -> None:
        found = self._delivery.studio.brief(project)
        shelf = ModelStore(self._settings, ProjectKey.of(found))
        if not read_roles(found["label_config"]).is_video or is_paused(shelf):
            return
        if (work := latest_work(self._delivery.studio, project)) and work != self._learnt_from.get(project):
            before = shelf.live()
            if self._learn(project):
                self._learnt_from[project] = work
            if shelf.live() != before:
                self._changed(project)

    def _learn(self, project: int) -> bool:
        """False if it is worth trying again with the same work."""
        with start_child(_learn_in_child, self._settings, project, stdout=subprocess.PIPE) as process:
            self._process = process
            if self._stopped.is_set():
                process.kill()
            assert process.stdout
            said = process.stdout.read()
            process.wait()
        for line in said.decode().splitlines():
            log.info("filter of project %d: %s", project, line)
        return not process.returncode


def _learn_in_child(settings: Settings, project: int) -> None:
    """It prints only what belongs in the server's log."""
    os.nice(19)
    try:
        outcome = filter_project(settings, project, UNASKED)
    except (PacerError, OSError) as error:
        print(explain(error))
        sys.exit(1)
    for line in outcome.faults + (outcome.lines if outcome.adopted else []):
        print(line)
