"""A video that cannot be read fails alone, says why, and is given up."""

from dataclasses import replace

import av
import numpy as np
import pytest

from ml_backend.prelabel import reports
from ml_backend.prelabel.delivery import NOTICE
from ml_backend.wiring import examine
from tests.assist.pressing import Desk, key
from tests.clips import numbered_picture
from tests.command import eventually
from tests.server.work import counts
from tracks.errors import VideoError
from tracks.video import probe

pytestmark = pytest.mark.slow


def film(path, seconds=4, sound=0, codec="mpeg4", cover=False, options=None):
    """With this many seconds of pictures and of sound."""
    with av.open(str(path), "w", options=options) as container:
        video = container.add_stream(codec, rate=10, width=192, height=96) if seconds else None
        audio = container.add_stream("aac", rate=8000, layout="mono") if sound else None
        if cover:
            video.pix_fmt, video.disposition = "yuvj420p", av.stream.Disposition.attached_pic.value
        for index in range(round(seconds * 10)):
            container.mux(video.encode(av.VideoFrame.from_ndarray(numbered_picture(index), format="rgb24")))
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(audio.encode(silence))
        for stream in filter(None, (video, audio)):
            container.mux(stream.encode())
    return path


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    return path


STREAMING = {"movflags": "faststart"}
KINDS = [("a.mp4", "mpeg4", STREAMING), ("a.mkv", "mpeg4", None), ("a.webm", "libvpx", None), ("a.avi", "mpeg4", None)]


@pytest.mark.parametrize(("name", "codec", "options"), KINDS)
def test_a_file_that_is_cut_short_is_named_yet_its_start_can_be_worked_on(tmp_path, name, codec, options):
    path = film(tmp_path / name, 10, codec=codec, options=options)
    assert probe(path, whole=True).frame_count == 100
    with pytest.raises(VideoError, match=rf"{name} is cut short: it ends after \d\.\d of 10.0 seconds"):
        probe(cut(path), whole=True)
    assert 0 < probe(path).frame_count < 100


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_sound_may_outlast_the_pictures(tmp_path, name):
    assert probe(film(tmp_path / name, 1, sound=5), whole=True).frame_count == 10


def test_an_album_cover_is_no_video(tmp_path):
    with pytest.raises(VideoError, match="only sound"):
        probe(film(tmp_path / "song.mp4", 0.1, sound=1, codec="mjpeg", cover=True))


def test_bad_videos_fail_alone_and_show_their_cause_beside_the_task(studio, beside, project, clip, tmp_path, prelabel):
    (tmp_path / "empty.mp4").touch()
    bad = {
        "empty.mp4 cannot be read as a video: the file is empty": tmp_path / "empty.mp4",
        "sound.mp4 has no video stream, only sound": film(tmp_path / "sound.mp4", 0, sound=1),
        "headless.mp4 cannot be read as a video: the file is cut short or damaged": cut(
            film(tmp_path / "headless.mp4")
        ),
        "short.mp4 is cut short: it ends after": cut(film(tmp_path / "short.mp4", options=STREAMING)),
    }
    causes = {studio.upload(project, path): cause for cause, path in bad.items()}
    studio.upload(project, clip())
    failures = prelabel(beside, project)
    assert counts(studio, project) == [0, 0, 0, 0, 1] and failures.keys() == causes.keys()
    assert all(failures[task].startswith(cause) for task, cause in causes.items()), failures
    assert {task["id"]: task["data"].get(NOTICE) for task in studio.tasks(project)[:4]} == failures


def test_a_bad_video_stays_given_up_after_a_restart_until_it_is_mended(
    studio, beside, start, project, clip, monkeypatch, caplog
):
    monkeypatch.setattr(reports, "PARAMS", replace(reports.PARAMS, retry_seconds=()))
    path = cut(film(clip("a.mp4"), options=STREAMING))
    studio.api("POST", f"/api/projects/{project}/import", json=[{"video": "/data/local-files/?d=a.mp4", "fps": 10}])
    first = start(beside, local_files_root=path.parent)
    first.connect(project)
    failures = first.wait_until_idle(project)["failures"]
    first.stop()

    second = start(beside, local_files_root=path.parent)
    second.connect(project)
    assert second.wait_until_idle(project)["failures"] == failures and not second.fake.started
    assert caplog.text.count("a.mp4 is cut short") == 1
    assert any("a.mp4 is cut short" in each.text for each in examine(beside, project) if each.level == "fault")

    desk = Desk(second.url, "", frames=40, project=project)
    (desk.task,) = studio.tasks(project)
    assert studio.api("GET", f"/api/tasks/{desk.task['id']}")["predictions"] == []
    desk.draw("a", key(1, (30, 30, 30, 40)))
    assert "No pre-labels: a.mp4 is cut short" in desk.press_once("a", "help")

    film(path)
    second.backend.hint(project)
    eventually(lambda: not second.state(project)["failures"])
    (task,) = studio.tasks(project)
    assert len(task["predictions"]) == 1 and NOTICE not in task["data"]
