"""Keeping a project's suggestions current. Names reach Label Studio only through its API, and only in predictions."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from exporters.label_studio.suggestions import Proposal, with_proposals
from label_configs.layouts.sequences import video_name
from label_configs.roles import Roles, read_roles
from ml_backend.identity.naming import Names, Source, fingerprint
from ml_backend.identity.people import People, Register
from ml_backend.identity.recognition import Recogniser
from ml_backend.identity.sightings import TaskReader
from ml_backend.identity.store import PeopleStore, VideoRecord
from ml_backend.runtime.cache import digest
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Studio, where
from ml_backend.studio.session import StudioError
from tracks.cameras import camera_in_name
from tracks.errors import PacerError

if TYPE_CHECKING:
    from ml_backend.identity.matching import Candidate
    from ml_backend.models.registry import ModelRegistry

_LISTED = 5
"""Candidates in a region's Info panel."""
_REMEMBERED = 4
"""Projects whose galleries stay in memory."""


@dataclass(frozen=True)
class Project:
    id: int
    title: str
    roles: Roles
    store: PeopleStore
    tasks: int


def candidate_line(names: Names, candidate: "Candidate") -> str:
    return f"{names.title(candidate.identity)}: {candidate.evidence()}"


class Identities:
    """Thread-safe. A project costs nothing until it has a roster, cameras or a name that a person typed."""

    def __init__(self, settings: Settings, models: "ModelRegistry | None" = None) -> None:
        self.settings, self.studio = settings, Studio(settings)
        self.recogniser = Recogniser(settings, models)
        self.faults: dict[int, list[str]] = {}
        """By project, why some tasks could not be read the last time."""
        self._one_camera: dict[Path, int] = {}
        """How many tasks a project had when their names last showed no second camera."""
        self._latest: dict[Path, tuple[People, dict[PeopleStore, int]]] = {}

    def project(self, number: int) -> Project:
        found = self.studio.project(number)
        store = PeopleStore.of(self.settings, number, found["created_at"])
        return Project(number, found["title"], read_roles(found["label_config"]), store, found["task_number"])

    def exists(self, number: int | None) -> bool:
        try:
            return number is not None and bool(self.studio.project(number))
        except StudioError as error:
            if error.status == 404:
                return False
            raise

    def in_use(self, project: Project) -> bool:
        if not project.roles.identity or project.store.exists():
            return bool(project.roles.identity)
        named = where("annotations_results", "contains", '"identity"', "String")
        if any(self.studio.tasks(project.id, named, include="id")):
            return True
        if self._one_camera.get(project.store.path) != project.tasks:
            addresses = (task["data"].get(project.roles.data_key) for task in self.studio.tasks(project.id, full=False))
            if len({camera_in_name(video_name(str(address))) for address in addresses} - {None}) > 1:
                return True
            self._one_camera[project.store.path] = project.tasks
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
            reader = TaskReader(self.settings, self.studio, project.store, project.roles)
            self.faults[project.id] = reader.read_tasks()
            reader.read_answers()

    def update(self, project: Project) -> People:
        """Take in what people did, and correct the predictions of the tasks that nobody has submitted."""
        shared, revisions = self._shared(project)
        with self.changing(project):
            self.read(project)
            people = self._current(project) or People(Register(project.store), self.recogniser, shared)
            for clip in people.register.clips.values():
                if clip.prediction and not clip.submitted:
                    self._propose(people, clip)
            for other in list(self._latest)[:-_REMEMBERED]:
                self._latest.pop(other, None)
            self._latest[project.store.path] = people, {**revisions, project.store: project.store.revision()}
            return people

    def latest(self, project: Project) -> People:
        """As stored. Label Studio is asked only if the store changed since the last update."""
        return self._current(project) or self.update(project)

    def _current(self, project: Project) -> People | None:
        people, revisions = self._latest.get(project.store.path, (None, {}))
        return people if all(store.revision() == revision for store, revision in revisions.items()) else None

    def _shared(self, project: Project) -> tuple[list[Register], dict[PeopleStore, int]]:
        """Each is read under its own lock alone, so that two projects can share with each other."""
        registers, revisions = [], {}
        for number in project.store.notes().sharing if project.store.exists() else ():
            if self.exists(number):
                with self.changing(other := self.project(number)):
                    self.read(other)
                    registers.append(Register(other.store))
                    registers[-1].vectors(self.recogniser, people=True)
                    revisions[other.store] = other.store.revision()
        return registers, revisions

    def _propose(self, people: People, clip: VideoRecord) -> None:
        proposals: dict[str, Proposal] = {}
        for target in clip.targets:
            proposal = Proposal(None, [])
            if target.key in people.sightings:
                name, suggestion = people.name(target), people.suggestions.get(target.key)
                listed = (
                    suggestion.candidates[: 1 if name.source is Source.SUGGESTED else _LISTED] if suggestion else ()
                )
                lines = [
                    candidate_line(people.names, one) for one in listed if one is listed[0] or one.probability >= 0.005
                ]
                proposal = Proposal(name.identity, lines)
            proposals |= dict.fromkeys(target.regions, proposal)
        if (written := digest(clip.prediction, clip.version, proposals)) == clip.written:
            return
        # Remembered first: a name that reached an editor unremembered would pass for a person's.
        for region, (identity, _) in proposals.items():
            if identity and fingerprint(identity) not in clip.filled.setdefault(region, []):
                clip.filled[region].append(fingerprint(identity))
        people.register.store.save_clips([clip])
        with suppress(StopIteration):
            made = clip.prediction, clip.version
            stored = next(
                one for one in self.studio.predictions(clip.task) if (one["id"], one["model_version"]) == made
            )
            if (results := with_proposals(stored["result"], proposals)) != stored["result"]:
                self.studio.update_prediction(stored, results)
            clip.written = written
            people.register.store.save_clips([clip])
