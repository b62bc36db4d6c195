"""Label Studio's results -> Annotation."""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np

from importers.label_studio.keyframes import FRAME, TIME, drawn_keyframes, last_keyframe, sequence_table
from importers.sources import parsing
from importers.spans import DrawnSpan, with_spans
from label_configs.layouts.meta import recorded_labels, recorded_number, with_region_meta, with_shape
from label_configs.roles import Roles, field_of
from tracks.annotation import CHECK, IGNORE, POINT, Annotation, Behaviour, is_label
from tracks.arrays import Floats
from tracks.clock import Clock
from tracks.limits import check_boxes
from tracks.names import check_id
from tracks.track import Keyframes, Reading, Span, Track
from tracks.video import Video

Json = Mapping[str, Any]

VALUE_TYPES = {"text": "textarea"} | {key: key for key in ("choices", "number", "taxonomy", "rating", "datetime")}
"""The keys under which per-region controls keep their values, and their results' types."""
REGION_TYPES = ("videorectangle", "timelinelabels")
_TRACK_KEY = "Track"
"""The label of the Track key in the shipped configs."""
_ROUNDED_TIME, _EXACT_TIME = 6e-5, 1e-11
"""Seconds by which a keyframe's time may be off: as other programs write it, and as the editor does."""


@dataclass(frozen=True)
class Parsed:
    annotation: Annotation
    notes: list[str]
    """What the annotation does not hold."""


@dataclass(frozen=True)
class Timing:
    """What results tell of the editor that saved them. None where they do not."""

    rate: float | None
    frame_count: int | None
    duration: float | None
    last_frame: int
    """The last that any region names, from 1."""


def timing(results: Sequence[Json], likely_rate: float | None = None) -> Timing:
    """An export does not state the editor's rate, but each keyframe's time is its frame over that rate."""
    regions = [result for result in results if result.get("type") in REGION_TYPES]
    values = [result.get("value") or {} for result in regions]
    count, duration = (
        max(float(value.get(key) or 0) for value in [{}, *values]) for key in ("framesCount", "duration")
    )
    ends = []
    for result, value in zip(regions, values, strict=True):
        with parsing(f"region {result.get('id')}"):
            ends += last_keyframe(value).tolist()
    last = max([1, *(int(key[FRAME]) for key in ends), *(end for value in values for _, end in _ranges(value))])

    rates = likely = [likely_rate] if likely_rate else []
    if timed := max((key for key in ends if key[TIME] > 0), key=itemgetter(FRAME), default=None):
        rates = _rates_by_time(timed[FRAME], timed[TIME], likely)
    if count and duration:
        # The editor rounds its count of frames to the nearest, and older ones rounded it up.
        rates = [*rates, *likely, *_plain_rates(count / duration, 0), count / duration]
        rates = [rate for rate in rates if rate > 0 and -0.51 < count - duration * rate < 1.001]
        count = min(count, max(math.floor(duration * rates[0] + 0.5), last)) if rates else count
    return Timing(next(iter(rates), None), int(count) or None, duration or None, last)


def _plain_rates(rate: float, *digits: int) -> list[float]:
    """The rate rounded, and the nearest of NTSC's."""
    return [*(round(rate, places) for places in digits), round(rate * 1.001) * 1000 / 1001]


def _rates_by_time(frame: float, time: float, likely: list[float]) -> list[float]:
    """The best first. Other programs round their times, so the plainest rate that fits wins. Some count time from 0."""
    plain = [rate for rate in _plain_rates(frame / time, 0, 2, 3) if rate > 0]
    exact = [rate for rate in plain if abs(frame / rate - time) < _EXACT_TIME]
    unrounded = [frame / time] if abs(round(time, 6) - time) > _EXACT_TIME else []
    fitting = [rate for rate in likely if min(abs((frame - first) / rate - time) for first in (0, 1)) < _ROUNDED_TIME]
    rates = [*exact, *unrounded, *plain, frame / time]
    return fitting + [rate for rate in rates if rate > 0 and abs(frame / rate - time) < _ROUNDED_TIME]


def annotation(
    results: Sequence[Json], name: str, video: Video, rate: float, roles: Roles | None = None, highest_id: int = 0
) -> Parsed:
    """The tracks, behaviours and groups in one video's results, which were saved at `rate` editor frames a second."""
    clock, lost = Clock(video, rate), Counter[str]()
    editor_shows_who = any(_control(result) == "who" for result in results)
    keys = _track_keys(results, roles)

    tracks, drawn, links, boxes = [], [], [], 0
    for region_id, region in _by_region(results).items():
        with parsing(f"region {region_id}"):
            if box := next((result for result in region if result.get("type") == "videorectangle"), None):
                if track := _track(region_id, box, region, clock, keys, lost):
                    track = with_region_meta(track, box.get("meta"), video, editor_shows_who=editor_shows_who)
                    if track.label is None and any(label in keys for label in _labels(box, region)):
                        track = _with_lost_class(track, roles, lost)
                    tracks.append(with_shape(track))
                    boxes += len(track.keyframes)
            elif spans := list(_spans(region_id, region, clock)):
                drawn += spans
            elif region[0].get("type") != "relation" and region[0].get("from_name") != "status":
                lost[f"results of type {region[0].get('type')} are left out"] += 1
            links += _links(region_id, region)
        check_boxes(boxes)
    span_ids = {one.region for one in drawn}
    if unused := sum((one in span_ids) == (other in span_ids) for one, other in links):
        lost["relations that tie no span to a track are left out"] = unused
    marks = [one for one in drawn if is_label(one.behaviour.label, CHECK)]
    if by_hand := sum(not one.region.startswith(check_id("")) for one in marks):
        lost[f"spans labelled {CHECK} count as marks and are left out; give a behaviour another label"] = by_hand
    drawn = [one for one in drawn if not is_label(one.behaviour.label, CHECK)]
    notes = [f"{what} ({count})" for what, count in lost.items()]
    return Parsed(with_spans(Annotation(name, video, tuple(tracks), highest_id=highest_id), drawn, links), notes)


def saved_annotation(
    results: Sequence[Json], name: str, video: Video, likely_rate: float, roles: Roles | None = None
) -> Annotation:
    """What is on the view of `roles`, at the rate that the results show, or else at the likely one."""
    results = roles.own(results) if roles else results
    return annotation(results, name, video, timing(results, likely_rate).rate or likely_rate, roles).annotation


def _by_region(results: Sequence[Json]) -> dict[str, list[Json]]:
    regions = defaultdict(list)
    for place, result in enumerate(results, 1):
        regions[str(result.get("id") or f"region{place}")].append(result)
    return regions


def _track_keys(results: Sequence[Json], roles: Roles | None) -> set[str]:
    """The labels that are no classes. The editor saves the Track key as the class of a box that had none when it was
    pressed. Without the config, it is taken for the key in work that Pacer helped with and never knew as a class."""
    if roles:
        return set(roles.action_labels) - {label.value for label in roles.labels}
    known: set[str | None] = set()
    for result in results:
        with parsing(f"region {result.get('id')}"):
            known |= recorded_labels(result.get("meta"))
    assisted = known or any(_control(result) in ("status", "cmd", "who") for result in results)
    return {_TRACK_KEY} if assisted and _TRACK_KEY not in known else set()


def _with_lost_class(track: Track, roles: Roles | None, lost: Counter[str]) -> Track:
    classes = [label.value for label in (roles.labels if roles else ()) if not is_label(label.value, POINT, IGNORE)]
    if len(classes) == 1:
        return replace(track, label=classes[0])
    lost["tracks that were saved with the Track key in place of a class have none"] += 1
    return track


def _control(result: Json) -> str:
    return field_of(str(result.get("from_name")), result.get("to_name"))


def _labels(box: Json, region: Sequence[Json]) -> list[str]:
    labelling = [box, *(result for result in region if result.get("type") == "labels")]
    return list(dict.fromkeys(label for result in labelling for label in _texts(result["value"])))


def _texts(value: Json) -> tuple[str, ...]:
    given: Any = next((value[key] for key in (*VALUE_TYPES, "labels") if key in value), [])
    items = [item for item in (given if isinstance(given, list) else [given]) if item is not None]
    texts = ("/".join(map(str, item)) if isinstance(item, list) else str(item).strip() for item in items)
    return tuple(filter(None, texts))


def _controls(region: Sequence[Json]) -> dict[str, tuple[str, ...]]:
    """The values of a region's per-region controls, by name."""
    others = (result for result in region if result.get("type") not in ("videorectangle", "labels", "timelinelabels"))
    return {_control(result): texts for result in others if (texts := _texts(result.get("value") or {}))}


def _track(
    region_id: str, box: Json, region: Sequence[Json], clock: Clock, keys: Container[str], lost: Counter[str]
) -> Track | None:
    if not len(table := sequence_table(box["value"])):
        lost["regions without keyframes are left out"] += 1
        return None
    drawn, scores = drawn_keyframes(table, clock)
    if drawn.frames[0] < 0 or drawn.frames[-1] >= clock.frame_count:
        lost[f"tracks are cut to frames 1 to {clock.frame_count}, and had keyframes outside"] += 1
        if not drawn.spans(clock.frame_count):
            return None
    if not (keyframes := clock.keyframes_to_decoded(drawn)):
        return None

    labels = [label for label in _labels(box, region) if label not in keys]
    if len(labels) > 1:
        lost["tracks with several labels keep the first"] += 1
    controls = _controls(region)
    # A text area that takes several entries appends a correction to the old text.
    who, identity, _ = (controls.pop(name, (None,))[-1] for name in ("who", "identity", "cmd"))
    return Track(
        id=region_id,
        keyframes=keyframes,
        label=next(iter(labels), None),
        who=who,
        identity=identity,
        score=None if box.get("score") is None else float(box["score"]),
        readings={Reading.CONFIDENCE: scores} if scores else {},
        attributes=controls,
    )


def _ranges(value: Json) -> list[tuple[int, int]]:
    """Frames from 1. A range can be drawn backward."""
    ends = [(int(stretch["start"]), int(stretch["end"])) for stretch in value.get("ranges") or []]
    return [(min(pair), max(pair)) for pair in ends]


def _spans(region_id: str, region: Sequence[Json], clock: Clock) -> Iterator[DrawnSpan]:
    who = _controls(region).get("who", (None,))[-1]
    for result in region:
        value = result.get("value") or {}
        for label in map(str, value.get("timelinelabels") or []):
            number = recorded_number(result.get("meta"), label)
            for first, last in _ranges(value):
                yield DrawnSpan(
                    region_id, Behaviour(label, clock.span_to_decoded(Span(first - 1, last - 1)), who, number)
                )


def _links(region_id: str, region: Sequence[Json]) -> list[tuple[str, str]]:
    """The pairs of regions that a relation, or nesting in the editor's list, ties together."""
    related = [(str(each.get("from_id")), str(each.get("to_id"))) for each in region if each.get("type") == "relation"]
    return related + [(region_id, str(each["parentID"])) for each in region if each.get("parentID")]


def point_of(region: Sequence[Json], size_wh: tuple[int, int]) -> Floats:
    """(2,) the pixel of a region for which `is_point` holds."""
    value = next(one["value"] for one in region if is_point([one]))
    return np.array([value["x"], value["y"]], dtype=float) * size_wh / 100


def is_point(region: Sequence[Json]) -> bool:
    return any(one.get("type") in ("keypoint", "keypointlabels") for one in region)


def image_tracks(results: Sequence[Json], size_wh: tuple[int, int]) -> list[Track]:
    """The boxes on an image, each as a track with one keyframe on frame 0."""
    tracks = []
    for region_id, region in _by_region(results).items():
        if box := next((one["value"] for one in region if one.get("type") in ("rectanglelabels", "rectangle")), None):
            xywh = np.array([[box[key] for key in ("x", "y", "width", "height")]], dtype=float) * (size_wh * 2) / 100
            labels = [
                name for one in region for key in ("rectanglelabels", "labels") for name in one["value"].get(key, ())
            ]
            texts = {one.get("from_name"): text.strip() for one in region for text in one["value"].get("text", ())}
            keyframes = Keyframes.on_frames(np.array([0]), xywh, np.array([float(box.get("rotation") or 0)]))
            who, identity = texts.get("who") or None, texts.get("identity") or None
            tracks.append(Track(region_id, keyframes, next(iter(labels), None), who=who, identity=identity))
    return tracks
