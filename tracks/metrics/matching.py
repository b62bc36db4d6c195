"""Preprocessing for all metrics, as in MOTChallenge: which boxes are scored, and the IoU matrix of each frame."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from tracks.annotation import IGNORE, Annotation, is_label
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import areas, intersections, iou, to_xyxy
from tracks.errors import PacerError
from tracks.rows import Rows, by_frame, target_ids
from tracks.track import Reading, Track

SAME_TARGET = 0.5
"""The IoU from which MOTChallenge takes two boxes for one target."""
MAX_TARGETS = 6000
"""Of both sides together. IDF1 takes memory with the square of this: about 1 GB."""
MAX_PAIRS = 250_000_000
"""Of boxes that share a frame. Each takes 8 bytes."""
_DISTRACTORS = (2, 7, 8, 12)
"""MOT's classes that look like people. A tracker's box on one is neither right nor wrong."""
_MOT20_DISTRACTOR = 6


@dataclass(frozen=True, eq=False)
class Boxes:
    """Parallel arrays with a row for each box that is scored."""

    annotation: Annotation
    frames: Ints
    xyxy: Floats
    targets: Ints
    """From 0, without gaps."""
    places: Ints
    """Of each row's track among the annotation's."""

    @classmethod
    def of(cls, rows: Rows, xyxy: Floats, kept: Bools) -> Self:
        targets = np.unique(rows.spread(target_ids(rows, []))[kept], return_inverse=True)[1]
        return cls(rows.annotation, rows.frames[kept], xyxy[kept], targets, rows.places[kept])

    @property
    def target_count(self) -> int:
        return int(self.targets.max(initial=-1)) + 1

    def pieces(self) -> Iterator[tuple[int, Track]]:
        """Each track, with its target."""
        places, first = np.unique(self.places, return_index=True)
        return zip(self.targets[first].tolist(), (self.annotation.tracks[place] for place in places), strict=True)


class Frame(NamedTuple):
    true_rows: Ints
    result_rows: Ints
    ious: Floats
    """(true boxes, result boxes)"""


@dataclass(frozen=True, eq=False)
class Comparison:
    truth: Boxes
    result: Boxes
    frames: list[Frame]
    """Those with any box, in order."""
    excluded: Bools
    """For each frame of the longer video."""


def compare(truth: Annotation, result: Annotation) -> Comparison:
    """Both in the same pixels. Frames that either excludes are not scored, nor are boxes with flag 0."""
    longer = max(truth.video, result.video, key=lambda video: video.frame_count)
    excluded = np.zeros(longer.frame_count, dtype=bool)
    for side in (truth, result):
        excluded[: side.video.frame_count] |= side.excluded_frames()
    true_rows, result_rows = Rows.of(truth), Rows.of(result)
    true_xyxy, result_xyxy = (to_xyxy(rows.upright_xywh()) for rows in (true_rows, result_rows))
    counts = (np.bincount(rows.frames, minlength=longer.frame_count) for rows in (true_rows, result_rows))
    if (pairs := int(np.dot(*counts))) > MAX_PAIRS:
        raise PacerError(f"it has {pairs:,} pairs of boxes that share a frame, and the limit is {MAX_PAIRS:,}")

    # Some trackers write 0 for every confidence, which reads as a flag.
    scored = result_rows.counted() if result_rows.reading(Reading.FLAG).any() else ~result_rows.set_aside()
    scored &= ~excluded[result_rows.frames] & ~dont_care(true_rows, true_xyxy, result_rows.frames, result_xyxy)
    true = Boxes.of(true_rows, true_xyxy, true_rows.counted() & ~excluded[true_rows.frames])
    found = Boxes.of(result_rows, result_xyxy, scored)
    if (count := true.target_count + found.target_count) > MAX_TARGETS:
        raise PacerError(f"it has {count:,} targets or detections in both sources, and the limit is {MAX_TARGETS:,}")
    true_on, found_on = by_frame(true.frames), by_frame(found.frames)
    rows = ((true_on(frame), found_on(frame)) for frame in np.union1d(true.frames, found.frames))
    frames = [Frame(one, other, iou(true.xyxy[one, None], found.xyxy[None, other])) for one, other in rows]
    return Comparison(true, found, frames, excluded)


def linear_assignment(gains: Floats) -> tuple[Ints, Ints]:
    """Linear assignment (Hungarian method) that maximises the sum of (M, N) gains, without pairs that gain nothing."""
    rows, columns = linear_sum_assignment(gains, maximize=True)
    gaining = gains[rows, columns] > 0
    return rows[gaining], columns[gaining]


def dont_care(truth: Rows, true_xyxy: Floats, frames: Ints, xyxy: Floats) -> Bools:
    """(N,) the result's "don't care" boxes, which are neither true nor false positives: matched to a distractor, as
    MOT17 has it, or to no target and mostly inside an ignored region."""
    counted, spared = truth.counted(), np.zeros(len(frames), dtype=bool)
    ignored = truth.spread([is_label(track.label, IGNORE) for track in truth.tracks]) > 0
    classes = [*_DISTRACTORS, *([_MOT20_DISTRACTOR] if truth.annotation.name.startswith("MOT20") else [])]
    distracting = np.isin(truth.reading(Reading.CLASS, default=lambda _: -1), classes) & ~counted | truth.set_aside()
    true_on, found_on = by_frame(truth.frames), by_frame(frames)
    for frame in np.unique(truth.frames[distracting]):
        true, found = true_on(frame), found_on(frame)
        ious = iou(true_xyxy[true, None], xyxy[None, found])
        rows, columns = linear_assignment(np.where(ious >= SAME_TARGET - np.finfo(float).eps, ious, 0))
        covered = intersections(true_xyxy[true[ignored[true]], None], xyxy[None, found]).max(axis=0, initial=0)
        spared[found] = covered > areas(xyxy[found]) / 2
        spared[found[columns]] = distracting[true[rows]]
    return spared
