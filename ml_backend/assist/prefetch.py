"""Dense analysis of videos in the background: first the frames that a press waits for, then those that one soon may."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

from label_configs.roles import Roles
from ml_backend.assist.resources import Resources
from ml_backend.runtime.executor import Job, Mode, NotReadyError, Preempted, Priority
from ml_backend.runtime.files import in_use
from ml_backend.studio.task_ref import TaskRef
from ml_backend.vision.dense.footage import CACHE_TOO_SMALL, Footage
from tracks.errors import PacerError, explain
from tracks.track import Span

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class PrefetchParams:
    frames: int = 1800
    """Analysed of each video before any press. More would fill the cache with frames that nobody may work on."""
    cache_bytes_a_frame: int = 12_000_000
    """Of the cache's cap for each of those. With less, prefetching evicts what is in use."""
    upcoming_tasks: int = 3
    """Prefetched after the open one. Each costs a download and its frames."""
    most_jobs: int = 64
    """Of each priority. The last in line are dropped."""
    most_repeats: int = 3
    """How often the same frames are analysed for presses of which none succeeds, before the cache is blamed."""
    frames_a_second: int = 100
    """About as many are analysed."""


PARAMS = PrefetchParams()


def _guard(footage: Footage) -> tuple[object, ...]:
    return "assist", footage.path, footage.video.frame_count


class Prefetcher:
    """Thread-safe. Its work runs as the executor's exclusive jobs."""

    def __init__(self, resources: Resources, has_failed: Callable[[TaskRef], object]) -> None:
        """`has_failed` tells whether a task's pre-labelling has."""
        self._resources, self._executor, self._has_failed = resources, resources.executor, has_failed
        self._ahead = min(PARAMS.frames, resources.settings.cache_bytes // PARAMS.cache_bytes_a_frame)
        self._lock = threading.Lock()
        self._prefetched: deque[Hashable] = deque(maxlen=1000)
        self._faults = WeakKeyDictionary[Footage, str]()
        self._repeats = WeakKeyDictionary[Footage, Counter[Span]]()

    def hurry(self, footage: Footage, span: Span) -> None:
        """Analyse these frames before all else. Raises what ended the last try, if that failed."""
        if fault := self._faults.pop(footage, None):
            raise PacerError(fault)
        if max(list(self._repeats.get(footage, Counter()).values()), default=0) >= PARAMS.most_repeats:
            self._repeats.pop(footage, None)
            raise PacerError(CACHE_TOO_SMALL)
        # Earliest deadline first. Were the newest first, people who press again and again would all wait for the last.
        due = time.monotonic() + (span.last - span.first) / PARAMS.frames_a_second
        self._submit((footage, span), Priority.AWAITED, partial(self._analyse, footage, span), due)

    def prepare(self, footage: Footage, span: Span) -> None:
        """Someone works on these frames, and will go on nearby."""
        self._repeats.pop(footage, None)
        # Rounded, so that the presses on one track make one job.
        first, last = (frame // 300 * 300 for frame in span)
        if self._ahead and last - first <= 2 * footage.reach:
            for side in (Span(first - self._ahead // 4, first), Span(first, last + self._ahead // 2)):
                self._submit((footage, side), Priority.OPENED, partial(self._analyse, footage, side))

    def opened(self, ref: TaskRef) -> None:
        """Prefetch a task that someone has open, and the ones after it."""
        if self._is_assisted(ref.roles) and self._is_new((ref.key, ref.created, Priority.OPENED)):
            self._submit(ref.key, Priority.OPENED, partial(self._analyse_start, ref))
            self.look_ahead(ref.project, ref.roles, ref.task)

    def look_ahead(self, project: int, roles: Roles, after: int = 0) -> None:
        """Label Studio does not tell when a task with pre-labels is opened, so prefetch the next that need work."""

        def upcoming(_: object) -> list[TaskRef]:
            return self._resources.tasks.upcoming(project, roles, after, PARAMS.upcoming_tasks)

        def work(job: Job) -> None:
            asking = partial(self._executor.result, ("upcoming", project, after), upcoming, keep=False)
            for ref in reversed(self._polled(job, asking)):
                if self._is_new((ref.key, ref.created)):
                    self._submit(ref.key, Priority.BACKGROUND, partial(self._analyse_start, ref))

        if self._is_assisted(roles) and self._resources.tasks.has_api:
            self._submit((project, after), Priority.BACKGROUND, work)

    def _is_assisted(self, roles: Roles) -> bool:
        return bool(self._ahead) and any(view.is_video and (view.action or view.command) for view in roles.views)

    def _is_new(self, key: Hashable) -> bool:
        with self._lock:
            if is_new := key not in self._prefetched:
                self._prefetched.append(key)
            return is_new

    def _submit(self, key: Hashable, priority: Priority, work: Callable[[Job], None], due: float | None = None) -> None:
        """Without a deadline, the newest comes first."""

        def logged(job: Job) -> None:
            try:
                work(job)
            except Preempted:
                raise
            except Exception as error:
                log.log(logging.DEBUG if isinstance(error, PacerError) else logging.WARNING, "not analysed: %r", error)

        place = due or -time.monotonic()
        self._executor.submit(
            Job(key=("dense", key, priority), work=logged, mode=Mode.EXCLUSIVE, base_priority=priority, place=place)
        )
        alike = (job for job in self._executor.jobs(Mode.EXCLUSIVE) if job.priority is priority)
        for job in sorted(alike, key=lambda job: job.place)[PARAMS.most_jobs :]:
            self._executor.drop(job)

    def _polled(self, job: Job, result: Callable[[float], T]) -> T:
        """A download, or a Label Studio that is away, must not hold up the analysis that a press waits for."""
        while True:
            with suppress(NotReadyError):
                return result(0.1)
            self._executor.checkpoint(job)

    def _analyse_start(self, ref: TaskRef, job: Job) -> None:
        """Work that nobody asked for is not worth a second try, nor a second crash."""
        deaths = self._executor.crashes.deaths
        if not (self._has_failed(ref) or deaths("prelabel", ref.key, ref.created)):
            footage = self._polled(job, partial(self._resources.footage_soon, ref))
            if not deaths(*_guard(footage)):
                self._analyse(footage, Span(0, self._ahead - 1), job)

    def _analyse(self, footage: Footage, span: Span, job: Job) -> None:
        try:
            with (
                in_use(footage.path),
                self._executor.crashes.watching(*_guard(footage)),
                closing(footage.analyse(span, self._resources.models.detector())) as chunks,
            ):
                for done in chunks:
                    if job.priority is Priority.AWAITED:
                        self._repeats.setdefault(footage, Counter())[done] += 1
                    self._executor.checkpoint(job)
        except Preempted:
            raise
        except Exception as error:
            self._faults[footage] = f"the video cannot be analysed: {explain(error)}"
            raise
        self._faults.pop(footage, None)
