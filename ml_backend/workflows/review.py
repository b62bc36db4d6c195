"""The review: a project with one task for each doubtful track, beside its likeliest candidates."""

from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

from exporters.cards import card, clock_text, strip
from label_configs.roles import shipped_config
from ml_backend.identity.matching import Suggestion
from ml_backend.store.people import Clip, Seen
from ml_backend.studio.client import Json, Studio, where
from ml_backend.studio.session import StudioError
from ml_backend.workflows.identities import Identities, Project
from ml_backend.workflows.people import People
from ml_backend.workflows.projects import backend_url
from ml_backend.workflows.sightings import NOBODY

HOTKEYS = "1234567890qwertyuiop"
_HOPELESS = 0.02
"""A track whose candidates are together less likely than this is a passer-by."""
_TITLE_LENGTH = 50
"""Label Studio's limit."""


def companion(identities: Identities, project: Project, kind: str) -> tuple[int, bool]:
    """The project's `review` or `dashboard`, and whether it is new. Hold the store's lock."""
    notes = project.store.notes()
    if (number := getattr(notes, kind)) and exists(identities.studio, number):
        return number, False
    title = f"{kind.title()}: {project.title}"[:_TITLE_LENGTH]
    number = identities.studio.create_project(title, shipped_config(kind))["id"]
    setattr(notes, kind, number)
    project.store.save(notes)
    return number, True


def exists(studio: Studio, project: int) -> bool:
    try:
        return bool(studio.project(project))
    except StudioError as error:
        if error.status == 404:
            return False
        raise


def make_review(identities: Identities, project: Project, everything: bool) -> tuple[int, int]:
    """Renew the unanswered tasks. Returns the review's id and their count. `everything` adds what Pacer is sure of."""
    studio, people = identities.studio, identities.update(project)
    with identities.changing(project):
        review, is_new = companion(identities, project, "review")
        if is_new:
            # Label Studio may refuse the address. The server then finds the answers within a minute.
            with suppress(StudioError):
                studio.add_webhook(review, f"{backend_url(identities.settings)}/webhook")
        waiting = {
            task["data"].get("target"): task
            for task in studio.tasks(review, where("total_annotations", "equal", 0), full=False)
        }
        asked = [_data(people, *one) for one in _doubtful(people, everything)]
        # A task stays, as someone may have it open.
        new = []
        for data in asked:
            if (task := waiting.pop(data["target"], None)) is None:
                new.append({"data": data})
            elif task["data"] != data:
                studio.set_task_data(task["id"], data)
        studio.delete_tasks(review, [task["id"] for task in waiting.values()])
        studio.import_tasks(review, new)
    return review, len(asked)


def _doubtful(people: People, everything: bool) -> Iterator[tuple[Clip, Seen, Suggestion]]:
    """The likeliest first: they are the quickest to answer, and each answer helps with the rest."""
    found = []
    for clip, target in people.register.targets():
        if (suggestion := people.suggestions.get(target.key)) and suggestion.candidates:
            settled = suggestion.sure is not None and suggestion.sure == people.name(target).identity
            if everything or not (settled or sum(one.probability for one in suggestion.candidates) < _HOPELESS):
                found.append((clip, target, suggestion))
    return iter(sorted(found, key=lambda one: -one[2].candidates[0].probability))


def _data(people: People, clip: Clip, target: Seen, suggestion: Suggestion) -> Json:
    choices = [
        {
            "value": quote(one.identity, safe="").replace(NOBODY, "%2D"),
            "hotkey": hotkey,
            "html": card(
                people.pictures(one.identity, 2, but=target.key),
                people.names.title(one.identity),
                f"{min(one.probability, 0.99):.0%}, {one.evidence()}",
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
