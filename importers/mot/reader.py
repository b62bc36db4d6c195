"""MOTChallenge truth, results and detections -> Annotation."""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from importers.boxes import Boxes, check_rows, check_within, share_inside, tracks_of
from importers.files import Files, open_files
from importers.mot.columns import CLASSES, UAVDT_SUFFIX, read_columns, with_labels, with_sizes
from importers.sources import Hints, Read, parsing, video_in
from importers.tables import read_table
from label_configs.layouts.mot import BOX, IDENTITIES, LABELS, ORIGIN_XYWH, SEQINFO
from tracks.annotation import Annotation
from tracks.arrays import Floats
from tracks.errors import PacerError


@dataclass(frozen=True)
class SeqInfo:
    name: str | None = None
    size_wh: tuple[int, int] | None = None
    fps: float | None = None
    frame_count: int | None = None


def read_seqinfo(text: str) -> SeqInfo:
    pairs = (re.match(r"\s*(\w+)\s*[=:](.*)", re.split(r"\s[#;]", line)[0]) for line in text.splitlines())
    stated = {pair[1].lower(): pair[2].strip(' \t"') for pair in pairs if pair}

    def number(key: str) -> float | None:
        if not (written := stated.get(key.lower())):
            return None
        if not re.fullmatch(r"\d{1,9}([.,]\d*)?", written):
            raise PacerError(f"{key}={written[:40]} is not a number")
        return float(written.replace(",", "."))

    width, height, length = (int(number(key) or 0) for key in ("imWidth", "imHeight", "seqLength"))
    size_wh = (width, height) if width and height else None
    # CVAT takes only a whole frameRate, so Pacer writes the exact one beside it.
    return SeqInfo(stated.get("name"), size_wh, number("exactFrameRate") or number("frameRate"), length or None)


_ROLES = ("gt", "det")
"""Names of files and their folders. Any other file is a tracker's results."""
_LEAST_HEADER = ("frame", "id", "left", "top", "width", "height")
"""A file that ends with these headings has no boxes."""


def read(path: Path, hints: Hints) -> Read:
    """One file, or all the sequences of a folder or a zip."""
    result = Read()
    with open_files(path, (".txt", ".csv", ".ini")) as files:
        tables = _tables(files, path, result.notes)
        infos = [_seqinfo(files, table) for table in tables]
        names = [info.name or _name(table) for table, info in zip(tables, infos, strict=True)]
        sequences = hints.sequences(names, lambda place: _video_beside(tables[place]))
        notes: dict[PurePosixPath, list[str]] = {table: [] for table in tables}
        boxes = {}
        for table in tables:
            with parsing(str(table)):
                unnamed = read_columns(read_table(files.text(table), _LEAST_HEADER), table.stem, notes[table])
                boxes[table] = with_labels(unnamed, partial(_list_beside, files, table), needed=not hints.numbers_only)
        # One tracker wrote a folder's files, though not each has a box on the first frame.
        from_zero = {table.parent for table in tables if boxes[table].from_zero}
        for table, info, (name, video_file) in zip(tables, infos, sequences, strict=True):
            with parsing(str(table)):
                own = replace(boxes.pop(table), from_zero=table.parent in from_zero)
                annotation = _annotation(own, name, info, hints, video_file, notes[table])
            result.add(annotation, video_file, notes[table])
    return result


def _tables(files: Files, path: Path, notes: list[str]) -> list[PurePosixPath]:
    """The truth files if there are any, else the detections, else the results."""
    if files.listed == [PurePosixPath(path.resolve().as_posix())]:
        return files.listed
    tables = [
        file
        for file in files.listed
        if not file.name.lower().endswith((".ini", LABELS, CLASSES, IDENTITIES, "readme.txt"))
        and not any(part.lower().startswith("seqmap") for part in file.parts[-2:])
    ]
    if not tables:
        raise PacerError(f"{path} holds no gt.txt, det.txt or results file")
    by_role = [[file for file in tables if file.stem.lower() == role] for role in _ROLES]
    chosen = next(filter(None, [*by_role, [file for file in tables if file.stem.endswith(UAVDT_SUFFIX)], tables]))
    if others := sorted({file.name for file in set(tables) - set(chosen)}):
        notes.append(f"only {chosen[0].name} is read; to import {', '.join(others[:5])}, give that file's path")
    return chosen


def _sequence_folder(table: PurePosixPath) -> PurePosixPath:
    """The sequence's folder."""
    return table.parent.parent if table.parent.name.lower() in _ROLES else table.parent


def _name(table: PurePosixPath) -> str:
    return _sequence_folder(table).name.removesuffix(".zip") if table.stem.lower() in _ROLES else table.stem


def _video_beside(table: PurePosixPath) -> Path | None:
    """A video named after the sequence or, in a folder of the sequence's own, the only one."""
    return video_in(
        Path(_sequence_folder(table)), None if Path(_sequence_folder(table), SEQINFO).exists() else _name(table)
    )


def _seqinfo(files: Files, table: PurePosixPath) -> SeqInfo:
    file = next(filter(files.has, (table.with_suffix("") / SEQINFO, _sequence_folder(table) / SEQINFO)), None)
    with parsing(str(file)):
        return read_seqinfo(files.text(file)) if file else SeqInfo()


def _list_beside(files: Files, table: PurePosixPath, name: str) -> list[str]:
    text = files.text(file) if files.has(file := table.with_name(name)) else ""
    if "\N{REPLACEMENT CHARACTER}" in text:
        raise PacerError(f"{name} beside it is not UTF-8 text; save it as that")
    return [line.strip() for line in text.splitlines() if line.strip()]


def _annotation(
    boxes: Boxes, name: str, info: SeqInfo, hints: Hints, video_file: Path | None, notes: list[str]
) -> Annotation:
    length = check_rows(boxes.table, boxes.first_frame)
    stated = replace(hints, size_wh=hints.size_wh or info.size_wh, fps=hints.fps or info.fps)
    video = stated.video(video_file, info.frame_count or length)
    other = None if video_file or info.frame_count else hints.known_video(name)
    check_within(boxes.table, (other or video).frame_count, first=boxes.first_frame)
    if info.frame_count not in (None, video.frame_count):
        notes.append(f"{SEQINFO} states {info.frame_count} frames, and the video has {video.frame_count}")
    if not len(boxes.table.values):
        notes.append("it has no boxes")
        return Annotation(name, video)
    if boxes.from_zero:
        notes.append("its frames are taken to count from 0")

    boxes = with_sizes(boxes, info.size_wh or (other or video).size_wh, notes)
    xywh = boxes.table.values[:, BOX] - ORIGIN_XYWH
    if video_file and info.size_wh and info.size_wh != video.size_wh:
        xywh *= _scale(info.size_wh, video.size_wh, notes)
    if not hints.numbers_only and (share_inside(xywh, video.size_wh) == 0).mean() > 0.1:
        notes.append("many boxes lie outside the picture of {}x{}; check its size".format(*video.size_wh))
    return Annotation(name, video, tracks_of(boxes, xywh))


def _scale(stated_wh: tuple[int, int], actual_wh: tuple[int, int], notes: list[str]) -> Floats:
    """(4,) factors for xywh, where the video is a resized copy."""
    sizes = "its boxes are for a picture of {}x{}, and the video has {}x{}".format(*stated_wh, *actual_wh)
    scale = np.divide(actual_wh, stated_wh)
    if abs(scale[0] / scale[1] - 1) > 0.02:
        raise PacerError(sizes)
    notes.append(f"{sizes}, so they are scaled")
    return np.tile(scale, 2)
