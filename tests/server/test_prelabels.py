"""How pre-labels reach a real Label Studio."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from label_configs.roles import read_roles, shipped_config
from ml_backend.prelabel import delivery, reports, watcher
from ml_backend.prelabel.backlog import prelabel_project
from ml_backend.prelabel.delivery import Delivery
from ml_backend.prelabel.watcher import Watcher
from ml_backend.setup.processes import free_port
from tests.command import eventually
from tests.server.fakes import VERSION, FakePrelabeller, frames_of
from tests.server.work import DRAWN, counts

CONFIG = shipped_config("video")


def quick_view(studio, task):
    return studio.api("GET", f"/api/tasks/{task}")


def label_stream(studio, project):
    return studio.api("POST", f"/api/dm/actions?id=next_task&project={project}", json={})


@pytest.fixture
def unwatched(monkeypatch):
    """The server has not yet heard of the tasks."""
    monkeypatch.setattr(Watcher, "look", lambda *_: None)


def test_connecting_in_the_ui_covers_existing_tasks_and_each_import(studio, beside, start, project, clip):
    studio.upload(project, clip(fps=10))
    server = start(beside, basic_auth=("user", "secret"))
    login = {"auth_method": "BASIC_AUTH", "basic_auth_user": "user", "basic_auth_pass": "secret"}
    url = server.url.replace("127.0.0.1", "localhost")
    studio.api("POST", "/api/ml/", json={"project": project, "url": url, "title": "Mine", **login})
    eventually(lambda: counts(studio, project) == [1])
    studio.upload(project, clip(fps=30000 / 1001))
    eventually(lambda: counts(studio, project) == [1, 1])

    for _ in range(3):
        server.call("/webhook", {"action": "TASKS_CREATED", "project": {"id": project}})
    server.wait_until_idle(project)
    tasks = studio.tasks(project)
    assert [task["data"]["fps"] for task in tasks] == pytest.approx([10, 29.97003])
    assert [[frames_of(each) for each in task["predictions"]] for task in tasks] == [[10], [30]]
    assert len(label_stream(studio, project)["predictions"]) == 1
    assert len(server.fake.started) == 2


def test_touched_tasks_and_given_rates_are_left_alone(studio, beside, start, project, clip):
    annotated, drafted, predicted = (studio.upload(project, clip()) for _ in range(3))
    studio.upload(project, clip(), fps=15)
    studio.api("POST", f"/api/tasks/{annotated}/annotations", json={"result": DRAWN})
    studio.api("POST", f"/api/tasks/{drafted}/drafts", json={"result": DRAWN})
    studio.api("POST", "/api/predictions", json={"task": predicted, "result": DRAWN, "model_version": "other"})
    server = start(beside)
    server.connect(project)
    server.wait_until_idle(project)
    assert counts(studio, project) == [0, 0, 2, 1]
    assert [task["data"].get("fps") for task in studio.tasks(project)] == [None, None, None, 15]


def test_an_opened_task_passes_a_long_video_and_opens_with_its_rate(studio, beside, start, project, clip):
    studio.upload(project, clip("slow.mp4"))
    studio.upload(project, clip())
    opened = studio.upload(project, clip("opened.mp4"))
    server = start(beside)
    server.connect(project)
    eventually(lambda: server.fake.started and all("fps" in task["data"] for task in studio.tasks(project)))
    with ThreadPoolExecutor(3) as pool:
        views = list(pool.map(lambda _: quick_view(studio, opened), range(3)))
    assert [[frames_of(each) for each in view["predictions"]] for view in views] == [[30]] * 3
    assert counts(studio, project) == [0, 0, 1]
    server.fake.release.set()
    server.wait_until_idle(project)
    assert counts(studio, project) == [1, 1, 1] and len(server.fake.started) == 3


@pytest.mark.parametrize(("view", "fps", "frames"), [("quick", 30, 30), ("stream", None, 24)])
def test_the_first_opener_sees_a_prediction_at_the_rate_of_their_editor(
    studio, beside, start, project, clip, unwatched, view, fps, frames
):
    task = studio.upload(project, clip())
    server = start(beside)
    server.connect(project)
    shown = quick_view(studio, task) if view == "quick" else label_stream(studio, project)
    assert (shown["data"].get("fps"), [frames_of(each) for each in shown["predictions"]]) == (fps, [frames])
    eventually(lambda: not server.state(project)["running"])
    assert [(task["data"].get("fps"), len(task["predictions"])) for task in studio.tasks(project)] == [(fps, 1)]


def test_an_early_opener_gets_pre_labels_beside_their_work_even_after_a_restart(studio, beside, start, project, clip):
    task, port = studio.upload(project, clip("slow.mp4")), free_port()
    first = start(beside, port, open_wait=0.2)
    first.connect(project)
    assert quick_view(studio, task)["predictions"] == []
    studio.api("POST", f"/api/tasks/{task}/drafts", json={"result": DRAWN})
    first.stop()

    second = start(beside, port)
    second.fake.release.set()
    second.wait_until_idle(project)
    (stored,) = studio.tasks(project)
    assert len(stored["predictions"]) == 1 and [draft["result"] for draft in stored["drafts"]] == [DRAWN]


def test_a_reply_that_label_studio_never_stores_is_made_good(
    studio, beside, start, project, clip, unwatched, monkeypatch
):
    monkeypatch.setattr(delivery, "STORING_SECONDS", 0.5)
    studio.upload(project, clip(), fps=30)
    body = {"project": f"{project}.1", "label_config": CONFIG, "tasks": studio.tasks(project)}
    assert start(beside).call("/predict", body).json()["results"]
    eventually(lambda: counts(studio, project) == [1])


def test_a_request_cannot_plant_a_prediction_in_another_task(studio, beside, start, project, clip, unwatched):
    task = studio.upload(project, clip(), fps=30)
    server = start(beside, local_files_root=clip("other.mp4").parent)
    other = {"id": task, "data": {"video": "/data/local-files/?d=other.mp4", "fps": 30}}
    server.call("/predict", {"project": f"{project}.1", "label_config": CONFIG, "tasks": [other, other]})
    eventually(lambda: server.fake.finished and not server.state(project)["running"])
    assert counts(studio, project) == [0]


def test_retrieving_129_predictions_returns_at_once_and_stores_each_once(
    studio, beside, start, project, clip, unwatched
):
    server = start(beside, local_files_root=clip("slow.mp4").parent)
    data = {"video": "/data/local-files/?d=slow.mp4", "fps": 30}
    studio.api("POST", f"/api/projects/{project}/import", json=[data] * 129)
    server.connect(project)
    for _ in range(2):
        everything = {"selectedItems": {"all": True, "excluded": []}}
        studio.api("POST", f"/api/dm/actions?id=retrieve_tasks_predictions&project={project}", json=everything)
    assert server.state(project)["queued"] == 128
    most = {"selectedItems": {"all": False, "included": [task["id"] for task in studio.tasks(project)[3:]]}}
    studio.api("POST", f"/api/dm/actions?id=delete_tasks&project={project}", json=most)
    server.fake.release.set()
    eventually(lambda: not (state := server.state(project))["queued"] and not state["running"])
    assert counts(studio, project) == [1] * 3 and not server.state(project)["failures"]


@pytest.mark.parametrize("same_machine", [True, False])
def test_a_command_and_a_server_store_one_prediction(studio, beside, start, project, clip, tmp_path, same_machine):
    for _ in range(3):
        studio.upload(project, clip("slow.mp4"))
    server, command = start(beside), FakePrelabeller()
    command.release = server.fake.release
    settings = beside if same_machine else replace(beside, home=tmp_path / "elsewhere")
    server.connect(project)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(prelabel_project, settings, project, lambda *_: None, command)
        eventually(lambda: len(server.fake.started + command.started) >= 2 - same_machine)
        server.fake.release.set()
        assert not running.result().failures
    server.wait_until_idle(project)
    assert counts(studio, project) == [1, 1, 1]
    assert not same_machine or len(server.fake.started + command.started) == 3


def test_the_label_stream_gets_what_a_command_was_making(studio, beside, start, project, clip, unwatched):
    studio.upload(project, clip("slow.mp4"))
    server, command = start(beside), FakePrelabeller()
    server.connect(project)
    with ThreadPoolExecutor(2) as pool:
        running = pool.submit(prelabel_project, beside, project, lambda *_: None, command)
        eventually(lambda: command.started)
        stream = pool.submit(label_stream, studio, project)
        eventually(lambda: server.state(project)["running"])
        command.release.set()
        assert [frames_of(each) for each in stream.result()["predictions"]] == [30]
        running.result()
    assert counts(studio, project) == [1] and not server.fake.started


def test_the_label_stream_gets_what_was_posted_just_after_it_looked(studio, beside, project, clip):
    studio.upload(project, clip(), fps=30)
    work = Delivery(beside, FakePrelabeller())
    (order,) = work.pending(project, read_roles(CONFIG), VERSION)
    work.post(order, work.predict(order, lambda _: None))
    assert not work.hand_over(order, 0) and counts(studio, project) == [1]
    label_stream(studio, project)
    assert work.hand_over(order, 0) and counts(studio, project) == [0]


def test_a_broken_video_fails_alone_with_its_cause_and_is_given_up(
    studio, beside, start, project, clip, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(reports, "PARAMS", replace(reports.PARAMS, retry_seconds=(0, 0)))
    (tmp_path / "broken.mp4").write_bytes(b"no video")
    broken = studio.upload(project, tmp_path / "broken.mp4")
    studio.upload(project, clip())
    server = start(beside)
    server.connect(project)
    for _ in range(5):
        server.wait_until_idle(project)
        server.backend.hint(project)
    server.wait_until_idle(project)
    assert counts(studio, project) == [0, 1]
    assert "broken.mp4 cannot be read as a video" in server.state(project)["failures"][str(broken)]
    assert caplog.text.count(f"task {broken} failed") == 3


def test_labels_that_match_nothing_are_named_until_the_config_is_mended(studio, beside, start, project, clip):
    studio.api("PATCH", f"/api/projects/{project}", json={"label_config": CONFIG.replace("Person", "Quokka")})
    task = studio.upload(project, clip())
    server = start(beside)
    server.connect(project)
    assert "Quokka" in eventually(lambda: server.state(project)["problem"])
    assert quick_view(studio, task)["predictions"] == []
    studio.api("PATCH", f"/api/projects/{project}", json={"label_config": CONFIG})
    eventually(lambda: counts(studio, project) == [1])
    assert server.state(project)["problem"] is None


def test_a_webhook_cannot_start_work_on_a_project_that_is_not_connected(studio, beside, start, project, clip):
    studio.upload(project, clip())
    server, connected = start(beside), studio.new_project(CONFIG)
    server.call("/webhook", {"action": "TASKS_CREATED", "project": {"id": project}, "tasks": studio.tasks(project)})
    server.connect(connected)
    server.wait_until_idle(connected)
    studio.api("DELETE", f"/api/projects/{connected}/")
    assert not server.fake.started and not server.state(project)["checked"]


def test_a_long_project_is_read_in_parts_and_reading_opens_nothing(studio, beside, start, project, clip, monkeypatch):
    monkeypatch.setattr(watcher, "_MOST_QUEUED", 2)
    studio.api("PATCH", f"/api/projects/{project}", json={"evaluate_predictions_automatically": True})
    server = start(beside, local_files_root=clip().parent)
    monkeypatch.setattr(server.backend, "predict", lambda *_: asked.append(1))
    asked = []
    studio.api("POST", f"/api/projects/{project}/import", json=[{"video": "/data/local-files/?d=clip.mp4"}] * 5)
    server.connect(project)
    server.wait_until_idle(project)
    assert not asked and counts(studio, project) == [1] * 5


def test_new_projects_are_attached_once_they_have_a_config(studio, beside, start, project, clip, monkeypatch):
    monkeypatch.setattr(watcher, "NEW_PROJECT_SECONDS", 0.1)
    listed, projects = [], delivery.Studio.projects

    def own_projects(self):
        listed.append(1)
        return (each for each in projects(self) if each["id"] == project or each["title"] == "attach me")

    monkeypatch.setattr(delivery.Studio, "projects", own_projects)
    start(beside, attach=True)
    eventually(lambda: len(listed) > 1)
    new = studio.new_project("<View></View>", "attach me")
    studio.upload(new, clip())
    assert studio.api("GET", f"/api/ml?project={new}") == []
    studio.api("PATCH", f"/api/projects/{new}", json={"label_config": CONFIG})
    eventually(lambda: counts(studio, new) == [1])
    assert [backend["is_interactive"] for backend in studio.api("GET", f"/api/ml?project={new}")] == [True]
    assert studio.api("GET", f"/api/ml?project={project}") == []
    assert studio.tasks(new)[0]["data"]["fps"] == 30
    studio.api("DELETE", f"/api/projects/{new}/")


def test_a_wrong_token_is_reported_once_and_never_shown(studio, beside, start, project, caplog):
    server = start(beside, api_key="wrong-token-1234")
    for _ in range(2):
        studio.api("POST", "/api/ml/", json={"project": project, "url": server.url})
    assert "refuses LABEL_STUDIO_API_KEY" in eventually(lambda: server.call("/status").json()["problem"])
    assert caplog.text.count("LABEL_STUDIO_API_KEY") == 1
    assert "wrong-token-1234" not in caplog.text and studio.token not in caplog.text
