"""Which MOT class each label gets."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count

from label_configs.classes import match_classes
from label_configs.layouts.mot import ABSENT, CLASS_NAMES, DISTRACTOR, PEDESTRIAN, class_name
from label_configs.roles import Label
from tracks.annotation import IGNORE, is_label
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
    """The lines of one sequence's labels.txt. A class is named after a label only if all its tracks have that label:
    in the whole export or, where a sequence was imported with classes of its own, in that sequence."""
    shared: dict[int, set[str | None]] = defaultdict(set)
    for label, number in numbers.items():
        shared[number].add(label)
    used: dict[int, set[str | None]] = defaultdict(set)
    for track in tracks:
        if (imported := imported_class(track)) is None:
            used[numbers[track.label]] |= shared[numbers[track.label]]
        else:
            used[imported].add(track.label)
    for number, labels in sorted(used.items()):
        if len(labels) > 1 and labels != {None, class_name(number)}:
            listed = ", ".join(sorted(filter(None, labels))) + " and tracks without one" * (None in labels)
            notes.append(f"the labels {listed} are all class {number}")
    if refused := sorted(number for number in used if not 1 <= number <= len(CLASS_NAMES)):
        notes.append(f"TrackEval takes class {refused[0]} only with --DO_PREPROC False")

    last = min(max(used, default=PEDESTRIAN), _MOST_LINES)
    lines: dict[int, str] = {}
    taken = set()
    # CVAT needs names that differ, so a class that the sequence uses has first choice.
    for number in sorted(range(1, last + 1), key=lambda number: number not in used):
        name = _class_title(number, used.get(number) or shared[number])
        lines[number] = f"Class {number}" if name in taken and number not in used else name
        taken.add(name)
    return [lines[number] for number in sorted(lines)]


def _class_title(number: int, labels: set[str | None]) -> str:
    if len(labels) == 1 and (only := next(iter(labels))):
        return " ".join(only.split())
    is_standard = all(label is None or _standard(label) == number for label in labels)
    return class_name(number) if is_standard else f"Class {number}"
