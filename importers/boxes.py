"""Tables whose rows start with a frame, an id and a box, as those of MOT, VisDrone and ViTBAT do."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from importers.tables import Table
from label_configs.layouts.mot import ABSENT, Column
from tracks.arrays import Floats, Ints
from tracks.errors import PacerError
from tracks.limits import MAX_FRAMES, MAX_TRACKS
from tracks.names import target_name
from tracks.track import Keyframes, Reading, StepFunction, Track

_OTHER_BOXES = re.compile("(bb|bbox)?(x2|xmax|right|cx|xc|xcent(er|re)|cent(er|re)x)")


@dataclass(frozen=True)
class Boxes:
    """A table in MOT's terms. Each array has a value for each row."""

    table: Table
    """Starts with frame, id, left, top, width and height. MOT's pixels count from 1."""
    readings: dict[Reading, Floats] = field(default_factory=dict)
    labels: Sequence[str] = ()
    """Where the file itself tells them."""
    class_heading: str = ""
    from_zero: bool = False
    """Whether frames count from 0."""

    @property
    def first_frame(self) -> int:
        return 0 if self.from_zero else 1


def check_header(table: Table) -> None:
    if other := next(filter(_OTHER_BOXES.fullmatch, table.headings), None):
        raise PacerError(f"it has a column {other}, and its boxes must be left, top, width and height")


def check_frames(table: Table, column: int = Column.FRAME, first: int = 1) -> int:
    """Returns how many frames there are from `first` to the last."""
    frames = table.values[:, column]
    table.refuse((frames == 0) & (first == 1), column, "frame {} is not a whole number from 1; add 1 to every frame")
    table.refuse((frames < first) | (frames % 1 != 0), column, f"frame {{}} is not a whole number from {first}")
    table.refuse(frames > MAX_FRAMES, column, f"frame {{}} is past the limit of {MAX_FRAMES:,}")
    return int(frames.max(initial=first)) - first + 1


def check_within(table: Table, frame_count: int, column: int = Column.FRAME, first: int = 1) -> None:
    last, why = first + frame_count - 1, "" if first else ", as its frames count from 0"
    table.refuse(table.values[:, column] > last, column, f"frame {{}} is past the last, {last}{why}")


def check_sides(table: Table, width_column: int = Column.WIDTH) -> None:
    for column, side in enumerate(("width", "height"), width_column):
        table.refuse(table.values[:, column] < 0, column, f"the {side} {{}} is negative")


def check_rows(table: Table, first_frame: int) -> int:
    """Of a table in which id -1 marks a detection. Returns how many frames it spans."""
    length, ids = check_frames(table, first=first_frame), table.values[:, Column.ID]
    table.refuse((ids < ABSENT) | (ids % 1 != 0), Column.ID, "id {} is neither a whole number from 0, nor -1")
    check_sides(table)
    return length


def share_inside(xywh: Floats, size_wh: tuple[int, int]) -> Floats:
    """(N,) of each box's area that is in the picture."""
    start, sides = xywh[:, :2], np.maximum(xywh[:, 2:], 1e-6)
    return ((np.clip(start + sides, 0, size_wh) - np.clip(start, 0, size_wh)) / sides).prod(axis=1)


def corner_signs(xywh: Floats, ids: Floats, size_wh: tuple[int, int]) -> list[str]:
    """Which of two signs show that (N, 4) boxes are really xyxy. Both together leave no doubt."""
    as_corners = np.hstack([xywh[:, :2], xywh[:, 2:] - xywh[:, :2]])
    if not len(xywh) or (as_corners[:, 2:] < 0).any():
        return []
    _, tracks, lengths = np.unique(ids, return_inverse=True, return_counts=True)

    def variance_within_tracks(sides: Floats) -> float:
        means = np.column_stack([np.bincount(tracks, side) / lengths for side in sides.T])
        return float(((sides - means[tracks])[lengths[tracks] > 2] ** 2).sum().round(6))

    signs = []
    if variance_within_tracks(as_corners[:, 2:]) < variance_within_tracks(xywh[:, 2:]) / 2:
        signs.append("they move with the left and top")
    if share_inside(as_corners, size_wh).mean() > 0.95 and share_inside(xywh, size_wh).mean() < 0.85:
        signs.append("as width and height they reach far out of the picture")
    return signs


def check_no_corners(table: Table, xywh: Floats, ids: Floats, size_wh: tuple[int, int]) -> None:
    """For formats that have no other box than left, top, width and height."""
    if not {"w", "width", "bboxwidth"} & {*table.headings} and len(signs := corner_signs(xywh, ids, size_wh)) > 1:
        raise PacerError(
            f"its sizes seem to be the right and bottom corner: {' and '.join(signs)}; subtract left and top"
        )


def track_runs(table: Table, cut_at: int | None = None) -> tuple[Ints, list[slice]]:
    """(rows,) the order that sorts the table by id and frame, and each track's slice of that order.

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


def score_column(column: Floats) -> dict[Reading, Floats]:
    """Ground truth has a flag of 0 or 1 where a tracker's results have a confidence."""
    return {Reading.FLAG if np.isin(column, (0, 1)).all() else Reading.CONFIDENCE: column}


def tracks_of(boxes: Boxes, xywh: Floats, cut_at: int | None = None) -> tuple[Track, ...]:
    """`xywh` is (rows, 4) in pixels from 0. See `track_runs` for `cut_at`."""
    table = boxes.table
    order, runs = track_runs(table, cut_at)
    frames = table.values[:, Column.FRAME].astype(np.int64) - boxes.first_frame
    confidences = boxes.readings.get(Reading.CONFIDENCE)
    if confidences is not None and not 0 <= confidences.min() <= confidences.max() <= 1:
        confidences = None

    def track(run: slice) -> Track:
        rows = order[run]
        number = int(table.values[rows[0], Column.ID])
        # The label goes with the first class number that is kept. Else it is the vote of a detector that may waver.
        voters = rows[:1] if Reading.CLASS in boxes.readings else rows
        return Track(
            id=f"line{table.lines[rows[0]]}" if number == ABSENT or cut_at else f"id{number}",
            keyframes=Keyframes.on_frames(frames[rows], xywh[rows]),
            label=Counter(boxes.labels[row] for row in voters.tolist()).most_common(1)[0][0] or None,
            who=None if number == ABSENT else target_name(number),
            score=None if confidences is None else float(confidences[rows].mean()),
            readings={
                reading: StepFunction.of(frames[rows], values[rows]) for reading, values in boxes.readings.items()
            },
        )

    return tuple(map(track, runs))
