"""A new version of the predictions takes the place of the old one, in a real Label Studio."""

from datetime import timedelta

import pytest

from ml_backend.models.store import Kind, ModelStore, ProjectKey, Trial
from ml_backend.prelabel import superseding
from ml_backend.prelabel.backlog import prelabel_project
from ml_backend.prelabel.delivery import Delivery, Posted
from ml_backend.prelabel.watcher import Watcher
from tests.command import eventually
from tests.server.fakes import FakePrelabeller

FIRST, SECOND = "pacer-fake-0", "pacer-fake-1"


@pytest.fixture(autouse=True)
def versioned(monkeypatch):
    """The fake's version and region id count the learnt models."""
    plain = FakePrelabeller.predict

    def predict(self, path, roles, rate, progress, learnt):
        made, version = plain(self, path, roles, rate, progress, learnt), self.version(roles, learnt)
        return made | {"model_version": version, "result": [made["result"][0] | {"id": version}]}

    monkeypatch.setattr(FakePrelabeller, "version", lambda self, roles, learnt: f"pacer-fake-{len(learnt.models)}")
    monkeypatch.setattr(FakePrelabeller, "predict", predict)


@pytest.fixture
def shelf(studio, beside, project):
    return ModelStore(beside, ProjectKey.of(studio.api("GET", f"/api/projects/{project}")))


@pytest.fixture
def prelabel(beside, project):
    return lambda: prelabel_project(beside, project, lambda *_: None, FakePrelabeller())


def adopt(shelf):
    shelf.offer(Kind.FILTER, b"model", Trial("F1", "tracks", 0.5, 0.6, True), "source")


def versions(predictions):
    return [each["model_version"] for each in sorted(predictions, key=lambda each: each["id"])]


def test_adopting_and_rolling_back_leave_one_prediction_and_open_editors_can_submit(
    studio, project, clip, shelf, prelabel
):
    plain, submitted, drafted, mixed = (studio.upload(project, clip(), fps=30) for _ in range(4))
    studio.api("POST", "/api/predictions", json={"task": mixed, "result": [], "model_version": "other"})
    prelabel()
    studio.api("POST", f"/api/tasks/{drafted}/drafts", json={"result": []})
    studio.api("POST", f"/api/tasks/{submitted}/annotations", json={"result": []})
    (opened,) = studio.api("GET", f"/api/tasks/{plain}")["predictions"]

    for change, version in ((adopt, SECOND), (ModelStore.roll_back, FIRST)):
        change(shelf)
        assert prelabel().done == 2
        stored = [versions(task["predictions"]) for task in studio.tasks(project)]
        assert stored == [[version], [FIRST], [FIRST], ["other", version]]
        (quick,) = studio.api("GET", f"/api/tasks/{plain}")["predictions"]
        (streamed,) = studio.api("GET", f"/api/projects/{project}/next/")["predictions"]
        assert quick["result"][0]["id"] == streamed["result"][0]["id"] == version
    studio.api("POST", f"/api/tasks/{plain}/annotations", json={"result": [], "parent_prediction": opened["id"]})


def test_a_label_stream_that_comes_first_gets_the_new_version_and_the_old_one_goes_later(
    studio, beside, start, project, clip, shelf, prelabel, monkeypatch
):
    monkeypatch.setattr(Watcher, "look", lambda *_: None)
    studio.upload(project, clip(), fps=30)
    prelabel()
    server = start(beside)
    server.connect(project)
    adopt(shelf)
    assert versions(studio.api("GET", f"/api/projects/{project}/next/")["predictions"]) == [SECOND]
    eventually(lambda: not server.state(project)["running"])

    monkeypatch.setattr("ml_backend.prelabel.delivery.STORING_SECONDS", 0)
    shelf.roll_back()
    prelabel()
    assert versions(studio.tasks(project)[0]["predictions"]) == [superseding.RETIRED, FIRST]
    monkeypatch.setattr(superseding, "GRACE", timedelta())
    prelabel()
    assert versions(studio.api("GET", f"/api/projects/{project}/next/")["predictions"]) == [FIRST]
    assert versions(studio.tasks(project)[0]["predictions"]) == [FIRST]


@pytest.mark.parametrize("meanwhile", ["a model is adopted", "someone starts"])
def test_a_job_that_was_overtaken_stores_nothing(studio, beside, project, clip, shelf, meanwhile):
    task, work = studio.upload(project, clip(), fps=30), Delivery(beside, FakePrelabeller())
    roles, learnt = work.recipe(project)
    (order,) = work.pending(project, roles, FIRST, learnt)
    prediction = work.predict(order, lambda _: None)
    if meanwhile == "someone starts":
        studio.api("POST", f"/api/tasks/{task}/drafts", json={"result": []})
    else:
        adopt(shelf)
    assert work.post(order, prediction) is Posted.NEEDLESS and studio.tasks(project)[0]["predictions"] == []
