from contextlib import ExitStack
from dataclasses import replace

import pytest
import requests

from label_configs.roles import shipped_config
from ml_backend.runtime import executor
from ml_backend.runtime.settings import Settings
from ml_backend.server.serving import listening
from ml_backend.setup.processes import free_port
from ml_backend.setup.projects import connect
from ml_backend.studio.client import Studio
from tests.clips import numbered_clip
from tests.command import eventually
from tests.server.fakes import FakePrelabeller


class Server:
    """The real server in this process, with a fake pre-labeller."""

    def __init__(self, settings, port=0, attach=False):
        self.fake = FakePrelabeller()
        self._stack = ExitStack()
        self.backend = self._stack.enter_context(listening(settings, "127.0.0.1", port, attach, self.fake))
        self.backend.load()
        self.settings = self.backend.settings
        self.url = self.settings.backend_url

    def stop(self):
        self._stack.close()

    def call(self, path, body=None, **options):
        options.setdefault("auth", self.settings.basic_auth)
        return requests.request("GET" if body is None else "POST", self.url + path, json=body, timeout=60, **options)

    def predict(self, *names, config=None, context=None, first_id=1, **data):
        tasks = [
            {"id": number, "data": {"video": name if ":" in name else f"/data/local-files/?d={name}", **data}}
            for number, name in enumerate(names, first_id)
        ]
        body = {"tasks": tasks, "project": "1.1", "label_config": config or shipped_config("video")}
        return self.call("/predict", body | {"params": {"context": context}}).json()

    def connect(self, project):
        return connect(self.settings, Studio(self.settings), project, self.url)

    def state(self, project):
        return self.call(f"/status?project={project}").json()["project"]

    def wait_until_idle(self, project):
        """Its state then."""
        return eventually(
            lambda: (now := self.state(project))["checked"] and not (now["queued"] or now["running"]) and now
        )


@pytest.fixture
def clip(tmp_path):
    """Makes a one-second video under the local files root."""
    (tmp_path / "media").mkdir(exist_ok=True)
    return lambda name="clip.mp4", fps=30: numbered_clip(tmp_path / "media" / name, round(fps), fps=fps)


@pytest.fixture
def alone(tmp_path):
    """Settings with no Label Studio."""
    return Settings(tmp_path / "home", f"http://127.0.0.1:{free_port()}", local_files_root=tmp_path / "media")


@pytest.fixture
def beside(studio, tmp_path):
    """Settings for the real Label Studio."""
    return Settings(tmp_path / "home", studio.url, studio.token)


@pytest.fixture
def start(monkeypatch):
    monkeypatch.setattr(executor, "AT_ONCE", 1)
    servers = []

    def start(settings, port=0, attach=False, **changes):
        servers.append(Server(replace(settings, **changes), port, attach))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def project(studio):
    project = studio.new_project(shipped_config("video"))
    yield project
    studio.api("DELETE", f"/api/projects/{project}/")
