"""What every reader is given, and what it gives back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from label_configs.layouts.sequences import folder_names, may_be_upload_of
from tracks.annotation import Annotation
from tracks.errors import PacerError, error_context
from tracks.limits import check_numbers
from tracks.video import Video, probe

UNKNOWN_WH, UNKNOWN_FPS = (1, 1), 1.0
VIDEO_SUFFIXES = (".mp4", ".webm", ".mov", ".mkv", ".avi", ".m4v")


@dataclass(frozen=True)
class Hints:
    """What the user says of the videos, since few formats record it."""

    videos: tuple[Path, ...] = ()
    size_wh: tuple[int, int] | None = None
    fps: float | None = None
    project_video: Callable[[str], Path | None] = lambda _: None
    """Finds the video of the task that has this name, in the project that is being imported into."""
    known_video: Callable[[str], Video | None] = lambda _: None
    """The size and timing that another source gives a sequence of this name."""
    numbers_only: bool = False
    """Boxes are only compared, so a size or a rate that nothing states may stay unknown."""

    def video_files(self, names: list[str]) -> list[Path | None]:
        """The given video for each of these sequences: by name, unless there is one of each."""
        if len(names) == len(self.videos) == 1:
            return [self.videos[0]]
        files: list[Path | None] = [None] * len(names)
        for video in self.videos:
            places = [place for place, name in enumerate(names) if name.casefold() == video.stem.casefold()]
            places = places or [place for place, name in enumerate(names) if may_be_upload_of(name, video.stem)]
            if len(places) != 1:
                raise PacerError(
                    f"--video {video.name} must be named after one of the {len(names)} sequences, and it fits"
                    f" {len(places)}"
                )
            if files[places[0]]:
                raise PacerError("two files given with --video have the same name")
            files[places[0]] = video
        return files

    def sequences(self, names: list[str], beside: Callable[[int], Path | None]) -> list[tuple[str, Path | None]]:
        """For sequences that files name so: the name that each keeps, and its video, if one is given, is in the
        project or lies `beside` the files of the sequence at that place."""
        given = self.video_files(names)
        names = [video.stem if video else name for name, video in zip(names, given, strict=True)]
        found = []
        for place, name in enumerate(folder_names((name, place) for place, name in enumerate(names, 1))):
            video = given[place] or self.project_video(name)
            found.append((name, video or (None if self.size_wh or self.fps else beside(place))))
        return found

    def video(self, file: Path | None, frame_count: int) -> Video:
        """From the file if there is one, else from the given numbers."""
        if file:
            return probe(file)
        size_wh, fps = self.size_wh, self.fps
        if self.numbers_only:
            size_wh, fps = size_wh or UNKNOWN_WH, fps or UNKNOWN_FPS
        if not size_wh or not fps:
            lacking = " and ".join(flag for flag, known in (("--size WxH", size_wh), ("--fps N", fps)) if not known)
            raise PacerError(f"nothing gives its picture size and frame rate; give --video FILE, or {lacking}")
        check_numbers(size_wh, fps, frame_count)
        return Video.steady(size_wh, fps, frame_count)


def video_in(folder: Path, name: str | None) -> Path | None:
    """The video of this name or, without a name, the only one."""
    videos = [file for file in folder.glob("*") if file.suffix.lower() in VIDEO_SUFFIXES and name in (None, file.stem)]
    return videos[0] if len(videos) == 1 else None


@dataclass(frozen=True)
class Source:
    """One sequence as it was read."""

    annotation: Annotation
    address: str | None = None
    """Of its video, if it came from a task."""
    video_file: Path | None = None
    frames_offered: int | None = None
    """How many of the video's frames the editor let its author see, if it came from a task that tells."""
    task: int | None = None


@dataclass(frozen=True)
class Read:
    sources: list[Source] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was left out or assumed."""

    def add(self, annotation: Annotation, video_file: Path | None, notes: list[str]) -> None:
        self.sources.append(Source(annotation, video_file=video_file))
        self.notes.extend(f"{annotation.name}: {note}" for note in notes)


@contextmanager
def parsing(where: str) -> Iterator[None]:
    """Like `error_context`, but a KeyError or the like from JSON of the wrong shape becomes a `PacerError` too."""
    try:
        with error_context(where):
            yield
    except KeyError as error:
        raise PacerError(f"{where}: {error} is missing") from error
    except (TypeError, ValueError, AttributeError, IndexError, ArithmeticError, RecursionError) as error:
        raise PacerError(f"{where}: it is malformed ({error})") from error
