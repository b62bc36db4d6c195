"""What earlier presses showed. It only refines answers, so a restart may lose it."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field

from importers.label_studio.press import Region
from ml_backend.prelabel.delivery import TaskRef

_MOST_TASKS = 500


@dataclass(eq=False)
class History:
    """Of one task. States are those of `Region.state`."""

    seen: set[tuple[int, bool]] = field(default_factory=set)
    """The states that tracks had in requests and answers, each with `Region.is_touched`."""
    replaced: set[int] = field(default_factory=set)
    """The states that an answer changed. One that comes again was undone."""
    cleared: set[tuple[Hashable, ...]] = field(default_factory=set)
    """The commands that an answer cleared, which a draft goes on showing for some seconds."""
    answered: set[str] = field(default_factory=set)
    """The ids of the tracks that went back with their origin reset. A draft may show it as it was before."""
    last_track: str | None = None
    has_spans: bool = False
    """Whether a command has added any."""
    suggested: dict[str, tuple[Region, bool]] | None = None
    """On an image, the points and rectangles behind the suggestions on show, and whether a smart tool drew each."""


class Recall:
    """Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks: OrderedDict[Hashable, History] = OrderedDict()
        self.small_classes: dict[tuple[int, str | None], bool] = {}
        """By project and label."""

    def history(self, order: TaskRef) -> History:
        with self._lock:
            history = self._tasks.setdefault(key := (order.key, order.created, order.roles.media), History())
            self._tasks.move_to_end(key)
            if len(self._tasks) > _MOST_TASKS:
                self._tasks.popitem(last=False)
            return history
