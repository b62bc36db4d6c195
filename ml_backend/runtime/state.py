"""The little that Label Studio cannot tell Pacer, shared by all processes with one PACER_HOME."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
from filelock import BaseFileLock, FileLock

from ml_backend.runtime.cache import digest
from ml_backend.runtime.settings import Settings
from tracks.errors import DiskFullError, PacerError, writing_to

_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class DamagedError(PacerError):
    pass


@contextmanager
def transaction(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """All of the block's changes are stored, or none. A new file gets the schema, and only its owner can read it."""
    try:
        if not path.exists():
            with writing_to(path.parent):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(0o600)
        with closing(sqlite3.connect(path, timeout=60)) as database, database:
            database.executescript(schema)
            yield database
    except sqlite3.DatabaseError as error:
        if (code := getattr(error, "sqlite_errorcode", 0)) in _FULL:
            raise DiskFullError(path.parent) from error
        if code & 0xFF in _DAMAGED:
            raise DamagedError(f"{path} is damaged ({error}); restore it, or delete it to start anew") from error
        if isinstance(error, sqlite3.OperationalError):
            raise OSError(f"{path} cannot be used: {error}") from error
        raise


FORMAT = 1

T = TypeVar("T")

_REQUEST_SECONDS = 100
_SCHEMA = """
CREATE TABLE IF NOT EXISTS projects (id INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS owed (
    project INTEGER, task INTEGER, media TEXT, handed REAL, PRIMARY KEY (project, task, media)
);
CREATE TABLE IF NOT EXISTS records (
    kind TEXT, project INTEGER, task INTEGER, json BLOB, PRIMARY KEY (kind, project, task)
);
"""


class TaskKey(NamedTuple):
    project: int
    task: int
    media: str
    """A digest of its address: a Label Studio that was set up anew gives out the same ids again."""


class _PassingLock(FileLock):
    """Leaves no file. A waiter that then gets the lock on the deleted file notices, and makes a new one."""

    def release(self, force: bool = False) -> None:
        if self.is_locked and (force or self.lock_counter == 1):
            with suppress(OSError):
                Path(self.lock_file).unlink()
        super().release(force)


class StateStore:
    """The one store of the server's own state, for one Label Studio: the projects that use this backend, the tasks
    that were opened without pre-labels, and the features' records, such as failures and the status of a training."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.private(f"ledger-v{FORMAT}") / digest(settings.label_studio_url)
        # Release 0.1.0 kept each record in a file, named for its project and task.
        for kind, folder in (("failure", f"failures-v1/{self._folder.name}"), ("training", "training-v1")):
            for path in (settings.home / folder).glob("*.json"):
                with suppress(OSError, ValueError):
                    project, _, task = path.stem.removeprefix("project-").partition("-")
                    self.put(kind, int(project), int(task or 0), path.read_bytes())
                    path.unlink()

    def lock(self, *name: object) -> BaseFileLock:
        """Excludes other threads and processes. The system frees it when its holder dies."""
        return _PassingLock(self._folder / "locks" / digest(*name))

    def projects(self) -> list[int]:
        return [project for (project,) in self._run("SELECT id FROM projects")]

    def add_project(self, project: int) -> None:
        self._run("INSERT OR IGNORE INTO projects VALUES (?)", project)

    def drop_project(self, project: int) -> None:
        self._run("DELETE FROM projects WHERE id = ?", project)

    def owe(self, key: TaskKey, handed: bool = False) -> None:
        """Note that someone opened the task. `handed`: the reply carries its prediction for Label Studio to store."""
        self._run(
            "INSERT INTO owed VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET handed = max(handed, excluded.handed)",
            *key,
            time.time() if handed else 0,
        )

    def handed(self, key: TaskKey) -> float | None:
        """When a reply last carried its prediction, in seconds of the epoch; 0 if none did; None if nothing is owed."""
        rows = self._run("SELECT handed FROM owed WHERE project = ? AND task = ? AND media = ?", *key)
        return rows[0][0] if rows else None

    def owed(self, project: int) -> list[TaskKey]:
        return [TaskKey(*row) for row in self._run("SELECT project, task, media FROM owed WHERE project = ?", project)]

    def settle(self, key: TaskKey) -> None:
        """A recent hand-over stays on record, for requests that overlapped with it."""
        recent = time.time() - _REQUEST_SECONDS
        self._run("DELETE FROM owed WHERE project = ? AND task = ? AND media = ? AND handed < ?", *key, recent)

    def put(self, kind: str, project: int, task: int, json: bytes) -> None:
        """A record about the whole project has task 0."""
        self._run("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)", kind, project, task, json)

    def records(self, kind: str, project: int, shape: type[T]) -> dict[int, T]:
        """By task. Those that cannot be read are left out."""
        found, statement = {}, "SELECT task, json FROM records WHERE kind = ? AND project = ?"
        with suppress(OSError):
            for task, json in self._run(statement, kind, project):
                with suppress(msgspec.DecodeError):
                    found[task] = msgspec.json.decode(json, type=shape)
        return found

    def delete(self, kind: str, project: int, task: int) -> None:
        self._run("DELETE FROM records WHERE kind = ? AND project = ? AND task = ?", kind, project, task)

    def _run(self, statement: str, *values: object) -> list[Any]:
        """A damaged store starts anew: Label Studio's next calls tell most of it again."""
        path = self._folder / "ledger.sqlite3"

        def run() -> list[Any]:
            with transaction(path, _SCHEMA) as database:
                return database.execute(statement, values).fetchall()

        try:
            return run()
        except DamagedError:
            path.unlink(missing_ok=True)
            return run()
