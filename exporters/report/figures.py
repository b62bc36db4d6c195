"""An evaluation's figures as rows of text, for a terminal or a page."""

from collections.abc import Iterator, Mapping
from typing import Any

_TITLES = {
    "HOTA": "HOTA",
    "DetA": "Detection accuracy (DetA)",
    "AssA": "Association accuracy (AssA)",
    "MOTA": "MOTA",
    "IDF1": "IDF1",
    "IDSW": "Identity switches (IDSW)",
    "accuracy": "Accuracy: mean IoU, %",
    "robustness": "Robustness: losses per target",
    "success_auc": "Success: area under the plot, %",
    "precision_20px": "Centres within 20 pixels, %",
    "precision_iou80": "Precision at IoU 0.8, %",
    "recall_iou80": "Recall at IoU 0.8, %",
    "f1_iou80": "F1 at IoU 0.8, %",
    "true_boxes": "True boxes",
    "workload": "Boxes {}",
    "effort_saved": "Effort saved, %",
    "unidentified": "Targets unidentified, %",
    "behaviour_overlap": "Behaviour overlap, %",
    "behaviours": "Overlap of {}, %",
}
_BY_SEQUENCE = ("HOTA", "MOTA", "IDF1", "IDSW", "accuracy", "f1_iou80", "effort_saved")
"""Few enough for a row each."""


def shown(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.1f}"


def figure_rows(figures: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Title and value, of those that apply."""
    for key, title in _TITLES.items():
        if isinstance(value := figures[key], dict):
            yield from (
                (title.format(name), shown(each))
                for name, each in value.items()
                if (key, name) != ("workload", "total")
            )
        elif value is not None:
            yield title, shown(value)


def sequence_rows(sequences: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    """A header, and a row for each."""
    header = ["Sequence", "HOTA", "MOTA", "IDF1", "IDSW", "Accuracy", "F1 at 0.8", "Effort saved"]
    return [header, *([name, *(shown(own[key]) for key in _BY_SEQUENCE)] for name, own in sequences.items())]
