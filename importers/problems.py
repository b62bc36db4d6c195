"""Spans that cannot mean what their author intended."""

from collections import defaultdict
from collections.abc import Iterator

from tracks.annotation import EXCLUDED, MEMBER, OCCLUDED, Annotation, is_label
from tracks.clock import Clock
from tracks.names import group_number, target_key
from tracks.track import Span


def span_problems(annotation: Annotation, clock: Clock) -> list[str]:
    """A line on each, with the frames as that editor counts them."""
    lines = []
    for label, span, fault in _faults(annotation):
        first, last = clock.span_to_editor(span) or span
        lines.append(f"{label} on frames {first + 1} to {last + 1} {fault}")
    return lines


def _faults(annotation: Annotation) -> Iterator[tuple[str, Span, str]]:
    if not (annotation.behaviours or annotation.groups):
        return
    in_view: dict[int | str, list[Span]] = defaultdict(list)
    for track in annotation.targets:
        if track.who:
            in_view[target_key(track.who)] += track.keyframes.spans(annotation.video.frame_count)
    groups = {target_key(group.who) for group in annotation.groups}

    def fault(who: str, span: Span) -> str | None:
        if target_key(who) not in in_view:
            return f"names {who}, " + ("an unknown target" if group_number(who) is None else "a group without members")
        if not any(first <= span.last and span.first <= last for first, last in in_view[target_key(who)]):
            return f"names {who}, who is not in view then"
        return None

    for one in annotation.behaviours:
        if not one.who:
            found = None if is_label(one.label, EXCLUDED) else "names nobody"
        elif is_label(one.label, MEMBER):
            found = f"names {one.who}, and needs targets and a group, as in P1 P2 G1"
        elif target_key(one.who) in groups:
            found = f"names the group {one.who}, not a target" if is_label(one.label, OCCLUDED, EXCLUDED) else None
        else:
            found = fault(one.who, one.span)
        if found:
            yield one.label, one.span, found
    for group in annotation.groups:
        for stay in group.members:
            if found := fault(stay.who, stay.span):
                yield f"{MEMBER} of {group.who}", stay.span, found
