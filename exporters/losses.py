"""Writing sequences one by one, and telling the user what a format has no place for."""

from collections.abc import Callable, Iterable
from enum import Flag, auto

from tracks.annotation import EXCLUDED, OCCLUDED, Annotation, is_label
from tracks.errors import error_context
from tracks.track import Reading, Shape, Track

SequenceWriter = Callable[[Annotation, list[str]], None]


class Loss(Flag):
    ROTATION = auto()
    SHAPES = auto()
    BEHAVIOURS = auto()
    GROUPS = auto()
    MARKS = auto()
    """Occluded and excluded frames, ignored regions, and the flags of imported boxes."""


def _losses(annotation: Annotation, held: Loss) -> list[str]:
    """A note on each kind of thing that the annotation has, and that a format which holds `held` leaves out."""

    def tracks(test: Callable[[Track], object]) -> int:
        return sum(bool(test(track)) for track in annotation.tracks)

    controls = ", ".join(sorted({name for track in annotation.tracks for name in track.attributes}))
    marks = sum(is_label(one.label, OCCLUDED, EXCLUDED) for one in annotation.behaviours)
    flagged = tracks(lambda track: Reading.FLAG in track.readings and not track.readings[Reading.FLAG].values.all())
    turned = tracks(lambda track: track.keyframes.rotation.any())
    lost = (
        (Loss.ROTATION, "tracks with a rotation get the upright box around them", turned),
        (Loss.SHAPES, "points or ellipses become boxes", tracks(lambda track: track.shape is not Shape.RECTANGLE)),
        (None, f"values of {controls} are left out", tracks(lambda track: track.attributes)),
        (Loss.BEHAVIOURS, "behaviours are left out", len(annotation.actions)),
        (Loss.GROUPS, "groups are left out", len(annotation.groups)),
        (Loss.MARKS, "Occluded and Excluded spans are left out, and their boxes stay", marks),
        (Loss.MARKS, "ignored regions are left out", len(annotation.tracks) - len(annotation.targets)),
        (Loss.MARKS, "tracks with flag 0 become targets like any other", flagged),
    )
    return [f"{what} ({count})" for loss, what, count in lost if count and not (loss and loss in held)]


def write_each(annotations: Iterable[Annotation], held: Loss, write: SequenceWriter) -> list[str]:
    """Call `write` with each sequence and a list for its notes. Returns all notes, those on its losses first."""
    all_notes = []
    for annotation in annotations:
        notes = _losses(annotation, held)
        with error_context(annotation.name):
            write(annotation, notes)
        all_notes += [f"{annotation.name}: {note}" for note in notes]
    return all_notes
