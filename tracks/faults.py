"""Faults that decide whether trying again can help."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tracks.errors import PacerError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class VideoError(PacerError):
    """The file itself is to blame, so trying again gives the same."""


def file_name(path: Path) -> str:
    """For a message: without the digits that the cache, and before it an upload, put in front."""
    return re.sub(r"^[0-9a-f]{16}-([0-9a-f]{8}-)?", "", path.name)


class DiskFullError(OSError):
    """No task or file is to blame, and trying again works once there is room."""

    def __init__(self, folder: Path | str) -> None:
        super().__init__(folder)

    def __str__(self) -> str:
        return f"the disk is full: make room for {self.args[0]}"


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Say which disk is full. The system names none, or a scratch file."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            raise DiskFullError(folder) from error
        raise
