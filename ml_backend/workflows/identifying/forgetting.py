"""Removing one person from all that Pacer keeps or has written."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import unquote

from exporters.suggestions import without_person
from ml_backend.cache import Cache
from ml_backend.identity.naming import any_order, fingerprint
from ml_backend.store.people import PeopleStore, photo_owner
from ml_backend.workflows.identifying.dashboard import appearances, known_identity
from ml_backend.workflows.identifying.identities import Identities, Project
from ml_backend.workflows.identifying.people import People
from ml_backend.workflows.identifying.sightings import lasting_key
from ml_backend.workflows.learning.filter_examples import drop_examples
from ml_backend.workflows.setting_up.projects import is_pacers
from tracks.roster import is_placeholder


@dataclass(frozen=True)
class Forgotten:
    title: str
    appearances: int
    remaining: list[int]
    """The tasks whose annotations or drafts still hold the name. Pacer never edits those."""


def forget(identities: Identities, project: Project, text: str) -> Forgotten:
    """Label Studio is cleared before the store, so that after an interruption the same command finishes the job."""
    with identities.changing(project):
        people = identities.update(project)
        identity = known_identity(people, text)
        title, keys = people.names.title(identity), {one.target.key for one in appearances(people).get(identity, ())}

        def is_them(name: str) -> bool:
            return people.names.resolve(name) == identity

        def is_them_elsewhere(name: str) -> bool:
            """A placeholder means someone else in each project."""
            return is_them(name) and not is_placeholder(name)

        remaining = _clear_studio(identities, project.store, is_them, title, keys)
        _clear_store(people, identity, keys)
        drop_examples(identities.settings, identities.studio.brief(project.id))
        # They hold everyone's embeddings, and are made again when needed.
        for analysis in Cache(identities.settings).folder.glob("*.analysis"):
            analysis.unlink(missing_ok=True)
        identities.update(project)
    for store in PeopleStore.all(identities.settings) if not is_placeholder(identity) else ():
        if project.id in store.notes().ever_shared and identities.exists(store.project):
            other = identities.project(store.project)
            # It shows the pictures of this gallery. Whom its own annotators named is its own to forget.
            with identities.changing(other):
                _clear_studio(identities, other.store, is_them_elsewhere, title, set())
                other.store.save_clips(replace(clip, written="") for clip in other.store.clips().values())
            identities.update(other)
    return Forgotten(title, len(keys), remaining)


def _clear_studio(
    identities: Identities, store: PeopleStore, is_them: Callable[[str], bool], title: str, keys: set[str]
) -> list[int]:
    studio, notes, remaining = identities.studio, store.notes(), []
    for task in studio.tasks(store.project):
        for prediction in filter(is_pacers, task["predictions"]):
            if (results := without_person(prediction["result"], is_them, title)) != prediction["result"]:
                studio.update_prediction(prediction, results)
        saved = [work.get("result") or [] for work in (*task["annotations"], *(task.get("drafts") or ()))]
        # The status line is saved too, and may list candidates.
        listed = re.search(rf'\d\. {re.escape(title)}(:| \||")', json.dumps(saved, ensure_ascii=False))
        if listed or any(without_person(results, is_them, title) != results for results in saved):
            remaining.append(task["id"])
    if notes.review and identities.exists(notes.review):
        gone = []
        for task in studio.tasks(notes.review, full=False):
            data, answer = task["data"], notes.answers.get(lasting_key(task))
            others = [choice for choice in data["candidates"] if not is_them(unquote(choice["value"]))]
            if data["target"] in keys or (answer and answer.identity and is_them(answer.identity)):
                gone.append(task["id"])
            elif others != data["candidates"]:
                studio.set_task_data(task["id"], data | {"candidates": others})
        studio.delete_tasks(notes.review, gone)
    if notes.dashboard and identities.exists(notes.dashboard):
        rows = studio.tasks(notes.dashboard, full=False)
        studio.delete_tasks(notes.dashboard, [task["id"] for task in rows if is_them(task["data"]["identity"])])
    return remaining


def _clear_store(people: People, identity: str, keys: set[str]) -> None:
    register, resolve = people.register, people.names.resolve
    store, notes = register.store, register.store.notes()
    photos = [name for name in notes.photos if resolve(name) == identity]
    notes.forgotten += map(fingerprint, (identity, *photos))
    if (runner := people.names.runners.get(identity)) and resolve(runner.name) == identity:
        notes.forgotten.append(fingerprint(any_order(runner.name)))  # A folder of photos may bear it.
    notes.photos = [name for name in notes.photos if name not in photos]
    notes.answers = {
        task: answer
        for task, answer in notes.answers.items()
        if answer.key not in keys and not (answer.identity and resolve(answer.identity) == identity)
    }
    clips = store.clips()
    for clip in clips.values():
        clip.written = ""
        for target in clip.targets:
            target.texts = {region: name for region, name in target.texts.items() if resolve(name) != identity}
            if target.key in keys:
                target.forgotten, target.texts, target.votes = True, {}, None
    store.save_clips(clips.values(), dict.fromkeys([*keys, *map(photo_owner, photos)], ()))
    store.save(replace(register.roster, runners=[one for one in register.roster.runners if one.identity != identity]))
    store.save(notes)
