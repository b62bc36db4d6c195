"""Scoring a scene model against ground truth: its detections by miss rate, and its tracks by IDF1."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import stdtrit

from ml_backend.vision.analysis import Analysis
from tracks.annotation import Annotation, is_target
from tracks.arrays import Bools, Floats, Ints, Table
from tracks.boxes import cut_to, to_xyxy
from tracks.metrics.matching import compare, dont_care, linear_assignment
from tracks.metrics.miss_rate import MissRateCurve, greedy_matches
from tracks.rows import Rows
from tracks.track import Track


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """People's labels or pseudo-labels. Targets are labelled with the numbers of the detector's classes."""

    annotation: Annotation
    frames: Bools
    """For each frame, whether all its targets have a box."""

    def on(self, frames: Bools) -> Self:
        return replace(self, frames=self.frames & frames)

    @property
    def classes(self) -> set[int]:
        return {int(track.label) for track in self.annotation.targets if track.label}


@dataclass(frozen=True, eq=False)
class Matches:
    """Detections matched to true boxes, greedily by score. A row per detection."""

    scores: Floats
    counted: Bools
    """Whether it is of the class, on a frame that is known, and not on something to ignore."""
    tracks: Ints
    """The index of the true track that it matches, or -1."""
    xyxy: Floats
    """The matched true box."""
    true_boxes: int

    @classmethod
    def of(cls, analysis: Analysis, truth: GroundTruth, kind: int) -> Self:
        found, frames = analysis.detections, analysis.frames[analysis.samples]
        rows = Rows.of(truth.annotation)
        rows = replace(rows, frames_by_track=[np.intersect1d(own, analysis.frames) for own in rows.frames_by_track])
        xyxy = cut_to(to_xyxy(rows.upright_xywh()), analysis.video.size_wh)
        of_class = rows.spread([is_target(track) and track.label == str(kind) for track in rows.tracks]) > 0
        true = np.flatnonzero(rows.counted() & of_class & truth.frames[rows.frames])
        counted = (found.classes == kind) & truth.frames[frames] & ~dont_care(rows, xyxy, frames, found.xyxy)
        claimed = np.full(len(found), -1)
        claimed[counted] = greedy_matches(
            frames[counted], found.xyxy[counted], found.scores[counted], rows.frames[true], xyxy[true]
        )
        # Row -1 is the one appended.
        places, boxes = np.append(rows.places[true], -1), np.vstack([xyxy[true], np.zeros(4)])
        return cls(found.scores, counted, places[claimed], boxes[claimed], len(true))

    @property
    def hits(self) -> Bools:
        return self.tracks >= 0


def miss_rate_curve(videos: Sequence[tuple[Analysis, GroundTruth]], classes: Collection[int]) -> MissRateCurve:
    """Miss rate against false positives per image, for the classes that each truth has any box of."""
    judged = [
        Matches.of(analysis, truth, kind) for analysis, truth in videos for kind in truth.classes if kind in classes
    ]
    return MissRateCurve.of(
        np.concatenate([np.empty(0), *(each.scores[each.counted] for each in judged)]),
        np.concatenate([np.empty(0, dtype=bool), *(each.hits[each.counted] for each in judged)]),
        sum(each.true_boxes for each in judged),
        sum(int(truth.frames[analysis.frames].sum()) for analysis, truth in videos if truth.classes & set(classes)),
    )


MEASURE = "IDF1 of the tracks (%, IoU 0.5 to 0.9)"
_IOU_THRESHOLDS = np.linspace(0.5, 0.9, 5)


@dataclass(frozen=True)
class TrialParams:
    """Raising any of them asks for more labelled work."""

    min_seconds: int = 5
    min_frames: int = 25
    """Both of held-out, analysed frames."""
    min_gain: float = 0.01
    """Of IDF1, at the lower confidence bound. Rounding in the networks moves it by about as much."""
    confidence: float = 0.95


PARAMS = TrialParams()


@dataclass(frozen=True, eq=False)
class IdCounts(Table):
    """IDF1's counts for each second. The frames of one second are too alike to count as independent samples."""

    hits: Floats
    """IDTP, as a mean over the IoU thresholds."""
    boxes: Floats
    """True and proposed ones."""
    frames: Ints

    @classmethod
    def of(cls, tracks: Sequence[Track], truth: GroundTruth, analysed: Ints, classes: Collection[int]) -> Self:
        """On the `analysed` frames that the truth knows, for those of the classes that it has. Tracks are labelled
        as the truth's are. A box is a hit only on the one target that its track is matched to, as in IDF1."""
        annotation, frames = truth.annotation, analysed[truth.frames[analysed]]
        hits, boxes = np.zeros((2, annotation.video.frame_count))
        for label in map(str, truth.classes & set(classes)):
            both = compare(annotation, replace(annotation, tracks=tuple(one for one in tracks if one.label == label)))
            true, found = both.truth, both.result
            own = np.array([track.label == label for track in annotation.tracks])[true.places]
            own &= np.isin(true.frames, frames)
            credits, totals = [], np.zeros((true.target_count, found.target_count))
            for frame in both.frames:
                if len(rows := frame.true_rows[own[frame.true_rows]]):
                    pairs = np.ix_(true.targets[rows], found.targets[frame.result_rows])
                    credit = (frame.ious[own[frame.true_rows], :, None] >= _IOU_THRESHOLDS).mean(axis=2)
                    totals[pairs] += credit
                    credits.append((true.frames[rows[0]], pairs, credit))
            matched = np.zeros_like(totals)
            matched[linear_assignment(totals)] = 1
            for index, pairs, credit in credits:
                hits[index] += (credit * matched[pairs]).sum()
            boxes += np.bincount(np.append(true.frames[own], found.frames), minlength=len(boxes))
        seconds = np.unique(annotation.video.times[frames] // 1, return_inverse=True)[1]
        sums = (np.bincount(seconds, each).astype(float) for each in (hits[frames], boxes[frames]))
        return cls(next(sums), next(sums), np.bincount(seconds))

    @property
    def idf1(self) -> float:
        return float(2 * self.hits.sum() / max(self.boxes.sum(), 1))

    @property
    def suffices(self) -> bool:
        return len(self.frames) >= PARAMS.min_seconds and self.frames.sum() >= PARAMS.min_frames

    def beats(self, other: Self) -> bool:
        """A paired, one-sided t-test over the seconds, with the ratios linearised by the delta method."""
        if not self.suffices:
            return False
        count, differences = len(self.frames), self._residuals() - other._residuals()
        error = stdtrit(count - 1, PARAMS.confidence) * differences.std(ddof=1) / np.sqrt(count)
        return bool(self.idf1 - other.idf1 - error >= PARAMS.min_gain)

    def _residuals(self) -> Floats:
        return (2 * self.hits - self.idf1 * self.boxes) / max(self.boxes.mean(), 1)
