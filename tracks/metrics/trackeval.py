"""HOTA, MOTA and IDF1, as TrackEval computes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracks.errors import PacerError
from tracks.metrics.matching import Comparison

Scores = list[dict[str, Any]]
"""TrackEval's own results for one sequence, a dictionary for each family of metrics."""

_PERCENTAGES = {
    **{name: name for name in ("HOTA", "DetA", "AssA", "MOTA", "MOTP", "IDF1", "IDP", "IDR")},
    "Recall": "CLR_Re",
    "Precision": "CLR_Pr",
}
_COUNTS = {**{name: name for name in ("IDSW", "Frag", "MT", "PT", "ML")}, "FP": "CLR_FP", "FN": "CLR_FN"}


def _families() -> list[Any]:
    try:
        from trackeval.metrics import CLEAR, HOTA, Identity
    except ImportError as error:
        # As a dependency it would bring opencv-python, which overwrites the headless cv2.
        raise PacerError(
            "HOTA, MOTA and IDF1 need TrackEval; install it with: pip install --no-deps trackeval==1.3.0"
        ) from error
    return [HOTA(), CLEAR({"PRINT_CONFIG": False}), Identity({"PRINT_CONFIG": False})]


def score(comparison: Comparison) -> Scores:
    truth, result, frames = comparison.truth, comparison.result, comparison.frames
    data = {
        "num_timesteps": len(frames),
        "num_gt_dets": len(truth.frames),
        "num_tracker_dets": len(result.frames),
        "num_gt_ids": truth.target_count,
        "num_tracker_ids": result.target_count,
        "gt_ids": [truth.targets[frame.true_rows] for frame in frames],
        "tracker_ids": [result.targets[frame.result_rows] for frame in frames],
        "similarity_scores": [frame.ious for frame in frames],
    }
    return [family.eval_sequence(data) for family in _families()]


def figures(sequences: Sequence[Scores]) -> dict[str, float]:
    """Of these sequences together, each box counting the same. Shares are from 0 to 100."""
    found: dict[str, Any] = {}
    for family, scores in zip(_families(), zip(*sequences, strict=True), strict=True):
        found |= family.combine_sequences(dict(enumerate(scores)))
    # HOTA's family has a value for each of 19 thresholds.
    shares = {name: round(100 * float(np.mean(found[key])), 4) for name, key in _PERCENTAGES.items()}
    return shares | {name: int(found[key]) for name, key in _COUNTS.items()}
