"""Annotation -> Label Studio's results and importable tasks."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import fmean
from urllib.parse import quote

import msgspec
import numpy as np

from exporters.label_studio.answer import Json, check_result, keyframe_json, sparklines
from exporters.staging import staged
from label_configs.layouts.meta import PressState, region_meta, shape_of, span_meta, task_meta
from label_configs.roles import Roles
from tracks.annotation import MEMBER, Annotation, Behaviour
from tracks.arrays import Floats, Ints
from tracks.clock import Clock, editor_rate
from tracks.errors import PacerError
from tracks.keys import CHECKSUM, checksums, stamps, to_digest
from tracks.names import join_names
from tracks.thinning import FAITHFUL, Tolerance, thin
from tracks.track import Keyframes, Track
from tracks.video import Video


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
    sparse = thin([keys for _, keys in shown], tolerance)
    for (track, _), keyframes, rows in zip(shown, sparse, _editor_rows(sparse, annotation.video), strict=True):
        written.results.extend(_video_region(track, keyframes, rows, roles, clock, packed))
    spans = span_regions(annotation, roles, clock) if roles.spans else []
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
        made["predictions"] = [{"model_version": model_version, "score": score(annotation), "result": written.results}]
    return ImportableTask(made, written.notes)


def score(annotation: Annotation) -> float:
    """From 0 to 1, lowest for the most doubtful task. A track with Check marks counts by its worst."""
    scores = [1 - max(track.checks.values()) if track.checks else track.score for track in annotation.tracks]
    return round(fmean([each for each in scores if each is not None] or [0]), 4)


def rate_data(roles: Roles, video: Video) -> Json:
    """A task's frame rate, if the config leaves it to tasks."""
    return {roles.rate_key: editor_rate(video)} if roles.rate_key else {}


def skipped_pictures(annotation: Annotation, rate: float) -> list[str]:
    """A note, if the editor cannot hold a box for every picture: the video's rate varies, or it starts late."""
    count = annotation.video.frame_count
    if not annotation.tracks or not (skipped := count - len(np.unique(Clock(annotation.video, rate).shown))):
        return []
    return [f"the editor never shows {skipped} of the video's {count} pictures; boxes on them are interpolated or lost"]


def imported_annotation(written: Results) -> Json:
    """Unless told otherwise, Label Studio marks an import as ground truth, which would outrank later work."""
    return {"ground_truth": False, "result": written.results}


def media_address(video: Path, local_files_root: Path | None) -> str:
    """The address at which Label Studio serves a file under its local files root. Any other file keeps its path."""
    if re.search("[\ud800-\udfff]", str(video.absolute())):
        raise PacerError(f"the path of {video.name!a} is not UTF-8, so no task can hold it; rename it")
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
        "spans": 0 if roles.spans else len(all_spans(annotation)),
        "identities": 0 if roles.identity else sum(track.identity is not None for track in tracks),
        f"values of {', '.join(controls)}": sum(len(track.attributes) for track in tracks),
    }
    return [
        f"{what} are left out, as the config has no tag for them ({count})" for what, count in lost.items() if count
    ]


def _percent(xywh: Floats, video: Video) -> Floats:
    return (xywh.astype(float) * 100 / (video.size_wh * 2)).round(4)


def _result(region_id: str, roles: Roles, tag: str | None, kind: str | None, value: Json) -> Json:
    return {"id": region_id, "from_name": tag, "to_name": roles.media, "type": kind, "value": value}


def _box_result(track: Track, roles: Roles, value: Json) -> Json:
    result = _result(track.id, roles, roles.box, roles.box_type, value)
    return result if track.score is None else result | {"score": round(float(track.score), 4)}


def _texts(region_id: str, roles: Roles, texts: Sequence[tuple[str | None, str | None]], value: Json) -> list[Json]:
    return [_result(region_id, roles, tag, "textarea", value | {"text": [text]}) for tag, text in texts if tag and text]


def _editor_rows(tracks: Sequence[Keyframes], video: Video) -> Iterator[tuple[Floats, Ints]]:
    """Each track's keyframes as `tracks.keys` takes them, and their stamps. All at once, as there may be many."""
    if not tracks:
        return
    frames, xywh, rotation, enabled = (
        np.concatenate([getattr(track, name) for track in tracks]) for name in ("frames", "xywh", "rotation", "enabled")
    )
    table = np.column_stack([frames + 1, _percent(xywh, video), rotation, enabled]).round(4)
    stamped = stamps(table)
    for start, stop in pairwise(accumulate(map(len, tracks), initial=0)):
        yield table[start:stop], stamped[start:stop]


def _video_region(
    track: Track, keyframes: Keyframes, rows: tuple[Floats, Ints], roles: Roles, clock: Clock, packed: bool
) -> list[Json]:
    table, stamped = rows
    sequence = [keyframe_json(row, clock.rate) for row in table.tolist()]
    doubts = {min(int(clock.shown.searchsorted(at)), clock.frame_count - 1): each for at, each in track.checks.items()}
    meta = region_meta(track, clock.video, PressState(to_digest(stamped), doubts=doubts))
    if track.checks:
        meta["text"] = [f"{line}\n" for line in sparklines(keyframes, clock.rate)]
        for keyframe, checksum in zip(sequence, checksums(table).tolist(), strict=True):
            keyframe[CHECKSUM] = checksum
    value: Json = {"framesCount": clock.frame_count, "duration": clock.video.duration, "sequence": sequence}
    if packed:
        value["sequence"] = msgspec.Raw(msgspec.json.encode(sequence))
    if track.label:
        value["labels"] = [track.label]
    box = _box_result(track, roles, value) | {"meta": meta}
    # While the box comes first, the editor needs no copy of the sequence in the region's other results.
    region = [box, *_texts(track.id, roles, [(roles.who, track.who), (roles.identity, track.identity)], {})]
    chosen = [shape for shape in roles.shapes if shape.casefold() == track.shape != shape_of(track.label)]
    region += [_result(track.id, roles, roles.shape, "choices", {"choices": [shape]}) for shape in chosen[:1]]
    return region + check_result(track.id, roles, doubts)


def _image_region(track: Track, roles: Roles, image: Video) -> list[Json]:
    x, y, width, height = _percent(track.keyframes.xywh[0], image).tolist()
    place: Json = {"x": x, "y": y, "width": width, "height": height, "rotation": float(track.keyframes.rotation[0])}
    labels, tag = [track.label] if track.label else [], roles.tag_of(track.label)
    if roles.box_type == "rectanglelabels":
        region = [_box_result(track, roles, place | {"rectanglelabels": labels}) | {"from_name": tag}]
    else:
        region = [_box_result(track, roles, place)]
        if labels and tag:
            region.append(_result(track.id, roles, tag, "labels", place | {"labels": labels}))
    region += _texts(track.id, roles, [(roles.who, track.who), (roles.identity, track.identity)], place)
    picture = {"original_width": image.size_wh[0], "original_height": image.size_wh[1], "image_rotation": 0}
    return [result | picture for result in region]


def all_spans(annotation: Annotation) -> list[Behaviour]:
    """The behaviours, then a Member span for each stay in a group."""
    stays = ((group.who, stay) for group in annotation.groups for stay in group.members)
    members = (Behaviour(MEMBER, stay.span, join_names([stay.who, group])) for group, stay in stays)
    return [*annotation.behaviours, *members]


def span_regions(annotation: Annotation, roles: Roles, clock: Clock) -> list[list[Json]]:
    """One is empty if the editor shows none of its frames."""
    shown = ((one, clock.span_to_editor(one.span)) for one in all_spans(annotation))
    return [
        span_region(f"span{number}", replace(one, span=span), roles) if span else []
        for number, (one, span) in enumerate(shown, 1)
    ]


def span_region(region_id: str, behaviour: Behaviour, roles: Roles) -> list[Json]:
    """The behaviour's frames are the editor's."""
    span = behaviour.span
    place = {"ranges": [{"start": int(span.first) + 1, "end": int(span.last) + 1}]}
    # A project may spell a label in its own letter case, and the editor drops one that it does not know.
    spelt = [label.value for label in roles.span_labels if label.value.casefold() == behaviour.label.casefold()]
    label = spelt[0] if spelt and behaviour.label not in spelt else behaviour.label

    region = [_result(region_id, roles, roles.spans, "timelinelabels", place | {"timelinelabels": [label]})]
    if behaviour.number is not None:
        region[0]["meta"] = span_meta(label, behaviour.number)
    return region + _texts(region_id, roles, [(roles.who, behaviour.who)], place)
