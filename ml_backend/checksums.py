"""What a file is known by in every cache: a model's weights, or a video."""

import hashlib
from functools import lru_cache
from pathlib import Path

from ml_backend.cache import is_sealed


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
