"""One project's people at one moment: who is known, who each target may be, and their pictures."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ml_backend.identity.appearance import View
from ml_backend.identity.matching import Known, Matcher, Sighting, Suggestion
from ml_backend.identity.naming import Name, Names, Source, give_placeholders
from ml_backend.identity.timeline import Place
from ml_backend.identity.recognition import Recogniser
from ml_backend.identity.store import PeopleStore, Seen, VideoRecord, photo_owner
from tracks.arrays import Floats, Picture
from tracks.cameras import arrange
from tracks.race import bib_key, is_placeholder, plain
from tracks.stills import from_jpeg

_OWNERS_AT_ONCE = 200


class Register:
    """What is stored, and the names that follow from it. It needs no model. Hold the store's lock to make one."""

    def __init__(self, store: PeopleStore) -> None:
        self.store, self.notes, self.roster, self.clips = store, store.notes(), store.roster(), store.clips()
        recordings = {task: clip.recording for task, clip in self.clips.items() if clip.recording}
        self.setups = arrange(recordings, self.notes.cameras)
        numbers = {task: setup.number for task, setup in self.setups.items()}
        store.save_clips(give_placeholders(list(self.clips.values()), numbers))
        self.names = Names(self.clips.values(), self.roster.runners, self.notes)
        changed = {}
        for clip, target in self.targets():
            if target.called != self.names.called[target.key]:
                target.called, changed[clip.task] = self.names.called[target.key], clip
        store.save_clips(changed.values())

    def targets(self) -> Iterator[tuple[VideoRecord, Seen]]:
        return ((clip, target) for clip in self.clips.values() for target in clip.targets if not target.forgotten)

    def place(self, task: int, spans: tuple[tuple[float, float], ...], nearest: float) -> Place:
        if (setup := self.setups.get(task)) is None:
            return Place(task, f"task {task}", spans)
        return Place(task, setup.camera, spans, setup.start and setup.start + nearest, setup.km, setup.position)

    def vectors(self, recogniser: Recogniser, people: bool) -> dict[str, Floats]:
        """By owner. Pictures that this embedder has not seen are described now."""
        owners = [target.key for _, target in self.targets() if target.is_person == people]
        owners += map(photo_owner, self.notes.photos if people else ())
        version = recogniser.version(people)
        known = self.store.vectors(version)
        lacking = [owner for owner in owners if owner not in known]
        for start in range(0, len(lacking), _OWNERS_AT_ONCE):
            crops = {owner: self.crops(owner) for owner in lacking[start : start + _OWNERS_AT_ONCE]}
            described = {owner: recogniser.describe(own, people) for owner, own in crops.items() if own}
            self.store.save_vectors(version, described)
            known |= described
        return {owner: known[owner] for owner in owners if owner in known}

    def crops(self, owner: str) -> list[Picture]:
        return list(map(from_jpeg, self.store.pictures(owner)))

    def confirmed(self, people: bool) -> Iterator[tuple[str, str, str]]:
        """The identity, camera and owner of the pictures that a person vouches for."""
        for folder in self.notes.photos if people else ():
            yield self.names.resolve(folder), "photos", photo_owner(folder)
        for clip, target in self.targets():
            if target.is_person == people and (name := self.names.of.get(target.key)) and name.is_confirmed:
                yield name.identity, self.setups[clip.task].camera, target.key


def read_votes(recogniser: Recogniser, crops: Sequence[Picture]) -> dict[str, float]:
    bib = recogniser.read_bib([(crop, np.array([0.0, 0, *crop.shape[1::-1]])) for crop in crops])
    return dict(bib.votes) if bib else {}


class People:
    """People and other targets are matched apart, each by their own embedder. Hold the store's lock to make one."""

    def __init__(self, register: Register, recogniser: Recogniser, shared: Sequence[Register] = ()) -> None:
        self.register, self.names = register, register.names
        self.sightings: dict[str, Sighting] = {}
        self.matchers: dict[bool, Matcher] = {}
        """By whether the targets are people. The others get one only once a person has named one of them."""
        self._albums: dict[str, list[tuple[PeopleStore, str]]] = {}
        self._read_bibs(recogniser)
        for people in (True, False):
            if people or any(any(one.confirmed(False)) for one in (register, *shared)):
                self.matchers[people] = self._matcher(recogniser, shared, people)

    @cached_property
    def suggestions(self) -> dict[str, Suggestion]:
        """By the target's key, for those that no person named."""
        found = {one: each for matcher in self.matchers.values() for one, each in matcher.suggest_all().items()}
        return {key: found[sighting] for key, sighting in self.sightings.items() if sighting in found}

    def name(self, target: Seen) -> Name:
        if name := self.names.of.get(target.key):
            return name
        sure = self.suggestions.get(target.key, Suggestion(())).sure
        return Name(sure, Source.SUGGESTED) if sure else Name(target.placeholder, Source.PLACEHOLDER)

    def search(self, text: str) -> list[str]:
        """The identities that have each of these words somewhere in their name or number."""
        known = dict.fromkeys(identity for matcher in self.matchers.values() for identity in matcher.identities)
        titles, parts = {one: plain(self.names.title(one)) for one in known}, plain(text).split()
        return [one for one, title in titles.items() if parts and all(part in title for part in parts)]

    def pictures(self, identity: str, most: int, but: str = "") -> list[bytes]:
        """Its best in the gallery, from different sightings if it has them. `but` is an owner to leave out."""
        owners = [(store, owner) for store, owner in self._albums.get(identity, ()) if owner != but]
        albums = [store.pictures(owner, most) for store, owner in owners[:most]]
        return [album[place] for place in range(most) for album in albums if place < len(album)][:most]

    def _read_bibs(self, recogniser: Recogniser) -> None:
        for clip in self.register.clips.values() if self.register.roster.read_bibs else ():
            unread = [one for one in clip.targets if one.is_person and one.votes is None and not one.forgotten]
            for target in unread:
                target.votes = read_votes(recogniser, self.register.crops(target.key))
            self.register.store.save_clips([clip] if unread else [])

    def _matcher(self, recogniser: Recogniser, shared: Sequence[Register], people: bool) -> Matcher:
        register, views, sightings = self.register, [], []
        vectors = register.vectors(recogniser, people)
        for one in (register, *shared):
            theirs = vectors if one is register else one.vectors(recogniser, people)
            for identity, camera, owner in one.confirmed(people):
                # A placeholder means someone else in each project.
                if owner in theirs and (one is register or not is_placeholder(identity)):
                    identity = self.names.resolve(identity)
                    self._albums.setdefault(identity, []).append((one.store, owner))
                    if one is not register or camera == "photos":
                        views.append(View(identity, f"{one.store.project}: {camera}", theirs[owner]))

        for clip, target in register.targets():
            if target.key in vectors:
                votes = (target.votes or {}) if register.roster.read_bibs else {}
                name = self.names.of.get(target.key, Name("", Source.SUGGESTED))
                teaches = name.identity if self._teaches(name, votes) else ""
                if teaches:
                    self._albums.setdefault(teaches, []).append((register.store, target.key))
                place = register.place(clip.task, target.spans, target.nearest)
                sightings.append(
                    Sighting(place, vectors[target.key], votes, name.identity * name.is_confirmed, teaches)
                )
                self.sightings[target.key] = sightings[-1]
        roster = register.roster
        known = Known(roster.runners if people else (), roster.guns, views, recogniser.is_calibrated(people))
        return Matcher(known, sightings)

    def _teaches(self, name: Name, votes: dict[str, float]) -> bool:
        """Pacer's own guesses must not confirm each other. A placeholder is no guess, and a legible bib is proof."""
        runner = self.names.runners.get(name.identity)
        read = sum(share for text, share in votes.items() if runner and bib_key(text) == bib_key(runner.bib))
        return name.source is Source.PLACEHOLDER or (name.source is Source.PACER and read > 0.5)
