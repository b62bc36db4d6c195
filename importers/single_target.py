"""OTB and VOT files, with a line for each frame of one target -> Annotation."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

import numpy as np

from importers.boxes import check_header, check_sides
from importers.files import open_files
from importers.sources import Hints, Read, Source, blaming, video_in
from importers.tables import Table, read_table
from tracks.annotation import Annotation
from tracks.arrays import Floats
from tracks.errors import PacerError
from tracks.names import target_name
from tracks.single_target import Layout
from tracks.track import Keyframes, Track

TRUTH = re.compile(r"ground_?truth(?:_rect)?(?:[._](\d{1,15}))?", re.IGNORECASE)
_SQUARE_ENOUGH = 0.5
"""Pixels by which a corner may miss that of a true rectangle."""


def read(layout: Layout, path: Path, hints: Hints) -> Read:
    """One file, or the truth files of a folder or a zip; failing those, each of its files is a sequence."""
    result = Read()
    with open_files(path, (".txt",)) as files:
        sets: dict[PurePosixPath, dict[int, PurePosixPath]] = defaultdict(dict)
        for file in files.listed:
            named = TRUTH.fullmatch(file.stem)
            if named and (first := sets[file.parent].setdefault(int(named[1] or 1), file)) != file:
                raise PacerError(f"{first} and {file.name} are the same target; give the path of one")
        homes = list(sets)
        if not (sets := sets or {file.with_suffix(""): {1: file} for file in files.listed}):
            raise PacerError(f"{path} holds no {layout.stem}.txt")
        names = [home.name.removesuffix(".zip") for home in sets]
        sequences = hints.sequences(names, lambda place: video_in(Path(homes[place]), None) if homes else None)
        for targets, (name, video_file) in zip(sets.values(), sequences, strict=True):
            tables = {}
            for file in targets.values():
                with blaming(str(file)):
                    tables[file] = table_of(files.text(file))
            with blaming(str(file)):
                video = hints.video(video_file, max(1, *(len(table.values) for table in tables.values())))
            tracks = []
            for number, file in targets.items():
                with blaming(str(file)):
                    _check_length(tables[file], video.frame_count)
                    if keyframes := _keyframes(tables[file], layout):
                        tracks.append(Track(f"id{number}", keyframes, who=target_name(number)))
                if (count := len(tables[file].values)) < video.frame_count:
                    result.notes.append(f"{name}: {file.name} is taken for frames 1 to {count} of {video.frame_count}")
            result.sources.append(Source(Annotation(name, video, tuple(tracks)), video_file=video_file))
    return result


def table_of(text: str) -> Table:
    """A frame without a box gets a row of zeros. Files mark one with NaNs or, in VOT's results, with a lone code."""
    text = re.sub(r"(?i)\bnan\b", "0", text)
    if row := re.search(r'(?m)^[ \t"]*-?[\d.]+(?:[ \t,;|"]+-?[\d.]+){3,}[ \t"]*(?=[,;\r]*$)', text):
        zeros = re.sub(r"\d", "0", row[0])
        text = re.sub(r'(?m)^[ \t"]*[012][ \t,;"]*(?=\r|$)', zeros, text)
    table = read_table(text)
    if len(table.values) and (count := table.values.shape[1]) not in (4, 8):
        raise PacerError(f"line {table.lines[0]}: it has {count} columns, and a box has 4, or 8 as corners")
    return table


def _check_length(table: Table, frame_count: int) -> None:
    if len(table.values) > frame_count:
        raise PacerError(f"line {table.lines[frame_count]}: frame {frame_count + 1} is past the last, {frame_count}")
    gaps = table.lines[:-1][np.diff(table.lines) > 1]
    if len(gaps) and table.lines[-1] - table.lines[0] + 1 == frame_count:
        raise PacerError(f"line {gaps[0] + 1}: an empty row seems to stand for a frame; write 0,0,0,0 or NaNs there")


def _keyframes(table: Table, layout: Layout) -> Keyframes | None:
    if table.values.shape[1] == 8:
        xywh, rotation = _from_corners(table.values.reshape(-1, 4, 2))
    elif len(table.values):
        check_header(table)
        table = table.in_order(("x", "y", "width", "height")).in_order(("x", "y", "w", "h"))
        xywh, rotation = np.where((table.values == -1).all(axis=1, keepdims=True), 0, table.values), None
        check_sides(Table(xywh, table.lines, []), 2)
    else:
        return None
    if not len(frames := np.flatnonzero(xywh[:, 2:].any(axis=1))):
        return None
    xywh = xywh[frames] - (layout.origin, layout.origin, 0, 0)
    return Keyframes.on_frames(frames, xywh, None if rotation is None else rotation[frames])


def _from_corners(corners_xy: Floats) -> tuple[Floats, Floats]:
    """(N, 4) xywh and (N,) degrees, within 45 of upright. A figure that is no rectangle gets the upright box."""
    points = corners_xy[..., 0] + 1j * corners_xy[..., 1]
    sides = np.roll(points, -1, axis=1) - points
    longest = np.take_along_axis(sides, np.abs(sides).argmax(axis=1)[:, None], axis=1)[:, 0]
    degrees = (np.angle(longest, deg=True) + 45) % 90 - 45

    def levelled(turn: Floats) -> Floats:
        level = points * np.exp(-1j * np.radians(turn))[:, None]
        return np.stack([level.real, level.imag], axis=-1)

    level = levelled(degrees)
    off = np.minimum(level - level.min(axis=1, keepdims=True), level.max(axis=1, keepdims=True) - level)
    degrees = np.where(off.max(axis=(1, 2)) <= _SQUARE_ENOUGH, degrees, 0)
    level = levelled(degrees)
    corner = (level.min(axis=1) @ np.array([1, 1j])) * np.exp(1j * np.radians(degrees))
    return np.column_stack([corner.real, corner.imag, np.ptp(level, axis=1)]), degrees
