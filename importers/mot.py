"""MOTChallenge truth, results and detections -> Annotation."""

import re
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from importers.boxes import check_header, check_rows, check_within, pieces
from importers.files import Files, open_files
from importers.sources import Hints, Read, Source, blaming, video_in
from importers.tables import Table, read_table
from tracks.annotation import Annotation
from tracks.arrays import Floats
from tracks.errors import PacerError
from tracks.mot import ABSENT, BOX, IDENTITIES, LABELS, ORIGIN_XYWH, PEDESTRIAN, SEQINFO, Column, class_name
from tracks.names import target_name
from tracks.track import Keyframes, Reading, Steps, Track

_ROLES = ("gt", "det")
"""Names of files and their folders, in the order of preference. Any other file is a tracker's results."""
_HEADINGS = (
    "frame(id|number|no)?",
    "(track|object|target)?id",
    "(bb|bbox)?(left|x|x1|xmin)",
    "(bb|bbox)?(top|y|y1|ymin)",
    "(bb|bbox)?w(idth)?",
    "(bb|bbox)?h(eight)?",
    "conf(idence)?|score|flag|notignored",
    "class(id)?",
    "vis(ibility)?",
)
"""What people call each `Column`, without punctuation."""


@dataclass(frozen=True)
class _Info:
    """What a seqinfo.ini says."""

    name: str | None = None
    size_wh: tuple[int, int] | None = None
    fps: float | None = None
    frame_count: int | None = None


def read(path: Path, hints: Hints) -> Read:
    """One file, or all the sequences of a folder or a zip."""
    result = Read()
    with open_files(path, (".txt", ".csv", ".ini")) as files:
        tables = _tables(files, path, result.notes)
        infos = [_info(files, table) for table in tables]
        names = [info.name or _name(table) for table, info in zip(tables, infos, strict=True)]
        sequences = hints.sequences(names, lambda place: _video_beside(tables[place]))
        for table, info, (name, video_file) in zip(tables, infos, sequences, strict=True):
            notes: list[str] = []
            with blaming(str(table)):
                annotation = _annotation(files, table, name, info, hints, video_file, notes)
            result.sources.append(Source(annotation, video_file=video_file))
            result.notes.extend(f"{name}: {note}" for note in notes)
    return result


def _tables(files: Files, path: Path, notes: list[str]) -> list[PurePosixPath]:
    """The truth files if there are any, else the detections, else the results."""
    if files.listed == [PurePosixPath(path.resolve().as_posix())]:
        return files.listed
    tables = [
        file
        for file in files.listed
        if not file.name.lower().endswith((".ini", LABELS, IDENTITIES, "readme.txt"))
        and not any(part.lower().startswith("seqmap") for part in file.parts[-2:])
    ]
    if not tables:
        raise PacerError(f"{path} holds no gt.txt, det.txt or results file")
    chosen = next(filter(None, ([file for file in tables if file.stem.lower() == role] for role in _ROLES)), tables)
    if others := sorted({file.name for file in set(tables) - set(chosen)}):
        notes.append(f"only {chosen[0].name} is read; to import {', '.join(others[:5])}, give that file's path")
    return chosen


def _home(table: PurePosixPath) -> PurePosixPath:
    """The sequence's folder."""
    return table.parent.parent if table.parent.name.lower() in _ROLES else table.parent


def _name(table: PurePosixPath) -> str:
    return _home(table).name.removesuffix(".zip") if table.stem.lower() in _ROLES else table.stem


def _video_beside(table: PurePosixPath) -> Path | None:
    """A video named after the sequence or, in a folder of the sequence's own, the only one."""
    return video_in(Path(_home(table)), None if Path(_home(table), SEQINFO).exists() else _name(table))


def _info(files: Files, table: PurePosixPath) -> _Info:
    file = next(filter(files.has, (table.with_suffix("") / SEQINFO, _home(table) / SEQINFO)), None)
    if file is None:
        return _Info()
    pairs = (re.match(r"\s*(\w+)\s*[=:](.*)", re.split(r"\s[#;]", line)[0]) for line in files.text(file).splitlines())
    stated = {pair[1].lower(): pair[2].strip(' \t"') for pair in pairs if pair}

    def number(key: str) -> float | None:
        if not (written := stated.get(key.lower())):
            return None
        if not re.fullmatch(r"\d{1,9}([.,]\d*)?", written):
            raise PacerError(f"{file}: {key}={written[:40]} is not a number")
        return float(written.replace(",", "."))

    width, height, length = (int(number(key) or 0) for key in ("imWidth", "imHeight", "seqLength"))
    return _Info(stated.get("name"), (width, height) if width and height else None, number("frameRate"), length or None)


def _annotation(
    files: Files, file: PurePosixPath, name: str, info: _Info, hints: Hints, video_file: Path | None, notes: list[str]
) -> Annotation:
    table = _in_order(read_table(files.text(file)), notes)
    _check(table)
    frames = table.values[:, Column.FRAME]
    stated = replace(hints, size_wh=hints.size_wh or info.size_wh, fps=hints.fps or info.fps)
    video = stated.video(video_file, info.frame_count or int(frames.max(initial=1)))
    other = None if video_file or info.frame_count else hints.known_video(name)
    check_within(table, (other or video).frame_count)
    if info.frame_count not in (None, video.frame_count):
        notes.append(f"{SEQINFO} states {info.frame_count} frames, and the video has {video.frame_count}")
    if not len(frames):
        notes.append("it has no boxes")
        return Annotation(name, video)

    xywh = table.values[:, BOX] - ORIGIN_XYWH
    if video_file and info.size_wh not in (None, video.size_wh):
        xywh *= _scale(info.size_wh or video.size_wh, video.size_wh, notes)
    labels = file.with_name(LABELS)
    names = [line.strip() for line in files.text(labels).splitlines()] if files.has(labels) else []
    return Annotation(name, video, _tracks(table, xywh, _readings(table.values, notes), list(filter(None, names))))


def _scale(stated_wh: tuple[int, int], actual_wh: tuple[int, int], notes: list[str]) -> Floats:
    sizes = "its boxes are for a picture of {}x{}, and the video has {}x{}".format(*stated_wh, *actual_wh)
    scale = np.divide(actual_wh, stated_wh)
    if abs(scale[0] / scale[1] - 1) > 0.02:
        raise PacerError(sizes)
    notes.append(f"{sizes}, so they are scaled")
    return np.tile(scale, 2)


def _in_order(table: Table, notes: list[str]) -> Table:
    """The columns in MOT's order, where a header names them in another."""
    if not len(table.values):
        return replace(table, values=np.empty((0, len(Column))))
    # A data frame's index has no heading.
    first = table.values.shape[1] - len(table.header)
    if first not in (0, 1):
        return table
    check_header(table)
    header = {heading: place for place, heading in enumerate(table.headings, first)}
    # The longest fits best: beside bb_left, x is a world coordinate.
    found = [max(filter(re.compile(heading).fullmatch, header), key=len, default=None) for heading in _HEADINGS]
    places = [None if name is None else header[name] for name in found]
    in_order = places[: BOX.stop] == list(range(BOX.stop)) and not any(found[Column.CLASS :])
    if in_order or None in places[: BOX.stop]:
        return table
    if unread := [name for name in header if name not in found]:
        notes.append(f"the columns {', '.join(unread)} are left out")
    absent = np.full(len(table.values), float(ABSENT))
    return replace(table, values=np.stack([absent if at is None else table.values[:, at] for at in places], axis=1))


def _check(table: Table) -> None:
    if (count := table.values.shape[1]) not in range(BOX.stop, len(Column) + 2):
        raise PacerError(
            f"line {table.lines[0]}: it has {count} columns, and MOT has 6 to 10, starting frame,id,x,y,w,h"
        )
    check_rows(table)


def _readings(values: Floats, notes: list[str]) -> dict[Reading, Floats]:
    """What the columns after the box hold, which only their number and their values tell."""
    readings = {}
    if values.shape[1] > Column.CONFIDENCE:
        column = values[:, Column.CONFIDENCE]
        readings[Reading.FLAG if np.isin(column, (0, 1)).all() else Reading.CONFIDENCE] = column
    rest = values[:, Column.CLASS :]
    if (rest[:, :1] % 1 != 0).any() or (rest[:, 2:] != ABSENT).any():
        notes.append("its world coordinates (columns 8 to 10) are left out")
        return readings
    for reading, column in zip((Reading.CLASS, Reading.VISIBILITY), rest.T, strict=False):
        if (column != ABSENT).any():
            readings[reading] = column
    return readings


def _tracks(table: Table, xywh: Floats, readings: dict[Reading, Floats], labels: list[str]) -> tuple[Track, ...]:
    order, runs = pieces(table)
    frames = table.values[order, Column.FRAME].astype(np.int64) - 1
    ids, xywh = table.values[order, Column.ID], xywh[order]
    readings = {reading: values[order] for reading, values in readings.items()}
    confidences = readings.get(Reading.CONFIDENCE)
    if confidences is not None and not 0 <= confidences.min() <= confidences.max() <= 1:
        confidences = None

    def track(rows: slice) -> Track:
        number = int(ids[rows.start])
        kind = int(readings[Reading.CLASS][rows.start]) if Reading.CLASS in readings else ABSENT
        kind = PEDESTRIAN if kind == ABSENT else kind
        return Track(
            id=f"line{table.lines[order[rows.start]]}" if number == ABSENT else f"id{number}",
            keyframes=Keyframes.on_frames(frames[rows], xywh[rows]),
            label=labels[kind - 1] if 1 <= kind <= len(labels) else class_name(kind),
            who=None if number == ABSENT else target_name(number),
            score=None if confidences is None else float(confidences[rows].mean()),
            readings={reading: Steps.of(frames[rows], values[rows]) for reading, values in readings.items()},
        )

    return tuple(map(track, runs))
