"""The filter: a few rules, each of which holds back the tracks of one label that are like those that people deleted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ml_backend.learning.stored import packed, unpacked
from ml_backend.learning.unwanted.traits import Measure, Traits, traits_of
from ml_backend.vision.analysis import Analysis
from ml_backend.vision.views import ANY_VIEW, same_background, same_camera, same_view, view_of
from tracks.arrays import Bools, Floats
from tracks.track import Track

FORMAT = 2
"""The views of format 1 have no colours, and only its rules on place have a background."""
_LEAST_SPARED = 0.2
"""Of a label's tracks, in a video that is not known by its background. Fewer suggest another camera."""
_ARRAYS = ("view", "weights", "thresholds")
_GUARDS = (Measure.PEAK, Measure.SECONDS)
_PLACE = (Measure.X, Measure.Y)


@dataclass(frozen=True)
class Cue:
    """One way in which unwanted tracks may differ from wanted ones."""

    says: str
    """Of the tracks that are held back."""
    measures: tuple[Measure, ...]
    """None for the looks."""
    chance: float
    """The cue counts if chance would sort the examples as well less often than this. Spectators are the usual case,
    so little motion needs the least proof."""
    little_motion: bool = False
    """The first measure is low, and the others are safeguards. For other cues the direction is learnt too."""
    covers: Callable[[Floats, Floats], Bools] = same_view
    """Which views a rule from one view holds for. Size and speed depend on the camera, and place on its background."""

    def features(self, traits: Traits) -> Floats:
        return traits.measures[:, self.measures] if self.measures else traits.looks


CUES = {
    "standing": Cue("never move much", (Measure.PEAK, *_GUARDS), 0.025, little_motion=True),
    "slow": Cue("move slowly", (Measure.SPEED, *_GUARDS), 0.025, little_motion=True),
    "staying": Cue("stay where they are", (Measure.REACH, *_GUARDS), 0.01, little_motion=True),
    "escort": Cue("go along with the camera", (Measure.DRIFT, *_GUARDS), 0.01, little_motion=True),
    "speed": Cue("have the speed of deleted ones", (Measure.SPEED,), 0.001, covers=same_camera),
    "size": Cue("have the size of deleted ones", (Measure.HEIGHT,), 0.002, covers=same_camera),
    "side": Cue("are on one side of a camera's view", _PLACE, 0.004, covers=same_background),
    "area": Cue(
        "are in one part of a camera's view",
        (*_PLACE, Measure.XX, Measure.XY, Measure.YY),
        0.002,
        covers=same_background,
    ),
    "heading": Cue(
        "go one way in a camera's view", (Measure.HEADING_X, Measure.HEADING_Y), 0.002, covers=same_background
    ),
    "waiting": Cue("linger in one part of a camera's view", (*_PLACE, Measure.PEAK), 0.001, covers=same_background),
    "looks": Cue("look like deleted ones", (), 0.004),
}
"""In order of preference: the earlier ones are likelier to hold for other footage."""


@dataclass(frozen=True, eq=False)
class Rule:
    """Holds back a track whose features, by each row of weights, are over that row's threshold."""

    cue: str
    label: str
    view: Floats
    """The view that it was proved on. It holds for no other."""
    weights: Floats
    thresholds: Floats

    def holds(self, traits: Traits) -> Bools:
        cue = CUES[self.cue]
        if (features := cue.features(traits)).shape[1] != self.weights.shape[1]:
            return np.zeros(len(traits), dtype=bool)
        meant = (traits.labels == self.label) & cue.covers(traits.views, self.view)
        return meant & (features @ self.weights.T > self.thresholds).all(axis=1)

    def __str__(self) -> str:
        return f"{self.label} tracks that {CUES[self.cue].says}".strip()


@dataclass(frozen=True, eq=False)
class Filter:
    rules: tuple[Rule, ...] = ()

    @classmethod
    def load(cls, path: Path, embedder: str) -> Self:
        """`embedder` is the digest of the one in use. What was learnt of another's embeddings is left out."""
        stored = unpacked(path, FORMAT)
        rules = []
        for number, (cue, label) in enumerate(stored["rules"].tolist()):
            view, weights, thresholds = (stored[f"{name}{number}"] for name in _ARRAYS)
            rules.append(Rule(cue, label, np.append(view, ANY_VIEW[len(view) :]), weights, thresholds))
        return cls(tuple(rule for rule in rules if CUES[rule.cue].measures or stored["embedder"] == embedder))

    def to_bytes(self, embedder: str) -> bytes:
        arrays = {f"{name}{number}": getattr(rule, name) for number, rule in enumerate(self.rules) for name in _ARRAYS}
        names = np.array([(rule.cue, rule.label) for rule in self.rules], dtype=str)
        return packed(FORMAT, arrays | {"embedder": embedder, "rules": names})

    def held(self, tracks: Sequence[Track], analysis: Analysis, path: Path) -> dict[Track, Rule]:
        """Those of a video's tracks that it holds back, each with a rule that does."""
        traits = traits_of(tracks, analysis, view_of(path, analysis.video))
        found: dict[int, Rule] = {}
        for rule in self.rules:
            holds, own = rule.holds(traits), traits.labels == rule.label
            spared = (own & ~holds & ~np.isin(np.arange(len(traits)), list(found))).sum()
            if spared >= _LEAST_SPARED * own.sum() or same_background(traits.views, rule.view).any():
                found = dict.fromkeys(np.flatnonzero(holds).tolist(), rule) | found
        return {tracks[row]: found[row] for row in sorted(found)}

    def holds(self, traits: Traits) -> Bools:
        return np.any([np.zeros(len(traits), dtype=bool), *(rule.holds(traits) for rule in self.rules)], axis=0)

    def __str__(self) -> str:
        return "; ".join(dict.fromkeys(map(str, self.rules))) or "nothing"
