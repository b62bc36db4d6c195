"""Files that can be made again, under one size cap. Any number of processes may share them."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO

from ml_backend.runtime.files import atomic_path, in_use
from ml_backend.runtime.settings import Settings
from tracks.errors import DiskFullError, writing_to

FORMAT = 2

_SPARED_BYTES = 10**9
"""Of the disk, whatever the cap: Label Studio may be saving people's work there."""
_SLACK = 50
"""A scan of the folder frees this fraction of the cap, and the next is due when that much has been written."""

_allowances: dict[tuple[Path, int], int] = {}
"""Bytes that this process may write before it scans, by folder and cap."""


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


class Cache:
    """The file used longest ago goes first. The folder may be deleted at any time.

    A file's access time tells when it was last used. Its modification time is a seal that follows from its size, so a
    file that was cut short or written to since is known without reading it.
    """

    def __init__(self, settings: Settings) -> None:
        self.folder = settings.private(f"cache/files-v{FORMAT}")
        self.limit = settings.cache_bytes

    def find(self, name: str) -> Path | None:
        """None if it is missing or damaged."""
        path = self.folder / name
        with suppress(FileNotFoundError):
            if is_sealed(file := path.stat()):
                _stamp(path, file.st_size)
                return path
        return None

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """The file appears whole when the block ends, or not at all."""
        try:
            with writing_to(self.folder):
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
            with atomic_path(self.folder / name, 0o600) as partial:
                with partial.open("wb") as file, _short_writes_named(file.fileno()):
                    yield file
                _stamp(partial, size := partial.stat().st_size)
            with in_use(self.folder / name):
                if (left := _allowances.get((self.folder, self.limit), 0) - size) < 0:
                    left = self._trim()
            _allowances[self.folder, self.limit] = left
        except DiskFullError:
            with suppress(OSError):
                self._trim()
            raise

    def _trim(self) -> int:
        """Returns how many bytes may be written before the next time."""
        files = []
        for entry in os.scandir(self.folder):
            with suppress(FileNotFoundError):
                file = entry.stat()
                # A writer locks its file before the first byte, so one that has bytes and no lock was left by a kill.
                if not (entry.name.endswith(".part") and file.st_size and _evict(entry.path)):
                    files.append((file.st_atime_ns, file.st_size, entry.path))
        total = sum(size for _, size, _ in files)
        room = total + shutil.disk_usage(self.folder).free
        limit = min(self.limit, max(room - _SPARED_BYTES, room // 2))
        for _, size, name in sorted(files):
            if total <= limit - limit // _SLACK:
                break
            if size and _evict(name):
                total -= size
        return limit // _SLACK


def is_sealed(file: os.stat_result) -> bool:
    """Whether it is a cached file, as it was written."""
    return file.st_mtime == _seal(file.st_size)


def _seal(size: int) -> int:
    """Seconds of the epoch, long past, and even, as some file systems keep no others."""
    return 10**9 + size % 10**8 * 2


def _stamp(path: Path, size: int) -> None:
    os.utime(path, ns=(time.time_ns(), _seal(size) * 10**9))


def _evict(name: str) -> bool:
    """False if it is in use."""
    with suppress(OSError), Path(name).open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        Path(name).unlink()
        return True
    return False


@contextmanager
def _short_writes_named(handle: int) -> Iterator[None]:
    """NumPy tells only that it wrote too little. One more write gets the reason from the system."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            os.write(handle, bytes(2**16))
            os.write(handle, bytes(1))
        raise


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def file_checksum(path: Path) -> str:
    """Of every byte: two videos may differ only in a rotation flag. The file is read again only when it has changed."""
    return _read(path, file_stamp(path))


def file_stamp(path: Path) -> tuple[int, ...]:
    """Changes whenever the content may have, and costs no reading.

    A copy can keep a file's size and modification time, but not its change time. That of a cached file moves with each
    use, but nothing writes to such a file.
    """
    file = path.stat()
    return file.st_ino, file.st_size, file.st_mtime_ns, 0 if is_sealed(file) else file.st_ctime_ns


@lru_cache(maxsize=256)
def _read(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
