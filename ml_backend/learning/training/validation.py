"""Validating a trained detector: the split into training and test frames, and F1 on the latter."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from ml_backend.learning.training.dataset import LabelledVideo
from ml_backend.models.detections import Detections, Detector, Query
from ml_backend.models.training.tiles import Example, Marks
from ml_backend.vision.views import distinct_views, same_view
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import areas, intersections, iou
from tracks.stills import from_jpeg

MEASURE = "mean F1 (IoU 0.5 to 0.9)"
_IOU_THRESHOLDS = np.linspace(0.5, 0.9, 5)


@dataclass(frozen=True)
class SplitParams:
    max_train: int = 500
    max_test: int = 120
    """Pictures. Raising them costs time and memory."""
    min_train: int = 15
    min_test: int = 5
    """Pictures that show a class. With fewer it is not trained."""
    min_groups: int = 3
    """With this many videos whole ones are held out. A test on this many new views proves a model for all views."""
    period: int = 100
    run: tuple[int, int] = (38, 54)
    gap: int = 8
    """In frames at up to 30 a second: of each period this run is held out, and the gaps beside it are unused."""
    background_share: float = 0.15
    """Of the pictures, that may show no target."""


PARAMS = SplitParams()

Frames = list[Bools]
"""(frames,) for each video."""


class Split:
    """Train and test frames. Test frames mostly stay so as work grows, or the live model would have seen them."""

    def __init__(self, videos: Sequence[LabelledVideo], classes: int) -> None:
        self._videos = videos
        self.test: Frames = [np.zeros(len(video.shows), dtype=bool) for video in videos]
        self.counts = [self._count([~part for part in self.test], kind) for kind in range(classes)]
        """Of the pictures that show each class."""
        served: list[int] = []
        for kind in np.argsort(self.counts, kind="stable").tolist():
            for more in self._hold_outs(kind):
                test = [old | new for old, new in zip(self.test, more, strict=True)]
                train = self._apart_from(test)
                if all(self._suffices(train, test, each) for each in (kind, *served)):
                    self.test, served = test, [*served, kind]
                    break
        self.classes, self.scarce = sorted(served), [kind for kind in range(classes) if kind not in served]
        """Those that have enough pictures on both sides, and the others."""
        self.train = self._apart_from(self.test)

    @property
    def description(self) -> str:
        whole = all(part.all() for part in self.test if part.any())
        return "held-out tasks" if whole else "held-out runs of frames"

    def showing(self, frames: Frames, kinds: Sequence[int]) -> list[LabelledVideo]:
        """The videos that show one of these classes on these frames."""
        return [video for video, part in zip(self._videos, frames, strict=True) if video.shows[part][:, kinds].any()]

    def sample(self, frames: Frames, most: int) -> Iterator[tuple[LabelledVideo, Ints]]:
        """About `most` of these frames, shared evenly between the classes and then between the videos."""
        pairs = list(zip(self._videos, frames, strict=True))
        each = max(round(most * (1 - PARAMS.background_share)) // len(self.classes), PARAMS.min_train)
        groups = [_evenly([part & video.shows[:, kind] for video, part in pairs], each) for kind in self.classes]
        empty = [part & (video.complete > video.shows)[:, self.classes].any(axis=1) for video, part in pairs]
        found = sum(len(chosen) for group in groups for chosen in group)
        groups.append(_evenly(empty, round(found * PARAMS.background_share / (1 - PARAMS.background_share))))
        for video, *chosen in zip(self._videos, *groups, strict=True):
            if len(wanted := np.unique(np.concatenate(chosen))):
                yield video, wanted

    def _hold_outs(self, kind: int) -> Iterator[Frames]:
        """Further frames to hold out, the least leaky first: none, whole tasks, then runs of frames."""
        showing = [video for video in self._videos if video.shows[:, kind].any()]
        if self._count(self.test, kind) >= 0.1 * self.counts[kind]:
            yield self.test
        if len(showing) >= PARAMS.min_groups:
            yield [np.full(len(video.shows), video.task % 5 == 0) for video in self._videos]
            for count in (max(len(showing) // 5, 1), PARAMS.min_test):
                newest = set(showing[-count:])
                yield [np.full(len(video.shows), video in newest) for video in self._videos]
        runs = []
        for video in self._videos:
            place = (np.cumsum(video.shows[:, kind]) - 1) // _stride(video) % PARAMS.period
            runs.append(video.shows[:, kind] & (place >= PARAMS.run[0]) & (place < PARAMS.run[1]))
        yield runs

    def _suffices(self, train: Frames, test: Frames, kind: int) -> bool:
        to_test, to_train = self._count(test, kind), self._count(train, kind)
        return to_test >= PARAMS.min_test and to_train >= max(PARAMS.min_train, to_test)

    def _apart_from(self, test: Frames) -> Frames:
        gaps = (PARAMS.gap * _stride(video) for video in self._videos)
        return [np.convolve(part, np.ones(2 * gap + 1))[gap:-gap] == 0 for part, gap in zip(test, gaps, strict=True)]

    def _count(self, frames: Frames, kind: int) -> int:
        return sum(int(video.shows[part, kind].sum()) for video, part in zip(self._videos, frames, strict=True))


def _stride(video: LabelledVideo) -> int:
    return max(round(video.annotation.video.fps / 30), 1)


def _evenly(frames: Frames, most: int) -> list[Ints]:
    """A short video gives what it has, and the others make up for it."""
    chosen: list[Ints] = [np.flatnonzero(part) for part in frames]
    order = sorted(range(len(chosen)), key=lambda place: len(chosen[place]))
    for done, place in enumerate(order):
        count = min(len(chosen[place]), most // (len(order) - done))
        chosen[place] = chosen[place][np.linspace(0, len(chosen[place]) - 1, count).astype(int)]
        most -= count
    return chosen


def f1_scores(
    detector: Detector,
    query: Query,
    classes: Mapping[int, int],
    examples: Sequence[Example],
    progress: Callable[[float], None],
) -> Floats:
    """(classes,) F1, as a mean over the IoU thresholds. `classes` maps the detector's classes to the examples'."""
    counts = np.zeros((len(examples[0].marks.complete), 2))
    for place, example in enumerate(examples if classes else ()):
        progress(place / len(examples))
        (found,) = detector.detect([from_jpeg(example.jpeg)], query)
        kinds = np.array([classes.get(index, -1) for index in found.classes.tolist()], dtype=int)
        for kind in np.flatnonzero(example.marks.complete).tolist():
            counts[kind] += _true_positives(found[kinds == kind], example.marks, kind)
    return 2 * counts[:, 0] / np.maximum(counts[:, 1], 1)


def margins(examples: Sequence[Example]) -> Floats:
    """(classes,) the change of F1 that may be chance: the largest standard error of a proportion."""
    kinds = np.concatenate([np.unique(example.marks.classes) for example in examples])
    return 0.5 / np.sqrt(np.maximum(np.bincount(kinds, minlength=len(examples[0].marks.complete)), 1))


def is_better(before: Floats, after: Floats, chance: Floats) -> bool:
    """On the whole, clearly for one class, and not at the clear cost of another."""
    return bool(after.sum() > before.sum() and (after - before > chance).any() and (before - after < chance).all())


def proved_views(train: Floats, test: Floats) -> Floats | None:
    """(K, V) the views that a training is proved for, from those of the videos that it was trained and tested on.
    None, for all views, if it was tested only on new ones, and on several."""
    new = not any(same_view(train, view).any() for view in test)
    if new and len(list(distinct_views(test))) >= PARAMS.min_groups:
        return None
    return np.array(list(distinct_views(np.vstack([train, test]))))


def _true_positives(found: Detections, marks: Marks, kind: int) -> tuple[float, int]:
    """True positives by Hungarian matching, and the boxes on both sides, less false ones in ignore regions."""
    true = marks.xyxy[marks.classes == kind]
    overlaps = iou(found.xyxy[:, None], true[None])
    rows, columns = linear_sum_assignment(overlaps * (overlaps >= _IOU_THRESHOLDS[0]), maximize=True)
    matched = np.zeros(len(found))
    matched[rows] = overlaps[rows, columns]
    ignored = intersections(found.xyxy[:, None], marks.ignored_xyxy[None]).sum(axis=1) > areas(found.xyxy) / 2
    counted = int((~ignored | (matched >= _IOU_THRESHOLDS[0])).sum())
    return float((matched[:, None] >= _IOU_THRESHOLDS).mean(axis=1).sum()), counted + len(true)
