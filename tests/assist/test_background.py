"""What is analysed when, on long videos and beside other work. Only the flow runs."""

import threading

import cv2
import numpy as np
import pytest

from label_configs.roles import shipped_config
from ml_backend.assist.track_key import PressParams
from ml_backend.runtime.settings import Settings
from ml_backend.server.serving import listening
from ml_backend.setup.projects import connect
from ml_backend.studio.client import Studio
from ml_backend.vision.dense.footage import Footage
from tests.assist.pressing import Desk, key
from tests.clips import numbered_clip, write_video
from tests.command import eventually
from tests.server.fakes import FakePrelabeller
from tracks.track import Span
from tracks.video import probe

pytestmark = pytest.mark.slow

BOX = (30, 30, 30, 40)
FRAME_COUNT = 1500


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    """`long.mp4` shows a still pattern."""
    folder = tmp_path_factory.mktemp("media")
    pattern = cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 16, 3), dtype=np.uint8), (64, 48))
    write_video(folder / "long.mp4", [pattern] * FRAME_COUNT)
    numbered_clip(folder / "slow.mp4", 30)
    return folder


@pytest.fixture
def served(media, tmp_path, request):
    """The backend and its pre-labeller, and a desk with the long video open. Its parameter holds further settings."""
    fake = FakePrelabeller()
    settings = Settings(tmp_path, local_files_root=media, open_wait=60, **getattr(request, "param", {}))
    with listening(settings, "127.0.0.1", 0, False, fake) as backend:
        yield backend, fake, Desk(backend.settings.backend_url, "long.mp4", frames=FRAME_COUNT)


def analysed(settings, path, first, last):
    return Footage(settings, path, probe(path)).share(Span(first, last))


def test_a_press_goes_before_pre_labelling_and_before_the_videos_beginning(served, media):
    backend, fake, desk = served
    other = threading.Thread(target=Desk(desk.url, "slow.mp4", task=2).predict, args=(None,))
    other.start()
    eventually(lambda: fake.steps)
    desk.draw("a", key(1400, BOX), key(1450, BOX, False))
    assert desk.press("a").startswith("Tracked")
    assert analysed(backend.settings, media / "long.mp4", 0, 1200) == 0
    fake.release.set()
    other.join()
    eventually(lambda: analysed(backend.settings, media / "long.mp4", 0, 60) == 1)


def test_a_long_track_grows_over_several_presses(served):
    *_, desk = served
    desk.draw("a", key(1, BOX))
    assert "press again" in desk.press("a") or desk.shown("a")[-1] == FRAME_COUNT
    assert len(desk.shown("a")) >= 900
    eventually(lambda: desk.press("a").startswith("Nothing has changed"))
    assert desk.shown("a") == list(range(1, FRAME_COUNT + 1))


@pytest.mark.parametrize("served", [{"cache_bytes": 100 * PressParams().cache_bytes_a_frame}], indirect=True)
def test_what_one_press_cannot_take_waits_for_the_next(served):
    *_, desk = served
    desk.draw("a", *(key(frame, BOX, frame < 400) for frame in (1, 80, 160, 400)))
    status = desk.press("a")
    assert "press again" in status
    assert "From 160 to 400 is too far" in status
    assert "press again" not in desk.press("a")
    assert desk.press("a").startswith("Nothing has changed")


def test_upcoming_tasks_are_analysed_and_saved_boxes_tell_a_small_class(studio, media, tmp_path):
    project = studio.new_project(shipped_config("video").replace("Person", "Ball"))
    done, _ = (studio.upload(project, media / name, fps=30) for name in ("long.mp4", "slow.mp4"))
    settings = Settings(tmp_path, studio.url, studio.token, media)
    with listening(settings, "127.0.0.1", 0, False, FakePrelabeller()) as backend:
        desk = Desk(backend.settings.backend_url, "slow.mp4", config=shipped_config("video"), project=project)
        tiny = [key(1, (40, 40, 2, 4)), key(20, (40, 40, 2, 4), False)]
        desk.draw("a", *tiny, label="Ball")
        studio.api("POST", f"/api/tasks/{done}/annotations/", json={"result": desk.results})
        connect(backend.settings, Studio(settings), project, desk.url)
        eventually(
            lambda: studio.api("GET", f"/api/ml?project={project}") and analysed(settings, media / "slow.mp4", 0, 29)
        )
        assert analysed(settings, media / "long.mp4", 0, 60) == 0

        desk.press("a")
        assert [each for each in desk.sequence("a") if "pacer" not in each] == tiny
    studio.api("DELETE", f"/api/projects/{project}/")
