"""Showing annotations: as an HTML report, and drawn on their videos."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from exporters.identities import identities_of
from exporters.report import overlay
from exporters.report import page as report
from exporters.staging import Output, check_replaceable, staged, write_file
from importers.label_studio.choice import Choice
from importers.label_studio.tasks import Finder, read_any
from importers.sources import VIDEO_SUFFIXES, Hints, Read
from ml_backend.exchange.converting import Converted
from ml_backend.exchange.evaluation import Scored, figures, score
from ml_backend.exchange.pictures import pictures_of
from ml_backend.exchange.reading import CurrentNames, Origin, Tasks
from ml_backend.runtime.installing import provide_trackeval
from ml_backend.runtime.settings import Settings
from tracks.errors import PacerError, collecting, error_context, left_out
from tracks.rows import Rows, target_ids


def write_report(
    settings: Settings, origin: Origin, hints: Hints, choice: Choice, output: Path, names: CurrentNames
) -> Converted:
    """A task with a fault is listed as a problem, unless no task can be read."""
    if output.suffix.lower() not in (".html", ".htm"):
        raise PacerError(f"the report is a web page, so name it {output.stem or 'report'}.html")
    scored: list[Scored] = []
    if origin.holds_tasks:
        tasks = origin.tasks(settings)
        if any(task.stored.get("annotations") and task.stored.get("predictions") for task in tasks.tasks):
            with suppress(PacerError):  # The page then names the lack among its problems.
                provide_trackeval(settings, lambda _: None)
        title, read = tasks.title, _read_each(tasks, hints, tasks.or_predictions(choice), scored)
        read = replace(read, sources=list(tasks.identified(settings, read.sources, names).sources))
    else:
        title, read = Path(origin.place).resolve().name, origin.read(settings, hints, choice)
    all_figures = figures(scored) if scored else None
    write_file(output, report.page(title, [source.annotation for source in read.sources], all_figures, read.notes))
    return Converted.of(read.sources, output, read.notes)


def _read_each(tasks: Tasks, hints: Hints, choice: Choice, scored: list[Scored]) -> Read:
    """Also scores the newest prediction of each task that was submitted."""
    found, finder = Read(notes=list(tasks.notes)), Finder(tasks.find_video)
    faults: list[PacerError] = []
    for task, file in zip(tasks.tasks, hints.video_files([task.name for task in tasks.tasks]), strict=True):
        take = partial(read_any, [task], replace(hints, videos=(file,) if file else ()), finder=finder, faults=faults)
        try:
            read = take(choice)
            found.notes.extend(read.notes)
            if not read.sources:
                continue
            (source,) = read.sources
            with error_context(f"task {task.id} ({task.name})"):
                target_ids(Rows.of(source.annotation), [])
                found.sources.append(source)
                identities_of(source.annotation)
            if task.stored.get("annotations"):
                predicted = take(Choice(only_predictions=True)).sources
                scored.extend(score(source.annotation, one.annotation) for one in predicted)
        except PacerError as error:
            found.notes.append(str(error))
            faults.append(error)
    if faults and not found.sources:
        raise faults[0]
    return replace(found, notes=list(dict.fromkeys(found.notes)))


@dataclass(frozen=True)
class Rendering:
    output: Path
    """An .mp4 file, or a folder for one named after each sequence."""
    hints: Hints
    choice: Choice
    links: overlay.Links
    blur_heads: bool


def render(
    settings: Settings,
    origin: Origin,
    request: Rendering,
    names: CurrentNames,
    watch: Callable[[int], Callable[[], object]],
) -> Converted:
    """`watch` is told the number of frames, and returns what to call after each."""
    output = request.output
    is_file = output.suffix.lower() == ".mp4"
    if output.suffix.lower() in VIDEO_SUFFIXES and not is_file:
        raise PacerError(f"the video is written as MP4, so name it {output.stem}.mp4")
    if origin.holds_tasks:
        tasks = origin.tasks(settings)
        read = tasks.read(request.hints, tasks.or_predictions(request.choice), with_videos=True)
        read = replace(read, sources=list(tasks.identified(settings, read.sources, names).sources))
    else:
        read = origin.read(settings, request.hints, request.choice)
    if is_file and len(read.sources) > 1:
        raise PacerError(f"there are {len(read.sources)} sequences, so -o must name a folder")
    paths = [output if is_file else output / f"{source.annotation.name}.mp4" for source in read.sources]
    inputs = {source.video_file.resolve() for source in read.sources if source.video_file}
    for path in paths:
        if path.resolve() in inputs:
            raise PacerError(f"{path} is the video itself; write somewhere else")
        check_replaceable(path, Output.VIDEO)

    pictures = pictures_of(settings, read.sources, blur_heads=request.blur_heads)
    done = watch(sum(source.annotation.video.frame_count for source in read.sources if source.video_file))
    drawn, faults = [], list[PacerError]()
    with staged(paths[0].parent) as scratch:
        for source, path in zip(read.sources, paths, strict=True):
            with collecting(faults), error_context(source.annotation.name), ExitStack() as unfinished:
                unfinished.callback((scratch / path.name).unlink, missing_ok=True)
                if not source.video_file:
                    raise PacerError("its video is not at hand; give it with --video")
                overlay.write(source.annotation, scratch / path.name, pictures, request.links, done)
                unfinished.pop_all()
                drawn.append(source)
        if not drawn:
            raise faults[0]
    return Converted.of(drawn, output, [*read.notes, *map(left_out, faults)])
