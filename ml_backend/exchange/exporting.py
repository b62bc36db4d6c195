"""People's work, from a tasks file or a project, into other tools' files."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from tempfile import TemporaryFile

from exporters import cvat, mot
from exporters.identities import share_ids
from exporters.pictures import Pictures
from exporters.receipts import Replacement, read_receipt, timeline
from exporters.signatures import Output, check_replaceable
from exporters.spool import Lazy, spooled
from exporters.staging import scratch_for, write_zip
from exporters.yolo import NoBoxesError
from importers.sources import Source
from label_configs.layouts.mot import SEQMAP
from ml_backend.exchange.formats import Converted, Named, collector_paused, left_out
from ml_backend.exchange.reading import PROJECT, Origin, pictures_of, project_sources, tasks_of_project
from ml_backend.exchange.writers import Export, Job, Writer, annotations_of, writer_for
from ml_backend.runtime.settings import Settings
from tracks.errors import OutageError, PacerError, naming


def export_tasks(settings: Settings, origin: Origin, export: Export) -> Converted:
    """A project's work waits on disk, so that memory does not grow with it."""
    writer, notes = writer_for(export), list[str]()
    with_pictures = export.pictures or writer.needs_pictures
    if export.is_zip:
        check_replaceable(export.folder, Output.ZIP)
    with (
        scratch_for(export.folder.parent if export.is_zip else export.folder) as scratch,
        TemporaryFile(dir=scratch.parent) as spool,
    ):
        if origin.format_name == PROJECT:
            tasks = tasks_of_project(settings, int(origin.place), with_work=False)
            found = project_sources(settings, tasks, export.hints, export.choice, with_pictures, notes)
            named = tasks.named(settings, spooled(found, spool))
        else:
            with collector_paused():
                tasks = origin.tasks(settings)
                read = tasks.read(export.hints, export.choice, with_videos=with_pictures)
            named, notes = tasks.named(settings, read.sources), read.notes
        pictures = _pictures(settings, named.sources, export) if with_pictures else Pictures()
        job = Job(export, named.sources, scratch, pictures, tasks.roles, named.cameras)
        del tasks  # Of a file, as large again as the annotations.
        # Decoded pictures are large, and do need the collector.
        with nullcontext() if with_pictures else collector_paused():
            sources = _write_sound(partial(_write, writer, job, named), named.sources, notes)
        if export.is_zip:
            notes.extend(cvat.lay_out(scratch) if export.is_for_cvat else ())
            write_zip(export.folder, scratch)
        else:
            _move_in(writer, replace(job, sources=sources))
        return Converted.of_sources(sources, str(export.folder), notes)


def _pictures(settings: Settings, sources: Sequence[Source], export: Export) -> Pictures:
    filmed = [place for place, source in enumerate(sources) if source.video_file]
    return pictures_of(settings, _chosen(sources, filmed) if filmed else sources, blur_heads=export.blur_heads)


def _chosen(sources: Sequence[Source], places: Sequence[int]) -> Sequence[Source]:
    return Lazy(len(places), lambda place: sources[places[place]])


def _write_sound(
    write: Callable[[Sequence[Source]], list[str]], sources: Sequence[Source], notes: list[str]
) -> Sequence[Source]:
    """Write the sequences that can be written, and return them.

    Ids, classes and lists span all sequences. So after a fault each is tried alone, and the sound ones written anew.
    """
    try:
        notes.extend(write(sources))
    except (OutageError, NoBoxesError):
        raise
    except PacerError:
        sound = []
        for place in range(len(sources) if len(sources) > 1 else 0):
            try:
                write([sources[place]])
            except OutageError:
                raise
            except NoBoxesError:
                pass
            except PacerError as error:
                notes.append(left_out(error))
                continue
            sound.append(place)
        if not sound:
            raise
        sources = _chosen(sources, sound)
        notes.extend(write(sources))
    return sources


def _write(writer: Writer, job: Job, named: Named, sources: Sequence[Source]) -> list[str]:
    shutil.rmtree(job.folder)
    job.folder.mkdir()
    annotations, notes = annotations_of(sources), []
    if job.export.pictures or writer.needs_pictures:
        for source in sources:
            if not source.video_file:
                raise PacerError(f"pictures need the video of {source.annotation.name}; give it with --video")
    if job.export.is_for_cvat:
        for annotation in annotations:
            with naming(annotation.name):
                notes += cvat.without_id_zero(annotation)[1]
        annotations = Lazy(len(sources), lambda place: cvat.without_id_zero(sources[place].annotation)[0])
    if _has_ids(writer, job.export):
        annotations = share_ids(annotations, job.folder, named.about)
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
