"""Holding a video's detections against boxes that are taken as true."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ml_backend.vision.analysis import Analysis
from tracks.annotation import Annotation, is_target
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import to_xyxy
from tracks.metrics.matching import forgiven
from tracks.metrics.miss_rate import Curve, claims
from tracks.rows import Rows


@dataclass(frozen=True, eq=False)
class Truth:
    """Its targets are labelled with the numbers of the detector's classes."""

    annotation: Annotation
    frames: Bools
    """For each frame, whether all its targets have a box."""

    def on(self, frames: Bools) -> Self:
        return replace(self, frames=self.frames & frames)

    @property
    def classes(self) -> set[int]:
        return {int(track.label) for track in self.annotation.targets if track.label}


@dataclass(frozen=True, eq=False)
class Verdicts:
    """Parallel arrays with a row per detection."""

    scores: Floats
    counted: Bools
    """Whether it is of the class, on a frame that is known, and not on something to ignore."""
    tracks: Ints
    """The place of the track that it finds, or -1."""
    xyxy: Floats
    """The true box, where it finds one."""
    true_boxes: int

    @classmethod
    def of(cls, analysis: Analysis, truth: Truth, kind: int) -> Self:
        found, frames = analysis.detections, analysis.frames[analysis.samples]
        rows = Rows.of(truth.annotation)
        rows = replace(rows, frames_by_track=[np.intersect1d(own, analysis.frames) for own in rows.frames_by_track])
        xyxy = np.clip(to_xyxy(rows.upright_xywh()), 0, np.tile(analysis.video.size_wh, 2))
        of_class = rows.spread([is_target(track) and track.label == str(kind) for track in rows.tracks]) > 0
        true = np.flatnonzero(rows.counted() & of_class & truth.frames[rows.frames])
        counted = (found.classes == kind) & truth.frames[frames] & ~forgiven(rows, xyxy, frames, found.xyxy)
        claimed = np.full(len(found), -1)
        claimed[counted] = claims(
            frames[counted], found.xyxy[counted], found.scores[counted], rows.frames[true], xyxy[true]
        )
        # Row -1 is the one appended.
        places, boxes = np.append(rows.places[true], -1), np.vstack([xyxy[true], np.zeros(4)])
        return cls(found.scores, counted, places[claimed], boxes[claimed], len(true))

    @property
    def hits(self) -> Bools:
        return self.tracks >= 0


def curve(videos: Sequence[tuple[Analysis, Truth]], classes: Collection[int]) -> Curve:
    """Of the classes that each truth has any box of."""
    judged = [Verdicts.of(seen, truth, kind) for seen, truth in videos for kind in truth.classes if kind in classes]
    return Curve.of(
        np.concatenate([np.empty(0), *(each.scores[each.counted] for each in judged)]),
        np.concatenate([np.empty(0, dtype=bool), *(each.hits[each.counted] for each in judged)]),
        sum(each.true_boxes for each in judged),
        sum(int(truth.frames[seen.frames].sum()) for seen, truth in videos if truth.classes & set(classes)),
    )
