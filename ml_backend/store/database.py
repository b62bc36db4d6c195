"""Opening an SQLite file, with its faults in the user's terms."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tracks.errors import PacerError
from tracks.faults import DiskFullError, writing_to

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
