"""One project's people at one moment: who is known, who each target may be, and their pictures."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ml_backend.identity.appearance import View
from ml_backend.identity.matching import Candidate, Enrolment, Matcher, Sighting, Suggestion
from ml_backend.identity.naming import Name, Names, Provenance, give_placeholders
from ml_backend.identity.recognition import Recogniser
from ml_backend.identity.store import PeopleStore, TargetRecord, VideoRecord, photo_album
from ml_backend.identity.timeline import Place, Spans
from tracks.arrays import Floats, Picture
from tracks.race import arrange, bib_key, is_placeholder, plain
from tracks.stills import from_jpeg

_ALBUMS_AT_ONCE = 200


class Snapshot:
    """What is stored, and the names that follow from it. It needs no model. Hold the store's lock to make one."""

    def __init__(self, store: PeopleStore) -> None:
        self.store, self.state, self.roster, self.records = store, store.state(), store.roster(), store.records()
        recordings = {task: record.recording for task, record in self.records.items() if record.recording}
        self.setups = arrange(recordings, self.state.cameras)
        numbers = {task: setup.number for task, setup in self.setups.items()}
        store.save_records(give_placeholders(list(self.records.values()), numbers))
        self.names = Names(self.records.values(), self.roster.runners, self.state)
        changed = {}
        for record, target in self.targets():
            if target.called != self.names.called[target.key]:
                target.called, changed[record.task] = self.names.called[target.key], record
        store.save_records(changed.values())

    def targets(self) -> Iterator[tuple[VideoRecord, TargetRecord]]:
        """All but the forgotten."""
        return ((record, one) for record in self.records.values() for one in record.targets if not one.forgotten)

    def place(self, task: int, spans: Spans, nearest: float) -> Place:
        if (setup := self.setups.get(task)) is None:
            return Place(task, f"task {task}", spans)
        return Place(task, setup.camera, spans, setup.start and setup.start + nearest, setup.km, setup.position)

    def vectors(self, recogniser: Recogniser, people: bool) -> dict[str, Floats]:
        """By album. Pictures that this embedder has not seen are described now."""
        albums = [target.key for _, target in self.targets() if target.is_person == people]
        albums += map(photo_album, self.state.photos if people else ())
        version = recogniser.version(people)
        known = self.store.vectors(version)
        missing = [album for album in albums if album not in known]
        for start in range(0, len(missing), _ALBUMS_AT_ONCE):
            crops = {album: self.crops(album) for album in missing[start : start + _ALBUMS_AT_ONCE]}
            described = {album: recogniser.describe(own, people) for album, own in crops.items() if own}
            self.store.save_vectors(version, described)
            known |= described
        return {album: known[album] for album in albums if album in known}

    def crops(self, album: str) -> list[Picture]:
        return list(map(from_jpeg, self.store.pictures(album)))

    def confirmed(self, people: bool) -> Iterator[tuple[str, str, str]]:
        """The identity, camera and album of the pictures that a person vouches for."""
        for folder in self.state.photos if people else ():
            yield self.names.resolve(folder), "photos", photo_album(folder)
        for record, target in self.targets():
            if target.is_person == people and (name := self.names.of.get(target.key)) and name.is_confirmed:
                yield name.identity, self.setups[record.task].camera, target.key


def read_votes(recogniser: Recogniser, crops: Sequence[Picture]) -> dict[str, float]:
    bib = recogniser.read_bib([(crop, np.array([0.0, 0, *crop.shape[1::-1]])) for crop in crops])
    return dict(bib.votes) if bib else {}


class People:
    """People and other targets are matched apart, each by their own embedder. Hold the store's lock to make one."""

    def __init__(self, snapshot: Snapshot, recogniser: Recogniser, shared: Sequence[Snapshot] = ()) -> None:
        self.snapshot, self.names = snapshot, snapshot.names
        self.sightings: dict[str, Sighting] = {}
        self.matchers: dict[bool, Matcher] = {}
        """By whether the targets are people. The others get one only once a person has named one of them."""
        self._pictured: dict[str, list[tuple[PeopleStore, str]]] = {}
        self._read_bibs(recogniser)
        for people in (True, False):
            if people or any(any(one.confirmed(False)) for one in (snapshot, *shared)):
                self.matchers[people] = self._matcher(recogniser, shared, people)

    @cached_property
    def suggestions(self) -> dict[str, Suggestion]:
        """By the target's key, for those that no person named."""
        found = {one: each for matcher in self.matchers.values() for one, each in matcher.suggest_all().items()}
        return {key: found[sighting] for key, sighting in self.sightings.items() if sighting in found}

    def candidates(self, target: TargetRecord) -> Sequence[Candidate]:
        return self.suggestions.get(target.key, Suggestion(())).candidates

    def name(self, target: TargetRecord) -> Name:
        if name := self.names.of.get(target.key):
            return name
        sure = self.suggestions.get(target.key, Suggestion(())).sure
        return Name(sure, Provenance.SUGGESTED) if sure else Name(target.placeholder, Provenance.PLACEHOLDER)

    def search(self, text: str) -> list[str]:
        """The identities that have each of these words somewhere in their name or number."""
        known = dict.fromkeys(identity for matcher in self.matchers.values() for identity in matcher.identities)
        titles, parts = {one: plain(self.names.title(one)) for one in known}, plain(text).split()
        return [one for one, title in titles.items() if parts and all(part in title for part in parts)]

    def pictures(self, identity: str, most: int, but: str = "") -> list[bytes]:
        """Its best in the gallery, from different sightings if it has them. `but` is an album to leave out."""
        albums = [(store, album) for store, album in self._pictured.get(identity, ()) if album != but]
        jpegs = [store.pictures(album, most) for store, album in albums[:most]]
        return [own[place] for place in range(most) for own in jpegs if place < len(own)][:most]

    def _read_bibs(self, recogniser: Recogniser) -> None:
        for record in self.snapshot.records.values() if self.snapshot.roster.read_bibs else ():
            unread = [one for one in record.targets if one.is_person and one.votes is None and not one.forgotten]
            for target in unread:
                target.votes = read_votes(recogniser, self.snapshot.crops(target.key))
            self.snapshot.store.save_records([record] if unread else [])

    def _matcher(self, recogniser: Recogniser, shared: Sequence[Snapshot], people: bool) -> Matcher:
        snapshot, views, sightings = self.snapshot, [], []
        vectors = snapshot.vectors(recogniser, people)
        for one in (snapshot, *shared):
            theirs = vectors if one is snapshot else one.vectors(recogniser, people)
            for identity, camera, album in one.confirmed(people):
                # A placeholder means someone else in each project.
                if album in theirs and (one is snapshot or not is_placeholder(identity)):
                    identity = self.names.resolve(identity)
                    self._pictured.setdefault(identity, []).append((one.store, album))
                    if one is not snapshot or camera == "photos":
                        views.append(View(identity, f"{one.store.project}: {camera}", theirs[album]))

        for record, target in snapshot.targets():
            if target.key in vectors:
                votes = (target.votes or {}) if snapshot.roster.read_bibs else {}
                name = self.names.of.get(target.key, Name("", Provenance.SUGGESTED))
                label = name.identity if self._is_safe_label(name, votes) else ""
                if label:
                    self._pictured.setdefault(label, []).append((snapshot.store, target.key))
                place = snapshot.place(record.task, target.spans, target.nearest)
                confirmed = name.identity if name.is_confirmed else ""
                self.sightings[target.key] = Sighting(place, vectors[target.key], votes, confirmed, label)
                sightings.append(self.sightings[target.key])
        roster = snapshot.roster
        known = Enrolment(roster.runners if people else (), roster.guns, views, recogniser.is_calibrated(people))
        return Matcher(known, sightings)

    def _is_safe_label(self, name: Name, votes: dict[str, float]) -> bool:
        """Whether a name may serve as a pseudo-label in the gallery, where Pacer's guesses would confirm each other.
        A placeholder is no guess, and a legible bib is proof."""
        runner = self.names.runners.get(name.identity)
        read = sum(share for text, share in votes.items() if runner and bib_key(text) == bib_key(runner.bib))
        return name.source is Provenance.PLACEHOLDER or (name.source is Provenance.PACER and read > 0.5)
