"""People's work, from a tasks file or a project, into other tools' files."""

import re
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from exporters.identities import share_ids
from exporters.pictures import Pictures
from exporters.staging import staged
from ml_backend.settings import Settings
from ml_backend.workflows.exchanging.formats import Converted, collector_paused
from ml_backend.workflows.exchanging.reading import PROJECT, Origin, pictures_of, read_project
from ml_backend.workflows.exchanging.writers import Export, Job, writer_for
from tracks.errors import PacerError

_SERIES = re.compile(r"\d+(\.jpg)|(groundtruth(?:_rect)?)(?:[._]\d+)?\.txt")
"""Files that are read as a set: a sequence's pictures, and its targets."""


def export_tasks(settings: Settings, origin: Origin, export: Export) -> Converted:
    writer = writer_for(export)
    with_pictures = export.pictures or writer.needs_pictures
    if origin.format_name == PROJECT:
        tasks, read = read_project(settings, int(origin.place), export.hints, export.choice, with_pictures)
    else:
        with collector_paused():
            tasks = origin.tasks(settings)
            read = tasks.read(export.hints, export.choice, with_videos=with_pictures)
    named, roles = tasks.named(settings, read.sources), tasks.roles
    del tasks  # As large again as the annotations.
    sources = named.sources
    pictures = pictures_of(settings, sources, blur_heads=export.blur_heads) if with_pictures else Pictures()
    # Decoded pictures are large, and do need the collector.
    with staged(export.folder) as scratch, nullcontext() if with_pictures else collector_paused():
        if not writer.holds_identities:
            shared = share_ids([source.annotation for source in sources], scratch, named.about)
            sources = [replace(source, annotation=one) for source, one in zip(sources, shared, strict=True)]
        read.notes.extend(writer.write(Job(export, sources, scratch, pictures, roles, named.cameras)))
        _refuse_leftovers(scratch, export.folder)
    return Converted.of(read, str(export.folder))


def _refuse_leftovers(scratch: Path, folder: Path) -> None:
    """An earlier export's extra pictures or targets would pass for this one's, unblurred faces included."""

    def series(file: Path) -> tuple[str | None, ...] | None:
        named = _SERIES.fullmatch(file.name)
        return named.groups() if named else None

    for place, kind in {(file.parent, kind) for file in scratch.rglob("*") if (kind := series(file))}:
        for old in (folder / place.relative_to(scratch)).glob("*"):
            if series(old) == kind and not (place / old.name).exists():
                raise PacerError(f"{old} would be left among the new files; delete its folder, or write somewhere else")
