"""Scoring each camera or video on the five conditions, into a table that people can correct."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from exporters.staging import write_file
from exporters.tables import csv_text
from importers.race.cameras import read_cameras, read_recording
from importers.scores import CONDITIONS, MEASURED, NAME, SCORE, read_scores, record
from label_configs.editing import choose_config
from label_configs.layouts.sequences import video_name
from label_configs.roles import Roles, read_roles
from ml_backend.learning.conditions import NEUTRAL, FramePairStats, combined, grades
from ml_backend.learning.project import LearningProject
from ml_backend.learning.sampling import quantile_sample
from ml_backend.models.registry import ModelRegistry, matched
from ml_backend.models.store import NOTHING_LEARNT, LiveModels
from ml_backend.runtime.files import in_use
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json
from ml_backend.studio.reader import skipping_faults
from tracks.arrays import Floats
from tracks.errors import PacerError, one_line
from tracks.pictures import glimpses, skim
from tracks.race import CameraRow, Recording, arrange
from tracks.video import Video

_COLUMNS = (NAME, "videos", *CONDITIONS, SCORE, MEASURED, "note")
_MAX_VIDEOS = 12
"""That are opened, of a camera whose videos are known by their names."""
_FRAME_PAIRS, _GAP_SECONDS = 6, 0.5
"""Of each video, and between the frames of a pair."""
_LONGEST_SIDE = 1920
"""Pixels. Raising it or the counts costs time."""
_CONFIDENCE = 0.3
"""From which a detection counts as a target."""


@dataclass(frozen=True)
class VideoFile:
    name: str
    """The file's, without its suffix."""
    title: str
    """Tells it from others of that name."""
    fetch: Callable[[], Path]


@dataclass(frozen=True)
class Footage:
    videos: list[VideoFile]
    roles: Roles
    cameras: Sequence[CameraRow] = ()
    live: LiveModels = NOTHING_LEARNT


@dataclass(frozen=True)
class Options:
    output: Path
    keep: Path | None = None
    """An earlier table. Its rows are taken over as they are."""
    cameras: Path | None = None
    by_video: bool = False


@dataclass
class Scored:
    measured: int = 0
    kept: int = 0
    failures: list[str] = field(default_factory=list)


def of_files(given: Sequence[Path], labels: Sequence[str]) -> Footage:
    if missing := [path for path in given if not path.is_file()]:
        raise PacerError(f"{missing[0]} is not a file")
    paths, roles = list(dict.fromkeys(given)), read_roles(choose_config("video", labels, ()))
    names = Counter(path.name for path in paths)
    videos = [VideoFile(path.stem, path.name if names[path.name] == 1 else str(path), path.absolute) for path in paths]
    return Footage(videos, roles)


def of_project(settings: Settings, number: int, cameras: Callable[[Settings, Json], Sequence[CameraRow]]) -> Footage:
    """`cameras` gives the table that `pacer cameras` stored for a project."""
    project = LearningProject.of_videos(settings, number)
    videos = [
        VideoFile(name, f"{name} (task {task.id})", partial(project.fetch_sequence, task))
        for task in project.sequences()
        for name in [video_name(task.address or "") or task.name]
    ]
    return Footage(videos, project.roles, cameras(settings, project.record), project.store.live())


def score(
    settings: Settings, footage: Footage, options: Options, watch: Callable[[list[int]], Iterable[int]] = iter
) -> Scored:
    """A video that cannot be read fails alone. `watch` passes on the places of the videos that are opened."""
    _refuse_existing(options.output)
    header, rows, kept = _kept(options.keep)
    cameras = read_cameras(options.cameras) if options.cameras else footage.cameras
    outcome, measure = Scored(kept=len(rows)), _measurer(settings, footage)

    def groups() -> dict[str, list[int]]:
        """The places of the videos under each row's name. A camera without one goes by its first video."""
        setups, found = {} if options.by_video else arrange(recordings, cameras), defaultdict(list)
        for place in recordings:
            found[setups[place].camera if setups else f"task {place}"].append(place)
        return {
            footage.videos[places[0]].title if re.fullmatch(r"task \d+", camera) else f"camera {camera}": places
            for camera, places in found.items()
        }

    recordings = {
        place: Recording(f"{file.name}.mp4", 0, "", 0, 0, (0, 0)) for place, file in enumerate(footage.videos)
    }
    measured: dict[int, Floats] = {}
    opened = [
        places[index]
        for name, places in groups().items()
        if _key(name) not in kept or (name == footage.videos[places[0]].title and not options.by_video)
        for index in quantile_sample(np.array(places), min(len(places), _MAX_VIDEOS))
    ]
    for place in watch(opened):
        file = footage.videos[place]
        with skipping_faults(file.title, outcome.failures.append), in_use(file.fetch()) as path:
            # Where it was filmed may join it to other videos.
            recordings[place] = read_recording(path, file.name, video := skim(path))
            if _key(file.title) not in kept:
                measured[place] = measure(path, video)

    for name, places in groups().items():
        if _key(name) not in kept and (own := [measured[place] for place in places if place in measured]):
            cells = dict(zip(_COLUMNS, _row(name, len(places), own), strict=True))
            rows.append([cells.get(role, "") for role in header.values()])
            outcome.measured += 1
    if not rows:
        raise PacerError(f"no video could be scored: {next(iter(outcome.failures), 'there is none')}")
    _refuse_existing(options.output)
    write_file(options.output, csv_text([title for _, title in header], rows))
    return outcome


def _refuse_existing(output: Path) -> None:
    if output.suffix.lower() != ".csv":
        raise PacerError(f"the table is written as CSV, so name it {output.stem or 'scores'}.csv")
    if output.exists():
        raise PacerError(f"{output} exists and may hold corrections; name a new file, and give --keep {output}")


def _kept(path: Path | None) -> tuple[dict[tuple[int, str], str], list[list[object]], set[str]]:
    """The role of each column, by place and title; the rows; and their names. A person's own columns stay."""
    if path is None:
        return {column: column[1] for column in enumerate(_COLUMNS)}, [], set()
    table = read_scores(path)
    if NAME not in table.columns:
        raise PacerError(f"{path.name} needs a column `{NAME}` that says which camera or video each row is about")
    roles = {index: role for role, index in table.columns.items()}
    header = {(index, title): roles.get(index, title.lower()) for index, title in enumerate(table.sheet.header)}
    added = [role for role in _COLUMNS if role not in header.values()]
    rows: list[list[object]] = [[*row, *[""] * len(added)] for row in table.sheet.rows]
    header |= {column: column[1] for column in enumerate(added, len(header))}
    return header, rows, {_key(name) for name in table.sheet.column(table.columns[NAME])}


def _measurer(settings: Settings, footage: Footage) -> Callable[[Path, Video], Floats]:
    models = ModelRegistry(settings)
    matched(models.match(footage.roles, footage.live))
    detector = models.detector(footage.roles, footage.live)
    query = replace(models.query(footage.roles, footage.live), confidence=_CONFIDENCE)

    def measure(path: Path, video: Video) -> Floats:
        pairs = glimpses(path, video, _FRAME_PAIRS, _GAP_SECONDS, _LONGEST_SIDE)
        boxed = ((pair, [found.xyxy for found in detector.detect(pair, query)], gap) for *pair, gap in pairs)
        return grades([FramePairStats.of(*each) for each in boxed])

    return measure


def _row(name: str, count: int, videos: Sequence[Floats]) -> tuple[object, ...]:
    whole, unknown = combined(videos), " and ".join(compress(CONDITIONS, map(all, np.isnan(videos).T)))
    note = unknown and f"too few targets show {unknown}: {NEUTRAL} is assumed"
    return name, count, *whole, sum(whole), record(whole), note


def _key(name: str) -> str:
    """As it comes back from a table."""
    return " ".join(one_line(name).casefold().split())
