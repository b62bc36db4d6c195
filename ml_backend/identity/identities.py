"""Keeping a project's suggestions current. Names reach Label Studio only through its API, and only in predictions."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from exporters.label_studio.suggestions import Proposal, with_proposals
from label_configs.layouts.sequences import video_name
from label_configs.roles import Roles, read_roles, shipped_config
from ml_backend.identity.matching import Candidate
from ml_backend.identity.naming import Names, Provenance, fingerprint
from ml_backend.identity.people import People, Snapshot
from ml_backend.identity.reading import StoreUpdater
from ml_backend.identity.recognition import Recogniser
from ml_backend.identity.store import PeopleStore, TargetRecord, VideoRecord
from ml_backend.models.registry import ModelRegistry
from ml_backend.runtime.cache import digest
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json, Studio, where
from ml_backend.studio.session import StudioError
from tracks.errors import PacerError
from tracks.race import camera_in_name

_LISTED = 5
"""Candidates in a region's Info panel."""
_REMEMBERED = 4
"""Projects whose galleries stay in memory."""
_TITLE_LENGTH = 50
"""Label Studio's limit."""
_MOST_EDITS = 500
"""Editing a task takes a request. Beyond this many, they are replaced in bulk."""


@dataclass(frozen=True)
class Project:
    id: int
    roles: Roles
    store: PeopleStore


def candidate_line(names: Names, candidate: Candidate) -> str:
    return f"{names.title(candidate.identity)}: {candidate.evidence()}"


class Identities:
    """Thread-safe. A project costs nothing until it has a roster, cameras or a name that a person typed."""

    def __init__(self, settings: Settings, models: ModelRegistry | None = None) -> None:
        self.settings, self.studio = settings, Studio(settings)
        self.recogniser = Recogniser(settings, models)
        self.faults: dict[int, list[str]] = {}
        """By project, why some tasks could not be read the last time."""
        self._one_camera: dict[Path, int] = {}
        """How many tasks a project had when their names last showed no second camera."""
        self._cached: dict[Path, tuple[People, dict[PeopleStore, int]]] = {}

    def project(self, number: int) -> Project:
        found = self.studio.brief(number)
        store = PeopleStore.of(self.settings, number, found["created_at"])
        return Project(number, read_roles(found["label_config"]), store)

    def exists(self, number: int | None) -> bool:
        try:
            return number is not None and bool(self.studio.brief(number))
        except StudioError as error:
            if error.status == 404:
                return False
            raise

    def in_use(self, project: Project) -> bool:
        """Whether it has a store, a submitted identity, or videos whose names show several cameras."""
        if not project.roles.identity or project.store.exists():
            return bool(project.roles.identity)
        named = where("annotations_results", "contains", f'"{project.roles.identity}"', "String")
        if any(self.studio.tasks(project.id, named, include="id")):
            return True
        if self._one_camera.get(project.store.path) != (count := self.studio.project(project.id)["task_number"]):
            addresses = (task["data"].get(project.roles.data_key) for task in self.studio.tasks(project.id, full=False))
            if len({camera_in_name(video_name(str(address))) for address in addresses} - {None}) > 1:
                return True
            self._one_camera[project.store.path] = count
        return False

    def follow(self, number: int) -> Project | None:
        """Bring a project up to date, and return it, if it uses identities."""
        if not self.in_use(project := self.project(number)):
            return None
        self.update(project)
        return project

    @contextmanager
    def changing(self, project: Project) -> Iterator[None]:
        """The lock under which a project's store is changed."""
        if not project.roles.identity:
            raise PacerError(
                f"project {project.id} has no place for identities; add this to its label config: <TextArea"
                f' name="identity" toName="{project.roles.media}" perRegion="true" editable="true" maxSubmissions="1"/>'
            )
        with project.store.lock():
            yield

    def read(self, project: Project) -> None:
        """Take in what people did since the last time."""
        with self.changing(project):
            reader = StoreUpdater(self.settings, self.studio, project.store, project.roles)
            self.faults[project.id] = reader.read_tasks()
            reader.read_answers()

    def update(self, project: Project) -> People:
        """Take in what people did, and correct the predictions of the tasks that nobody has submitted."""
        shared, revisions = self._shared_galleries(project)
        with self.changing(project):
            self.read(project)
            people = self._if_unchanged(project) or People(Snapshot(project.store), self.recogniser, shared)
            for record in people.snapshot.records.values():
                if record.prediction and not record.submitted:
                    self._propose(people, record, str(project.roles.identity))
            for other in list(self._cached)[:-_REMEMBERED]:
                self._cached.pop(other, None)
            self._cached[project.store.path] = people, {**revisions, project.store: project.store.revision()}
            return people

    def latest(self, project: Project) -> People:
        """As stored. Label Studio is asked only if the store changed since the last update."""
        return self._if_unchanged(project) or self.update(project)

    def _if_unchanged(self, project: Project) -> People | None:
        people, revisions = self._cached.get(project.store.path, (None, {}))
        return people if all(store.revision() == revision for store, revision in revisions.items()) else None

    def _shared_galleries(self, project: Project) -> tuple[list[Snapshot], dict[PeopleStore, int]]:
        """Each is read under its own lock alone, so that two projects can share with each other."""
        snapshots, revisions = [], {}
        for number in project.store.state().sharing if project.store.exists() else ():
            if self.exists(number):
                with self.changing(other := self.project(number)):
                    self.read(other)
                    snapshots.append(Snapshot(other.store))
                    snapshots[-1].vectors(self.recogniser, people=True)
                    revisions[other.store] = other.store.revision()
        return snapshots, revisions

    def _propose(self, people: People, record: VideoRecord, tag: str) -> None:
        """Write names and candidates into the task's prediction, unless it has them."""
        proposals = {region: _proposal(people, target) for target in record.targets for region in target.regions}
        if (written := digest(record.prediction, record.version, proposals)) == record.written:
            return
        # Remembered first: a name that reached an editor unremembered would pass for a person's.
        for region, (identity, _) in proposals.items():
            if identity and fingerprint(identity) not in record.filled.setdefault(region, []):
                record.filled[region].append(fingerprint(identity))
        people.snapshot.store.save_records([record])
        for stored in self.studio.predictions(record.task):
            if (stored["id"], stored["model_version"]) == (record.prediction, record.version):
                if (results := with_proposals(stored["result"], proposals, tag)) != stored["result"]:
                    self.studio.update_prediction(stored, results)
                record.written = written
                people.snapshot.store.save_records([record])


def _proposal(people: People, target: TargetRecord) -> Proposal:
    if target.key not in people.sightings:
        return Proposal(None, [])
    name = people.name(target)
    best = people.candidates(target)[: 1 if name.source is Provenance.SUGGESTED else _LISTED]
    shown = [one for one in best if one is best[0] or one.probability >= 0.005]
    return Proposal(name.identity, [candidate_line(people.names, one) for one in shown])


def companion(identities: Identities, project: Project, kind: str) -> tuple[int, bool]:
    """The id of the `review` or `dashboard` project that Pacer keeps beside this one, and whether it is new.
    Hold the store's lock."""
    if identities.exists(number := getattr(project.store.state(), kind)):
        return number, False
    title = f"{kind.title()}: {identities.studio.project(project.id)['title']}"[:_TITLE_LENGTH]
    number = identities.studio.create_project(title, shipped_config(kind))["id"]
    with project.store.editing() as state:
        setattr(state, kind, number)
    return number, True


def listed(studio: Studio, project: int) -> list[Json]:
    """Its tasks, each with `annotators` if someone submitted or skipped it."""
    return list(studio.tasks(project, include="id,data,created_at,annotators"))


def renew(
    studio: Studio, project: int, tasks: Iterable[Json], rows: Iterable[Json], key: Callable[[Json], str]
) -> None:
    """Update, add and delete `listed` tasks until the rows are their data, paired by `key`. Annotated tasks stay."""
    tasks = sorted(tasks, key=lambda task: bool(task["annotators"]))
    old = {key(task["data"]): task for task in tasks}
    pairs = [(row, old.get(key(row))) for row in rows]
    stale = [(row, task) for row, task in pairs if task and task["data"] != row]
    new = [row for row, task in pairs if not task]
    paired = {task["id"] for _, task in pairs if task}
    gone = [task["id"] for task in tasks if task["id"] not in paired and not task["annotators"]]
    for row, task in stale:
        if task["annotators"] or len(stale) <= _MOST_EDITS:
            studio.set_task_data(task["id"], row)
        else:
            gone.append(task["id"])
            new.append(row)
    studio.delete_tasks(project, gone)
    studio.import_tasks(project, ({"data": row} for row in new))
