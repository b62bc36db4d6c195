"""Bib recognition: OCR on a person's torso, a weighted vote of the readings, and their likelihood given a roster."""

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
"""The probability of each number. The rest, up to 1, is that no number is legible."""

_BIB = re.compile(r"[A-Z]?\d{1,6}")


@dataclass(frozen=True)
class BibParams:
    least_height: int = 100
    """Pixels of a person, below which no bib is legible. Raising it skips distant people."""
    areas: tuple[int, ...] = (90_000, 220_000, 450_000)
    """Pixels of a torso in each pass of text detection, which misses other lines at each scale. Each costs time."""
    most_upscaling: float = 6
    """Times, after the first pass. Raising it spends passes on blur."""
    one_hidden: float = 0.04
    """Odds against a whole reading, as are the next three. Raising one lets a misread bib name more runners."""
    two_hidden: float = 0.004
    substituted: float = 0.002
    inserted: float = 0.005
    foreign: float = 0.003
    """Odds that a number is a neighbour's bib or a print on a shirt. Raising it weakens every reading."""


BIBS = BibParams()


@dataclass(frozen=True, eq=False)
class TextLine:
    """As one pass of text detection found it."""

    corners: Floats
    """(4, 2) pixels, clockwise from the top left."""
    readings: Sequence[Mapping[str, float]]
    """The probability of each spelling, for each of a few crops of it."""


@dataclass(frozen=True, eq=False)
class Bib:
    votes: Votes
    corners: Floats
    """Of the best line, in pixels of its picture."""


def read_bib(reader: "TextReader", views: Sequence[tuple[Picture, Floats]]) -> Bib | None:
    """From one or more pictures of a person, the best first, each with the person's xyxy box."""
    found: list[tuple[TextLine, Floats]] = []
    views = [view for view in views if view[1][3] - view[1][1] >= BIBS.least_height]
    for attempt, (area, (picture, xyxy)) in enumerate(zip(BIBS.areas, cycle(views), strict=False)):
        if (
            attempt == len(BIBS.areas) - 1
            and len(views) == 1
            and (bib := vote(found))
            and max(bib.votes.values()) > 0.5
        ):
            break
        found += [(line, xyxy) for line in _text_lines(reader, picture, xyxy, area)]
    return vote(found)


def _text_lines(reader: "TextReader", picture: Picture, xyxy: Floats, area: int) -> Iterator[TextLine]:
    width, height = xyxy[2:] - xyxy[:2]
    # A box that is not slender holds only the upper body.
    margins = [-0.05 * width, 0.12 * height, 0.05 * width, -0.2 * height * (height > 2 * width)]
    left, top, right, bottom = np.maximum(xyxy + margins, 0).astype(int)
    torso = picture[top:bottom, left:right]
    if min(torso.shape[:2]) < 20:
        return
    scale = (area / torso.shape[0] / torso.shape[1]) ** 0.5
    if scale > BIBS.most_upscaling and area > BIBS.areas[0]:
        return
    for corners in reader.find(torso, scale) + np.array([left, top]):
        along, down = corners[[1, 3]] - corners[0]
        length, tall = np.linalg.norm([along, down], axis=1)
        if not (0.4 * tall < length < 6 * tall and 0.04 * width < tall < 0.5 * width):
            continue
        first = reader.read(picture, corners)
        if any(odds > 0.05 and re.search(r"\d", text) for text, odds in first.items()):
            # The detected outline often clips the first or last digit, or takes in the sponsor's line.
            wider = np.array([-1, 1, 1, -1])[:, None] * along * 0.35 * tall / length
            lower = np.array([1, 1, -1, -1])[:, None] * down * 0.12
            yield TextLine(
                corners, [first, *(reader.read(picture, corners + cut) for cut in (wider, wider / 2 + lower))]
            )


def vote(found: Sequence[tuple[TextLine, Floats]]) -> Bib | None:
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
    """An inverted index from each whole or misread form of a bib to its rows in the roster."""

    def __init__(self, bibs: Sequence[str]) -> None:
        self._whole: dict[str, list[int]] = {}
        self._misread: dict[str, list[tuple[int, float]]] = {}
        for row, key in enumerate(map(bib_key, bibs)):
            if not key:
                continue
            self._whole.setdefault(key, []).append(row)
            forms = {key[:at] + "?" + key[at + 1 :]: BIBS.substituted for at in range(len(key)) if len(key) > 2}
            forms |= {key[:at] + key[at + 1 :]: BIBS.substituted for at in range(len(key))}
            forms |= dict.fromkeys((key[2:], key[1:-1], key[:-2]), BIBS.two_hidden)
            forms |= dict.fromkeys((key[1:], key[:-1]), BIBS.one_hidden)
            for form, odds in forms.items():
                self._misread.setdefault(form, []).append((row, odds))

    def __bool__(self) -> bool:
        return bool(self._whole)

    def likelihood_ratios(self, votes: Votes) -> tuple[dict[int, float], float]:
        """Of these votes, against a bib that they do not resemble: for each roster row, and for an unlisted bib."""
        ratios: dict[int, float] = {}
        unlisted, foreign = 0.0, 0.0
        for text, share in votes.items():
            key, chance = bib_key(text), 0.3 * 10.0 ** -len(text)
            fits = [(row, 1.0) for row in self._whole.get(key, ())]
            if len(text) > 1:
                forms = [text, *(text[:at] + "?" + text[at + 1 :] for at in range(len(text)))]
                fits += [fit for form in forms for fit in self._misread.get(form, ())]
            if len(key) > 2:
                fits += [(row, BIBS.inserted) for cut in (key[1:], key[:-1]) for row in self._whole.get(cut, ())]
            for row, odds in fits:
                ratios[row] = ratios.get(row, 0) + share * odds
            unlisted += share * (key not in self._whole) * 0.3 * max(chance, 0.1 / len(self._whole))
            foreign += share * max(chance, 1 / len(self._whole))
        # A reading that is barely legible is as likely to be noise.
        floor = foreign * (BIBS.foreign + max(1 - sum(votes.values()), 0) ** 3) or 1.0
        return {row: 1 + likelihood / floor for row, likelihood in ratios.items()}, 1 + unlisted / floor


def best_number(votes: Votes, bibs: Sequence[str], index: BibIndex | None) -> tuple[str, float]:
    """The likeliest bib and its probability: of the roster, if there is one."""
    if not index:
        return max(votes.items(), key=lambda item: item[1])
    ratios, unlisted = index.likelihood_ratios(votes)
    if not ratios:
        return "", 0.0
    row = max(ratios, key=ratios.__getitem__)
    total = sum(ratios.values()) + len(bibs) * (1 + 0.5 * unlisted)
    return bibs[row], min(ratios[row] / total, sum(votes.values()))


def in_photo(bibs: Sequence[tuple[Bib, str, float]]) -> list[tuple[str, float]]:
    """Each person's number and its confidence, judged against the others of one photo.

    Where people overlap, one bib is read on both, so non-maximum suppression keeps the surest. A number much smaller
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
