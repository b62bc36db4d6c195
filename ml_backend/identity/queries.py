"""The editor's `candidates` and `find` commands: who may this track be, and who has this name, number or time?"""

import hmac
from pathlib import Path

import numpy as np

from ml_backend.identity.identities import Identities, candidate_line
from ml_backend.identity.matching import Sighting
from ml_backend.identity.people import People, read_votes
from ml_backend.identity.reading import best_shots, cut_crops, is_person, seconds_shown
from ml_backend.identity.timeline import Place
from ml_backend.studio.client import Json
from tracks.errors import PacerError
from tracks.stills import from_jpeg
from tracks.track import Track
from tracks.video import Video

_LISTED = 8
_NEAR_SECONDS = 60


def answer(
    identities: Identities, number: int, task: Json, track: Track, path: Path, video: Video, text: str | None = None
) -> str:
    """The status line for `find TEXT` or, without a text, `candidates`, on a track as it is in the editor.

    On loopback anyone may call without credentials. Only Label Studio and its users know the microsecond at which a
    task was made, so the request's `task` must have it.
    """
    saved = identities.studio.task(number, task["id"])
    given = str(task.get("created_at")).encode(errors="replace")
    if not saved or not hmac.compare_digest(given, saved["created_at"].encode()):
        raise PacerError("names are given only for a task that Label Studio sends")
    if not identities.in_use(project := identities.project(number)):
        raise PacerError("nobody is known yet: type an `identity` and submit, or run `pacer roster`")
    people, (shots,) = identities.latest(project), best_shots([[track]], video)
    spans = seconds_shown([track], video) or ((0.0, 0.0),)
    place = people.snapshot.place(task["id"], spans, float(video.times[shots[0].frame if shots else 0]))
    if text is not None:
        return _find(people, place, text)

    person, record = is_person(track.label, project.roles), people.snapshot.records.get(task["id"])
    stored = next((one for one in (record.targets if record else ()) if track.id in one.regions), None)
    if stored and stored.forgotten:
        return "This person was forgotten."
    if (matcher := people.matchers.get(person)) is None or not matcher.identities:
        return "No candidates: nobody of this kind is known yet. Type an identity and submit, or add a roster."
    (jpegs,) = cut_crops(path, video, project.roles.is_video, [shots])
    if not (crops := list(map(from_jpeg, jpegs))):
        return "No candidates: this track shows on no frame."
    votes = read_votes(identities.recogniser, crops) if person and people.snapshot.roster.read_bibs else {}
    sighting = Sighting(place, identities.recogniser.describe(crops, person), votes)
    found = matcher.suggest(sighting, people.sightings.get(stored.key) if stored else None).candidates
    return _listing([candidate_line(people.names, one) for one in found], "No candidates: nobody known fits.")


def _find(people: People, place: Place, text: str) -> str:
    """Part of a name or number; `near`, for who passes within a minute of this track; or `near BIB`."""
    runners = people.snapshot.roster.runners
    forecast = people.matchers[True].forecast(place)
    passes = forecast.passes if forecast else np.full(len(runners), np.nan)
    late = (np.nan if place.passed is None else place.passed) - passes

    word, _, rest = text.strip().partition(" ")
    nearby = word.casefold() in ("", "near")
    if nearby and rest.strip():
        if (other := people.names.runners.get(people.names.resolve(rest))) is None:
            raise PacerError(f"the roster has no one runner {rest.strip()!r}")
        if place.km is not None and np.isnan(passes).all():
            passes = np.array([one.seconds_at(place.km) if one.wave == other.wave else None for one in runners], float)
            passes += np.array([one.start for one in runners], dtype=float)
        late = passes[runners.index(other)] - passes
    if nearby and np.isnan(late).all():
        raise PacerError(
            "no times here: that needs splits, this camera's kilometre and, unless you give `find near BIB`, its clock"
            " and the start or one recognised runner"
        )
    seconds = {runner.identity: each for runner, each in zip(runners, late.tolist(), strict=True) if not np.isnan(each)}
    found = [one for one, each in seconds.items() if abs(each) <= _NEAR_SECONDS] if nearby else people.search(text)
    exact = people.names.resolve(text)
    found.sort(key=lambda one: (one != exact, abs(seconds.get(one, np.inf))))
    lines = [
        people.names.title(one)
        + (f": passes {abs(seconds[one]):.0f} s {'before' if seconds[one] > 0 else 'after'}" if one in seconds else "")
        for one in found
    ]
    return _listing(lines, "Nobody passes within a minute." if nearby else f"Nobody has {text.strip()!r}.")


def _listing(lines: list[str], otherwise: str) -> str:
    numbered = [f"{place}. {line}" for place, line in enumerate(lines[:_LISTED], 1)]
    return " | ".join(numbered + [f"and {len(lines) - _LISTED:,} more"] * (len(lines) > _LISTED)) or otherwise
