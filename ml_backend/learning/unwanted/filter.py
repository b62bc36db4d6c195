"""The filter: a decision list whose linear rules each hold back one label's tracks that are like deleted ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ml_backend.learning.stored import packed, unpacked
from ml_backend.learning.unwanted.features import Feature, TrackFeatures, track_features
from ml_backend.vision.analysis import Analysis
from ml_backend.vision.views import ANY_VIEW, same_background, same_camera, same_view, view_of
from tracks.arrays import Bools, Floats
from tracks.track import Track

FORMAT = 2
"""The views of format 1 have no colours, and only its rules on place have a background."""
_LEAST_SPARED = 0.2
"""The share of a label's tracks that a rule must leave in a video whose background it does not know."""
_ARRAYS = ("view", "weights", "thresholds")
_GUARDS = (Feature.PEAK, Feature.SECONDS)
_PLACE = (Feature.X, Feature.Y)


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
            if spared >= _LEAST_SPARED * own.sum() or same_background(features.views, rule.view).any():
                found = dict.fromkeys(np.flatnonzero(holds).tolist(), rule) | found
        return {tracks[row]: found[row] for row in sorted(found)}

    def holds(self, features: TrackFeatures) -> Bools:
        return np.any([np.zeros(len(features), dtype=bool), *(rule.holds(features) for rule in self.rules)], axis=0)

    def __str__(self) -> str:
        return "; ".join(dict.fromkeys(map(str, self.rules))) or "nothing"
