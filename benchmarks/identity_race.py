"""A simulated race: people of a re-identification data set, given the splits of real runners."""

from dataclasses import dataclass, replace

import numpy as np

from ml_backend.identity.appearance import View
from ml_backend.identity.matching import Enrolment, Matcher, Sighting
from ml_backend.identity.timeline import Place

GUN = 1.5e9
WITHHELD_KM = (10, 15, 25, 30, 35)
LEGIBLE_SHARE = 1 / 3
READ_CONFIDENCE = 0.9


@dataclass
class Tally:
    runners: int = 0
    first: int = 0
    filled: int = 0
    wrong: int = 0
    """Of all that were filled in, strangers included."""
    strangers_filled: int = 0


def race(crops, people, strangers, camera, runners, random, tally, bibs=True):
    """One camera films `people` and `strangers`. `crops` are vectors by (person, camera).

    The camera stands at a split that the roster lacks, and its clock is off by up to ten minutes. Pacer is given no
    start time, and nobody has named anyone.
    """
    km = float(random.choice(WITHHELD_KM))
    timed = [runner for runner in runners if km in runner.km]
    cast = dict(zip([*people, *strangers], (timed[row] for row in random.permutation(len(timed))), strict=False))
    roster = []
    for person in people:
        kept = [(at, time) for at, time in zip(cast[person].km, cast[person].seconds, strict=True) if at != km]
        roster.append(replace(cast[person], km=tuple(at for at, _ in kept), seconds=tuple(time for _, time in kept)))
    listed = set(people)
    views = [
        View(cast[person].identity, str(seen_by), vectors)
        for (person, seen_by), vectors in crops.items()
        if person in listed and seen_by != camera
    ]
    clock = GUN + random.uniform(-600, 600)
    sightings = {}
    for person, runner in cast.items():
        if (person, camera) in crops:
            seconds = runner.seconds_at(km)
            votes = {runner.bib: READ_CONFIDENCE} if bibs and random.random() < LEGIBLE_SHARE else {}
            place = Place(1, str(camera), ((seconds - 4, seconds + 1),), clock + seconds, km)
            sightings[person] = Sighting(place, crops[person, camera], votes)

    suggestions = Matcher(Enrolment(roster, views=views), list(sightings.values())).suggest_all()
    for person, sighting in sightings.items():
        found, truth = suggestions[sighting], cast[person].identity
        if person in listed:
            tally.runners += 1
            tally.first += bool(found.candidates) and found.candidates[0].identity == truth
            tally.filled += found.sure is not None
        else:
            tally.strangers_filled += found.sure is not None
        tally.wrong += found.sure not in (None, truth)


def races(crops, runners, seed, size, stranger_share, bibs=True):
    """One race for each camera."""
    random, tally = np.random.default_rng(seed), Tally()
    everyone = random.permutation(sorted({person for person, _ in crops})).tolist()
    people, strangers = everyone[:size], everyone[size : size + round(size * stranger_share)]
    for camera in sorted({camera for _, camera in crops}):
        race(crops, people, strangers, camera, runners, random, tally, bibs)
    return tally
