"""A row of a JSON-MIN export -> results. It keeps only each result's value, listed under its control's name."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import dropwhile, takewhile
from typing import Any

import numpy as np

from importers.label_studio.results import VALUE_TYPES, Json
from importers.label_studio.views import matched_keys, video_keys
from label_configs.roles import FIELDS, field_of
from tracks.annotation import CHECK, is_label
from tracks.names import check_id

_Result = dict[str, Any]


def min_annotations(row: Json, notes: list[str]) -> list[Json]:
    """One, or none for a task that nobody submitted."""
    regions, values, keys = [], {}, video_keys(row)
    for name, listed in _controls(row).items():
        if drawn := [value for value in listed if _is_region(value)]:
            regions += [_region(name, place, value) for place, value in enumerate(drawn, 1)]
        elif listed:
            values[_after_key(name, keys)] = listed
    _name_videos(regions, keys)
    results = list(regions)
    for name, listed in values.items():
        owners = _owners(name, listed, regions, values)
        results += [_value(name, value, owner) for value, owner in zip(listed, owners, strict=True) if owner]
        if not all(owners):
            notes.append(f"`{name}` is left out: JSON-MIN does not say to which regions it belongs; use JSON")
    if not results and row.get("annotation_id") is None:
        return []
    made = {"id": row.get("annotation_id"), "completed_by": row.get("annotator"), "updated_at": row.get("updated_at")}
    return [made | {"result": results}]


def _controls(row: Json) -> dict[str, list[Any]]:
    """Label Studio writes them between `id` and `annotator`. In a file that was sorted since, their looks tell most."""
    listed = {name: value if isinstance(value, list) else [value] for name, value in row.items()}
    placed = {name for name, values in listed.items() if any(map(_place, values))}
    between = set(list(takewhile("annotator".__ne__, dropwhile("id".__ne__, row)))[1:])
    names = placed | {name for name in row if name in FIELDS}
    if placed <= between and "annotator" in dropwhile("id".__ne__, row):
        names |= between - set(video_keys(row))
    return {name: values for name, values in listed.items() if name in names - {"status", "cmd"}}


def _place(value: Any) -> Hashable:
    """Equal for a region and for the values that repeat where it is. None for any other."""
    if not isinstance(value, dict):
        return None
    place = value.get("sequence", value.get("ranges"))
    return None if place is None else (place.tobytes() if isinstance(place, np.ndarray) else repr(place),)


def _is_region(value: Any) -> bool:
    return bool(_place(value)) and not value.keys() & VALUE_TYPES.keys()


def _region(name: str, place: int, value: Json) -> _Result:
    if "timelinelabels" in value or "sequence" not in value:
        kind = "timelinelabels"
    else:
        sequence = value["sequence"]
        is_box = not isinstance(sequence, list) or any(key.keys() & {"x", "y", "width", "height"} for key in sequence)
        kind = "videorectangle" if is_box else name
    region_id = check_id(f"{name}{place}") if _is_mark(value) else f"{name}{place}"
    return {"id": region_id, "from_name": name, "type": kind, "value": value}


def _is_mark(value: Json) -> bool:
    return any(is_label(str(label), CHECK) for label in value.get("timelinelabels") or ())


def _after_key(name: str, keys: Sequence[str]) -> str:
    """`who_left` as `who_url_left`: here a video goes by its key, for want of its tag's name."""
    field, _, tag = name.partition("_")
    key = matched_keys([tag], keys).get(tag) if field in FIELDS and len(keys) > 1 else None
    return f"{field}_{key}" if key else name


def _name_videos(regions: Sequence[_Result], keys: Sequence[str]) -> None:
    """Where the task has several videos, a control whose name does not tell its own stands for one."""
    kinds = {region["from_name"]: region["type"] for region in regions}
    if len(keys) < 2:
        return
    videos: dict[str, str] = {}
    for kind in set(kinds.values()):
        videos |= matched_keys([name for name in kinds if kinds[name] == kind], keys)
    if len(set(kinds.values())) == len(kinds) and len(set(videos.values())) < 2:
        videos = dict.fromkeys(kinds, next(iter(videos.values()), next(iter(kinds), "")))
    for region in regions:
        region["to_name"] = videos.get(region["from_name"], region["from_name"])


def _owners(name: str, values: Sequence[Any], regions: Sequence[_Result], controls: Json) -> list[_Result | None]:
    """The region of each value. One text or choice comes bare, and only their order ties those to regions, so it takes
    one for each region, and regions of one control."""
    free = defaultdict(list)
    for region in reversed(regions):
        free[_place(region["value"])].append(region)
    owners = [free[place].pop() if free[place] else None for place in map(_place, values)]
    taken = {owner["id"] for owner in owners if owner}
    rest = [region for region in regions if region["id"] not in taken and not _is_mark(region["value"])]
    named = [region for region in rest if field_of(name, region.get("to_name")) != name]
    rest = named or [region for region in rest if f"{name}_{region.get('to_name')}" not in controls]
    if len(rest) != owners.count(None) or len({region["from_name"] for region in rest}) > 1:
        return owners
    in_turn = iter(rest)
    return [owner or next(in_turn) for owner in owners]


def _value(name: str, value: Any, owner: _Result) -> _Result:
    value = value if isinstance(value, dict) else {"text": [value]}
    kind = next((kind for key, kind in VALUE_TYPES.items() if key in value), name)
    return owner | {"from_name": name, "type": kind, "value": value}
