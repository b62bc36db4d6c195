"""Files that can be made again, under one size cap."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ml_backend.settings import Settings

FORMAT = 1

_in_use: list[Path] = []


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@contextmanager
def in_use(path: Path) -> Iterator[Path]:
    """Keep this process from evicting a file."""
    _in_use.append(path)
    try:
        yield path
    finally:
        _in_use.remove(path)


class Cache:
    """The file used longest ago goes first. The folder may be deleted at any time."""

    def __init__(self, settings: Settings) -> None:
        self.folder = settings.home / "cache" / f"files-v{FORMAT}"
        self.limit = settings.cache_bytes

    def find(self, name: str) -> Path | None:
        try:
            os.utime(self.folder / name)
        except FileNotFoundError:
            return None
        return self.folder / name

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """The file appears whole when the block ends, or not at all."""
        self.folder.mkdir(parents=True, exist_ok=True)
        handle, partial = tempfile.mkstemp(".part", dir=self.folder)
        try:
            with in_use(Path(partial)), os.fdopen(handle, "wb") as file:
                yield file
            Path(partial).replace(self.folder / name)
        finally:
            Path(partial).unlink(missing_ok=True)
        with in_use(self.folder / name):
            self._trim()

    def _trim(self) -> None:
        files = []
        for entry in os.scandir(self.folder):
            with suppress(FileNotFoundError):
                files.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        excess = sum(size for _, size, _ in files) - self.limit
        for _, size, name in sorted(files):
            if excess <= 0:
                return
            if Path(name) not in _in_use:
                Path(name).unlink(missing_ok=True)
                excess -= size
