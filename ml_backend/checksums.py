"""What a model's file is known by."""

import hashlib
from functools import lru_cache
from pathlib import Path


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def file_checksum(path: Path) -> str:
    """The file is read again only when it has changed."""
    return _read(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=256)
def _read(path: Path, modified: int) -> str:
    return checksum(path.read_bytes())
