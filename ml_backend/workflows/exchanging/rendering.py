"""Videos with their annotations drawn in."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from exporters import overlay
from exporters.signatures import Output, check_replaceable
from exporters.staging import staged
from importers.label_studio_tasks import Choice
from importers.sources import VIDEO_SUFFIXES, Hints
from ml_backend.settings import Settings
from ml_backend.workflows.exchanging.formats import Converted, left_out
from ml_backend.workflows.exchanging.reading import Origin, pictures_of
from tracks.errors import OutageError, PacerError, naming


@dataclass(frozen=True)
class Rendering:
    output: Path
    """An .mp4 file, or a folder for one named after each sequence."""
    hints: Hints
    choice: Choice
    links: overlay.Links
    blur_heads: bool


def render(
    settings: Settings, origin: Origin, wish: Rendering, watch: Callable[[int], Callable[[], object]]
) -> Converted:
    """`watch` is told the number of frames, and returns what to call after each."""
    is_file = wish.output.suffix.lower() == ".mp4"
    if wish.output.suffix.lower() in VIDEO_SUFFIXES and not is_file:
        raise PacerError(f"the video is written as MP4, so name it {wish.output.stem}.mp4")
    read = origin.read(settings, wish.hints, wish.choice, to_show=True)
    annotations = [source.annotation for source in read.sources]
    if is_file and len(annotations) > 1:
        raise PacerError(f"there are {len(annotations)} sequences, so -o must name a folder")
    folder = wish.output.parent if is_file else wish.output
    names = [wish.output.name if is_file else f"{annotation.name}.mp4" for annotation in annotations]
    inputs = {source.video_file.resolve() for source in read.sources if source.video_file}
    if clash := next((folder / name for name in names if (folder / name).resolve() in inputs), None):
        raise PacerError(f"{clash} is the video itself; write somewhere else")
    for name in names:
        check_replaceable(folder / name, Output.VIDEO)

    filmed = [source for source in read.sources if source.video_file]
    pictures = pictures_of(settings, filmed or read.sources, blur_heads=wish.blur_heads)
    done = watch(sum(source.annotation.video.frame_count for source in filmed))
    drawn, faults = [], []
    with staged(folder) as scratch:
        for source, name in zip(read.sources, names, strict=True):
            try:
                with naming(source.annotation.name):
                    if not source.video_file:
                        raise PacerError("its video is not at hand; give it with --video")
                    overlay.write(source.annotation, scratch / name, pictures, wish.links, done)
                drawn.append(source)
            except OutageError:
                raise
            except PacerError as error:
                faults.append(error)
                (scratch / name).unlink(missing_ok=True)
        if not drawn:
            raise faults[0]
    return Converted.of_sources(drawn, str(wish.output), [*read.notes, *map(left_out, faults)])
