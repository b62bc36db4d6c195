"""Annotation -> MOTChallenge truth, results or detections."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

import msgspec
import numpy as np

from exporters.mot_classes import class_numbers, label_lines
from tracks.annotation import Annotation
from tracks.arrays import Floats, Ints
from tracks.errors import PacerError
from tracks.mot import ABSENT, LABELS, ORIGIN_XYWH, PEDESTRIAN, SEQINFO, SEQMAP, Column
from tracks.rows import Rows, target_ids
from tracks.track import Reading, Shape, Track
from tracks.video import Video

_ROWS_AT_ONCE = 500
_PICTURES = "img1"
_JPEG_QUALITY = 95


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
    video_files: Mapping[str, Path] = field(default_factory=dict)
    """By name, for the sequences whose pictures are written too."""


def write(annotations: Sequence[Annotation], folder: Path, options: Options) -> list[str]:
    """Write sequences, whose names must be distinct folder names. Returns notes on what MOT cannot hold."""
    numbers = class_numbers([track for annotation in annotations for track in annotation.tracks])
    all_notes = []
    for annotation in annotations:
        notes = _not_held(annotation, options.kind, numbers)
        try:
            _write_sequence(annotation, folder, options, numbers, notes)
        except PacerError as error:
            raise PacerError(f"{annotation.name}: {error}") from error
        all_notes += [f"{annotation.name}: {note}" for note in notes]
    _write_lines(folder / SEQMAP, ["name", *(annotation.name for annotation in annotations)])
    return all_notes


def _write_sequence(
    annotation: Annotation, folder: Path, options: Options, numbers: dict[str | None, int], notes: list[str]
) -> None:
    name, video = annotation.name, annotation.video
    file = folder / _FILES[options.kind].format(name)
    if folder / SEQMAP in (file, folder / name):
        raise PacerError("the seqmap has this name too; rename the video")
    fps = min(options.fps or video.fps, video.fps)
    kept = video.sample(fps)
    _write_lines(folder / name / SEQINFO, _seqinfo(name, video, fps, len(kept)))

    rows = Rows.of(annotation)
    table = _table(rows, options.kind, numbers, notes)
    renumbered = np.zeros(video.frame_count)
    renumbered[kept] = np.arange(1, len(kept) + 1)
    table[:, Column.FRAME] = renumbered[rows.frames]
    shown = table[:, Column.FRAME] > 0
    if vanished := len(rows.tracks) - len(np.unique(rows.spread(range(len(rows.tracks)))[shown])):
        notes.append(f"tracks that show on none of the frames kept are left out ({vanished})")
    table = table[shown]
    _write_table(file, table[np.lexsort((table[:, Column.ID], table[:, Column.FRAME]))])
    if options.kind is Kind.TRUTH:
        _write_lines(file.with_name(LABELS), label_lines(annotation.tracks, numbers, notes))
    if name in options.video_files:
        _write_pictures(options.video_files[name], video, kept, folder / name / _PICTURES)


def _table(rows: Rows, kind: Kind, numbers: dict[str | None, int], notes: list[str]) -> Floats:
    def reading(*names: Reading, default: Callable[[Track], float] = lambda _: 1) -> Floats:
        def values(track: Track, frames: Ints) -> Floats:
            steps = next((track.readings[name] for name in names if name in track.readings), None)
            return np.full(len(frames), default(track), dtype=float) if steps is None else steps.at(frames)

        return rows.column(values).round(6)

    frames = rows.frames
    absent = np.full(len(frames), ABSENT)
    ids = absent if kind is Kind.DETECTIONS else target_ids(rows, notes)
    if kind is Kind.TRUTH:
        classes = reading(Reading.CLASS, default=lambda track: numbers[track.label])
        classes = np.where(classes == ABSENT, rows.spread([numbers[track.label] for track in rows.tracks]), classes)
        rest = [reading(Reading.FLAG), classes, reading(Reading.VISIBILITY)]
    else:
        scores = reading(Reading.CONFIDENCE, Reading.FLAG, default=lambda t: 1 if t.score is None else t.score)
        rest = [scores, absent, absent, absent]
    # Adding zero turns -0.0 into 0.0.
    return np.column_stack([frames, ids, (rows.upright_xywh() + ORIGIN_XYWH).round(2) + 0.0, *rest])


def _not_held(annotation: Annotation, kind: Kind, numbers: dict[str | None, int]) -> list[str]:
    def tracks(test: Callable[[Track], object]) -> int:
        return sum(bool(test(track)) for track in annotation.tracks)

    def reads_other_than(reading: Reading, *plain: float) -> int:
        return tracks(lambda track: reading in track.readings and {*track.readings[reading].values.tolist()} - {*plain})

    controls = ", ".join(sorted({name for track in annotation.tracks for name in track.attributes}))
    lost = {
        "tracks with a rotation get the upright box around them": tracks(lambda t: t.keyframes.rotation.any()),
        "points or ellipses become boxes": tracks(lambda track: track.shape is not Shape.RECTANGLE),
        "identities are left out": tracks(lambda track: track.identity),
        f"values of {controls} are left out": tracks(lambda track: track.attributes),
        "timeline spans are left out": len(annotation.behaviours),
        "groups are left out": len(annotation.groups),
    }
    if kind is Kind.TRUTH:
        lost["tracks without a label count as pedestrians"] = tracks(lambda track: track.label is None)
        lost["tracks' confidences are left out; --results holds them"] = reads_other_than(Reading.CONFIDENCE, 1, ABSENT)
    else:
        lost["tracks that are not class 1 lose their class"] = tracks(lambda t: numbers[t.label] != PEDESTRIAN)
        lost["tracks with flag 0 get confidence 0"] = reads_other_than(Reading.FLAG, 1)
        lost["tracks lose their visibility"] = reads_other_than(Reading.VISIBILITY, 1, ABSENT)
    if kind is Kind.DETECTIONS:
        lost["tracks lose their ids"] = tracks(lambda track: track.who or len(track.keyframes) > 1)
    return [f"{what} ({count})" for what, count in lost.items() if count]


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


def _write_table(file: Path, table: Floats) -> None:
    """A JSON array of rows is nearly the file, and is made many times as fast as `numpy.savetxt` writes."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("wb") as text:
        for start in range(0, len(table), _ROWS_AT_ONCE):
            array = msgspec.json.encode(table[start : start + _ROWS_AT_ONCE].tolist())
            text.write((array[2:-2].replace(b"],[", b"\n") + b"\n").replace(b".0,", b",").replace(b".0\n", b"\n"))


def _write_pictures(video_file: Path, video: Video, frames: Ints, folder: Path) -> None:
    from PIL import Image  # With PyAV, a fifth of a second that other exports need not pay.

    from tracks.pictures import decode

    folder.mkdir()
    for decoded in decode(video_file, video, frames):
        file = folder / f"{np.searchsorted(frames, decoded.index) + 1:06d}.jpg"
        Image.fromarray(decoded.picture(video.size_wh)).save(file, quality=_JPEG_QUALITY)
