"""Fitting a scene model by self-training: bagged classifiers on pseudo-labels, selected on a trusted set."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from ml_backend.learning.scene.evaluation import GroundTruth, Matches
from ml_backend.learning.scene.model import DetectionFeatures, Ensemble
from ml_backend.vision.analysis import Analysis
from ml_backend.vision.tracking.tracker import find_tracks
from tracks.annotation import IGNORE, Annotation
from tracks.arrays import Bools, Floats, Table
from tracks.boxes import sizes


@dataclass(frozen=True)
class FitParams:
    trained_members: int = 32
    kept_members: int = 8
    member_rows: int = 1500
    video_rows: int = 4000
    """The most detections for one member, and of one video and class. Raising any of these four costs time."""
    min_boxes: int = 30
    """On confident tracks. A class with fewer is left to the detector."""
    l2_penalty: float = 5.0
    box_l2_penalty: float = 30.0
    """Raising them keeps the scores and the boxes nearer to the detector's."""
    descriptor_weight: float = 0.3
    """Against the context, which has far fewer columns."""
    candidate_box_score: float = 0.1
    candidate_track_score: float = 0.3
    """Below these, boxes and tracks are background."""
    confident_seconds: float = 1.0
    confident_share: float = 0.75
    confident_score: float = 0.42
    """A confident track lasts this long, and scores this share of its video's median, and at least so much."""
    held_out_share: float = 1 / 3


_PARAMS = FitParams()


@dataclass(frozen=True, eq=False)
class AnalysedVideo:
    """One analysed video. The last third of it, or of its labelled frames, is held out."""

    analysis: Analysis
    labelled: GroundTruth | None = None

    @cached_property
    def features(self) -> DetectionFeatures:
        return DetectionFeatures.of(self.analysis)

    @cached_property
    def candidates(self) -> GroundTruth:
        """Pseudo-labels: every track that the detections link into, however weak."""
        analysis = self.analysis.above(_PARAMS.candidate_box_score)
        labels = {kind: str(kind) for kind in set(analysis.detections.classes.tolist())}
        tracks = find_tracks(analysis, labels, _PARAMS.candidate_track_score)
        return GroundTruth(Annotation("", analysis.video, tuple(tracks)), analysis.covered)

    @cached_property
    def confident(self) -> Bools:
        """Which of the candidate tracks are long and confident."""
        tracks, video = self.candidates.annotation.tracks, self.analysis.video
        scores, lengths = np.array([(track.score, len(track.keyframes)) for track in tracks]).reshape(-1, 2).T
        median = np.quantile(scores, 0.5, weights=lengths, method="inverted_cdf") if tracks else 0
        long = lengths / video.fps >= min(_PARAMS.confident_seconds, video.frame_count / video.fps / 4)
        return long & (scores >= max(_PARAMS.confident_share * median, _PARAMS.confident_score))

    @cached_property
    def trusted(self) -> GroundTruth:
        """People's labels, or else the confident tracks."""
        if self.labelled:
            return self.labelled
        annotation = self.candidates.annotation
        tracks = tuple(track for track, sure in zip(annotation.tracks, self.confident, strict=True) if sure)
        return replace(self.candidates, annotation=replace(annotation, tracks=tracks))

    @cached_property
    def test(self) -> GroundTruth:
        """The trusted boxes of the held-out frames. A box on a weaker track is neither right nor wrong there."""
        if self.labelled:
            return self.labelled.on(self.held_out)
        annotation = self.candidates.annotation
        pairs = zip(annotation.tracks, self.confident, strict=True)
        tracks = tuple(track if sure else replace(track, label=IGNORE) for track, sure in pairs)
        return GroundTruth(replace(annotation, tracks=tracks), self.held_out)

    @cached_property
    def held_out(self) -> Bools:
        known = self.trusted.frames
        return known & (np.cumsum(known) > (1 - _PARAMS.held_out_share) * known.sum())


@dataclass(frozen=True, eq=False)
class _Examples(Table):
    features: Floats
    logits: Floats
    probabilities: Floats
    """That the detection is a target: 0 for background, 1 on a trusted track."""
    tracks: Floats
    """A number for each candidate track."""
    shifts: Floats
    """(N, 4) from its box to its track's."""
    pulls: Floats


def fit(
    targets: Sequence[AnalysedVideo], validation: Sequence[AnalysedVideo], classes: Collection[int]
) -> dict[int, Ensemble]:
    """An ensemble for each class of which the targets show enough. Members are selected by their log loss on
    the trusted boxes of `validation`, or else of the targets."""
    ensembles = {}
    for kind in sorted(classes):
        random = np.random.default_rng(kind)
        parts = [_pseudo_labelled(video, kind, random) for video in targets if kind in video.candidates.classes]
        if parts and ((noisy := _Examples.joined(parts)).probabilities == 1).sum() >= _PARAMS.min_boxes:
            able = [video for video in validation if kind in video.trusted.classes]
            able = able or [video for video in targets if kind in video.trusted.classes]
            trusted = _Examples.joined([_examples(video, video.trusted, kind, random) for video in able] or parts)
            ensembles[kind] = _ensemble(noisy, trusted, targets[0].features.descriptors.shape[1], random)
    return ensembles


def _pseudo_labelled(video: AnalysedVideo, kind: int, random: np.random.Generator) -> _Examples:
    found = _examples(video, video.candidates, kind, random)
    scores = np.array([track.score for track in video.candidates.annotation.tracks])
    probabilities = np.append(np.where(video.confident, 1, scores), 0)[found.tracks.astype(int)]
    return replace(found, probabilities=probabilities, tracks=found.tracks + random.random())


def _examples(video: AnalysedVideo, truth: GroundTruth, kind: int, random: np.random.Generator) -> _Examples:
    matches, features = Matches.of(video.analysis, truth.on(~video.held_out), kind), video.features
    rows = random.permutation(np.flatnonzero(matches.counted))[: _PARAMS.video_rows]
    xyxy = video.analysis.detections.xyxy[rows]
    shifts = (matches.xyxy[rows] - xyxy) / np.tile(sizes(xyxy), 2)
    hits, tracks = matches.hits[rows] * 1.0, matches.tracks[rows]
    return _Examples(features.matrix(rows), features.logits[rows], hits, tracks, shifts, features.pulls[rows])


def _ensemble(noisy: _Examples, trusted: _Examples, descriptors: int, random: np.random.Generator) -> Ensemble:
    basis = _standardiser(noisy.features, descriptors)
    features, tracks = noisy.features @ basis, np.unique(noisy.tracks, return_inverse=True)[1]
    members = []
    for _ in range(_PARAMS.trained_members):
        # A weak track is a target or background as a whole, so some members are free of each false one.
        positive = random.random(tracks.max() + 1)[tracks] < noisy.probabilities
        rows = random.permutation(len(features))[: min(_PARAMS.member_rows, len(features) * 2 // 3)]
        members.append(basis @ _logistic_regression(features[rows], noisy.logits[rows], positive[rows]))
    weights = np.column_stack(members)
    margins = (trusted.logits[:, None] + trusted.features @ weights) * np.where(trusted.probabilities == 1, 1, -1)[
        :, None
    ]
    best = np.argsort(np.logaddexp(0, -margins).sum(axis=0), kind="stable")[: _PARAMS.kept_members]

    sure = noisy.probabilities == 1
    edges = np.column_stack(
        [_edge_regression(features[sure], noisy.pulls[sure, side], noisy.shifts[sure, side]) for side in range(4)]
    )
    return Ensemble(weights[:, best], basis @ edges[: len(basis)], edges[len(basis) :].T)


def _standardiser(features: Floats, descriptors: int) -> Floats:
    """(D, D) the map to columns of mean 0 and like spread. The first column is the constant."""
    scale = 1 / (features.std(axis=0) + 0.01)
    scale[len(scale) - descriptors :] *= _PARAMS.descriptor_weight
    basis = np.diag(scale)
    basis[0] = -features.mean(axis=0) * scale
    basis[0, 0] = 5
    return basis


def _logistic_regression(features: Floats, logits: Floats, positive: Bools) -> Floats:
    """L2-regularised, with the detector's logit as an offset, by damped Newton steps."""
    weights = np.zeros(features.shape[1])
    for _ in range(5):
        probabilities = expit(logits + features @ weights)
        scaled = features * np.sqrt(probabilities * (1 - probabilities) + 0.02)[:, None]
        hessian = scaled.T @ scaled + _PARAMS.l2_penalty * np.eye(len(weights))
        weights -= np.linalg.solve(hessian, features.T @ (probabilities - positive) + _PARAMS.l2_penalty * weights)
    return weights


def _edge_regression(features: Floats, pulls: Floats, shifts: Floats) -> Floats:
    """Ridge regression of one edge's shift. The temporal terms are few and reliable, so their penalty is slight."""
    columns = np.hstack([features, pulls])
    penalty = _PARAMS.box_l2_penalty * np.append(np.ones(features.shape[1]), np.full(pulls.shape[1], 1e-3))
    return np.linalg.solve(columns.T @ columns + np.diag(penalty), columns.T @ shifts)
