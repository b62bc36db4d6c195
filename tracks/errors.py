"""The one exception that users see."""

import re
from collections.abc import Iterator
from contextlib import contextmanager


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
def naming(where: str) -> Iterator[None]:
    """Say where a fault lies."""
    try:
        yield
    except OutageError:
        raise
    except PacerError as error:
        raise PacerError(f"{where}: {error}") from error
