"""Errors that are shown without a traceback. Their type tells whether trying again can help."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def one_line(text: str) -> str:
    """A name in it can neither forge a line of a log nor steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


class PacerError(Exception):
    """A fault that the user can mend. The message is one line that names the cause, shown without a traceback."""

    def __str__(self) -> str:
        return one_line(super().__str__())


class OutageError(PacerError):
    """No task or file is to blame, and all would meet it."""


def explain(error: Exception) -> str:
    """The cause of any exception, in one line."""
    return " ".join((str(error) if isinstance(error, PacerError | OSError) else repr(error)).split())


@contextmanager
def error_context(where: str) -> Iterator[None]:
    """Put `where`, such as a file or a task, before the message of a `PacerError`."""
    try:
        yield
    except OutageError:
        raise
    except PacerError as error:
        raise PacerError(f"{where}: {error}") from error


@contextmanager
def collecting(faults: list[PacerError]) -> Iterator[None]:
    """A sequence with a fault fails alone. An outage stops all."""
    try:
        yield
    except OutageError:
        raise
    except PacerError as error:
        faults.append(error)


def left_out(error: PacerError) -> str:
    """The note on a sequence that has a fault."""
    return f"{error}; it is left out"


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
