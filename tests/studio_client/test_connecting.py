"""What connecting sets up in a real Label Studio: the login, the webhook, and storages for local files."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests
import yaml

from exporters.label_studio.results import media_address
from ml_backend.learning.training.background import Trainer
from ml_backend.setup import doctor
from ml_backend.setup.projects import connect, host_name_fault
from ml_backend.studio.backend import backend_login
from ml_backend.studio.client import Studio
from tests.command import eventually


@pytest.fixture
def trainings(monkeypatch):
    """The projects for which one was started."""
    started = []
    monkeypatch.setattr(Trainer, "asked", lambda _, project: started.append(project))
    return started


def start_training(studio, project):
    (backend,) = studio.api("GET", f"/api/ml?project={project}")
    studio.api("POST", f"/api/ml/{backend['id']}/train")


@pytest.mark.parametrize("login", [None, ("user", "secret")])
def test_only_label_studio_starts_a_training(studio, beside, start, project, trainings, login):
    server = start(beside, basic_auth=login)
    server.connect(project)
    request = {"action": "START_TRAINING", "project": {"id": project}}
    for wrong in (None, ("user", "guess"), backend_login(beside, project + 1)):
        assert server.call("/webhook", request, auth=wrong).status_code == 401
    assert trainings == []
    start_training(studio, project)
    assert trainings == [project]


def test_a_server_without_a_token_starts_no_training(alone, start, trainings):
    response = start(alone).call("/webhook", {"action": "START_TRAINING", "project": {"id": 1}}, auth=("", ""))
    assert "LABEL_STUDIO_API_KEY" in response.json()["error"] and trainings == []


@pytest.mark.parametrize("earlier", ["none", "another token's", "a person's"])
def test_a_backend_connected_by_hand_gets_its_login(studio, beside, start, project, trainings, earlier):
    server, fields = start(beside), {}
    if earlier != "none":
        user = "mine" if earlier == "a person's" else backend_login(replace(beside, api_key="old"), project)[0]
        fields = {"auth_method": "BASIC_AUTH", "basic_auth_user": user, "basic_auth_pass": "old"}
    studio.api("POST", "/api/ml", json={"project": project, "url": server.url, "title": "Mine", **fields})
    eventually(lambda: server.state(project)["checked"])
    start_training(studio, project)
    assert trainings == ([] if earlier == "a person's" else [project])


@pytest.fixture
def backend(mock_server):
    """The address of one that only passes Label Studio's checks."""
    return mock_server(lambda _: (200, {}, b'{"model_version": "pacer-1"}')).url


def webhook_is_accepted(studio, project, url):
    """It is inactive, so that nothing is ever sent."""
    hook = {"project": project, "url": f"{url}/webhook", "is_active": False}
    headers = {"Authorization": f"Token {studio.token}"}
    return requests.post(f"{studio.url}/api/webhooks/", json=hook, headers=headers, timeout=120).ok


def test_label_studio_accepts_a_webhook_to_pacer_in_docker(studio, project):
    service = yaml.safe_load((Path(__file__).parents[2] / "docker/compose.yaml").read_text())["services"]["pacer"]
    url = service["environment"]["PACER_URL"]
    assert urlsplit(url).hostname in service["networks"]["default"]["aliases"]
    assert webhook_is_accepted(studio, project, url)


def test_the_host_names_that_are_blamed_are_those_that_label_studio_refuses(studio, project):
    for host in ("pacer", "pacer.", "my_pacer.internal", "my-pacer.internal", "localhost", "127.0.0.1", "[::1]"):
        url = f"http://{host}:9090"
        assert webhook_is_accepted(studio, project, url) == (host_name_fault(url) is None), host


def test_a_host_name_without_a_dot_is_blamed_for_the_missing_webhook(beside, project, backend):
    client, url = Studio(beside), backend.replace("127.0.0.1", "2130706433")  # The same address, as one number.
    (note,) = connect(beside, client, project, url)
    assert "name with a dot" in note and "SSRF" not in note
    findings = doctor._connection(client, client.project(project), client.backends(project)[0], url)
    assert any("name with a dot" in finding.text for finding in findings)


class LocalProject:
    """Tasks with the addresses that `pacer track` writes."""

    def __init__(self, studio, settings, project, backend):
        self.studio, self.settings, self.id, self.backend = studio, settings, project, backend
        self.client = Studio(settings)

    def add(self, path, **data):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"video")
        address = media_address(path, self.settings.local_files_root)
        self.client.import_tasks(self.id, [{"data": {"video": address, **data}}])
        return address

    def connect(self, **changes):
        return "\n".join(connect(replace(self.settings, **changes), self.client, self.id, self.backend))

    def faults(self):
        findings = doctor._tasks(self.settings, self.client, self.client.project(self.id))
        return "\n".join(finding.text for finding in findings if finding.level == "fault")

    def storages(self):
        return sorted(
            Path(one["path"]) for one in self.studio.api("GET", f"/api/storages/localfiles?project={self.id}")
        )


@pytest.fixture
def local(studio, beside, project, backend):
    return LocalProject(studio, replace(beside, local_files_root=studio.media.resolve()), project, backend)


@pytest.fixture
def folder(studio, project, tmp_path):
    return studio.media.resolve() / f"{tmp_path.name} {project}"


def test_connecting_serves_the_tasks_folders_and_no_more(studio, local, folder):
    (folder / "private").mkdir(parents=True)
    (folder / "private/a.mp4").touch()
    private = media_address(folder / "private/a.mp4", studio.media.resolve())
    addresses = [local.add(folder / name, note=private) for name in ("é/deep/a.mp4", "é/b+c.mp4", "other/a.mp4")]
    assert "run `pacer connect" in local.faults()
    assert "set LOCAL_FILES_DOCUMENT_ROOT" in local.connect(local_files_root=None)

    assert "Added a Local Storage" in local.connect()

    def get(address):
        return requests.get(studio.url + address, headers={"Authorization": f"Token {studio.token}"}, timeout=120)

    assert [get(address).content for address in addresses] == [b"video"] * 3
    assert get(private).status_code == 404
    assert (local.faults(), local.connect()) == ("", "")
    assert local.storages() == [folder / "other", folder / "é"]


def test_files_that_cannot_be_served_are_named_and_get_no_storage(local, folder, tmp_path):
    local.add(folder.with_suffix(".mp4"))
    local.add(folder / "emptied/a.mp4")
    (folder / "emptied/a.mp4").unlink()
    local.add(tmp_path / "outside.mp4")
    (folder / "link").symlink_to(tmp_path)
    ways_out = [f"{folder.name}/link/outside.mp4", f"{folder.name}/emptied/../a.mp4"]
    local.client.import_tasks(local.id, [{"data": {"video": f"/data/local-files/?d={way}"}} for way in ways_out])

    notes, faults = local.connect(), local.faults()

    assert local.storages() == []
    assert all(cause in notes for cause in ("ROOT itself", "no such file", "lies outside"))
    assert all(cause in faults for cause in ("ROOT itself", "is missing", "lies outside", "a path on the disk"))


def test_the_server_serves_the_folders_of_tasks_imported_after_connecting(local, folder, start):
    start(local.settings).connect(local.id)
    local.add(folder / "first/a.mp4")
    eventually(lambda: local.storages() == [folder / "first"])
    # Label Studio may give the deleted task's id to the next.
    local.client.delete_tasks(local.id, [next(local.client.tasks(local.id))["id"]])
    local.add(folder / "second/a.mp4")
    eventually(lambda: local.storages() == [folder / "first", folder / "second"])
    assert local.faults() == ""


def test_the_editor_plays_a_local_video_once_connected(local, folder, clip, editor):
    local.add(folder / "a.mp4", fps=30)
    (folder / "a.mp4").write_bytes(clip().read_bytes())
    local.connect()
    editor.open(local.id, next(local.client.tasks(local.id))["id"])
    assert editor.page.evaluate("document.querySelector('video').duration") == pytest.approx(1, abs=0.01)
