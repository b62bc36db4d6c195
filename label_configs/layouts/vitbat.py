"""ViTBAT's four matrices, declared once for reader and writer."""

from enum import StrEnum


class Matrix(StrEnum):
    """Each is the file `<sequence>_<value>.txt`."""

    STATES = "IndividualStates"
    BEHAVIOUR = "IndividualBehavior"
    GROUP_STATES = "GroupStates"
    GROUP_BEHAVIOUR = "GroupBehavior"


COLUMNS = {
    Matrix.STATES: ("k", "ID_i", "x", "y", "width", "height"),
    Matrix.BEHAVIOUR: ("k_start", "k_end", "ID_i", "L_i"),
    Matrix.GROUP_STATES: ("k", "ID_g", "ID_i", "x", "y", "width", "height"),
    Matrix.GROUP_BEHAVIOUR: ("k_start", "k_end", "ID_g", "L_g"),
}
"""In area form. States in point form have no width and height. Frames and pixels count from 1."""

NAMES = "Labels"
"""`<sequence>_Labels.csv` is Pacer's addition, as the matrices hold only numbers."""
NAMES_COLUMNS = ("kind", "number", "name")


class Named(StrEnum):
    """What a row of the names file names."""

    BEHAVIOUR = "individual"
    GROUP_BEHAVIOUR = "group"
    CLASS = "class"
    """Of the target with that id, as is the shape."""
    SHAPE = "shape"


def unnamed(kind: Named, number: int) -> str:
    """The label of a behaviour that no names file names. Targets and groups number theirs separately."""
    return f"{'Behaviour' if kind is Named.BEHAVIOUR else 'Group behaviour'} {number}"
