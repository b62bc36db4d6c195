"""Label Studio's tasks, from its API or a JSON or JSON-MIN export: whose work to take, and on which video."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from importers.files import read_bytes
from importers.label_studio.json_min import min_annotations
from importers.label_studio.keyframes import packed
from importers.label_studio.results import Json, Timing, annotation, timing
from importers.label_studio.views import matched_keys, tags_in, video_keys
from importers.problems import span_problems
from importers.sources import Hints, Read, Source, blaming
from label_configs.layouts.meta import highest_id, recorded_name, recorded_video
from label_configs.layouts.sequences import folder_names, video_name
from label_configs.roles import EDITOR_DEFAULT_RATE, MAX_VIEWS, Roles, results_on
from tracks.clock import Clock
from tracks.errors import OutageError, PacerError
from tracks.limits import check_numbers
from tracks.track import Span
from tracks.video import Video, probe

_FULL_KEYS = ("data", "annotations", "completions", "predictions")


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
    """One video of a task, which makes one sequence."""

    id: int
    """Its place in the file, from 1, if it has none."""
    name: str
    address: str | None
    stored: Json
    roles: Roles | None = None
    """Of its view, if the config is known."""
    tag: str = ""
    tags: tuple[str, ...] = ()
    """Its Video tag, and all of the task's. They may be left empty for a task of one video."""

    @property
    def meta(self) -> Any:
        """The task's, unless that describes another of its videos. An upload's name loses its spaces and signs."""
        meta = self.stored.get("meta")
        names = (recorded_name(meta) or "", video_name(self.address or ""))
        return meta if len(self.tags) < 2 or len({re.sub(r"[\W_]", "", name) for name in names}) == 1 else None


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
    """One for each video of each task, with the name of its sequence, which no other has."""
    numbers = [task["id"] if isinstance(task.get("id"), int) else place for place, task in enumerate(stored, 1)]
    named = []
    for number, task in zip(numbers, stored, strict=True):
        with blaming(f"task {number}"):
            named.append([] if roles else tags_in(task))
    tags = tuple(dict.fromkeys(tag for works in named for work in works for tag in work))
    tasks = []
    for number, task, works in zip(numbers, stored, named, strict=True):
        with blaming(f"task {number}"):
            whole = Task(number, "", None, task)
            tasks += _named(_views_by_config(whole, roles) if roles else _views_by_results(whole, tags, works))
    names = folder_names((task.name, task.id) for task in tasks)
    return [replace(task, name=name) for task, name in zip(tasks, names, strict=True)]


def _views_by_config(task: Task, roles: Roles) -> list[Task]:
    data = task.stored.get("data") or {}
    views = [replace(task, roles=view, tag=view.media, tags=view.all_media) for view in roles.views]
    keys = [view.data_key for view in roles.views]
    filled = [
        replace(view, address=data[key]) for view, key in zip(views, keys, strict=True) if _is_text(data.get(key))
    ]
    # An upload from before the config has its address under another key.
    guessed = video_keys(data) if len(roles.all_media) == 1 else []
    return filled or [replace(views[0], address=data[guessed[0]] if guessed else None)]


def _views_by_results(task: Task, tags: tuple[str, ...], works: list[list[str]]) -> list[Task]:
    """`tags` are those of the whole file, and `works` has those of each of this task's annotations and predictions."""
    data = task.stored.get("data") or {}
    keys = video_keys(data, tags)
    # With one video, tags that never stand together are one tag that was renamed.
    if len(keys) < 2 and all(len(work) < 2 for work in works):
        return [replace(task, address=data[keys[0]] if keys else None)]
    if len(tags) > MAX_VIEWS:
        raise PacerError(f"the file has regions on more than the limit of {MAX_VIEWS} Video tags")
    matched = matched_keys(tags, keys)
    if len(tags) < 2:
        return [replace(task, address=data[next(iter(matched.values()), keys[0])])]
    return [replace(task, address=data.get(matched.get(tag)), tag=tag, tags=tags) for tag in tags]


def _named(views: Sequence[Task]) -> list[Task]:
    """A task's videos that have one name, or none, are told apart by their tags."""
    names = [recorded_name(view.meta) or video_name(view.address or "") for view in views]
    counts = Counter(name.casefold() for name in names)
    plain = [len(views) == 1 or (name and counts[name.casefold()] == 1) for name in names]
    return [
        replace(view, name=(name or f"task-{view.id}") + ("" if is_plain else f"-{view.tag}"))
        for view, name, is_plain in zip(views, names, plain, strict=True)
    ]


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value)


def read_tasks(tasks: Sequence[Task], hints: Hints, choice: Choice, finder: Finder) -> Read:
    faults: list[PacerError] = []
    if not (result := read_any(tasks, hints, choice, finder, faults)).sources:
        raise no_work(result.notes, faults)
    return result


def no_work(notes: Sequence[str], faults: Sequence[PacerError]) -> PacerError:
    if faults:
        return faults[0]
    return PacerError(f"no task has work to take ({notes[0] if notes else 'there are no tasks'})")


def read_any(tasks: Sequence[Task], hints: Hints, choice: Choice, finder: Finder, faults: list[PacerError]) -> Read:
    """A task that cannot be read is left out with a note, and its fault is added to `faults`."""
    result = Read()

    @contextmanager
    def leaving_out(task: Task) -> Iterator[None]:
        try:
            with blaming(f"task {task.id} ({task.name})"):
                yield
        except OutageError:
            raise
        except PacerError as error:
            faults.append(error)
            result.notes.append(f"{error}; it is left out")

    chosen = []
    for task in tasks:
        with leaving_out(task):
            notes: list[str] = []
            if (results := _choose(task.stored, choice, notes)) is not None:
                chosen.append((task, results_on(task.tag, task.tags, results)))
            result.notes.extend(f"{task.name}: {note}" for note in notes)
    files = hints.video_files([task.name for task, _ in chosen]) if chosen else []
    for (task, results), file in zip(chosen, files, strict=True):
        with leaving_out(task):
            result.sources.append(_source(task, results, file, hints, finder, result.notes))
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
    return Source(parsed.annotation, task.address, file, offered)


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
                lost: list[str] = []
                by_id[number] += min_annotations(item, lost)
                notes += [f"task {number}: {note}" for note in lost]
    return tasks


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
    return [work for work in works if not (work.get("was_cancelled") or work.get("skipped") or _is_rejected(work))]


def _is_rejected(work: Json) -> bool:
    """By a reviewer, in the editions that have them. Any later change is another action."""
    return work.get("last_action") == "rejected"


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
    rejected = sum(map(_is_rejected, saved))
    if not submitted:
        notes.append(f"left out: it was {'rejected in review' if rejected else 'skipped'}")
        return None
    if rejected:
        notes.append(f"annotations that were rejected in review are left out ({rejected})")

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
