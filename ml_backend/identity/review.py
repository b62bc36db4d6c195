"""The review: a project with one task for each doubtful track, beside its likeliest candidates."""

import math
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from operator import itemgetter
from urllib.parse import quote

from exporters.label_studio.suggestions import card, clock_text, strip
from ml_backend.identity.identities import Identities, Project, companion, listed, renew
from ml_backend.identity.people import People
from ml_backend.identity.reading import NOBODY, lasting_key
from ml_backend.identity.store import TargetRecord, VideoRecord
from ml_backend.studio.client import Json
from ml_backend.studio.session import StudioError

HOTKEYS = "1234567890qwertyuiop"
_LEAST_PROBABILITY = 0.02
"""A track whose candidates are together less likely than this is a passer-by."""


def make_review(identities: Identities, project: Project, everything: bool) -> tuple[int, int]:
    """Renew the open questions. Returns the review's id and their count. `everything` adds what Pacer is sure of."""
    studio, people = identities.studio, identities.update(project)
    with identities.changing(project):
        review, is_new = companion(identities, project, "review")
        for backend in studio.backends(project.id)[:1] if is_new else ():
            # Label Studio may refuse the address. The server then finds the answers within a minute.
            with suppress(StudioError):
                studio.set_webhook(review, backend["url"])
        tasks, answers = listed(studio, review), project.store.state().answers
        # Label Studio never shows these again: they were skipped, or submitted with no choice.
        blank = {key for key, answer in answers.items() if answer.identity is None}
        studio.delete_tasks(review, [task["id"] for task in tasks if lasting_key(task) in blank])
        asked = _ask(project, people, _uncertain(people, everything))
        renew(studio, review, (task for task in tasks if not task["annotators"]), asked, itemgetter("target"))
    return review, len(asked)


def ask_again(identities: Identities, project: Project) -> None:
    """Add a question to the review, if there is one, for each target whose answers cannot stand."""
    with identities.changing(project):
        people = identities.latest(project)
        if not (people.names.conflicts and (review := people.snapshot.state.review) and identities.exists(review)):
            return
        answers = people.snapshot.state.answers
        waiting = {
            task["data"].get("target")
            for task in listed(identities.studio, review)
            if (answer := answers.get(lasting_key(task))) is None or answer.identity is None
        }
        disputed = people.names.conflicts.keys() - waiting
        asked = _ask(project, people, [pair for pair in people.snapshot.targets() if pair[1].key in disputed])
        identities.studio.import_tasks(review, ({"data": data} for data in asked))


def _ask(project: Project, people: People, targets: Sequence[tuple[VideoRecord, TargetRecord]]) -> list[Json]:
    """The data of their questions. From now on their tubes are kept, since an answer may come at any time."""
    new = {target.key for _, target in targets if not target.asked}
    records = project.store.records() if new else {}
    for target in (target for record in records.values() for target in record.targets):
        target.asked |= target.key in new
    project.store.save_records(records.values())
    return [_question(people, *one) for one in targets]


def _uncertain(people: People, everything: bool) -> list[tuple[VideoRecord, TargetRecord]]:
    """Conflicting answers first, then the likeliest: they are the quickest to answer, and each helps with the rest."""
    found = []
    for record, target in people.snapshot.targets():
        if target.key in people.names.conflicts:
            found.append((math.inf, record, target))
        elif candidates := people.candidates(target):
            settled = people.suggestions[target.key].sure == people.name(target).identity
            if everything or not (settled or sum(one.probability for one in candidates) < _LEAST_PROBABILITY):
                found.append((candidates[0].probability, record, target))
    return [(record, target) for _, record, target in sorted(found, key=lambda one: -one[0])]


def _question(people: People, record: VideoRecord, target: TargetRecord) -> Json:
    assert record.recording
    question = f"Who is {target.who} in {record.recording.file_name} at {clock_text(target.nearest)}?"
    candidates = people.candidates(target)
    details = {one.identity: one.evidence() for one in candidates}
    if conflict := people.names.conflicts.get(target.key):
        question = f"{conflict.reason} {question}"
        unlisted = (name for name in conflict.said if name not in people.names.runners)
        alike = (one for name in unlisted for one in get_close_matches(name, people.names.runners))
        details = dict.fromkeys(conflict.said, "as given before") | dict.fromkeys(alike, "a similar bib") | details
    choices = [
        {
            "value": quote(identity, safe="").replace(NOBODY, "%2D"),
            "hotkey": hotkey,
            "html": card(people.pictures(identity, 2, but=target.key), people.names.title(identity), detail),
        }
        for (identity, detail), hotkey in zip(details.items(), HOTKEYS, strict=False)
    ]
    return {
        "track": strip(people.snapshot.store.pictures(target.key), 200),
        "question": question,
        "task": record.task,
        "best": round(candidates[0].probability, 2) if candidates else 0.0,
        "target": target.key,
        "candidates": [*choices, {"value": NOBODY, "hotkey": "n", "html": "<b>None of these</b>"}],
    }
