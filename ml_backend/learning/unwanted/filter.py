"""The filter: features of tracks, and a decision list of linear rules that hold back those like deleted ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Self

import numpy as np

from ml_backend.learning.stored import packed, unpacked
from ml_backend.vision.analysis import Analysis
from ml_backend.vision.track_matching import SampledBoxes
from ml_backend.vision.views import ANY_VIEW, same_background, same_camera, same_view, view_of
from tracks.arrays import Bools, Floats, Ints, Table
from tracks.boxes import centres, iou, sizes, to_xyxy
from tracks.track import Track

FORMAT = 2
"""The views of format 1 have no colours, and only its rules on place have a background."""
_ARRAYS = ("view", "weights", "thresholds")


@dataclass(frozen=True)
class RuleParams:
    jitter: float = 0.05
    """Body heights a second by which a standing person's box seems to move. Raising it hides slow motion."""
    embedding_iou: float = 0.5
    """From this IoU a detection's embedding counts for a track. Raising it leaves more tracks without one."""
    camera_speed: float = 0.01
    """Picture widths a second, above which the camera counts as moving."""
    min_spared: float = 0.2
    """The share of a label's tracks that a rule must leave in a video whose background it does not know."""


_PARAMS = RuleParams()


class Feature(IntEnum):
    """Motion is camera-compensated, in body heights and on a log scale. Position is in shares of the picture."""

    PEAK = 0
    """Speed over the fastest two seconds, toward the camera too. It is high for one who stands and later walks."""
    SPEED = 1
    REACH = 2
    """The diagonal of the box around its path."""
    DRIFT = 3
    """Speed across the picture, if the camera moves. It is low for one who goes along with the camera."""
    HEIGHT = 4
    X = 5
    """To YY: first and second moments of the foot point."""
    Y = 6
    XX = 7
    XY = 8
    YY = 9
    HEADING_X = 10
    HEADING_Y = 11
    SECONDS = 12


@dataclass(frozen=True, eq=False)
class TrackFeatures(Table):
    """A row per track. What could not be measured is NaN."""

    labels: np.ndarray
    """(N,) text, empty for a track without a label."""
    values: Floats
    """(N, len(Feature))"""
    embeddings: Floats
    """(N, D) the mean embedding, of unit length."""
    views: Floats
    """(N, V) as `view_of` gives them."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """A video in which nothing was embedded does not know the embeddings' length."""
        length = max(part.embeddings.shape[1] for part in parts)
        return super().joined([part if part.embeddings.shape[1] == length else part._blank(length) for part in parts])

    def _blank(self, length: int) -> Self:
        return replace(self, embeddings=np.full((len(self), length), np.nan, np.float32))


def track_features(tracks: Sequence[Track], analysis: Analysis, view: Floats = ANY_VIEW) -> TrackFeatures:
    values = np.array([_feature_row(track, analysis) for track in tracks]).reshape(-1, len(Feature))
    labels = np.array([track.label or "" for track in tracks], dtype=str)
    return TrackFeatures(
        labels, values, _mean_embeddings(tracks, analysis), np.broadcast_to(view, (len(tracks), len(view)))
    )


def _camera_moves(analysis: Analysis, samples: Ints) -> bool:
    (width, height), (zoom, shift) = analysis.video.size_wh, analysis.zooms_and_shifts(samples[1:])
    corners = np.array([[0], [complex(width, height)]])
    times = analysis.video.times[analysis.frames[samples]]
    paths = np.cumsum(np.insert((zoom - 1) * corners + shift, 0, 0, axis=1), axis=1) / width
    return len(samples) > 1 and max(np.abs(_velocities(path, times, 1)).mean() for path in paths) > _PARAMS.camera_speed


def _velocities(path: np.ndarray, times: Floats, seconds: float) -> np.ndarray:
    """Finite differences over about `seconds`, or over the whole of a shorter path. Points are complex, x + iy."""
    lag = int(np.clip(round(seconds / np.diff(times).mean()), 1, len(times) - 1))
    return (path[lag:] - path[:-lag]) / (times[lag:] - times[:-lag])


def _feature_row(track: Track, analysis: Analysis) -> Floats:
    shown = np.flatnonzero(track.keyframes.visible(analysis.frames))
    if len(shown) < 2:
        return np.full(len(Feature), np.nan)
    samples = np.arange(shown[0], shown[-1] + 1)
    frames, size_wh = analysis.frames[samples], np.array(analysis.video.size_wh)
    times, xyxy = analysis.video.times[frames], to_xyxy(track.keyframes.boxes(frames))
    points, heights = centres(xyxy) @ [1, 1j], np.maximum(sizes(xyxy)[:, 1], 1)
    zoom, shift = analysis.zooms_and_shifts(samples[1:])
    bodies = (heights[1:] + heights[:-1]) / 2
    ground, picture, log_scale = (
        np.append(0, np.cumsum(steps))
        for steps in (
            (points[1:] - zoom * points[:-1] - shift) / bodies,
            np.diff(points) / bodies,
            np.log(heights[1:] / heights[:-1] / np.abs(zoom)),
        )
    )
    peak = np.hypot(np.abs(_velocities(ground, times, 2)), _velocities(log_scale, times, 2)).max()
    reach = np.linalg.norm(np.ptp([ground.real, ground.imag, log_scale], axis=1))
    velocities = _velocities(ground, times, 1)
    drift = np.abs(_velocities(picture, times, 1)).mean() if _camera_moves(analysis, samples) else np.nan
    speed = np.abs(velocities).mean()  # For one who turns back it is over the two seconds' peak.
    motion = np.log(np.array([max(peak, speed), speed, reach, drift]) + _PARAMS.jitter)
    heading = velocities.mean() / np.exp(motion[Feature.SPEED])
    x, y = (np.column_stack([points.real, xyxy[:, 3]]) / size_wh - 0.5)[shown - shown[0]].T
    place = np.mean([x, y, x * x, x * y, y * y], axis=1)
    return np.array(
        [*motion, np.log(np.median(heights) / size_wh[1]), *place, heading.real, heading.imag, np.ptp(times)]
    )


def _mean_embeddings(tracks: Sequence[Track], analysis: Analysis) -> Floats:
    """(N, D) of the detections on each track, weighted by score and L2-normalised. NaN where there is none."""
    boxes, found = SampledBoxes.of(tracks, analysis.frames), analysis.detections[analysis.embedded]
    sums = np.zeros((len(tracks), analysis.embeddings.shape[1]), dtype=np.float32)
    for ours, theirs in boxes.shared_frames(analysis.samples[analysis.embedded]):
        overlaps = iou(boxes.xyxy[ours, None], found.xyxy[theirs])
        nearest = overlaps >= np.maximum(overlaps.max(axis=0), _PARAMS.embedding_iou)
        sums[boxes.tracks[ours]] += (nearest * found.scores[theirs]) @ analysis.embeddings[theirs]
    lengths = np.linalg.norm(sums, axis=1, keepdims=True)
    return sums / np.where(lengths > 0, lengths, np.nan)


@dataclass(frozen=True)
class Cue:
    """A subset of the features in which unwanted tracks may differ from wanted ones."""

    description: str
    """Completes "tracks that ..."."""
    columns: tuple[Feature, ...]
    """Empty for the appearance embedding."""
    alpha: float
    """The significance level that a rule must reach. Spectators are the usual case, so low motion needs the least."""
    low_motion: bool = False
    """The first column is low, and the others are safeguards. For other cues the direction is fitted too."""
    covers: Callable[[Floats, Floats], Bools] = same_view
    """The views that a rule from one view holds for. Size and speed depend on the camera, place on the scene."""

    def select(self, features: TrackFeatures) -> Floats:
        return features.values[:, self.columns] if self.columns else features.embeddings


_GUARDS, _PLACE = (Feature.PEAK, Feature.SECONDS), (Feature.X, Feature.Y)
CUES = {
    "standing": Cue("never move much", (Feature.PEAK, *_GUARDS), 0.025, low_motion=True),
    "slow": Cue("move slowly", (Feature.SPEED, *_GUARDS), 0.025, low_motion=True),
    "staying": Cue("stay where they are", (Feature.REACH, *_GUARDS), 0.01, low_motion=True),
    "escort": Cue("go along with the camera", (Feature.DRIFT, *_GUARDS), 0.01, low_motion=True),
    "speed": Cue("have the speed of deleted ones", (Feature.SPEED,), 0.001, covers=same_camera),
    "size": Cue("have the size of deleted ones", (Feature.HEIGHT,), 0.002, covers=same_camera),
    "side": Cue("are on one side of a camera's view", _PLACE, 0.004, covers=same_background),
    "area": Cue(
        "are in one part of a camera's view",
        (*_PLACE, Feature.XX, Feature.XY, Feature.YY),
        0.002,
        covers=same_background,
    ),
    "heading": Cue(
        "go one way in a camera's view", (Feature.HEADING_X, Feature.HEADING_Y), 0.002, covers=same_background
    ),
    "waiting": Cue("linger in one part of a camera's view", (*_PLACE, Feature.PEAK), 0.001, covers=same_background),
    "looks": Cue("look like deleted ones", (), 0.004),
}
"""In order of preference: the earlier ones are likelier to hold for other footage."""


@dataclass(frozen=True, eq=False)
class Rule:
    """An intersection of half-spaces: holds back a track if `weights @ features > thresholds` in every row."""

    cue: str
    label: str
    view: Floats
    """The view that it was proved on. It holds for no other."""
    weights: Floats
    """(K, D)"""
    thresholds: Floats

    def holds(self, features: TrackFeatures) -> Bools:
        cue = CUES[self.cue]
        if (values := cue.select(features)).shape[1] != self.weights.shape[1]:
            return np.zeros(len(features), dtype=bool)
        meant = (features.labels == self.label) & cue.covers(features.views, self.view)
        return meant & (values @ self.weights.T > self.thresholds).all(axis=1)

    def __str__(self) -> str:
        return f"{self.label} tracks that {CUES[self.cue].description}".strip()


@dataclass(frozen=True, eq=False)
class Filter:
    rules: tuple[Rule, ...] = ()

    @classmethod
    def load(cls, path: Path, embedder: str) -> Self:
        """`embedder` is the digest of the one in use. Rules on another's embeddings are left out."""
        stored = unpacked(path, FORMAT)
        rules = []
        for number, (cue, label) in enumerate(stored["rules"].tolist()):
            view, weights, thresholds = (stored[f"{name}{number}"] for name in _ARRAYS)
            rules.append(Rule(cue, label, np.append(view, ANY_VIEW[len(view) :]), weights, thresholds))
        return cls(tuple(rule for rule in rules if CUES[rule.cue].columns or stored["embedder"] == embedder))

    def to_bytes(self, embedder: str) -> bytes:
        arrays = {f"{name}{number}": getattr(rule, name) for number, rule in enumerate(self.rules) for name in _ARRAYS}
        names = np.array([(rule.cue, rule.label) for rule in self.rules], dtype=str)
        return packed(FORMAT, arrays | {"embedder": embedder, "rules": names})

    def held(self, tracks: Sequence[Track], analysis: Analysis, path: Path) -> dict[Track, Rule]:
        """Those of a video's tracks that it holds back, each with a rule that does."""
        features = track_features(tracks, analysis, view_of(path, analysis.video))
        found: dict[int, Rule] = {}
        for rule in self.rules:
            holds, own = rule.holds(features), features.labels == rule.label
            spared = (own & ~holds & ~np.isin(np.arange(len(features)), list(found))).sum()
            if spared >= _PARAMS.min_spared * own.sum() or same_background(features.views, rule.view).any():
                found = dict.fromkeys(np.flatnonzero(holds).tolist(), rule) | found
        return {tracks[row]: found[row] for row in sorted(found)}

    def holds(self, features: TrackFeatures) -> Bools:
        return np.any([np.zeros(len(features), dtype=bool), *(rule.holds(features) for rule in self.rules)], axis=0)

    def __str__(self) -> str:
        return "; ".join(dict.fromkeys(map(str, self.rules))) or "nothing"
