import re
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import requests

from ml_backend.setup.local_studio import local_studio, read_login
from ml_backend.setup.processes import free_port
from tests.clips import numbered_clip
from tests.command import PACER, eventually, only, pacer
from tests.studio import Studio
from tracks.errors import PacerError

pytestmark = pytest.mark.slow


@contextmanager
def demo(settings, log, *arguments):
    with log.open("w") as output:
        command = [*PACER, "demo", *map(str, arguments)]
        process = psutil.Popen(command, env=only(settings), stdout=output, stderr=output)
    try:
        yield process
    finally:
        if process.poll() is None:
            process.terminate()
            process.wait(30)


def invitation(process, log):
    """Label Studio's address, the project, the email and the password."""
    pattern = r"Address +(\S+)/projects/(\d+)/data\s+Email +(\S+)\s+Password +(\S+)"
    found = eventually(lambda: re.search(pattern, log.read_text()) or process.poll() is not None)
    assert process.poll() is None, log.read_text()
    return found.groups()


def stop(process, signal_number):
    """The signal goes to the demo alone, which has to stop the others."""
    children = process.children(recursive=True)
    process.send_signal(signal_number)
    assert process.wait(30) == 0
    assert children
    assert not [child for child in children if child.is_running()]


def test_the_demo_runs_stops_and_keeps_the_work(own_home, empty_studio_data, tmp_path):
    folder, log = Path(own_home["PACER_HOME"], "demo"), tmp_path / "log"
    shutil.copytree(empty_studio_data, folder)
    ports = free_port(), free_port()
    options = ("--port", ports[0], "--backend-port", ports[1])
    # Settings for a team's own Label Studio must not reach the demo's.
    settings = own_home | {"LABEL_STUDIO_API_KEY": "another", "LABEL_STUDIO_DJANGO_DB": "default"}

    with demo(settings, log, *options) as process:
        url, project, email, password = invitation(process, log)
        studio = Studio(url, email, password, read_login(folder).token, tmp_path)
        (task,) = studio.tasks(project)
        (prediction,) = task["predictions"]
        tracks = [result for result in prediction["result"] if result["type"] == "videorectangle"]
        assert sum(track["value"]["sequence"][-1]["frame"] == 180 for track in tracks) >= 3
        studio.api("POST", f"/api/tasks/{task['id']}/annotations", json={"result": prediction["result"]})

        steps = "\n".join(re.findall(r"(?m)^  ((?:\.|pacer) .*)$", log.read_text()))
        subprocess.run(["sh", "-ec", steps], cwd=tmp_path, env=only({}), check=True)
        assert (tmp_path / "mot/street/gt/gt.txt").stat().st_size

        assert "already running" in pacer(settings, "demo", status=1)
        assert folder.stat().st_mode & 0o077 == 0
        assert studio.token not in log.read_text()
        servers = process.children()
        assert not any(password in " ".join(server.cmdline()) for server in servers)
        listening = {link.laddr for server in servers for link in server.net_connections() if link.status == "LISTEN"}
        assert listening == {("127.0.0.1", port) for port in ports}
        assert requests.get(f"{url}/health", headers={"Host": "elsewhere.test"}, timeout=30).status_code == 400
        stop(process, signal.SIGINT)

    with (
        socket.create_server(("127.0.0.1", ports[0])),
        socket.create_server(("127.0.0.1", ports[1])),
        demo(settings, log, (folder / "street.mp4").rename(tmp_path / "moved.mp4"), *options) as process,
    ):
        new_url, *same = invitation(process, log)
        assert new_url != url
        assert same == [project, email, password]
        studio = Studio(new_url, email, password, studio.token, tmp_path)
        (task,) = studio.tasks(project)
        assert (len(task["annotations"]), len(task["predictions"])) == (1, 1)
        assert [backend["state"] for backend in studio.api("GET", f"/api/ml?project={project}")] == ["CO"]
        stop(process, signal.SIGTERM)


@pytest.fixture
def stand_in(tmp_path):
    """Settings with a shell script in Label Studio's place."""

    def settings(script):
        (tmp_path / "label-studio").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "label-studio").chmod(0o755)
        return {"PACER_LABEL_STUDIO": str(tmp_path / "label-studio"), "PACER_HOME": str(tmp_path / "home")}

    return settings


def test_stopping_during_the_start_leaves_nothing(stand_in, own_home, tmp_path):
    clip = numbered_clip(tmp_path / "a.mp4", 3)
    with demo(stand_in("exec sleep 300") | own_home, tmp_path / "log", clip, "--port", 0) as process:
        eventually(process.children)
        stop(process, signal.SIGTERM)


def test_a_label_studio_that_fails_is_quoted(stand_in, monkeypatch, tmp_path):
    monkeypatch.setenv("PACER_LABEL_STUDIO", stand_in("echo the disk is full; exit 3")["PACER_LABEL_STUDIO"])
    with local_studio(tmp_path, free_port()) as local, pytest.raises(PacerError, match=r"status 3.*the disk is full"):
        local.server.wait_until_up()


def test_bad_input_is_named_before_anything_starts(stand_in, tmp_path):
    (tmp_path / "notes.mp4").write_text("no video")
    assert "notes.mp4 cannot be read" in pacer(stand_in(""), "demo", tmp_path / "notes.mp4", status=1)
    assert "gone.mp4" in pacer(stand_in(""), "demo", tmp_path / "gone.mp4", status=1)
    assert "make setup" in pacer(stand_in("") | {"PACER_LABEL_STUDIO": str(tmp_path / "none")}, "demo", status=1)
    assert not (tmp_path / "home").exists()
