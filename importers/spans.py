"""Spans as people draw them -> behaviours and groups; and the spans that cannot mean what their author intended."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from tracks.annotation import EXCLUDED, MEMBER, OCCLUDED, Annotation, Behaviour, Group, Membership, is_label, is_target
from tracks.clock import Clock
from tracks.names import group_name, group_number, split_names, target_key, target_name, target_number
from tracks.track import Span, Track


@dataclass(frozen=True)
class DrawnSpan:
    """One range of a timeline region, whose `who` is still as it was typed."""

    region: str
    behaviour: Behaviour


def with_spans(annotation: Annotation, drawn: Sequence[DrawnSpan], links: Iterable[tuple[str, str]]) -> Annotation:
    """`links` are pairs of region ids: a span also names the tracks that it is related to or nested under."""
    if not drawn:
        return annotation
    spans, linked = {one.region for one in drawn}, defaultdict(list)
    for one, other in links:
        span, track_id = (one, other) if one in spans else (other, one)
        if span in spans:
            linked[span].append(track_id)
    tracks = _named(annotation.tracks, {track_id for ids in linked.values() for track_id in ids}, annotation.highest_id)
    names = {track.id: track.who for track in tracks if track.who}
    targets = {target_key(track.who): track.who for track in tracks if track.who and is_target(track)}

    behaviours: list[Behaviour] = []
    stays: dict[int | str, list[Membership]] = defaultdict(list)
    groups: dict[int | str, str] = {}
    for region, behaviour in ((one.region, one.behaviour) for one in drawn):
        typed = split_names(behaviour.who or "", targets)
        given = [*(names[track_id] for track_id in linked[region] if track_id in names), *typed]
        named = list(dict.fromkeys(_canonical_name(name, targets) for name in given))
        if not is_label(behaviour.label, MEMBER):
            behaviours += [replace(behaviour, who=who) for who in named] or [behaviour]
            continue
        joined = _groups_among(named, targets)
        if not joined or len(joined) == len(named):
            behaviours.append(replace(behaviour, who=" ".join(named) or None))
            continue
        for group in joined:
            groups.setdefault(target_key(group), group)
            stays[target_key(group)] += [Membership(who, behaviour.span) for who in named if who not in joined]
    made = tuple(Group(name, tuple(stays[key])) for key, name in groups.items())
    return replace(annotation, tracks=tracks, groups=made, behaviours=tuple(behaviours))


def _named(tracks: Sequence[Track], wanted: set[str], highest_id: int) -> tuple[Track, ...]:
    """Spans refer to names, so these tracks get one if they have none."""
    numbers = (re.search(r"\d{1,15}$", track.who or "") for track in tracks)
    free = count(max([highest_id, *(int(number[0]) for number in numbers if number)]) + 1)
    return tuple(
        replace(track, who=target_name(next(free))) if track.id in wanted and not track.who else track
        for track in tracks
    )


def _canonical_name(name: str, targets: Mapping[int | str, str]) -> str:
    number = group_number(name)
    return targets.get(target_key(name)) or (name if number is None else group_name(number))


def _groups_among(names: Sequence[str], targets: Mapping[int | str, str]) -> list[str]:
    """Those like G1; failing that the last name, if it can be no target."""
    others = [name for name in names if target_key(name) not in targets and target_number(name) is None]
    numbered = [name for name in others if group_number(name) is not None]
    return numbered or [name for name in names[-1:] if name in others]


def span_problems(annotation: Annotation, clock: Clock) -> list[str]:
    """A line on each, with the frames as that editor counts them."""
    lines = []
    for _, label, span, fault in span_faults(annotation):
        first, last = clock.span_to_editor(span) or span
        lines.append(f"{label} on frames {first + 1} to {last + 1} {fault}")
    return lines


def span_faults(annotation: Annotation) -> Iterator[tuple[str | None, str, Span, str]]:
    """Whom each names, its label, its frames and what is wrong with it."""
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
            yield one.who, one.label, one.span, found
    for group in annotation.groups:
        for stay in group.members:
            if found := fault(stay.who, stay.span):
                yield stay.who, f"{MEMBER} of {group.who}", stay.span, found
