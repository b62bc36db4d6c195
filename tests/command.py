"""The `pacer` command in a process of its own, as users run it."""

import os
import subprocess
import sys
import time

import psutil

PACER = [sys.executable, "-m", "ml_backend"]
_SETTINGS = ("PACER_", "LABEL_STUDIO_", "BASIC_AUTH_", "LOCAL_FILES_")


def only(settings):
    """An environment with these settings and none of the developer's own, but for their choice of Label Studio."""
    kept = (name for name in os.environ if not name.startswith(_SETTINGS) or name == "PACER_LABEL_STUDIO")
    return {name: os.environ[name] for name in kept} | settings


def pacer(settings, *arguments, status=0):
    """Everything that it printed."""
    command = [*PACER, *map(str, arguments)]
    done = subprocess.run(command, env=only(settings), capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def eventually(look, seconds=240):
    """The first answer that is not empty. The limit only ends a test that has failed."""
    deadline, pause = time.monotonic() + seconds, 0.01
    while not (answer := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause := min(1.3 * pause, 0.2))
    return answer


def has_ended(process):
    """Of a `psutil.Process`. An orphan stays a zombie where nothing reaps it, as in a container."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
