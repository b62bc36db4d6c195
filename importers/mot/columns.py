"""What the columns and class numbers of a MOT-like table mean.

A header settles it. Without one, the number of columns and their values must.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from importers.boxes import Boxes, corner_signs, score_column
from importers.tables import Table
from label_configs.layouts.mot import ABSENT, BOX, CLASS_NAMES, LABELS, ORIGIN_XYWH, PEDESTRIAN, Column, class_name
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
    readings = score_column(columns["confidence"]) if "confidence" in columns else {}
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
    readings = score_column(rest[:, 0]) if rest.size else {}
    if (rest[:, 1:2] % 1 != 0).any() or (rest[:, 3:] != ABSENT).any():
        notes.append("its world coordinates (columns 8 to 10) are left out")
        return Boxes(table, readings)
    if (rest[:, 2:3] > 1).any():
        notes.append("column 9 is left out, as a visibility is at most 1")
        rest = rest[:, :2]
    return Boxes(table, readings | _given(*rest.T[1:3]))


def _holds_codes(values: Floats, *codes: range) -> bool:
    return len(codes) == values.shape[1] and all(np.isin(*pair).all() for pair in zip(values.T, codes, strict=True))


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


CLASSES = "classes.txt"
"""As YOLO tools have it: the first line names class 0."""
_COCO = (
    "Person,Bicycle,Car,Motorcycle,Airplane,Bus,Train,Truck,Boat,Traffic light,Fire hydrant,Stop sign,Parking meter,"
    "Bench,Bird,Cat,Dog,Horse,Sheep,Cow,Elephant,Bear,Zebra,Giraffe,Backpack,Umbrella,Handbag,Tie,Suitcase,Frisbee,"
    "Skis,Snowboard,Sports ball,Kite,Baseball bat,Baseball glove,Skateboard,Surfboard,Tennis racket,Bottle,Wine glass,"
    "Cup,Fork,Knife,Spoon,Bowl,Banana,Apple,Sandwich,Orange,Broccoli,Carrot,Hot dog,Pizza,Donut,Cake,Chair,Couch,"
    "Potted plant,Bed,Dining table,Toilet,TV,Laptop,Mouse,Remote,Keyboard,Cell phone,Microwave,Oven,Toaster,Sink,"
    "Refrigerator,Book,Clock,Vase,Scissors,Teddy bear,Hair drier,Toothbrush"
)


def with_labels(boxes: Boxes, list_beside: Callable[[str], list[str]], *, needed: bool) -> Boxes:
    """With a label for each row. `list_beside` gives the lines of a file beside the table, if there is one.

    Numbers that count from 0 are dropped, so that an export gives their labels MOT's numbers. Numbers of unknown
    meaning are refused if labels are `needed`.
    """
    others = dict(boxes.readings)
    others.pop(Reading.CLASS, None)
    if boxes.labels:
        return replace(boxes, readings=others)
    classes = boxes.readings.get(Reading.CLASS, np.full(len(boxes.table.values), ABSENT)).astype(np.int64)
    used = set(np.unique(classes).tolist()) - {ABSENT}
    from_one = list_beside(LABELS)
    from_zero = _COCO.split(",") if boxes.class_heading.startswith("coco") else [] if from_one else list_beside(CLASSES)
    if 0 in used and len(from_one) > max(used):
        from_zero = from_one

    if from_zero or used == {0}:  # Trackers of one class write 0 for it.
        names, boxes = dict(enumerate(from_zero or CLASS_NAMES[:1])), replace(boxes, readings=others)
    elif from_one or _has_mot_classes(boxes, used):
        names = {number: class_name(number) for number in used} | dict(enumerate(from_one, 1))
    elif needed:
        header = header_line(boxes.table, "left", "top", "width", "height", "confidence", "coco_class")
        way = "rename that column coco_class" if boxes.table.header else f"put the line {header} above its rows"
        raise PacerError(
            f"nothing tells what its classes ({', '.join(map(str, sorted(used)[:8]))}) are, and detectors do not number"
            f" them as MOT does. For COCO's classes, {way}; for MOT's, write mot_class there. For others, list their"
            f" names beside it, in {CLASSES} from class 0 or in {LABELS} from class 1"
        )
    else:
        names = {}
    names = {number: names.get(number, f"Class {number}") for number in used}
    names[ABSENT] = from_one[0] if from_one else class_name(PEDESTRIAN)
    return replace(boxes, labels=[names[number] for number in classes.tolist()])


def _has_mot_classes(boxes: Boxes, used: set[int]) -> bool:
    """MOT has classes only in truth, which has flags and at most nine columns, or a visibility."""
    if used <= {PEDESTRIAN} or boxes.class_heading.startswith("mot"):
        return True
    flagged = Reading.FLAG in boxes.readings and boxes.table.values.shape[1] <= len(Column)
    return 0 not in used and (flagged or Reading.VISIBILITY in boxes.readings)
