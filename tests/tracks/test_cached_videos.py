"""What the caches know a video by, and presses with a cache that holds little of it."""

import os

import pytest

from ml_backend.runtime.cache import Cache, file_checksum, file_stamp
from ml_backend.runtime.settings import Settings
from ml_backend.server.serving import listening
from ml_backend.vision.dense.footage import Footage
from tests.assist.pressing import Desk, key
from tests.assist.scenes import analysed, opened, texture
from tests.clips import numbered_clip, write_video
from tests.server.fakes import FakePrelabeller
from tracks.track import Span

pytestmark = pytest.mark.slow

FRAME_COUNT = 1200


def test_videos_that_differ_only_in_their_rotation_share_no_analysis(tmp_path):
    first, second = (numbered_clip(tmp_path / f"{degrees}.mp4", 30, rotation=degrees) for degrees in (0, 180))
    analysed(opened(first))
    assert opened(second).share(Span(0, 29)) == 0


def test_a_file_replaced_at_the_same_size_and_time_is_another(tmp_path):
    (path := tmp_path / "a.mp4").write_bytes(b"one")
    before, known = path.stat(), file_checksum(path)
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # The system's clock moves in steps.
        path.write_bytes(b"two")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file_checksum(path) != known


def test_using_a_download_does_not_make_it_new(tmp_path):
    cache = Cache(Settings(tmp_path))
    with cache.writing("a.mp4") as file:
        file.write(b"one")
    assert len({file_stamp(cache.find("a.mp4")) for _ in range(500)}) == 1


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """An open box in a long video. The cache holds as many of its small frames as 0.2 GB would of full-sized ones."""
    monkeypatch.setattr("ml_backend.vision.dense.footage.BYTES_A_FRAME", 3_000)
    write_video(tmp_path / "long.mp4", [texture((64, 48), 0, 255, 0)] * FRAME_COUNT)
    settings = Settings(tmp_path / "home", local_files_root=tmp_path, cache_bytes=1_000_000)
    with listening(settings, "127.0.0.1", 0, False, FakePrelabeller()) as backend:
        desk = Desk(backend.settings.backend_url, "long.mp4", frames=FRAME_COUNT)
        desk.draw("a", key(600, (30, 30, 30, 40)))
        yield desk


def test_a_small_cache_gives_a_track_part_by_part(desk):
    assert "press again" in desk.press("a")
    part = len(desk.shown("a"))
    assert part > 100
    desk.press("a")
    assert len(desk.shown("a")) > part


def test_frames_that_evict_each_other_are_named_as_the_cause(desk, monkeypatch):
    monkeypatch.setattr(Footage, "reach", FRAME_COUNT)
    assert "PACER_CACHE_GB" in desk.press("a")
