"""Label Studio is down, restarts, or answers with errors."""

import threading
import time
from dataclasses import replace
from email.utils import formatdate

import pytest

from ml_backend.prelabel.backlog import prelabel_project
from ml_backend.studio import session
from ml_backend.studio.client import Studio
from ml_backend.studio.session import StudioUnavailable
from ml_backend.wiring import examine
from tests.command import eventually
from tests.faults.proxy import DROP, HALF
from tests.server.fakes import FakePrelabeller, frames_of
from tests.server.work import DRAWN, counts


def test_every_call_may_fail_and_each_task_gets_one_prediction(studio, proxy, proxied, project, clip, prelabel):
    for _ in range(3):
        studio.upload(project, clip())
    faults = [
        *(proxy.fail("GET /api/tasks/", answer) for answer in (500, 502, 429, DROP, HALF)),
        *(proxy.fail("GET /data/upload", answer) for answer in (500, 429, DROP, HALF)),
        proxy.fail("PATCH /api/tasks/", 429),
        proxy.fail("PATCH /api/tasks/", 500, stored=True),
        proxy.fail("POST /api/predictions", 429),
        proxy.fail("POST /api/predictions", 500),
        proxy.fail("POST /api/predictions", 500, stored=True),
        proxy.fail("POST /api/predictions", DROP, stored=True),
    ]
    assert prelabel(proxied, project) == {}
    assert not any(fault.times for fault in faults)
    tasks = studio.tasks(project)
    assert [(task["data"]["fps"], *map(frames_of, task["predictions"])) for task in tasks] == [(30, 30)] * 3


def test_a_restart_in_mid_video_is_waited_for(studio, proxy, proxied, project, clip, prelabel):
    studio.upload(project, clip("slow.mp4"), fps=30)

    def restart():
        proxy.down()
        proxy.fail("", 502, times=2)
        threading.Timer(1.2, proxy.up).start()

    assert prelabel(proxied, project, restart) == {}
    assert counts(studio, project) == [1]


def test_a_write_that_always_fails_holds_up_no_other_task(studio, proxy, proxied, project, clip, prelabel):
    refused, _ = studio.upload(project, clip()), studio.upload(project, clip())
    proxy.fail(f"PATCH /api/tasks/{refused}/", 500, times=1000)
    assert "answers 500" in prelabel(proxied, project)[refused]
    assert counts(studio, project) == [0, 1]


def test_a_rate_is_not_written_late_under_someones_keyframes(studio, proxy, proxied, project, clip):
    task = studio.upload(project, clip())
    proxy.fail("PATCH", 429, then=lambda: studio.api("POST", f"/api/tasks/{task}/drafts", json={"result": DRAWN}))
    prelabel_project(proxied, project, lambda *_: None, FakePrelabeller())
    (stored,) = studio.tasks(project)
    assert "fps" not in stored["data"] and [draft["result"] for draft in stored["drafts"]] == [DRAWN]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed(proxy, proxied, project, as_date):
    proxy.fail("GET", 429, headers={"Retry-After": formatdate(time.time() + 2.2, usegmt=True) if as_date else "1"})
    assert Studio(proxied).project(project)["id"] == project
    (first, _), (second, _) = proxy.seen
    assert second - first >= 1


def test_a_long_limit_ends_a_command_and_no_more_is_asked(proxy, proxied, project):
    proxy.fail("GET", 429, headers={"Retry-After": "3000"})
    client = Studio(proxied)
    for _ in range(2):
        with pytest.raises(StudioUnavailable, match="429"):
            client.project(project)
    assert len(proxy.seen) == 1


def test_a_long_outage_ends_the_command_and_the_video_is_not_tracked_twice(
    studio, proxy, proxied, project, clip, monkeypatch
):
    monkeypatch.setattr(session, "RETRIES", replace(session.RETRIES, outage=0.2))
    studio.upload(project, clip("slow.mp4"), fps=30)
    fake = FakePrelabeller(meanwhile=proxy.down)
    with pytest.raises(StudioUnavailable, match="does not answer"):
        prelabel_project(proxied, project, lambda *_: None, fake)
    proxy.up()
    assert prelabel_project(proxied, project, lambda *_: None, fake).done == 1
    assert counts(studio, project) == [1] and len(fake.started) == 1


def test_the_server_reports_a_long_outage_and_goes_on_after_it(
    studio, beside, proxy, proxied, start, project, clip, monkeypatch
):
    monkeypatch.setattr(session, "RETRIES", replace(session.RETRIES, outage=0.2))
    studio.upload(project, clip("slow.mp4"), fps=30), studio.upload(project, clip(), fps=30)
    server = start(proxied)
    server.fake.meanwhile = proxy.down
    server.connect(project)
    assert "does not answer" in eventually(lambda: server.call("/status").json()["problem"])
    assert any("the backend reports: Label Studio does not" in each.text for each in examine(beside, project))
    proxy.up()
    eventually(lambda: counts(studio, project) == [1, 1])
    assert not server.wait_until_idle(project)["failures"] and len(server.fake.started) == 2
    assert server.call("/status").json()["problem"] is None
