"""What every reader is given, and what it gives back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tracks.annotation import Annotation
from tracks.errors import PacerError


@dataclass(frozen=True)
class Hints:
    """What the user says of the videos, since few formats record it."""

    videos: tuple[Path, ...] = ()
    size_wh: tuple[int, int] | None = None
    fps: float | None = None
    project_video: Callable[[str], Path | None] = lambda _: None
    """Finds the video of the task that has this name, in the project that is being imported into."""

    def video_files(self, names: list[str]) -> list[Path | None]:
        """The given video for each of these sequences: by name, unless there is one of each."""
        if len(names) == len(self.videos) == 1:
            return [self.videos[0]]
        by_name = {video.stem.casefold(): video for video in self.videos}
        for name, video in by_name.items():
            if (count := sum(name == other.casefold() for other in names)) != 1:
                raise PacerError(
                    f"--video {video.name} must be named after one of the {len(names)} sequences, and it fits {count}"
                )
        if len(by_name) < len(self.videos):
            raise PacerError("two files given with --video have the same name")
        return [by_name.get(name.casefold()) for name in names]


@dataclass(frozen=True)
class Source:
    """One sequence as it was read."""

    annotation: Annotation
    address: str | None = None
    """Of its video, if it came from a task."""
    video_file: Path | None = None


@dataclass(frozen=True)
class Read:
    sources: list[Source] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was left out or assumed."""


@contextmanager
def blaming(where: str) -> Iterator[None]:
    """Say where a fault lies. JSON of the wrong shape shows as one of Python's own errors, and is a fault too."""
    try:
        yield
    except PacerError as error:
        raise PacerError(f"{where}: {error}") from error
    except KeyError as error:
        raise PacerError(f"{where}: {error} is missing") from error
    except (TypeError, ValueError, AttributeError, IndexError, ArithmeticError, RecursionError) as error:
        raise PacerError(f"{where}: it is malformed ({error})") from error
