"""Learning, while people annotate, which tracks they do not want."""

from collections.abc import Callable

from ml_backend.server.scheduler import Scheduler
from ml_backend.settings import Settings
from ml_backend.workflows.prelabelling.delivery import Delivery


class Sifter:
    def __init__(
        self, settings: Settings, delivery: Delivery, scheduler: Scheduler, changed: Callable[[int], None]
    ) -> None:
        """`changed` is told a project whose models have changed."""

    def look(self, project: int) -> None:
        """Someone may have submitted work."""

    def stop(self) -> None:
        pass
