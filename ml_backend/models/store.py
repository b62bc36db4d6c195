"""The models that Pacer has learnt for a project: every version with its evaluation, and which of them are live."""

import re
import string
import time
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
from filelock import BaseFileLock, FileLock

from ml_backend.runtime.cache import checksum, file_checksum
from ml_backend.runtime.files import write_atomically
from ml_backend.runtime.settings import Settings
from tracks.errors import PacerError

FORMAT = 1


class ProjectKey(NamedTuple):
    id: int
    created: int
    """Seconds of the epoch. A Label Studio that was set up anew gives out the same ids again."""

    @classmethod
    def of(cls, project: dict[str, Any]) -> Self:
        """From the project as Label Studio's API gives it."""
        return cls(project["id"], int(datetime.fromisoformat(project["created_at"]).timestamp()))


class Kind(StrEnum):
    DETECTOR = "detector"
    SCENE = "scene"
    FILTER = "filter"


_SUFFIXES = {Kind.DETECTOR: ".pt", Kind.SCENE: ".npz", Kind.FILTER: ".npz"}


class State(StrEnum):
    ADOPTED = "adopted"
    REJECTED = "rejected"
    WITHDRAWN = "rolled back"


@dataclass(frozen=True)
class Trial:
    """A new model against the live one, on held-out data."""

    measure: str
    data: str
    """What it was measured on, in a few words."""
    before: float
    after: float
    better: bool


@dataclass(frozen=True)
class Scope:
    """The camera views in which a fine-tuned detector replaces the configured one for classes that both have."""

    classes: tuple[int, ...]
    views: bytes = field(repr=False)
    """View signatures, as `pack_views` gives them."""


@dataclass(frozen=True)
class Version:
    number: int
    kind: Kind
    state: State
    trial: Trial
    made: float
    """Seconds of the epoch."""
    source: str
    """A digest of what it learnt from, which tells when learning again would give the same."""
    digest: str
    """Of its file."""
    scope: Scope | None = None
    """None for everywhere."""

    @property
    def name(self) -> str:
        return f"{self.kind}{self.number}"


@dataclass(frozen=True)
class Model:
    name: str
    digest: str
    path: Path = field(compare=False)
    scope: Scope | None = None

    @property
    def is_intact(self) -> bool:
        """A checkpoint with damaged weights would load without a word."""
        return self.path.is_file() and file_checksum(self.path) == self.digest

    @property
    def damage(self) -> str:
        return (
            f"the learnt model {self.path} is missing or damaged; restore it,"
            f" or withdraw it with `pacer rollback PROJECT --kind {self.name.rstrip(string.digits)}`"
        )

    def file(self) -> Path:
        if not self.is_intact:
            raise PacerError(self.damage)
        return self.path


@dataclass(frozen=True)
class LiveModels:
    """The live model of each kind."""

    detector: Model | None = None
    scene: Model | None = None
    filter: Model | None = None

    @property
    def models(self) -> list[Model]:
        return [model for model in vars(self).values() if model]


NOTHING_LEARNT = LiveModels()
UNSUITED = "was made for another detector and is not used; run `pacer adapt` again"
"""Said of a scene model."""


class ModelStore:
    """Shared by all processes with one PACER_HOME. A version appears whole or not at all."""

    def __init__(self, settings: Settings, owner: ProjectKey | str) -> None:
        """The owner is a project or, for work without Label Studio, a name that the user chose."""
        if isinstance(owner, str) and not re.fullmatch(r"\w[\w-]{0,59}", owner):
            raise PacerError(f"{owner!r} cannot name models: use up to 60 letters, digits, - and _")
        name = f"name-{owner.casefold()}" if isinstance(owner, str) else f"project-{owner.id}-{owner.created}"
        self.folder = settings.private(f"learnt-v{FORMAT}") / name
        self._index = self.folder / "versions.json"

    def versions(self) -> list[Version]:
        """Oldest first."""
        try:
            return msgspec.json.decode(self._index.read_bytes(), type=list[Version])
        except FileNotFoundError:
            return []
        except msgspec.DecodeError as error:
            raise PacerError(f"{self._index} is damaged ({error}); restore it, or delete its folder") from None

    def live(self) -> LiveModels:
        adopted = (each for each in self.versions() if each.state == State.ADOPTED)
        return LiveModels(
            **{each.kind.value: Model(each.name, each.digest, self._path(each), each.scope) for each in adopted}
        )

    def learning(self, kind: Kind) -> BaseFileLock:
        """Hold it while making a model of this kind. The system frees it when its holder dies."""
        return FileLock(self.folder / f"{kind}.lock")

    def offer(self, kind: Kind, content: bytes, trial: Trial, source: str, scope: Scope | None = None) -> Version:
        """Record a new model. It is kept, and goes live, only if it did better."""
        with self._writing():
            versions = self.versions()
            state = State.ADOPTED if trial.better else State.REJECTED
            version = Version(len(versions) + 1, kind, state, trial, time.time(), source, checksum(content), scope)
            if trial.better:
                write_atomically(self._path(version), content)
            write_atomically(self._index, msgspec.json.encode([*versions, version]))
            return version

    def roll_back(self, kind: Kind | None = None) -> Version:
        """Withdraw the model that was adopted last, so that the one before it serves again. A detector takes along
        the scene models that were made for it."""
        with self._writing():
            versions = self.versions()
            adopted = [each for each in versions if each.state == State.ADOPTED and kind in (None, each.kind)]
            if not adopted:
                raise PacerError(f"no learnt {kind or 'model'} is live, so there is nothing to go back from")
            last = adopted[-1]
            kinds = (Kind.DETECTOR, Kind.SCENE) if last.kind == Kind.DETECTOR else (last.kind,)
            for each in versions[last.number - 1 :]:
                if each.state == State.ADOPTED and each.kind in kinds:
                    versions[each.number - 1] = replace(each, state=State.WITHDRAWN)
            write_atomically(self._index, msgspec.json.encode(versions))
            return last

    def _path(self, version: Version) -> Path:
        return self.folder / f"{version.name}{_SUFFIXES[version.kind]}"

    def _writing(self) -> BaseFileLock:
        return FileLock(self.folder / "versions.lock")
