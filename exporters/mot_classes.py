"""Which MOT class each label gets."""

from collections.abc import Iterable, Sequence
from itertools import chain, count

from label_configs.classes import match_classes
from label_configs.roles import Label
from tracks.annotation import IGNORE, is_label
from tracks.mot import ABSENT, CLASS_NAMES, DISTRACTOR, PEDESTRIAN, class_name
from tracks.track import Reading, Track

_SPARE = (9, 10, 11, 13, 5, 4, 3, 6, 2, 7, 8, 12)
"""For labels that MOT does not know, as TrackEval accepts no class above 13. Its distractor classes come last."""
_MOST_LINES = 10_000


def imported_class(track: Track) -> int | None:
    steps = track.readings.get(Reading.CLASS)
    return None if steps is None or steps.values[0] == ABSENT else int(steps.values[0])


def class_numbers(tracks: Iterable[Track]) -> dict[str | None, int]:
    """The class that a label was imported with, else MOT's own for it, else a spare one.

    Boxes without a label are pedestrians. Where there are no others, the first unknown label gets their class, because
    it is the only one that TrackEval scores.
    """
    labels, numbers = set(), {}
    for track in tracks:
        labels.add(track.label)
        if (number := imported_class(track)) is not None:
            numbers[track.label] = number
    renamed = {number for label, number in numbers.items() if _standard(label) != number}
    unknown = []
    for label in sorted(labels - numbers.keys(), key=str):
        if (number := _standard(label)) and (number in (PEDESTRIAN, DISTRACTOR) or number not in renamed):
            numbers[label] = number
        else:
            unknown.append(label)
    taken = set(numbers.values())
    spare = (number for number in chain([PEDESTRIAN], _SPARE, count(len(CLASS_NAMES) + 1)) if number not in taken)
    return numbers | dict(zip(unknown, spare, strict=False))


def _standard(label: str | None) -> int | None:
    if label is None:
        return PEDESTRIAN
    if is_label(label, IGNORE):
        return DISTRACTOR
    return next((index + 1 for index in match_classes([Label(label, label)], CLASS_NAMES).labels), None)


def label_lines(tracks: Sequence[Track], numbers: dict[str | None, int], notes: list[str]) -> list[str]:
    """The lines of one sequence's labels.txt."""
    labels: dict[int, set[str]] = {}
    for track in tracks:
        number = imported_class(track)
        names = labels.setdefault(numbers[track.label] if number is None else number, set())
        names.update([" ".join(track.label.split())] if track.label else [])
    for number, names in sorted(labels.items()):
        if len(names) > 1:
            notes.append(f"the labels {', '.join(sorted(names))} are all class {number}")
    if refused := sorted(number for number in labels if not 1 <= number <= len(CLASS_NAMES)):
        notes.append(f"TrackEval takes class {refused[0]} only with --DO_PREPROC False")
    only = {number: min(names) for number, names in labels.items() if len(names) == 1}
    last = min(max(labels, default=PEDESTRIAN), _MOST_LINES)
    return [only.get(number) or class_name(number) for number in range(1, last + 1)]
