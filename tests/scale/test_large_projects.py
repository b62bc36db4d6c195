"""Paging, bounded work, and sharing a machine out."""

import json
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from exporters.label_studio.results import task as task_of
from importers.label_studio.choice import Choice
from importers.sources import Hints
from label_configs.roles import read_roles, shipped_config
from ml_backend.exchange import reading
from ml_backend.exchange.exporting import export_tasks
from ml_backend.exchange.writers import Export
from ml_backend.prelabel import backlog
from ml_backend.prelabel.backlog import prelabel_project
from ml_backend.prelabel.cluster import checked_address
from ml_backend.prelabel.node import NodeWorker
from ml_backend.prelabel.pool import Seat, seats, without_secrets
from ml_backend.runtime.settings import Settings
from ml_backend.runtime.state import StateStore
from ml_backend.setup import projects
from ml_backend.setup.processes import free_port
from ml_backend.studio.client import BatchParams, Studio
from ml_backend.wiring import current_names
from tests.clips import numbered_clip
from tests.command import eventually
from tests.server.fakes import FakePrelabeller, frames_of
from tracks.annotation import Annotation
from tracks.errors import PacerError
from tracks.track import Keyframes, Track
from tracks.video import Video

pytestmark = pytest.mark.slow


def test_a_project_is_made_pre_labelled_and_read_past_the_ends_of_batches_and_pages(
    studio, beside, tmp_path, monkeypatch
):
    monkeypatch.setattr(backlog, "PAGE_TASKS", 7)
    lengths, fake = range(2, 23), FakePrelabeller()
    files = [numbered_clip(tmp_path / f"slow{length}.mp4", length) for length in lengths]
    project = projects.create_project(
        beside, "Pages", shipped_config("video"), files, batching=BatchParams(10, upload_files=8)
    )
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(prelabel_project, beside, project, lambda *_: None, fake)
        try:
            eventually(lambda: len(fake.started) == 2 and fake.steps > 100)
            assert len(list(beside.home.glob("cache/files-*/*.mp4"))) <= 5
        finally:
            fake.release.set()
    assert (running.result().done, len(fake.started)) == (21, 21)
    assert [[*map(frames_of, task["predictions"])] for task in studio.tasks(project)] == [[n] for n in lengths]
    export = Export("mot", tmp_path / "mot", Hints(), Choice(predictions=True))
    export_tasks(beside, reading.Origin(reading.PROJECT, str(project)), export, current_names)
    assert (export.folder / "seqmap.txt").read_text().split()[1:] == [f"slow{length}" for length in lengths]
    assert all(f"seqLength={n}\n" in (export.folder / f"slow{n}/seqinfo.ini").read_text() for n in lengths)
    assert not list(beside.home.glob("ledger*/*/locks/*"))
    Studio(beside).delete_project(project)


@pytest.mark.parametrize("format_name", ["mot", "vitbat", "label-studio"])
def test_an_export_holds_only_a_page_of_a_project(format_name, tmp_path, monkeypatch):
    roles, frames = read_roles(shipped_config("video")), np.arange(500)
    xywh = np.random.default_rng(0).uniform(10, 90, (len(frames), 4))
    track = Track("a", Keyframes.on_frames(frames, xywh), "Person", who="P1", identity="Ada")
    stored = task_of(Annotation("clip", Video.steady((640, 480), 25, len(frames)), (track,)), "clip.mp4", roles).task
    text = json.dumps(stored | {"predictions": [], "drafts": []})
    monkeypatch.setattr(Studio, "project", lambda *_: {"title": "Large", "label_config": shipped_config("video")})

    def peak(count):
        def tasks(_, project, include=None):
            brief = {"data": stored["data"], "meta": stored["meta"]}
            return ((brief if include else json.loads(text)) | {"id": number} for number in range(count))

        monkeypatch.setattr(Studio, "tasks", tasks)
        export = Export(format_name, tmp_path / str(count), Hints(), Choice(), page_size=2)
        tracemalloc.start()
        try:
            assert (
                export_tasks(Settings(tmp_path), reading.Origin(reading.PROJECT, "1"), export, current_names).tracks
                == count
            )
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    _, few, many = map(peak, (1, 5, 15))
    assert (many - few) / 10 < xywh.nbytes / 4


def test_locks_that_leave_no_file_still_exclude(tmp_path):
    ledger, inside = StateStore(Settings(tmp_path)), []

    def enter(_):
        with ledger.lock("write", 1).acquire(poll_interval=0):
            inside.append(1)
            time.sleep(0.0005)
            return len(inside) * inside.pop()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(enter, range(200))) == {1}


@pytest.mark.parametrize(
    ("cores", "gigabytes", "gpus", "videos", "expected"),
    [
        (1, 0, 0, 9, [Seat(1)]),
        (3, 999, 0, 9, [Seat(3)]),
        (7, 999, 0, 9, [Seat(2), Seat(2), Seat(3)]),
        (64, 999, 0, 2, [Seat(32)] * 2),
        (64, 1, 0, 9, [Seat(64)]),
        (32, 999, 2, 99, [Seat(4, 0.25)] * 8),
        (6, 999, 1, 99, [Seat(2, 0.33)] * 3),
        (4, 999, 4, 99, [Seat(1, 1)] * 4),
    ],
)
def test_a_machine_is_shared_out_whole(cores, gigabytes, gpus, videos, expected):
    assert seats(cores, gigabytes * 1e9, gpus, videos) == expected


def test_workers_get_no_secret(tmp_path):
    settings = Settings(tmp_path, api_key="token", basic_auth=("user", "password"), analysis_fps=3)
    assert without_secrets(settings) == Settings(tmp_path, analysis_fps=3)


def test_a_node_keeps_only_whole_files(tmp_path, monkeypatch):
    monkeypatch.setenv("PACER_HOME", str(tmp_path))
    node = NodeWorker()
    node.receive("broken.mp4", b"half", first=True)
    for number, chunk in enumerate([b"one", b"two", b""]):
        path = node.receive("whole.mp4", chunk, first=not number)
    assert path.read_bytes() == b"onetwo" and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("address", ["", "local", "http://127.0.0.1:8265", "127.0.0.1:port"])
def test_what_is_no_address_of_a_cluster_is_refused(address):
    with pytest.raises(PacerError, match="--ray takes auto"):
        checked_address(address)


def test_a_missing_cluster_and_a_missing_ray_are_named(beside, monkeypatch):
    with pytest.raises(PacerError, match="no Ray cluster answers"):
        prelabel_project(beside, 1, print, FakePrelabeller(), ray=f"127.0.0.1:{free_port()}")
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "ml_backend.prelabel.cluster")
    with pytest.raises(PacerError, match="needs Ray: install"):
        prelabel_project(beside, 1, print, FakePrelabeller(), ray="auto")
