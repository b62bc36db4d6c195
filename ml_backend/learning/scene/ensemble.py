"""A scene model, and what it makes of a video's detections."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy.special import expit

from ml_backend.learning.scene.evidence import Evidence
from ml_backend.learning.stored import packed, unpacked
from ml_backend.vision.analysis import Analysis
from ml_backend.vision.views import ANY_VIEW, similar_footage
from tracks.arrays import Floats, Ints
from tracks.boxes import sizes

FORMAT = 2
"""Format 1 has no views, and serves all."""

_SAY = 0.5
"""The members' part in a score. The rest is the detector's, which still ranks the boxes that all vote for."""
_OUTVOTED = 1.0
"""The log odds that a box loses with a member that prefers another box in its place."""
_LONGEST_SHIFT = 0.3
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Of one class. All weights apply to `Evidence.features`."""

    members: Floats
    """(D, M) what each member adds to the detector's logit."""
    edges: Floats
    """(D, 4) how far each edge of a box moves, in widths and heights."""
    pulls: Floats
    """(4, steps) and how far it follows the boxes before and after."""


@dataclass(frozen=True, eq=False)
class SceneModel:
    detector: str
    """The digest of the weights whose descriptors it reads."""
    modest: bool
    """Whether small videos are given to the detector at `modest_size`."""
    ensembles: dict[int, Ensemble]
    """By class. Other classes stay as they are."""
    views: Floats
    """(K, V) the views that it serves."""

    @classmethod
    def load(cls, path: Path) -> "SceneModel":
        return _load(path, path.stat().st_mtime_ns)

    def to_bytes(self) -> bytes:
        arrays = {f"{name}{kind}": value for kind, one in self.ensembles.items() for name, value in vars(one).items()}
        about = {"detector": self.detector, "modest": self.modest, "classes": list(self.ensembles)}
        return packed(FORMAT, about | arrays | {"views": self.views})

    def serves(self, view: Floats) -> bool:
        """Its gain depends on the light, so a known background is not enough."""
        return bool(similar_footage(self.views, view).any())

    def applied(self, analysis: Analysis, evidence: Evidence | None = None) -> Analysis:
        """Each detection's score moves toward the share of the members that vote for it in its place."""
        found, evidence = analysis.detections, evidence or Evidence.of(analysis)
        scores, xyxy = found.scores.copy(), found.xyxy.copy()
        for kind, ensemble in self.ensembles.items():
            rows = np.flatnonzero(found.classes == kind)
            logits = np.full((len(found), ensemble.members.shape[1]), -np.inf, dtype=np.float32)
            for part in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1):
                features = evidence.features(part)
                logits[part] = evidence.logits[part, None] + features @ ensemble.members
                shift = features @ ensemble.edges + np.vecdot(evidence.pulls[part], ensemble.pulls)
                xyxy[part] += np.clip(shift, -_LONGEST_SHIFT, _LONGEST_SHIFT) * np.tile(sizes(xyxy[part]), 2)
            scores[rows] += _SAY * (_votes(logits, evidence.rivals)[rows] - scores[rows])
        # A box on the picture's border stays there, as the tracker reads that as cut off.
        xyxy = np.where(evidence.clipped, found.xyxy, np.clip(xyxy, 0, np.tile(analysis.video.size_wh, 2)))
        xyxy = np.where((sizes(xyxy) > 0).all(axis=1, keepdims=True), xyxy, found.xyxy)
        return replace(analysis, detections=replace(found, xyxy=xyxy, scores=scores, descriptors=None))


def _votes(logits: Floats, rivals: tuple[Ints, Ints]) -> Floats:
    best_rival = np.full_like(logits, -np.inf)
    np.maximum.at(best_rival, rivals[0], logits[rivals[1]])
    return expit(logits - _OUTVOTED * (best_rival > logits), dtype=float).mean(axis=1)


@lru_cache(maxsize=16)
def _load(path: Path, modified: int) -> SceneModel:
    arrays = unpacked(path, FORMAT)
    ensembles = {
        kind: Ensemble(*(arrays[f"{name}{kind}"] for name in Ensemble.__annotations__))
        for kind in arrays["classes"].tolist()
    }
    return SceneModel(str(arrays["detector"]), bool(arrays["modest"]), ensembles, arrays.get("views", ANY_VIEW[None]))
