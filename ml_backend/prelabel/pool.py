"""The workers that pre-label videos side by side, and how many of them a machine holds."""

import math
import queue
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import psutil

from label_configs.roles import Roles
from ml_backend.models.network import has_cuda
from ml_backend.models.registry import ModelRegistry
from ml_backend.models.store import LiveModels
from ml_backend.prelabel.delivery import Predict
from ml_backend.prelabel.prelabeller import Loaders, Prelabeller
from ml_backend.runtime.crashes import MOST_DEATHS
from ml_backend.runtime.pools import CORES
from ml_backend.runtime.settings import Settings
from ml_backend.runtime.worker_process import WorkerLost, WorkerProcess
from ml_backend.studio.client import Json
from ml_backend.vision.scan import Progress
from tracks.errors import DiskFullError, PacerError, VideoError, explain

_registry = lru_cache(maxsize=1)(ModelRegistry)


class Unfit(PacerError):
    """A worker can do no video at all, so the run must end."""


@dataclass(frozen=True)
class Failure:
    """Not every exception survives the way between processes."""

    cause: str
    kind: type[PacerError]

    def error(self, place: str) -> PacerError:
        return self.kind(f"{place}: {self.cause}" if self.kind is Unfit else self.cause)


@dataclass(frozen=True)
class TrackingCall:
    """One video, as a worker here or on a cluster's node gets it. It never sees Label Studio."""

    settings: Settings
    loaders: Loaders
    path: Path
    roles: Roles
    rate: float
    learnt: LiveModels

    def run(self, progress: Progress) -> Json | Failure:
        """The models stay loaded for the process's next job."""
        prelabeller, loaded = Prelabeller(_registry(self.settings), self.loaders), False
        try:
            prelabeller.models.detector(self.roles, self.learnt)
            prelabeller.models.embedder()
            loaded = True
            return prelabeller.predict(self.path, self.roles, self.rate, progress, self.learnt)
        except VideoError as error:
            return Failure(explain(error), VideoError)
        except Exception as error:
            return Failure(explain(error), PacerError if loaded and not isinstance(error, DiskFullError) else Unfit)


_WORKER_CORES = 2
"""With more, the networks wait for the one thread that decodes and tracks."""
_WORKER_BYTES = 10**9
_WORKERS_A_GPU = 4
"""Several are needed to decode enough for it, and each holds its own copy of the models there."""
_THREAD_LIMITS = ("PACER_CORES", "OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


@dataclass(frozen=True)
class Seat:
    """One worker's share of a machine."""

    cores: int
    gpus: float = 0

    @property
    def environment(self) -> dict[str, str]:
        """Otherwise each library starts a thread for every core of the machine. Ray imports NumPy before Pacer."""
        return dict.fromkeys(_THREAD_LIMITS, str(self.cores)) | {"OPENBLAS_NUM_THREADS": "1"}


def seats(cores: int, memory: float, gpus: int, videos: int) -> list[Seat]:
    """A machine shared out among workers, with no core left over. `memory` is in bytes."""
    # A worker needs at least as much as this process, which has loaded the same models.
    fitting = int(memory // max(_WORKER_BYTES, 1.5 * psutil.Process().memory_info().rss))
    wanted = min(max(cores // _WORKER_CORES, gpus), gpus * _WORKERS_A_GPU or cores)
    count = max(min(wanted, cores, fitting, videos), 1)
    share = math.floor(100 / math.ceil(count / gpus)) / 100 if gpus else 0
    return [Seat((cores + place) // count, share) for place in range(count)]


def without_secrets(settings: Settings) -> Settings:
    secrets: dict[str, Any] = {each.name: None for each in fields(settings) if not each.repr}
    return replace(settings, **secrets)


class WorkerPool:
    """Workers that each take one video at a time. These are threads of this process."""

    in_process = True

    def __init__(self, workers: Iterable[Predict] = ()) -> None:
        self.workers: list[Predict] = []
        self._idle: queue.SimpleQueue[Predict] = queue.SimpleQueue()
        for each in workers:
            self.add(each)

    def add(self, new: Predict) -> None:
        self.workers.append(new)
        self._idle.put(new)

    def predict(self, path: Path, roles: Roles, rate: float, progress: Progress, learnt: LiveModels) -> Json:
        """Waits for a free worker, and for another if that one dies. Thread-safe.

        Once one `progress` has raised, all must: its worker is still at work on that video.
        """
        deaths = 0
        while True:
            try:
                chosen = self._idle.get(timeout=0.5)
            except queue.Empty:
                progress(0)
                continue
            try:
                progress(0)
                made = chosen(path, roles, rate, progress, learnt)
            except WorkerLost as lost:
                self.workers.remove(chosen)
                if (deaths := deaths + lost.at_work) == MOST_DEATHS:
                    raise PacerError(f"{deaths} workers died on {path.name}; the last: {lost}") from None
            except Exception:
                self._idle.put(chosen)
                raise
            else:
                self._idle.put(chosen)
                return made

    def tend(self) -> None:
        """Replace the workers that died. Call it often, from one thread."""

    def close(self) -> None:
        """End the workers, in mid-video if need be."""


class _Process:
    def __init__(self, settings: Settings, loaders: Loaders, seat: Seat) -> None:
        self._settings, self._loaders = without_secrets(settings), loaders
        self.process = WorkerProcess(seat.environment)

    def __call__(self, path: Path, roles: Roles, rate: float, progress: Progress, learnt: LiveModels) -> Json:
        answer = self.process.call(TrackingCall(self._settings, self._loaders, path, roles, rate, learnt).run, progress)
        if isinstance(answer, Failure):
            raise answer.error("a worker process")
        return answer


class Processes(WorkerPool):
    """Threads would queue for Python's interpreter lock long before a large machine is busy."""

    in_process = False

    def __init__(self, settings: Settings, loaders: Loaders, places: list[Seat]) -> None:
        super().__init__()
        self._settings, self._loaders, self._places = settings, loaders, places
        self._seated: dict[int, _Process] = {}

    def tend(self) -> None:
        for number, seat in enumerate(self._places):
            if self._seated.get(number) not in self.workers:
                self._seated[number] = _Process(self._settings, self._loaders, seat)
                self.add(self._seated[number])

    def close(self) -> None:
        for each in self._seated.values():
            each.process.close()


def local_pool(settings: Settings, prelabeller: Prelabeller, videos: int) -> WorkerPool:
    """On a machine for one worker, two threads: one video's networks run while the other is opened or tracked."""
    places = seats(CORES, _free_memory(), has_cuda(), videos)
    if len(places) > 1:
        return Processes(settings, prelabeller.loaders, places)
    return WorkerPool([prelabeller.predict] * 2)


def _free_memory() -> int:
    """Bytes, within a container's limit."""
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()) - psutil.Process().memory_info().rss)
    return free
