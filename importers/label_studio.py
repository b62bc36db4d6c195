"""Label Studio's results -> Annotation."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from importers.label_studio_keyframes import FRAME, TIME, drawn_keyframes, sequence_table
from importers.label_studio_spans import Drawn, with_spans
from importers.sources import blaming
from tracks.annotation import CHECK, Annotation, Behaviour, is_label
from tracks.clock import Clock
from tracks.limits import check_boxes
from tracks.meta import recorded_number, with_region_meta, with_shape
from tracks.names import check_id
from tracks.track import Reading, Span, Track
from tracks.video import Video

Json = Mapping[str, Any]

_VALUE_KEYS = ("text", "choices", "number", "taxonomy", "rating", "datetime", "labels")
"""Under which per-region controls keep their values."""
_ROUNDED_TIME = 6e-5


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
    values = [result.get("value") or {} for result in results]
    count, duration = (
        max(float(value.get(key) or 0) for value in [{}, *values]) for key in ("framesCount", "duration")
    )
    ends = []
    for result, value in zip(results, values, strict=True):
        if "sequence" in value:
            with blaming(f"region {result.get('id')}"):
                ends += sequence_table(value, slice(-1, None)).tolist()
    last = max([1, *(int(key[FRAME]) for key in ends), *(end for value in values for _, end in _ranges(value))])

    likely = [likely_rate] if likely_rate else []
    rates = likely
    if timed := max((key for key in ends if key[TIME] > 0), key=itemgetter(FRAME), default=None):
        frame, time = timed[FRAME], timed[TIME]
        # Other programs round their times, so take the plainest rate that fits. Some count time from 0.
        rates = [*likely, *(round(frame / time, digits) for digits in (0, 2, 3)), frame / time]
        rates = [rate for rate in rates if rate > 0 and abs(frame / rate - time) < _ROUNDED_TIME]
        rates += [rate for rate in likely if abs((frame - 1) / rate - time) < _ROUNDED_TIME]
        rates.sort(key=lambda rate: rate != likely_rate)
    if count and duration:
        rates = [*rates, *likely, round(count / duration), count / duration]
        rates = [rate for rate in rates if rate > 0 and abs(duration * rate - count) < 0.51]
    return Timing(next(iter(rates), None), int(count) or None, duration or None, last)


def annotation(results: Sequence[Json], name: str, video: Video, rate: float) -> Parsed:
    """The tracks, behaviours and groups in results that were saved at `rate` editor frames a second."""
    clock, lost = Clock(video, rate), Counter[str]()
    regions = defaultdict(list)
    for place, result in enumerate(results, 1):
        regions[str(result.get("id") or f"region{place}")].append(result)
    editor_shows_who = any(result.get("from_name") == "who" for result in results)

    tracks, drawn, links, boxes = [], [], [], 0
    for region_id, region in regions.items():
        with blaming(f"region {region_id}"):
            if box := next((result for result in region if result.get("type") == "videorectangle"), None):
                if track := _track(region_id, box, region, clock, lost):
                    track = with_region_meta(track, box.get("meta"), video, editor_shows_who=editor_shows_who)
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
    return Parsed(with_spans(Annotation(name, video, tuple(tracks)), drawn, links), notes)


def saved_annotation(results: Sequence[Json], name: str, video: Video, likely_rate: float) -> Annotation:
    """At the rate that the results show, or else at the likely one."""
    return annotation(results, name, video, timing(results, likely_rate).rate or likely_rate).annotation


def _texts(value: Json) -> tuple[str, ...]:
    given: Any = next((value[key] for key in _VALUE_KEYS if key in value), [])
    items = [item for item in (given if isinstance(given, list) else [given]) if item is not None]
    texts = ("/".join(map(str, item)) if isinstance(item, list) else str(item).strip() for item in items)
    return tuple(filter(None, texts))


def _controls(region: Sequence[Json]) -> dict[str, tuple[str, ...]]:
    """The values of a region's per-region controls, by name."""
    others = (result for result in region if result.get("type") not in ("videorectangle", "labels", "timelinelabels"))
    return {str(result.get("from_name")): texts for result in others if (texts := _texts(result.get("value") or {}))}


def _latest(texts: tuple[str, ...] | None) -> str | None:
    """A text area that takes several entries appends a correction to the old text."""
    return texts[-1] if texts else None


def _track(region_id: str, box: Json, region: Sequence[Json], clock: Clock, lost: Counter[str]) -> Track | None:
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

    labelling = [box, *(result for result in region if result.get("type") == "labels")]
    labels = list(dict.fromkeys(label for result in labelling for label in _texts(result["value"])))
    if len(labels) > 1:
        lost["tracks with several labels keep the first"] += 1
    controls = _controls(region)
    controls.pop("cmd", None)
    return Track(
        id=region_id,
        keyframes=keyframes,
        label=next(iter(labels), None),
        who=_latest(controls.pop("who", None)),
        identity=_latest(controls.pop("identity", None)),
        score=None if box.get("score") is None else float(box["score"]),
        readings={Reading.CONFIDENCE: scores} if scores else {},
        attributes=controls,
    )


def _ranges(value: Json) -> list[tuple[int, int]]:
    """Frames from 1. A range can be drawn backward."""
    ends = [(int(stretch["start"]), int(stretch["end"])) for stretch in value.get("ranges") or []]
    return [(min(pair), max(pair)) for pair in ends]


def _spans(region_id: str, region: Sequence[Json], clock: Clock) -> Iterator[Drawn]:
    who = _latest(_controls(region).get("who"))
    for result in region:
        value = result.get("value") or {}
        for label in map(str, value.get("timelinelabels") or []):
            number = recorded_number(result.get("meta"), label)
            for first, last in _ranges(value):
                yield Drawn(region_id, Behaviour(label, clock.span_to_decoded(Span(first - 1, last - 1)), who, number))


def _links(region_id: str, region: Sequence[Json]) -> list[tuple[str, str]]:
    """The pairs of regions that a relation, or nesting in the editor's list, ties together."""
    related = [(str(each.get("from_id")), str(each.get("to_id"))) for each in region if each.get("type") == "relation"]
    return related + [(region_id, str(each["parentID"])) for each in region if each.get("parentID")]
