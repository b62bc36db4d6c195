"""Name resolution: each stored target's identity and its provenance, from annotations, review answers and aliases."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import permutations
from typing import NamedTuple

from ml_backend.identity.store import Answer, ProjectState, TargetRecord, VideoRecord
from ml_backend.identity.timeline import spans_overlap
from ml_backend.runtime.cache import digest
from tracks.race import Runner, identity_key, is_placeholder, plain


class Provenance(StrEnum):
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
    source: Provenance

    @property
    def is_confirmed(self) -> bool:
        return self.source in (Provenance.PERSON, Provenance.REVIEW)


def fingerprint(text: str) -> str:
    """A hash by which a name is recognised without being stored."""
    return digest(identity_key(text))[:12]


def is_forgotten(text: str, fingerprints: Collection[str]) -> bool:
    spellings = (text, any_order(text)) if plain(text) else (text,)
    return not is_placeholder(text) and any(fingerprint(one) in fingerprints for one in spellings)


def typed(record: VideoRecord, region: str, text: str) -> bool:
    """Whether a person wrote this name, and not Pacer."""
    return fingerprint(text) not in record.filled.get(region, ())


class Conflict(NamedTuple):
    """Why what people said of a target does not count, until the review settles it."""

    reason: str
    said: tuple[str, ...]


class Statement(NamedTuple):
    """A name for a target, as it was given."""

    name: Name
    typed: bool = False
    """A chosen or filled-in name only repeats what someone typed elsewhere."""


class Names:
    """Of one project. What a person typed wins over an answer in the review, and that over what Pacer filled in."""

    def __init__(self, records: Iterable[VideoRecord], runners: Sequence[Runner], state: ProjectState) -> None:
        self.runners = {runner.identity: runner for runner in runners}
        self.of: dict[str, Name] = {}
        """By the target's key. One that nobody submitted or answered has no name here."""
        self.conflicts: dict[str, Conflict] = {}
        """By the target's key."""
        self.called: dict[str, list[str]] = {}
        """By the target's key, what its `called` is to be."""
        self._spellings = _spellings(runners)
        self._aliases: dict[str, str] = {}
        self._listed = {*self.runners, *map(self._canonical, state.photos)}
        self._answers = {one.key: one for _, one in sorted(state.answers.items()) if one.identity is not None}
        self._targets = [(record, target) for record in records for target in record.targets if not target.forgotten]

        given = [text for record, target in self._targets for text in _typed_texts(record, target)[:1]]
        given += [answer.identity for answer in state.answers.values() if answer.identity]
        once = [name for name, count in Counter(map(self._canonical, given)).items() if count == 1]
        has_bibs = any(runner.bib for runner in runners)
        self._unlisted = {name for name in once if has_bibs and is_bib(name) and name not in self._listed}
        """Bibs that the roster lacks and that nobody has given a second time."""

        said = {target.key: self._statement(record, target) for record, target in self._targets}
        self._resolve_aliases(said)
        if clashing := self._clashing():
            self.conflicts |= clashing
            self._resolve_aliases(
                said
                | {one.key: _default_statement(record, one) for record, one in self._targets if one.key in clashing}
            )
        for target, _ in list(self._simultaneous(Provenance.PACER)):
            self.of[target.key] = Name(target.placeholder, Provenance.PLACEHOLDER)

    def resolve(self, text: str) -> str:
        """The identity that a bib, a runner's name, a placeholder or another spelling stands for."""
        identity = self._spellings.get(identity_key(text)) or self._spellings.get(any_order(text)) or text.strip()
        while identity in self._aliases:
            identity = self._aliases[identity]
        return identity

    def title(self, identity: str) -> str:
        name = self.runners[identity].name if identity in self.runners else ""
        return identity if name in identity else f"{identity} ({name})"

    def _canonical(self, text: str) -> str:
        """The first spelling of a name that no roster has becomes its identity."""
        known = self._spellings.get(identity_key(text)) or self._spellings.get(any_order(text))
        written = text.upper() if is_placeholder(text) else " ".join(text.split())
        return known or self._spellings.setdefault(identity_key(text), written)

    def _statement(self, record: VideoRecord, target: TargetRecord) -> Statement | None:
        own = [
            Statement(Name(self._canonical(text), Provenance.PERSON), True) for text in _typed_texts(record, target)[:1]
        ]
        if own and own[0].name.identity not in self._unlisted:
            return own[0]
        answers = self._answers_for(record, target)
        names = tuple(dict.fromkeys(self._canonical(answer.identity) for answer in answers if answer.identity))
        if len(names) > 1:
            self.conflicts[target.key] = Conflict(f"Its parts were named {' and '.join(names)}.", names)
        elif answers and self._unlisted.isdisjoint(names):
            name = Name(names[0] if names else target.placeholder, Provenance.REVIEW)
            return Statement(name, any(answer.typed for answer in answers))
        elif names := names or tuple(one.name.identity for one in own):
            self.conflicts[target.key] = Conflict(f"The roster has no one runner {names[0]}.", names)
        return _default_statement(record, target)

    def _answers_for(self, record: VideoRecord, target: TargetRecord) -> list[Answer]:
        """Its own, else those for the former targets that it follows, of which a later one overrules an earlier."""
        if target.key in self._answers:
            return [self._answers[target.key]]
        keys = [key for key in target.follows if key in self._answers]
        ages = {key: place for place, key in enumerate(self._answers)} if len(keys) > 1 else {}
        overruled = {
            key
            for one in record.former
            if one.key in keys
            for key in one.follows
            if key in keys and ages[key] < ages[one.key]
        }
        return [self._answers[key] for key in keys if key not in overruled]

    def _resolve_aliases(self, statements: Mapping[str, Statement | None]) -> None:
        """A target's placeholder becomes an alias of the name that a person gives it. So does a name that was
        corrected, once no roster, photo or other typed name attests it. Then fills `of`."""
        said = {key: one for key, one in statements.items() if one}
        attested = self._listed | {one.name.identity for one in said.values() if one.typed}
        held = {target.placeholder for _, target in self._targets}
        successors, self._aliases = defaultdict(list), {}
        for record, target in self._targets:
            own = said.get(target.key)
            corrected = [name for name in map(self._canonical, target.called) if name not in attested]
            is_typed = own and own.typed and not is_placeholder(own.name.identity)
            self.called[target.key] = corrected + ([own.name.identity] if own and is_typed else [])
            if own and own.name.is_confirmed:
                joined = {one.placeholder for one in record.former if one.key in target.follows} - held
                for name in filter(None, (target.placeholder, *joined, *corrected)):
                    successors[name].append(own.name.identity)
        for name, (successor, *others) in successors.items():
            if set(others) <= {successor} and (end := self.resolve(successor)) != name:
                self._aliases[name] = end
        self.of = {
            key: Name(self.resolve(self._canonical(one.name.identity)), one.name.source) for key, one in said.items()
        }

    def _clashing(self) -> dict[str, Conflict]:
        """The answers that would put one person in two places of one picture."""
        conflicts = {}
        for target, other in self._simultaneous(Provenance.REVIEW):
            identity = self.of[target.key].identity
            if self.of[other.key].source is not Provenance.PACER and identity != target.placeholder:
                conflicts[target.key] = Conflict(
                    f"{other.who} shows at the same time, and is also {identity}.", (identity,)
                )
        return conflicts

    def _simultaneous(self, source: Provenance) -> Iterator[tuple[TargetRecord, TargetRecord]]:
        """Each target that has its name from this source, with each that bears that name at the same time."""
        namesakes = defaultdict(list)
        for record, target in self._targets:
            if name := self.of.get(target.key):
                namesakes[record.task, name.identity].append(target)
        for same in namesakes.values():
            for target, other in permutations(same, 2):
                if self.of[target.key].source is source and spans_overlap(target.spans, other.spans):
                    yield target, other


def _typed_texts(record: VideoRecord, target: TargetRecord) -> list[str]:
    return [text for region, text in target.texts.items() if record.submitted and typed(record, region, text)]


def _default_statement(record: VideoRecord, target: TargetRecord) -> Statement | None:
    """The name of a target of which no person said anything that counts."""
    if not record.submitted:
        return None
    filled = [text for region, text in target.texts.items() if not typed(record, region, text)]
    if filled := [text for text in filled if text != target.placeholder]:
        return Statement(Name(min(filled, key=is_placeholder), Provenance.PACER))
    return Statement(Name(target.placeholder, Provenance.PLACEHOLDER)) if target.placeholder else None


def is_bib(text: str) -> bool:
    return bool(re.fullmatch(r"[a-z]{0,2}\d+", identity_key(text)))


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


def give_placeholders(records: Sequence[VideoRecord], cameras: Mapping[int, int]) -> list[VideoRecord]:
    """Name each target LiRj: the j-th seen by camera i. `cameras` has each task's i. Returns the records that changed.

    A placeholder that was submitted stays, even if the camera gets another number.
    """
    highest = defaultdict[int, int](int)
    for target in (target for record in records for target in record.everyone):
        for text in (target.placeholder, *target.texts.values()):
            if is_placeholder(text):
                camera, number = map(int, re.findall(r"\d+", text))
                highest[camera] = max(highest[camera], number)
    changed = {}
    for record in records:
        for target in record.targets:
            camera = cameras[record.task]
            if not (target.placeholder and (record.submitted or target.placeholder.startswith(f"L{camera}R"))):
                highest[camera] += 1
                target.placeholder, changed[record.task] = f"L{camera}R{highest[camera]}", record
    return list(changed.values())
