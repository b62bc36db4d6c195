"""Work in a process of its own, which shares no interpreter with its parent and ends with it, even in a kill."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import TypeVar, cast

from tracks.errors import PacerError

_HEARTBEAT_SECONDS = 0.5

T = TypeVar("T")


class WorkerLost(PacerError):
    def __init__(self, cause: str, at_work: bool = True) -> None:
        super().__init__(cause)
        self.at_work = at_work
        """Whether the work may be to blame."""


class WorkerProcess:
    """Runs one call at a time. Calls go through a pipe, never the command line, as settings hold the token."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._pipe, other = Pipe()
        with other:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(other.fileno())],
                stdin=subprocess.PIPE,
                env={**os.environ, **(environment or {})},
                pass_fds=[other.fileno()],
                start_new_session=True,  # Ctrl+C reaches only the parent.
            )
        self.pid = self._process.pid

    def call(self, work: Callable[[Callable[[float], None]], T], progress: Callable[[float], None]) -> T:
        """`work` is pickled, and takes a function for the share done. If it raises, the process ends: `WorkerLost`.

        `progress` gets each share, and the last again every half second. After it has raised, call only `close`.
        """
        done, value = False, cast(object, 0.0)
        try:
            self._pipe.send(work)
            while True:
                if self._pipe.poll(_HEARTBEAT_SECONDS):
                    done, value = self._pipe.recv()
                if done:
                    return cast(T, value)
                progress(cast(float, value))
        except (EOFError, ConnectionError):
            raise WorkerLost(f"its process ended with status {self._process.wait()}") from None

    def close(self) -> None:
        """End the process, in mid-work if need be."""
        with self._process:
            self._process.kill()


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _serve(pipe: Connection) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            work = pipe.recv()
            pipe.send((True, work(lambda share: pipe.send((False, share)))))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
