from dataclasses import replace

import pytest

from ml_backend.prelabel import watcher
from ml_backend.prelabel.backlog import prelabel_project
from ml_backend.studio import session
from tests.command import eventually
from tests.faults.proxy import Proxy
from tests.server.conftest import alone, beside, clip, project, start  # noqa: F401
from tests.server.fakes import FakePrelabeller


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(session, "RETRIES", session.RetryParams(backoff=(0.05,) * 5))
    monkeypatch.setattr(watcher, "RETRY_SECONDS", 0.4)


@pytest.fixture
def proxy(studio):
    proxy = Proxy(studio.url)
    yield proxy
    proxy.down()


@pytest.fixture
def proxied(beside, proxy):  # noqa: F811
    """Settings for the real Label Studio behind the proxy."""
    return replace(beside, label_studio_url=proxy.url)


@pytest.fixture(params=["serve", "prelabel"])
def prelabel(request, start):  # noqa: F811
    """Pre-labels a project by either way, and gives the failures. `meanwhile` is called in the first slow video."""

    def run(settings, number, meanwhile=None):
        server = start(settings) if request.param == "serve" else None
        fake = server.fake if server else FakePrelabeller()
        fake.meanwhile = meanwhile
        if not server:
            return prelabel_project(settings, number, lambda *_: None, fake).failures
        server.connect(number)
        eventually(lambda: not fake.meanwhile)
        return {int(task): cause for task, cause in server.wait_until_idle(number)["failures"].items()}

    return run
