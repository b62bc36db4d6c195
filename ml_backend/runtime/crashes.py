"""Keeping a video that kills its process, in a decoder or by using up the memory, from doing so at every start."""

import atexit
import fcntl
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ml_backend.runtime.cache import digest
from ml_backend.runtime.settings import Settings
from tracks.errors import VideoError

MOST_DEATHS = 3
"""One or two may be a kill or a power cut, or another video's doing."""

_own: set[Path] = set()


@atexit.register
def _leave() -> None:
    """An orderly exit is no death, though it ends threads in mid-work."""
    for mark in list(_own):
        mark.unlink(missing_ok=True)


class Crashes:
    """Work holds a locked file, its mark, and deletes it afterwards. A mark that nobody holds tells of a death."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.private("cache/crashes")

    def deaths(self, *work: object) -> list[Path]:
        """The marks that this work has left since it last succeeded."""
        return [mark for mark in self._folder.glob(f"{digest(*work)}-*") if mark not in _own and _is_dead(mark)]

    @contextmanager
    def watching(self, *work: object, wait: Callable[[], bool] = bool) -> Iterator[None]:
        """The block reads a video. Refuses if too many processes have died in the same `work`.

        Work that was there at a death takes turns with other such work while `wait()` is true, so that videos that
        only ran beside the culprit are cleared.
        """
        if len(dead := self.deaths(*work)) >= MOST_DEATHS:
            raise VideoError(
                f"Pacer died {len(dead)} times while reading this video, and now leaves it alone;"
                f" convert it and import it anew, or delete {self._folder} and open its task to try again"
            )
        mark = self._folder / f"{digest(*work)}-{secrets.token_hex(8)}"
        with ExitStack() as stack:
            while dead and not _enter(stack, FileLock(self._folder / "turn", timeout=0.2)) and wait():
                pass
            _own.add(mark)
            stack.callback(_own.discard, mark)
            with suppress(OSError):  # On a full disk the work goes on unwatched.
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                fcntl.flock(stack.enter_context(mark.open("wb")), fcntl.LOCK_EX)
                stack.callback(mark.unlink, missing_ok=True)
            yield
        for mark in dead:
            mark.unlink(missing_ok=True)


def _enter(stack: ExitStack, lock: FileLock) -> bool:
    with suppress(Timeout):
        stack.enter_context(lock)
        return True
    return False


def _is_dead(mark: Path) -> bool:
    with suppress(OSError), mark.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return mark.exists()
    return False
