"""Annotation -> a training set for Ultralytics YOLO."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from exporters.losses import Loss, write_each
from exporters.pictures import Pictures, save_jpeg
from tracks.annotation import EXCLUDED, IGNORE, POINT, Annotation, is_label
from tracks.arrays import Bools, Floats, Picture
from tracks.boxes import centres, sizes, to_xyxy
from tracks.errors import PacerError
from tracks.rows import Rows, by_frame

UNLABELLED = "object"
VALIDATION = 0.2
_GREY = 114
"""That YOLO pads pictures with, and so has learnt to find nothing in."""


class NoBoxesError(PacerError):
    """No one sequence is to blame: among others, one without boxes is background."""


@dataclass(frozen=True)
class Options:
    pictures: Pictures
    fps: float | None
    validation: float
    """The share of the videos to validate on."""
    labels: Sequence[str]
    """The project's, whose order numbers the classes."""


def write(annotations: Sequence[Annotation], folder: Path, options: Options) -> list[str]:
    used = set()
    for annotation in annotations:
        rows = Rows.of(annotation, annotation.targets)
        used |= {rows.tracks[place].label or UNLABELLED for place in np.unique(rows.places[rows.counted()])}
    if not used:
        raise NoBoxesError("there are no boxes to train on")
    listed = [label for label in options.labels if not is_label(label, IGNORE, POINT)]
    classes = {label: number for number, label in enumerate(dict.fromkeys([*listed, *sorted(used)]))}

    held_out = _held_out([annotation.name for annotation in annotations], options.validation)
    held = Loss.MARKS | Loss.BEHAVIOURS | Loss.GROUPS
    notes = write_each(annotations, held, lambda one, _: _write_sequence(one, folder, held_out, classes, options))
    if UNLABELLED in used and any(track.label is None for one in annotations for track in one.tracks):
        notes.append(f"tracks without a label are the class {UNLABELLED!r}")
    if not held_out:
        notes.append("no video is left to validate on, so `val` names the training pictures: do not trust its scores")
    lines = ["train: images/train", f"val: images/{'val' if held_out else 'train'}", "names:"]
    lines += [f"  {number}: {_yaml_text(label)}" for label, number in classes.items()]
    (folder / "data.yaml").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return notes


def _held_out(names: Sequence[str], share: float) -> set[str]:
    """Whole videos, since neighbouring frames are nearly the same picture. Their names decide, so it is repeatable."""
    count = min(max(round(share * len(names)), int(share > 0)), len(names) - 1)
    return set(sorted(names, key=lambda name: hashlib.sha256(name.encode()).digest())[:count])


def _yaml_text(text: str) -> str:
    plain = (char if char.isprintable() and char not in '"\\' else f"\\U{ord(char):08x}" for char in text)
    return f'"{"".join(plain)}"'


def training_boxes(rows: Rows) -> tuple[Floats, Bools, Bools]:
    """Each row's xyxy within the picture, the rows to learn, and those that are neither target nor background."""
    xyxy = np.clip(to_xyxy(rows.upright_xywh()), 0, np.tile(rows.annotation.video.size_wh, 2))
    ignored = (rows.spread([is_label(track.label, IGNORE) for track in rows.tracks]) > 0) | rows.marked(EXCLUDED)
    return xyxy, rows.counted() & (sizes(xyxy) >= 1).all(axis=1), ignored


def _write_sequence(
    annotation: Annotation, folder: Path, val: set[str], classes: dict[str, int], options: Options
) -> None:
    video, rows, part = annotation.video, Rows.of(annotation), "val" if annotation.name in val else "train"
    frames = video.sample(options.fps or video.fps)
    frames = frames[~annotation.excluded_frames()[frames]]
    size = np.tile(video.size_wh, 2)
    xyxy, counted, ignored = training_boxes(rows)
    numbers = rows.spread([classes.get(track.label or UNLABELLED, -1) for track in rows.tracks])
    shares, on_frame = np.hstack([centres(xyxy), sizes(xyxy)]) / size, by_frame(rows.frames)

    (folder / "labels" / part).mkdir(parents=True, exist_ok=True)
    for frame, picture in options.pictures.of(annotation, frames):
        here, stem = on_frame(frame), f"{annotation.name}_{frame + 1:06d}"
        kept = here[counted[here]]
        save_jpeg(_greyed(picture, xyxy[here[ignored[here]]], xyxy[kept]), folder / "images" / part / f"{stem}.jpg")
        lines = ("{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(numbers[row], *shares[row]) for row in kept)
        (folder / "labels" / part / f"{stem}.txt").write_text("".join(lines))


def _greyed(picture: Picture, ignored_xyxy: Floats, kept_xyxy: Floats) -> Picture:
    """YOLO cannot ignore a region, and would learn the unlabelled targets in it as background."""
    if not len(ignored_xyxy):
        return picture
    grey = np.zeros(picture.shape[:2], dtype=bool)
    for boxes, value in ((ignored_xyxy, True), (kept_xyxy, False)):
        for left, top, right, bottom in boxes.round().astype(int):
            grey[top:bottom, left:right] = value
    return np.where(grey[..., None], np.uint8(_GREY), picture)
