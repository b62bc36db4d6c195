"""VisDrone-MOT truth and results -> Annotation."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from importers.boxes import check_header, check_no_corners, check_rows, check_within, pieces
from importers.files import open_files
from importers.sources import Hints, Read, Source, blaming, video_in
from importers.tables import Table, read_table
from label_configs.layouts.mot import ABSENT, BOX, Column
from label_configs.layouts.visdrone import (
    CATEGORIES,
    CATEGORY,
    COLUMNS,
    FOLDER,
    OCCLUSION,
    SCORE,
    TRUNCATION,
    VISIBILITIES,
)
from tracks.annotation import Annotation
from tracks.errors import PacerError
from tracks.names import target_name
from tracks.track import Keyframes, Reading, Steps, Track


def read(path: Path, hints: Hints) -> Read:
    """One file, or all the sequences of a folder or a zip."""
    result = Read()
    with open_files(path, (".txt",)) as files:
        listed = [file for file in files.listed if file.parent.name.lower() == FOLDER] or files.listed
        if not listed:
            raise PacerError(f"{path} holds no .txt file")
        sequences = hints.sequences(
            [file.stem for file in listed], lambda place: video_in(Path(listed[place].parent), listed[place].stem)
        )
        for file, (name, video_file) in zip(listed, sequences, strict=True):
            with blaming(str(file)):
                table = _table(files.text(file))
                first = int(table.values[:, Column.FRAME].all())
                video = hints.video(video_file, check_rows(table, first))
                check_within(table, video.frame_count, first=first)
                check_no_corners(table, table.values[:, BOX], table.values[:, Column.ID], video.size_wh)
                result.sources.append(Source(Annotation(name, video, _tracks(table, first)), video_file=video_file))
            if not first:
                result.notes.append(f"{name}: its frames are taken to count from 0")
    return result


def _table(text: str) -> Table:
    table = read_table(text, COLUMNS)
    if not len(table.values):
        return replace(table, values=np.empty((0, len(COLUMNS))))
    if (count := table.values.shape[1]) != len(COLUMNS):
        raise PacerError(f"line {table.lines[0]}: it has {count} columns, and VisDrone-MOT has {len(COLUMNS)}")
    check_header(table)
    table = table.in_order(COLUMNS)
    for column, lowest, highest in (
        (CATEGORY, 0, len(CATEGORIES) - 1),
        (TRUNCATION, ABSENT, 2),
        (OCCLUSION, ABSENT, 2),
    ):
        known = np.isin(table.values[:, column], range(lowest, highest + 1))
        table.refuse(~known, column, f"{COLUMNS[column]} {{}} is not a whole number from {lowest} to {highest}")
    return table


def _tracks(table: Table, first_frame: int) -> tuple[Track, ...]:
    """A target that changes its category, as a pedestrian who sits down does, is a track for each."""
    order, runs = pieces(table, cut_at=CATEGORY)
    values = table.values[order]
    frames = values[:, Column.FRAME].astype(np.int64) - first_frame
    readings = {Reading.FLAG if np.isin(values[:, SCORE], (0, 1)).all() else Reading.CONFIDENCE: values[:, SCORE]}
    if (values[:, TRUNCATION:] != ABSENT).any():
        readings[Reading.TRUNCATION] = values[:, TRUNCATION]
        readings[Reading.VISIBILITY] = np.take(VISIBILITIES, values[:, OCCLUSION].astype(int), mode="clip")

    def track(rows: slice) -> Track:
        number = int(values[rows.start, Column.ID])
        return Track(
            id=f"line{table.lines[order[rows.start]]}",
            keyframes=Keyframes.on_frames(frames[rows], values[rows, BOX]),
            label=CATEGORIES[int(values[rows.start, CATEGORY])],
            who=None if number == ABSENT else target_name(number),
            readings={reading: Steps.of(frames[rows], column[rows]) for reading, column in readings.items()},
        )

    return tuple(map(track, runs))
