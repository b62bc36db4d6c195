"""Whatever happens to the cache, the results stay the same."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace

import pytest

from ml_backend.identity.store import PeopleStore, ProjectState
from ml_backend.prelabel.backlog import prelabel_project
from ml_backend.runtime.cache import Cache
from tests.assist.pressing import Desk, key
from tests.faults.small_model import SmallModel
from tests.server.fakes import FakePrelabeller, frames_of
from tests.server.work import counts
from tracks.errors import PacerError

pytestmark = pytest.mark.slow


def overwrite(path):
    """Its size and its header stay."""
    content = path.read_bytes()
    middle = len(content) // 2
    path.chmod(0o600)
    path.write_bytes(content[:middle] + bytes(byte ^ 1 for byte in content[middle:][:64]) + content[middle + 64 :])


def shorten(path):
    path.chmod(0o600)
    os.truncate(path, path.stat().st_size // 2)


def remove_the_cache(path):
    """At once, as the server may be writing there."""
    path.parents[1].rename(tempfile.mkdtemp(dir=path.parents[2]))


DAMAGES = pytest.mark.parametrize("damage", [overwrite, shorten])


@DAMAGES
def test_damaged_media_predictions_and_ledger_are_made_again(studio, beside, project, clip, damage):
    video, fake = clip(), FakePrelabeller()
    studio.upload(project, video, fps=30)
    prelabel_project(beside, project, lambda *_: None, fake)
    (first,) = studio.tasks(project)[0]["predictions"]
    studio.api("DELETE", f"/api/predictions/{first['id']}/")
    (download,), (kept,) = (Cache(beside).folder.glob(pattern) for pattern in ("*.mp4", "*.json"))
    for path in (download, kept, *beside.home.glob("ledger-*/*/*.sqlite3")):
        damage(path)
    assert not prelabel_project(beside, project, lambda *_: None, fake).failures
    assert [each["result"] for each in studio.tasks(project)[0]["predictions"]] == [first["result"]]
    assert download.read_bytes() == video.read_bytes() and len(fake.finished) == 2


def test_a_server_starts_on_a_ledger_of_garbage(studio, beside, start, project, clip):
    start(beside).stop()
    (ledger,) = beside.home.glob("ledger-*/*/*.sqlite3")
    ledger.write_bytes(b"garbage" * 1000)
    task, server = studio.upload(project, clip()), start(beside)
    server.connect(project)
    assert list(map(frames_of, studio.api("GET", f"/api/tasks/{task}")["predictions"])) == [30]
    server.wait_until_idle(project)
    assert counts(studio, project) == [1]


def test_damaged_people_are_named_and_never_thrown_away(alone):
    store = PeopleStore.of(alone, 1, "")
    store.save(ProjectState(review=1))
    shorten(store.path)
    left = store.path.read_bytes()
    with pytest.raises(PacerError, match=f"{store.path.name} is damaged"):
        store.state()
    assert store.path.read_bytes() == left


@pytest.mark.parametrize("damage", [overwrite, shorten, remove_the_cache])
def test_a_press_gives_the_same_track_after_its_analysis_is_damaged(alone, start, clip, damage):
    server, tracks = start(alone), []
    for video in [clip().name] * 2:
        desk = Desk(server.url, video, frames=30)
        desk.draw("a", key(1, (30, 30, 30, 40)), key(30, (40, 30, 30, 40), False))
        assert desk.press("a").startswith("Tracked")
        tracks.append(desk.sequence("a"))
        (chunk,) = Cache(alone).folder.glob("*.npy")
        assert Cache(alone).find(chunk.name)
        damage(chunk)
    assert tracks[0] == tracks[1]


@DAMAGES
def test_a_damaged_model_is_converted_or_compiled_again(tmp_path, damage):
    model = SmallModel(tmp_path / "model")
    assert (sound := model.run()) == model.run() and model.builds == 1
    for builds, part in enumerate(["compiled/*/*.blob", "model.bin", "model.xml", "about.json"], 1):
        (path,) = model.folder.glob(part)
        damage(path)
        assert model.run() == sound and model.builds == builds, part


def test_the_cache_spares_what_another_process_uses(alone):
    cache = Cache(replace(alone, cache_bytes=25))

    def write(*names):
        for name in names:
            with cache.writing(name) as file:
                file.write(bytes(10))

    write("busy")
    busy = str(cache.find("busy"))
    script = f"import pathlib, ml_backend.runtime.cache as c\nwith c.in_use(pathlib.Path({busy!r})): input('.')"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.read(1)
        write("a", "b", "c")
        assert {path.name for path in cache.folder.iterdir()} == {"busy", "c"}
        other.kill()
    write("d")
    assert {path.name for path in cache.folder.iterdir()} == {"c", "d"}


def test_the_cache_keeps_its_cap_without_reading_the_folder_for_each_file(alone, monkeypatch):
    scans, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: scans.append(1) or scandir(folder))
    for number in range(1000):
        with Cache(replace(alone, cache_bytes=5000)).writing(str(number)) as file:
            file.write(bytes(10))
    assert len(scans) <= 100 and 480 <= len(os.listdir(Cache(alone).folder)) <= 500  # noqa: PTH208
