"""Who each stored target is, and on whose word."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from ml_backend.cache import digest
from ml_backend.store.people import Clip, Notes, Seen
from tracks.roster import Runner, identity_key, is_placeholder, plain


class Source(StrEnum):
    PERSON = "person"
    """Typed into an annotation."""
    REVIEW = "review"
    PACER = "pacer"
    """Filled in by Pacer, and then submitted."""
    SUGGESTED = "suggested"
    """Filled in by Pacer, and not yet submitted."""
    PLACEHOLDER = "placeholder"


class Name(NamedTuple):
    identity: str
    source: Source

    @property
    def is_confirmed(self) -> bool:
        return self.source in (Source.PERSON, Source.REVIEW)


def fingerprint(text: str) -> str:
    """For remembering a name without holding it."""
    return digest(identity_key(text))[:12]


def typed(clip: Clip, region: str, text: str) -> bool:
    """Whether a person wrote this name, and not Pacer."""
    return fingerprint(text) not in clip.filled.get(region, ())


class Names:
    """Of one project. What a person typed wins over an answer in the review, and that over what Pacer filled in."""

    def __init__(self, clips: Iterable[Clip], runners: Sequence[Runner], notes: Notes) -> None:
        self.runners = {runner.identity: runner for runner in runners}
        self._spellings = _spellings(runners)
        self._renamed: dict[str, str] = {}
        answers = {one.key: one.identity for _, one in sorted(notes.answers.items()) if one.identity is not None}
        for folder in notes.photos:
            self._spelt(folder)

        said: dict[str, Name] = {}
        targets = [(clip, target) for clip in clips for target in clip.targets if not target.forgotten]
        for clip, target in targets:
            if name := _said(clip, target, answers.get(target.key)):
                said[target.key] = name = Name(self._spelt(name.identity), name.source)
                if name.is_confirmed and target.placeholder:
                    self._join(self._spelt(target.placeholder), name.identity)
        self.of = {key: Name(self.resolve(name.identity), name.source) for key, name in said.items()}
        """By the target's key. One that nobody submitted or answered has no name here."""

        rivals = defaultdict(list)
        for clip, target in targets:
            if name := self.of.get(target.key):
                rivals[clip.task, name.identity].append(target)
        for same in rivals.values():
            confirmed = [target for target in same if self.of[target.key].is_confirmed]
            for target in same:
                if self.of[target.key].source is Source.PACER and any(_overlap(target, one) for one in confirmed):
                    self.of[target.key] = Name(target.placeholder, Source.PLACEHOLDER)

    def resolve(self, text: str) -> str:
        """The identity that a bib, a runner's name, a placeholder or another spelling stands for."""
        identity = self._spellings.get(identity_key(text)) or self._spellings.get(any_order(text)) or text.strip()
        while identity in self._renamed:
            identity = self._renamed[identity]
        return identity

    def title(self, identity: str) -> str:
        name = self.runners[identity].name if identity in self.runners else ""
        return identity if name in identity else f"{identity} ({name})"

    def _spelt(self, text: str) -> str:
        """The first spelling of a name that no roster has becomes its identity."""
        known = self._spellings.get(identity_key(text)) or self._spellings.get(any_order(text))
        written = text.upper() if is_placeholder(text) else " ".join(text.split())
        return known or self._spellings.setdefault(identity_key(text), written)

    def _join(self, placeholder: str, identity: str) -> None:
        """Everything that bears a target's placeholder follows when a person names that target."""
        if (end := self.resolve(identity)) != placeholder and placeholder not in self._renamed:
            self._renamed[placeholder] = end


def _said(clip: Clip, target: Seen, answer: str | None) -> Name | None:
    texts = target.texts if clip.submitted else {}
    if own := [text for region, text in texts.items() if typed(clip, region, text)]:
        return Name(own[0], Source.PERSON)
    if answer is not None:
        return Name(answer or target.placeholder, Source.REVIEW)
    if filled := [text for text in texts.values() if text != target.placeholder]:
        return Name(min(filled, key=is_placeholder), Source.PACER)
    return Name(target.placeholder, Source.PLACEHOLDER) if clip.submitted and target.placeholder else None


def _overlap(one: Seen, other: Seen) -> bool:
    return any(first <= end and start <= last for first, last in one.spans for start, end in other.spans)


def any_order(text: str) -> str:
    """Equal for `Ada Ash` and `ASH, Ada`."""
    return "~" + " ".join(sorted(map(identity_key, plain(text).split())))


def _spellings(runners: Sequence[Runner]) -> dict[str, str]:
    """Each way to name a runner that fits only one."""
    fitting = defaultdict(set)
    for runner in runners:
        for spelling in (identity_key(runner.bib), any_order(runner.name), any_order(f"{runner.bib} {runner.name}")):
            fitting[spelling].add(runner.identity)
    unique = {spelling: found.pop() for spelling, found in fitting.items() if len(found) == 1 and spelling.strip("~")}
    return unique | {identity_key(runner.identity): runner.identity for runner in runners}


def give_placeholders(clips: Sequence[Clip], cameras: Mapping[int, int]) -> list[Clip]:
    """Name each target LiRj: the j-th seen by camera i. `cameras` has each task's i. Returns the clips that changed.

    A placeholder that was submitted stays, even if the camera gets another number.
    """
    highest = defaultdict[int, int](int)
    for target in (target for clip in clips for target in clip.targets):
        for text in (target.placeholder, *target.texts.values()):
            if is_placeholder(text):
                camera, number = map(int, re.findall(r"\d+", text))
                highest[camera] = max(highest[camera], number)
    changed = {}
    for clip in clips:
        for target in clip.targets:
            camera = cameras[clip.task]
            if not (target.placeholder and (clip.submitted or target.placeholder.startswith(f"L{camera}R"))):
                highest[camera] += 1
                target.placeholder, changed[clip.task] = f"L{camera}R{highest[camera]}", clip
    return list(changed.values())
