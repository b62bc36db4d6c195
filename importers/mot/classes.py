"""The labels that a MOT-like table's class numbers stand for."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from importers.mot.columns import Boxes, header_line
from label_configs.layouts.mot import ABSENT, CLASS_NAMES, LABELS, PEDESTRIAN, Column, class_name
from tracks.errors import PacerError
from tracks.track import Reading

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
