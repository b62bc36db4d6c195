"""Converting sequences into a file of importable tasks, and what all conversions share."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from exporters.label_studio.results import Json, all_spans, media_address, skipped_pictures, task, write_tasks
from exporters.receipts import check_tasks_file
from exporters.staging import Output
from importers.sources import Hints, Source
from label_configs.layouts.meta import highest_number, with_import
from label_configs.roles import read_roles, shipped_config
from ml_backend.exchange.reading import READERS, pick
from ml_backend.runtime.settings import Settings
from tracks.annotation import Annotation


@dataclass(frozen=True)
class Converted:
    """What a conversion wrote, and where."""

    sequences: int
    tracks: int
    place: str
    notes: list[str]
    """What was left out or assumed."""

    @classmethod
    def of(cls, sources: Sequence[Source], place: Path | str, notes: list[str]) -> Self:
        return cls(len(sources), sum(len(source.annotation.tracks) for source in sources), str(place), notes)


@contextmanager
def collector_paused() -> Iterator[None]:
    """JSON makes millions of objects and no cycles. Searching them again and again would only cost time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def import_to_file(settings: Settings, format_name: str, path: Path, hints: Hints, output: Path) -> Converted:
    def address(source: Source) -> str | None:
        return media_address(source.video_file, settings.local_files_root) if source.video_file else source.address

    with collector_paused():
        read = pick(READERS, format_name)(path, hints)
        check_tasks_file(output, [path, *hints.videos], Output.ANNOTATIONS)
        write_tasks(output, importable_tasks(read.sources, address, read.notes))
    if files := [source.video_file for source in read.sources if source.video_file]:
        from tracks.transcode import conversion_notes  # With PyAV, which files without a video need not load.

        read.notes.extend(note for file in files for note in conversion_notes(file))
    if labels := ", ".join(dict.fromkeys(one.label for source in read.sources for one in all_spans(source.annotation))):
        read.notes.append(f"a project for these tasks needs the timeline labels {labels}; --project adds them")
    return Converted.of(read.sources, output, read.notes)


def importable_tasks(
    sources: Sequence[Source], address_of: Callable[[Source], str | None], notes: list[str]
) -> Iterator[Json]:
    """Annotated tasks for Pacer's video configs, made one at a time for `write_tasks`."""
    roles = read_roles(shipped_config("behaviours"))
    for source in sources:
        name = source.annotation.name
        if not (address := address_of(source)):
            address = f"{name}.mp4"
            notes.append(f"{name}: no video is given, so the task points to {address}")
        made = task(source.annotation, address, roles, packed=True)
        skipped = skipped_pictures(source.annotation, roles.editor_rate(made.task["data"]))
        notes.extend(f"{name}: {note}" for note in made.notes + skipped)
        yield made.task | {"meta": with_import(made.task["meta"], highest_given(source.annotation))}


def highest_given(annotation: Annotation) -> int:
    return max(annotation.highest_id, highest_number(track.who for track in annotation.tracks))
