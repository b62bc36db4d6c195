"""People's work, from a tasks file or a project, into other tools' files."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from tempfile import TemporaryFile
from typing import IO

from exporters import mot
from exporters.identities import share_ids
from exporters.pictures import Pictures
from exporters.receipts import Replacement, read_receipt, timeline
from exporters.spool import Lazy, spooled
from exporters.staging import Output, check_replaceable, scratch_for, write_zip
from exporters.yolo import NoBoxesError
from importers.label_studio.tasks import Finder
from importers.sources import Source
from label_configs.layouts.mot import SEQMAP
from label_configs.roles import Roles
from ml_backend.exchange.converting import Converted, collector_paused
from ml_backend.exchange.pictures import no_video, pictures_of
from ml_backend.exchange.reading import PROJECT, CurrentNames, Identified, Origin, paged_sources, tasks_of_project
from ml_backend.exchange.writers import Export, Job, Writer, annotations_of, writer_for
from ml_backend.runtime.settings import Settings
from tracks.errors import OutageError, PacerError, collecting, error_context, left_out


def export_tasks(settings: Settings, origin: Origin, export: Export, names: CurrentNames) -> Converted:
    """A project's work waits on disk, so that memory does not grow with it."""
    writer, notes = writer_for(export), list[str]()
    if export.is_zip:
        check_replaceable(export.folder, Output.ZIP)
    with (
        scratch_for(export.folder.parent if export.is_zip else export.folder) as scratch,
        TemporaryFile(dir=scratch.parent) as spool,
    ):
        found, roles = _read(settings, origin, export, names, spool, notes)
        pictures = (
            pictures_of(settings, found.sources, blur_heads=export.blur_heads) if export.has_pictures else Pictures()
        )
        job = Job(export, found.sources, scratch, pictures, roles, found.cameras)
        # Decoded pictures are large, and do need the collector.
        with nullcontext() if export.has_pictures else collector_paused():
            sources = _write_valid(partial(_write, writer, job, found.roster), found.sources, notes)
        if export.is_zip:
            notes.extend(mot.lay_out_for_cvat(scratch) if export.is_for_cvat else ())
            write_zip(export.folder, scratch)
        else:
            _move_in(writer, replace(job, sources=sources))
        return Converted.of(sources, export.folder, notes)


def _read(
    settings: Settings, origin: Origin, export: Export, names: CurrentNames, spool: IO[bytes], notes: list[str]
) -> tuple[Identified, Roles | None]:
    """Also returns the config's roles, for a project."""
    hints, choice = export.hints, export.choice
    if origin.format_name == PROJECT:
        tasks = tasks_of_project(settings, int(origin.place), with_work=False)
        finder = Finder(tasks.find_video, export.has_pictures)
        sources = paged_sources(settings, tasks, hints, choice, finder, export.page_size, notes)
        return tasks.identified(settings, spooled(sources, spool), names), tasks.roles
    with collector_paused():
        if origin.holds_tasks:
            read = origin.tasks(settings).read(hints, choice, with_videos=export.has_pictures)
        else:
            read = origin.read(settings, hints, choice)
    notes += read.notes
    return Identified(read.sources), None


def _write_valid(
    write: Callable[[Sequence[Source]], list[str]], sources: Sequence[Source], notes: list[str]
) -> Sequence[Source]:
    """Write the sequences that can be written, and return them.

    Ids, classes and lists span all sequences. So after a fault each is tried alone, and the valid ones written anew.
    """
    try:
        notes += write(sources)
        return sources
    except (OutageError, NoBoxesError):
        raise
    except PacerError:
        valid, faults = [], list[PacerError]()
        for place in range(len(sources) if len(sources) > 1 else 0):
            with collecting(faults):
                with suppress(NoBoxesError):
                    write([sources[place]])
                valid.append(place)
        if not valid:
            raise
    chosen = Lazy(len(valid), lambda place: sources[valid[place]])
    notes += [*map(left_out, faults), *write(chosen)]
    return chosen


def _write(writer: Writer, job: Job, roster: Mapping[str, Sequence[str]], sources: Sequence[Source]) -> list[str]:
    shutil.rmtree(job.folder)
    job.folder.mkdir()
    annotations, notes = annotations_of(sources), []
    if job.export.has_pictures and (lacking := next((one for one in sources if not one.video_file), None)):
        raise no_video(lacking)
    if job.export.is_for_cvat:
        for annotation in annotations:
            with error_context(annotation.name):
                notes += mot.without_id_zero(annotation)[1]
        annotations = Lazy(len(sources), lambda place: mot.without_id_zero(sources[place].annotation)[0])
    if _has_ids(writer, job.export):
        annotations = share_ids(annotations, job.folder, roster)
    ready = Lazy(len(sources), lambda place: replace(sources[place], annotation=annotations[place]))
    return notes + writer.write(replace(job, sources=ready))


def _has_ids(writer: Writer, export: Export) -> bool:
    return not writer.holds_identities and export.kind is not mot.Kind.DETECTIONS


def _move_in(writer: Writer, job: Job) -> None:
    export, timelines = job.export, {}
    for annotation in job.annotations:
        fps, kept = mot.frames_kept(annotation.video, export.fps)
        timelines[annotation.name] = timeline(annotation.video.size_wh, fps, len(kept))
    earlier = read_receipt(export.folder) or mot.sets_in(export.folder)
    replacement = Replacement(export.folder, earlier, export.title, timelines)
    if (job.folder / SEQMAP).is_file():
        mot.write_seqmap(job.folder, [*replacement.beside, *timelines])
    replacement.finish(job.folder, has_ids=_has_ids(writer, export))
