"""Scoring a detector on held-out pictures, as it runs for pre-labels."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from ml_backend.models.detections import Detections, Detector, Query
from ml_backend.models.training.tiles import Example, Marks
from ml_backend.vision.views import distinct_views, same_view
from tracks.arrays import Floats
from tracks.boxes import areas, intersections, iou
from tracks.stills import from_jpeg

MEASURE = "mean F1 (IoU 0.5 to 0.9)"
_OVERLAPS = np.linspace(0.5, 0.9, 5)
_SEVERAL_VIEWS = 3


def scores(
    detector: Detector,
    query: Query,
    classes: Mapping[int, int],
    examples: Sequence[Example],
    progress: Callable[[float], None],
) -> Floats:
    """(classes,) from 0 to 1. `classes` gives the examples' class for those of the detector's that have one."""
    tallies = np.zeros((len(examples[0].marks.complete), 2))
    for place, example in enumerate(examples if classes else ()):
        progress(place / len(examples))
        (found,) = detector.detect([from_jpeg(example.jpeg)], query)
        kinds = np.array([classes.get(index, -1) for index in found.classes.tolist()], dtype=int)
        for kind in np.flatnonzero(example.marks.complete).tolist():
            tallies[kind] += _tally(found[kinds == kind], example.marks, kind)
    return 2 * tallies[:, 0] / np.maximum(tallies[:, 1], 1)


def margins(examples: Sequence[Example]) -> Floats:
    """(classes,) the change of a score that may be chance: the most that a share's standard error can be."""
    kinds = np.concatenate([np.unique(example.marks.classes) for example in examples])
    return 0.5 / np.sqrt(np.maximum(np.bincount(kinds, minlength=len(examples[0].marks.complete)), 1))


def is_better(before: Floats, after: Floats, chance: Floats) -> bool:
    """On the whole, clearly for one class, and not at the clear cost of another."""
    return bool(after.sum() > before.sum() and (after - before > chance).any() and (before - after < chance).all())


def proved_views(learnt: Floats, tested: Floats) -> Floats | None:
    """(K, V) the views that a training is proved for, from those of the videos that it learnt from and was tested on.
    None, for all views, if it was tested only on new ones, and on several."""
    new = not any(same_view(learnt, view).any() for view in tested)
    if new and len(list(distinct_views(tested))) >= _SEVERAL_VIEWS:
        return None
    return np.array(list(distinct_views(np.vstack([learnt, tested]))))


def _tally(found: Detections, marks: Marks, kind: int) -> tuple[float, int]:
    """The hits, as a mean over the overlaps, and the boxes on both sides. A miss in an ignored region is no box."""
    true = marks.xyxy[marks.classes == kind]
    overlaps = iou(found.xyxy[:, None], true[None])
    rows, columns = linear_sum_assignment(overlaps * (overlaps >= _OVERLAPS[0]), maximize=True)
    matched = np.zeros(len(found))
    matched[rows] = overlaps[rows, columns]
    ignored = intersections(found.xyxy[:, None], marks.ignored_xyxy[None]).sum(axis=1) > areas(found.xyxy) / 2
    counted = int((~ignored | (matched >= _OVERLAPS[0])).sum())
    return float((matched[:, None] >= _OVERLAPS).mean(axis=1).sum()), counted + len(true)
