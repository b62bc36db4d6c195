"""A limit on the size of files stands in for a full disk: the system then refuses writes in the same way."""

import resource
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from ml_backend.identity.store import PeopleStore, ProjectState
from ml_backend.models.store import Kind, ModelStore, Trial
from ml_backend.prelabel import reports
from ml_backend.prelabel.backlog import prelabel_project
from ml_backend.runtime.cache import Cache
from ml_backend.runtime.state import StateStore
from ml_backend.wiring import examine
from tests.assist.pressing import Desk, key
from tests.command import PACER, eventually, pacer
from tests.faults.small_model import SmallModel
from tests.formats import samples
from tests.server.fakes import FakePrelabeller
from tests.server.work import counts
from tracks.errors import DiskFullError

pytestmark = pytest.mark.slow

FULL = "the disk is full: make room for"


@contextmanager
def full_disk(room=100):
    """No file of this process can be written beyond its first `room` bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.stat().st_size}


def cached(settings, number):
    with Cache(settings).writing("array") as file:
        np.save(file, np.full(10_000, number))


STORES = {
    "cache": (cached, lambda settings: np.load(Cache(settings).find("array"))[0]),
    "ledger": (
        lambda settings, number: StateStore(settings).add_project(number),
        lambda s: max(StateStore(s).projects()),
    ),
    "people": (
        lambda settings, number: PeopleStore.of(settings, 1, "").save(ProjectState(review=number)),
        lambda settings: PeopleStore.of(settings, 1, "").state().review,
    ),
    "shelf": (
        lambda settings, _: ModelStore(settings, "a").offer(Kind.SCENE, bytes(999), Trial("F1", "", 0, 1, True), ""),
        lambda settings: int(ModelStore(settings, "a").live().scene.name[-1]),
    ),
}


@pytest.mark.parametrize(("write", "read"), STORES.values(), ids=STORES)
def test_a_store_names_the_full_disk_keeps_what_it_had_and_recovers(alone, write, read):
    write(alone, 1)
    before = files(alone.home)
    with pytest.raises(DiskFullError, match=f"^{FULL} {alone.home}"), full_disk():
        write(alone, 2)
    assert read(alone) == 1 and files(alone.home) == before
    write(alone, 2)
    assert read(alone) == 2


def test_a_model_needs_room_to_be_converted_but_not_to_be_compiled(tmp_path):
    model = SmallModel(tmp_path / "model")
    with pytest.raises(DiskFullError), full_disk(10_000):
        model.run()
    sound = model.run()
    shutil.rmtree(model.folder / "compiled")
    with full_disk(10_000):
        assert model.run() == sound
    assert model.run() == sound


def test_an_export_leaves_the_earlier_one_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["export", "mot", "tasks.json", "-o", "out", "--size", "640x480"]
    samples.save(samples.task(samples.still("a")))
    pacer({}, *words)
    samples.save(samples.task(samples.still("a", 1, 50)))
    before = files(tmp_path)
    with full_disk(300):
        done = subprocess.run([*PACER, *words], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (1, f"pacer: {FULL} {tmp_path / 'out'}\n")
    assert files(tmp_path) == before and not list(tmp_path.glob(".*"))
    pacer({}, *words)
    assert len(samples.rows()) == 50


def test_the_command_stops_with_the_cause_and_goes_on_later(studio, beside, project, clip):
    studio.upload(project, clip()), studio.upload(project, clip())
    StateStore(beside).projects()
    with pytest.raises(DiskFullError), full_disk():
        prelabel_project(beside, project, lambda *_: None, FakePrelabeller())
    assert prelabel_project(beside, project, lambda *_: None, FakePrelabeller()).done == 2
    assert counts(studio, project) == [1, 1]


def test_the_server_tells_the_cause_and_recovers_by_itself(studio, beside, start, project, clip, monkeypatch):
    monkeypatch.setattr(reports, "PARAMS", replace(reports.PARAMS, full_disk_seconds=(0,)))
    monkeypatch.setattr(reports, "PARAMS", replace(reports.PARAMS, retry_seconds=()))
    task = studio.upload(project, clip(), fps=30)
    server = start(beside)
    desk = Desk(server.url, "", frames=30, project=project)
    (desk.task,) = studio.tasks(project)
    desk.draw("a", key(1, (30, 30, 30, 40)), key(20, (30, 30, 30, 40), False))
    with full_disk():
        server.connect(project)
        assert eventually(lambda: server.state(project)["failures"])[str(task)].startswith(FULL)
        assert studio.api("GET", f"/api/tasks/{task}")["predictions"] == []
        assert FULL in desk.press("a") and not desk.answer
    eventually(lambda: counts(studio, project) == [1])
    assert desk.press("a").startswith("Tracked")
    state = server.wait_until_idle(project)
    assert not state["failures"] and not state["problem"]


def test_the_cache_leaves_room_on_a_small_disk_and_doctor_warns(alone, monkeypatch):
    cache = Cache(replace(alone, cache_bytes=10**9))

    def used():
        return sum(map(len, files(cache.folder).values()))

    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10_000 - used()))
    for number in range(20):
        with cache.writing(str(number)) as file:
            file.write(bytes(1000))
    assert used() <= 5000 and cache.find("19")
    assert "only 0 MB free" in next(examine(alone, None)).text
