"""Learning a filter from as few as a handful of tracks.

One model of all traits would need hundreds. So each cue is tried alone in each view, with each example judged by a
rule made without it. The plainest cue that works becomes a rule, and the search goes on among the tracks that are left.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit
from scipy.stats import hypergeom

from ml_backend.learning.unwanted.filter import CUES, Cue, Filter, Rule
from ml_backend.learning.unwanted.traits import Measure, Traits
from ml_backend.vision.views import distinct_views
from tracks.arrays import Bools, Floats, Ints

LEAST_KEPT = 0.95
"""Of the wanted boxes, on examples that a rule was not made from."""
_FITTED_LOSS = 0.02
"""The share of wanted boxes that a rule may hold back among its own examples."""
_LOSS_COST = 3.0
"""A wanted track that is held back costs as much as this many unwanted ones that stay."""
_MOTION_SPREAD = 0.4
"""How much walking speeds differ, on a log scale. It counts as two more examples."""
_MOTION_SLACK, _LOOKS_SLACK = 0.5, 0.1
_TELLING_SECONDS = 2.0
"""A shorter track may show only a pause."""
_NEARLY = 0.75
_RIDGE = 1.0
_FOLDS = 20
_TASKS_TO_FOLD = 5
_FEWEST_UNWANTED, _FEWEST_LOOKS = 2, 4
"""Weights for looks are a blend of embeddings, which must stand for no one person."""
_LEAST_GAIN = 0.05
"""Of the unwanted boxes that a rule could reach."""


class _Margin(NamedTuple):
    """Other footage has tracks between the kept and the deleted examples, and those in doubt are proposed."""

    chance: float
    """That the next wanted track lies past the threshold, going by the kept examples."""
    inward: float
    """The share of the way from there to the usual deleted example, by which the threshold moves on."""


_GROUND_MARGIN, _WIDE_MARGIN = _Margin(0.05, 1 / 3), _Margin(0.01, 1 / 2)
"""Little motion over the ground means the same in any footage. The other cues need more room."""


@dataclass(frozen=True, eq=False)
class Examples:
    traits: Traits
    wanted: Bools
    seconds: Floats
    """Stand for boxes, which come at another rate in each video."""
    tasks: Ints

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in ("wanted", "seconds", "tasks"))
        return cls(Traits.joined([part.traits for part in parts]), *arrays)

    def __len__(self) -> int:
        return len(self.wanted)

    def __getitem__(self, rows: Bools | Ints) -> Self:
        return type(self)(self.traits[rows], self.wanted[rows], self.seconds[rows], self.tasks[rows])

    def removed(self, held: Bools) -> float:
        """The share of the unwanted boxes."""
        return float(self.seconds[held & ~self.wanted].sum() / (self.seconds[~self.wanted].sum() or 1))

    def kept(self, held: Bools) -> float:
        """The share of the wanted boxes."""
        return float(1 - self.seconds[held & self.wanted].sum() / (self.seconds[self.wanted].sum() or 1))


class Tried(NamedTuple):
    filter: Filter
    held: Bools
    """The examples that it holds back, each by the new rules as they come out without that example."""


def learn(examples: Examples, live: Filter, caution: float = 1.0) -> Tried:
    """The live rules that still spare the wanted tracks, and new ones. `caution` divides what is left to chance.

    A live rule stays even if no example speaks for it: nobody deletes what they are no longer shown.
    """
    rules, held = [], np.zeros(len(examples), dtype=bool)
    for rule in live.rules:
        if examples.kept(both := held | rule.holds(examples.traits)) >= LEAST_KEPT:
            rules.append(rule)
            held = both
    for label in np.unique(examples.traits.labels[~examples.wanted]).tolist():
        own = examples.traits.labels == label
        pools = list(_pools(examples, own))
        while found := _best(examples, held, own, pools, caution):
            pool, held = found
            pools = [other for other in pools if other is not pool]
            taken = Filter(tuple(rules)).holds(examples.traits)
            features, left = CUES[pool.cue].features(examples.traits), pool.rows & ~taken
            fitted = _fit(CUES[pool.cue], features[left], examples.wanted[left], examples.seconds[left])
            rules.append(Rule(pool.cue, label, pool.view, *fitted))
    return Tried(Filter(tuple(rules)), held)


class _Pool(NamedTuple):
    """The examples that one rule could be made from."""

    cue: str
    view: Floats
    rows: Bools
    chance: float


def _pools(examples: Examples, own: Bools) -> Iterator[_Pool]:
    """Each view with a deleted track stands alone. They share the chance of a false rule (Bonferroni)."""
    traits = examples.traits
    views = list(distinct_views(traits.views[own & ~examples.wanted]))
    for name, cue in CUES.items():
        known = own & np.isfinite(cue.features(traits)).all(axis=1)
        pools = [(view, known & cue.covers(traits.views, view)) for view in views]
        pools = [(view, rows) for view, rows in pools if (rows & ~examples.wanted).sum() >= _FEWEST_UNWANTED]
        yield from (_Pool(name, view, rows, cue.chance / len(pools)) for view, rows in pools)


def _best(
    examples: Examples, held: Bools, own: Bools, pools: Sequence[_Pool], caution: float
) -> tuple[_Pool, Bools] | None:
    """The first pool whose rule does nearly as much good as any, and all that is held back with it."""
    proven = []
    for pool in pools:
        rows, cue = pool.rows & ~held, CUES[pool.cue]
        wanted, seconds, features = examples.wanted[rows], examples.seconds[rows], cue.features(examples.traits)[rows]
        if min(wanted.sum(), (~wanted).sum()) < (_FEWEST_UNWANTED if cue.measures else _FEWEST_LOOKS):
            continue
        scores, holds = _held_out(cue, features, wanted, seconds, examples.tasks[rows])
        both = held.copy()
        both[rows] = holds
        safe = all(_share(examples, ~both, part & examples.wanted) >= LEAST_KEPT for part in (own, pool.rows))
        good = float(_worth(wanted, seconds) @ holds)
        useful = good > 0 and _share(examples, both, rows & ~examples.wanted) >= _LEAST_GAIN
        if safe and useful and _by_chance(scores, wanted, seconds) < pool.chance / caution:
            proven.append((good, pool, both))
    enough = _NEARLY * max((good for good, _, _ in proven), default=0)
    return next(((pool, both) for good, pool, both in proven if good >= enough), None)


def _share(examples: Examples, held: Bools, among: Bools) -> float:
    return float(np.average(held[among], weights=examples.seconds[among]))


def _held_out(cue: Cue, features: Floats, wanted: Bools, seconds: Floats, tasks: Ints) -> tuple[Floats, Bools]:
    """Each example's score, and whether it is held back. Where there are enough tasks, whole tasks are left out."""
    by_task = len(np.unique(tasks[~wanted])) >= _TASKS_TO_FOLD
    folds = (np.unique(tasks, return_inverse=True)[1] if by_task else wanted.argsort().argsort()) % _FOLDS
    scores, holds = np.zeros(len(wanted)), np.zeros(len(wanted), dtype=bool)
    for fold in np.unique(folds):
        out = folds == fold
        if wanted[~out].any():
            weights, thresholds = _fit(cue, features[~out], wanted[~out], seconds[~out])
            holds[out] = (features[out] @ weights.T > thresholds).all(axis=1)
            middle = 0 if cue.little_motion else _middle(features[~out], wanted[~out])
            scores[out] = (features[out] - middle) @ weights[0]
    return scores, holds


def _by_chance(scores: Floats, wanted: Bools, seconds: Floats) -> float:
    """How often as many of the highest scores would be unwanted, if tracks were deleted at random."""
    top = _top(scores, wanted, seconds)
    return float(hypergeom.sf((top & ~wanted).sum() - 1, len(wanted), (~wanted).sum(), top.sum())) if top.any() else 1


def _fit(cue: Cue, features: Floats, wanted: Bools, seconds: Floats) -> tuple[Floats, Floats]:
    """A rule's weights and thresholds."""
    if cue.little_motion:
        first, scores = -np.eye(features.shape[1])[0], -features[:, 0]
    else:
        first, scores = _direction(features, wanted, scaled=bool(cue.measures))
    margin = _GROUND_MARGIN if cue.little_motion and Measure.DRIFT not in cue.measures else _WIDE_MARGIN
    threshold = np.inf
    if (top := _top(scores, wanted, seconds)).any():
        spared = scores[wanted & ~top]
        threshold = max((scores[top].min() + spared.max()) / 2, _beyond(spared, cue, margin.chance))
    if not (caught := ~wanted & (scores > threshold)).any():
        return first[None], np.array([np.inf])
    threshold += margin.inward * (float(np.median(scores[caught])) - threshold)
    weights, thresholds = zip((first, threshold), *_safeguards(cue, features, wanted, caught), strict=True)
    return np.array(weights), np.array(thresholds)


def _safeguards(cue: Cue, features: Floats, wanted: Bools, caught: Bools) -> Iterator[tuple[Floats, float]]:
    """Further rows, which keep a rule from tracks that are unlike any that were deleted."""
    if cue.little_motion:
        _, peaks, seconds = features[caught].T
        yield np.array([0.0, -1, 0]), -peaks.max() - _MOTION_SLACK
        yield np.array([0.0, 0, 1]), min(float(np.median(seconds)) / 2, _TELLING_SECONDS)
    elif not cue.measures:
        usual = features[~wanted].mean(axis=0)
        yield usual, (features[caught] @ usual).min() - _LOOKS_SLACK


def _beyond(scores: Floats, cue: Cue, chance: float) -> float:
    """What the next wanted track will hardly exceed. After a few examples that is well past the highest of them."""
    middle = np.median(scores)
    squares = np.append(2 * np.maximum(scores - middle, 0) ** 2, [_MOTION_SPREAD**2] * 2 * cue.little_motion)
    freedom = max(len(squares) - 1, 1)
    return float(middle + stdtrit(freedom, 1 - chance) * np.sqrt(squares.sum() / freedom * (1 + 1 / len(scores))))


def _middle(features: Floats, wanted: Bools) -> Floats:
    return (features[wanted].mean(axis=0) + features[~wanted].mean(axis=0)) / 2


def _direction(features: Floats, wanted: Bools, scaled: bool) -> tuple[Floats, Floats]:
    """Ridge regression, and each example's score without itself: many weights can fit any few examples."""
    centred = features - features.mean(axis=0)
    spread = np.maximum(centred.std(axis=0) if scaled else np.linalg.norm(centred) / np.sqrt(len(centred)), 1e-6)
    x, y = centred / spread, wanted.mean() - wanted
    if len(x) < x.shape[1]:
        solution = np.linalg.solve(x @ x.T + _RIDGE * np.eye(len(x)), x).T
    else:
        solution = np.linalg.solve(x.T @ x + _RIDGE * np.eye(x.shape[1]), x.T)
    weights = solution @ y / spread
    if scaled:
        return weights, features @ weights
    leverage = np.vecdot(x, solution.T) + 1 / len(x)
    return weights, y - (y - centred @ weights) / (1 - leverage) + features.mean(axis=0) @ weights


def _worth(wanted: Bools, seconds: Floats) -> Floats:
    """Of holding back each track. A long one has more boxes, but takes no longer to delete."""
    return np.sqrt(seconds) * np.where(wanted, -_LOSS_COST, 1)


def _top(scores: Floats, wanted: Bools, seconds: Floats) -> Bools:
    """The highest scores, as many as it is best to hold back."""
    order = np.argsort(-scores, kind="stable")
    lost = np.cumsum((seconds * wanted)[order])
    worth = np.where(lost <= _FITTED_LOSS * lost[-1], np.cumsum(_worth(wanted, seconds)[order]), -np.inf)
    return order.argsort() < np.append(0, worth).argmax()
