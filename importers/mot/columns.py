"""What the columns of a MOT-like table mean. A header settles it; without one, their number and values must."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from importers.boxes import corner_signs
from importers.tables import Table
from label_configs.layouts.mot import ABSENT, BOX, ORIGIN_XYWH, Column
from tracks.arrays import Floats
from tracks.errors import PacerError
from tracks.track import Reading

UAVDT_SUFFIX = "_gt_whole"
_UAVDT_CATEGORIES = ("Car", "Truck", "Bus")
_UAVDT_VISIBILITIES = (1.0, 0.15, 0.5, 0.85)
"""For occlusion 1 (none), 2 (large), 3 (medium) and 4 (small)."""

_BB = "(bb|bbox|box)?"
_HEADINGS = {
    "frame": "frame(id|idx|index|number|num|no)?",
    "id": "(track|tracker|tracking|object|obj|target)?id",
    "left": f"{_BB}(left|x|x1|xmin|xtl)",
    "top": f"{_BB}(top|y|y1|ymin|ytl)",
    "width": f"{_BB}w(idth)?",
    "height": f"{_BB}h(eight)?",
    "confidence": "conf(idence)?|score|flag|notignored",
    "class": "(coco|mot|object)?(class|cls|category|label)(id)?",
    "visibility": "vis(ibility)?",
    "right": f"{_BB}(right|x2|xmax|xbr)",
    "bottom": f"{_BB}(bottom|y2|ymax|ybr)",
    "cx": f"{_BB}(cx|xc|xcent(er|re)|cent(er|re)x)",
    "cy": f"{_BB}(cy|yc|ycent(er|re)|cent(er|re)y)",
}
"""What people call each column, without punctuation. The first nine are in MOT's order."""
_MOT_PLACES = set(zip(_HEADINGS, Column, strict=False))
_SIZES = ("left", "top", "width", "height")
_CENTRES = ("cx", "cy", "width", "height")
_CORNERS = ("left", "top", "right", "bottom")


@dataclass(frozen=True)
class Boxes:
    """A table in MOT's terms. Each array has a value for each row."""

    table: Table
    """Starts with frame, id, left, top, width and height; pixels count from 1."""
    readings: dict[Reading, Floats] = field(default_factory=dict)
    labels: Sequence[str] = ()
    """Where the file itself tells them."""
    class_heading: str = ""
    from_zero: bool = False
    """Whether frames count from 0."""


def header_line(table: Table, *headings: str) -> str:
    """A header that a message can propose for this table: these columns after frame and id, and no others."""
    return ",".join(["frame", "id", *headings, *["unused"] * table.values.shape[1]][: table.values.shape[1]])


def read_columns(table: Table, stem: str, notes: list[str]) -> Boxes:
    """`stem` is the file's name without its suffix."""
    if not len(table.values):
        return Boxes(replace(table, values=np.empty((0, len(Column)))))
    boxes = _by_header(table, notes) or _by_position(replace(table, header=[]), stem, notes)
    xywh = boxes.table.values[:, BOX]
    if len(xywh) > 1 and ((xywh > 0) & (xywh <= 1)).all():
        raise PacerError("its boxes seem to be shares of the picture; multiply them by its width and height")
    return replace(boxes, from_zero=boxes.from_zero or not boxes.table.values[:, Column.FRAME].all())


def _by_header(table: Table, notes: list[str]) -> Boxes | None:
    # A data frame's index has no heading.
    if (first := table.values.shape[1] - len(table.header)) not in (0, 1):
        return None
    by_heading = dict(zip(table.headings, table.values.T[first:], strict=True))
    # The longest fits best: beside bb_left, x is a world coordinate.
    headings = {
        role: max(fitting, key=len)
        for role, pattern in _HEADINGS.items()
        if (fitting := [heading for heading in by_heading if re.fullmatch(pattern, heading)])
    }
    columns = {role: by_heading[heading] for role, heading in headings.items()}
    form = next((form for form in (_CENTRES, _SIZES, _CORNERS) if columns.keys() >= {*form}), None)
    if form is None or not columns.keys() >= {"frame", "id"}:
        # A title, or a header in other words, leaves the columns in MOT's order unless it contradicts that.
        if {(role, table.headings.index(heading)) for role, heading in headings.items()} <= _MOT_PLACES:
            return None
        lacking = next(role for role in ("frame", "id", *_SIZES) if role not in columns)
        raise PacerError(f"its header has no column {lacking}; it needs frame, id, and {', '.join(_SIZES)} or corners")
    box = np.column_stack([columns[role] for role in form])
    values = np.column_stack([columns["frame"], columns["id"], _mot_xywh(box, form)])
    readings = _score(columns["confidence"]) if "confidence" in columns else {}
    readings |= _given(columns.get("class"), columns.get("visibility"))
    if "visibility" in columns:
        column = list(by_heading).index(headings["visibility"]) + first
        table.refuse(columns["visibility"] > 1, column, "the visibility {} is no share from 0 to 1")
    if unread := [heading for heading in by_heading if heading not in (*headings.values(), "unused")]:
        notes.append(f"the columns {', '.join(unread)} are left out")
    # Programs that write corners and a frame's index, as with supervision's CSVSink, count from 0.
    from_zero = form is _CORNERS and headings["frame"] in ("frameindex", "frameidx")
    return Boxes(replace(table, values=values), readings, table.labels, headings.get("class", ""), from_zero)


def _mot_xywh(box: Floats, form: Sequence[str]) -> Floats:
    """(N, 4). Corners and centres come from detectors, whose pixels count from 0."""
    if form is _SIZES:
        return box
    start, end = box[:, :2], box[:, 2:]
    return np.hstack([start, end - start] if form is _CORNERS else [start - end / 2, end]) + ORIGIN_XYWH


def _by_position(table: Table, stem: str, notes: list[str]) -> Boxes:
    if (count := table.values.shape[1]) not in range(BOX.stop, len(Column) + 2):
        raise PacerError(
            f"line {table.lines[0]}: it has {count} columns, and MOT has 6 to 10, starting frame,id,x,y,w,h;"
            " a header can name others"
        )
    rest = table.values[:, BOX.stop :]
    if _holds_codes(rest, range(1, 4), range(1, 5), range(1, 4)) and (
        stem.lower().endswith(UAVDT_SUFFIX) or (rest[:, [0, 2]] > 1).any()
    ):
        notes.append("columns 7 to 9 are read as UAVDT's out-of-view, occlusion and category")
        out_of_view, occlusion, category = rest.astype(int).T - 1
        readings = {
            Reading.TRUNCATION: np.sign(out_of_view) * 1.0,
            Reading.VISIBILITY: np.take(_UAVDT_VISIBILITIES, occlusion),
        }
        return Boxes(table, readings, [_UAVDT_CATEGORIES[each] for each in category])
    if _holds_codes(rest, range(2), range(12), range(3), range(3)) and rest[:, 1].max() > 1:
        raise PacerError(
            "columns 8 to 10 look like VisDrone's category, truncation and occlusion; read it as visdrone, or put"
            f" a header like {header_line(table, *_SIZES, 'flag', 'class', 'visibility')} above its rows"
        )
    readings = _score(rest[:, 0]) if rest.size else {}
    if (rest[:, 1:2] % 1 != 0).any() or (rest[:, 3:] != ABSENT).any():
        notes.append("its world coordinates (columns 8 to 10) are left out")
        return Boxes(table, readings)
    if (rest[:, 2:3] > 1).any():
        notes.append("column 9 is left out, as a visibility is at most 1")
        rest = rest[:, :2]
    return Boxes(table, readings | _given(*rest.T[1:3]))


def _holds_codes(values: Floats, *codes: range) -> bool:
    return len(codes) == values.shape[1] and all(np.isin(*pair).all() for pair in zip(values.T, codes, strict=True))


def _score(column: Floats) -> dict[Reading, Floats]:
    return {Reading.FLAG if np.isin(column, (0, 1)).all() else Reading.CONFIDENCE: column}


def _given(classes: Floats | None = None, visibility: Floats | None = None) -> dict[Reading, Floats]:
    columns = {Reading.CLASS: classes, Reading.VISIBILITY: visibility}
    return {reading: column for reading, column in columns.items() if column is not None and (column != ABSENT).any()}


def with_sizes(boxes: Boxes, size_wh: tuple[int, int], notes: list[str]) -> Boxes:
    """With width and height in columns 5 and 6, where a table without a header has the far corner there."""
    table = boxes.table
    if table.header or not (signs := corner_signs(table.values[:, BOX], table.values[:, Column.ID], size_wh)):
        return boxes
    if len(signs) == 1:
        corners, sizes = (header_line(table, *form, "confidence", "class", "visibility") for form in (_CORNERS, _SIZES))
        raise PacerError(
            f"columns 5 and 6 may be the right and bottom corner: {signs[0]}. If so, put the line {corners} above"
            f" its rows; if not, {sizes}"
        )
    notes.append(f"columns 5 and 6 are read as the right and bottom corner: {' and '.join(signs)}")
    values = table.values.copy()
    values[:, BOX] = _mot_xywh(values[:, BOX], _CORNERS)
    return replace(boxes, table=replace(table, values=values))
