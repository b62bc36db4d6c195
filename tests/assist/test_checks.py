"""Where a proposed track's Check marks fall."""

import numpy as np
import pytest

from exporters.label_studio.answer import sparklines
from ml_backend.vision.doubt import weak_evidence, with_checks
from tracks.track import Keyframes, Track
from tracks.video import Video

FRAMES = np.arange(200)


def walking(x, width=40.0):
    xywh = np.column_stack(np.broadcast_arrays(x, 100.0, width, 100.0))
    return Track("a", Keyframes.on_frames(FRAMES, xywh), "Person")


def worst(*tracks, seen=FRAMES[::5]):
    evidence = [weak_evidence(FRAMES / 30, seen / 30, np.full(len(seen), 0.9))] * len(tracks)
    return max(
        with_checks(tracks, evidence, Video.steady((640, 480), 30, 200))[0].checks.items(), key=lambda check: check[1]
    )


def test_steady_motion_raises_no_doubt():
    assert worst(walking(2.0 * FRAMES), walking(2.0 * FRAMES + 300))[1] < 0.1


@pytest.mark.parametrize(
    ("tracks", "seen"),
    [
        ([walking(FRAMES + 60.0 * (FRAMES >= 120))], FRAMES[::5]),
        ([walking(1.0 * FRAMES, np.where(FRAMES >= 120, 160.0, 40))], FRAMES[::5]),
        ([walking(2.0 * FRAMES), walking(480 - 2.0 * FRAMES)], FRAMES[::5]),
        ([walking(1.0 * FRAMES)], FRAMES[np.abs(FRAMES - 120) > 25]),
    ],
    ids=["jump", "area", "crossing", "unseen"],
)
def test_the_worst_mark_is_at_the_fault(tracks, seen):
    frame, doubt = worst(*tracks, seen=seen)
    assert abs(frame - 120) <= 6
    assert doubt > 0.5


def test_sparklines_show_a_jump_and_a_hidden_span():
    frames = np.r_[0:60, 100:161]
    xywh = np.column_stack(np.broadcast_arrays(50.0 * (frames > 125), 0, 40, 100))
    assert sparklines(Keyframes.on_frames(frames, xywh), 30) == ["Move ▁▁▁▁▁▁····▁▁█▁▁▁", "Area ▁▁▁▁▁▁····▁▁▁▁▁▁"]
