"""The project changes under a job, webhooks go astray, and a second backend joins in."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from label_configs.roles import shipped_config
from ml_backend.models.store import Kind, ModelStore, ProjectKey, Trial
from ml_backend.prelabel import reports, watcher
from ml_backend.runtime import executor
from ml_backend.wiring import examine
from tests.assist.pressing import Desk, key
from tests.command import eventually
from tests.server.fakes import VERSION
from tests.server.work import DRAWN, counts, peoples_work

pytestmark = pytest.mark.slow

CONFIG = shipped_config("video")


def test_a_task_deleted_in_mid_job_is_no_failure(studio, beside, project, clip, prelabel):
    doomed, _ = studio.upload(project, clip("slow.mp4"), fps=30), studio.upload(project, clip(), fps=30)
    assert prelabel(beside, project, lambda: studio.api("DELETE", f"/api/tasks/{doomed}")) == {}
    assert counts(studio, project) == [1]


def test_a_config_changed_in_mid_job_gets_predictions_that_fit_it(studio, beside, project, clip, prelabel):
    studio.upload(project, clip("slow.mp4"), fps=30)
    renamed = {"label_config": CONFIG.replace('name="box"', 'name="frame"')}
    assert prelabel(beside, project, lambda: studio.api("PATCH", f"/api/projects/{project}", json=renamed)) == {}
    (prediction,) = eventually(lambda: studio.tasks(project)[0]["predictions"])
    assert prediction["result"][0]["from_name"] == "frame"


def test_work_submitted_in_mid_job_stays_as_it_is(studio, beside, project, clip, prelabel):
    task, saved = studio.upload(project, clip("slow.mp4"), fps=30), []

    def submit():
        studio.api("POST", f"/api/tasks/{task}/annotations", json={"result": DRAWN})
        saved.extend(peoples_work(studio, project))

    assert prelabel(beside, project, submit) == {}
    assert peoples_work(studio, project) == saved


def test_the_server_stops_work_on_a_deleted_task(studio, beside, start, project, clip):
    doomed, _ = studio.upload(project, clip("slow.mp4"), fps=30), studio.upload(project, clip(), fps=30)
    server = start(beside)
    server.connect(project)
    eventually(lambda: server.fake.steps)
    studio.api("DELETE", f"/api/tasks/{doomed}")
    assert server.wait_until_idle(project)["done"] == 1
    assert counts(studio, project) == [1] and len(server.fake.finished) == 1


def test_the_server_follows_models_that_another_process_changes(studio, beside, start, project, clip, monkeypatch):
    monkeypatch.setattr(watcher, "POLL_SECONDS", 0.1)
    studio.upload(project, clip("slow.mp4"), fps=30), studio.upload(project, clip(), fps=30)
    server, shelf = start(beside), ModelStore(beside, ProjectKey.of(studio.api("GET", f"/api/projects/{project}")))
    server.connect(project)
    eventually(lambda: server.fake.steps)
    shelf.offer(Kind.FILTER, b"model", Trial("F1", "a test", 0, 1, True), "source")
    eventually(lambda: len(server.fake.started) == 2)
    assert any("learnt models are filter1" in finding.text for finding in examine(beside, project))
    shelf.roll_back()
    eventually(lambda: len(server.fake.started) == 3)
    server.fake.release.set()
    server.wait_until_idle(project)
    versions = [[each["model_version"] for each in task["predictions"]] for task in studio.tasks(project)]
    assert versions == [[VERSION]] * 2 and len(server.fake.finished) == 2


def test_webhooks_may_be_lost_or_come_many_times(studio, beside, start, project, clip, monkeypatch):
    monkeypatch.setattr(watcher, "SWEEP_SECONDS", 1.0)
    server = start(beside)
    server.connect(project)
    server.wait_until_idle(project)
    (hook,) = studio.api("GET", "/api/webhooks/", params={"project": project})
    studio.api("DELETE", f"/api/webhooks/{hook['id']}/")
    studio.upload(project, clip("slow.mp4"))
    eventually(lambda: server.fake.steps)

    body = {"action": "TASKS_CREATED", "project": {"id": project}, "tasks": studio.tasks(project)}
    for number in range(20):
        assert server.call("/webhook", body).ok
        if number == 10:
            server.fake.release.set()
    server.wait_until_idle(project)
    assert counts(studio, project) == [1] and len(server.fake.started) == 1


@pytest.mark.parametrize("homes", [1, 2])
def test_two_backends_leave_one_prediction_a_task(studio, beside, start, project, clip, tmp_path, homes):
    for _ in range(2):
        studio.upload(project, clip("slow.mp4"))
    first, second = start(beside), start(beside, home=beside.home if homes == 1 else tmp_path / "second")
    second.fake.release = first.fake.release
    first.connect(project)
    studio.api("POST", "/api/ml/", json={"project": project, "url": second.url, "title": "Second"})
    eventually(lambda: first.state(project)["running"] and second.state(project)["running"])
    first.fake.release.set()
    assert not first.wait_until_idle(project)["failures"] and not second.wait_until_idle(project)["failures"]
    assert counts(studio, project) == [1, 1] and [task["data"]["fps"] for task in studio.tasks(project)] == [30, 30]
    assert homes == 2 or len(first.fake.started + second.fake.started) == 2


def test_without_a_key_a_second_opener_gets_no_copy(alone, start, clip):
    server, data = start(alone), {"video": f"/data/local-files/?d={clip().name}"}
    body = {"project": "1.1", "label_config": CONFIG, "tasks": [{"id": 1, "data": data}]}

    def opened():
        return server.call("/predict", body, headers={"User-Agent": "heartex/1.23.2"}).json()["results"]

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(lambda _: len(opened()), range(2))) == [0, 1]
    assert not opened()


def test_an_early_opener_is_told_of_the_pre_labels_with_each_press(studio, beside, start, project, clip):
    studio.upload(project, clip("slow.mp4"), fps=30)
    server = start(beside, open_wait=0.1)
    desk = Desk(server.url, "", frames=30, project=project)
    (desk.task,) = studio.tasks(project)
    assert desk.predict(None) == []
    eventually(lambda: server.fake.steps)
    desk.draw("a", key(1, (30, 30, 30, 40)))
    assert desk.press_once("a", "help").endswith("Pre-labels are on their way (50%).")
    server.fake.release.set()
    desk.task["predictions"] = eventually(lambda: studio.tasks(project)[0]["predictions"])
    assert "Pre-labels are ready: type prelabels" in desk.press_once("a", "help")
    assert desk.press("a", "prelabels") == "Added 1 pre-labels."


def test_a_large_machine_works_on_several_videos_and_an_opened_one_comes_first(alone, start, clip, monkeypatch):
    monkeypatch.setattr(executor, "AT_ONCE", 2)
    server = start(alone, open_wait=0)
    clip("slow.mp4"), clip("opened.mp4")
    server.predict(*["slow.mp4"] * 3)
    eventually(lambda: list(server.state(1)["running"].values()) == [0.5, 0.5])
    assert eventually(lambda: server.predict("opened.mp4", first_id=9)["results"])
    assert server.state(1)["queued"] == 1


def test_made_up_projects_are_forgotten(alone, start, monkeypatch):
    monkeypatch.setattr(reports, "PARAMS", replace(reports.PARAMS, most_unconnected=3))
    server = start(alone)
    for number in range(1, 10):
        server.call("/setup", {"project": f"{number}.1", "schema": "<View"})
    assert [bool(server.state(number)["problem"]) for number in (1, 5, 9)] == [False, False, True]
