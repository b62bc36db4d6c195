"""The filter in a real Label Studio. The analysis is made up, so no model runs."""

from dataclasses import replace

import numpy as np
import pytest
import requests

from label_configs.classes import match_classes
from label_configs.roles import read_roles, shipped_config
from ml_backend.identity.lookups import forgotten_regions
from ml_backend.identity.store import PeopleStore, TargetRecord, VideoRecord
from ml_backend.learning.unwanted import background
from ml_backend.learning.unwanted.examples import drop_examples
from ml_backend.learning.unwanted.filtering import UNASKED, AdoptionParams, filter_project, held_back
from ml_backend.learning.versions import ModelHistory
from ml_backend.models.registry import ModelRegistry
from ml_backend.prelabel.backlog import prelabel_project
from ml_backend.prelabel.prelabeller import Prelabeller
from ml_backend.runtime.settings import Settings
from ml_backend.runtime.state import StateStore
from ml_backend.server.serving import listening
from ml_backend.vision.pipeline import TrackingPipeline
from ml_backend.wiring import make_prelabeller
from tests.assist.pressing import Desk, key
from tests.clips import numbered_clip
from tests.command import eventually
from tests.learning.test_unwanted import crowd
from tests.server.fakes import FakeModels
from tests.tracking.test_tracker import SIZE, analyse
from tracks.errors import PacerError

SPEEDS = (60, 0, 70, 50, 1, 80, 65, 0, 55, 0, 75, 2, 58, 0)
STANDING = 6


class StagedModels(FakeModels, ModelRegistry):
    def match(self, roles, live=None):
        return match_classes(roles.labels, ["person"])


class StagedPipeline(TrackingPipeline):
    analysed = 0

    def analyse(self, path, roles, progress=None, live=None):
        self.analysed += 1
        return analyse(crowd(*SPEEDS), 2)


class Staged(Prelabeller):
    def __init__(self, settings):
        super().__init__(StagedModels(settings), make_prelabeller(settings).loaders)
        self.pipeline = StagedPipeline(self.models, self.loaders.scene)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return numbered_clip(tmp_path_factory.mktemp("clip") / "race.mp4", 60, SIZE, options={"preset": "ultrafast"})


class Race:
    """Two pre-labelled tasks."""

    def __init__(self, studio, home, clip):
        self.studio, self.project = studio, studio.new_project(shipped_config("video"))
        self.settings = Settings(home, studio.url, studio.token)
        self.models, self.store = Staged(self.settings), ModelHistory.of(self.settings, self.project).store
        self.first, self.second = (studio.upload(self.project, clip, fps=30) for _ in range(2))
        self.all = self.prelabels()["result"]
        boxes = {each["id"]: each["value"]["sequence"] for each in self.all if each["from_name"] == "box"}
        standing = {region for region, keys in boxes.items() if keys[-1]["x"] - keys[0]["x"] < 2}
        self.runners = [each for each in self.all if each["id"].removeprefix("check-") not in standing]

    def prelabels(self):
        assert not prelabel_project(self.settings, self.project, lambda done, total: None, self.models).failures
        return self.studio.tasks(self.project)[1]["predictions"][-1]

    def submit(self, task, results, **more):
        return self.studio.api("POST", f"/api/tasks/{task}/annotations/", json={"result": results, **more})["id"]

    def change(self, annotation, results):
        self.studio.api("PATCH", f"/api/annotations/{annotation}/", json={"result": results, "was_cancelled": False})

    def filter(self, *params):
        outcome = filter_project(self.models.pipeline, self.project, forgotten_regions, *params)
        assert not outcome.faults
        return " ".join(outcome.lines)


@pytest.fixture
def race(studio, tmp_path, clip):
    race = Race(studio, tmp_path, clip)
    yield race
    studio.api("DELETE", f"/api/projects/{race.project}/")


def tracks(results):
    return sum(each["from_name"] == "box" for each in results)


def test_deleted_spectators_are_held_back_until_people_bring_them_back(race, clip):
    race.submit(race.first, race.runners)
    assert "It holds back Person tracks that never move much" in race.filter()
    prediction = race.prelabels()
    assert "filter1" in prediction["model_version"]
    assert tracks(prediction["result"]) == len(SPEEDS) - STANDING
    assert prediction["result"][-1]["value"]["text"][0].startswith(f"Held back {STANDING} tracks")
    stock = replace(read_roles(shipped_config("video")), status=None, command=None)
    results = race.models.predict(clip, stock, 30, live=race.store.live())["result"]
    assert results[0]["meta"]["text"][-1].startswith(f"Held back {STANDING} tracks")
    assert len(held_back(race.models.pipeline, race.project, race.second)) == STANDING

    work, analysed = race.submit(race.second, prediction["result"]), race.models.pipeline.analysed
    assert f"Deleted: {STANDING}. No new filter" in race.filter(), "nobody deleted what was held back"
    assert "filter1 stays" in race.filter()
    assert race.models.pipeline.analysed == analysed + 1, "each task is read once"

    with listening(race.settings, "127.0.0.1", 0, False, race.models) as backend:
        desk = Desk(backend.settings.backend_url, "", project=race.project)
        desk.task, desk.results = race.studio.tasks(race.project)[1], prediction["result"]
        desk.draw("mine", key(1, (90, 0, 5, 10)))
        assert desk.press("mine", "held 999") == "No track of this class is held back on frame 999."
        assert desk.press("mine", "held").startswith(f"Added {STANDING} ")
        assert desk.press("mine", "held") == "No track of this class is held back."
    assert len({each["value"]["text"][0] for each in desk.results if each["from_name"] == "who"}) == len(SPEEDS)
    race.change(work, desk.results)
    assert "It holds back nothing" in race.filter()


def test_work_that_did_not_start_from_pre_labels_deletes_only_when_a_person_asks(race):
    work = race.submit(race.first, race.runners, was_cancelled=True)
    analysed = race.models.pipeline.analysed
    assert race.filter().startswith("Nothing to learn")
    race.change(work, [each | {"id": f"own-{each['id']}"} for each in race.runners if each["from_name"] == "box"])
    assert race.filter(UNASKED).startswith("Nothing to learn")
    assert race.models.pipeline.analysed == analysed
    race.studio.api("DELETE", f"/api/predictions/{race.studio.tasks(race.project)[0]['predictions'][0]['id']}/")
    assert f"Deleted: {STANDING}. Adopted filter1" in race.filter()
    assert "filter1 stays" in race.filter()


def test_the_backend_learns_by_itself_but_not_after_a_rollback(race, monkeypatch):
    monkeypatch.setattr(background, "SETTLE_SECONDS", 0.0)
    race.submit(race.first, race.runners)
    race.filter(
        AdoptionParams(1, 1000, 0)
    )  # The backend's own process cannot make up an analysis, so it gets the examples.
    with listening(race.settings, "127.0.0.1", 0, False, race.models) as backend:
        StateStore(race.settings).add_project(race.project)
        hint = {"action": "ANNOTATION_CREATED", "project": {"id": race.project}}
        assert requests.post(f"{backend.settings.backend_url}/webhook", json=hint, timeout=60).ok
        eventually(lambda: race.store.live().filter, 200)
    race.store.roll_back()
    assert "Adopted" not in race.filter(UNASKED)
    assert "Adopted filter2" in race.filter()


def test_the_examples_keep_no_embedding_of_a_forgotten_person(race):
    def embeddings():
        race.filter()
        (file,) = (race.store.folder / "examples").iterdir()
        with np.load(file) as stored:
            return np.isfinite(stored["embeddings"]).all(axis=1).sum()

    race.submit(race.first, race.runners)
    assert embeddings() == len(SPEEDS)
    project = race.studio.api("GET", f"/api/projects/{race.project}/")
    seen = TargetRecord("key", [race.runners[0]["id"]], "P1", True, [], 0, "", {}, forgotten=True)
    store = PeopleStore.of(race.settings, race.project, project["created_at"])
    store.save_records([VideoRecord(race.first, "", "", targets=[seen])])
    drop_examples(race.settings, project)
    assert not (race.store.folder / "examples").exists()
    assert embeddings() == len(SPEEDS) - 1


def test_an_image_project_is_refused(studio, tmp_path):
    pipeline = Staged(Settings(tmp_path, studio.url, studio.token)).pipeline
    with pytest.raises(PacerError, match="only from tracks in videos"):
        filter_project(pipeline, studio.new_project(shipped_config("image")), forgotten_regions)
