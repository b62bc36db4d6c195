"""The backend alone: no Label Studio, no API key."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from label_configs.roles import shipped_config
from ml_backend.models.registry import ModelRegistry
from ml_backend.prelabel import delivery
from ml_backend.prelabel.prelabeller import Prelabeller
from ml_backend.prelabel.replies import MOST_WAITING
from ml_backend.server.serving import listening, serve
from ml_backend.setup.processes import free_port
from tests.command import eventually
from tests.server.fakes import VERSION, frames_of
from tracks.errors import PacerError

CONFIG = shipped_config("video")


def test_a_local_file_is_pre_labelled_at_the_rate_of_its_task(alone, start, clip):
    server = start(alone)
    clip("a b.mp4")
    assert server.call("/setup", {"project": "1.1", "schema": CONFIG}).json() == {"model_version": VERSION}
    for data, frames in [({"fps": 30}, 30), ({"fps": "10"}, 10), ({"fps": 0.2}, 5), ({}, 24), ({"fps": 30}, 30)]:
        (prediction,) = server.predict("a%20b.mp4", **data)["results"]
        assert frames_of(prediction) == frames
    assert len(server.fake.started) == 4


def test_a_replaced_file_is_pre_labelled_again(alone, start, clip):
    server = start(alone)
    for fps in (30, 10):
        clip(fps=fps)
        server.predict("clip.mp4")
    assert len(server.fake.finished) == 2


def test_a_slow_video_gets_a_reply_at_once_and_its_prediction_when_asked_again(alone, start, clip):
    server = start(alone, open_wait=0.2)
    clip("slow.mp4")
    assert server.predict("slow.mp4") == {"results": []}
    server.fake.release.set()
    assert eventually(lambda: server.predict("slow.mp4")["results"])
    assert server.fake.started == ["slow.mp4"]


def test_a_batch_keeps_each_answer_in_its_place(alone, start, clip):
    server = start(alone)
    clip()
    reply = server.predict("clip.mp4", "missing.mp4", "clip.mp4")
    assert [bool(result) for result in reply["results"]] == [True, False, True]
    assert reply["results"][1] == [] and "task 2: 'missing.mp4' is no file" in reply["errors"][0]


def test_an_opened_task_pauses_the_others(alone, start, clip):
    server = start(alone, open_wait=0)
    clip("slow.mp4"), clip("next.mp4"), clip("opened.mp4")
    server.predict("slow.mp4", "next.mp4")
    eventually(lambda: server.fake.started)
    assert eventually(lambda: server.predict("opened.mp4", first_id=9)["results"])
    assert server.fake.finished == ["opened.mp4"]
    server.fake.release.set()
    eventually(lambda: len(server.fake.finished) == 3)
    assert server.fake.started == ["slow.mp4", "opened.mp4", "next.mp4"]


def test_long_videos_opened_earlier_make_room(alone, start, clip):
    server = start(alone, open_wait=0.3)
    clip("slow.mp4"), clip("opened.mp4")
    for task in range(5):
        server.predict("slow.mp4", first_id=task)
    assert eventually(lambda: server.predict("opened.mp4", first_id=9)["results"])
    server.fake.release.set()
    eventually(lambda: server.fake.finished.count("slow.mp4") == 5)


def test_waiting_requests_leave_room_for_health(alone, start, clip):
    server = start(alone, open_wait=50)
    clip("slow.mp4")
    with ThreadPoolExecutor(40) as pool:
        asked = [pool.submit(server.predict, "slow.mp4", first_id=task) for task in range(40)]
        eventually(lambda: sum(request.done() for request in asked) == 40 - MOST_WAITING)
        assert server.call("/health").json()["status"] == "UP"
        assert not server.fake.finished
        server.fake.release.set()
    assert sum(bool(request.result()["results"]) for request in asked) == MOST_WAITING


def test_a_label_studio_with_no_free_worker_still_gets_its_reply(alone, start, clip, monkeypatch):
    monkeypatch.setattr(delivery, "HASTY_SECONDS", 0.1)
    clip()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = start(alone, label_studio_url=f"http://127.0.0.1:{silent.getsockname()[1]}", api_key="secret")
        assert server.predict("clip.mp4", fps=30)["results"]


@pytest.mark.parametrize("context", [{"result": []}, {}, "text"])
def test_an_interactive_call_without_regions_starts_nothing(alone, start, clip, context):
    server = start(alone)
    clip()
    assert server.predict("clip.mp4", context=context) == {"results": []}
    assert not server.fake.started


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (CONFIG.replace("Person", "Quokka"), "none of the labels Quokka matches"),
        (CONFIG.replace("<VideoRectangle", '<VideoRectangle model_skip="true"'), "model_skip"),
        ('<View><Video name="v" value="$video"/></View>', "no VideoRectangle"),
        ("<View></View>", "neither a Video"),
        ("<View", "cannot be read"),
    ],
    ids=range(5),
)
def test_a_config_that_cannot_work_is_named_and_nothing_is_stored(alone, start, clip, config, cause):
    server = start(alone)
    clip()
    assert server.call("/setup", {"project": "1.1", "schema": config}).ok
    reply = server.predict("clip.mp4", config=config)
    assert reply["results"] == [] and cause in reply["errors"][0]


def test_recorded_requests_are_answered(alone, start, shared):
    server = start(alone)
    for path in sorted((shared / "label-studio/wire").glob("*.json")):
        recorded = json.loads(path.read_text())
        expected = 401 if "start_training" in path.name else 200  # The recording lacks its login.
        assert server.call(recorded["path"], recorded["body"]).status_code == expected, path.name


@pytest.mark.parametrize(
    "body",
    [[], {}, {"tasks": 3}, {"tasks": [3], "label_config": ""}, {"tasks": [{"id": 2**70, "data": {}}]}, {"tasks": []}],
)
def test_a_malformed_request_is_refused_with_its_cause(alone, start, body):
    response = start(alone).call("/predict", body)
    assert response.status_code == 400 and response.json()["error"]


def test_credentials_guard_everything_but_the_webhook(alone, start):
    server = start(alone, basic_auth=("user", "secret"))
    for path, body in [("/health", None), ("/status", None), ("/setup", {}), ("/predict", {})]:
        assert [server.call(path, body, auth=auth).status_code for auth in (None, ("user", "x"))] == [401, 401]
    assert server.call("/health").ok
    assert server.call("/webhook", {"action": "TASKS_CREATED", "project": {"id": 1}}, auth=None).ok


def test_a_web_page_cannot_use_a_server_without_credentials(alone, start):
    server = start(alone)
    assert server.call("/status", headers={"Host": "page.example"}).status_code == 403
    assert server.call("/predict", {}, headers={"Content-Type": "text/plain"}).status_code == 415


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1"])
def test_only_loopback_works_without_credentials(alone, host):
    with pytest.raises(PacerError, match="BASIC_AUTH_USER"), listening(alone, host, 0):
        pass


def test_setup_is_answered_while_models_load_and_a_failed_load_stops_the_server(alone, monkeypatch):
    answered = threading.Event()

    def load(self):
        answered.wait(60)
        raise PacerError("no weights")

    def setup():
        try:
            return requests.post(f"http://127.0.0.1:{port}/setup", json={"schema": CONFIG}, timeout=60).json()
        except requests.ConnectionError:
            return None

    monkeypatch.setattr(ModelRegistry, "load", load)
    monkeypatch.setattr(Prelabeller, "version", lambda self, roles, learnt: VERSION)
    port = free_port()
    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(serve, alone, "127.0.0.1", port)
        assert eventually(setup) == {"model_version": VERSION}
        answered.set()
        with pytest.raises(PacerError, match="no weights"):
            serving.result()
    eventually(lambda: setup() is None)


def test_the_home_folder_may_be_deleted_while_the_server_runs(alone, start, clip):
    server = start(alone)
    clip()
    assert server.predict("clip.mp4")["results"]
    alone.home.rename(alone.home.with_name("gone"))  # At once, as the server is still writing there.
    assert server.predict("clip.mp4")["results"]
