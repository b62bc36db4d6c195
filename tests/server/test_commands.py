"""`pacer create`, `connect` and `prelabel` against a real Label Studio."""

import re
import socket

import pytest
from PIL import Image
from typer.testing import CliRunner

from label_configs.editing import choose_config
from label_configs.layouts.meta import recorded_name
from label_configs.roles import read_roles, shipped_config
from ml_backend import wiring
from ml_backend.cli import app
from ml_backend.setup.processes import free_port
from ml_backend.setup.projects import connection_fault
from ml_backend.studio.session import StudioError
from tests.clips import numbered_clip
from tests.command import eventually
from tests.server.fakes import FakePrelabeller, frames_of
from tracks.errors import PacerError


@pytest.fixture
def pacer(studio, beside, monkeypatch):
    """Runs a command with a fake pre-labeller. By default no backend is at PACER_URL."""
    monkeypatch.setattr(wiring, "make_prelabeller", lambda settings: run.fake)
    reserved = socket.socket()  # A port that is merely free may go to a server that the test starts.
    reserved.bind(("127.0.0.1", 0))
    address = f"127.0.0.1:{reserved.getsockname()[1]}"
    environment = studio.environment | {"PACER_HOME": str(beside.home), "PACER_URL": address}

    def run(*words):
        return CliRunner().invoke(app, list(map(str, words)), env=environment, catch_exceptions=False).output

    run.fake = FakePrelabeller()
    with reserved:
        yield run


def created(output):
    return int(re.search(r"Project (\d+)", output)[1])


def stream(studio, project):
    return studio.api("GET", f"/api/projects/{project}/next/")["predictions"]


def test_create_leaves_the_work_to_a_running_server(studio, beside, start, pacer, clip, tmp_path):
    server = start(beside)
    avi = numbered_clip(tmp_path / "old film.avi", 10, fps=10, codec="mpeg4")
    original = avi.read_bytes()
    output = pacer("create", "Two rates", clip(), avi, "--labels", "Person, Quokka", "--backend", server.url)
    tasks = studio.tasks(created(output))
    assert [(task["data"]["fps"], *map(frames_of, task["predictions"])) for task in tasks] == [(30, 30), (10, 10)]
    assert [recorded_name(task["meta"]) for task in tasks] == ["clip", "old film"]
    assert "100%" in output and "labels Quokka" in output and "Tasks pre-labelled: 2" in output
    assert not pacer.fake.started and avi.read_bytes() == original


def test_create_without_a_server_pre_labels_and_a_later_one_takes_over(studio, beside, start, pacer, clip):
    output = pacer("create", "Alone", clip())
    project = created(output)
    assert f"pacer connect {project}" in output and len(stream(studio, project)) == 1
    assert "No task needs pre-labels" in pacer("prelabel", project)

    server = start(beside)
    studio.api("POST", "/api/ml/", json={"project": project, "url": server.url, "title": "Mine"})
    eventually(lambda: studio.api("GET", f"/api/projects/{project}")["model_version"] == "Mine")
    server.wait_until_idle(project)
    assert len(stream(studio, project)) == 1 and not server.fake.started


def test_create_connects_a_server_that_came_up_while_it_worked(studio, beside, start, pacer, clip):
    port = free_port()
    pacer.fake.meanwhile = lambda: start(beside, port)
    output = pacer("create", "Late server", clip("slow.mp4"), "--backend", f"127.0.0.1:{port}")
    assert "pacer connect" not in output and studio.api("GET", f"/api/ml?project={created(output)}")
    assert len(stream(studio, created(output))) == 1


def test_create_takes_images(studio, pacer, tmp_path):
    Image.new("RGB", (64, 48)).save(tmp_path / "photo.JPG")
    (task,) = studio.tasks(created(pacer("create", "Photos", tmp_path / "photo.JPG")))
    assert list(task["data"]) == ["image"] and task["predictions"][0]["result"][0]["type"] == "rectanglelabels"


@pytest.mark.parametrize(("name", "cause"), [("gone.mp4", "not a file"), ("bad.mp4", "video"), ("a.png", "suit")])
def test_create_with_a_bad_file_leaves_no_project(studio, pacer, clip, tmp_path, name, cause):
    (tmp_path / "bad.mp4").write_text("no video"), (tmp_path / "a.png").touch()
    with pytest.raises(PacerError, match=f"{name}.*{cause}"):
        pacer("create", "Never made", clip(), tmp_path / name)
    assert not studio.api("GET", "/api/projects", params={"title": "Never made"})["results"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_file_takes_labels_as_text(tmp_path, encoding):
    (tmp_path / "mine.xml").write_text(shipped_config("video").replace('"label"', '"größe"'), encoding=encoding)
    roles = read_roles(choose_config(str(tmp_path / "mine.xml"), ['<A & "B">', "Car", "Car"], []))
    assert (roles.labels_tag, [label.text for label in roles.labels]) == ("größe", ['<A & "B">', "Car"])


def test_prelabel_reports_a_broken_video_and_does_the_rest(studio, pacer, project, clip, tmp_path):
    (tmp_path / "empty.mp4").write_text("no video")
    studio.upload(project, tmp_path / "empty.mp4"), studio.upload(project, clip())
    with pytest.raises(PacerError, match="1 of 2 tasks failed"):
        pacer("prelabel", project)
    assert [len(task["predictions"]) for task in studio.tasks(project)] == [0, 1]


def test_connect_turns_on_what_pre_labels_need_and_can_be_repeated(studio, beside, start, pacer, project, clip):
    server, task = start(beside), studio.upload(project, clip())
    studio.api("POST", "/api/predictions", json={"task": task, "result": [], "model_version": "old"})
    studio.api("PATCH", f"/api/projects/{project}", json={"model_version": "old", "show_collab_predictions": False})
    studio.api("POST", "/api/ml/", json={"project": project, "url": server.url, "title": "Mine"})
    output = pacer("connect", project, "--backend", server.url)
    assert "not those of 'old'" in output and "Turned on" in output
    assert pacer("connect", project, "--backend", server.url).count("\n") == 1
    assert [backend["is_interactive"] for backend in studio.api("GET", f"/api/ml?project={project}")] == [True]
    assert [frames_of(each) for each in stream(studio, project)] == [24]


def test_connect_names_what_is_wrong(studio, beside, alone, start, pacer, project):
    with pytest.raises(PacerError, match="start `pacer serve`"):
        pacer("connect", project)
    with pytest.raises(PacerError, match="has no project 999999"):
        pacer("connect", 999999)
    with pytest.raises(PacerError, match="BASIC_AUTH_USER"):
        pacer("connect", project, "--backend", start(alone, basic_auth=("user", "secret")).url)
    assert "ML_BLOCK_LOCAL_IP=false" in str(connection_fault(StudioError("", 403), "http://127.0.0.1:1"))

    other = studio.api("POST", "/api/ml/", json={"project": project, "url": start(alone).url, "title": "YOLO"})
    with pytest.raises(PacerError, match=r"'YOLO'.*in the way"):
        pacer("connect", project)
    studio.api("DELETE", f"/api/ml/{other['id']}")
    config = shipped_config("video").replace("Person", "Quokka")
    studio.api("PATCH", f"/api/projects/{project}", json={"label_config": config})
    assert "Quokka" in pacer("connect", project, "--backend", start(beside).url)
