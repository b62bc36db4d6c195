"""Appearance re-identification: descriptors of crops, gallery search, and scores as likelihood ratios.

Cameras differ in light and angle by more than many people differ. So each camera's mean is subtracted, and descriptors
are whitened by the within-class covariance (WCCN). That needs a few dozen people; with fewer, it is plain cosine.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from ml_backend.models.network import Embedder
from tracks.arrays import Floats, Ints, Picture

FORMAT = 1
"""Of what `describe` returns."""

_COLOUR_WEIGHT = 0.45
"""The length of a descriptor's colour part, beside an embedding of length 1. Part of `FORMAT`."""
_STRIPES = np.repeat(np.arange(48) // 8, 24)
_CENTRE_WEIGHTS = np.tile(np.exp(-0.5 * ((np.arange(24) - 11.5) / 5.5) ** 2), 48)


@dataclass(frozen=True)
class GalleryParams:
    least_people: int = 40
    """For whitening and hubness correction. Raising it leaves more galleries on plain cosine."""
    sample: int = 1500
    """Views from which statistics are estimated. Time and memory grow with its square."""
    shortlist: int = 100
    """Identities whose single views are scored too. Raising it costs time for each probe."""
    nearest_view: float = 0.3
    """That view's share of a score, beside the identity's mean. Raising it lets one stray crop decide."""
    duplicate: float = 0.8
    """Cosine above which views count as one person. Raising it lets frequent people pull a camera's mean."""


GALLERY = GalleryParams()


@dataclass(frozen=True, eq=False)
class View:
    """One target as one camera saw it."""

    identity: str
    """Empty if nobody knows."""
    camera: str
    vectors: Floats
    """(crops, D)"""


def describe(embedder: Embedder, crop: Picture) -> Floats:
    """(D,) the embedding, then HSV histograms of six horizontal stripes, since networks learn to overlook colour."""
    (embedding,) = embedder.embed(crop, np.array([[0, 0, crop.shape[1], crop.shape[0]]], dtype=float))
    small = cv2.resize(crop, (24, 48), interpolation=cv2.INTER_AREA)
    hue, saturation, value = cv2.cvtColor(small, cv2.COLOR_RGB2HSV_FULL).reshape(-1, 3).T.astype(int)
    lightness = np.digitize(value / max(value.mean(), 1), [0.35, 0.5, 0.7, 0.9, 1.15, 1.45, 1.8])
    colours = np.bincount(_STRIPES * 48 + hue // 16 * 3 + np.digitize(saturation, [31, 77]), _CENTRE_WEIGHTS, 288)
    shades = np.bincount(_STRIPES * 16 + lightness * 2 + (saturation > 51), _CENTRE_WEIGHTS, 96)
    return np.concatenate([embedding, _COLOUR_WEIGHT * unit(np.sqrt([*colours, *shades]))]).astype(np.float16)


def unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


class Gallery:
    """Labelled views, ready to search. The `unlabelled` ones only help to estimate each camera's mean.

    `blind` is for probes too few to estimate their camera's. The directions in which known cameras differ are then
    suppressed (nuisance attribute projection).
    """

    def __init__(self, views: Sequence[View], unlabelled: Sequence[View] = (), blind: bool = False) -> None:
        views = sorted(views, key=lambda view: view.identity)
        self.identities = list(dict.fromkeys(view.identity for view in views))
        places = {identity: place for place, identity in enumerate(self.identities)}
        labels = np.array([places[view.identity] for view in views])
        everyone = [*views, *unlabelled]
        means, cameras = _means(everyone), np.array([view.camera for view in everyone])
        sample = _sample(len(everyone))

        self._centres: dict[str, Floats] = {}
        self._centre, self._whitening = np.zeros(means.shape[1], dtype=np.float32), None
        if max(len(places), _inverse_counts(means[sample]).sum()) >= GALLERY.least_people:
            self._centre = means.mean(axis=0)
            self._centres = {camera: self._camera_centre(means[cameras == camera]) for camera in set(cameras)}
            camera_offsets = np.array(list(self._centres.values())) - self._centre
            self._whitening = _whitening(
                views, self._centred(means, cameras)[: len(views)], labels, camera_offsets * blind
            )
        self._views = self._project(means[: len(views)], cameras[: len(views)])
        self._counts = np.bincount(labels)
        self._firsts = np.cumsum(self._counts) - self._counts
        crops = np.array([len(view.vectors) for view in views])
        self._prototypes = unit(_class_sums(self._views, labels, crops / (crops + 1)))

        # Hubness correction, as in CSLS: someone who resembles everybody would come first for every weak probe.
        self._hubness: Floats = np.zeros(len(places), dtype=np.float32)
        if len(places) >= GALLERY.least_people:
            cohort = self._prototypes[_sample(len(places))]
            nearest = -np.partition(-self._prototypes @ cohort.T, 11, axis=1)[:, :11]
            hubness = np.sort(nearest, axis=1)[:, :-1].mean(axis=1)
            self._hubness = (0.2 if blind else 0.4) * (hubness - hubness.mean())
        self._impostor_median, self._impostor_spread = self._impostor_statistics(
            self._project(means[sample], cameras[sample])
        )

    def scores(self, probes: Sequence[View]) -> Floats:
        """(probes, identities) cosine similarity, blended from the identity's mean and its nearest view."""
        vectors = self._project(_means(probes), np.array([probe.camera for probe in probes]))
        scores = vectors @ self._prototypes.T
        # Views outnumber identities several times, and matter only among the likeliest.
        for vector, row in zip(vectors, scores, strict=True):
            listed = np.argpartition(self._hubness - row, min(GALLERY.shortlist, len(row) - 1))[: GALLERY.shortlist]
            counts = self._counts[listed]
            firsts = np.cumsum(counts) - counts
            views = np.repeat(self._firsts[listed] - firsts, counts) + np.arange(counts.sum())
            row[listed] += GALLERY.nearest_view * (
                np.maximum.reduceat(self._views[views] @ vector, firsts) - row[listed]
            )
        return scores - self._hubness

    def contested(self, probes: Sequence[View]) -> Floats:
        """`scores` for distinct targets of one camera, re-ranked: an identity scores a little lower where a dissimilar
        probe fits it better."""
        scores = self.scores(probes)
        vectors = self._project(_means(probes), np.array([probe.camera for probe in probes]))
        unlike = (vectors @ vectors.T < 0.45)[:, scores.argmax(axis=0)]
        return scores - 0.15 * (scores.max(axis=0) - scores) * unlike

    def evidence(self, scores: Floats) -> Floats:
        """The log-likelihood ratio of each score, same target against another: the score is Z-normalised by the
        impostors' scores, then mapped by a curve that follows the counts on Market-1501."""
        z_scores = (_log_similarity(scores) - self._impostor_median) / self._impostor_spread
        if self._whitening is None:
            return np.interp(z_scores, [-0.5, 1.5, 4.5, 7, 12], [-7, -1.4, 3.5, 6.5, 10])
        return np.interp(z_scores, [0.5, 2.5, 5.5, 11, 20], [-7, -1.5, 2.8, 6.5, 11])

    def _camera_centre(self, means: Floats) -> Floats:
        means = means[_sample(len(means))]
        shares = _inverse_counts(means)
        return (shares @ means + 10 * self._centre) / (shares.sum() + 10)

    def _centred(self, means: Floats, cameras: np.ndarray) -> Floats:
        return means - np.array([self._centres.get(camera, self._centre) for camera in cameras])

    def _project(self, means: Floats, cameras: np.ndarray) -> Floats:
        return unit(means if self._whitening is None else self._centred(means, cameras) @ self._whitening)

    def _impostor_statistics(self, vectors: Floats) -> tuple[float, float]:
        """The median and spread of the log similarity of two different targets, which most pairs of views are."""
        similarity = _log_similarity((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)])
        if self._whitening is not None:
            low, middle, high = np.percentile(similarity, [16, 50, 84])
            return float(middle), max(float(high - low) / 2, 0.01)
        # A handful of views may all be one person, so what is usual for people counts as several pairs.
        low, middle = np.percentile([*similarity, *np.linspace(0.65, 1.25, 12)], [16, 50])
        return max(float(middle), 0.8), max(float(middle - low), 0.17)


def _log_similarity(scores: Floats) -> Floats:
    return -np.log(np.maximum(1 - scores, 0.01))


def _means(views: Sequence[View]) -> Floats:
    return np.array([view.vectors.mean(axis=0, dtype=np.float32) for view in views])


def _sample(count: int) -> Ints:
    return np.random.default_rng(0).permutation(count)[: GALLERY.sample]


def _inverse_counts(means: Floats) -> Floats:
    """For each view, 1 over the number of views that seem to be the same person."""
    return (1 / (unit(means) @ unit(means).T > GALLERY.duplicate).sum(axis=1).clip(1)).astype(np.float32)


def _class_sums(vectors: Floats, labels: Ints, weights: Floats) -> Floats:
    return csr_array((weights.astype(np.float32), (labels, np.arange(len(labels))))) @ vectors


def _whitening(views: Sequence[View], centred: Floats, labels: Ints, camera_offsets: Floats) -> Floats:
    """(D, D) the inverse Cholesky factor of the within-class scatter (between a person's views, and between a view's
    crops), shrunk toward the identity matrix. The directions of the (N, D) `camera_offsets` all but vanish."""
    counts = np.bincount(labels)
    between = centred - _class_sums(centred, labels, 1 / counts[labels])[labels]
    crops = [views[place].vectors[:8].astype(np.float32) for place in _sample(len(views))]
    within = np.concatenate([vectors - vectors.mean(axis=0) for vectors in crops])
    # The counts are raised so that a scatter from few pictures weighs little.
    scatter = between.T @ between / (len(labels) - len(counts) + 100) + 0.5 * within.T @ within / (len(within) + 100)
    identity = np.eye(len(scatter), dtype=np.float32)
    scatter += max(2 * np.trace(scatter), 0.2) / len(scatter) * identity
    lower = np.linalg.cholesky(scatter + 20 * camera_offsets.T @ camera_offsets / len(camera_offsets))
    return np.ascontiguousarray(solve_triangular(lower, identity, lower=True).T)
