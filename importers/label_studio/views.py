"""Which video of a task each result is on, in an export, which comes without its label config."""

import re
from collections.abc import Iterable, Sequence

from importers.label_studio.results import Json

_VIDEO_ADDRESS = re.compile(r"\.(mp4|webm|mov|mkv|avi|m4v|ogv)($|[?&#])", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")


def tags_in(task: Json) -> list[list[str]]:
    """For each of a task's annotations and predictions, the Video tags that its regions name."""
    works = (work for kind in ("annotations", "completions", "predictions") for work in task.get(kind) or ())
    listed = (work.get("result") or () for work in works if isinstance(work, dict))
    return [list(dict.fromkeys(str(one["to_name"]) for one in results if _is_on_video(one))) for results in listed]


def video_keys(data: Json, tags: Iterable[str] = ()) -> list[str]:
    """The keys of a task's data that hold a video's address, by its suffix or by having a tag's name."""
    named = {"video", *tags}
    texts = ((key, value) for key, value in data.items() if isinstance(value, str) and value)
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
    return result.get("type") in ("videorectangle", "timelinelabels") and bool(result.get("to_name"))
