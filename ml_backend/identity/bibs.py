"""Reading the number that a person wears, and weighing that reading against a roster."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, permutations
from typing import TYPE_CHECKING

import numpy as np

from tracks.arrays import Floats, Picture
from tracks.race import bib_key

if TYPE_CHECKING:
    from ml_backend.models.text import TextReader

Votes = Mapping[str, float]
"""How much of the reading speaks for each number. The rest, up to 1, says that no number is legible."""

LEAST_HEIGHT = 100
"""Pixels of a person. Below that no bib is legible."""

_AREAS = (90_000, 220_000, 450_000)
"""Pixels at which the text finder sees a torso, try after try. What it misses at one size it finds at another."""
_MOST_ENLARGED = 6
_BIB = re.compile(r"[A-Z]?\d{1,6}")
_MISREAD = {"hidden": 0.04, "two hidden": 0.004, "wrong": 0.002, "added": 0.005}
"""The odds of reading a bib with a character lost, changed or added, against reading it whole."""
_ASTRAY = 0.003
"""The odds that a number on someone is not their bib: a neighbour's, or one printed on a shirt."""


@dataclass(frozen=True, eq=False)
class Line:
    """One line of text, as one try found it."""

    corners: Floats
    readings: Sequence[Mapping[str, float]]
    """The spellings of each of a few cuts of it."""


@dataclass(frozen=True, eq=False)
class Bib:
    votes: Votes
    corners: Floats
    """Of the best line, in pixels of its picture."""


def read_bib(reader: "TextReader", views: Sequence[tuple[Picture, Floats]]) -> Bib | None:
    """From one or more pictures of a person, the best first, each with the person's xyxy box."""
    found: list[tuple[Line, Floats]] = []
    views = [view for view in views if view[1][3] - view[1][1] >= LEAST_HEIGHT]
    for attempt, (area, (picture, xyxy)) in enumerate(zip(_AREAS, cycle(views), strict=False)):
        if attempt == len(_AREAS) - 1 and len(views) == 1 and (bib := vote(found)) and max(bib.votes.values()) > 0.5:
            break
        found += [(line, xyxy) for line in _lines(reader, picture, xyxy, area)]
    return vote(found)


def _lines(reader: "TextReader", picture: Picture, xyxy: Floats, area: int) -> Iterator[Line]:
    width, height = xyxy[2:] - xyxy[:2]
    # A box that is not slender holds only the upper body.
    margins = [-0.05 * width, 0.12 * height, 0.05 * width, -0.2 * height * (height > 2 * width)]
    left, top, right, bottom = np.maximum(xyxy + margins, 0).astype(int)
    torso = picture[top:bottom, left:right]
    if min(torso.shape[:2]) < 20:
        return
    scale = (area / torso.shape[0] / torso.shape[1]) ** 0.5
    if scale > _MOST_ENLARGED and area > _AREAS[0]:
        return
    for corners in reader.find(torso, scale) + np.array([left, top]):
        along, down = corners[[1, 3]] - corners[0]
        length, tall = np.linalg.norm([along, down], axis=1)
        if not (0.4 * tall < length < 6 * tall and 0.04 * width < tall < 0.5 * width):
            continue
        first = reader.read(picture, corners)
        if any(odds > 0.05 and re.search(r"\d", text) for text, odds in first.items()):
            # The finder's outline often clips the first or last digit, or takes in the sponsor's line.
            wider = np.array([-1, 1, 1, -1])[:, None] * along * 0.35 * tall / length
            lower = np.array([1, 1, -1, -1])[:, None] * down * 0.12
            yield Line(corners, [first, *(reader.read(picture, corners + cut) for cut in (wider, wider / 2 + lower))])


def vote(found: Sequence[tuple[Line, Floats]]) -> Bib | None:
    """The lines on one person, each with that person's box, vote by how much each looks like the person's own bib."""
    tally: dict[str, float] = {}
    weights = [_weight(line.corners, xyxy) for line, xyxy in found]
    support = []
    for (line, _), weight in zip(found, weights, strict=True):
        numbers = [(text, odds) for each in line.readings for text, odds in each.items() if _BIB.fullmatch(text)]
        # A lone digit is more often a fold of cloth, and a letter before digits is more often a misread digit.
        shares = [(text, odds * (0.3 if len(text) == 1 else 0.5 if text[0].isalpha() else 1)) for text, odds in numbers]
        support.append(weight * sum(odds for _, odds in shares) / len(line.readings))
        for text, odds in shares:
            tally[text] = tally.get(text, 0) + weight**3 * odds / len(line.readings)
    if not tally or max(support) < 0.1:
        return None
    # A cut can lose a digit at either end, but all that it adds there is the bib's edge, read as a stroke.
    for whole, part in permutations(list(tally), 2):
        if whole.isdigit() and part in (whole[1:], whole[:-1]):
            tally[whole] *= 0.7 if (whole[0] if whole[1:] == part else whole[-1]) in "17" else 2
    total, legible = sum(tally.values()), 1 - np.prod(1 - 0.9 * np.sort(support)[-3:])
    votes = {text: round(float(legible * share / total), 4) for text, share in Counter(tally).most_common(5)}
    return Bib(votes, found[int(np.argmax(support))][0].corners)


def _weight(corners: Floats, xyxy: Floats) -> float:
    """A person's own bib is near their middle, and its digits are neither tiny nor small for their size."""
    width = xyxy[2] - xyxy[0]
    aside = abs((corners[:, 0].mean() - xyxy[0]) / width - 0.5)
    tall = _height(corners)
    return float(
        np.interp(aside, [0.25, 0.45], [1, 0.15])
        * np.interp(tall / width, [0.05, 0.11, 0.32, 0.5], [0.3, 1, 1, 0.3])
        * np.interp(tall, [8, 16], [0.3, 1])
    )


class BibIndex:
    """A roster's bibs, by every way in which each can be misread."""

    def __init__(self, bibs: Sequence[str]) -> None:
        self._whole: dict[str, list[int]] = {}
        self._misread: dict[str, list[tuple[int, float]]] = {}
        for place, key in enumerate(map(bib_key, bibs)):
            if not key:
                continue
            self._whole.setdefault(key, []).append(place)
            forms = {key[:at] + "?" + key[at + 1 :]: _MISREAD["wrong"] for at in range(len(key)) if len(key) > 2}
            forms |= {key[:at] + key[at + 1 :]: _MISREAD["wrong"] for at in range(len(key))}
            forms |= dict.fromkeys((key[2:], key[1:-1], key[:-2]), _MISREAD["two hidden"])
            forms |= dict.fromkeys((key[1:], key[:-1]), _MISREAD["hidden"])
            for form, odds in forms.items():
                self._misread.setdefault(form, []).append((place, odds))

    def __bool__(self) -> bool:
        return bool(self._whole)

    def weigh(self, votes: Votes) -> tuple[dict[int, float], float]:
        """How many times likelier these votes are for each bib, by its place, than for a bib that they do not resemble.
        Also the same for someone whose bib is in no roster."""
        gains: dict[int, float] = {}
        unlisted, astray = 0.0, 0.0
        for text, share in votes.items():
            key, chance = bib_key(text), 0.3 * 10.0 ** -len(text)
            fits = [(place, 1.0) for place in self._whole.get(key, ())]
            if len(text) > 1:
                forms = [text, *(text[:at] + "?" + text[at + 1 :] for at in range(len(text)))]
                fits += [fit for form in forms for fit in self._misread.get(form, ())]
            if len(key) > 2:
                fits += [
                    (place, _MISREAD["added"]) for cut in (key[1:], key[:-1]) for place in self._whole.get(cut, ())
                ]
            for place, odds in fits:
                gains[place] = gains.get(place, 0) + share * odds
            unlisted += share * (key not in self._whole) * 0.3 * max(chance, 0.1 / len(self._whole))
            astray += share * max(chance, 1 / len(self._whole))
        # A reading that is barely legible is as likely to be noise.
        floor = astray * (_ASTRAY + max(1 - sum(votes.values()), 0) ** 3) or 1.0
        return {place: 1 + gain / floor for place, gain in gains.items()}, 1 + unlisted / floor


def best_number(votes: Votes, bibs: Sequence[str], index: BibIndex | None) -> tuple[str, float]:
    """The likeliest bib and its probability: of the roster, if there is one."""
    if not index:
        return max(votes.items(), key=lambda item: item[1])
    gains, unlisted = index.weigh(votes)
    if not gains:
        return "", 0.0
    place = max(gains, key=gains.__getitem__)
    total = sum(gains.values()) + len(bibs) * (1 + 0.5 * unlisted)
    return bibs[place], min(gains[place] / total, sum(votes.values()))


def in_photo(bibs: Sequence[tuple[Bib, str, float]]) -> list[tuple[str, float]]:
    """Each person's number and its confidence, judged against the others of one photo.

    Where people overlap, one bib is read on both, so only the surest reading of a place stays. A number much smaller
    than the clearest is out of focus, and a shorter one is often half hidden.
    """
    kept: list[tuple[Bib, str, float]] = []
    for bib, text, confidence in sorted(bibs, key=lambda each: -each[2] * len(each[1])):
        reach = np.linalg.norm(bib.corners[1] - bib.corners[0]) * 0.6
        apart = (np.linalg.norm(bib.corners.mean(axis=0) - other.corners.mean(axis=0)) > reach for other, _, _ in kept)
        if text and all(apart) and all(text != other for _, other, _ in kept):
            kept.append((bib, text, confidence))
    clear = [(_height(bib.corners), len(text)) for bib, text, confidence in kept if confidence > 0.7]
    tallest, length = max(clear, default=(1.0, 0))
    judged = []
    for bib, text, confidence in kept:
        size = np.interp(_height(bib.corners) / tallest, [0.4, 0.8], [0.3, 1])
        judged.append((text, float(confidence * size * 0.65 ** max(length - len(text), 0))))
    return judged


def _height(corners: Floats) -> float:
    return float(np.linalg.norm(corners[3] - corners[0]))
