"""Erasure: removing one person from all that Pacer keeps or has written."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from urllib.parse import unquote

from exporters.label_studio.suggestions import with_pictures, without_person
from ml_backend.identity.dashboard import appearances, known_identities, known_identity, row_photos
from ml_backend.identity.identities import Identities, Project, listed
from ml_backend.identity.naming import any_order, fingerprint
from ml_backend.identity.people import People
from ml_backend.identity.reading import NOBODY, erase, lasting_key
from ml_backend.identity.store import PeopleStore, photo_album
from ml_backend.runtime.cache import Cache
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json, Studio
from ml_backend.studio.task_ref import is_pacers
from tracks.race import is_placeholder

_NameTest = Callable[[str], bool]


@dataclass(frozen=True)
class Forgotten:
    title: str
    appearances: int
    remaining: list[int]
    """The tasks whose annotations or drafts still hold the name. Pacer never edits those."""


def forget(
    identities: Identities, project: Project, text: str, drop_examples: Callable[[Settings, Json], None]
) -> Forgotten:
    """Label Studio is cleared before the store, so that after an interruption the same command finishes the job.
    `drop_examples` deletes the embeddings that the project's filter is trained on."""
    with identities.changing(project):
        people = identities.update(project)
        identity = known_identity(people, text)
        title, seen = people.names.title(identity), appearances(people).get(identity, ())
        keys = _their_keys(people, identity, {one.target.key for one in seen})

        def is_them(text: str) -> bool:
            return identity in map(people.names.resolve, _readings(text))

        def is_them_elsewhere(text: str) -> bool:
            """A placeholder means someone else in each project."""
            return is_them(text) and not is_placeholder(text)

        remaining = _clear_studio(identities, people, is_them, keys)
        _clear_store(people, identity, keys)
        drop_examples(identities.settings, identities.studio.brief(project.id))
        # They hold everyone's embeddings, and are made again when needed.
        for analysis in Cache(identities.settings).folder.glob("*.analysis"):
            analysis.unlink(missing_ok=True)
        identities.update(project)
    for store in PeopleStore.all(identities.settings) if not is_placeholder(identity) else ():
        if project.id in store.state().ever_shared and identities.exists(store.project):
            other = identities.project(store.project)
            theirs = identities.update(other)
            # It shows the pictures of this gallery. Whom its own annotators named is its own to forget.
            with identities.changing(other):
                _clear_studio(identities, theirs, is_them_elsewhere, set())
                other.store.save_records(replace(record, written="") for record in other.store.records().values())
            identities.update(other)
    return Forgotten(title, len(seen), remaining)


def _readings(text: str) -> tuple[str, ...]:
    """The names that a text may stand for. It is a name, or a title such as `12 (NAME)`."""
    return text, text.partition(" (")[0]


def _their_keys(people: People, identity: str, seen: set[str]) -> set[str]:
    """The targets that are this person, with the former ones that no other person's track follows."""
    snapshot, names = people.snapshot, people.names
    latest = {one.key: one.identity for _, one in sorted(snapshot.state.answers.items()) if one.identity is not None}
    answered = {key for key, name in latest.items() if names.resolve(name) == identity}
    # A track of which it is still in doubt whether it is them counts as theirs.
    own = seen | {key for key, conflict in names.conflicts.items() if identity in map(names.resolve, conflict.said)}
    lineages = {target.key: {target.key, *target.follows} for _, target in snapshot.targets()}
    others = {key for target, keys in lineages.items() if target not in own for key in keys}
    return answered.union(*(lineages[key] for key in own)) - others


def _clear_studio(identities: Identities, people: People, is_them: _NameTest, keys: set[str]) -> list[int]:
    """What Pacer wrote under a name that nobody bears any more may be of this person too, and goes as well."""
    studio, store, state, remaining = identities.studio, people.snapshot.store, people.snapshot.state, []
    known = known_identities(people)

    @cache
    def must_go(text: str) -> bool:
        return is_them(text) or known.isdisjoint(map(people.names.resolve, _readings(text)))

    for task in studio.tasks(store.project):
        for prediction in filter(is_pacers, task["predictions"]):
            if (results := without_person(prediction["result"], must_go)) != prediction["result"]:
                studio.update_prediction(prediction, results)
        saved = [work.get("result") or [] for work in (*task["annotations"], *(task.get("drafts") or ()))]
        # The status line is saved too, and may list candidates.
        titles = re.findall(r'\d\. (.+?)(?=: | \||")', json.dumps(saved, ensure_ascii=False))
        if any(map(is_them, titles)) or any(without_person(results, is_them) != results for results in saved):
            remaining.append(task["id"])
    if state.review and identities.exists(state.review):
        _clear_review(studio, state.review, people, is_them, must_go, keys)
    if state.dashboard and identities.exists(state.dashboard):
        _clear_dashboard(studio, state.dashboard, people, is_them, must_go)
    return remaining


def _clear_review(
    studio: Studio, review: int, people: People, is_them: _NameTest, must_go: _NameTest, keys: set[str]
) -> None:
    """The other candidates get their present pictures: a track of this person may once have borne their name."""
    gone = []
    for task in listed(studio, review):
        data, answer = task["data"], people.snapshot.state.answers.get(lasting_key(task))
        if data["target"] in keys or (answer and answer.identity and is_them(answer.identity)):
            gone.append(task["id"])
            continue
        choices = []
        for choice in data["candidates"]:
            if choice["value"] == NOBODY:
                choices.append(choice)
            elif not must_go(name := unquote(choice["value"])):
                pictures = people.pictures(people.names.resolve(name), 2, but=data["target"])
                choices.append(choice | {"html": with_pictures(choice["html"], pictures)})
        if choices != data["candidates"]:
            studio.set_task_data(task["id"], data | {"candidates": choices})
    studio.delete_tasks(review, gone)


def _clear_dashboard(studio: Studio, dashboard: int, people: People, is_them: _NameTest, must_go: _NameTest) -> None:
    """The other rows get their present photos. Someone's notes on another person are never deleted."""
    gone, seen = [], appearances(people)
    for task in listed(studio, dashboard):
        data = task["data"]
        identity = people.names.resolve(data["identity"])
        if is_them(data["identity"]) or (must_go(identity) and not task["annotators"]):
            gone.append(task["id"])
        elif (photos := row_photos(people, identity, seen.get(identity, ()))) != data["photos"]:
            studio.set_task_data(task["id"], data | {"photos": photos})
    studio.delete_tasks(dashboard, gone)


def _clear_store(people: People, identity: str, keys: set[str]) -> None:
    snapshot, resolve = people.snapshot, people.names.resolve
    store, state = snapshot.store, snapshot.store.state()
    photos = [name for name in state.photos if resolve(name) == identity]
    runner = people.names.runners.get(identity)
    # A name that was corrected is not barred: it may be another person's.
    spellings = (runner.name, f"{runner.bib} {runner.name}") if runner else ()
    names = [identity, *photos, *(name for name in spellings if resolve(name) == identity)]
    state.forgotten += [fingerprint(one) for name in names for one in (name, any_order(name))]
    state.photos = [name for name in state.photos if name not in photos]
    state.answers = {
        task: answer
        for task, answer in state.answers.items()
        if answer.key not in keys and not (answer.identity and resolve(answer.identity) == identity)
    }
    records = store.records()
    for target in (target for record in records.values() for target in record.everyone):
        target.texts = {region: name for region, name in target.texts.items() if resolve(name) != identity}
        target.called = [name for name in target.called if resolve(name) != identity]
    store.save_records(records.values(), dict.fromkeys(map(photo_album, photos), ()))
    erase(store, keys)
    store.save(replace(snapshot.roster, runners=[one for one in snapshot.roster.runners if one.identity != identity]))
    store.save(state)
