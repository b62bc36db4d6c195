"""A task's views, one for each Video tag: their addresses and sequence names.

An export comes without its label config, so there the views are inferred from the results and the data's keys.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from importers.label_studio.results import REGION_TYPES, Json
from importers.sources import parsing
from label_configs.layouts.meta import recorded_name
from label_configs.layouts.sequences import folder_names, video_name
from label_configs.roles import MAX_VIEWS, Roles
from tracks.errors import PacerError

_VIDEO_ADDRESS = re.compile(r"\.(mp4|webm|mov|mkv|avi|m4v|ogv)($|[?&#])", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")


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
    fault: PacerError | None = None
    """Why its videos are not known. It is raised when the task is read, so that it stops no other."""

    @property
    def meta(self) -> Any:
        """The task's, unless that describes another of its videos. An upload's name loses its spaces and signs."""
        meta = self.stored.get("meta")
        names = (recorded_name(meta) or "", video_name(self.address or ""))
        return meta if len(self.tags) < 2 or len({re.sub(r"[\W_]", "", name) for name in names}) == 1 else None


def named_tasks(stored: Sequence[Json], roles: Roles | None = None) -> list[Task]:
    """One for each video of each task, with the name of its sequence, which no other has."""
    named = [[] if roles else _tags_in(task) for task in stored]
    tags = tuple(dict.fromkeys(tag for works in named for work in works for tag in work))
    tasks = []
    for place, (task, works) in enumerate(zip(stored, named, strict=True), 1):
        whole = Task(task["id"] if isinstance(task.get("id"), int) else place, "", None, task)
        try:
            with parsing("its video cannot be told"):
                tasks += _named(_views_by_config(whole, roles) if roles else _views_by_results(whole, tags, works))
        except PacerError as error:
            tasks.append(replace(whole, name=f"task-{whole.id}", fault=error))
    names = folder_names((task.name, task.id) for task in tasks)
    return [replace(task, name=name) for task, name in zip(tasks, names, strict=True)]


def _views_by_config(task: Task, roles: Roles) -> list[Task]:
    data = task.stored.get("data") or {}
    views = [replace(task, roles=view, tag=view.media, tags=view.all_media) for view in roles.views]
    addresses = (data.get(view.data_key) for view in roles.views)
    filled = [replace(view, address=text) for view, text in zip(views, addresses, strict=True) if _is_text(text)]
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


def _tags_in(task: Json) -> list[list[str]]:
    """For each of a task's annotations and predictions, the Video tags that its regions name."""
    works = (work for kind in ("annotations", "completions", "predictions") for work in objects_in(task.get(kind)))
    listed = (objects_in(work.get("result")) for work in works)
    return [list(dict.fromkeys(str(one["to_name"]) for one in results if _is_on_video(one))) for results in listed]


def objects_in(listed: Any) -> list[dict[str, Any]]:
    """For a pass over all tasks, which no malformed one may stop. That one is refused when it is read."""
    return [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []


def video_keys(data: Json, tags: Iterable[str] = ()) -> list[str]:
    """The keys of a task's data that hold a video's address, by its suffix or by having a tag's name."""
    named = {"video", *tags}
    texts = ((key, value) for key, value in data.items() if _is_text(value))
    return sorted((key for key, text in texts if key in named or _VIDEO_ADDRESS.search(text)), key="video".__ne__)


def matched_keys(tags: Sequence[str], keys: Sequence[str]) -> dict[str, str]:
    """The key of each tag that can be told: by its name, by a word that only they share (`left` and `url_left`,
    `video2` and `clip2`), or by being the last one. The order of keys tells nothing."""
    if len(keys) == 1:
        return dict.fromkeys(tags, keys[0])
    matched = {tag: tag for tag in tags if tag in keys}
    words = {key: _words(key) for key in keys}
    common = set.intersection(*words.values()) if words else set()
    for tag in tags:
        fitting = [key for key in keys if (words[key] - common) & _words(tag)]
        if len(fitting) == 1 and fitting[0] not in tags:
            matched.setdefault(tag, fitting[0])
    lone, free = [tag for tag in tags if tag not in matched], [key for key in keys if key not in matched.values()]
    return matched | {lone[0]: free[0]} if len(lone) == len(free) == 1 else matched


def _words(name: str) -> set[str]:
    """But for `video`, which any of them may be called."""
    return {word.casefold() for word in _WORD.findall(name)} - {"video"}


def _is_on_video(result: Json) -> bool:
    return result.get("type") in REGION_TYPES and bool(result.get("to_name"))
