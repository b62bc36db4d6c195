"""Annotation -> OTB or VOT files, one for each target."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from exporters.losses import Loss, write_each
from exporters.pictures import Pictures
from exporters.tables import write_numbers
from label_configs.layouts.single_target import Layout
from tracks.annotation import Annotation
from tracks.arrays import Floats, Ints
from tracks.boxes import turned, upright
from tracks.errors import PacerError
from tracks.limits import MAX_BOXES
from tracks.rows import Rows, target_ids
from tracks.track import Track

_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
"""Clockwise from the top left."""


def write(layout: Layout, annotations: Sequence[Annotation], folder: Path, pictures: Pictures | None) -> list[str]:
    def write_sequence(annotation: Annotation, notes: list[str]) -> None:
        _write_targets(layout, annotation, folder / annotation.name, notes)
        if pictures:
            pictures.write(annotation, folder / annotation.name, layout.pictures)

    return write_each(annotations, Loss.ROTATION if layout.corners else Loss(0), write_sequence)


def _write_targets(layout: Layout, annotation: Annotation, folder: Path, notes: list[str]) -> None:
    rows, targets = Rows.of(annotation, annotation.targets), defaultdict(list)
    for number, track, frames in zip(target_ids(rows, notes), rows.tracks, rows.frames_by_track, strict=True):
        targets[number].append((track, frames))
    if not targets:
        notes.append("left out: it has no target")
    if (lines := len(targets) * annotation.video.frame_count) > MAX_BOXES:
        raise PacerError(f"its {len(targets):,} targets need {lines:,} lines, and the limit is {MAX_BOXES:,}")
    for number, pieces in targets.items():
        table = np.full((annotation.video.frame_count, 8 if layout.corners else 4), float(layout.absent))
        for track, frames in pieces:
            table[frames] = _places(layout, track, frames).round(2)
        write_numbers(folder / f"{layout.stem}{f'{layout.mark}{number}' if len(targets) > 1 else ''}.txt", table)


def _places(layout: Layout, track: Track, frames: Ints) -> Floats:
    xywh, degrees = track.keyframes.boxes(frames), track.keyframes.rotations(frames)
    xywh[:, :2] += layout.origin
    if not layout.corners:
        return upright(xywh, degrees)
    return (xywh[:, None, :2] + turned(xywh[:, None, 2:] * _CORNERS, degrees[:, None])).reshape(-1, 8)
