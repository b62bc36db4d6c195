"""Who appears in an annotation, in which colour, and where on its timeline. Video and report draw the same."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple, Self

from exporters.colours import Colour, distinct_colours
from tracks.annotation import MEMBER, Annotation, is_target
from tracks.names import target_key, target_name
from tracks.rows import Rows, target_ids
from tracks.track import Span

GREY = (140, 140, 140)
"""Of ignored regions, and of spans that name no known target."""


class Actor(NamedTuple):
    """A target or a group."""

    name: str
    colour: Colour


class Bar(NamedTuple):
    actor: Actor
    span: Span


class Band(NamedTuple):
    """One label's part of the timeline. Bars that would overlap are in different lanes."""

    label: str
    lanes: list[list[Bar]]


@dataclass(frozen=True)
class Cast:
    of_tracks: list[Actor]
    by_name: dict[int | str, Actor]

    @classmethod
    def of(cls, rows: Rows) -> Self:
        ids, groups = target_ids(rows, []), rows.annotation.groups
        numbers = sorted({number for number, track in zip(ids, rows.tracks, strict=True) if is_target(track)})
        colours = distinct_colours(len(numbers) + len(groups))
        colour_of = dict(zip(numbers, colours, strict=False))
        of_tracks = [
            Actor(track.who or target_name(number), colour_of[number])
            if is_target(track)
            else Actor(track.label or "", GREY)
            for number, track in zip(ids, rows.tracks, strict=True)
        ]
        of_groups = [Actor(group.who, colour) for group, colour in zip(groups, colours[len(numbers) :], strict=True)]
        named = [actor for actor, track in zip(of_tracks, rows.tracks, strict=True) if track.who]
        return cls(of_tracks, {target_key(actor.name): actor for actor in (*named, *of_groups)})

    def named(self, who: str | None) -> Actor:
        return self.by_name.get(target_key(who or ""), Actor(who or "", GREY))

    def timeline(self, annotation: Annotation) -> list[Band]:
        bars = defaultdict(list)
        for one in annotation.behaviours:
            bars[one.label].append(Bar(self.named(one.who), one.span))
        for group in annotation.groups:
            bars[f"{MEMBER} of {group.who}"] += [Bar(self.named(stay.who), stay.span) for stay in group.members]
        return [Band(label, _lanes(own)) for label, own in bars.items()]


def _lanes(bars: list[Bar]) -> list[list[Bar]]:
    lanes: list[list[Bar]] = []
    for bar in sorted(bars, key=lambda bar: bar.span):
        if free := next((lane for lane in lanes if lane[-1].span.last < bar.span.first), None):
            free.append(bar)
        else:
            lanes.append([bar])
    return lanes
