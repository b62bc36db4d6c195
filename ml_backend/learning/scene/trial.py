"""Whether a scene model gives better tracks than the live one, by people's labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import stdtrit

from ml_backend.learning.scene.truth import Truth
from tracks.arrays import Floats, Ints
from tracks.metrics.matching import best_pairs, compare
from tracks.track import Track

MEASURE = "IDF1 of the tracks (%, IoU 0.5 to 0.9)"
_OVERLAPS = np.linspace(0.5, 0.9, 5)


@dataclass(frozen=True)
class TrialParams:
    """Raising any of them asks for more labelled work."""

    fewest_seconds: int = 5
    fewest_frames: int = 25
    """Both of held-out, analysed frames."""
    least_gain: float = 0.01
    """Of IDF1, at the lower confidence bound. Rounding in the networks moves it by about as much."""
    confidence: float = 0.95


PARAMS = TrialParams()


@dataclass(frozen=True, eq=False)
class Tallies:
    """A row for each second with a judged frame. The frames of one second are too alike to count as samples."""

    hits: Floats
    boxes: Floats
    """True and proposed ones."""
    frames: Ints

    @classmethod
    def of(cls, tracks: Sequence[Track], truth: Truth, analysed: Ints, classes: Collection[int]) -> Self:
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
                    credit = (frame.ious[own[frame.true_rows], :, None] >= _OVERLAPS).mean(axis=2)
                    totals[pairs] += credit
                    credits.append((true.frames[rows[0]], pairs, credit))
            matched = np.zeros_like(totals)
            matched[best_pairs(totals)] = 1
            for index, pairs, credit in credits:
                hits[index] += (credit * matched[pairs]).sum()
            boxes += np.bincount(np.append(true.frames[own], found.frames), minlength=len(boxes))
        seconds = np.unique(annotation.video.times[frames] // 1, return_inverse=True)[1]
        sums = (np.bincount(seconds, each).astype(float) for each in (hits[frames], boxes[frames]))
        return cls(next(sums), next(sums), np.bincount(seconds))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def idf1(self) -> float:
        return float(2 * self.hits.sum() / max(self.boxes.sum(), 1))

    @property
    def suffices(self) -> bool:
        return len(self.frames) >= PARAMS.fewest_seconds and self.frames.sum() >= PARAMS.fewest_frames

    def beats(self, other: Self) -> bool:
        """A paired, one-sided t-test over the seconds, with the ratios linearised by the delta method."""
        if not self.suffices:
            return False
        count, differences = len(self.frames), self._residuals() - other._residuals()
        error = stdtrit(count - 1, PARAMS.confidence) * differences.std(ddof=1) / np.sqrt(count)
        return bool(self.idf1 - other.idf1 - error >= PARAMS.least_gain)

    def _residuals(self) -> Floats:
        return (2 * self.hits - self.idf1 * self.boxes) / max(self.boxes.mean(), 1)
