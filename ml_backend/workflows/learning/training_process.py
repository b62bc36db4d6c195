"""A training in a process of its own, which ends with the process that started it."""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress

from ml_backend.settings import Settings
from tracks.errors import PacerError


def start_training(settings: Settings, project: int) -> subprocess.Popen[bytes]:
    """It goes on while its standard input is open. The settings go that way too, as they hold the token."""
    process = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, bufsize=0)
    assert process.stdin
    with suppress(BrokenPipeError):
        process.stdin.write(pickle.dumps((settings, project)))
    return process


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main() -> None:
    settings, project = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    from ml_backend.workflows.learning.training import train_project

    try:
        train_project(settings, project, lambda stage, share: None)
    except (PacerError, OSError, KeyboardInterrupt):
        sys.exit(1)  # The cause is in its status.


if __name__ == "__main__":
    _main()
