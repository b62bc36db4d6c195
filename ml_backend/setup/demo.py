"""Label Studio, the backend and a project, all on this machine."""

import hashlib
import os
import shlex
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import distribution
from pathlib import Path
from typing import NoReturn

import av
import cv2
import numpy as np
from filelock import FileLock, Timeout
from PIL import Image

from label_configs.roles import shipped_config
from ml_backend.models.registry import ModelRegistry, with_reachable_models
from ml_backend.runtime.files import atomic_path
from ml_backend.runtime.settings import Settings
from ml_backend.setup.local_studio import Login, label_studio_program, local_studio
from ml_backend.setup.processes import Service, free_port, service
from ml_backend.setup.projects import connect, create_project
from ml_backend.studio.backend import BACKEND_TITLE
from ml_backend.studio.client import Studio
from tracks.arrays import Floats, Picture
from tracks.errors import PacerError
from tracks.video import probe

_TITLE_LENGTH = 50
"""The most that Label Studio takes."""


@dataclass(frozen=True)
class Demo:
    settings: Settings
    """Pointing at the demo's Label Studio."""
    project: int
    login: Login
    environment_file: Path
    """A shell script that points other `pacer` commands at the demo."""
    label_studio: Service
    backend: Service

    @property
    def page(self) -> str:
        return Studio(self.settings).project_page(self.project)

    def check(self) -> None:
        self.label_studio.check()
        self.backend.check()

    def watch(self) -> NoReturn:
        """Wait until interrupted, or until a server stops by itself."""
        while True:
            self.check()
            time.sleep(0.5)


@contextmanager
def running_demo(
    settings: Settings, videos: Sequence[Path], ports: tuple[int, int], say: Callable[[str], object]
) -> Iterator[Demo]:
    """Start both servers, on their `ports` if those are free, and stop them on leaving the block.

    Everything is kept under PACER_HOME/demo. The same videos get the same project again, with the work done in it.
    """
    for path in videos:
        probe(path)
    program = label_studio_program(settings, say)
    folder = settings.home / "demo"
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / "lock").acquire(timeout=0))
        except Timeout:
            raise PacerError(f"a demo is already running on {folder}: stop it, or set another PACER_HOME") from None
        say("Starting Label Studio and loading the models. The first time takes a minute or two.")
        local = stack.enter_context(local_studio(folder, free_port(ports[0]), settings.local_files_root, program))
        videos = videos or [_default_clip(folder)]
        settings, notes = with_reachable_models(settings)
        for note in notes:
            say(note)
        # This converts the models while Label Studio starts, and stops the demo if the given weights are unusable.
        ModelRegistry(settings).load()
        local.server.wait_until_up()

        port = free_port(ports[1])
        settings = replace(settings, label_studio_url=local.server.url, api_key=local.login.token)
        environment = {
            "LABEL_STUDIO_URL": local.server.url,
            "LABEL_STUDIO_API_KEY": local.login.token,
            "PACER_URL": f"http://127.0.0.1:{port}",
            "PACER_HOME": str(settings.home),
            "PACER_DETECTOR": _absolute_if_file(settings.detector),
            "PACER_EMBEDDER": _absolute_if_file(settings.embedder),
            "PACER_ANALYSIS_FPS": str(settings.analysis_fps),
        }
        script = _write_script(folder / "env", environment)
        command = [sys.executable, "-P", "-m", "ml_backend", "serve", "--port", str(port)]
        backend = stack.enter_context(service("Pacer", command, os.environ | environment, port, folder / "pacer.log"))
        project = _project(settings, videos, say)
        backend.wait_until_up()
        _reconnect(settings, backend.url)
        connect(settings, Studio(settings), project, backend.url)
        yield Demo(settings, project, local.login, script, local.server, backend)


def _default_clip(folder: Path) -> Path:
    path = folder / "street.mp4"
    if not path.exists():
        with atomic_path(path) as scratch:
            write_demo_clip(scratch)
    return path


def _absolute_if_file(weights: str) -> str:
    return str(Path(weights).absolute()) if Path(weights).exists() else weights


def _write_script(path: Path, environment: dict[str, str]) -> Path:
    lines = [f"export {name}={shlex.quote(value)}" for name, value in environment.items()]
    lines.append(f'export PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"')
    path.touch(0o600)
    path.write_text("\n".join([*lines, ""]))
    return path


def _project(settings: Settings, videos: Sequence[Path], say: Callable[[str], object]) -> int:
    """A project is known by its description, written last, so that one that was cut short is never taken for whole."""
    studio = Studio(settings)
    mark = f"Videos {_fingerprint(videos)}"
    for found in studio.projects():
        if mark in (studio.project(found["id"])["description"] or ""):
            say("These videos already have a project. Your work in it is kept.")
            return found["id"]
    more = f" and {len(videos) - 1} more" if len(videos) > 1 else ""
    title = f"Demo: {videos[0].stem}"[: _TITLE_LENGTH - len(more)] + more
    project = create_project(settings, title, shipped_config("video"), videos)
    studio.update_project(project, description=mark)
    return project


def _fingerprint(videos: Sequence[Path]) -> str:
    """Of the contents, in any order: a video that was moved is the same, one that was replaced is not."""
    digests = []
    for path in videos:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:12]


def _reconnect(settings: Settings, url: str) -> None:
    """The backend's port may differ from last time, and the projects of earlier runs should still reach it."""
    studio = Studio(settings)
    for found in studio.projects():
        for backend in studio.backends(found["id"])[:1]:
            if backend["title"] == BACKEND_TITLE and backend["url"] != url:
                connect(settings, studio, found["id"], url)


_SIZE_WH = (800, 600)
_FPS = 30
_SECONDS = 6


def street_photo() -> Picture:
    """810 x 1080 pixels: four people in front of a bus. Importing ultralytics just to find it would take seconds."""
    path = distribution("ultralytics-opencv-headless").locate_file("ultralytics/assets/bus.jpg")
    with Image.open(str(path)) as photo:
        return np.asarray(photo.convert("RGB"))


def write_demo_clip(path: Path) -> None:
    photo = street_photo()
    with av.open(str(path), "w", format="mp4", container_options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", _FPS, {"preset": "veryfast", "crf": "20", "g": str(_FPS)})
        stream.width, stream.height = _SIZE_WH
        for index in range(_SECONDS * _FPS):
            picture = cv2.warpAffine(photo, _camera(index / _FPS), _SIZE_WH, borderMode=cv2.BORDER_REFLECT)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture.astype(np.uint8), format="rgb24")))
        container.mux(stream.encode())


def _camera(second: float) -> Floats:
    """(2, 3) from photo to picture. The view starts wide, then pans to the right as it closes in."""
    stops = np.linspace(0, _SECONDS, 3)
    x = np.interp(second, stops, (405, 425, 470)) + 4 * np.sin(5.1 * second) + 2 * np.sin(11.3 * second)
    y = 650 + 5 * np.sin(3.7 * second) + 2 * np.sin(13.1 * second)
    width = np.interp(second, stops, (790, 740, 660))
    matrix = cv2.getRotationMatrix2D((x, y), 0.6 * np.sin(2.9 * second), _SIZE_WH[0] / width).astype(np.float64)
    matrix[:, 2] += np.divide(_SIZE_WH, 2) - (x, y)
    return matrix
