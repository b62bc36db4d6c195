"""The two things that cannot be dependencies of Pacer's, installed under PACER_HOME when first needed.

Label Studio pins other versions of Pacer's libraries. TrackEval asks for opencv-python, which would overwrite the
headless cv2 with one that needs libGL. Pacer's own environment is never changed.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from ml_backend.runtime.settings import Settings
from tracks.errors import PacerError

TRACKEVAL = "trackeval==1.3.0"
PIP_INSTALL = ("-I", "-m", "pip", "install", "--no-input", "--no-compile", "--disable-pip-version-check")

Say = Callable[[str], object]


def provide_trackeval(settings: Settings, say: Say) -> None:
    """Make it importable."""
    if find_spec("trackeval"):
        return
    folder = settings.home / "tools" / "trackeval"
    install(
        folder,
        [[sys.executable, *PIP_INSTALL, "--no-deps", "--target", str(folder), TRACKEVAL]],
        edition=TRACKEVAL,
        announce=lambda: say(f"TrackEval, which computes the metrics, is installed in {folder}"),
        by_hand=f"run `pip install --no-deps {TRACKEVAL}` in Pacer's environment",
    )
    sys.path.append(str(folder))


def install(
    folder: Path, commands: Sequence[Sequence[str]], edition: str, announce: Callable[[], object], by_hand: str
) -> None:
    """The `edition` is noted last, so an installation that was cut short, or is out of date, is made again."""
    note, log = folder / "installed", folder.with_suffix(".log")
    folder.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if note.exists() and note.read_text() == edition:
            return
        announce()
        shutil.rmtree(folder, ignore_errors=True)
        # Constraints from the environment are meant for Pacer's own libraries.
        environment = {name: value for name, value in os.environ.items() if name != "PIP_CONSTRAINT"}
        with log.open("wb") as output:
            for command in commands:
                if subprocess.call(command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output):
                    raise PacerError(f"{folder.name} could not be installed (see {log}): try again, or {by_hand}")
        note.write_text(edition)
