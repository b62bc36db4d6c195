"""Which of a task's annotations or predictions to take."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from importers.label_studio.results import Json
from tracks.errors import PacerError


@dataclass(frozen=True)
class Choice:
    """Whose work to take."""

    annotator: str | None = None
    """A user's id or email."""
    predictions: bool = False
    """Take the newest prediction of a task that nobody submitted or skipped."""
    only_predictions: bool = False
    """Take the newest prediction of every task, whatever people did with it."""


def _author_names(work: Json) -> list[str]:
    """All that names an annotation's author, the id first."""
    author = work.get("completed_by")
    known = [author.get("id"), author.get("email")] if isinstance(author, dict) else [author]
    known += [work.get("completed_by_email"), *re.findall(r"[^\s,]+@[^\s,]+", work.get("created_username") or "")]
    return list(dict.fromkeys(str(name).casefold() for name in known if name is not None)) or ["unknown"]


def submitted_work(task: Json) -> dict[str, Any] | None:
    """The annotation marked ground truth, else the newest. It is for work that cannot ask whose to take."""
    submitted = _submitted(task["annotations"])
    return _newest(_prefer_ground_truth(submitted)) if submitted else None


def _submitted(works: Iterable[Json]) -> list[Json]:
    return [work for work in works if not (work.get("was_cancelled") or work.get("skipped") or _is_rejected(work))]


def _is_rejected(work: Json) -> bool:
    """By a reviewer, in the editions that have them. Any later change is another action."""
    return work.get("last_action") == "rejected"


def _prefer_ground_truth(works: list[Json]) -> list[Json]:
    return [work for work in works if work.get("ground_truth")] or works


def _newest(works: Iterable[Any]) -> dict[str, Any]:
    return sorted(works, key=lambda work: (str(work.get("updated_at") or ""), str(work.get("id") or "").zfill(20)))[-1]


def chosen_results(task: Json, choice: Choice, notes: list[str]) -> Sequence[Json] | None:
    """None if the task has no work to take. `notes` then says why."""
    if choice.only_predictions:
        return _prediction(task, choice, notes)
    saved = task.get("annotations") or task.get("completions") or []
    submitted = _submitted(saved)
    if task.get("drafts"):
        notes.append("a draft that nobody submitted is left out")
    if not saved:
        return _prediction(task, choice, notes)
    rejected = sum(map(_is_rejected, saved))
    if not submitted:
        notes.append(f"left out: it was {'rejected in review' if rejected else 'skipped'}")
        return None
    if rejected:
        notes.append(f"annotations that were rejected in review are left out ({rejected})")

    everyone = ", ".join(dict.fromkeys(" = ".join(_author_names(work)) for work in submitted))
    if choice.annotator:
        submitted = [work for work in submitted if choice.annotator.strip().casefold() in _author_names(work)]
        if not submitted:
            notes.append(f"left out: it was labelled by {everyone}, not by {choice.annotator}")
            return None
    submitted = _prefer_ground_truth(submitted)
    if len({_author_names(work)[0] for work in submitted}) > 1:
        raise PacerError(f"several people labelled it ({everyone}); mark one as ground truth, or give --annotator")
    if len(submitted) > 1:
        notes.append(f"of {len(submitted)} annotations by one person, the newest is taken")
    return _newest(submitted).get("result") or []


def _prediction(task: Json, choice: Choice, notes: list[str]) -> Sequence[Json] | None:
    listed = task.get("predictions") or []
    whole = [prediction for prediction in listed if isinstance(prediction, dict)]
    if not listed:
        notes.append(f"left out: {'it has no prediction' if choice.only_predictions else 'nobody has submitted it'}")
    elif not (choice.predictions or choice.only_predictions):
        notes.append("left out: nobody has submitted it; export --predictions takes its unreviewed predictions")
    elif not whole:
        notes.append("left out: the file has only the ids of its predictions; use --project")
    else:
        return _newest(whole).get("result") or []
    return None
