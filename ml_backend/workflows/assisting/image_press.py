"""Smart clicks and rectangles on an image. The editor shows the answer as a suggestion, which may take its time."""

from contextlib import closing

import numpy as np

from exporters.label_studio import results
from importers.label_studio_images import image_tracks, is_point, point_of
from importers.label_studio_press import Region
from ml_backend.assist.still import Still
from ml_backend.models import segmenter
from ml_backend.studio.client import Json
from ml_backend.workflows.assisting.press import Press
from tracks.annotation import Annotation
from tracks.arrays import Floats
from tracks.boxes import to_xywh, to_xyxy
from tracks.errors import PacerError
from tracks.rotation import upright
from tracks.stills import read_picture
from tracks.track import Keyframes, Track
from tracks.video import Video

_SECONDS = 60.0
"""Label Studio waits 100."""
_PLACE = ("x", "y", "width", "height", "rotation")


def answer_image(press: Press) -> str:
    """The newest region is the one just drawn."""
    drawn = [region for region in press.regions.values() if region.box or is_point(region.results)]
    if not drawn:
        return ""
    region = drawn[-1]
    if region.box:
        # Deleting a smart rectangle sends the others.
        saved = any(region.id in each for each in press.annotations + press.predictions)
        return "" if saved or region.id.startswith("box-") else snap_rectangle(press, region)
    still, size_wh = _still(press)
    if (kind := _kind(region).casefold()) == "extreme":
        points = [point_of(each.results, size_wh) for each in drawn if _kind(each) == _kind(region)]
        if len(points) % 4:
            return ""
        xy = np.array(points[-4:])
        return _suggest(press, region, np.concatenate([xy.min(axis=0), xy.max(axis=0)]), size_wh)
    point_xy = point_of(region.results, size_wh)
    xyxy = _segmented(press, point_xy) if kind == "sam" else still.click(point_xy)[0]
    return _suggest(press, region, xyxy, size_wh)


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


def _suggest(press: Press, point: Region, xyxy: Floats, size_wh: tuple[int, int]) -> str:
    """It gets the class that the point is named after, or the only one. Among several, Pacer does not guess."""
    labels = [label.value for label in press.roles.labels]
    label = _kind(point) if _kind(point) in labels else labels[0] if len(labels) == 1 else None
    press.answer[f"box-{point.id}"] = _results(press, f"box-{point.id}", xyxy, label, size_wh)
    return ""


def _results(press: Press, region_id: str, xyxy: Floats, label: str | None, size_wh: tuple[int, int]) -> list[Json]:
    box = Keyframes.on_frames(np.array([0]), to_xywh(xyxy.clip(0, size_wh * 2))[None])
    return results(Annotation("", Video.steady(size_wh, 1, 1), (Track(region_id, box, label),)), press.roles, 1).results


def _kind(point: Region) -> str:
    return next((str(name) for each in point.results for name in each["value"].get("keypointlabels") or ()), "")


def _still(press: Press) -> tuple[Still, tuple[int, int]]:
    library, order = press.library, press.order

    def analyse(_: object) -> tuple[Still, tuple[int, int]]:
        picture = read_picture(library.delivery.fetch(order))
        still = Still.of(picture, library.delivery.prelabeller.detector(), library.settings.detector_size)
        return still, (picture.shape[1], picture.shape[0])

    return library.errands.result(("still", order.key, order.created), analyse, _SECONDS)


def _segmented(press: Press, prompt: Floats) -> Floats:
    def segment(_: object) -> Floats | None:
        with closing(segmenter.follow([read_picture(press.library.delivery.fetch(press.order))], prompt)) as boxes:
            return next(boxes)

    key = ("mask", press.order.key, press.order.created, *prompt.tolist())
    if (xyxy := press.library.errands.result(key, segment, _SECONDS)) is None:
        raise PacerError("SAM finds no object there")
    return xyxy
