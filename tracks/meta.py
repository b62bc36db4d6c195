"""What Pacer keeps in the `meta` of Label Studio's tasks and regions, declared once for reader and writer.

`meta` survives the editor and the full JSON export, so it carries what they have no place for.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tracks.errors import PacerError
from tracks.limits import check_numbers
from tracks.track import Reading, Shape, Steps, Track
from tracks.video import Video

_KEY = "pacer"
_VERSION = 1


def _own_part(meta: Any) -> Mapping[str, Any] | None:
    own = meta.get(_KEY) if isinstance(meta, dict) else None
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
    return Video((width, height), times, float(own["duration"]), fps)


def region_meta(track: Track, video: Video) -> dict[str, Any]:
    """The name and label are kept here too, because the editor drops those for which a config has no tag."""
    own: dict[str, Any] = {"version": _VERSION, "id": track.id, "who": track.who, "label": track.label}
    if track.shape is not Shape.RECTANGLE:
        own["shape"] = track.shape.value
    if track.readings:
        own["fps"] = video.fps
        own["readings"] = {
            reading.value: {"frames": steps.frames.tolist(), "values": steps.values.tolist()}
            for reading, steps in track.readings.items()
        }
    return {_KEY: own}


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


def _steps(stored: Mapping[str, Any], fps: float, video: Video) -> Steps:
    frames, values = np.array(stored["frames"], dtype=np.int64), np.array(stored["values"], dtype=float)
    if values.ndim != 1 or frames.shape != values.shape or not len(frames) or not np.isfinite(values).all():
        raise ValueError("readings need one number a frame")
    if abs(fps / video.fps - 1) > 1e-5:
        frames = np.searchsorted(video.times, frames / fps - 1e-6)
    return Steps(frames, values)
