"""How a project's latest training stands, for every process with the same PACER_HOME."""

from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

import msgspec
from filelock import Timeout

from ml_backend.models.store import Kind, ModelStore, ProjectKey
from ml_backend.runtime.settings import Settings
from ml_backend.runtime.state import StateStore

_FORMAT = 1
_KIND = "training"
_INTERRUPTED = "it was interrupted, and the model from before still serves; start it again"


class Outcome(StrEnum):
    RUNNING = "running"
    ADOPTED = "adopted"
    REJECTED = "rejected"
    UNCHANGED = "unchanged"
    FAILED = "failed"


@dataclass(frozen=True)
class Status:
    project: ProjectKey
    outcome: Outcome
    message: str
    """One line: the stage while it runs, then the result or the cause."""
    share: float = 1.0
    """Of the stage."""
    notes: tuple[str, ...] = ()
    """The score of each label, and what was left out."""

    @property
    def text(self) -> str:
        return f"{self.message} ({self.share:.0%})" if self.outcome == Outcome.RUNNING else self.message


def training_folder(settings: Settings) -> Path:
    return settings.private(f"training-v{_FORMAT}")


def write_status(settings: Settings, status: Status) -> None:
    """Hold the store's lock for learning a detector. A full disk costs only the report."""
    with suppress(OSError):
        StateStore(settings).put(_KIND, status.project.id, 0, msgspec.json.encode(status))


def read_status(settings: Settings, project: int) -> Status | None:
    """A process that is killed writes no last word, but it does let go of its lock."""
    status = _stored(settings, project)
    if status and status.outcome == Outcome.RUNNING:
        with suppress(Timeout), ModelStore(settings, status.project).learning(Kind.DETECTOR).acquire(blocking=False):
            status = _stored(settings, project)
            if status and status.outcome == Outcome.RUNNING:
                return replace(status, outcome=Outcome.FAILED, message=_INTERRUPTED)
    return status


def _stored(settings: Settings, project: int) -> Status | None:
    return StateStore(settings).records(_KIND, project, Status).get(0)
