"""Tracklets, and the two affinities between the end of one and the start of another: motion and appearance.

Both affinities are log likelihood ratios, one target against two, so they add.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from ml_backend.vision.tracking.scene import Scene
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import centres, sizes

_PAIRS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Tracklets:
    """T tracklets over N detections, as flat arrays, so that all are worked on at once."""

    rows: Ints
    """(N,) rows of the scene, tracklet after tracklet, each in order of time."""
    ids: Ints
    """(N,) the tracklet of each, from 0."""
    starts: Ints
    """(T,) where each tracklet starts in `rows`."""

    @classmethod
    def of(cls, scene: Scene, rows: Ints, groups: Ints) -> Self:
        """Rows of one group form a tracklet. Of two on one sample, it keeps the more confident."""
        order = np.lexsort((-scene.scores[rows], scene.samples[rows], groups))
        rows, groups = rows[order], groups[order]
        kept = (np.diff(groups, prepend=-1) != 0) | (np.diff(scene.samples[rows], prepend=-1) != 0)
        _, starts, ids = np.unique(groups[kept], return_index=True, return_inverse=True)
        return cls(rows[kept], ids, starts)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def first(self) -> Ints:
        return self.rows[self.starts]

    @property
    def last(self) -> Ints:
        return self.rows[np.append(self.starts[1:], len(self.rows)) - 1]

    def sum(self, values: Floats) -> Floats:
        """(N, ...) to (T, ...)."""
        return np.add.reduceat(values, self.starts, axis=0)


def pairs_within(earlier: Floats, later: Floats, shortest: float, longest: float) -> Iterator[tuple[Ints, Ints]]:
    """All (i, j) with `later[j] - earlier[i]` between the two bounds, in batches so that memory stays flat."""
    order = np.argsort(later, kind="stable")
    starts = np.searchsorted(later[order], earlier + shortest)
    counts = np.searchsorted(later[order], earlier + longest, side="right") - starts
    batches = np.flatnonzero(np.diff(np.cumsum(counts) // _PAIRS_AT_ONCE)) + 1
    for rows in np.split(np.arange(len(earlier)), batches):
        shift = np.repeat(starts[rows] + counts[rows] - np.cumsum(counts[rows]), counts[rows])
        yield np.repeat(rows, counts[rows]), order[np.arange(len(shift)) + shift]


Triple = tuple[float, float, float]
"""For the state: the centre's x and y, in lengths of the box's longer side, and the logarithm of its height."""


class MotionModel(NamedTuple):
    """Constant velocity with white-noise acceleration. `speed` is the standard deviation of the velocity, per second,
    and `agility` that of its change in one second. The velocity is fitted over about `memory_seconds`."""

    speed: Triple
    agility: Triple
    memory_seconds: float
    log_prior: float


@dataclass(frozen=True)
class MotionParams:
    noise: Triple = (0.025, 0.03, 0.06)
    """Standard deviation of a good detection. More links neighbours to each other."""
    unrelated: Triple = (1.0, 0.3, 0.3)
    """Standard deviation between two different targets. More makes every link likelier."""
    degrees_of_freedom: float = 6.0
    """Of the residuals' Student's t distribution. More breaks a track at each gross error."""
    models: tuple[MotionModel, ...] = (
        MotionModel((0.6, 0.2, 0.1), (0.25, 0.06, 0.05), 0.6, 0.0),  # Walking.
        MotionModel((6.0, 2.0, 0.3), (2.0, 2.0, 0.2), 0.3, -1.0),  # Running, driving, thrown.
    )
    erratic: MotionModel = MotionModel((3.0, 3.0, 0.6), (8.0, 8.0, 1.5), 0.1, -1.5)  # noqa: RUF009 - immutable.
    """Only for lone targets: in a crowd it would excuse a jump to a neighbour."""


@dataclass(frozen=True, eq=False)
class _EndStates:
    """The state at one end of each tracklet, from a weighted least-squares line. Arrays are (T, 3), `scale` (T,)."""

    position: Floats
    position_variance: Floats
    velocity: Floats
    velocity_variance: Floats
    scale: Floats

    @classmethod
    def fit(cls, scene: Scene, tracklets: Tracklets, end_rows: Ints, model: MotionModel, noise: Floats) -> Self:
        rows, ids = tracklets.rows, tracklets.ids
        size = sizes(scene.xyxy[rows])
        measured = np.column_stack([centres(scene.xyxy[rows]), np.log(size[:, 1])])
        age = (scene.times[rows] - scene.times[end_rows][ids])[:, None]
        noise_factor = (1 + 2 * scene.occlusion[rows]) * (1.8 - scene.scores[rows])
        weight = np.exp(-np.abs(age) / model.memory_seconds) / (noise * noise_factor[:, None]) ** 2

        total = tracklets.sum(weight)
        mean, mean_age = tracklets.sum(weight * measured) / total, tracklets.sum(weight * age) / total
        age = age - mean_age[ids]
        velocity_variance = 1 / (tracklets.sum(weight * age**2) + 1 / np.square(model.speed))
        velocity = tracklets.sum(weight * age * (measured - mean[ids])) * velocity_variance
        return cls(
            position=mean - velocity * mean_age,
            position_variance=1 / total + mean_age**2 * velocity_variance + noise**2 / 2,
            velocity=velocity,
            velocity_variance=velocity_variance,
            scale=tracklets.sum(weight[:, 0] * size.max(axis=1)) / total[:, 0],
        )


class MotionAffinity:
    """A mixture of constant-velocity models. `lone` (T,) marks the tracklets of classes that are seldom in company."""

    def __init__(self, scene: Scene, tracklets: Tracklets, lone: Bools, params: MotionParams) -> None:
        self._lone, self._params = lone, params
        noise, ends = np.array(params.noise), (tracklets.last, tracklets.first)
        self._fits = [
            (model, [_EndStates.fit(scene, tracklets, rows, model, noise) for rows in ends])
            for model in (*params.models, *[params.erratic] * bool(lone.any()))
        ]

    def log_odds(self, before: Ints, after: Ints, seconds: Floats) -> Floats:
        """(P,) for pairs of tracklets with a gap of so many seconds."""
        odds = np.array([self._under(model, ends, before, after, seconds[:, None]) for model, ends in self._fits])
        odds[len(self._params.models) :, ~(self._lone[before] & self._lone[after])] = -np.inf
        return np.logaddexp.reduce(odds)

    def _under(self, model: MotionModel, ends: list[_EndStates], i: Ints, j: Ints, gap: Floats) -> Floats:
        tails, heads = ends
        scale = np.sqrt(tails.scale[i] * heads.scale[j])
        unit = np.column_stack([scale, scale, np.ones(len(scale))])
        speed, agility = np.square(model.speed), np.square(model.agility)

        # The velocity in the gap is fused from both ends, so a link scores the same with time reversed.
        drift = agility * (np.abs(gap) + model.memory_seconds) / 2
        from_tail, from_head = 1 / (tails.velocity_variance[i] + drift), 1 / (heads.velocity_variance[j] + drift)
        precision = np.maximum(from_tail + from_head - 1 / speed, np.maximum(from_tail, from_head))
        velocity = (tails.velocity[i] * from_tail + heads.velocity[j] * from_head) / precision

        residual = (heads.position[j] - tails.position[i] - velocity * gap) / unit
        at_ends = tails.position_variance[i] + heads.position_variance[j]
        variance = at_ends + gap**2 / precision + agility * np.abs(gap) ** 3 / 12
        position = self._student_t(residual, variance) - np.log(variance / np.square(self._params.unrelated)) / 2

        turn_variance = 1 / from_tail + 1 / from_head
        turn = (tails.velocity[i] - heads.velocity[j]) / unit
        heading = self._student_t(turn, turn_variance) + np.log1p(2 * speed / turn_variance) / 4
        return position.sum(axis=1) + heading[:, :2].sum(axis=1) + model.log_prior

    def _student_t(self, residual: Floats, variance: Floats) -> Floats:
        """The log density, up to a constant."""
        freedom = self._params.degrees_of_freedom
        return -(freedom + 1) / 2 * np.log1p(residual**2 / variance / freedom)


@dataclass(frozen=True)
class AppearanceParams:
    pca_dimensions: int = 96
    memory_seconds: float = 3.0
    """A tracklet's end is described by the crops this near to it. More blurs a change of view."""
    pair_seconds: tuple[float, float] = (0.3, 1.5)
    """The gaps of the pairs of crops that calibrate the affinity. Longer ones cost time, and are scarcer."""
    min_pairs: int = 3
    log_odds_range: tuple[float, float] = (-10.0, 5.0)
    """A mismatch says more than a match, since people dress alike. A wider range overrules motion."""


class AppearanceAffinity:
    """Cosine similarity of re-ID embeddings, calibrated on this video by linear discriminant analysis.

    Pairs of crops from one `reliable` tracklet are the positives, and pairs from simultaneous ones the negatives. Where
    all wear the same kit the two are close, and appearance counts for little.
    """

    def __init__(
        self, scene: Scene, embedded: Ints, embeddings: Floats, reliable: Tracklets, params: AppearanceParams
    ) -> None:
        self._scene, self._rows, self._params = scene, embedded, params
        self._vectors = _pca_project(embeddings, params.pca_dimensions)
        self._slope = self._middle = 0.0

        ids, times = self._ids(reliable), scene.times[embedded]
        begins, ends = scene.times[reliable.first], scene.times[reliable.last]
        positives, negatives = [], []
        for i, j in pairs_within(times, times, *params.pair_seconds):
            a, b = ids[i], ids[j]
            cosines = np.vecdot(self._vectors[i], self._vectors[j])
            positives.append(cosines[(a == b) & (a >= 0)])
            negatives.append(cosines[(a != b) & (a >= 0) & (b >= 0) & (ends[a] >= begins[b]) & (ends[b] >= begins[a])])
        same, other = np.concatenate(positives), np.concatenate(negatives)
        if min(len(same), len(other)) >= params.min_pairs:
            self._middle = (same.mean() + other.mean()) / 2
            self._slope = max(same.mean() - other.mean(), 0) / ((same.var() + other.var()) / 2 + 0.05**2)

    def between(self, tracklets: Tracklets) -> Callable[[Ints, Ints], Floats]:
        """A function from (P,) earlier and (P,) later tracklets to their log odds."""
        tails, tail_trust = self._ends(tracklets, tracklets.last)
        heads, head_trust = self._ends(tracklets, tracklets.first)

        def log_odds(before: Ints, after: Ints) -> Floats:
            evidence = self._slope * (np.vecdot(tails[before], heads[after]) - self._middle)
            return tail_trust[before] * head_trust[after] * np.clip(evidence, *self._params.log_odds_range)

        return log_odds

    def _ids(self, tracklets: Tracklets) -> Ints:
        """The tracklet of each embedded detection, or -1."""
        ids = np.full(len(self._scene.times), -1)
        ids[tracklets.rows] = tracklets.ids
        return ids[self._rows]

    def _ends(self, tracklets: Tracklets, end_rows: Ints) -> tuple[Floats, Floats]:
        """(T, D) each tracklet's mean embedding near one end, and (T,) from 0 to 1 how well it was observed."""
        scene, ids = self._scene, self._ids(tracklets)
        crops = np.flatnonzero(ids >= 0)
        rows, ids = self._rows[crops], ids[crops]
        age = np.abs(scene.times[rows] - scene.times[end_rows][ids])
        weight = scene.scores[rows] * (1 - scene.occlusion[rows]) ** 2 * np.exp(-age / self._params.memory_seconds)
        mixing = csr_array((weight.astype(np.float32), (ids, crops)), shape=(len(tracklets), len(self._vectors)))
        total = np.bincount(ids, weight, len(tracklets))
        return _l2_normalise(mixing @ self._vectors), np.sqrt(total / (total + 0.5))


def _pca_project(embeddings: Floats, dimensions: int) -> Floats:
    """Unit vectors along the principal components. Centring removes what all share: light, background, camera."""
    if not len(embeddings):
        return embeddings.astype(np.float32)
    some = embeddings[:: len(embeddings) // 1000 + 1].astype(np.float32)
    mean = some.mean(axis=0)
    components = np.linalg.eigh((some - mean).T @ (some - mean))[1][:, -dimensions:]
    parts = np.array_split(embeddings, len(embeddings) // 1000 + 1)
    return _l2_normalise(np.concatenate([(part - mean) @ components for part in parts]))


def _l2_normalise(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
