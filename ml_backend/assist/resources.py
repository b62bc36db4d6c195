"""What a press draws on besides its request: media files, their timing, models, and the executor for slow work."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ml_backend.models.registry import ModelRegistry
from ml_backend.runtime.cache import file_stamp
from ml_backend.runtime.crashes import Crashes
from ml_backend.runtime.executor import PATIENCE, Executor
from ml_backend.runtime.settings import Settings
from ml_backend.studio.task_ref import TaskRef, TaskSource
from ml_backend.vision.dense.footage import Footage
from tracks.clock import Clock
from tracks.video import probe


@dataclass(frozen=True)
class Resources:
    settings: Settings
    tasks: TaskSource
    models: ModelRegistry
    executor: Executor

    def footage(self, ref: TaskRef) -> Footage:
        """Blocks for a download."""
        path = self.tasks.fetch(ref)
        return _footage(self.settings, path, file_stamp(path))

    def footage_soon(self, ref: TaskRef, patience: float = PATIENCE) -> Footage:
        """Raises `NotReadyError` if it takes longer than `patience` seconds."""
        return self.executor.result(("footage", ref.key), lambda _: self.footage(ref), patience, keep=False)


@lru_cache(maxsize=64)
def _footage(settings: Settings, path: Path, stamp: tuple[int, ...]) -> Footage:
    """Probing reads the whole file."""
    with Crashes(settings).watching("probe", path, stamp):
        return Footage(settings, path, probe(path))


@lru_cache(maxsize=64)
def clock_of(footage: Footage, rate: float) -> Clock:
    return Clock(footage.video, rate)
