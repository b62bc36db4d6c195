"""What a task's `meta` recalls of the annotations that were imported into it. A person edits those in place."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from tracks.errors import PacerError
from tracks.names import target_number

Json = Mapping[str, Any]

_KEY = "pacer_imports"
_VERSION = 1


def _record(meta: Any) -> Json:
    record = meta.get(_KEY) if isinstance(meta, dict) else None
    if not isinstance(record, dict):
        return {"version": _VERSION, "highest_id": 0, "digests": []}
    if record.get("version") != _VERSION:
        raise PacerError(f"its imports are in Pacer's format {record.get('version')!r}; this Pacer reads {_VERSION}")
    return record


def _digest(results: Any) -> str:
    return hashlib.sha256(json.dumps(results, sort_keys=True).encode()).hexdigest()[:16]


def with_import(meta: Any, highest: int, results: Any = None) -> dict[str, Any]:
    """The same `meta`, after an import whose ids go up to `highest`."""
    record = _record(meta)
    digests = list(dict.fromkeys([*record["digests"], *([] if results is None else [_digest(results)])]))
    return {**(meta or {}), _KEY: {**record, "highest_id": max(record["highest_id"], highest), "digests": digests}}


def is_as_imported(meta: Any, results: Any) -> bool:
    return _digest(results) in _record(meta)["digests"]


def highest_number(names: Iterable[Any]) -> int:
    """8 for P3, P8 and Ada."""
    return max((target_number(name) or 0 for name in names if isinstance(name, str)), default=0)


def highest_id(task: Json) -> int:
    """The highest id that an import or a pre-label gave a target of this task, which may have been deleted since."""
    # An exported file lists only the ids of predictions, but repeats in each annotation the one that it started from.
    started_from = (work.get("prediction") for work in task.get("annotations") or () if isinstance(work, dict))
    predictions = (one for one in (*(task.get("predictions") or ()), *started_from) if isinstance(one, dict))
    metas = (
        result.get("meta") for one in predictions for result in one.get("result") or () if isinstance(result, dict)
    )
    owns = (meta.get("pacer") for meta in metas if isinstance(meta, dict))
    proposed = highest_number(own.get("who") for own in owns if isinstance(own, dict))
    return max(int(_record(task.get("meta"))["highest_id"]), proposed)
