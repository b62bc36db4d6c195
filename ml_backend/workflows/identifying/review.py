"""The review: a project with one task for each doubtful track, beside its likeliest candidates."""

from contextlib import suppress
from urllib.parse import quote

from exporters.cards import card, clock_text, strip
from ml_backend.identity.matching import Suggestion
from ml_backend.store.people import Clip, Seen
from ml_backend.studio.client import Json
from ml_backend.studio.session import StudioError
from ml_backend.workflows.identifying.companions import companion, renew
from ml_backend.workflows.identifying.identities import Identities, Project
from ml_backend.workflows.identifying.people import People
from ml_backend.workflows.identifying.sightings import NOBODY

HOTKEYS = "1234567890qwertyuiop"
_HOPELESS = 0.02
"""A track whose candidates are together less likely than this is a passer-by."""


def make_review(identities: Identities, project: Project, everything: bool) -> tuple[int, int]:
    """Renew the unanswered tasks. Returns the review's id and their count. `everything` adds what Pacer is sure of."""
    studio, people = identities.studio, identities.update(project)
    with identities.changing(project):
        review, is_new = companion(identities, project, "review")
        for backend in studio.backends(project.id)[:1] if is_new else ():
            # Label Studio may refuse the address. The server then finds the answers within a minute.
            with suppress(StudioError):
                studio.set_webhook(review, backend["url"])
        asked = [_data(people, *one) for one in _doubtful(people, everything)]
        renew(studio, review, asked, "target")
    return review, len(asked)


def _doubtful(people: People, everything: bool) -> list[tuple[Clip, Seen, Suggestion]]:
    """The likeliest first: they are the quickest to answer, and each answer helps with the rest."""
    found = []
    for clip, target in people.register.targets():
        if (suggestion := people.suggestions.get(target.key)) and suggestion.candidates:
            settled = suggestion.sure is not None and suggestion.sure == people.name(target).identity
            if everything or not (settled or sum(one.probability for one in suggestion.candidates) < _HOPELESS):
                found.append((clip, target, suggestion))
    return sorted(found, key=lambda one: -one[2].candidates[0].probability)


def _data(people: People, clip: Clip, target: Seen, suggestion: Suggestion) -> Json:
    choices = [
        {
            "value": quote(one.identity, safe="").replace(NOBODY, "%2D"),
            "hotkey": hotkey,
            "html": card(
                people.pictures(one.identity, 2, but=target.key),
                people.names.title(one.identity),
                one.evidence(),
            ),
        }
        for one, hotkey in zip(suggestion.candidates, HOTKEYS, strict=False)
    ]
    assert clip.recording
    return {
        "track": strip(people.register.store.pictures(target.key), 200),
        "question": f"Who is {target.who} in {clip.recording.file_name} at {clock_text(target.nearest)}?",
        "task": clip.task,
        "best": round(suggestion.candidates[0].probability, 2),
        "target": target.key,
        "candidates": [*choices, {"value": NOBODY, "hotkey": "n", "html": "<b>None of these</b>"}],
    }
