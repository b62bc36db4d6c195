"""Whether a class's targets really are as small as a click, so that a tiny box is meant as drawn."""

from collections.abc import Iterable
from itertools import islice
from statistics import median

from importers.label_studio.press import Region, stored
from label_configs.layouts.meta import recorded_video
from ml_backend.assist.press import Press
from ml_backend.assist.retracking import CLICK_PIXELS, longer_side
from ml_backend.studio.client import ANNOTATED
from ml_backend.studio.session import StudioError

_MOST_TRACKS = 50
_MOST_TASKS = 20


def is_marked_small(press: Press, region: Region) -> bool:
    """By its label, or by its shape."""
    chosen = (str(choice).casefold() for each in region.results for choice in each["value"].get("choices") or ())
    return "point" in chosen or any(label.small and label.value == region.label for label in press.roles.labels)


def is_saved_small(press: Press, label: str | None, size_wh: tuple[int, int]) -> bool:
    """By the task's own annotations and predictions or, if they have none of the class, by the project's."""
    sides = _sides((*press.annotations, *press.predictions), label, size_wh)
    known, key = press.recall.small_classes, (press.order.project, label)
    if not sides and key not in known and press.library.delivery.has_api:
        errand = ("sides", press.order.key, label)
        if elsewhere := press.library.errands.result(errand, lambda _: _sides_in_project(press, label, size_wh)):
            known[key] = median(elsewhere) <= CLICK_PIXELS
    return median(sides) <= CLICK_PIXELS if sides else known.get(key, False)


def _sides_in_project(press: Press, label: str | None, size_wh: tuple[int, int]) -> list[float]:
    tasks = press.library.delivery.studio.tasks(press.order.project, ANNOTATED)
    sides = []
    try:
        for task in islice(tasks, _MOST_TASKS):
            video = recorded_video(task.get("meta"))
            sides += _sides(stored(task, "annotations", press.roles), label, video.size_wh if video else size_wh)
    except StudioError:
        return []
    return sides


def _sides(saved: Iterable[dict[str, Region]], label: str | None, size_wh: tuple[int, int]) -> list[float]:
    """Each track's usual longer side in pixels. A lone keyframe may be a click that was never tracked."""
    alike = (each for regions in saved for each in regions.values() if each.label == label and len(each.sequence) > 1)
    return [median(longer_side(key, size_wh) for key in keys) for keys in map(Region.keys, islice(alike, _MOST_TRACKS))]
