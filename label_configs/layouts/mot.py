"""The MOTChallenge layout, declared once for reader and writer."""

from enum import IntEnum


class Column(IntEnum):
    FRAME = 0
    ID = 1
    LEFT = 2
    TOP = 3
    WIDTH = 4
    HEIGHT = 5
    CONFIDENCE = 6
    """In truth it is a flag: 0 keeps a box out of the evaluation."""
    CLASS = 7
    """MOT15 and results have world coordinates from here on."""
    VISIBILITY = 8


BOX = slice(Column.LEFT, Column.HEIGHT + 1)
ORIGIN_XYWH = (1, 1, 0, 0)
"""Pixels count from 1, as frames do."""
ABSENT = -1
"""The id of a detection, and any other value that a row does not give."""

PEDESTRIAN, DISTRACTOR = 1, 8
CLASS_NAMES = (
    "Person",
    "Person on vehicle",
    "Car",
    "Bicycle",
    "Motorbike",
    "Non-motorized vehicle",
    "Static person",
    "Distractor",
    "Occluder",
    "Occluder on the ground",
    "Occluder full",
    "Reflection",
    "Crowd",
)
"""Of classes 1 to 13, the only ones that TrackEval accepts."""

SEQINFO = "seqinfo.ini"
SEQMAP = "seqmap.txt"
IDENTITIES = "identities.csv"
"""Pacer's addition: who each id is."""
LABELS = "labels.txt"
"""Beside gt.txt, as CVAT has it: line n names class n."""


def class_name(number: int) -> str:
    return CLASS_NAMES[number - 1] if 1 <= number <= len(CLASS_NAMES) else f"Class {number}"
