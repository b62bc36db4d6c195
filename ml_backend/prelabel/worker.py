"""The job as a worker runs it, in a process on this machine or on a cluster's node. It never sees Label Studio."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from label_configs.roles import Roles
from ml_backend.models.registry import ModelRegistry
from ml_backend.models.store import LiveModels
from ml_backend.prelabel.prelabeller import Loaders, Prelabeller
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json
from ml_backend.vision.scan import Progress
from tracks.errors import DiskFullError, PacerError, VideoError, explain

_registry = lru_cache(maxsize=1)(ModelRegistry)


class Unfit(PacerError):
    """A worker can do no video at all, so the run must end."""


@dataclass(frozen=True)
class Failure:
    """Not every exception survives the way between processes."""

    cause: str
    kind: type[PacerError]

    def error(self, place: str) -> PacerError:
        return self.kind(f"{place}: {self.cause}" if self.kind is Unfit else self.cause)


@dataclass(frozen=True)
class Job:
    settings: Settings
    loaders: Loaders
    path: Path
    roles: Roles
    rate: float
    learnt: LiveModels

    def run(self, progress: Progress) -> Json | Failure:
        """The models stay loaded for the process's next job."""
        prelabeller, loaded = Prelabeller(_registry(self.settings), self.loaders), False
        try:
            prelabeller.models.detector(self.roles, self.learnt)
            prelabeller.models.embedder()
            loaded = True
            return prelabeller.predict(self.path, self.roles, self.rate, progress, self.learnt)
        except VideoError as error:
            return Failure(explain(error), VideoError)
        except Exception as error:
            return Failure(explain(error), PacerError if loaded and not isinstance(error, DiskFullError) else Unfit)
