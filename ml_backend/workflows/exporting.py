"""People's work, from a tasks file or a project, into other tools' files."""

from contextlib import nullcontext
from dataclasses import replace

from exporters.identities import share_ids
from exporters.pictures import Pictures
from exporters.staging import staged
from ml_backend.settings import Settings
from ml_backend.workflows.formats import Converted, collector_paused
from ml_backend.workflows.reading import Origin, pictures_of
from ml_backend.workflows.writers import Export, Job, writer_for


def export_tasks(settings: Settings, origin: Origin, export: Export) -> Converted:
    writer = writer_for(export)
    with_pictures = export.pictures or writer.needs_pictures
    with collector_paused():
        tasks = origin.tasks(settings)
        read, roles = tasks.read(export.hints, export.choice, with_videos=with_pictures), tasks.roles
    named = tasks.named(settings, read.sources)
    del tasks  # As large again as the annotations.
    sources = named.sources
    pictures = pictures_of(settings, sources, blur_heads=export.blur_heads) if with_pictures else Pictures()
    # Decoded pictures are large, and do need the collector.
    with staged(export.folder) as scratch, nullcontext() if with_pictures else collector_paused():
        if not writer.holds_identities:
            shared = share_ids([source.annotation for source in sources], scratch, named.about)
            sources = [replace(source, annotation=one) for source, one in zip(sources, shared, strict=True)]
        read.notes.extend(writer.write(Job(export, sources, scratch, pictures, roles, named.cameras)))
    return Converted.of(read, str(export.folder))
