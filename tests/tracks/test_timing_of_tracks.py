"""Tracking is as exact at any rate, steady or not."""

from types import SimpleNamespace

import numpy as np
import pytest

from ml_backend.models.detections import Cells
from ml_backend.vision.dense import footage as footage_module
from ml_backend.vision.following.solver import solve
from tests.assist.scenes import SIZE_WH, analysed, hints, opened, texture
from tests.clips import write_video
from tracks.boxes import centres
from tracks.clock import Clock, editor_rate
from tracks.video import Video

DROPPED = np.r_[0:21, 25:41:5, 41:60]


class RedDetector(SimpleNamespace):
    """Its one cell holds the box around all that is red."""

    def cells(self, picture, size):
        rows, columns = np.nonzero(picture[..., 0] > 135)
        return Cells(np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]], float), np.array([2.0]))


@pytest.mark.parametrize("detected", [True, False])
@pytest.mark.parametrize(("fps", "steps"), [(30, DROPPED), (240, np.arange(60))], ids=["variable", "fast"])
def test_a_steady_target_is_followed_exactly(tmp_path, monkeypatch, fps, steps, detected):
    truth = 4 * steps[:, None] * [1, 0, 1, 0] + [10.0, 50, 70, 150]
    pictures = np.tile(texture(SIZE_WH, (30, 60, 60), (90, 160, 160), 0), (len(steps), 1, 1, 1))
    for picture, (left, top, right, bottom) in zip(pictures, truth.astype(int), strict=True):
        picture[top:bottom, left:right] = texture((60, 100), (190, 0, 0), (255, 170, 60), 1)
    times_ms = None if fps == 240 else (steps * 1000 / fps).round().astype(int).tolist()
    if detected:
        monkeypatch.setattr(footage_module, "YoloDetector", RedDetector)
    path = write_video(tmp_path / "a.mp4", pictures, fps=fps, times_ms=times_ms)
    footage, last = analysed(opened(path), RedDetector(size=320)), len(steps) - 1
    for frames in ([0], [last * 2 // 3], [last - 14], [0, last]):
        solution = solve(footage, hints(frames, truth[frames]))
        assert centres(solution.xyxy) == pytest.approx(centres(truth), abs=3), frames


@pytest.mark.parametrize(
    ("times", "rate"),
    [
        (np.arange(1) / 25, 25),
        ((np.arange(90) / 29.97).round(3), pytest.approx(29.97, abs=0.01)),
        (np.arange(9) * 5.0, 1),
        (DROPPED / 30, 30),
        (np.delete(np.arange(900), 400) / 30, 30),
        ((DROPPED / 30).round(3), 30),
        (np.r_[0:60:2, 60:90] / 60, 60),
    ],
)
def test_the_editor_steps_fast_enough_to_show_every_picture(times, rate):
    fps = (len(times) - 1) / times[-1] if len(times) > 1 else 25
    video = Video((9, 9), times, times[-1] + 1 / fps, fps)
    assert editor_rate(video) == rate
    assert set(Clock(video, editor_rate(video)).shown) == set(range(len(times)))
