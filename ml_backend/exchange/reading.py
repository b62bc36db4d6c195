"""Reading any source: a project, a file of tasks, or another tool's files, whose format is told from their content."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self, TypeVar

import numpy as np

from importers import single_target, visdrone, vitbat
from importers.files import Files, open_files
from importers.label_studio import tasks as label_studio_tasks
from importers.label_studio.choice import Choice
from importers.label_studio.keyframes import packed
from importers.label_studio.results import Json
from importers.label_studio.tasks import Finder, no_work, read_any, read_tasks, tasks_in
from importers.label_studio.views import Task, named_tasks, objects_in
from importers.mot import reader as mot
from importers.sources import Hints, Read, Source, parsing
from importers.tables import read_table
from label_configs.layouts import visdrone as visdrone_layout
from label_configs.layouts.sequences import folder_names
from label_configs.layouts.single_target import OTB, VOT
from label_configs.layouts.vitbat import NAMES
from label_configs.roles import Roles
from ml_backend.runtime.settings import Settings
from tracks.annotation import Annotation
from tracks.errors import PacerError

T = TypeVar("T")
TASKS = "label-studio"
READERS: dict[str, Callable[[Path, Hints], Read]] = {
    "mot": mot.read,
    "vitbat": vitbat.read,
    "visdrone": visdrone.read,
    "otb": partial(single_target.read, OTB),
    "vot": partial(single_target.read, VOT),
    TASKS: label_studio_tasks.read,
}
PROJECT = "project"
_SNIFFED_CHARACTERS = 100_000
"""Of a file, to tell its format."""


CurrentNames = Callable[
    [Settings, int, Sequence[Source], Mapping[str, int]],
    tuple[Sequence[Source], Mapping[str, Sequence[str]], Mapping[str, int]],
]
"""From a project's id, its sequences and each one's task id by name, to the fields of `Identified`."""


class Identified(NamedTuple):
    """Sequences, and what a project knows of the people in them."""

    sources: Sequence[Source]
    roster: Mapping[str, Sequence[str]] = {}
    """The bib and name of each identity."""
    cameras: Mapping[str, int] = {}
    """The number of each sequence's camera."""


@dataclass(frozen=True)
class Tasks:
    """The tasks of a project or a file, one for each video."""

    title: str
    tasks: list[Task]
    find_video: Callable[[Task], Path | None]
    roles: Roles | None = None
    notes: list[str] = field(default_factory=list)
    project: int | None = None

    @property
    def unreviewed(self) -> bool:
        """Whether nobody has submitted or skipped any."""
        return not any(task.stored.get("annotations") or task.stored.get("completions") for task in self.tasks)

    def read(self, hints: Hints, choice: Choice, *, with_videos: bool = False) -> Read:
        """Unless videos are asked for, one is fetched only if its task does not record its size and timing."""
        read = read_tasks(self.tasks, hints, choice, Finder(self.find_video, with_videos))
        return replace(read, notes=self.notes + read.notes)

    def identified(self, settings: Settings, sources: Sequence[Source], names: CurrentNames) -> Identified:
        """With a project's identities as people have corrected them since, and without the forgotten ones."""
        if self.project is None:
            return Identified(sources)
        return Identified(*names(settings, self.project, sources, {task.name: task.id for task in self.tasks}))

    def or_predictions(self, choice: Choice) -> Choice:
        """Of tasks that nobody has worked on, as `pacer track` writes them, the predictions are taken."""
        return replace(choice, predictions=choice.predictions or self.unreviewed)


def pick(formats: Mapping[str, T], name: str) -> T:
    if (found := formats.get(name.casefold().replace("_", "-"))) is None:
        raise PacerError(f"there is no format named {name!r}; choose from {', '.join(formats)}")
    return found


def tasks_of_file(settings: Settings, path: Path) -> Tasks:
    """Videos are looked for on this machine only."""

    def find(task: Task) -> Path | None:
        address = task.address or ""
        if os.path.isfile(path.parent / address):  # noqa: PTH113 - Path.is_file raises on a long URL.
            return path.parent / address
        if settings.local_files_root is None:
            return None
        from ml_backend.studio.media import Media  # The HTTP client is slow to load, and most files do without.
        from ml_backend.studio.session import Session

        return Media(settings, Session(settings)).local_file(address)

    notes: list[str] = []
    return Tasks(path.name, tasks_in(path, notes), find, notes=notes)


def _packed(task: Json) -> Json:
    """With its keyframes in arrays, which take a fraction of the memory of JSON."""
    for work in (*task["annotations"], *task["predictions"], *task["drafts"]):
        for result in objects_in(work.get("result")):
            if isinstance(result.get("value"), dict):
                packed(result["value"])
    return task


def tasks_of_project(settings: Settings, project: int, *, with_work: bool = True) -> Tasks:
    from ml_backend.studio.reader import ProjectReader

    reader = ProjectReader.of_videos(settings, project)
    tasks = named_tasks(list(map(_packed, reader.tasks())), reader.roles) if with_work else reader.sequences()
    return Tasks(reader.studio.project(project)["title"], tasks, reader.fetch_sequence, reader.roles, project=project)


def paged_sources(
    settings: Settings, tasks: Tasks, hints: Hints, choice: Choice, finder: Finder, page_size: int, notes: list[str]
) -> Iterator[Source]:
    """The work of a project's tasks, which were listed without it. Only one page of it is held at a time."""
    from ml_backend.studio.reader import ProjectReader

    assert tasks.project is not None
    listed = {number: list(views) for number, views in groupby(tasks.tasks, key=attrgetter("id"))}
    stored = map(_packed, ProjectReader.of_videos(settings, tasks.project).tasks())
    whole = (replace(view, stored=one) for one in stored for view in listed.get(one["id"], ()))
    found, faults = False, list[PacerError]()
    while page := list(islice(whole, None if hints.videos else page_size)):  # Given videos match against all names.
        read = read_any(page, hints, choice, finder, faults)
        notes.extend(read.notes)
        found |= bool(read.sources)
        yield from read.sources
    if not found:
        raise no_work(notes, faults)


@dataclass(frozen=True)
class Origin:
    """Where annotations are, and in which format."""

    format_name: str
    place: str
    annotations: Sequence[Annotation] | None = None
    """If they are in memory."""

    @classmethod
    def of_annotations(cls, annotations: Sequence[Annotation]) -> Self:
        """Their names become safe and distinct, as a reader's are, since files are named after them."""
        if not annotations:
            raise PacerError("no annotation is given")
        names = folder_names((one.name, place) for place, one in enumerate(annotations, 1))
        return cls("", "an Annotation", [replace(one, name=name) for one, name in zip(annotations, names, strict=True)])

    @classmethod
    def of(cls, text: str, like: str | None = None) -> Self:
        """From a path, `FORMAT:PATH` or `project:ID`. A file that could be of the format `like` is taken for it."""
        prefix, _, rest = text.partition(":")
        if os.path.exists(text) or prefix.casefold() not in (*READERS, PROJECT):  # noqa: PTH110 - as above.
            return cls(_format_of(Path(text), like), text)
        if prefix.casefold() == PROJECT and not re.fullmatch(r"[0-9]{1,18}", rest):
            raise PacerError(f"{text} names no project; write its number, as in project:3")
        return cls(prefix.casefold(), rest)

    @property
    def holds_tasks(self) -> bool:
        return self.format_name in (TASKS, PROJECT)

    def tasks(self, settings: Settings) -> Tasks:
        if self.format_name == PROJECT:
            return tasks_of_project(settings, int(self.place))
        return tasks_of_file(settings, Path(self.place))

    def read(self, settings: Settings, hints: Hints, choice: Choice) -> Read:
        if self.holds_tasks:
            tasks = self.tasks(settings)
            return tasks.read(hints, tasks.or_predictions(choice))
        if choice != Choice():
            raise PacerError(f"{self.place} is no project or file of tasks, and has no annotators or predictions")
        if self.annotations is None:
            return pick(READERS, self.format_name)(Path(self.place), hints)
        files = hints.video_files([annotation.name for annotation in self.annotations])
        return Read([Source(one, video_file=file) for one, file in zip(self.annotations, files, strict=True)])


def _format_of(path: Path, like: str | None) -> str:
    if path.suffix.lower() == ".json":
        return TASKS
    with open_files(path, vitbat.SUFFIXES) as files:
        if any((part := vitbat.part_of(file)) and part[1] != NAMES for file in files.listed):
            return "vitbat"
        if any(file.stem.lower() in ("gt", "det", "seqmap") for file in files.listed) or not files.listed:
            return "mot"
        truths = (file for file in files.listed if single_target.TRUTH.fullmatch(file.stem))
        sequences = (file for file in files.listed if file.parent.name.lower() == visdrone_layout.FOLDER)
        return _by_columns(files, next(truths, None) or next(sequences, files.listed[0]), like)


def _by_columns(files: Files, file: PurePosixPath, like: str | None) -> str:
    text = files.text(file)
    text = text if len(text) <= _SNIFFED_CHARACTERS else text[:_SNIFFED_CHARACTERS].rpartition("\n")[0]
    if re.search(r"\bID_[ig]\b", text):
        return "vitbat"
    with parsing(str(file)):
        try:
            values = single_target.table_of(text).values
        except PacerError:
            values = read_table(text).values
    count = values.shape[1]
    if count == 4:
        return "vot" if like == "vot" else "otb"
    if count == 8 and (single_target.TRUTH.fullmatch(file.stem) or like in ("otb", "vot")):
        return "vot"
    if count != len(visdrone_layout.COLUMNS):
        return "mot"
    # Where VisDrone has category, truncation and occlusion, MOT has -1, world coordinates or a detector's class.
    categories, rest = values[:, visdrone_layout.CATEGORY], values[:, visdrone_layout.TRUNCATION :]
    is_truth = (
        categories.any() and np.isin(rest, (0, 1, 2)).all() and np.isin(values[:, visdrone_layout.SCORE], (0, 1)).all()
    )
    fits = np.isin(categories, range(len(visdrone_layout.CATEGORIES))).all()
    return "visdrone" if fits and (is_truth or like == "visdrone") else "mot"
