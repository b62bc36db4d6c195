"""What Pacer keeps in the `meta` of Label Studio's tasks and regions, declared once for reader and writer.

`meta` survives the editor and the full JSON export, so it carries what they have no place for.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite
from typing import Any

import numpy as np

from tracks.annotation import POINT, is_label
from tracks.errors import PacerError
from tracks.limits import check_numbers
from tracks.names import target_number
from tracks.track import Reading, Shape, StepFunction, Track
from tracks.video import Video

Json = Mapping[str, Any]

_KEY, _IMPORTS_KEY = "pacer", "pacer_imports"
_VERSION = 1


def _own_part(meta: Any, key: str = _KEY) -> Json | None:
    own = meta.get(key) if isinstance(meta, dict) else None
    if not isinstance(own, dict):
        return None
    if own.get("version") != _VERSION:
        raise PacerError(f"it was written in Pacer's format {own.get('version')!r}, and this Pacer reads {_VERSION}")
    return own


def task_meta(name: str, video: Video) -> dict[str, Any]:
    """Label Studio records neither a video's size nor its timing. With them, an export needs no video."""
    own = {"name": name, "size": list(video.size_wh), "fps": video.fps, "duration": video.duration}
    steady = np.allclose(video.times, np.arange(video.frame_count) / video.fps, rtol=0, atol=1e-6)
    timing = {"frames": video.frame_count} if steady else {"times": video.times.round(6).tolist()}
    return {_KEY: {"version": _VERSION, **own, **timing}}


def recorded_name(meta: Any) -> str | None:
    own = _own_part(meta)
    return str(own["name"]) if own else None


def recorded_video(meta: Any) -> Video | None:
    if not (own := _own_part(meta)):
        return None
    width, height = map(int, own["size"])
    fps = float(own["fps"])
    check_numbers((width, height), fps, len(own["times"]) if "times" in own else own["frames"])
    times = np.array(own["times"], dtype=float) if "times" in own else np.arange(own["frames"]) / fps
    return Video((width, height), times, max(float(own["duration"]), float(times[-1])), fps)


def span_meta(label: str, number: int) -> dict[str, Any]:
    return {_KEY: {"version": _VERSION, "label": label, "number": number}}


def recorded_number(meta: Any, label: str) -> int | None:
    """The number that a span's label was imported with, unless a person has changed the label."""
    own = _own_part(meta)
    return int(own["number"]) if own and "number" in own and own["label"] == label else None


def recorded_labels(meta: Any) -> set[str | None]:
    """The class that a region had when Pacer made or first tracked it. Empty if it never did."""
    own = _own_part(meta)
    return {own.get("label")} if own else set()


def shape_of(label: str | None) -> Shape:
    """Unless a region says otherwise."""
    return Shape.POINT if is_label(label, POINT) else Shape.RECTANGLE


def with_shape(track: Track) -> Track:
    """With the shape that its `shape` control chooses; failing that, the one that it has or that its label implies."""
    chosen = track.attributes.get("shape", ("",))[-1].casefold()
    if chosen in tuple(Shape):
        others = {name: values for name, values in track.attributes.items() if name != "shape"}
        return replace(track, shape=Shape(chosen), attributes=others)
    return replace(track, shape=Shape.POINT) if shape_of(track.label) is Shape.POINT else track


@dataclass(frozen=True)
class PressState:
    """The state that a region carries from one press to the next, in editor frames from 0 and in percent."""

    digest: str | None = None
    who: str | None = None
    doubts: Mapping[int, float] = field(default_factory=dict)
    clicks: Sequence[Sequence[float]] = ()
    """Those it was made from: frame, x, y, width, height, enabled."""
    choice: int = 0
    """How often `next` was asked for."""
    unfinished: Sequence[int] = ()
    """The directions, -1 for back and 1 for on, in which tracking stopped with the target still in view."""
    lost: Sequence[Sequence[int]] = ()
    """Each end at which the target was lost inside the picture: its direction and its frame."""


def recorded_state(meta: Any) -> PressState:
    """The state in a region's `meta`; the defaults if Pacer never wrote any."""
    own = _own_part(meta) or {}
    known = {name: own[name] for name in vars(PressState()) if name in own}
    return replace(PressState(**known), doubts=dict(own.get("doubts", ())))


def with_state(meta: Any, memory: PressState, region_id: str, label: str | None) -> dict[str, Any]:
    """The same `meta` with another memory. A copied region keeps nothing of its original."""
    kept = {name: each for name, each in _part_of(meta, region_id).items() if name not in vars(memory)}
    names = {"version": _VERSION, "id": region_id, "who": memory.who, "label": kept.get("label", label)}
    return {**(meta or {}), _KEY: kept | _stored(memory) | names}


def for_tail(meta: Any, region_id: str, tail_id: str) -> dict[str, Any]:
    """For a region that is split off this one: the shape and the readings, which go by the frame."""
    own = _part_of(meta, region_id)
    kept = {name: own[name] for name in ("version", "label", "shape", "fps", "readings") if name in own}
    return {_KEY: kept | {"id": tail_id}} if kept else {}


def with_tail_readings(meta: dict[str, Any], tail_meta: Any, tail_id: str, seconds: float) -> dict[str, Any]:
    """The same `meta`, with another region's readings from this time on."""
    head, tail = meta[_KEY], _part_of(tail_meta, tail_id)
    if not (fps := head.get("fps") or tail.get("fps")):
        return meta
    cut, readings = int(np.ceil(seconds * fps - 1e-6)), {}
    for name, either in {**head.get("readings", {}), **tail.get("readings", {})}.items():
        # One that was drawn is in full view, and counts.
        plain = either if name == Reading.CLASS else {"frames": [0], "values": [float(name != Reading.TRUNCATION)]}
        before, after = (own.get("readings", {}).get(name, plain) for own in (head, tail))
        frames = np.union1d([*before["frames"], *after["frames"]], [cut - 1, cut])
        early, late = (
            StepFunction(np.array(one["frames"]), np.array(one["values"])).at(frames) for one in (before, after)
        )
        steps = StepFunction.of(frames, np.where(frames < cut, early, late))
        readings[name] = {"frames": steps.frames.tolist(), "values": steps.values.tolist()}
    return meta | {_KEY: head | {"fps": fps, "readings": readings}}


def _part_of(meta: Any, region_id: str) -> Mapping[str, Any]:
    own = _own_part(meta)
    return own if own and own["id"] == region_id else {}


def _stored(memory: PressState) -> dict[str, Any]:
    doubts = [[frame, round(doubt, 3)] for frame, doubt in memory.doubts.items()]
    return {name: each for name, each in (vars(memory) | {"doubts": doubts}).items() if each}


def region_meta(track: Track, video: Video, memory: PressState) -> dict[str, Any]:
    """The name and label are kept here too, because the editor drops those for which a config has no tag."""
    own: dict[str, Any] = {"version": _VERSION, "id": track.id, "who": track.who, "label": track.label}
    if track.shape is not shape_of(track.label):
        own["shape"] = track.shape.value
    if track.readings:
        own["fps"] = video.fps
        own["readings"] = {
            reading.value: {"frames": steps.frames.tolist(), "values": steps.values.tolist()}
            for reading, steps in track.readings.items()
        }
    return {_KEY: own | _stored(memory)}


def with_region_meta(track: Track, meta: Any, video: Video, *, editor_shows_who: bool) -> Track:
    """The track as the editor saved it, completed from its `meta`. What a person changed wins."""
    own = _own_part(meta)
    # A copied region has a new id, and is a new target.
    if not own or own["id"] != track.id:
        return track
    readings = {Reading(name): _steps(steps, own["fps"], video) for name, steps in own.get("readings", {}).items()}
    if track.label not in (None, own["label"]):
        readings = {name: steps for name, steps in readings.items() if name not in (Reading.CLASS, Reading.FLAG)}
    return replace(
        track,
        label=track.label or own["label"],
        who=track.who if editor_shows_who else own["who"],
        shape=Shape(own.get("shape", track.shape)),
        readings={**track.readings, **readings},
    )


def _steps(stored: Mapping[str, Any], fps: float, video: Video) -> StepFunction:
    frames, values = np.array(stored["frames"], dtype=np.int64), np.array(stored["values"], dtype=float)
    if values.ndim != 1 or frames.shape != values.shape or not len(frames) or not all(map(isfinite, values.tolist())):
        raise ValueError("readings need one number a frame")
    if abs(fps / video.fps - 1) > 1e-5:
        frames = np.searchsorted(video.times, frames / fps - 1e-6)
    return StepFunction(frames, values)


def _import_record(meta: Any) -> Json:
    """What a task recalls of the annotations that were imported into it, which a person then edits in place."""
    return _own_part(meta, _IMPORTS_KEY) or {"version": _VERSION, "highest_id": 0, "digests": []}


def _digest(results: Any) -> str:
    return hashlib.sha256(json.dumps(results, sort_keys=True).encode()).hexdigest()[:16]


def with_import(meta: Any, highest: int, results: Any = None) -> dict[str, Any]:
    """The same `meta`, after an import whose ids go up to `highest`."""
    record = _import_record(meta)
    digests = list(dict.fromkeys([*record["digests"], *([] if results is None else [_digest(results)])]))
    return {
        **(meta or {}),
        _IMPORTS_KEY: {**record, "highest_id": max(record["highest_id"], highest), "digests": digests},
    }


def is_as_imported(meta: Any, results: Any) -> bool:
    return _digest(results) in _import_record(meta)["digests"]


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
    return max(int(_import_record(task.get("meta"))["highest_id"]), proposed)
