import shutil
import threading
from dataclasses import replace

import pytest
from flask import Flask, request
from werkzeug.serving import make_server

from label_configs.roles import shipped_config
from ml_backend.runtime.settings import Settings
from ml_backend.server.serving import listening
from ml_backend.setup import doctor
from ml_backend.setup.local_studio import find_program, local_studio
from ml_backend.setup.processes import free_port
from ml_backend.setup.projects import connect
from ml_backend.studio.backend import backend_status
from ml_backend.studio.client import Studio
from ml_backend.wiring import examine
from tests.clips import numbered_clip
from tests.command import eventually, pacer

pytestmark = pytest.mark.slow

CONFIG = shipped_config("video")


@pytest.fixture(scope="module")
def settings(own_home, studio):
    """Of a running backend."""
    with listening(Settings.from_environment(own_home | studio.environment), "127.0.0.1", 0) as backend:
        backend.load()
        yield backend.settings


@pytest.fixture
def connected(settings, studio, tmp_path):
    """Makes a project whose one task the backend has dealt with."""

    def project(config=CONFIG, video=None):
        number = studio.new_project(config)
        studio.upload(number, video or numbered_clip(tmp_path / "a.mp4", 3))
        connect(settings, Studio(settings), number, settings.backend_url)

        def settled():
            state = backend_status(settings, settings.backend_url, number)["project"]
            return state["problem"] or state["failures"] or state["done"]

        eventually(settled)
        return number

    return project


def said(settings, project, level="fault"):
    return [finding.text for finding in examine(settings, project) if finding.level == level]


def test_a_sound_project_has_no_fault(settings, studio, connected):
    project = connected(CONFIG.replace("</Labels>", '<Label value="Unicorn"/></Labels>'))
    (task,) = studio.tasks(project)
    studio.api("POST", f"/api/tasks/{task['id']}/drafts", json={"result": []})

    printed = pacer(studio.environment, "doctor", project)

    assert "fault" not in printed
    assert "1 of 1 tasks have pre-labels" in printed
    assert "gives Unicorn" in printed
    assert "the models run on" in printed
    assert f"nothing was found: {task['id']}" in printed
    assert f"draft, not with pre-labels: {task['id']}" in printed
    assert studio.token not in printed


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (CONFIG.replace("Person", "Unicorn"), "Unicorn"),
        (CONFIG.replace('name="box"', 'name="box" model_skip="true"'), "model_skip"),
        (CONFIG.replace('name="box"', 'name="box" model_path="other.pt"'), "other.pt"),
    ],
    ids=["labels", "skip", "weights"],
)
def test_a_config_that_gets_no_pre_labels_is_named(settings, studio, connected, config, cause):
    (fault,) = said(settings, connected(config))
    assert cause in fault
    unconnected = "\n".join(said(settings, studio.new_project(config)))
    assert all(words in unconnected for words in (cause, "no backend", "no tasks"))


def test_project_settings_are_named_and_connect_mends_them(settings, studio, connected):
    project = connected()
    client = Studio(settings)
    client.update_backend(client.backends(project)[0], is_interactive=False)
    studio.api("PATCH", f"/api/webhooks/{client.webhook(project, settings.backend_url)['id']}/", json={"is_active": 0})
    assert any("no webhook" in note for note in said(settings, project, "note"))
    client.update_project(project, show_collab_predictions=False)
    interactive, unused = said(settings, project)
    assert "interactive mode is off" in interactive
    assert "Use predictions" in unused

    connect(settings, client, project, settings.backend_url)
    assert said(settings, project) == []
    assert client.webhook(project, settings.backend_url)["is_active"]

    client.add_prediction(studio.tasks(project)[0]["id"], {"result": [], "model_version": "older"})
    client.update_project(project, model_version="older")
    (fault,) = said(settings, project)
    assert "'older'" in fault


def test_the_webhook_follows_a_backend_that_moves(settings, studio):
    project, moved = studio.new_project(CONFIG), settings.backend_url.replace("127.0.0.1", "localhost")
    for url in (settings.backend_url, moved):
        connect(settings, Studio(settings), project, url)
    assert [hook["url"] for hook in studio.api("GET", f"/api/webhooks/?project={project}")] == [f"{moved}/webhook"]


def test_a_backend_in_the_way_is_named(settings, studio):
    other = Flask("other")
    other.add_url_rule("/<path>", view_func=lambda path: {"model_version": "1"}, methods=["GET", "POST"])
    with make_server("127.0.0.1", 0, other, threaded=True) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        project = studio.new_project(CONFIG)
        studio.api(
            "POST", "/api/ml", json={"project": project, "url": f"http://127.0.0.1:{server.port}", "title": "SAM"}
        )
        faults = said(settings, project)
        server.shutdown()
    assert any("only the first backend, and that is 'SAM'" in fault for fault in faults)


def test_the_login_goes_only_to_the_operators_own_address(studio, tmp_path):
    other, logins = Flask("other"), []
    other.add_url_rule("/<path>", "any", lambda path: {"model_version": "1"}, methods=["GET", "POST"])
    other.add_url_rule("/status", "status", lambda: (logins.append(request.authorization) or "", 401))
    with make_server("127.0.0.1", 0, other, threaded=True) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        project, url = studio.new_project(CONFIG), f"http://127.0.0.1:{server.port}"
        studio.api("POST", "/api/ml", json={"project": project, "url": url, "title": "Pacer"})
        given = Settings(tmp_path, studio.url, studio.token, basic_auth=("user", "secret"))
        assert any("set PACER_URL" in note for note in said(given, project, "note"))
        assert any("BASIC_AUTH_PASS" in fault for fault in said(replace(given, backend_url=url), project))
        server.shutdown()
    assert [login and login.password for login in logins] == [None, "secret"]


def test_a_failed_task_is_named(settings, connected, tmp_path):
    (tmp_path / "broken.mp4").write_text("no video")
    (fault,) = said(settings, connected(video=tmp_path / "broken.mp4"))
    assert "cannot be read as a video" in fault


def test_a_wrong_token_or_project_is_named(settings):
    (fault,) = said(replace(settings, api_key="wrong"), 1)
    assert "LABEL_STUDIO_API_KEY" in fault
    (fault,) = said(settings, 10**8)
    assert "no project" in fault


def test_with_nothing_running_each_part_is_named(tmp_path):
    nowhere = f"http://127.0.0.1:{free_port()}"
    given = {"LABEL_STUDIO_URL": nowhere, "LABEL_STUDIO_API_KEY": "any", "PACER_URL": nowhere}
    printed = pacer(given | {"PACER_HOME": str(tmp_path), "PACER_DETECTOR": "gone.pt"}, "doctor", status=1)
    studio, backend, weights = printed.splitlines()
    assert "Label Studio does not answer" in studio
    assert "pacer serve" in backend
    assert "gone.pt" in weights


def test_a_label_studio_that_refuses_loopback_is_named(settings, empty_studio_data, tmp_path, monkeypatch):
    (tmp_path / "strict").write_text(f'#!/bin/sh\nML_BLOCK_LOCAL_IP=true exec "{find_program()}" "$@"\n')
    (tmp_path / "strict").chmod(0o755)
    monkeypatch.setenv("PACER_LABEL_STUDIO", str(tmp_path / "strict"))
    with local_studio(shutil.copytree(empty_studio_data, tmp_path / "data"), free_port()) as strict:
        strict.server.wait_until_up()
        given = replace(settings, label_studio_url=strict.server.url, api_key=strict.login.token)
        project = Studio(given).create_project("strict", CONFIG)["id"]
        assert any("ML_BLOCK_LOCAL_IP=false" in fault for fault in said(given, project))


def test_there_is_one_cv2_and_a_second_is_named(monkeypatch):
    assert doctor.packages_distributions()["cv2"] == ["opencv-python-headless"]
    monkeypatch.setattr(doctor, "packages_distributions", lambda: {"cv2": ["opencv-python", "opencv-python-headless"]})
    assert "overwrite each other" in next(examine(None, None)).text
