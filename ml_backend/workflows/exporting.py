"""People's work, from a tasks file or a project, into other tools' files."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from exporters import mot
from exporters.identities import share_ids
from exporters.label_studio import write_tasks
from exporters.staging import staged
from importers import label_studio_tasks
from importers.label_studio_tasks import Choice, Finder, Task, named_tasks, read_tasks
from importers.sources import Hints, Read, Source
from ml_backend.settings import Settings
from ml_backend.workflows.formats import Converted, collector_paused, importable_tasks, pick
from tracks.errors import PacerError


@dataclass(frozen=True)
class Export:
    format_name: str
    folder: Path
    hints: Hints
    choice: Choice
    kind: mot.Kind = mot.Kind.TRUTH
    fps: float | None = None
    """Keep only this many frames a second."""
    pictures: bool = False


def _write_mot(sources: Sequence[Source], folder: Path, export: Export) -> list[str]:
    files = {source.annotation.name: source.video_file for source in sources if source.video_file}
    if export.pictures and (lacking := [one.annotation.name for one in sources if not one.video_file]):
        raise PacerError(f"--frames needs the video of {lacking[0]}; give it with --video")
    options = mot.Options(export.kind, export.fps, files if export.pictures else {})
    return mot.write([source.annotation for source in sources], folder, options)


def _write_label_studio(sources: Sequence[Source], folder: Path, export: Export) -> list[str]:
    if export.fps or export.pictures or export.kind is not mot.Kind.TRUTH:
        raise PacerError("--fps, --frames, --results and --detections do not apply to label-studio")
    if (export.folder / "tasks.json").exists():
        raise PacerError(f"{export.folder / 'tasks.json'} exists, and may hold other work; write somewhere else")
    notes: list[str] = []
    write_tasks(folder / "tasks.json", importable_tasks(sources, lambda source: source.address, notes))
    return notes


Writer = Callable[[Sequence[Source], Path, Export], list[str]]
"""Fills a folder, and returns notes on what the format cannot hold."""
WRITERS: dict[str, Writer] = {"mot": _write_mot, "label-studio": _write_label_studio}


def export_file(settings: Settings, path: Path, export: Export) -> Converted:
    """Videos are looked for on this machine only."""
    write = pick(WRITERS, export.format_name)

    def find(task: Task) -> Path | None:
        from ml_backend.studio.media import Media  # The HTTP client is slow to load, and most files do without.
        from ml_backend.studio.session import Session

        address = task.address or ""
        if os.path.isfile(path.parent / address):  # noqa: PTH113 - Path.is_file raises on a long URL.
            return path.parent / address
        return Media(settings, Session(settings)).local_file(address)

    with collector_paused():
        read = label_studio_tasks.read(path, export.hints, export.choice, Finder(find, export.pictures))
    return _write(write, read, export)


def export_project(settings: Settings, project: int, export: Export) -> Converted:
    """A task's video is fetched unless the task records its size and timing."""
    from ml_backend.studio.client import Studio
    from ml_backend.studio.media import Media
    from ml_backend.workflows.export_names import with_current_names
    from ml_backend.workflows.project_import import fetch_video, video_roles

    write, studio = pick(WRITERS, export.format_name), Studio(settings)
    roles, media = video_roles(studio, project), Media(settings, studio.session)
    finder = Finder(lambda task: fetch_video(media, task), export.pictures)
    tasks = named_tasks(list(studio.tasks(project)), roles)
    read = read_tasks(tasks, export.hints, export.choice, finder, roles)
    sources, about = with_current_names(settings, project, read.sources, {task.name: task.id for task in tasks})
    return _write(write, replace(read, sources=sources), export, about)


def _write(write: Writer, read: Read, export: Export, about: Mapping[str, Sequence[str]] | None = None) -> Converted:
    # Decoded pictures are large, and do need the collector.
    with staged(export.folder) as scratch, nullcontext() if export.pictures else collector_paused():
        sources = read.sources
        if write is not _write_label_studio:  # That format holds identities as they are.
            shared = share_ids([source.annotation for source in sources], scratch, about or {})
            sources = [replace(source, annotation=one) for source, one in zip(sources, shared, strict=True)]
        read.notes.extend(write(sources, scratch, export))
    return Converted.of(read, str(export.folder))
