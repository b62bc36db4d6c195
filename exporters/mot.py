"""Annotation -> MOTChallenge truth, results or detections."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from exporters.losses import Loss, losses
from exporters.mot_classes import class_numbers, label_lines
from exporters.pictures import Pictures
from exporters.receipts import FileSet, checksum, timeline
from exporters.tables import write_numbers
from label_configs.layouts.mot import ABSENT, IDENTITIES, LABELS, ORIGIN_XYWH, PEDESTRIAN, SEQINFO, SEQMAP, Column
from tracks.annotation import Annotation
from tracks.arrays import Floats, Ints
from tracks.errors import PacerError, naming
from tracks.rows import Rows, target_ids
from tracks.track import Reading, Track
from tracks.video import Video

_PICTURES = "img1"
_SEQINFO = re.compile(
    r"\[Sequence]\nname=.*\nimDir=img1\nframeRate=(\d+\.?\d*)\nseqLength=(\d+)\nimWidth=(\d+)\nimHeight=(\d+)\nimExt=\.jpg\n"
)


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
    all_notes = []
    for annotation in annotations:
        notes = _not_held(annotation, options.kind, numbers)
        with naming(annotation.name):
            _write_sequence(annotation, folder, options, numbers, notes)
        all_notes += [f"{annotation.name}: {note}" for note in notes]
    write_seqmap(folder, [annotation.name for annotation in annotations])
    return all_notes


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
        if not (stated := _SEQINFO.fullmatch(info.read_text("utf-8", "replace"))):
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
    annotation: Annotation, folder: Path, options: Options, numbers: dict[str | None, int], notes: list[str]
) -> None:
    name, video = annotation.name, annotation.video
    file = folder / _FILES[options.kind].format(name)
    if folder / SEQMAP in (file, folder / name):
        raise PacerError("the seqmap has this name too; rename the video")
    fps, kept = frames_kept(video, options.fps)
    _write_lines(folder / name / SEQINFO, _seqinfo(name, video, fps, len(kept)))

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
        options.pictures.write(annotation, kept, folder / name / _PICTURES, "{:06d}.jpg")


def _table(rows: Rows, kind: Kind, numbers: dict[str | None, int], notes: list[str]) -> Floats:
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


def _not_held(annotation: Annotation, kind: Kind, numbers: dict[str | None, int]) -> list[str]:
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
    return losses(annotation, Loss.MARKS) + [f"{what} ({count})" for what, count in lost.items() if count]


def _seqinfo(name: str, video: Video, fps: float, frame_count: int) -> list[str]:
    width, height = video.size_wh
    return [
        "[Sequence]",
        f"name={name}",
        f"imDir={_PICTURES}",
        f"frameRate={fps:g}",
        f"seqLength={frame_count}",
        f"imWidth={width}",
        f"imHeight={height}",
        "imExt=.jpg",
    ]


def _write_lines(file: Path, lines: Sequence[str]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", errors="replace", newline="\n")
