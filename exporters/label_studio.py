"""Annotation -> Label Studio's results and importable tasks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import quote

import msgspec

from exporters.staging import staged
from label_configs.roles import Roles
from tracks.annotation import Annotation, Behaviour
from tracks.clock import Clock
from tracks.meta import region_meta, task_meta
from tracks.thinning import FAITHFUL, Tolerance, thin
from tracks.track import Keyframes, Track
from tracks.video import Video

Json = dict[str, Any]


@dataclass(frozen=True)
class Results:
    results: list[Json]
    notes: list[str]
    """What the config or the editor cannot hold."""


@dataclass(frozen=True)
class ImportableTask:
    task: Json
    notes: list[str]


def results(
    annotation: Annotation, roles: Roles, rate: float, tolerance: Tolerance = FAITHFUL, *, packed: bool = False
) -> Results:
    """The annotation as the editor holds it, at `rate` editor frames a second. Tracks may be dense: they are thinned.

    For an image config each track is its first box, and the rate is not used. Packed results hold their keyframes as
    finished JSON, in a quarter of the memory, and only `write_tasks` can write them.
    """
    written = Results([], _without_a_tag(annotation, roles))
    if not roles.is_video:
        for track in annotation.tracks:
            written.results.extend(_image_region(track, roles, annotation.video))
        return written

    clock = Clock(annotation.video, rate)
    tracks = annotation.tracks if roles.box else ()
    shown = [(track, keys) for track in tracks if (keys := clock.keyframes_to_editor(track.keyframes))]
    for (track, _), keyframes in zip(shown, thin([keys for _, keys in shown], tolerance), strict=True):
        written.results.extend(_video_region(track, keyframes, roles, clock, packed))
    spans = [_span_region(*numbered, roles, clock) for numbered in enumerate(annotation.behaviours) if roles.spans]
    written.results.extend(result for region in spans for result in region)
    if unseen := len(tracks) - len(shown) + spans.count([]):
        written.notes.append(
            f"tracks or spans that the editor skips at {rate:g} frames a second are left out ({unseen})"
        )
    return written


def task(
    annotation: Annotation,
    address: str,
    roles: Roles,
    tolerance: Tolerance = FAITHFUL,
    model_version: str | None = None,
    *,
    packed: bool = False,
) -> ImportableTask:
    """A task that holds the annotation: as a prediction if a model version is given, else as a person's work."""
    data: Json = {roles.data_key: address, **rate_data(roles, annotation.video)}
    written = results(annotation, roles, roles.editor_rate(data), tolerance, packed=packed)
    made: Json = {"data": data, "meta": task_meta(annotation.name, annotation.video)}
    if model_version is None:
        made["annotations"] = [imported_annotation(written)]
    else:
        score = round(fmean([track.score for track in annotation.tracks if track.score is not None] or [0]), 4)
        made["predictions"] = [{"model_version": model_version, "score": score, "result": written.results}]
    return ImportableTask(made, written.notes)


def rate_data(roles: Roles, video: Video) -> Json:
    """A task's frame rate, if the config leaves it to tasks. The editor would read one below 1 as seconds a frame."""
    return {roles.rate_key: max(video.fps, 1.0)} if roles.rate_key else {}


def imported_annotation(written: Results) -> Json:
    """Unless told otherwise, Label Studio marks an import as ground truth, which would outrank later work."""
    return {"ground_truth": False, "result": written.results}


def media_address(video: Path, local_files_root: Path | None) -> str:
    """The address at which Label Studio serves a file under its local files root. Any other file keeps its path."""
    for path in (video.parent.resolve() / video.name, video.resolve()):
        if local_files_root and path.is_relative_to(local_files_root):
            return f"/data/local-files/?d={quote(path.relative_to(local_files_root).as_posix())}"
    return str(video.absolute())


def write_tasks(path: Path, tasks: Iterable[Json]) -> None:
    """One task a line. The file appears only when it is complete."""
    path = path.resolve()
    with staged(path.parent) as scratch, (scratch / path.name).open("wb") as file:
        file.write(b"[")
        for index, one in enumerate(tasks):
            file.write(b",\n" if index else b"\n")
            file.write(msgspec.json.encode(one, enc_hook=float))
        file.write(b"\n]\n")


def _without_a_tag(annotation: Annotation, roles: Roles) -> list[str]:
    tracks = annotation.tracks
    controls = sorted({name for track in tracks for name in track.attributes})
    lost = {
        "tracks": 0 if roles.box else len(tracks),
        "spans": 0 if roles.spans else len(annotation.behaviours),
        "identities": 0 if roles.identity else sum(track.identity is not None for track in tracks),
        f"values of {', '.join(controls)}": sum(len(track.attributes) for track in tracks),
    }
    return [
        f"{what} are left out, as the config has no tag for them ({count})" for what, count in lost.items() if count
    ]


def _percent(keyframes: Keyframes, video: Video) -> list[list[float]]:
    return (keyframes.xywh.astype(float) * 100 / (video.size_wh * 2)).round(4).tolist()


def _result(region_id: str, roles: Roles, tag: str | None, kind: str | None, value: Json) -> Json:
    return {"id": region_id, "from_name": tag, "to_name": roles.media, "type": kind, "value": value}


def _box_result(track: Track, roles: Roles, value: Json) -> Json:
    result = _result(track.id, roles, roles.box, roles.box_type, value)
    return result if track.score is None else result | {"score": round(float(track.score), 4)}


def _texts(region_id: str, roles: Roles, texts: Sequence[tuple[str | None, str | None]], value: Json) -> list[Json]:
    return [_result(region_id, roles, tag, "textarea", value | {"text": [text]}) for tag, text in texts if tag and text]


def _video_region(track: Track, keyframes: Keyframes, roles: Roles, clock: Clock, packed: bool) -> list[Json]:
    frames = keyframes.frames + 1
    columns = frames, keyframes.enabled, keyframes.rotation.round(4), (frames / clock.rate).round(6)
    sequence = [
        {"frame": frame, "enabled": on, "x": x, "y": y, "width": w, "height": h, "rotation": turn, "time": time}
        for (x, y, w, h), frame, on, turn, time in zip(
            _percent(keyframes, clock.video), *(column.tolist() for column in columns), strict=True
        )
    ]
    value: Json = {"framesCount": clock.frame_count, "duration": clock.video.duration, "sequence": sequence}
    if packed:
        value["sequence"] = msgspec.Raw(msgspec.json.encode(sequence))
    if track.label:
        value["labels"] = [track.label]
    box = _box_result(track, roles, value) | {"meta": region_meta(track, clock.video)}
    # While the box comes first, the editor needs no copy of the sequence in the region's other results.
    return [box, *_texts(track.id, roles, [(roles.who, track.who), (roles.identity, track.identity)], {})]


def _span_region(index: int, behaviour: Behaviour, roles: Roles, clock: Clock) -> list[Json]:
    if not (span := clock.span_to_editor(behaviour.span)):
        return []
    region_id, place = f"span{index + 1}", {"ranges": [{"start": int(span.first) + 1, "end": int(span.last) + 1}]}
    labelled = _result(region_id, roles, roles.spans, "timelinelabels", place | {"timelinelabels": [behaviour.label]})
    return [labelled, *_texts(region_id, roles, [(roles.who, behaviour.who)], place)]


def _image_region(track: Track, roles: Roles, image: Video) -> list[Json]:
    x, y, width, height = _percent(track.keyframes, image)[0]
    place: Json = {"x": x, "y": y, "width": width, "height": height, "rotation": float(track.keyframes.rotation[0])}
    labels = [track.label] if track.label else []
    if roles.box_type == "rectanglelabels":
        region = [_box_result(track, roles, place | {"rectanglelabels": labels})]
    else:
        region = [_box_result(track, roles, place)]
        if labels and roles.labels_tag:
            region.append(_result(track.id, roles, roles.labels_tag, "labels", place | {"labels": labels}))
    region += _texts(track.id, roles, [(roles.who, track.who), (roles.identity, track.identity)], place)
    picture = {"original_width": image.size_wh[0], "original_height": image.size_wh[1], "image_rotation": 0}
    return [result | picture for result in region]
