"""People's work, from a tasks file or a project, into other tools' files."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from exporters.identities import share_ids
from exporters.pictures import Pictures
from exporters.staging import staged
from importers.sources import Read
from label_configs.roles import Roles
from ml_backend.settings import Settings
from ml_backend.workflows.formats import Converted, collector_paused
from ml_backend.workflows.reading import Tasks, pictures_of, tasks_of_file, tasks_of_project
from ml_backend.workflows.writers import Export, Job, Writer, writer_for


def export_file(settings: Settings, path: Path, export: Export) -> Converted:
    writer = writer_for(export)
    with collector_paused():
        read = _read(tasks_of_file(settings, path), writer, export)
    return _write(settings, writer, read, export)


def export_project(settings: Settings, project: int, export: Export) -> Converted:
    from ml_backend.workflows.export_names import with_current_names

    writer, tasks = writer_for(export), tasks_of_project(settings, project)
    read = _read(tasks, writer, export)
    named = with_current_names(settings, project, read.sources, {task.name: task.id for task in tasks.tasks})
    read = replace(read, sources=named.sources)
    return _write(settings, writer, read, export, tasks.roles, named.about, named.cameras)


def _read(tasks: Tasks, writer: Writer, export: Export) -> Read:
    return tasks.read(export.hints, export.choice, with_videos=export.pictures or writer.needs_pictures)


def _write(
    settings: Settings,
    writer: Writer,
    read: Read,
    export: Export,
    roles: Roles | None = None,
    about: Mapping[str, Sequence[str]] | None = None,
    cameras: Mapping[str, int] | None = None,
) -> Converted:
    sources, with_pictures = read.sources, export.pictures or writer.needs_pictures
    pictures = pictures_of(settings, sources, blur_heads=export.blur_heads) if with_pictures else Pictures()
    # Decoded pictures are large, and do need the collector.
    with staged(export.folder) as scratch, nullcontext() if with_pictures else collector_paused():
        if not writer.holds_identities:
            shared = share_ids([source.annotation for source in sources], scratch, about or {})
            sources = [replace(source, annotation=one) for source, one in zip(sources, shared, strict=True)]
        read.notes.extend(writer.write(Job(export, sources, scratch, pictures, roles, cameras or {})))
    return Converted.of(read, str(export.folder))
