"""VisDrone-MOT truth and results -> Annotation."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from importers.boxes import (
    Boxes,
    check_header,
    check_no_corners,
    check_rows,
    check_within,
    score_column,
    tracks_of,
)
from importers.files import open_files
from importers.sources import Hints, Read, parsing, video_in
from importers.tables import read_table
from label_configs.layouts import visdrone as layout
from label_configs.layouts.mot import ABSENT, BOX, Column
from tracks.annotation import Annotation
from tracks.errors import PacerError
from tracks.track import Reading


def read(path: Path, hints: Hints) -> Read:
    """One file, or all the sequences of a folder or a zip."""
    result = Read()
    with open_files(path, (".txt",)) as files:
        listed = [file for file in files.listed if file.parent.name.lower() == layout.FOLDER] or files.listed
        if not listed:
            raise PacerError(f"{path} holds no .txt file")
        sequences = hints.sequences(
            [file.stem for file in listed], lambda place: video_in(Path(listed[place].parent), listed[place].stem)
        )
        for file, (name, video_file) in zip(listed, sequences, strict=True):
            with parsing(str(file)):
                boxes = _boxes(files.text(file))
                table, first = boxes.table, boxes.first_frame
                video = hints.video(video_file, check_rows(table, first))
                check_within(table, video.frame_count, first=first)
                check_no_corners(table, table.values[:, BOX], table.values[:, Column.ID], video.size_wh)
                # A target that changes its category, as a pedestrian who sits down does, is a track for each.
                annotation = Annotation(name, video, tracks_of(boxes, table.values[:, BOX], cut_at=layout.CATEGORY))
            result.add(annotation, video_file, ["its frames are taken to count from 0"] * boxes.from_zero)
    return result


def _boxes(text: str) -> Boxes:
    table = read_table(text, layout.COLUMNS)
    if not len(table.values):
        return Boxes(replace(table, values=np.empty((0, len(layout.COLUMNS)))))
    if (count := table.values.shape[1]) != (expected := len(layout.COLUMNS)):
        raise PacerError(f"line {table.lines[0]}: it has {count} columns, and VisDrone-MOT has {expected}")
    check_header(table)
    table = table.in_order(layout.COLUMNS)
    for column, lowest in ((layout.CATEGORY, 0), (layout.TRUNCATION, ABSENT), (layout.OCCLUSION, ABSENT)):
        name, highest = layout.COLUMNS[column], len(layout.CATEGORIES) - 1 if column == layout.CATEGORY else 2
        known = np.isin(table.values[:, column], range(lowest, highest + 1))
        table.refuse(~known, column, f"{name} {{}} is not a whole number from {lowest} to {highest}")
    values = table.values
    readings = score_column(values[:, layout.SCORE])
    if (values[:, layout.TRUNCATION :] != ABSENT).any():
        readings[Reading.TRUNCATION] = values[:, layout.TRUNCATION]
        readings[Reading.VISIBILITY] = np.take(
            layout.VISIBILITIES, values[:, layout.OCCLUSION].astype(int), mode="clip"
        )
    labels = [layout.CATEGORIES[number] for number in values[:, layout.CATEGORY].astype(int).tolist()]
    return Boxes(table, readings, labels, from_zero=not values[:, Column.FRAME].all())
