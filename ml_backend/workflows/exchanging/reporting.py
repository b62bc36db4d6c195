"""A page on a project's work. A task with a fault is listed as a problem, unless no task can be read."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from exporters import report
from exporters.identities import identities_of
from exporters.staging import write_file
from importers.label_studio_tasks import Choice, Finder, read_any
from importers.sources import Hints, Read
from ml_backend.settings import Settings
from ml_backend.workflows.exchanging.evaluation import Scored, figures, score
from ml_backend.workflows.exchanging.formats import Converted
from ml_backend.workflows.exchanging.reading import Origin, Tasks
from ml_backend.workflows.setting_up.installing import provide_trackeval
from tracks.errors import PacerError, naming
from tracks.rows import Rows, target_ids


def write_report(settings: Settings, origin: Origin, hints: Hints, choice: Choice, output: Path) -> Converted:
    if output.suffix.lower() not in (".html", ".htm"):
        raise PacerError(f"the report is a web page, so name it {output.stem or 'report'}.html")
    scored: list[Scored] = []
    if origin.holds_tasks:
        tasks = origin.tasks(settings)
        if any(task.stored.get("annotations") and task.stored.get("predictions") for task in tasks.tasks):
            with suppress(PacerError):  # The page then names the lack among its problems.
                provide_trackeval(settings, lambda _: None)
        title, read = (
            tasks.title,
            _read_each(tasks, hints, replace(choice, predictions=choice.predictions or tasks.unreviewed), scored),
        )
        read = replace(read, sources=list(tasks.named(settings, read.sources).sources))
    else:
        title, read = Path(origin.place).resolve().name, origin.read(settings, hints, choice)
    all_figures = figures(scored) if scored else None
    write_file(output, report.page(title, [source.annotation for source in read.sources], all_figures, read.notes))
    return Converted.of(read, str(output))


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
            with naming(f"task {task.id} ({task.name})"):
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
