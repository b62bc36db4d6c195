"""Other tools' files into a tasks file or a project, as annotations."""

from dataclasses import replace
from pathlib import Path

from exporters.label_studio import media_address, write_tasks
from exporters.label_studio_spans import all_spans
from exporters.signatures import Output
from importers.sources import Hints, Source
from ml_backend.settings import Settings
from ml_backend.workflows.exchanging.formats import (
    Converted,
    check_tasks_file,
    collector_paused,
    importable_tasks,
    pick,
)
from ml_backend.workflows.exchanging.reading import READERS


def import_to_file(settings: Settings, format_name: str, path: Path, hints: Hints, output: Path) -> Converted:
    reader = pick(READERS, format_name)

    def address(source: Source) -> str | None:
        return media_address(source.video_file, settings.local_files_root) if source.video_file else source.address

    with collector_paused():
        read = reader(path, hints)
        check_tasks_file(output, [path, *hints.videos], Output.ANNOTATIONS)
        write_tasks(output, importable_tasks(read.sources, address, read.notes))
    if files := [source.video_file for source in read.sources if source.video_file]:
        from tracks.transcode import conversion_notes  # With PyAV, which files without a video need not load.

        read.notes.extend(note for file in files for note in conversion_notes(file))
    if labels := dict.fromkeys(one.label for source in read.sources for one in all_spans(source.annotation)):
        read.notes.append(
            f"a project for these tasks needs the timeline labels {', '.join(labels)}; --project adds them"
        )
    return Converted.of(read, str(output))


def import_to_project(settings: Settings, format_name: str, path: Path, hints: Hints, project: int) -> Converted:
    from ml_backend.workflows.exchanging.project_import import (
        Destination,  # Loads the HTTP client, which files do without.
    )

    reader, destination = pick(READERS, format_name), Destination(settings, project)
    read = reader(path, replace(hints, project_video=destination.video_named))
    added, notes = destination.add(read.sources)
    return Converted.of_sources(added, destination.page, read.notes + notes)
