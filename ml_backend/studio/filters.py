"""Data Manager filters.

None rests on a task's counters (`total_annotations`, `is_labeled` and the like). Label Studio stops keeping them for
all projects while it deletes any one, and never makes up for it. In a listing, `annotators` is
read from the annotations themselves.
"""

from typing import Any


def where(field: str, operator: str, value: Any, kind: str = "Number") -> dict[str, Any]:
    return {"filter": f"filter:tasks:{field}", "operator": operator, "type": kind, "value": value}


ANNOTATED = where("annotations_ids", "empty", False)
"""Submitted or skipped."""
UNANNOTATED = where("annotations_ids", "empty", True)
UNTOUCHED = (UNANNOTATED, where("draft_exists", "equal", False, "Boolean"))
UNPREDICTED = where("predictions_model_versions", "empty", True, "List")
