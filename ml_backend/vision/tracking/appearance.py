"""How alike two chains look, judged by how well looks tell targets apart in this very video."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from ml_backend.vision.tracking.scene import Scene
from ml_backend.vision.tracking.tracklets import Tracklets, pairs_within
from tracks.arrays import Floats, Ints

_DIMENSIONS = 96
_MEMORY_SECONDS = 3.0
"""A chain's end is described by the crops within about this time of it."""
_LEARNING_SECONDS = (0.3, 1.5)
_FEWEST_PAIRS = 3
_STRONGEST = (-10.0, 5.0)
"""Log odds. Unlike looks say more than like ones, since people dress alike."""


class Appearance:
    """Learns from chains that are surely one target each: crops of one chain show what alike means here, and crops of
    simultaneous chains what unlike means. Where all wear the same kit the two are close, and looks count for little."""

    def __init__(self, scene: Scene, embedded: Ints, embeddings: Floats, sure: Tracklets) -> None:
        self._scene, self._rows = scene, embedded
        self._vectors = _particulars(embeddings)
        self._slope = self._middle = 0.0

        owner, times = self._owners(sure), scene.times[embedded]
        begins, ends = scene.times[sure.first], scene.times[sure.last]
        alike, unlike = [], []
        for i, j in pairs_within(times, times, *_LEARNING_SECONDS):
            a, b = owner[i], owner[j]
            cosines = np.vecdot(self._vectors[i], self._vectors[j])
            alike.append(cosines[(a == b) & (a >= 0)])
            unlike.append(cosines[(a != b) & (a >= 0) & (b >= 0) & (ends[a] >= begins[b]) & (ends[b] >= begins[a])])
        same, other = np.concatenate(alike), np.concatenate(unlike)
        if min(len(same), len(other)) >= _FEWEST_PAIRS:
            self._middle = (same.mean() + other.mean()) / 2
            self._slope = max(same.mean() - other.mean(), 0) / ((same.var() + other.var()) / 2 + 0.05**2)

    def judge(self, chains: Tracklets) -> Callable[[Ints, Ints], Floats]:
        """A function from pairs of these chains, earlier and later, to the log odds that they are one target."""
        tails, tail_trust = self._ends(chains, chains.last)
        heads, head_trust = self._ends(chains, chains.first)

        def log_odds(before: Ints, after: Ints) -> Floats:
            evidence = self._slope * (np.vecdot(tails[before], heads[after]) - self._middle)
            return tail_trust[before] * head_trust[after] * np.clip(evidence, *_STRONGEST)

        return log_odds

    def _owners(self, chains: Tracklets) -> Ints:
        """The chain of each embedded detection, or -1."""
        owner = np.full(len(self._scene.times), -1)
        owner[chains.rows] = chains.owner
        return owner[self._rows]

    def _ends(self, chains: Tracklets, end_rows: Ints) -> tuple[Floats, Floats]:
        """Each chain's mean look near one end, and from 0 to 1 how much was seen of it."""
        scene, owner = self._scene, self._owners(chains)
        crops = np.flatnonzero(owner >= 0)
        rows, owner = self._rows[crops], owner[crops]
        age = np.abs(scene.times[rows] - scene.times[end_rows][owner])
        weight = scene.scores[rows] * (1 - scene.hidden[rows]) ** 2 * np.exp(-age / _MEMORY_SECONDS)
        mixing = csr_array((weight.astype(np.float32), (owner, crops)), shape=(len(chains), len(self._vectors)))
        seen = np.bincount(owner, weight, len(chains))
        return _unit(mixing @ self._vectors), np.sqrt(seen / (seen + 0.5))


def _particulars(embeddings: Floats) -> Floats:
    """The embeddings without what all share (light, background, camera), along the directions in which they differ."""
    if not len(embeddings):
        return embeddings.astype(np.float32)
    some = embeddings[:: len(embeddings) // 1000 + 1].astype(np.float32)
    mean = some.mean(axis=0)
    directions = np.linalg.eigh((some - mean).T @ (some - mean))[1][:, -_DIMENSIONS:]
    parts = np.array_split(embeddings, len(embeddings) // 1000 + 1)
    return _unit(np.concatenate([(part - mean) @ directions for part in parts]))


def _unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
