"""OTB and VOT files, with a line for each frame of one target -> Annotation."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

import numpy as np

from importers.boxes import check_header, check_no_corners, check_sides
from importers.files import open_files
from importers.sources import Hints, Read, parsing, video_in
from importers.tables import Table, read_table
from label_configs.layouts.single_target import Layout
from tracks.annotation import Annotation
from tracks.arrays import Floats, Ints
from tracks.errors import PacerError
from tracks.names import target_name
from tracks.track import Keyframes, Track
from tracks.video import Video

TRUTH = re.compile(r"ground_?truth(?:_rect)?(?:[._](\d{1,15}))?", re.IGNORECASE)
_NAN_ROW = re.compile(r'(?<![^\r\n])(?:[ \t,;|"]*+nan)++[ \t,;|"]*+(?![^\r\n])', re.IGNORECASE)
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
            with parsing(str(next(iter(targets.values())))):
                known = hints.video(video_file, 1) if video_file else hints.known_video(name)
            tables, frames = {}, {}
            for file in targets.values():
                with parsing(str(file)):
                    tables[file] = table_of(text := files.text(file))
                    frames[file] = _frames(tables[file], text, known.frame_count if known else None)
            lengths = {file: int(own.max(initial=-1)) + 1 for file, own in frames.items()}
            with parsing(str(file)):
                video = known if known and video_file else hints.video(None, max(1, *lengths.values()))
            tracks, notes = [], []
            for number, file in targets.items():
                with parsing(str(file)):
                    if keyframes := _keyframes(tables[file], frames[file], layout, video):
                        tracks.append(Track(f"id{number}", keyframes, who=target_name(number)))
                if (count := lengths[file]) < video.frame_count:
                    notes.append(f"{file.name} is taken for frames 1 to {count} of {video.frame_count}")
            result.add(Annotation(name, video, tuple(tracks)), video_file, notes)
    return result


def table_of(text: str) -> Table:
    """A frame without a box gets a row of zeros. Files mark one with NaNs or, in VOT's results, with a lone code."""
    text = _NAN_ROW.sub(lambda row: row[0].lower().replace("nan", "0"), text)
    if row := re.search(r'(?m)^[ \t"]*-?[\d.]+(?:[ \t,;|"]+-?[\d.]+){3,}[ \t"]*(?=[,;\r]*$)', text):
        zeros = re.sub(r"\d", "0", row[0])
        text = re.sub(r'(?m)^[ \t"]*[012][ \t,;"]*(?=\r|$)', zeros, text)
    table = read_table(text)
    if len(table.values) and (count := table.values.shape[1]) not in (4, 8):
        raise PacerError(f"line {table.lines[0]}: it has {count} columns, and a box has 4, or 8 as corners")
    return table


def _frames(table: Table, text: str, frame_count: int | None) -> Ints:
    """(rows,) from 0. An empty row is either a frame without the target or mere spacing, and the video tells which."""
    packed = np.arange(len(table.values))
    if not len(packed) or len(packed) == frame_count:
        return packed
    empty = np.flatnonzero([not line.strip(' \t,;|"') for line in text.splitlines()]) + 1
    if np.count_nonzero(empty < table.lines[0]) < table.lines[0] - 1:  # Those around a title are spacing.
        empty = empty[empty > table.lines[0]]
    spread = packed + np.searchsorted(empty, table.lines)
    if frame_count and spread[-1] < frame_count <= len(packed) + len(empty):
        return spread
    double_spaced = len(packed) > 2 and (np.diff(spread) == 2).all()
    marks_absence = not table.values.any(axis=1).all()
    if spread[-1] > packed[-1] and not (double_spaced or marks_absence):
        raise PacerError(
            f"line {empty[0]}: an empty row may stand for a frame; if so write 0,0,0,0 or NaNs there, else delete it"
        )
    return packed


def _keyframes(table: Table, frames: Ints, layout: Layout, video: Video) -> Keyframes | None:
    if len(past := np.flatnonzero(frames >= video.frame_count)):
        raise PacerError(
            f"line {table.lines[past[0]]}: frame {frames[past[0]] + 1} is past the last, {video.frame_count}"
        )
    if table.values.shape[1] == 8:
        xywh, rotation = _from_corners(table.values.reshape(-1, 4, 2))
    elif len(table.values):
        check_header(table)
        table = table.in_order(("x", "y", "width", "height")).in_order(("x", "y", "w", "h"))
        xywh, rotation = np.where((table.values == -1).all(axis=1, keepdims=True), 0, table.values), None
        check_sides(Table(xywh, table.lines, []), 2)
    else:
        return None
    if not (shown := xywh[:, 2:].any(axis=1)).any():
        return None
    if rotation is None:
        check_no_corners(table, xywh[shown], np.zeros(shown.sum()), video.size_wh)
    xywh = xywh[shown] - (layout.origin, layout.origin, 0, 0)
    return Keyframes.on_frames(frames[shown], xywh, None if rotation is None else rotation[shown])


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
