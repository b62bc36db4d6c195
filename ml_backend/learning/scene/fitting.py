"""Training many small classifiers on noisy candidates, and keeping those that a trusted set bears out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from ml_backend.learning.scene.ensemble import Ensemble
from ml_backend.learning.scene.evidence import Evidence
from ml_backend.learning.scene.truth import Truth, Verdicts
from ml_backend.vision.analysis import Analysis
from ml_backend.vision.tracking.tracker import find_tracks
from tracks.annotation import IGNORE, Annotation
from tracks.arrays import Bools, Floats
from tracks.boxes import sizes

_TRAINED, _KEPT = 32, 8
_MEMBER_ROWS = 1500
_MOST_ROWS = 4000
"""Of one video and class."""
_FEWEST_BOXES = 30
_CAUTION = 5.0
"""The penalty on squared weights. Raising it keeps the members nearer to the detector."""
_DESCRIPTOR_WEIGHT = 0.3
"""Against context, as there are many more of them."""
_EDGE_CAUTION = 30.0

_LINKED_SCORE, _CANDIDATE_BAR = 0.1, 0.3
_TRUSTED_SECONDS, _TRUSTED_SHARE, _TRUSTED_LEAST = 1.0, 0.75, 0.42
"""A trusted track lasts this long, and scores this share of what is usual in its video, and at least so much."""
_HELD_OUT = 1 / 3


@dataclass(frozen=True, eq=False)
class Footage:
    """One analysed video. The last third of it, or of its labelled frames, is held out."""

    analysis: Analysis
    labelled: Truth | None = None

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence.of(self.analysis)

    @cached_property
    def candidates(self) -> Truth:
        """Whatever the detections chain into, however weakly."""
        seen = self.analysis.above(_LINKED_SCORE)
        tracks = find_tracks(seen, {kind: str(kind) for kind in set(seen.detections.classes.tolist())}, _CANDIDATE_BAR)
        return Truth(Annotation("", seen.video, tuple(tracks)), seen.covered)

    @cached_property
    def confident(self) -> Bools:
        """Which of the candidate tracks are long and confident."""
        tracks, video = self.candidates.annotation.tracks, self.analysis.video
        scores, lengths = np.array([(track.score, len(track.keyframes)) for track in tracks]).reshape(-1, 2).T
        usual = np.quantile(scores, 0.5, weights=lengths, method="inverted_cdf") if tracks else 0
        long = lengths / video.fps >= min(_TRUSTED_SECONDS, video.frame_count / video.fps / 4)
        return long & (scores >= max(_TRUSTED_SHARE * usual, _TRUSTED_LEAST))

    @cached_property
    def trusted(self) -> Truth:
        if self.labelled:
            return self.labelled
        annotation = self.candidates.annotation
        tracks = tuple(track for track, sure in zip(annotation.tracks, self.confident, strict=True) if sure)
        return replace(self.candidates, annotation=replace(annotation, tracks=tracks))

    @cached_property
    def test(self) -> Truth:
        """The trusted boxes of the held-out frames. A box on a weaker track is neither right nor wrong there."""
        if self.labelled:
            return self.labelled.on(self.held_out)
        annotation = self.candidates.annotation
        pairs = zip(annotation.tracks, self.confident, strict=True)
        tracks = tuple(track if sure else replace(track, label=IGNORE) for track, sure in pairs)
        return Truth(replace(annotation, tracks=tracks), self.held_out)

    @cached_property
    def held_out(self) -> Bools:
        known = self.trusted.frames
        return known & (np.cumsum(known) > (1 - _HELD_OUT) * known.sum())


@dataclass(frozen=True, eq=False)
class _Examples:
    features: Floats
    logits: Floats
    chances: Floats
    """That the detection is a target: 0 for background, 1 on a trusted track."""
    tracks: Floats
    """A number for each candidate track."""
    shifts: Floats
    """(N, 4) from its box to its track's."""
    pulls: Floats


def fit(targets: Sequence[Footage], judges: Sequence[Footage], classes: Collection[int]) -> dict[int, Ensemble]:
    """An ensemble for each class of which the targets show enough. The judges' trusted boxes choose its members."""
    ensembles = {}
    for kind in sorted(classes):
        random = np.random.default_rng(kind)
        taught = _joined(
            [_candidates(footage, kind, random) for footage in targets if kind in footage.candidates.classes]
        )
        if taught and (taught.chances == 1).sum() >= _FEWEST_BOXES:
            able = [footage for footage in judges if kind in footage.trusted.classes]
            able = able or [footage for footage in targets if kind in footage.trusted.classes]
            trusted = _joined([_examples(footage, footage.trusted, kind, random) for footage in able])
            ensembles[kind] = _ensemble(taught, trusted or taught, targets[0].evidence.descriptors.shape[1], random)
    return ensembles


def _candidates(footage: Footage, kind: int, random: np.random.Generator) -> _Examples:
    found = _examples(footage, footage.candidates, kind, random)
    scores = np.array([track.score for track in footage.candidates.annotation.tracks])
    chances = np.append(np.where(footage.confident, 1, scores), 0)[found.tracks.astype(int)]
    return replace(found, chances=chances, tracks=found.tracks + random.random())


def _examples(footage: Footage, truth: Truth, kind: int, random: np.random.Generator) -> _Examples:
    verdicts, evidence = Verdicts.of(footage.analysis, truth.on(~footage.held_out), kind), footage.evidence
    rows = random.permutation(np.flatnonzero(verdicts.counted))[:_MOST_ROWS]
    xyxy = footage.analysis.detections.xyxy[rows]
    shifts = (verdicts.xyxy[rows] - xyxy) / np.tile(sizes(xyxy), 2)
    hits, tracks = verdicts.hits[rows] * 1.0, verdicts.tracks[rows]
    return _Examples(evidence.features(rows), evidence.logits[rows], hits, tracks, shifts, evidence.pulls[rows])


def _joined(parts: Sequence[_Examples]) -> _Examples | None:
    return (
        _Examples(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True))) if parts else None
    )


def _ensemble(taught: _Examples, trusted: _Examples, descriptors: int, random: np.random.Generator) -> Ensemble:
    basis = _standardising(taught.features, descriptors)
    features, tracks = taught.features @ basis, np.unique(taught.tracks, return_inverse=True)[1]
    members = []
    for _ in range(_TRAINED):
        # A weak track is a target or background as a whole, so some members are free of each false one.
        positive = random.random(tracks.max() + 1)[tracks] < taught.chances
        rows = random.permutation(len(features))[: min(_MEMBER_ROWS, len(features) * 2 // 3)]
        members.append(basis @ _classifier(features[rows], taught.logits[rows], positive[rows]))
    weights = np.column_stack(members)
    margins = (trusted.logits[:, None] + trusted.features @ weights) * np.where(trusted.chances == 1, 1, -1)[:, None]
    best = np.argsort(np.logaddexp(0, -margins).sum(axis=0), kind="stable")[:_KEPT]

    sure = taught.chances == 1
    edges = np.column_stack(
        [_edge(features[sure], taught.pulls[sure, side], taught.shifts[sure, side]) for side in range(4)]
    )
    return Ensemble(weights[:, best], basis @ edges[: len(basis)], edges[len(basis) :].T)


def _standardising(features: Floats, descriptors: int) -> Floats:
    """(D, D) the map to columns of mean 0 and like spread. The first column is the constant."""
    scale = 1 / (features.std(axis=0) + 0.01)
    scale[len(scale) - descriptors :] *= _DESCRIPTOR_WEIGHT
    basis = np.diag(scale)
    basis[0] = -features.mean(axis=0) * scale
    basis[0, 0] = 5
    return basis


def _classifier(features: Floats, logits: Floats, positive: Bools) -> Floats:
    """Logistic regression on top of the detector's own logit, by damped Newton steps."""
    weights = np.zeros(features.shape[1])
    for _ in range(5):
        chances = expit(logits + features @ weights)
        scaled = features * np.sqrt(chances * (1 - chances) + 0.02)[:, None]
        curvature = scaled.T @ scaled + _CAUTION * np.eye(len(weights))
        weights -= np.linalg.solve(curvature, features.T @ (chances - positive) + _CAUTION * weights)
    return weights


def _edge(features: Floats, pulls: Floats, shifts: Floats) -> Floats:
    """Ridge regression, which hardly restrains the pulls."""
    columns = np.hstack([features, pulls])
    caution = _EDGE_CAUTION * np.append(np.ones(features.shape[1]), np.full(pulls.shape[1], 1e-3))
    return np.linalg.solve(columns.T @ columns + np.diag(caution), columns.T @ shifts)
