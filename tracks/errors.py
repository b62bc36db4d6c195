"""The one exception that users see."""

from collections.abc import Iterator
from contextlib import contextmanager


class PacerError(Exception):
    """A fault that the user can mend. The message is one line that names the cause, shown without a traceback."""


@contextmanager
def naming(where: str) -> Iterator[None]:
    """Say where a fault lies."""
    try:
        yield
    except PacerError as error:
        raise PacerError(f"{where}: {error}") from error
