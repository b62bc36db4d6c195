"""People's work, from a tasks file or a project, into other tools' files."""

import re
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

from exporters.identities import share_ids
from exporters.pictures import Pictures
from exporters.spool import Lazy, spooled
from exporters.staging import staged
from ml_backend.settings import Settings
from ml_backend.workflows.exchanging.formats import Converted, collector_paused
from ml_backend.workflows.exchanging.reading import PROJECT, Origin, pictures_of, project_sources, tasks_of_project
from ml_backend.workflows.exchanging.writers import Export, Job, annotations_of, writer_for
from tracks.errors import PacerError

_SERIES = re.compile(r"\d+(\.jpg)|(groundtruth(?:_rect)?)(?:[._]\d+)?\.txt")
"""Files that are read as a set: a sequence's pictures, and its targets."""


def export_tasks(settings: Settings, origin: Origin, export: Export) -> Converted:
    """A project's work waits on disk, so that memory does not grow with it."""
    writer, notes = writer_for(export), list[str]()
    with_pictures = export.pictures or writer.needs_pictures
    with staged(export.folder) as scratch, TemporaryFile(dir=scratch) as spool:
        if origin.format_name == PROJECT:
            tasks = tasks_of_project(settings, int(origin.place), with_work=False)
            found = project_sources(settings, tasks, export.hints, export.choice, with_pictures, notes)
            named = tasks.named(settings, spooled(found, spool))
        else:
            with collector_paused():
                tasks = origin.tasks(settings)
                read = tasks.read(export.hints, export.choice, with_videos=with_pictures)
            named, notes = tasks.named(settings, read.sources), read.notes
        roles, sources = tasks.roles, named.sources
        del tasks  # Of a file, as large again as the annotations.
        pictures = pictures_of(settings, sources, blur_heads=export.blur_heads) if with_pictures else Pictures()
        # Decoded pictures are large, and do need the collector.
        with nullcontext() if with_pictures else collector_paused():
            if not writer.holds_identities:
                shared = share_ids(annotations_of(sources), scratch, named.about)
                sources = Lazy(len(shared), lambda place: replace(named.sources[place], annotation=shared[place]))
            notes.extend(writer.write(Job(export, sources, scratch, pictures, roles, named.cameras)))
        _refuse_leftovers(scratch, export.folder)
        return Converted.of_sources(named.sources, str(export.folder), notes)


def _refuse_leftovers(scratch: Path, folder: Path) -> None:
    """An earlier export's extra pictures or targets would pass for this one's, unblurred faces included."""

    def series(file: Path) -> tuple[str | None, ...] | None:
        named = _SERIES.fullmatch(file.name)
        return named.groups() if named else None

    for place, kind in {(file.parent, kind) for file in scratch.rglob("*") if (kind := series(file))}:
        for old in (folder / place.relative_to(scratch)).glob("*"):
            if series(old) == kind and not (place / old.name).exists():
                raise PacerError(f"{old} would be left among the new files; delete its folder, or write somewhere else")
