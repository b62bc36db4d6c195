"""Keeping suggestions current while people annotate."""

import logging

from ml_backend.identity.identities import Identities
from ml_backend.identity.review import ask_again
from ml_backend.identity.store import PeopleStore
from ml_backend.runtime.executor import Priority
from ml_backend.runtime.loop import SWEEP_SECONDS, ProjectLoop, Routine
from ml_backend.studio.session import StudioError
from tracks.errors import PacerError, explain

log = logging.getLogger(__name__)

_DEBOUNCE_SECONDS = 0.3
"""Webhooks come in bursts."""


class IdentityUpdater:
    """Updates connected projects at the start, when prompted and at each sweep. Does nothing without an API key."""

    def __init__(self, identities: Identities, loop: ProjectLoop) -> None:
        self._identities, self._loop = identities, loop
        self._reported: dict[int, list[str]] = {}
        self._routing = Routine("identities", self._route)
        self._updating = Routine("identities", self._update, Priority.OPENED, rest=10, guarded=True)
        loop.sweep(self._updating, SWEEP_SECONDS)

    def annotated(self, project: int) -> None:
        """In a connected project, in one that shares people with it, or in its review."""
        self._loop.request(self._routing, project, _DEBOUNCE_SECONDS)

    def prelabelled(self, project: int) -> None:
        self._loop.request(self._updating, project, _DEBOUNCE_SECONDS)

    def _route(self, source: int) -> None:
        self._loop.request(self._updating, source, urgent=True)
        for store in PeopleStore.all(self._identities.settings):
            if source in {(state := store.state()).review, *state.sharing}:
                self._loop.request(self._updating, store.project, urgent=True)

    def _update(self, project: int) -> None:
        try:
            if not (self._identities.settings.api_key and project in self._loop.connected()):
                return
            if followed := self._identities.follow(project):
                ask_again(self._identities, followed)
            faults = self._identities.faults.get(project, [])
        except StudioError:  # Pre-labelling reports these.
            return
        except (PacerError, OSError) as error:
            faults = [explain(error)]
        if faults and faults != self._reported.get(project):
            log.warning("identities of project %d: %s", project, "; ".join(faults[:5]))
        self._reported[project] = faults
