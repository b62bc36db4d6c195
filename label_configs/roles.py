"""Which tag of a label config plays which role."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.resources import files
from typing import Any, TypeVar
from xml.etree.ElementTree import Element

from label_configs.classes import Label, read_labels
from label_configs.tags import attribute, controls_by_target, controls_on, is_true, parse_xml, tags_of_kind
from tracks.annotation import CHECK
from tracks.errors import PacerError

EDITOR_DEFAULT_RATE = 24.0
"""What the editor uses when a config or a task gives no rate, or one that is no number."""

MAX_VIEWS = 32
"""Video or Image tags that are labelled."""

FIELDS = ("who", "identity", "cmd", "shape")
"""The per-region controls that Pacer knows by name. No two tags share a name, so `who_left` is `who` on `left`."""

_Result = TypeVar("_Result", bound=Mapping[str, Any])
_UNNAMED_DATA = "$undefined$"
"""The data key under which Label Studio files an upload while the project has no config."""


@dataclass(frozen=True)
class ModelOptions:
    """The attributes that Label Studio's official YOLO backend reads from the box tag. None where not given."""

    score_threshold: float | None = None
    conf: float | None = None
    iou: float | None = None
    path: str | None = None
    skip: bool = False


@dataclass(frozen=True)
class Roles:
    """The tags around one Video or Image tag, a view, by name; None where the config has no tag for the role."""

    is_video: bool
    media: str
    """The Video or Image tag."""
    data_key: str
    """The key in a task's data that holds the media's address."""
    frame_rate: str | None
    """The Video tag's attribute as written: a number, or `$key`."""
    box: str | None
    """The VideoRectangle, RectangleLabels or Rectangle tag."""
    box_type: str | None
    """The `type` of its results."""
    box_tags: tuple[str, ...]
    """`box`, and any other tag that draws boxes on this media."""
    labels_tag: str | None
    """The first tag that lists classes."""
    labels: tuple[Label, ...]
    """The classes of all such tags."""
    model: ModelOptions
    spans: str | None
    """The first TimelineLabels tag: the only one that can draw."""
    span_labels: tuple[Label, ...]
    who: str | None
    identity: str | None
    action: str | None
    """The Labels tag of the Track key."""
    action_labels: tuple[str, ...]
    command: str | None
    status: str | None
    status_target: str
    """The Text tag that the status line belongs to."""
    shape: str | None
    shapes: tuple[str, ...]
    """The values of the per-region Choices named `shape`."""
    all_media: tuple[str, ...]
    """The `media` of every view of the config."""
    others: tuple["Roles", ...] = ()
    """The config's other views. Only `read_roles` gives them, on the first."""

    @property
    def views(self) -> tuple["Roles", ...]:
        """This one and the others, each by itself."""
        return (replace(self, others=()), *self.others) if self.others else (self,)

    def filled_views(self, data: Mapping[str, Any]) -> list["Roles"]:
        """Those that a task's data has an address for, which need not be all; else the first."""
        return [view for view in self.views if data.get(view.data_key)] or [self.views[0]]

    @property
    def id_prefix(self) -> str:
        """For the ids of regions that are numbered view by view: all views share one list of regions."""
        place = self.all_media.index(self.media)
        return f"v{place + 1}-" if place else ""

    def own(self, results: Iterable[_Result]) -> list[_Result]:
        return results_on(self.media, self.all_media, results)

    def view_of(self, results: Iterable[Mapping[str, Any]]) -> "Roles":
        """The view that the first of these results to name one is on."""
        names = [result.get("to_name") for result in results if isinstance(result, Mapping)]
        return next((view for name in names for view in self.views if view.media == name), self.views[0])

    def tag_of(self, label: str | None) -> str | None:
        """The tag that lists this class."""
        return next((one.tag for one in self.labels if one.value == label), self.labels_tag)

    @property
    def rate_key(self) -> str | None:
        """The key in a task's data that holds its frame rate, if the config leaves the rate to tasks."""
        return self.frame_rate[1:] if self.frame_rate and self.frame_rate.startswith("$") else None

    @property
    def has_checks(self) -> bool:
        return any(label.value == CHECK for label in self.span_labels)

    def editor_rate(self, data: Mapping[str, Any]) -> float:
        """The frames a second at which the editor opens a task with this data."""
        rate = _number(data.get(self.rate_key) if self.rate_key else self.frame_rate)
        if rate is None or rate <= 0:
            return EDITOR_DEFAULT_RATE
        return 1 / rate if rate < 1 else rate

    def media_address(self, data: Mapping[str, Any]) -> str:
        address = data.get(self.data_key, None if self.id_prefix else data.get(_UNNAMED_DATA))
        if not isinstance(address, str) or not address:
            raise PacerError(f"the task's data has no address under {self.data_key!r}")
        return address


def results_on(media: str, all_media: tuple[str, ...], results: Iterable[_Result]) -> list[_Result]:
    """The results of one view. Those that name no view, as after a tag was renamed, are the first one's, and a
    relation goes with the region that it starts from."""
    results = list(results)
    if len(all_media) < 2:
        return results
    homes = {result.get("id"): result["to_name"] for result in results if result.get("to_name") in all_media}

    def home(result: _Result) -> str:
        if result.get("to_name") in all_media:
            return result["to_name"]
        return homes.get(result["from_id"], all_media[0]) if "from_id" in result else all_media[0]

    return [result for result in results if home(result) == media]


def field_of(tag: str, media: str | None) -> str:
    """Which of `FIELDS` a control on this media is; any other keeps its name."""
    return next((field for field in FIELDS if tag == f"{field}_{media}"), tag)


def shipped_config(name: str) -> str:
    """The XML of one of Pacer's own configs."""
    configs = {file.name.removesuffix(".xml"): file for file in files(__package__).iterdir() if ".xml" in file.name}
    name = name.lower().replace("behavior", "behaviour")
    if name not in configs:
        raise PacerError(f"there is no config named {name!r}; choose from {', '.join(sorted(configs))}")
    return configs[name].read_text(encoding="utf-8")


@lru_cache(maxsize=64)
def read_roles(config: str) -> Roles:
    """The roles around the first video or image that takes boxes or, if none does, the first video. The other tags of
    its kind that take boxes or spans are in `others`."""
    root = parse_xml(config)
    found = _media_and_boxes(root)
    if len(found) > MAX_VIEWS:
        raise PacerError(f"the label config labels more than the limit of {MAX_VIEWS} videos or images in a task")
    all_media = tuple(attribute(media, "name") or "" for media, _ in found)
    first, *others = (_view(root, media, boxes, all_media) for media, boxes in found)
    return replace(first, others=tuple(others))


def _view(root: Element, media: Element, boxes: list[Element], all_media: tuple[str, ...]) -> Roles:
    name = attribute(media, "name") or ""
    box = min(boxes, key=lambda tag: is_true(tag, "model_skip"), default=None)
    if box is not None and box.tag.lower() == "rectanglelabels":
        classes = [box, *(tag for tag in boxes if tag is not box and not is_true(tag, "model_skip"))]
    else:
        classes = [tag for tag in controls_on(root, name, "labels") if not is_true(tag, "smartOnly")]
    spans = next(iter(controls_on(root, name, "timelinelabels")), None)
    texts = _fields([tag for tag in controls_on(root, name, "textarea") if is_true(tag, "perRegion")], name)
    shape = _fields(controls_on(root, name, "choices"), name).get("shape")
    action = next((tag for tag in controls_on(root, name, "labels") if is_true(tag, "smartOnly")), None)
    # On the video itself, a status line would become a region.
    areas = controls_by_target(root, "textarea")
    notes = (tag for text in tags_of_kind(root, "text") for tag in areas.pop(attribute(text, "name") or "", ()))
    status = next((tag for tag in notes if attribute(tag, "name") == "status"), None)
    return Roles(
        is_video=media.tag.lower() == "video",
        media=name,
        data_key=(attribute(media, "value") or "").removeprefix("$"),
        frame_rate=attribute(media, "frameRate"),
        box=attribute(box, "name"),
        box_type=None if box is None else box.tag.lower(),
        box_tags=tuple(attribute(tag, "name") or "" for tag in boxes),
        labels_tag=attribute(next(iter(classes), None), "name"),
        labels=read_labels(*classes),
        model=_model_options(box),
        spans=attribute(spans, "name"),
        span_labels=read_labels(spans),
        who=attribute(texts.get("who"), "name"),
        identity=attribute(texts.get("identity"), "name"),
        action=attribute(action, "name"),
        action_labels=tuple(label.value for label in read_labels(action)),
        command=attribute(texts.get("cmd"), "name"),
        status=attribute(status, "name"),
        status_target=attribute(status, "toName") or "",
        shape=attribute(shape, "name"),
        shapes=tuple(
            attribute(choice, "alias") or attribute(choice, "value") or ""
            for choice in ([] if shape is None else tags_of_kind(shape, "choice"))
        ),
        all_media=all_media,
    )


def _media_and_boxes(root: Element) -> list[tuple[Element, list[Element]]]:
    """Each view's tag and box tags. Those that take boxes come first."""
    videos, timelines = tags_of_kind(root, "video"), controls_by_target(root, "timelinelabels")
    timed = [media for media in videos if attribute(media, "name") in timelines]
    for tags, kinds in ((videos, ["videorectangle"]), (tags_of_kind(root, "image"), ["rectanglelabels", "rectangle"])):
        controls = controls_by_target(root, *kinds)
        if boxed := {media: boxes for media in tags if (boxes := controls.get(attribute(media, "name") or ""))}:
            return [*boxed.items(), *((media, []) for media in timed if tags is videos and media not in boxed)]
    if videos:
        return [(media, []) for media in timed or videos[:1]]
    raise PacerError("the label config has neither a Video tag nor an Image tag with RectangleLabels")


def _fields(controls: list[Element], media: str) -> dict[str, Element]:
    return {field_of(attribute(tag, "name") or "", media): tag for tag in controls}


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _model_options(box: Element | None) -> ModelOptions:
    def share(name: str) -> float | None:
        if not (written := attribute(box, name)):
            return None
        number = _number(written.replace(",", "."))
        if number is None or not 0 <= number <= 1:
            raise PacerError(f'{name}="{written}" in the label config must be a number from 0 to 1')
        return number

    threshold = share("model_score_threshold")
    return ModelOptions(
        score_threshold=share("score_threshold") if threshold is None else threshold,
        conf=share("model_conf"),
        iou=share("model_iou"),
        path=attribute(box, "model_path") or None,
        skip=is_true(box, "model_skip"),
    )
