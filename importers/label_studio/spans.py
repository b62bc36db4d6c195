"""The editor's timeline regions -> behaviours and groups."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from tracks.annotation import MEMBER, Annotation, Behaviour, Group, Membership, is_label, is_target
from tracks.names import group_name, group_number, split_names, target_key, target_name, target_number
from tracks.track import Track


@dataclass(frozen=True)
class Drawn:
    """One range of a timeline region, whose `who` is still as it was typed."""

    region: str
    behaviour: Behaviour


def with_spans(annotation: Annotation, drawn: Sequence[Drawn], links: Iterable[tuple[str, str]]) -> Annotation:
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
        named = list(dict.fromkeys(_spelt(name, targets) for name in given))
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


def _spelt(name: str, targets: Mapping[int | str, str]) -> str:
    number = group_number(name)
    return targets.get(target_key(name)) or (name if number is None else group_name(number))


def _groups_among(names: Sequence[str], targets: Mapping[int | str, str]) -> list[str]:
    """Those like G1; failing that the last name, if it can be no target."""
    others = [name for name in names if target_key(name) not in targets and target_number(name) is None]
    numbered = [name for name in others if group_number(name) is not None]
    return numbered or [name for name in names[-1:] if name in others]
