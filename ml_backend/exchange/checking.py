"""Likely mistakes in an annotation, found from its boxes, names and spans alone."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from importers.sources import Source
from importers.spans import span_faults
from tracks.annotation import Annotation
from tracks.names import target_key
from tracks.track import Span, Track
from tracks.video import probe

_LINGERING_SECONDS = 1.0
"""A box that stays no longer than this after its last keyframe was probably meant to reach the video's end."""


class Finding(NamedTuple):
    """Frames are decoded ones from 0, both included. `task` is None outside Label Studio, and `who` may be empty."""

    sequence: str
    task: int | None
    who: str
    first_frame: int
    last_frame: int
    kind: str
    detail: str


_Fault = tuple[str | None, Span, str, str]
"""Who, where, the kind and the detail."""


def findings(source: Source) -> list[Finding]:
    """Those that touch the most frames come first."""
    annotation = source.annotation
    frame_count = probe(source.video_file).frame_count if source.video_file else annotation.video.frame_count
    faults = [*_shared_names(annotation), *_track_faults(annotation, frame_count)]
    faults += [(who, span, "span", f"{label} {fault}") for who, label, span, fault in span_faults(annotation)]
    found = (Finding(annotation.name, source.task, who or "", *span, *rest) for who, span, *rest in faults)
    return sorted(found, key=lambda one: (one.first_frame - one.last_frame, one.first_frame))


def _shared_names(annotation: Annotation) -> Iterator[_Fault]:
    """A sweep over each name's visible spans, in order of their starts."""
    by_name: dict[int | str, list[tuple[Span, Track]]] = defaultdict(list)
    for track in annotation.targets:
        for span in track.keyframes.spans(annotation.video.frame_count) if track.who else ():
            by_name[target_key(track.who or "")].append((span, track))
    for spans in by_name.values():
        end, other = -1, ""
        for span, track in sorted(spans, key=lambda pair: pair[0]):
            if span.first <= end:
                detail = f"regions {other} and {track.id} are both {track.who}"
                yield track.who, Span(span.first, min(span.last, end)), "shared name", detail
            if span.last > end:
                end, other = span.last, track.id


def _track_faults(annotation: Annotation, frame_count: int) -> Iterator[_Fault]:
    uses_labels = any(track.label for track in annotation.tracks)
    for track in annotation.targets:
        first, last = map(int, track.keyframes.frames[[0, -1]])
        if last >= frame_count:
            detail = f"region {track.id} outlasts the video's {frame_count:,} frames"
            yield track.who, Span(max(first, frame_count), last), "past the end", detail
        elif track.keyframes.enabled[-1] and frame_count - 1 - last > _LINGERING_SECONDS * annotation.video.fps:
            detail = f"region {track.id} stands still from its last keyframe to the video's end"
            yield track.who, Span(last + 1, frame_count - 1), "left open", detail
        if uses_labels and not track.label:
            yield track.who, Span(first, last), "no label", f"region {track.id} has no label"
