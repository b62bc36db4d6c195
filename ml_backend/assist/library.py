"""What presses need and may have to wait for: media files, their timing, and slow models' results."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from ml_backend.prelabel.delivery import Delivery
from ml_backend.runtime.cache import file_stamp
from ml_backend.runtime.crashes import Crashes
from ml_backend.runtime.settings import Settings
from ml_backend.studio.task_ref import TaskRef
from ml_backend.vision.dense.footage import Footage
from tracks.clock import Clock
from tracks.video import probe

PATIENCE = 0.6
"""Seconds that a press waits. Meanwhile the editor shows nothing, and the answer would overwrite new edits."""
_MOST_KEPT = 64

T = TypeVar("T")


class NotReadyError(Exception):
    """The work goes on in the background. `share` of it, from 0 to 1, is done."""

    def __init__(self, share: float = 0.0) -> None:
        super().__init__(share)
        self.share = share


@dataclass(eq=False)
class Errand:
    result: Future[Any] = field(default_factory=Future)
    share: float = 0.0


class Errands:
    """Work that outlives the press that asked for it. The latest results are kept, and faults until told once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._errands: OrderedDict[Hashable, Errand] = OrderedDict()

    def result(self, key: Hashable, work: Callable[[Errand], T], patience: float = PATIENCE, keep: bool = True) -> T:
        """Starts the work unless it is under way or done. Raises `NotReadyError`, or what the work raised."""
        with self._lock:
            if (errand := self._errands.get(key)) is None:
                errand = self._errands[key] = Errand()
                threading.Thread(target=_run, args=(errand, work), daemon=True).start()
            self._errands.move_to_end(key)
            for old in [name for name, each in self._errands.items() if each.result.done()][:-_MOST_KEPT]:
                del self._errands[old]
        try:
            failed = errand.result.exception(patience)
        except TimeoutError:
            raise NotReadyError(errand.share) from None
        if failed or not keep:
            with self._lock:
                self._errands.pop(key, None)
        return errand.result.result()


def _run(errand: Errand, work: Callable[[Errand], object]) -> None:
    try:
        errand.result.set_result(work(errand))
    except Exception as error:
        errand.result.set_exception(error)


class Library:
    """Thread-safe."""

    def __init__(self, settings: Settings, delivery: Delivery) -> None:
        self.settings, self.delivery, self.errands = settings, delivery, Errands()

    def footage(self, order: TaskRef) -> Footage:
        """Blocks for a download."""
        path = self.delivery.fetch(order)
        return _footage(self.settings, path, file_stamp(path))

    def footage_soon(self, order: TaskRef) -> Footage:
        """Raises `NotReadyError` if it takes long."""
        return self.errands.result(("footage", order.key), lambda _: self.footage(order), keep=False)


@lru_cache(maxsize=64)
def _footage(settings: Settings, path: Path, stamp: tuple[int, ...]) -> Footage:
    """Probing reads the whole file."""
    with Crashes(settings).watching("probe", path, stamp):
        return Footage(settings, path, probe(path))


@lru_cache(maxsize=64)
def clock_of(footage: Footage, rate: float) -> Clock:
    return Clock(footage.video, rate)
