"""Writing a file atomically, and keeping one from eviction."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tracks.errors import writing_to


@contextmanager
def in_use(path: Path) -> Iterator[Path]:
    """Keep every process from evicting a file, by a shared `flock`."""
    with ExitStack() as stack:
        with suppress(OSError):
            fcntl.flock(stack.enter_context(path.open("rb")), fcntl.LOCK_SH | fcntl.LOCK_NB)
        yield path


@contextmanager
def atomic_path(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """An empty `.part` file that is renamed to `path` if the block succeeds, and else deleted.

    Any number of processes may write the same path. A full disk raises `DiskFullError`.
    """
    scratch = path.with_name(f"{secrets.token_hex(8)}.part")
    with writing_to(path.parent), ExitStack() as stack:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch.touch(mode)
        stack.callback(scratch.unlink, missing_ok=True)
        yield stack.enter_context(in_use(scratch))
        scratch.replace(path)


def write_atomically(path: Path, content: bytes) -> None:
    """Even after a power cut, the file has either its old or its new content."""
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
