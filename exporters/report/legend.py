"""The name and colour of each target and group, and the Gantt chart of their spans. Video and report share them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from tracks.annotation import MEMBER, Annotation, is_target
from tracks.arrays import Floats
from tracks.names import target_key, target_name
from tracks.rows import Rows, target_ids
from tracks.track import Span

Colour = tuple[int, int, int]

_MOST = 100
"""Beyond these, colours repeat: more could not be told apart."""
_SRGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def to_lab(rgb: Floats) -> Floats:
    """CIELAB, in which distances follow what the eye sees. `rgb` is from 0 to 255."""
    shares = rgb / 255
    linear = np.where(shares > 0.04045, ((shares + 0.055) / 1.055) ** 2.4, shares / 12.92)
    xyz = linear @ _SRGB_TO_XYZ.T / _SRGB_TO_XYZ.sum(axis=1)
    x, y, z = np.moveaxis(np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116), -1, 0)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=-1)


@cache
def _palette() -> list[Colour]:
    """Glasbey's palette: farthest-point sampling in CIELAB, away from greys. Each colour shows on black and white."""
    rgb = np.indices((16, 16, 16)).reshape(3, -1).T * 17.0
    rgb = rgb[np.abs(to_lab(rgb)[:, 0] - 60) < 25]
    lab, chosen = to_lab(rgb), []
    nearest = np.hypot(lab[:, 1], lab[:, 2])
    for _ in range(_MOST):
        red, green, blue = rgb[best := nearest.argmax()].astype(int).tolist()
        chosen.append((red, green, blue))
        nearest = np.minimum(nearest, np.linalg.norm(lab - lab[best], axis=1))
    return chosen


def distinct_colours(count: int) -> Sequence[Colour]:
    return [_palette()[place % _MOST] for place in range(count)]


def is_light(colour: Colour) -> bool:
    """Whether black is easier to read on it than white."""
    return bool(to_lab(np.array(colour, dtype=float))[0] > 55)


GREY = (140, 140, 140)
"""Of ignored regions, and of spans that name no known target."""


class Entry(NamedTuple):
    """A target or a group."""

    name: str
    colour: Colour


class Bar(NamedTuple):
    entry: Entry
    span: Span


class Band(NamedTuple):
    """One label's part of the timeline. Bars that would overlap are in different lanes."""

    label: str
    lanes: list[list[Bar]]


@dataclass(frozen=True)
class Legend:
    of_tracks: list[Entry]
    by_name: dict[int | str, Entry]

    @classmethod
    def of(cls, rows: Rows) -> Self:
        ids, groups = target_ids(rows, []), rows.annotation.groups
        numbers = sorted({number for number, track in zip(ids, rows.tracks, strict=True) if is_target(track)})
        colours = distinct_colours(len(numbers) + len(groups))
        colour_of = dict(zip(numbers, colours, strict=False))
        of_tracks = [
            Entry(track.who or target_name(number), colour_of[number])
            if is_target(track)
            else Entry(track.label or "", GREY)
            for number, track in zip(ids, rows.tracks, strict=True)
        ]
        of_groups = [Entry(group.who, colour) for group, colour in zip(groups, colours[len(numbers) :], strict=True)]
        named = [entry for entry, track in zip(of_tracks, rows.tracks, strict=True) if track.who]
        return cls(of_tracks, {target_key(entry.name): entry for entry in (*named, *of_groups)})

    def named(self, who: str | None) -> Entry:
        return self.by_name.get(target_key(who or ""), Entry(who or "", GREY))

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
