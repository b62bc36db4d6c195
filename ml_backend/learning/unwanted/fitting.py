"""Fitting a filter to as few as a handful of tracks, by sequential covering.

One classifier on all features would need hundreds. So each cue is cross-validated alone in each view. The simplest
one that is significant becomes a rule, and the search goes on among the tracks that are left.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit
from scipy.stats import hypergeom

from ml_backend.learning.unwanted.filter import CUES, Cue, Feature, Filter, Rule, TrackFeatures
from ml_backend.vision.views import distinct_views
from tracks.arrays import Bools, Floats, Ints, Table


@dataclass(frozen=True)
class FilterParams:
    min_recall: float = 0.95
    """The share of wanted boxes that must stay in cross-validation. Raising it gives fewer rules."""
    max_training_loss: float = 0.02
    """The share of wanted boxes that a rule may hold back among its own examples."""
    miss_cost: float = 3.0
    """A wanted track that is held back costs as much as this many unwanted ones that stay."""
    min_gain: float = 0.05
    """The share that a rule must remove of the unwanted boxes within its reach."""
    near_best: float = 0.75
    """A simpler cue wins with this share of the best one's utility."""
    min_examples: int = 2
    min_embeddings: int = 4
    """Of kept and of deleted tracks each. Weights on embeddings blend them, and must stand for no one person."""
    folds: int = 20
    min_tasks_to_group: int = 5
    """From this many tasks with deletions on, folds are whole tasks."""
    l2_penalty: float = 1.0
    speed_prior: float = 0.4
    """The standard deviation of log walking speeds. It counts as two more examples."""
    low_motion_margin: tuple[float, float] = (0.05, 1 / 3)
    margin: tuple[float, float] = (0.01, 1 / 2)
    """The chance that the next wanted track lies past a threshold, and the share of the way from there to the median
    deleted track by which it then moves on. Low motion means the same in any footage; other cues need more room."""
    peak_slack: float = 0.5
    embedding_slack: float = 0.1
    """How far a rule reaches past the deleted tracks, in log peak speed and in similarity."""
    min_seconds: float = 2.0
    """A shorter track may show only a pause, so low motion does not hold it back."""


PARAMS = FilterParams()


@dataclass(frozen=True, eq=False)
class Examples(Table):
    """Reviewed tracks, a row for each."""

    features: TrackFeatures
    wanted: Bools
    seconds: Floats
    """Each track's weight. It stands for boxes, which come at another rate in each video."""
    tasks: Ints

    def removed(self, held: Bools) -> float:
        """The share of the unwanted boxes."""
        return float(self.seconds[held & ~self.wanted].sum() / (self.seconds[~self.wanted].sum() or 1))

    def kept(self, held: Bools) -> float:
        """The share of the wanted boxes."""
        return float(1 - self.seconds[held & self.wanted].sum() / (self.seconds[self.wanted].sum() or 1))


class FittedFilter(NamedTuple):
    filter: Filter
    held: Bools
    """The examples that it holds back, by out-of-fold predictions of the new rules."""


def fit_filter(examples: Examples, live: Filter, caution: float = 1.0) -> FittedFilter:
    """The live rules that still spare the wanted tracks, and new ones. `caution` divides each cue's alpha.

    A live rule stays even if no example speaks for it: nobody deletes what they are no longer shown.
    """
    rules, held = [], np.zeros(len(examples), dtype=bool)
    for rule in live.rules:
        if examples.kept(both := held | rule.holds(examples.features)) >= PARAMS.min_recall:
            rules.append(rule)
            held = both
    for label in np.unique(examples.features.labels[~examples.wanted]).tolist():
        own = examples.features.labels == label
        candidates = list(_candidates(examples, own))
        while found := _best(examples, held, own, candidates, caution):
            candidate, held = found
            candidates = [other for other in candidates if other is not candidate]
            taken = Filter(tuple(rules)).holds(examples.features)
            cue, left = CUES[candidate.cue], examples[candidate.rows & ~taken]
            fitted = _fit(cue, cue.select(left.features), left.wanted, left.seconds)
            rules.append(Rule(candidate.cue, label, candidate.view, *fitted))
    return FittedFilter(Filter(tuple(rules)), held)


class _Candidate(NamedTuple):
    """The examples that one rule could be made from."""

    cue: str
    view: Floats
    rows: Bools
    alpha: float


def _candidates(examples: Examples, own: Bools) -> Iterator[_Candidate]:
    """Each view with a deleted track stands alone. They share the chance of a false rule (Bonferroni)."""
    features = examples.features
    views = list(distinct_views(features.views[own & ~examples.wanted]))
    for name, cue in CUES.items():
        known = own & np.isfinite(cue.select(features)).all(axis=1)
        candidates = [(view, known & cue.covers(features.views, view)) for view in views]
        candidates = [
            (view, rows) for view, rows in candidates if (rows & ~examples.wanted).sum() >= PARAMS.min_examples
        ]
        yield from (_Candidate(name, view, rows, cue.alpha / len(candidates)) for view, rows in candidates)


def _best(
    examples: Examples, held: Bools, own: Bools, candidates: Sequence[_Candidate], caution: float
) -> tuple[_Candidate, Bools] | None:
    """The first candidate whose rule has nearly the best utility, and all that is held back with it."""
    significant = []
    for candidate in candidates:
        rows, cue = candidate.rows & ~held, CUES[candidate.cue]
        wanted, seconds, features = examples.wanted[rows], examples.seconds[rows], cue.select(examples.features)[rows]
        if min(wanted.sum(), (~wanted).sum()) < (PARAMS.min_examples if cue.columns else PARAMS.min_embeddings):
            continue
        scores, holds = _cross_validate(cue, features, wanted, seconds, examples.tasks[rows])
        both = held.copy()
        both[rows] = holds
        safe = all(
            _share(examples, ~both, part & examples.wanted) >= PARAMS.min_recall for part in (own, candidate.rows)
        )
        utility = float(_utility(wanted, seconds) @ holds)
        useful = utility > 0 and _share(examples, both, rows & ~examples.wanted) >= PARAMS.min_gain
        if safe and useful and _p_value(scores, wanted, seconds) < candidate.alpha / caution:
            significant.append((utility, candidate, both))
    enough = PARAMS.near_best * max((utility for utility, _, _ in significant), default=0)
    return next(((candidate, both) for utility, candidate, both in significant if utility >= enough), None)


def _share(examples: Examples, held: Bools, among: Bools) -> float:
    return float(np.average(held[among], weights=examples.seconds[among]))


def _cross_validate(cue: Cue, features: Floats, wanted: Bools, seconds: Floats, tasks: Ints) -> tuple[Floats, Bools]:
    """Each example's out-of-fold score, and whether it is held back. Folds are stratified, or whole tasks."""
    by_task = len(np.unique(tasks[~wanted])) >= PARAMS.min_tasks_to_group
    folds = (np.unique(tasks, return_inverse=True)[1] if by_task else wanted.argsort().argsort()) % PARAMS.folds
    scores, holds = np.zeros(len(wanted)), np.zeros(len(wanted), dtype=bool)
    for fold in np.unique(folds):
        out = folds == fold
        if wanted[~out].any():
            weights, thresholds = _fit(cue, features[~out], wanted[~out], seconds[~out])
            holds[out] = (features[out] @ weights.T > thresholds).all(axis=1)
            middle = 0 if cue.low_motion else _class_midpoint(features[~out], wanted[~out])
            scores[out] = (features[out] - middle) @ weights[0]
    return scores, holds


def _p_value(scores: Floats, wanted: Bools, seconds: Floats) -> float:
    """Hypergeometric test: the chance of as many unwanted tracks among the top scores, if deletions were random."""
    top = _best_cut(scores, wanted, seconds)
    return float(hypergeom.sf((top & ~wanted).sum() - 1, len(wanted), (~wanted).sum(), top.sum())) if top.any() else 1


def _fit(cue: Cue, features: Floats, wanted: Bools, seconds: Floats) -> tuple[Floats, Floats]:
    """A rule's weights and thresholds."""
    if cue.low_motion:
        first, scores = -np.eye(features.shape[1])[0], -features[:, 0]
    else:
        first, scores = _ridge(features, wanted, scaled=bool(cue.columns))
    chance, inward = PARAMS.low_motion_margin if cue.low_motion and Feature.DRIFT not in cue.columns else PARAMS.margin
    threshold = np.inf
    if (top := _best_cut(scores, wanted, seconds)).any():
        spared = scores[wanted & ~top]
        threshold = max((scores[top].min() + spared.max()) / 2, _prediction_bound(spared, cue, chance))
    if not (caught := ~wanted & (scores > threshold)).any():
        return first[None], np.array([np.inf])
    threshold += inward * (float(np.median(scores[caught])) - threshold)
    weights, thresholds = zip((first, threshold), *_safeguards(cue, features, wanted, caught), strict=True)
    return np.array(weights), np.array(thresholds)


def _safeguards(cue: Cue, features: Floats, wanted: Bools, caught: Bools) -> Iterator[tuple[Floats, float]]:
    """Further rows, which keep a rule from tracks that are unlike any that were deleted."""
    if cue.low_motion:
        _, peaks, seconds = features[caught].T
        yield np.array([0.0, -1, 0]), -peaks.max() - PARAMS.peak_slack
        yield np.array([0.0, 0, 1]), min(float(np.median(seconds)) / 2, PARAMS.min_seconds)
    elif not cue.columns:
        usual = features[~wanted].mean(axis=0)
        yield usual, (features[caught] @ usual).min() - PARAMS.embedding_slack


def _prediction_bound(scores: Floats, cue: Cue, chance: float) -> float:
    """The one-sided Student-t prediction bound for the next wanted track, from the scores above the median."""
    middle = np.median(scores)
    squares = np.append(2 * np.maximum(scores - middle, 0) ** 2, [PARAMS.speed_prior**2] * 2 * cue.low_motion)
    freedom = max(len(squares) - 1, 1)
    return float(middle + stdtrit(freedom, 1 - chance) * np.sqrt(squares.sum() / freedom * (1 + 1 / len(scores))))


def _class_midpoint(features: Floats, wanted: Bools) -> Floats:
    return (features[wanted].mean(axis=0) + features[~wanted].mean(axis=0)) / 2


def _ridge(features: Floats, wanted: Bools, scaled: bool) -> tuple[Floats, Floats]:
    """Ridge regression: (D,) weights and (N,) scores. Unscaled features are embeddings, which can fit any few
    examples, so their scores are leave-one-out."""
    centred = features - features.mean(axis=0)
    spread = np.maximum(centred.std(axis=0) if scaled else np.linalg.norm(centred) / np.sqrt(len(centred)), 1e-6)
    x, y = centred / spread, wanted.mean() - wanted
    if len(x) < x.shape[1]:
        solution = np.linalg.solve(x @ x.T + PARAMS.l2_penalty * np.eye(len(x)), x).T
    else:
        solution = np.linalg.solve(x.T @ x + PARAMS.l2_penalty * np.eye(x.shape[1]), x.T)
    weights = solution @ y / spread
    if scaled:
        return weights, features @ weights
    leverage = np.vecdot(x, solution.T) + 1 / len(x)
    return weights, y - (y - centred @ weights) / (1 - leverage) + features.mean(axis=0) @ weights


def _utility(wanted: Bools, seconds: Floats) -> Floats:
    """The gain from holding back each track. A long one has more boxes, but takes no longer to delete."""
    return np.sqrt(seconds) * np.where(wanted, -PARAMS.miss_cost, 1)


def _best_cut(scores: Floats, wanted: Bools, seconds: Floats) -> Bools:
    """A mask of the highest scores, as many as give the most utility within the allowed loss."""
    order = np.argsort(-scores, kind="stable")
    lost = np.cumsum((seconds * wanted)[order])
    worth = np.where(lost <= PARAMS.max_training_loss * lost[-1], np.cumsum(_utility(wanted, seconds)[order]), -np.inf)
    return order.argsort() < np.append(0, worth).argmax()
