"""The formats that `pacer export` writes, and the options that each takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from exporters import identities, mot, single_target, visdrone, vitbat, yolo
from exporters.label_studio.results import write_tasks
from exporters.pictures import Pictures
from exporters.spool import Lazy
from importers.label_studio.choice import Choice
from importers.sources import Hints, Source
from label_configs.layouts.single_target import OTB, VOT, Layout
from label_configs.roles import Roles
from ml_backend.exchange.converting import importable_tasks
from ml_backend.exchange.reading import pick
from tracks.annotation import SPAN_LABELS, Annotation, is_label
from tracks.errors import PacerError
from tracks.race import camera_in_name


@dataclass(frozen=True)
class Export:
    """What the user asks for."""

    format_name: str
    folder: Path
    """Or a zip."""
    hints: Hints
    choice: Choice
    kind: mot.Kind = mot.Kind.TRUTH
    fps: float | None = None
    """Keep only this many frames a second."""
    pictures: bool = False
    blur_heads: bool = False
    validation: float | None = None
    """The share of the videos to validate on."""
    page_size: int = 20
    """Tasks of a project that are held in memory at once."""

    @property
    def has_pictures(self) -> bool:
        return self.pictures or pick(WRITERS, self.format_name).needs_pictures

    @property
    def title(self) -> str:
        """Equal for exports that take each other's place."""
        name = self.format_name.casefold()
        return mot.title(self.kind) if name == "mot" else name

    @property
    def is_zip(self) -> bool:
        return self.folder.suffix.lower() == ".zip" and not self.folder.is_dir()

    @property
    def is_for_cvat(self) -> bool:
        return self.is_zip and self.title == mot.title(mot.Kind.TRUTH)


@dataclass(frozen=True)
class Job:
    """What a writer is given."""

    export: Export
    sources: Sequence[Source]
    folder: Path
    """To write into. Its files move to the export's folder once all are complete."""
    pictures: Pictures
    roles: Roles | None = None
    """Of the project, if the source is one."""
    cameras: Mapping[str, int] = field(default_factory=dict)
    """By sequence, where the project knows them."""

    @property
    def annotations(self) -> Sequence[Annotation]:
        return annotations_of(self.sources)

    @property
    def pictures_if_asked(self) -> Pictures | None:
        return self.pictures if self.export.pictures else None


@dataclass(frozen=True)
class Writer:
    write: Callable[[Job], list[str]]
    """Returns notes on what the format cannot hold."""
    options: tuple[str, ...] = ()
    needs_pictures: bool = False
    holds_identities: bool = False
    """Otherwise each identity becomes one id in all sequences."""
    must_be_new: str | None = None
    """A file or folder that may not exist yet, as new files would replace or mix with what it holds."""


def annotations_of(sources: Sequence[Source]) -> Sequence[Annotation]:
    return Lazy(len(sources), lambda place: sources[place].annotation)


def _mot(job: Job) -> list[str]:
    return mot.write(job.annotations, job.folder, mot.Options(job.export.kind, job.export.fps, job.pictures_if_asked))


def _label_studio(job: Job) -> list[str]:
    notes: list[str] = []
    write_tasks(job.folder / "tasks.json", importable_tasks(job.sources, lambda source: source.address, notes))
    return notes


def _vitbat(job: Job) -> list[str]:
    labels = [label.value for label in job.roles.span_labels] if job.roles else []
    return vitbat.write(job.annotations, job.folder, [label for label in labels if not is_label(label, *SPAN_LABELS)])


def _single_target(layout: Layout, job: Job) -> list[str]:
    return single_target.write(layout, job.annotations, job.folder, job.pictures_if_asked)


def _yolo(job: Job) -> list[str]:
    labels = [label.value for label in job.roles.labels] if job.roles else []
    share = yolo.VALIDATION if job.export.validation is None else job.export.validation
    return yolo.write(job.annotations, job.folder, yolo.Options(job.pictures, job.export.fps, share, labels))


def _crops(job: Job) -> list[str]:
    names = [annotation.name for annotation in job.annotations]
    known = {name: int(camera) for name in names if (camera := camera_in_name(name))} | dict(job.cameras)
    others = [name for name in names if name not in known]
    cameras = known | {name: number for number, name in enumerate(others, max(known.values(), default=0) + 1)}
    return identities.write_crops(job.annotations, job.folder, job.pictures, cameras, job.export.fps)


_PICTURES = ("--frames", "--blur-heads")
WRITERS = {
    "mot": Writer(_mot, ("--results", "--detections", "--fps", *_PICTURES)),
    "vitbat": Writer(_vitbat),
    "visdrone": Writer(lambda job: visdrone.write(job.annotations, job.folder, job.pictures_if_asked), _PICTURES),
    "otb": Writer(partial(_single_target, OTB), _PICTURES),
    "vot": Writer(partial(_single_target, VOT), _PICTURES),
    "yolo": Writer(
        _yolo, ("--fps", "--val", *_PICTURES), needs_pictures=True, holds_identities=True, must_be_new="images"
    ),
    "crops": Writer(_crops, ("--fps", *_PICTURES), needs_pictures=True, holds_identities=True, must_be_new="crops"),
    "presence": Writer(lambda job: identities.write_presence(job.annotations, job.folder), holds_identities=True),
    "label-studio": Writer(_label_studio, holds_identities=True, must_be_new="tasks.json"),
}


def writer_for(export: Export) -> Writer:
    """Refuses what the format cannot do, before anything is read."""
    writer = pick(WRITERS, export.format_name)
    given = {
        f"--{export.kind}": export.kind is not mot.Kind.TRUTH,
        "--fps": export.fps,
        "--frames": export.pictures,
        "--blur-heads": export.blur_heads,
        "--val": export.validation is not None,
    }
    if unfit := [option for option, is_given in given.items() if is_given and option not in writer.options]:
        raise PacerError(f"{' and '.join(unfit)} cannot be used with {export.format_name}")
    if export.blur_heads and not export.has_pictures:
        raise PacerError("--blur-heads needs --frames: without it no pictures are written")
    if writer.must_be_new and (export.folder / writer.must_be_new).exists():
        raise PacerError(f"{export.folder / writer.must_be_new} exists, and may hold other work; write somewhere else")
    return writer
