"""Tables whose rows start with a frame, an id and a box, as those of MOT, VisDrone and ViTBAT do."""

import re

import numpy as np

from importers.tables import Table
from tracks.arrays import Ints
from tracks.errors import PacerError
from tracks.limits import MAX_FRAMES, MAX_TRACKS
from tracks.mot import ABSENT, Column

_OTHER_BOXES = re.compile("(bb|bbox)?(x2|xmax|right|cx|xc|xcent(er|re)|cent(er|re)x)")


def check_header(table: Table) -> None:
    if other := next(filter(_OTHER_BOXES.fullmatch, table.headings), None):
        raise PacerError(f"it has a column {other}, and its boxes must be left, top, width and height")


def check_frames(table: Table, column: int = Column.FRAME) -> int:
    """Returns the last frame."""
    frames = table.values[:, column]
    table.refuse((frames < 1) | (frames % 1 != 0), column, "frame {} is not a whole number from 1")
    table.refuse(frames > MAX_FRAMES, column, f"frame {{}} is past the limit of {MAX_FRAMES:,}")
    return int(frames.max(initial=1))


def check_within(table: Table, frame_count: int, column: int = Column.FRAME) -> None:
    table.refuse(table.values[:, column] > frame_count, column, f"frame {{}} is past the last, {frame_count}")


def check_sides(table: Table, width_column: int = Column.WIDTH) -> None:
    for column, side in enumerate(("width", "height"), width_column):
        table.refuse(table.values[:, column] < 0, column, f"the {side} {{}} is negative")


def check_rows(table: Table) -> int:
    """Of a table in which id -1 marks a detection. Returns the last frame."""
    last, ids = check_frames(table), table.values[:, Column.ID]
    table.refuse((ids < ABSENT) | (ids % 1 != 0), Column.ID, "id {} is neither a whole number from 0, nor -1")
    check_sides(table)
    return last


def pieces(table: Table, cut_at: int | None = None) -> tuple[Ints, list[slice]]:
    """The rows in order of id and frame, and each track's among those.

    A detection is a track of its own, and a change in the column `cut_at` starts another track of the same id.
    """
    order = np.lexsort((table.values[:, Column.FRAME], table.values[:, Column.ID]))
    frames, ids = table.values[order, Column.FRAME], table.values[order, Column.ID]
    goes_on = (ids[1:] == ids[:-1]) & (ids[1:] != ABSENT)
    if len(twice := np.flatnonzero(goes_on & (frames[1:] == frames[:-1]))):
        row = twice[order[twice + 1].argmin()]
        first, second = table.lines[order[row : row + 2]]
        raise PacerError(f"line {second}: id {ids[row]:.0f} is on frame {frames[row]:.0f} twice; see also line {first}")
    if cut_at is not None:
        goes_on &= np.diff(table.values[order, cut_at]) == 0
    starts = np.flatnonzero(np.append(True, ~goes_on))[: len(order)].tolist()
    if len(starts) > MAX_TRACKS:
        raise PacerError(f"it has {len(starts):,} tracks or detections, and the limit is {MAX_TRACKS:,}")
    return order, list(map(slice, starts, [*starts[1:], len(order)]))
