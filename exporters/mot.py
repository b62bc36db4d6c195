"""Annotation -> MOTChallenge truth, results or detections, also as CVAT's MOT 1.1 reader takes them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from itertools import chain, count
from pathlib import Path

import numpy as np

from exporters.identities import renumbered, target_of
from exporters.losses import Loss, write_each
from exporters.pictures import Pictures
from exporters.receipts import FileSet, checksum, timeline
from exporters.tables import write_numbers
from label_configs.classes import Label, match_classes
from label_configs.layouts.mot import (
    ABSENT,
    CLASS_NAMES,
    DISTRACTOR,
    IDENTITIES,
    LABELS,
    ORIGIN_XYWH,
    PEDESTRIAN,
    SEQINFO,
    SEQMAP,
    Column,
    class_name,
)
from tracks.annotation import IGNORE, Annotation, is_label, is_target
from tracks.arrays import Floats, Ints
from tracks.errors import PacerError
from tracks.rows import Rows, target_ids
from tracks.track import Reading, Track
from tracks.video import Video

ClassNumbers = dict[str | None, int]
"""By label."""

_SEQINFO = "[Sequence]\nname={}\nimDir=img1\nframeRate={}\nseqLength={}\nimWidth={}\nimHeight={}\nimExt=.jpg"
_OWN_SEQINFO = re.compile(_SEQINFO.replace("[", r"\[").format(".*", r"(\d+\.?\d*)", *[r"(\d+)"] * 3) + "\n")
_SPARE = (9, 10, 11, 13, 5, 4, 3, 6, 2, 7, 8, 12)
"""For labels that MOT does not know, as TrackEval accepts no class above 13. Its distractor classes come last."""
_MOST_LINES = 10_000


class Kind(StrEnum):
    TRUTH = "truth"
    RESULTS = "results"
    DETECTIONS = "detections"


_FILES = {Kind.TRUTH: "{}/gt/gt.txt", Kind.RESULTS: "{}.txt", Kind.DETECTIONS: "{}/det/det.txt"}


@dataclass(frozen=True)
class Options:
    kind: Kind = Kind.TRUTH
    fps: float | None = None
    """Keep only this many frames a second, numbered anew from 1."""
    pictures: Pictures | None = None
    """If they are written too."""


def write(annotations: Sequence[Annotation], folder: Path, options: Options) -> list[str]:
    """Write sequences, whose names must be distinct folder names. Returns notes on what MOT cannot hold."""
    numbers = class_numbers(track for annotation in annotations for track in annotation.tracks)
    notes = write_each(annotations, Loss.MARKS, partial(_write_sequence, folder, options, numbers))
    write_seqmap(folder, [annotation.name for annotation in annotations])
    return notes


def write_seqmap(folder: Path, names: Sequence[str]) -> None:
    _write_lines(folder / SEQMAP, ["name", *names])


def title(kind: Kind) -> str:
    return f"MOT {kind}"


def frames_kept(video: Video, most_fps: float | None) -> tuple[float, Ints]:
    """Their rate, and the frames."""
    fps = min(most_fps or video.fps, video.fps)
    return fps, video.sample(fps)


def sets_in(folder: Path) -> list[FileSet]:
    """The export in a folder without a receipt. Its seqmap was written last, so a newer file is somebody's work.

    Pictures are never counted: they may be a data set's own.
    """
    if not (seqmap := folder / SEQMAP).is_file():
        return []
    timelines = {}
    for name in seqmap.read_text("utf-8", "replace").splitlines()[1:]:
        info = folder / name / SEQINFO
        if "/" in name or name == ".." or not info.is_file():
            return []
        if not (stated := _OWN_SEQINFO.fullmatch(info.read_text("utf-8", "replace"))):
            return []
        timelines[name] = timeline((int(stated[3]), int(stated[4])), float(stated[1]), int(stated[2]))
    sets, written = [], seqmap.stat().st_mtime_ns
    for kind, pattern in _FILES.items():
        patterns = [pattern, f"{{}}/{SEQINFO}", *([f"{{}}/gt/{LABELS}"] if kind is Kind.TRUTH else [])]
        names = [each.format(name) for name in timelines for each in patterns]
        if names and all((folder / name).is_file() for name in names):
            names += [SEQMAP, *([IDENTITIES] if (folder / IDENTITIES).is_file() else [])]
            own = (name for name in names if (folder / name).stat().st_mtime_ns <= written)
            sets.append(FileSet(title(kind), timelines, {name: checksum(folder / name) for name in own}))
    return sets


def _write_sequence(
    folder: Path, options: Options, numbers: ClassNumbers, annotation: Annotation, notes: list[str]
) -> None:
    notes += _not_held(annotation, options.kind, numbers)
    name, video = annotation.name, annotation.video
    file = folder / _FILES[options.kind].format(name)
    if folder / SEQMAP in (file, folder / name):
        raise PacerError("the seqmap has this name too; rename the video")
    fps, kept = frames_kept(video, options.fps)
    _write_lines(folder / name / SEQINFO, [_SEQINFO.format(name, f"{fps:g}", len(kept), *video.size_wh)])

    rows = Rows.of(annotation)
    table = _table(rows, options.kind, numbers, notes)
    renumbered = np.zeros(video.frame_count)
    renumbered[kept] = np.arange(1, len(kept) + 1)
    table[:, Column.FRAME] = renumbered[rows.frames]
    shown = table[:, Column.FRAME] > 0
    if vanished := len(rows.tracks) - len(np.unique(rows.places[shown])):
        notes.append(f"tracks that show on none of the frames kept are left out ({vanished})")
    table = table[shown if options.kind is Kind.TRUTH else shown & ~rows.set_aside()]
    write_numbers(file, table[np.lexsort((table[:, Column.ID], table[:, Column.FRAME]))])
    if options.kind is Kind.TRUTH:
        _write_lines(file.with_name(LABELS), label_lines(annotation.tracks, numbers, notes))
    if options.pictures:
        options.pictures.write(annotation, folder / name / "img1", "{:06d}.jpg", kept)


def _table(rows: Rows, kind: Kind, numbers: ClassNumbers, notes: list[str]) -> Floats:
    absent = np.full(len(rows.frames), ABSENT)
    ids = absent if kind is Kind.DETECTIONS else rows.spread(target_ids(rows, notes))
    if kind is Kind.TRUTH:
        classes = rows.reading(Reading.CLASS, default=lambda track: numbers[track.label])
        classes = np.where(classes == ABSENT, rows.spread([numbers[track.label] for track in rows.tracks]), classes)
        rest = [rows.counted(), classes, rows.visibility()]
    else:
        scores = rows.reading(Reading.CONFIDENCE, Reading.FLAG, default=lambda t: 1 if t.score is None else t.score)
        rest = [scores.round(6), absent, absent, absent]
    return np.column_stack([rows.frames, ids, (rows.upright_xywh() + ORIGIN_XYWH).round(2), *rest])


def _not_held(annotation: Annotation, kind: Kind, numbers: ClassNumbers) -> list[str]:
    def tracks(test: Callable[[Track], object]) -> int:
        return sum(bool(test(track)) for track in annotation.tracks)

    def reads_other_than(reading: Reading, *plain: float) -> int:
        return tracks(lambda track: reading in track.readings and {*track.readings[reading].values.tolist()} - {*plain})

    lost = {}
    if kind is Kind.TRUTH:
        lost["tracks without a label count as pedestrians"] = tracks(lambda track: track.label is None)
        lost["tracks' confidences are left out; --results holds them"] = reads_other_than(Reading.CONFIDENCE, 1, ABSENT)
    else:
        lost["tracks that are not class 1 lose their class"] = sum(
            numbers[t.label] != PEDESTRIAN for t in annotation.targets
        )
        lost["tracks with flag 0 get confidence 0"] = reads_other_than(Reading.FLAG, 1)
        lost["ignored regions are left out"] = len(annotation.tracks) - len(annotation.targets)
        lost["excluded frames are left out"] = int(annotation.excluded_frames().sum())
        lost["tracks lose their visibility"] = reads_other_than(Reading.VISIBILITY, 1, ABSENT)
    if kind is Kind.DETECTIONS:
        lost["tracks lose their ids"] = tracks(lambda track: track.who or len(track.keyframes) > 1)
    return [f"{what} ({count})" for what, count in lost.items() if count]


def _write_lines(file: Path, lines: Sequence[str]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", errors="replace", newline="\n")


def imported_class(track: Track) -> int | None:
    steps = track.readings.get(Reading.CLASS)
    return None if steps is None or steps.values[0] == ABSENT else int(steps.values[0])


def class_numbers(tracks: Iterable[Track]) -> ClassNumbers:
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


def label_lines(tracks: Sequence[Track], numbers: ClassNumbers, notes: list[str]) -> list[str]:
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


def without_id_zero(annotation: Annotation) -> tuple[Annotation, list[str]]:
    """CVAT breaks a track with id 0 into loose boxes, so that target follows the highest id. Also returns a note."""
    ids = target_ids(Rows.of(annotation), [])
    if 0 not in ids:
        return annotation, []
    number = max(*ids, annotation.highest_id) + 1
    # Targets without a number would follow the new one, so all get theirs as their name. But only its name tells a box
    # around a group from a target.
    pairs = zip(annotation.tracks, ids, strict=True)
    numbers = {target_of(one): each or number for one, each in pairs if is_target(one) or is_label(one.label, IGNORE)}
    return renumbered(annotation, numbers), [f"{annotation.name}: id 0 is {number}, as CVAT takes no id 0"]


def lay_out_for_cvat(folder: Path) -> list[str]:
    """Turn a folder of MOT truth into the contents of a zip for CVAT. Returns a note if CVAT will not take it."""
    names = (folder / SEQMAP).read_text(encoding="utf-8").splitlines()[1:]
    for name in names:
        info = folder / name / SEQINFO
        text = re.sub(r"(?m)^frameRate=(\d+\.\d+)$", _whole_rate, info.read_text(encoding="utf-8"))
        info.write_text(text, encoding="utf-8", newline="\n")
    if len(names) > 1:
        return ["CVAT takes one sequence at a time: zip the contents of its folder"]
    (folder / SEQMAP).unlink()
    home = (folder / names[0]).rename(folder.parent / "sequence")  # It may be named gt.
    for part in list(home.iterdir()):
        part.rename(folder / part.name)
    return []


def _whole_rate(line: re.Match[str]) -> str:
    """CVAT refuses a fraction and any further key, but passes over a line without an equals sign."""
    return f"frameRate={max(round(float(line[1])), 1)}\nexactFrameRate: {line[1]}"
