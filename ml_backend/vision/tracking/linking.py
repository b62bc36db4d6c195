"""Hierarchical tracklet association over the whole video.

Every detection starts as a tracklet. Each round scores all possible links, finds their marginal probabilities by belief
propagation, and makes those that are nearly certain. Early rounds join only neighbours and stop wherever targets cross.
Later ones, knowing the tracklets' velocities and appearance, bridge longer gaps on weaker evidence.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ml_backend.vision.tracking.scene import Scene
from ml_backend.vision.tracking.tracklets import (
    AppearanceAffinity,
    AppearanceParams,
    MotionAffinity,
    MotionParams,
    Tracklets,
    pairs_within,
)
from tracks.arrays import Floats, Ints


class Round(NamedTuple):
    """In seconds: links up to `max_gap` are made (0: to the next sample), those up to `horizon` compete, and the two
    tracklets may `overlap`, as when a second box appears on a target."""

    max_gap: float
    min_probability: float
    horizon: float
    overlap: float = 0.0


@dataclass(frozen=True)
class LinkingParams:
    seed_score: float = 0.3
    """Weaker detections start no tracklet, and only fill gaps later. More loses faint targets."""
    seed_occlusion: float = 0.9
    """Nor do those with this share inside a better box. More admits duplicates."""
    min_evidence: float = 0.1
    """Score times seconds. Scraps below it are dropped before the long links, which they would steal."""
    continuation: float = 3.0
    """Prior log odds of a link. More gives fewer fragments and more identity switches."""
    lone_bonus: float = 3.0
    """Log odds added across gaps of about `lone_seconds`, for a class that shows one or two at a time. What appears in
    mid-picture just as such a target vanishes can hardly be another."""
    lone_seconds: float = 0.6
    class_change: float = -4.0
    """Log odds of a link between two classes."""
    gate: float = -8.0
    """Log odds under which a link is not considered. More saves time, and leaves appearance less to say."""
    motion_rounds: tuple[Round, ...] = (Round(0, 0.98, 0), Round(0, 0.98, 0))
    short_rounds: tuple[Round, ...] = (Round(0, 0.9, 1), Round(0.5, 0.9, 1), Round(0.5, 0.8, 1))
    long_rounds: tuple[Round, ...] = tuple(
        Round(*each, horizon=4, overlap=0.3) for each in ((1, 0.9), (1, 0.7), (2, 0.8), (2, 0.6), (4, 0.7), (4, 0.5))
    )
    motion: MotionParams = field(default_factory=MotionParams)
    appearance: AppearanceParams = field(default_factory=AppearanceParams)


def link(scene: Scene, embedded: Ints, embeddings: Floats, params: LinkingParams) -> list[Ints]:
    """Each target's rows of the scene, in order of time. `embedded` (M,) are the rows that have `embeddings` (M, D)."""
    seeds = np.flatnonzero((scene.scores >= params.seed_score) & (scene.occlusion < params.seed_occlusion))
    if not len(seeds):
        return []
    tracklets = Tracklets.of(scene, seeds, seeds)
    for round_ in params.motion_rounds:
        tracklets = _associate(scene, tracklets, None, round_, params)
    appearance = AppearanceAffinity(scene, embedded, embeddings, tracklets, params.appearance)
    for round_ in params.short_rounds:
        tracklets = _associate(scene, tracklets, appearance, round_, params)

    kept = scene.enough(tracklets.sum(scene.scores[tracklets.rows]), params.min_evidence)[tracklets.ids]
    if not kept.any():
        return []
    tracklets = Tracklets.of(scene, tracklets.rows[kept], tracklets.ids[kept])
    for round_ in params.long_rounds:
        tracklets = _associate(scene, tracklets, appearance, round_, params)
    return np.split(tracklets.rows, tracklets.starts[1:])


def _associate(
    scene: Scene, tracklets: Tracklets, appearance: AppearanceAffinity | None, round_: Round, params: LinkingParams
) -> Tracklets:
    first, last = tracklets.first, tracklets.last
    begins, ends = scene.times[first], scene.times[last]
    lone = _class_sparsity(scene, tracklets.rows)
    motion = MotionAffinity(scene, tracklets, lone[first] > 0, params.motion)
    similarity = appearance.between(tracklets) if appearance else None
    next_sample = 1.5 * scene.step
    lone *= ~scene.clipped.any(axis=1)

    candidates = []
    for i, j in pairs_within(ends, begins, 1e-6 - round_.overlap, max(round_.horizon, next_sample)):
        possible = (begins[j] > begins[i]) & (ends[j] > ends[i]) & (scene.shots[last[i]] == scene.shots[first[j]])
        i, j = i[possible], j[possible]
        gap = begins[j] - ends[i]
        log_odds = params.continuation + motion.log_odds(i, j, gap) - 1.8 * np.log1p(np.abs(gap - scene.step) / 0.15)
        soon = (gap > 0) * np.exp(-((gap / params.lone_seconds) ** 2))
        log_odds += params.lone_bonus * lone[last[i]] * lone[first[j]] * soon
        log_odds += params.class_change * (scene.classes[last[i]] != scene.classes[first[j]])
        i, j, log_odds = (column[log_odds > params.gate] for column in (i, j, log_odds))
        candidates.append((i, j, log_odds + similarity(i, j) if similarity else log_odds))
    i, j, log_odds = map(np.concatenate, zip(*candidates, strict=True))

    made = _belief_propagation(i, j, np.exp(log_odds)) > round_.min_probability
    made &= begins[j] - ends[i] <= max(round_.max_gap, next_sample)
    graph = coo_array((np.ones(made.sum()), (i[made], j[made])), shape=(len(tracklets), len(tracklets)))
    return Tracklets.of(scene, tracklets.rows, connected_components(graph, directed=False)[1][tracklets.ids])


def _class_sparsity(scene: Scene, rows: Ints) -> Floats:
    """For each detection, from 0 if these rows show three of its class at a time, to 1 for one and a half or fewer."""
    sparsity = np.zeros(len(scene.classes))
    for kind in np.unique(scene.classes[rows]):
        samples = scene.samples[rows[scene.classes[rows] == kind]]
        sparsity[scene.classes == kind] = np.interp(len(samples) / len(np.unique(samples)), (1.5, 3), (1, 0))
    return sparsity


def _belief_propagation(before: Ints, after: Ints, odds: Floats) -> Floats:
    """(P,) each link's marginal probability, given that a tracklet has at most one successor and one predecessor.

    Loopy belief propagation on the bipartite assignment graph: each side tells the other of a link's rivals.
    """

    def rivals(ends: Ints, messages: Floats) -> Floats:
        return 1 + np.maximum(np.bincount(ends, messages)[ends] - messages, 0)

    messages = odds
    for _ in range(30):
        messages = odds / rivals(after, odds / rivals(before, messages))
    return messages / (messages + rivals(before, messages))
