"""How a new version's prediction takes the place of Pacer's earlier one, on a task that nobody has worked on.

An editor submits the id of the prediction that it started from, and Label Studio refuses the work if that is gone.
Nothing tells who has a task open. So the earlier prediction is overwritten, and keeps its id. Only a reply to /predict
cannot do that: the earlier one is then retired, and deleted when any editor has had time to save a draft.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from ml_backend.studio.client import UNTOUCHED, Json, Studio, where
from ml_backend.studio.task_ref import VERSION_PREFIX, is_pacers

RETIRED = f"{VERSION_PREFIX}superseded"
"""Under its own version, it would pass for the task's prediction after a rollback."""
GRACE = timedelta(hours=1)


def replaceable(studio: Studio, project: int, task: int) -> list[Json]:
    """Pacer's predictions, oldest first; none if someone has worked on the task."""
    own = list(filter(is_pacers, studio.predictions(task)))
    return own if own and studio.task(project, task, *UNTOUCHED) else []


def overwrite(studio: Studio, earlier: list[Json], prediction: Json) -> None:
    """In place of the newest, which is the one that quick view copies."""
    retire(studio, earlier[:-1])
    studio.update_prediction(earlier[-1] | prediction, prediction["result"], once=True)


def retire(studio: Studio, predictions: Iterable[Json]) -> None:
    for prediction in predictions:
        if prediction["model_version"] != RETIRED:
            studio.rename_prediction(prediction["id"], RETIRED)


def was_rewritten(prediction: Json) -> bool:
    made, changed = (datetime.fromisoformat(prediction[field]) for field in ("created_at", "updated_at"))
    return changed - made > timedelta(seconds=0.1)


def delete_retired(studio: Studio, project: int) -> None:
    holding = where("predictions_model_versions", "contains", [RETIRED], "List")
    for task in studio.tasks(project, holding, *UNTOUCHED, include="id"):
        for prediction in replaceable(studio, project, task["id"])[:-1]:
            age = datetime.now(UTC) - datetime.fromisoformat(prediction["updated_at"])
            if prediction["model_version"] == RETIRED and age > GRACE:
                studio.delete_prediction(prediction["id"])
