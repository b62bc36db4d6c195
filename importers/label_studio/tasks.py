"""Label Studio's tasks, from its API or a JSON or JSON-MIN export -> an Annotation for each of their videos."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from importers.files import read_bytes
from importers.label_studio.choice import Choice, chosen_results
from importers.label_studio.json_min import min_annotations
from importers.label_studio.keyframes import packed
from importers.label_studio.results import Json, Timing, annotation, timing
from importers.label_studio.views import Task, named_tasks
from importers.sources import Hints, Read, Source, parsing
from importers.spans import span_problems
from label_configs.layouts.meta import highest_id, recorded_video
from label_configs.layouts.sequences import folder_names
from label_configs.roles import EDITOR_DEFAULT_RATE, results_on
from tracks.clock import Clock
from tracks.errors import OutageError, PacerError, collecting, left_out
from tracks.limits import check_numbers
from tracks.track import Span
from tracks.video import Video, probe

_FULL_KEYS = ("data", "annotations", "completions", "predictions")


@dataclass(frozen=True)
class Finder:
    """Finds the video file of a task whose size and timing neither the task nor the hints tell."""

    find: Callable[[Task], Path | None] = lambda _: None
    always: bool = False
    """Of every task, because the pictures are needed."""


def read(path: Path, hints: Hints, choice: Choice | None = None) -> Read:
    notes: list[str] = []
    result = read_tasks(tasks_in(path, notes), hints, choice or Choice(), Finder())
    return Read(result.sources, notes + result.notes)


def tasks_in(path: Path, notes: list[str]) -> list[Task]:
    """A JSON or JSON-MIN export, importable tasks, or a backend's bare predictions."""
    with parsing(str(path)):
        try:
            stored = json.loads(read_bytes(path), object_hook=packed, parse_constant=lambda _: None)
        except json.JSONDecodeError as error:
            raise PacerError(f"line {error.lineno}: it is not JSON ({error.msg}); export JSON or JSON-MIN") from error
        items = stored if isinstance(stored, list) else [stored]
        if not all(isinstance(item, dict) for item in items):
            raise PacerError("it is not a list of Label Studio tasks")
        return named_tasks(_in_full_form(items, notes))


def read_tasks(tasks: Sequence[Task], hints: Hints, choice: Choice, finder: Finder) -> Read:
    """Like `read_any`, but at least one task must have work."""
    faults: list[PacerError] = []
    if not (result := read_any(tasks, hints, choice, finder, faults)).sources:
        raise no_work(result.notes, faults)
    return result


def no_work(notes: Sequence[str], faults: Sequence[PacerError]) -> PacerError:
    """The error for tasks of which none could be read."""
    if faults:
        return faults[0]
    return PacerError(f"no task has work to take ({notes[0] if notes else 'there are no tasks'})")


def read_any(tasks: Sequence[Task], hints: Hints, choice: Choice, finder: Finder, faults: list[PacerError]) -> Read:
    """A task that cannot be read is left out with a note, and its fault is added to `faults`."""
    result, chosen, earlier = Read(), [], len(faults)
    for task in tasks:
        with collecting(faults), parsing(f"task {task.id} ({task.name})"):
            notes: list[str] = []
            if (results := chosen_results(task.stored, choice, notes)) is not None:
                if task.fault:
                    raise task.fault
                chosen.append((task, results_on(task.tag, task.tags, results)))
            result.notes.extend(f"{task.name}: {note}" for note in notes)
    files = hints.video_files([task.name for task, _ in chosen]) if chosen else []
    for (task, results), file in zip(chosen, files, strict=True):
        with collecting(faults), parsing(f"task {task.id} ({task.name})"):
            result.sources.append(_source(task, results, file, hints, finder, result.notes))
    result.notes.extend(map(left_out, faults[earlier:]))
    return result


def _source(
    task: Task, results: Sequence[Json], given: Path | None, hints: Hints, finder: Finder, all_notes: list[str]
) -> Source:
    notes: list[str] = []
    file, known = _known_video(task, given or hints.project_video(task.name), hints, finder, notes)
    video, rate, count = _video_and_rate(task, results, known, hints, notes)
    offered = Clock(video, rate).span_to_decoded(Span(0, count - 1)).last + 1 if count else None
    # A video that stands in for a task without an address also gives the sequence its name.
    name = folder_names([(file.stem, task.id)])[0] if file and not task.address else task.name
    parsed = annotation(results, name, video, rate, task.roles, highest_id(task.stored))
    problems = span_problems(parsed.annotation, Clock(video, rate))
    all_notes += [f"{name}: {note}" for note in notes + parsed.notes]
    all_notes += [f"task {task.id} ({name}): {problem}" for problem in problems]
    return Source(parsed.annotation, task.address, file, offered, task.id)


def _known_video(
    task: Task, file: Path | None, hints: Hints, finder: Finder, notes: list[str]
) -> tuple[Path | None, Video | None]:
    """A given size serves only where the video cannot be had."""
    recorded = recorded_video(task.meta)
    if file:
        return file, probe(file)
    try:
        if (finder.always or not recorded) and (file := finder.find(task)):
            return file, probe(file)
    except PacerError as error:
        if finder.always or not hints.size_wh or isinstance(error, OutageError):
            raise
        notes.append(f"{error}; the given size is taken")
    return None, recorded or hints.known_video(task.name)


def _in_full_form(items: Sequence[Json], notes: list[str]) -> list[Json]:
    tasks: list[Json] = []
    by_id: dict[Any, list[Json]] = {}
    for place, item in enumerate(items, 1):
        if "result" in item:
            tasks.append({"predictions" if "model_version" in item else "annotations": [item]})
        elif any(isinstance(item.get(key), dict | list) for key in _FULL_KEYS):
            tasks.append(item)
        else:
            # JSON-MIN has a row for each annotation, so the rows of one id are one task.
            number = item.get("id", place)
            if number not in by_id:
                tasks.append({"id": number, "data": item, "annotations": by_id.setdefault(number, [])})
            with parsing(f"task {number}"):
                lost: list[str] = []
                by_id[number] += min_annotations(item, lost)
                notes += [f"task {number}: {note}" for note in lost]
    return tasks


def _video_and_rate(
    task: Task, results: Sequence[Json], video: Video | None, hints: Hints, notes: list[str]
) -> tuple[Video, float, int | None]:
    """Also the editor's count of frames, if anything tells it."""
    data = task.stored.get("data") or {}
    likely = task.roles.editor_rate(data) if task.roles else _stated_rate(data)
    saved = timing(results, likely)
    rate = saved.rate or likely
    if rate is None:
        rate = video.fps if video else hints.fps or EDITOR_DEFAULT_RATE
        notes.append(f"nothing in it shows the editor's frame rate, so {rate:g} is assumed")
    stated = saved.frame_count and max(saved.frame_count, saved.last_frame)
    if video:
        _check_same_video(saved, video)
        # Some containers end before their last pictures. What was labelled on those still counts.
        reached = min(max(saved.frame_count or 0, saved.last_frame) / rate, video.times[-1] + 1 / video.fps)
        # In a long video that starts late, the editor stops short of the end. No box is held on what nobody saw.
        stops_short = video.times[0] > 0 and saved.frame_count and reached < video.duration - 1 / rate
        video = replace(video, duration=float(reached if stops_short else max(video.duration, reached)))
        check_numbers(video.size_wh, rate, max(round(video.duration * rate), 1))
        return video, rate, stated or Clock(video, rate).frame_count

    if not hints.size_wh and task.tags and not (task.address or task.roles):
        raise PacerError(
            f"the file does not say which of the task's videos {task.tag!r} is on; "
            f"use --project, or give --size WxH, or --video with a file named {task.name}"
        )
    if not hints.size_wh:
        raise PacerError("Label Studio does not record the picture's size; give --video FILE or --size WxH")
    if not saved.frame_count:
        notes.append(f"nothing in it shows the video's length, so it ends on frame {saved.last_frame}")
    count, fps = saved.frame_count or saved.last_frame, hints.fps or rate
    frame_count = max(round(count * fps / rate), 1)
    check_numbers(hints.size_wh, rate, count)
    check_numbers(hints.size_wh, fps, frame_count)
    return replace(Video.steady(hints.size_wh, fps, frame_count), duration=count / rate), rate, stated


def _stated_rate(data: Json) -> float | None:
    """Most configs that leave the rate to tasks call it `fps`. A value below 1 is seconds a frame."""
    if not re.fullmatch(r"\d*\.?\d+", str(data.get("fps"))) or not (rate := float(data["fps"])):
        return None
    return max(rate, 1 / rate)


def _check_same_video(saved: Timing, video: Video) -> None:
    """Browsers and other backends measure a little differently, so only a clear difference counts."""
    lengths = video.duration, video.frame_count / video.fps
    if saved.duration and all(abs(saved.duration - length) > max(1, 0.02 * length) for length in lengths):
        raise PacerError(f"it was labelled on a video of {saved.duration:.1f} s, and this one has {lengths[0]:.1f} s")
