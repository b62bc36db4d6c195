"""How alike two targets look, and how much that says.

Cameras differ in light and angle by more than many people differ. So each camera's mean is taken out, and so are the
directions in which one person's own pictures vary. That needs a few dozen people; with fewer, vectors stay as they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from ml_backend.models.embedder import Embedder
from tracks.arrays import Floats, Ints, Picture

FORMAT = 1
"""Of what `describe` returns."""

_COLOUR_WEIGHT = 0.45
_BANDS = np.repeat(np.arange(48) // 8, 24)
_MIDDLE = np.tile(np.exp(-0.5 * ((np.arange(24) - 11.5) / 5.5) ** 2), 48)
_ENOUGH_PEOPLE = 40
_SAMPLE = 1500
"""Views from which the statistics are taken."""
_SHORTLIST = 100
_SAME = 0.8
"""Views of one camera that are more alike than this count as one person in its mean."""


@dataclass(frozen=True, eq=False)
class View:
    """One target as one camera saw it."""

    identity: str
    """Empty if nobody knows."""
    camera: str
    vectors: Floats
    """(crops, D)"""


def describe(embedder: Embedder, crop: Picture) -> Floats:
    """(D,) the embedding, and the colours of six bands from head to foot, which networks learn to overlook."""
    (embedding,) = embedder.embed(crop, np.array([[0, 0, crop.shape[1], crop.shape[0]]], dtype=float))
    small = cv2.resize(crop, (24, 48), interpolation=cv2.INTER_AREA)
    hue, saturation, value = cv2.cvtColor(small, cv2.COLOR_RGB2HSV_FULL).reshape(-1, 3).T.astype(int)
    lightness = np.digitize(value / max(value.mean(), 1), [0.35, 0.5, 0.7, 0.9, 1.15, 1.45, 1.8])
    colours = np.bincount(_BANDS * 48 + hue // 16 * 3 + np.digitize(saturation, [31, 77]), _MIDDLE, 288)
    shades = np.bincount(_BANDS * 16 + lightness * 2 + (saturation > 51), _MIDDLE, 96)
    return np.concatenate([embedding, _COLOUR_WEIGHT * unit(np.sqrt([*colours, *shades]))]).astype(np.float16)


def unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


class Gallery:
    """The named views, ready to search. `crowd` is everyone else in sight, and tells what the cameras do to colours.

    `blind` is for probes too few to tell that of their camera. The ways in which known cameras differ then count less.
    """

    def __init__(self, views: Sequence[View], crowd: Sequence[View] = (), blind: bool = False) -> None:
        views = sorted(views, key=lambda view: view.identity)
        self.identities = list(dict.fromkeys(view.identity for view in views))
        places = {identity: place for place, identity in enumerate(self.identities)}
        owners = np.array([places[view.identity] for view in views])
        everyone = [*views, *crowd]
        means, cameras = _means(everyone), np.array([view.camera for view in everyone])
        sample = _sample(len(everyone))

        self._centres: dict[str, Floats] = {}
        self._centre, self._whitening = np.zeros(means.shape[1], dtype=np.float32), None
        if max(len(places), _shares(means[sample]).sum()) >= _ENOUGH_PEOPLE:
            self._centre = means.mean(axis=0)
            self._centres = {camera: self._camera_centre(means[cameras == camera]) for camera in set(cameras)}
            tints = np.array(list(self._centres.values())) - self._centre
            self._whitening = _whitening(views, self._centred(means, cameras)[: len(views)], owners, tints * blind)
        self._views = self._project(means[: len(views)], cameras[: len(views)])
        self._counts = np.bincount(owners)
        self._firsts = np.cumsum(self._counts) - self._counts
        crops = np.array([len(view.vectors) for view in views])
        self._prototypes = unit(_sums(self._views, owners, crops / (crops + 1)))

        # Someone who resembles everybody would otherwise come first for every weak probe.
        self._hubness: Floats = np.zeros(len(places), dtype=np.float32)
        if len(places) >= _ENOUGH_PEOPLE:
            cohort = self._prototypes[_sample(len(places))]
            nearest = -np.partition(-self._prototypes @ cohort.T, 11, axis=1)[:, :11]
            hubness = np.sort(nearest, axis=1)[:, :-1].mean(axis=1)
            self._hubness = (0.2 if blind else 0.4) * (hubness - hubness.mean())
        self._usual, self._spread = self._strangers(self._project(means[sample], cameras[sample]))

    def scores(self, probes: Sequence[View]) -> Floats:
        """(probes, identities) about 1 for the same pictures. A blend of the identity's mean and its nearest view."""
        vectors = self._project(_means(probes), np.array([probe.camera for probe in probes]))
        scores = vectors @ self._prototypes.T
        # Views outnumber identities several times, and matter only among the likeliest.
        for vector, row in zip(vectors, scores, strict=True):
            listed = np.argpartition(self._hubness - row, min(_SHORTLIST, len(row) - 1))[:_SHORTLIST]
            counts = self._counts[listed]
            firsts = np.cumsum(counts) - counts
            views = np.repeat(self._firsts[listed] - firsts, counts) + np.arange(counts.sum())
            row[listed] += 0.3 * (np.maximum.reduceat(self._views[views] @ vector, firsts) - row[listed])
        return scores - self._hubness

    def contested(self, probes: Sequence[View]) -> Floats:
        """`scores` for different targets of one camera. An identity counts for a little less where a target of
        other looks fits it better."""
        scores = self.scores(probes)
        vectors = self._project(_means(probes), np.array([probe.camera for probe in probes]))
        unlike = (vectors @ vectors.T < 0.45)[:, scores.argmax(axis=0)]
        return scores - 0.15 * (scores.max(axis=0) - scores) * unlike

    def evidence(self, scores: Floats) -> Floats:
        """The log of how many times likelier each score is for the same target than for another.

        The curves follow the counts on Market-1501, in units of how much strangers' scores vary.
        """
        deviations = (_closeness(scores) - self._usual) / self._spread
        if self._whitening is None:
            return np.interp(deviations, [-0.5, 1.5, 4.5, 7, 12], [-7, -1.4, 3.5, 6.5, 10])
        return np.interp(deviations, [0.5, 2.5, 5.5, 11, 20], [-7, -1.5, 2.8, 6.5, 11])

    def _camera_centre(self, means: Floats) -> Floats:
        means = means[_sample(len(means))]
        shares = _shares(means)
        return (shares @ means + 10 * self._centre) / (shares.sum() + 10)

    def _centred(self, means: Floats, cameras: np.ndarray) -> Floats:
        return means - np.array([self._centres.get(camera, self._centre) for camera in cameras])

    def _project(self, means: Floats, cameras: np.ndarray) -> Floats:
        return unit(means if self._whitening is None else self._centred(means, cameras) @ self._whitening)

    def _strangers(self, vectors: Floats) -> tuple[float, float]:
        """The usual closeness of two different targets, and its spread. Most pairs of views are such."""
        closeness = _closeness((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)])
        if self._whitening is not None:
            low, middle, high = np.percentile(closeness, [16, 50, 84])
            return float(middle), max(float(high - low) / 2, 0.01)
        # A handful of views may all be one person, so what is usual for people counts as several pairs.
        low, middle = np.percentile([*closeness, *np.linspace(0.65, 1.25, 12)], [16, 50])
        return max(float(middle), 0.8), max(float(middle - low), 0.17)


def _closeness(scores: Floats) -> Floats:
    return -np.log(np.maximum(1 - scores, 0.01))


def _means(views: Sequence[View]) -> Floats:
    return np.array([view.vectors.mean(axis=0, dtype=np.float32) for view in views])


def _sample(count: int) -> Ints:
    return np.random.default_rng(0).permutation(count)[:_SAMPLE]


def _shares(means: Floats) -> Floats:
    """For each view, 1 over the number of views that seem to be the same person."""
    return (1 / (unit(means) @ unit(means).T > _SAME).sum(axis=1).clip(1)).astype(np.float32)


def _sums(vectors: Floats, owners: Ints, weights: Floats) -> Floats:
    return csr_array((weights.astype(np.float32), (owners, np.arange(len(owners))))) @ vectors


def _whitening(views: Sequence[View], centred: Floats, owners: Ints, tints: Floats) -> Floats:
    """(D, D) shrinks the directions in which a person varies: between cameras, and between one camera's crops.
    Those of the (N, D) `tints` all but vanish."""
    counts = np.bincount(owners)
    between = centred - _sums(centred, owners, 1 / counts[owners])[owners]
    crops = [views[place].vectors[:8].astype(np.float32) for place in _sample(len(views))]
    within = np.concatenate([vectors - vectors.mean(axis=0) for vectors in crops])
    # The counts are raised so that a scatter from few pictures weighs little.
    scatter = between.T @ between / (len(owners) - len(counts) + 100) + 0.5 * within.T @ within / (len(within) + 100)
    identity = np.eye(len(scatter), dtype=np.float32)
    scatter += max(2 * np.trace(scatter), 0.2) / len(scatter) * identity
    lower = np.linalg.cholesky(scatter + 20 * tints.T @ tints / len(tints))
    return np.ascontiguousarray(solve_triangular(lower, identity, lower=True).T)
