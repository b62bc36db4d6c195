"""Smart clicks and rectangles on an image. The editor shows the answer as a suggestion, which may take its time."""

from contextlib import closing
from itertools import permutations

import numpy as np

from exporters.label_studio.results import results
from importers.label_studio.press import Region
from importers.label_studio.results import image_tracks, is_point, point_of
from ml_backend.assist.press import Press, Regions, versions
from ml_backend.models import segmenter
from ml_backend.studio.client import Json
from ml_backend.vision.following.clicks import Still
from tracks.annotation import Annotation
from tracks.arrays import Floats
from tracks.boxes import to_xywh, to_xyxy, upright
from tracks.errors import PacerError
from tracks.keys import PROPOSED
from tracks.stills import read_picture
from tracks.track import Keyframes, Track
from tracks.video import Video

_WAIT_SECONDS = 60.0
"""How long an answer waits for a model. Label Studio waits 100."""
_SLACK = 0.1
"""How far an extreme point may lie from its side of the box, as a share of the box."""
_PLACE = ("x", "y", "width", "height", "rotation")


def answer_image(press: Press) -> str:
    """Suggest a box for everything that the smart tools have drawn and nobody has accepted yet, the newest last: an
    answer replaces the suggestions on show, and accepting deletes all such points and rectangles."""
    drawn = [region for region in press.regions.values() if _is_prompt(press, region)]
    if not drawn:
        return ""
    # Rectangles of the plain tool come too. They never call, so only a press that had one as its newest tells them
    # apart. Where no press is known, all are returned as they are.
    before = press.history.suggested
    prompts = _other_prompts(press, drawn[-1])
    for region in drawn:
        is_smart = not region.box or region is drawn[-1]
        if is_smart or before is None or region.id in before:
            prompts[region.id] = region, is_smart or bool(before and before[region.id][1])
    press.history.suggested = prompts

    extremes = [region for region, _ in prompts.values() if _point_label(region).casefold() == "extreme"]
    if extremes:
        size_wh = _still(press)[1]
        xy = np.array([point_of(each.results, size_wh) for each in extremes])
        for start in group_extreme_points(xy):
            four = xy[start : start + 4]
            _suggest(press, extremes[start + 3], np.concatenate([four.min(axis=0), four.max(axis=0)]), size_wh)
    line = ""
    for region, is_smart in prompts.values():
        if not is_smart:
            press.put(region)
        elif region.box:
            line = snap_rectangle(press, region)
            press.answer[region.id][0]["origin"] = PROPOSED
        elif _point_label(region).casefold() != "extreme":
            still, size_wh = _still(press)
            point_xy = point_of(region.results, size_wh)
            xyxy = _segmented(press, point_xy) if _point_label(region).casefold() == "sam" else still.click(point_xy)[0]
            _suggest(press, region, xyxy, size_wh)
    return line


def _is_prompt(press: Press, region: Region) -> bool:
    """A point, or a rectangle that is neither saved nor an accepted suggestion."""
    if not region.box:
        return is_point(region.results)
    suggested = region.is_proposal or region.is_touched or region.id.startswith("box-") or "score" in region.box
    return not (versions(region, press.saved) or suggested)


def _other_prompts(press: Press, newest: Region) -> dict[str, tuple[Region, bool]]:
    """Those of other tools and labels that still wait. A request leaves them out, and accepting sends none."""

    def tool(region: Region) -> tuple[bool, str | None]:
        return (True, region.label) if region.box else (False, _point_label(region))

    def waits(name: str, view: Regions) -> bool:
        return name in view and _is_prompt(press, view[name])

    def is_accepted(name: str, view: Regions) -> bool:
        return not waits(name, view) and (name in view or f"box-{name}" in view)

    draft, before = next(iter(press.drafts), {}), press.history.suggested or {}
    others = {name: each for name, each in before.items() if tool(each[0]) != tool(newest)}
    others = {name: each for name, each in others.items() if not is_accepted(name, draft)}
    # All are accepted or rejected at once, so one that still waits speaks for the others.
    if not others or any(
        smart and name != newest.id and waits(name, press.regions) for name, (_, smart) in before.items()
    ):
        return others
    if (current := press.next_draft(newest)) is None:
        return others
    return {name: (current[name], smart) for name, (_, smart) in others.items() if waits(name, current)}


def snap_rectangle(press: Press, region: Region, with_sam: bool = False) -> str:
    """The same region, on its object's edges."""
    still, size_wh = _still(press)
    (track,) = image_tracks(region.results, size_wh)
    rough = to_xyxy(upright(track.keyframes.xywh, track.keyframes.rotation))[0]
    xyxy = _segmented(press, rough) if with_sam else still.snap(rough)
    # Accepting any suggestion deletes the smart tool's own rectangles, so even one that stays is returned.
    press.put(region)
    if np.allclose(xyxy, rough):
        return "No object fits this rectangle better."
    value = _results(press, region.id, xyxy, None, size_wh)[0]["value"]
    for result in press.answer[region.id]:
        result["value"] |= {name: value[name] for name in _PLACE}
    return ""


def _suggest(press: Press, point: Region, xyxy: Floats, size_wh: tuple[int, int]) -> None:
    """It gets the class that the point is named after, or the only one. Among several, Pacer does not guess."""
    labels = [label.value for label in press.roles.labels]
    label = _point_label(point) if _point_label(point) in labels else labels[0] if len(labels) == 1 else None
    press.answer[f"box-{point.id}"] = _results(press, f"box-{point.id}", xyxy, label, size_wh)


def _results(press: Press, region_id: str, xyxy: Floats, label: str | None, size_wh: tuple[int, int]) -> list[Json]:
    box = Keyframes.on_frames(np.array([0]), to_xywh(xyxy.clip(0, size_wh * 2))[None])
    return results(Annotation("", Video.steady(size_wh, 1, 1), (Track(region_id, box, label),)), press.roles, 1).results


def _point_label(point: Region) -> str:
    return next((str(name) for each in point.results for name in each["value"].get("keypointlabels") or ()), "")


def _still(press: Press) -> tuple[Still, tuple[int, int]]:
    resources = press.resources

    def analyse(_: object) -> tuple[Still, tuple[int, int]]:
        picture = read_picture(resources.tasks.fetch(press.ref))
        still = Still.of(picture, resources.models.detector(), resources.settings.detector_size)
        return still, (picture.shape[1], picture.shape[0])

    return press.background("still", analyse, _WAIT_SECONDS)


def _segmented(press: Press, prompt: Floats) -> Floats:
    def segment(_: object) -> Floats | None:
        with closing(segmenter.follow([read_picture(press.resources.tasks.fetch(press.ref))], prompt)) as boxes:
            return next(boxes)

    if (xyxy := press.background(("mask", *prompt.tolist()), segment, _WAIT_SECONDS)) is None:
        raise PacerError("SAM finds no object there")
    return xyxy


def group_extreme_points(xy: Floats) -> list[int]:
    """Extreme clicking: where each object's four points start among (N, 2) points in the order of clicking.

    Dynamic programming passes over stray points: it finds the most boxes and, among those, the least area.
    """
    best: list[tuple[int, float, list[int]]] = [(0, 0.0, [])] * 4
    for stop in range(4, len(xy) + 1):
        best.append(best[-1])
        if _touch_all_sides(four := xy[stop - 4 : stop]):
            count, less_area, starts = best[stop - 4]
            best[-1] = max(best[-1], (count + 1, less_area - float(np.ptp(four, axis=0).prod()), [*starts, stop - 4]))
    return best[-1][2]


def _touch_all_sides(four: Floats) -> bool:
    """Whether each side of their box has a point of its own."""
    low, high = four.min(axis=0), four.max(axis=0)
    near = np.hstack([four - low, high - four]) <= np.tile(_SLACK * (high - low), 2)
    return bool((high > low).all()) and any(near[range(4), sides].all() for sides in permutations(range(4)))
