"""Joining detections into one chain per target, over the whole video.

Every detection starts as a chain. Each round scores all possible links, lets them compete, and makes those that are
nearly certain. Early rounds join only neighbours and stop wherever targets cross. Later ones, knowing the pieces'
speeds and looks, bridge longer gaps on weaker evidence.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ml_backend.vision.tracking.appearance import Appearance
from ml_backend.vision.tracking.motion import Motion
from ml_backend.vision.tracking.scene import Scene
from ml_backend.vision.tracking.tracklets import Tracklets, pairs_within
from tracks.arrays import Floats, Ints

_SEED_SCORE = 0.3
"""Weaker detections are left for `paths`, and so are those nearly inside another."""
_SEED_HIDDEN = 0.9
_LEAST_EVIDENCE = 0.1
"""Score times seconds. Scraps below this are dropped before the long links, which they would steal."""
_CONTINUES = 3.0
"""Log odds that a chain goes on, before any evidence."""
_ALONE, _ALONE_SECONDS = 3.0, 0.6
"""More log odds across a gap of up to about this long, for a class of which the video shows one or two at a time. What
appears in mid-picture just as such a target vanishes can hardly be another."""
_OTHER_CLASS = -4.0
_HOPELESS = -8.0


class _Round(NamedTuple):
    reach: float
    """Seconds. Links this long are made; 0 means to the next sample."""
    certainty: float
    horizon: float
    """Seconds. Links this long compete."""
    overlap: float = 0.0
    """Seconds by which two chains of one target may overlap, as when a second box appears on it."""


_BY_MOTION = (_Round(0, 0.98, 0), _Round(0, 0.98, 0))
_SHORT = (_Round(0, 0.9, 1), _Round(0.5, 0.9, 1), _Round(0.5, 0.8, 1))
_LONG = tuple(
    _Round(reach, certainty, horizon=4, overlap=0.3)
    for reach, certainty in ((1, 0.9), (1, 0.7), (2, 0.8), (2, 0.6), (4, 0.7), (4, 0.5))
)


def link(scene: Scene, embedded: Ints, embeddings: Floats) -> list[Ints]:
    """Each target's rows of the scene, in order of time."""
    seeds = np.flatnonzero((scene.scores >= _SEED_SCORE) & (scene.hidden < _SEED_HIDDEN))
    if not len(seeds):
        return []
    chains = Tracklets.of(scene, seeds, seeds)
    for round_ in _BY_MOTION:
        chains = _joined(scene, chains, None, round_)
    appearance = Appearance(scene, embedded, embeddings, chains)
    for round_ in _SHORT:
        chains = _joined(scene, chains, appearance, round_)

    kept = scene.enough(chains.sum(scene.scores[chains.rows]), _LEAST_EVIDENCE)[chains.owner]
    if not kept.any():
        return []
    chains = Tracklets.of(scene, chains.rows[kept], chains.owner[kept])
    for round_ in _LONG:
        chains = _joined(scene, chains, appearance, round_)
    return np.split(chains.rows, chains.starts[1:])


def _joined(scene: Scene, chains: Tracklets, appearance: Appearance | None, round_: _Round) -> Tracklets:
    first, last = chains.first, chains.last
    begins, ends = scene.times[first], scene.times[last]
    alone = _aloneness(scene, chains.rows)
    motion = Motion(scene, chains, alone[first] > 0)
    looks = appearance.judge(chains) if appearance else None
    neighbours = 1.5 * scene.step
    alone *= ~scene.clipped.any(axis=1)

    candidates = []
    for i, j in pairs_within(ends, begins, 1e-6 - round_.overlap, max(round_.horizon, neighbours)):
        possible = (begins[j] > begins[i]) & (ends[j] > ends[i]) & (scene.shots[last[i]] == scene.shots[first[j]])
        i, j = i[possible], j[possible]
        gap = begins[j] - ends[i]
        log_odds = _CONTINUES + motion.log_odds(i, j, gap) - 1.8 * np.log1p(np.abs(gap - scene.step) / 0.15)
        log_odds += _ALONE * alone[last[i]] * alone[first[j]] * (gap > 0) * np.exp(-((gap / _ALONE_SECONDS) ** 2))
        log_odds += _OTHER_CLASS * (scene.classes[last[i]] != scene.classes[first[j]])
        i, j, log_odds = (column[log_odds > _HOPELESS] for column in (i, j, log_odds))
        candidates.append((i, j, log_odds + looks(i, j) if looks else log_odds))
    i, j, log_odds = map(np.concatenate, zip(*candidates, strict=True))

    made = _probabilities(i, j, np.exp(log_odds)) > round_.certainty
    made &= begins[j] - ends[i] <= max(round_.reach, neighbours)
    graph = coo_array((np.ones(made.sum()), (i[made], j[made])), shape=(len(chains), len(chains)))
    return Tracklets.of(scene, chains.rows, connected_components(graph, directed=False)[1][chains.owner])


def _aloneness(scene: Scene, rows: Ints) -> Floats:
    """For each detection, from 0 if these rows show three of its class at a time, to 1 for one and a half or fewer."""
    alone = np.zeros(len(scene.classes))
    for kind in np.unique(scene.classes[rows]):
        samples = scene.samples[rows[scene.classes[rows] == kind]]
        alone[scene.classes == kind] = np.interp(len(samples) / len(np.unique(samples)), (1.5, 3), (1, 0))
    return alone


def _probabilities(before: Ints, after: Ints, odds: Floats) -> Floats:
    """Each link's probability, given that a chain has at most one successor and one predecessor.

    Belief propagation over the assignment problem: each side tells the other how strong a link's rivals are.
    """

    def rivals(ends: Ints, claims: Floats) -> Floats:
        return 1 + np.maximum(np.bincount(ends, claims)[ends] - claims, 0)

    claims = odds
    for _ in range(30):
        claims = odds / rivals(after, odds / rivals(before, claims))
    return claims / (claims + rivals(before, claims))
