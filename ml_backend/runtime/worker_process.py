"""Work in a process of its own, which shares no interpreter with presses and ends with the server, even in a kill."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress


def start_child(work: Callable[..., object], *arguments: object, stdout: int | None = None) -> subprocess.Popen[bytes]:
    """It goes on while its standard input is open. The arguments go that way too, as settings hold the token."""
    process = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, stdout=stdout, bufsize=0)
    assert process.stdin
    with suppress(BrokenPipeError):
        process.stdin.write(pickle.dumps((work, arguments)))
    return process


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main() -> None:
    work, arguments = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    work(*arguments)


if __name__ == "__main__":
    try:
        _main()
    except KeyboardInterrupt:  # Ctrl+C reaches the server's children too.
        sys.exit(1)
