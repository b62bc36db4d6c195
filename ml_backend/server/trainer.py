"""Label Studio's Start Training button."""

from collections.abc import Callable

from ml_backend.server.scheduler import Scheduler
from ml_backend.settings import Settings
from ml_backend.studio.client import Json


class Trainer:
    def __init__(self, settings: Settings, scheduler: Scheduler, changed: Callable[[int], None]) -> None:
        """`changed` is told a project whose models may have changed."""
        self._changed = changed

    def asked(self, project: int) -> None:
        self._changed(project)

    def status(self, project: int) -> Json | None:
        return None

    def stop(self) -> None:
        pass
