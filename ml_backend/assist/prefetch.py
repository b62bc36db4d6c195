"""Analysing videos for assistance in the background: first what a press waits for, then what one soon may."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Hashable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import TypeVar
from weakref import WeakKeyDictionary

from label_configs.roles import Roles
from ml_backend.assist.library import Library, NotReadyError
from ml_backend.prelabel.reports import Reports
from ml_backend.runtime.cache import in_use
from ml_backend.runtime.crashes import Crashes
from ml_backend.runtime.executor import Rank, Scheduler
from ml_backend.studio.task_ref import TaskRef
from ml_backend.vision.dense.footage import CACHE_TOO_SMALL, Footage
from tracks.errors import PacerError, explain
from tracks.track import Span

log = logging.getLogger(__name__)

_AHEAD_FRAMES = 1800
"""Of each video, unasked. The rest is analysed around presses, as a whole long video would fill the cache."""
_AHEAD_BYTES = 12_000_000
"""Of the cache's cap for each of those frames, so that work ahead evicts little that is in use."""
_UPCOMING_TASKS = 3
_MOST_WISHES = 64
"""Of each rank. The last in line are dropped."""
_MOST_REPEATS = 3
"""How often the same frames are analysed for presses of which none succeeds. Then the cache is taken to evict them."""
_FRAMES_A_SECOND = 100
"""About as many are analysed."""
_ROUND_SECONDS, _SHARED_SECONDS = 10.0, 2.0
"""While analysis never rests, pre-labelling runs beside it at the end of each round, so that it still advances."""
_QUIET_SECONDS = 0.5
"""Work that nobody waits for starts only this long after a press, since presses come in bursts."""

T = TypeVar("T")


@dataclass(eq=False)
class _Wish:
    key: Hashable
    rank: Rank
    steps: Callable[[], Generator[object]]
    """Does the work, and can be stopped between two steps and started anew."""
    place: float = field(default_factory=lambda: -time.monotonic())
    """The lowest of a rank comes first: by default the newest."""


def _work_on(footage: Footage) -> tuple[object, ...]:
    return "assist", footage.path, footage.video.frame_count


class Prefetcher:
    """One thread. A wish gives way to pre-labelling of the same or a higher rank, and pauses that of a lower one."""

    def __init__(self, library: Library, scheduler: Scheduler, reports: Reports) -> None:
        self._library, self._scheduler, self._reports = library, scheduler, reports
        self._crashes = Crashes(library.settings)
        self._ahead = min(_AHEAD_FRAMES, library.settings.cache_bytes // _AHEAD_BYTES)
        self._changed = threading.Condition()
        self._wishes: list[_Wish] = []
        self._foreseen: deque[Hashable] = deque(maxlen=1000)
        self._faults = WeakKeyDictionary[Footage, str]()
        self._repeats = WeakKeyDictionary[Footage, Counter[Span]]()
        self._pressed = self._rested = 0.0
        self._stopping = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def stop(self, patience: float = 3.0) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._thread.join(patience)

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """The block is a press."""
        self._pressed = time.monotonic()
        with self._scheduler.pausing(Rank.AWAITED):
            yield
        self._pressed = time.monotonic()

    def hurry(self, footage: Footage, span: Span) -> None:
        """Analyse these frames before all else. Raises what ended the last try, if that failed."""
        if fault := self._faults.pop(footage, None):
            raise PacerError(fault)
        if max(list(self._repeats.get(footage, Counter()).values()), default=0) >= _MOST_REPEATS:
            self._repeats.pop(footage, None)
            raise PacerError(CACHE_TOO_SMALL)

        def steps() -> Generator[None]:
            with closing(self._analyse(footage, span)) as chunks:
                for done in chunks:
                    self._repeats.setdefault(footage, Counter())[done] += 1
                    yield

        # By when it could be done. Were the newest first, people who press again and again would all wait for the last.
        due = time.monotonic() + (span.last - span.first) / _FRAMES_A_SECOND
        self._add(_Wish((footage, span), Rank.AWAITED, steps, due))

    def prepare(self, footage: Footage, span: Span) -> None:
        """Someone works on these frames, and will go on nearby."""
        self._repeats.pop(footage, None)
        # Rounded, so that the presses on one track make one wish.
        first, last = (frame // 300 * 300 for frame in span)
        if self._ahead and last - first <= 2 * footage.reach:
            for side in (Span(first - self._ahead // 4, first), Span(first, last + self._ahead // 2)):
                self._add(_Wish((footage, side), Rank.OPENED, partial(self._analyse, footage, side)))

    def opened(self, order: TaskRef) -> None:
        """Prepare a task that someone has open, and the ones after it."""
        if self._is_assisted(order.roles) and self._is_news((order.key, order.created, Rank.OPENED)):
            self._begin(order, Rank.OPENED)
            self.look_ahead(order.project, order.roles, order.task)

    def look_ahead(self, project: int, roles: Roles, after: int = 0) -> None:
        """Label Studio does not tell when a task with pre-labels is opened, so prepare the next that need work."""

        def steps() -> Generator[None]:
            asking = partial(self._library.delivery.upcoming, project, roles, after, _UPCOMING_TASKS)
            for order in reversed((yield from self._errand(("upcoming", project, after), asking))):
                if self._is_news((order.key, order.created)):
                    self._begin(order, Rank.BACKGROUND)

        if self._is_assisted(roles) and self._library.delivery.has_api:
            self._add(_Wish((project, after), Rank.BACKGROUND, steps))

    def _is_assisted(self, roles: Roles) -> bool:
        return bool(self._ahead) and any(view.is_video and (view.action or view.command) for view in roles.views)

    def _is_news(self, key: Hashable) -> bool:
        with self._changed:
            if key in self._foreseen:
                return False
            self._foreseen.append(key)
            return True

    def _begin(self, order: TaskRef, rank: Rank) -> None:
        def steps() -> Generator[Span | None]:
            # Work that nobody asked for is not worth a second try, nor a second crash.
            if self._reports.cause(order) or self._crashes.deaths("prelabel", order.key, order.created):
                return
            footage = yield from self._errand(("footage", order.key), partial(self._library.footage, order))
            if not self._crashes.deaths(*_work_on(footage)):
                yield from self._analyse(footage, Span(0, self._ahead - 1))

        self._add(_Wish(order.key, rank, steps))

    def _errand(self, key: Hashable, work: Callable[[], T]) -> Generator[None, None, T]:
        """A download, or a Label Studio that is away, must not hold up the analysis that a press waits for."""
        while True:
            with suppress(NotReadyError):
                return self._library.errands.result(key, lambda _: work(), patience=0.1, keep=False)
            yield

    def _analyse(self, footage: Footage, span: Span) -> Generator[Span]:
        try:
            with in_use(footage.path), self._crashes.watching(*_work_on(footage)):
                yield from footage.analyse(span, self._library.delivery.models.detector())
        except Exception as error:
            self._faults[footage] = f"the video cannot be analysed: {explain(error)}"
            raise
        self._faults.pop(footage, None)

    def _add(self, wish: _Wish) -> None:
        """A wish that is made again goes on where it was, and never loses its place."""
        with self._changed:
            known = next((each for each in self._wishes if (each.key, each.rank) == (wish.key, wish.rank)), wish)
            known.place = min(known.place, wish.place)
            alike = [known, *(each for each in self._wishes if each.rank == wish.rank and each is not known)]
            alike.sort(key=lambda each: each.place)
            others = [each for each in self._wishes if each.rank != wish.rank]
            self._wishes = sorted(alike[:_MOST_WISHES] + others, key=lambda each: each.rank)
            self._changed.notify_all()

    def _due(self) -> _Wish | None:
        wish = next(iter(self._wishes), None)
        if self._stopping or wish is None or wish.rank == Rank.AWAITED:
            return None if self._stopping else wish
        quiet = time.monotonic() > self._pressed + _QUIET_SECONDS
        return wish if quiet and not self._scheduler.has_work(wish.rank) else None

    def _work(self) -> None:
        while True:
            with self._changed:
                while (wish := self._due()) is None and not self._stopping:
                    self._changed.wait(0.2 if self._wishes else None)
                    self._rested = time.monotonic()
            if wish is None:
                return
            if self._grant(wish):
                with self._changed:
                    self._wishes = [each for each in self._wishes if each is not wish]

    def _grant(self, wish: _Wish) -> bool:
        """False if it had to give way."""
        try:
            with ExitStack() as pause, closing(wish.steps()) as steps:
                for _ in chain([None], steps):
                    if self._due() is not wish:
                        return False
                    last = pause.pop_all()
                    shared = (time.monotonic() - self._rested) % _ROUND_SECONDS > _ROUND_SECONDS - _SHARED_SECONDS
                    if wish.rank < Rank.BACKGROUND and not shared:
                        pause.enter_context(self._scheduler.pausing(Rank(wish.rank + 1)))
                    last.close()
                return True
        except Exception as error:
            log.log(logging.DEBUG if isinstance(error, PacerError) else logging.WARNING, "not analysed: %r", error)
            return True
