"""Label Studio's tasks, from its API or a JSON or JSON-MIN export: whose work to take, and on which video."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from importers.files import read_bytes
from importers.label_studio import Json, Timing, annotation, timing
from importers.label_studio_keyframes import packed
from importers.sources import Hints, Read, Source, blaming
from label_configs.roles import EDITOR_DEFAULT_RATE, Roles
from tracks.clock import Clock
from tracks.errors import PacerError
from tracks.limits import check_numbers
from tracks.meta import recorded_name, recorded_video
from tracks.names import folder_names, video_name
from tracks.problems import span_problems
from tracks.track import Span
from tracks.video import Video, probe

_FULL_KEYS = ("data", "annotations", "completions", "predictions")
_VIDEO_ADDRESS = re.compile(r"\.(mp4|webm|mov|mkv|avi|m4v|ogv)($|[?&#])", re.IGNORECASE)


@dataclass(frozen=True)
class Choice:
    """Whose work to take."""

    annotator: str | None = None
    """A user's id or email."""
    predictions: bool = False
    """Take the newest prediction of a task that nobody submitted or skipped."""
    only_predictions: bool = False
    """Take the newest prediction of every task, whatever people did with it."""


@dataclass(frozen=True)
class Task:
    id: int
    """Its place in the file, from 1, if it has none."""
    name: str
    address: str | None
    stored: Json


@dataclass(frozen=True)
class Finder:
    """Finds the video file of a task whose size and timing neither the task nor the hints tell."""

    find: Callable[[Task], Path | None] = lambda _: None
    always: bool = False
    """Of every task, because the pictures are needed."""


def read(path: Path, hints: Hints, choice: Choice | None = None, finder: Finder | None = None) -> Read:
    notes: list[str] = []
    result = read_tasks(tasks_in(path, notes), hints, choice or Choice(), finder or Finder())
    return Read(result.sources, notes + result.notes)


def tasks_in(path: Path, notes: list[str]) -> list[Task]:
    """A JSON or JSON-MIN export, importable tasks, or a backend's bare predictions."""
    with blaming(str(path)):
        stored = _load(path)
        items = stored if isinstance(stored, list) else [stored]
        if not all(isinstance(item, dict) for item in items):
            raise PacerError("it is not a list of Label Studio tasks")
        return named_tasks(_in_full_form(items, notes))


def named_tasks(stored: Sequence[Json], roles: Roles | None = None) -> list[Task]:
    """Each with the name of its sequence, which no other has."""
    tasks = []
    for place, task in enumerate(stored, 1):
        number = task["id"] if isinstance(task.get("id"), int) else place
        with blaming(f"task {number}"):
            address = _address(task.get("data") or {}, roles)
            name = recorded_name(task.get("meta")) or video_name(address or "") or f"task-{number}"
        tasks.append(Task(number, name, address, task))
    names = folder_names((task.name, task.id) for task in tasks)
    return [replace(task, name=name) for task, name in zip(tasks, names, strict=True)]


def read_tasks(tasks: Sequence[Task], hints: Hints, choice: Choice, finder: Finder, roles: Roles | None = None) -> Read:
    if not (result := read_any(tasks, hints, choice, finder, roles)).sources:
        raise no_work(result.notes)
    return result


def no_work(notes: Sequence[str]) -> PacerError:
    return PacerError(f"no task has work to take ({notes[0] if notes else 'there are no tasks'})")


def read_any(tasks: Sequence[Task], hints: Hints, choice: Choice, finder: Finder, roles: Roles | None) -> Read:
    """Like `read_tasks`, but finding no work is no fault."""
    result = Read()
    chosen = []
    for task in tasks:
        with blaming(f"task {task.id} ({task.name})"):
            notes: list[str] = []
            if (results := _choose(task.stored, choice, notes)) is not None:
                chosen.append((task, results))
            result.notes.extend(f"{task.name}: {note}" for note in notes)
    if not chosen:
        return result

    for (task, results), file in zip(chosen, hints.video_files([task.name for task, _ in chosen]), strict=True):
        with blaming(f"task {task.id} ({task.name})"):
            recorded = recorded_video(task.stored.get("meta"))
            file = file or hints.project_video(task.name)
            if not file and (finder.always or not (recorded or hints.size_wh)):
                file = finder.find(task)
            notes, known = [], probe(file) if file else recorded or hints.known_video(task.name)
            video, rate, count = _video_and_rate(task, results, known, hints, roles, notes)
            offered = Clock(video, rate).span_to_decoded(Span(0, count - 1)).last + 1 if count else None
            # A video that stands in for a task without an address also gives the sequence its name.
            name = folder_names([(file.stem, task.id)])[0] if file and not task.address else task.name
            parsed = annotation(results, name, video, rate)
        result.sources.append(Source(parsed.annotation, task.address, file, offered))
        result.notes.extend(f"{name}: {note}" for note in notes + parsed.notes)
        problems = span_problems(parsed.annotation, Clock(video, rate))
        result.notes.extend(f"task {task.id} ({name}): {problem}" for problem in problems)
    return result


def _load(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path), object_hook=packed, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        raise PacerError(f"line {error.lineno}: it is not JSON ({error.msg}); export JSON or JSON-MIN") from error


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
            with blaming(f"task {number}"):
                by_id[number] += _min_annotations(item, f"task {number}", notes)
    return tasks


def _min_annotations(row: Json, where: str, notes: list[str]) -> list[Json]:
    """JSON-MIN keeps only each result's value, listed under its control's name."""
    results = [
        {"id": f"{name}{place}", "type": "videorectangle" if "sequence" in value else "timelinelabels", "value": value}
        for name, values in row.items()
        for place, value in enumerate(values if isinstance(values, list) else [], 1)
        if isinstance(value, dict) and _is_region(value)
    ]
    controls = {
        name: row[name] if isinstance(row[name], list) else [row[name]] for name in ("who", "identity") & row.keys()
    }
    one_kind = len({result["type"] for result in results}) == 1
    for name, texts in controls.items():
        # Only their order ties texts to regions, so it takes one for each.
        regions = [result for result in results if "from_name" not in result]
        if not one_kind or len(texts) != len(regions):
            notes.append(f"{where}: `{name}` is left out: JSON-MIN does not say to which regions it belongs; use JSON")
            continue
        for region, text in zip(regions, texts, strict=True):
            value = text if isinstance(text, dict) else {"text": [text]}
            results.append({"id": region["id"], "from_name": name, "type": "textarea", "value": value})
    if not results and row.get("annotation_id") is None:
        return []
    made = {"id": row.get("annotation_id"), "completed_by": row.get("annotator"), "updated_at": row.get("updated_at")}
    return [made | {"result": results}]


def _is_region(value: Json) -> bool:
    """A per-region control's value repeats its region's place."""
    placed = "sequence" in value or "timelinelabels" in value
    return placed and not value.keys() & {"text", "choices", "number", "taxonomy", "rating", "datetime"}


def _address(data: Json, roles: Roles | None) -> str | None:
    texts = {key: value for key, value in data.items() if isinstance(value, str) and value}
    likely = [texts.get(roles.data_key if roles else "video"), *filter(_VIDEO_ADDRESS.search, texts.values())]
    return next(filter(None, likely), None)


def _people(work: Json) -> list[str]:
    """All that names an annotation's author, the id first."""
    author = work.get("completed_by")
    known = [author.get("id"), author.get("email")] if isinstance(author, dict) else [author]
    known += [work.get("completed_by_email"), *re.findall(r"[^\s,]+@[^\s,]+", work.get("created_username") or "")]
    return list(dict.fromkeys(str(name).casefold() for name in known if name is not None)) or ["unknown"]


def submitted_work(task: Json) -> dict[str, Any] | None:
    """The annotation marked ground truth, else the newest. It is for work that cannot ask whose to take."""
    submitted = _submitted(task["annotations"])
    return _newest(_truest(submitted)) if submitted else None


def _submitted(works: Iterable[Json]) -> list[Json]:
    return [work for work in works if not (work.get("was_cancelled") or work.get("skipped"))]


def _truest(works: list[Json]) -> list[Json]:
    return [work for work in works if work.get("ground_truth")] or works


def _newest(works: Iterable[Any]) -> dict[str, Any]:
    return sorted(works, key=lambda work: (str(work.get("updated_at") or ""), str(work.get("id") or "").zfill(20)))[-1]


def _choose(task: Json, choice: Choice, notes: list[str]) -> Sequence[Json] | None:
    if choice.only_predictions:
        return _prediction(task, choice, notes)
    saved = task.get("annotations") or task.get("completions") or []
    submitted = _submitted(saved)
    if task.get("drafts"):
        notes.append("a draft that nobody submitted is left out")
    if not saved:
        return _prediction(task, choice, notes)
    if not submitted:
        notes.append("left out: it was skipped")
        return None

    everyone = ", ".join(dict.fromkeys(" = ".join(_people(work)) for work in submitted))
    if choice.annotator:
        submitted = [work for work in submitted if choice.annotator.strip().casefold() in _people(work)]
        if not submitted:
            notes.append(f"left out: it was labelled by {everyone}, not by {choice.annotator}")
            return None
    submitted = _truest(submitted)
    if len({_people(work)[0] for work in submitted}) > 1:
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


def _video_and_rate(
    task: Task, results: Sequence[Json], video: Video | None, hints: Hints, roles: Roles | None, notes: list[str]
) -> tuple[Video, float, int | None]:
    """Also the editor's count of frames, if anything tells it."""
    data = task.stored.get("data") or {}
    likely = roles.editor_rate(data) if roles else _stated_rate(data)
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
        video = replace(video, size_wh=hints.size_wh or video.size_wh, duration=max(video.duration, float(reached)))
        check_numbers(video.size_wh, rate, max(round(video.duration * rate), 1))
        return video, rate, stated or Clock(video, rate).frame_count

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
