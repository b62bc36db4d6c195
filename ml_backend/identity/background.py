"""The thread that keeps suggestions current while people annotate."""

import logging
import threading
import time

from ml_backend.identity.identities import Identities
from ml_backend.identity.review import ask_again
from ml_backend.identity.store import PeopleStore
from ml_backend.prelabel.watcher import SWEEP_SECONDS
from ml_backend.runtime.state import Ledger
from ml_backend.studio.session import StudioError
from tracks.errors import PacerError, explain

log = logging.getLogger(__name__)

_MOST_HINTS = 1000
_SETTLE_SECONDS = 0.3
"""Hints come in bursts."""
_REST = 10
"""After a round, this many times its length passes before one that only new pre-labels ask for."""


class Follower:
    """Looks at connected projects at the start, when prompted and once a minute. Does nothing without an API key."""

    def __init__(self, identities: Identities) -> None:
        self._identities, self._ledger = identities, Ledger(identities.settings)
        self._hints: set[int] = set()
        self._prompted, self._stopped, self._urgent = threading.Event(), threading.Event(), threading.Event()
        self._reported: dict[int, list[str]] = {}
        if identities.settings.api_key:
            threading.Thread(target=self._follow, daemon=True).start()

    def look(self, project: int, soon: bool = True) -> None:
        """The project may be a connected one, or its review. `soon` is for what a person did."""
        if len(self._hints) < _MOST_HINTS:
            self._hints.add(project)
        if soon:
            self._urgent.set()
        self._prompted.set()

    def stop(self) -> None:
        self._stopped.set()
        self._urgent.set()
        self._prompted.set()

    def _follow(self) -> None:
        sweep, rested = time.monotonic(), 0.0
        while True:
            self._prompted.wait(sweep - time.monotonic())
            self._urgent.wait(min(rested, sweep) - time.monotonic())
            if self._stopped.wait(_SETTLE_SECONDS):
                return
            self._prompted.clear()
            self._urgent.clear()
            began = time.monotonic()
            hints = {self._hints.pop() for _ in range(len(self._hints))}
            if everything := time.monotonic() >= sweep:
                sweep = time.monotonic() + SWEEP_SECONDS
            try:
                for project in self._ledger.projects():
                    if everything or project in hints or self._draws_on(project, hints):
                        self._update(project)
            except Exception:
                log.exception("identities met a fault in Pacer")
            rested = began + (time.monotonic() - began) * (1 + _REST)

    def _draws_on(self, project: int, hints: set[int]) -> bool:
        stores = (store for store in PeopleStore.all(self._identities.settings) if store.project == project)
        return any(hints & {notes.review, *notes.sharing} for notes in map(PeopleStore.state, stores))

    def _update(self, project: int) -> None:
        try:
            if followed := self._identities.follow(project):
                ask_again(self._identities, followed)
            faults = self._identities.faults.get(project, [])
        except StudioError:  # The watcher reports these.
            return
        except (PacerError, OSError) as error:
            faults = [explain(error)]
        if faults and faults != self._reported.get(project):
            log.warning("identities of project %d: %s", project, "; ".join(faults[:5]))
        self._reported[project] = faults
