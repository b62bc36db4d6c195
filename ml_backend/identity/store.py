"""What only Pacer knows about one project's people: roster, cameras, gallery, and which names are its own."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

import msgspec
import numpy as np
from filelock import BaseFileLock, FileLock

from ml_backend.runtime.cache import digest
from ml_backend.runtime.settings import Settings
from ml_backend.runtime.state import transaction
from tracks.arrays import Floats
from tracks.race import CameraRow, Recording, Runner

FORMAT = 1

_SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS documents (name TEXT PRIMARY KEY, json BLOB);
CREATE TABLE IF NOT EXISTS clips (task INTEGER PRIMARY KEY, json BLOB);
CREATE TABLE IF NOT EXISTS pictures (owner TEXT, place INTEGER, jpeg BLOB, PRIMARY KEY (owner, place));
CREATE TABLE IF NOT EXISTS vectors (owner TEXT PRIMARY KEY, version TEXT, crops INTEGER, halves BLOB);
CREATE TABLE IF NOT EXISTS trails (task INTEGER, owner TEXT, boxes BLOB, PRIMARY KEY (task, owner));
"""


@dataclass
class TargetRecord:
    """One target of one task: the tracks that share `who`."""

    key: str
    """Unique in the project. It names its album of crops and its tube. Other boxes get another key."""
    regions: list[str]
    who: str
    is_person: bool
    spans: tuple[tuple[float, float], ...]
    """Seconds of the video."""
    nearest: float
    """The second at which its box is largest."""
    boxes: str
    """A digest of its keyframes, which tells when its pictures must be cut again."""
    texts: dict[str, str]
    """The `identity` of each region that has one."""
    votes: dict[str, float] | None = None
    """None until its bib is read."""
    placeholder: str = ""
    forgotten: bool = False
    follows: list[str] = field(default_factory=list)
    """The keys of its predecessors among the former targets."""
    asked: bool = True
    """Whether a review may hold a question about it."""
    called: list[str] = field(default_factory=list)
    """The names that people typed for it, also those that they have corrected since."""

    def forget(self) -> None:
        self.forgotten, self.texts, self.votes, self.called = True, {}, None, []


@dataclass
class VideoRecord:
    """One task, as last read."""

    task: int
    stamp: str
    """Its revision in Label Studio."""
    address: str
    recording: Recording | None = None
    annotation: int | None = None
    """The submitted one that counts."""
    prediction: int | None = None
    """Pacer's newest."""
    version: str | None = None
    """The prediction's. A new version keeps the id."""
    targets: list[TargetRecord] = field(default_factory=list)
    former: list[TargetRecord] = field(default_factory=list)
    """Targets of earlier tracks that were asked about or forgotten. They have a tube and no pictures."""
    serial: int = 0
    """Of the last target's key."""
    filled: dict[str, list[str]] = field(default_factory=dict)
    """By region, a digest of each name that Pacer ever wrote there. An editor may hold an old one."""
    written: str = ""
    """A digest of the names and candidates now in the prediction."""

    @property
    def submitted(self) -> bool:
        return self.annotation is not None

    @property
    def everyone(self) -> list[TargetRecord]:
        return [*self.targets, *self.former]


@dataclass
class Answer:
    """From the review project."""

    stamp: str
    key: str
    identity: str | None
    """Empty for none of the candidates. None if the task was skipped, or submitted with no choice."""
    typed: bool = False
    """Rather than chosen."""


@dataclass
class ProjectState:
    """What people told Pacer about the project, apart from its roster and annotations."""

    ROW: ClassVar = "Notes"
    cameras: list[CameraRow] = field(default_factory=list)
    photos: list[str] = field(default_factory=list)
    """The names under which photos were given."""
    sharing: list[int] = field(default_factory=list)
    """The projects whose galleries this one searches too."""
    ever_shared: set[int] = field(default_factory=set)
    """Also those of the past, whose pictures may still be in the review or the dashboard."""
    review: int | None = None
    dashboard: int | None = None
    answers: dict[str, Answer] = field(default_factory=dict)
    """By the `lasting_key` of the review's task."""
    forgotten: list[str] = field(default_factory=list)
    """Digests of the names that nothing may bring back."""


@dataclass
class Roster:
    ROW: ClassVar = "Roster"
    runners: list[Runner] = field(default_factory=list)
    guns: dict[str, float] = field(default_factory=dict)
    read_bibs: bool = False


def photo_album(name: str) -> str:
    return f"photos/{name}"


class PeopleStore:
    """One file for each project. Whoever changes it holds `lock`.

    An album holds the crops of one target or one person's photos. The tables, the stored classes' field names and
    their `ROW` keys are the format; the names of the classes are not.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.project = int(path.name.partition("-")[0])

    @classmethod
    def of(cls, settings: Settings, project: int, created: str) -> Self:
        """A Label Studio that was set up anew gives out the same ids again, so the time of creation counts too."""
        return cls(_folder(settings) / f"{project}-{digest(created)[:12]}.sqlite3")

    @classmethod
    def all(cls, settings: Settings) -> list[Self]:
        return [cls(path) for path in sorted(_folder(settings).glob("*.sqlite3"))]

    def exists(self) -> bool:
        return self.path.exists()

    def lock(self) -> BaseFileLock:
        return FileLock(self.path.with_suffix(".lock"), is_singleton=True)

    def revision(self) -> int:
        """Rises with every change."""
        with self._open() as database:
            return database.execute("PRAGMA user_version").fetchone()[0]

    def state(self) -> ProjectState:
        return msgspec.json.decode(self._document(ProjectState.ROW), type=ProjectState)

    def roster(self) -> Roster:
        return msgspec.json.decode(self._document(Roster.ROW), type=Roster)

    def save(self, document: ProjectState | Roster) -> None:
        with self._open() as database:
            row = document.ROW, msgspec.json.encode(document)
            database.execute("REPLACE INTO documents VALUES (?, ?)", row)

    @contextmanager
    def editing(self) -> Iterator[ProjectState]:
        """Saves what the block changes, unless it fails."""
        with self.lock():
            yield (state := self.state())
            self.save(state)

    def records(self) -> dict[int, VideoRecord]:
        with self._open() as database:
            rows = database.execute("SELECT task, json FROM clips ORDER BY task")
            return {task: msgspec.json.decode(text, type=VideoRecord) for task, text in rows}

    def save_records(self, records: Iterable[VideoRecord], pictures: dict[str, Sequence[bytes]] | None = None) -> None:
        """Together with the pictures that changed, by album."""
        rows = ((record.task, msgspec.json.encode(record)) for record in records)
        with self._open() as database:
            database.executemany("REPLACE INTO clips VALUES (?, ?)", rows)
            _replace_pictures(database, pictures or {})

    def save_read(self, record: VideoRecord, pictures: dict[str, Sequence[bytes]], tubes: Mapping[str, bytes]) -> None:
        """A task as it was just read, with the pictures that changed and all its tubes, by album."""
        with self._open() as database:
            database.execute("REPLACE INTO clips VALUES (?, ?)", (record.task, msgspec.json.encode(record)))
            database.execute("DELETE FROM trails WHERE task = ?", (record.task,))
            database.executemany("INSERT INTO trails VALUES (?, ?, ?)", ((record.task, *one) for one in tubes.items()))
            _replace_pictures(database, pictures)

    def tubes(self, task: int) -> dict[str, bytes]:
        with self._open() as database:
            return dict(database.execute("SELECT owner, boxes FROM trails WHERE task = ?", (task,)))

    def drop_record(self, record: VideoRecord) -> None:
        with self._open() as database:
            database.execute("DELETE FROM clips WHERE task = ?", (record.task,))
            database.execute("DELETE FROM trails WHERE task = ?", (record.task,))
            _replace_pictures(database, {target.key: () for target in record.targets})

    def pictures(self, album: str, most: int = 1000) -> list[bytes]:
        """JPEG files, the best first."""
        with self._open() as database:
            rows = database.execute("SELECT jpeg FROM pictures WHERE owner = ? ORDER BY place LIMIT ?", (album, most))
            return [jpeg for (jpeg,) in rows]

    def vectors(self, version: str) -> dict[str, Floats]:
        """(crops, D) by album, for the pictures that this version of the embedder described."""
        with self._open() as database:
            rows = database.execute("SELECT owner, crops, halves FROM vectors WHERE version = ?", (version,))
            return {album: np.frombuffer(halves, "<f2").reshape(crops, -1) for album, crops, halves in rows}

    def save_vectors(self, version: str, vectors: dict[str, Floats]) -> None:
        rows = ((album, version, len(each), each.astype("<f2").tobytes()) for album, each in vectors.items())
        with self._open() as database:
            database.executemany("REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)

    def _document(self, name: str) -> bytes:
        with self._open() as database:
            return (database.execute("SELECT json FROM documents WHERE name = ?", (name,)).fetchone() or [b"{}"])[0]

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with transaction(self.path, _SCHEMA) as database:
            yield database
            if database.total_changes:
                (revision,) = database.execute("PRAGMA user_version").fetchone()
                database.execute(f"PRAGMA user_version = {revision + 1}")


def _folder(settings: Settings) -> Path:
    """Not named after Label Studio's address, which may change while its projects stay."""
    return settings.private(f"people-v{FORMAT}")


def _replace_pictures(database: sqlite3.Connection, pictures: dict[str, Sequence[bytes]]) -> None:
    for album, files in pictures.items():
        database.execute("DELETE FROM pictures WHERE owner = ?", (album,))
        database.execute("DELETE FROM vectors WHERE owner = ?", (album,))
        database.executemany("INSERT INTO pictures VALUES (?, ?, ?)", ((album, *each) for each in enumerate(files)))
