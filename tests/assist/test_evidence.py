"""What the solver follows and what it refuses to, on drawn scenes without a detector."""

import cv2
import numpy as np
import pytest

from ml_backend.vision.dense.chunk import STILL, camera_step
from ml_backend.vision.following.solver import solve
from tests.assist.scenes import SIZE_WH, analysed, film, hints, opened, texture, weaving
from tests.clips import write_video
from tracks.boxes import around, centres, iou
from tracks.track import Span

FRAMES = np.arange(90)


def filmed(tmp_path, picture, count=90):
    return analysed(opened(write_video(tmp_path / "clip.mp4", map(picture, range(count)))))


def between(footage, truth, frames):
    return iou(
        solve(footage, hints(frames, truth[frames], disabled=frames[-1:])).xyxy, truth[frames[0] : frames[-1] + 1]
    )


def test_an_invisible_target_gets_the_straight_line(tmp_path):
    """Walks stick to the background here, with perfect matches."""
    line = around(np.linspace([40, 60], [280, 140], 90), np.full(2, 30.0))
    footage = analysed(opened(film(tmp_path / "clip.mp4", line, shown=FRAMES < 0)))
    assert between(footage, line, [0, 89]).min() > 0.95
    assert between(footage, line, [0, 20, 50, 89]).min() > 0.95


def test_a_target_of_ten_pixels_is_followed_in_a_large_picture(tmp_path):
    truth = around(np.column_stack([500 + 3 * FRAMES, 300 + 25 * np.sin(FRAMES / 6)]).round(), np.full(2, 10.0))[:40]
    background, target = texture((1280, 720), 70, 130, 0), np.random.default_rng(1).integers(0, 256, (5, 5, 1))

    def picture(frame):
        canvas, (left, top, right, bottom) = background.copy(), truth[frame].astype(int)
        canvas[top:bottom, left:right] = target.repeat(2, 0).repeat(2, 1)
        return canvas

    footage = filmed(tmp_path, picture, 40)
    assert np.mean(between(footage, truth, [0, 39]) > 0.7) > 0.95
    assert np.mean(iou(solve(footage, hints([0], truth[:1])).xyxy, truth) > 0.5) > 0.95


@pytest.mark.parametrize("pan", [0, 1])
def test_the_box_follows_a_rod_as_it_turns(tmp_path, pan):
    """By its difference from the background or, under a moving camera, by its colour."""
    angles, background = FRAMES / 12, texture((420, 200), (30, 60, 60), (90, 160, 160), 0)
    arms = 28 * np.column_stack([np.cos(angles), np.sin(angles)])
    middles = centres(weaving(90))
    truth = around(middles, 2 * np.abs(arms) + 11)

    def picture(frame):
        canvas = background[:, pan * frame :][:, : SIZE_WH[0]].copy()
        ends = ((middles[frame] + side * arms[frame]).round().astype(int).tolist() for side in (-1, 1))
        return cv2.line(canvas, *ends, (250, 220, 30), 10)

    footage = filmed(tmp_path, picture)
    assert np.mean(between(footage, truth, [5, 89]) > 0.7) > 0.95
    assert np.mean(iou(solve(footage, hints([5], truth[5:6])).xyxy, truth) > 0.7) > 0.9


def test_a_true_box_on_a_hidden_target_costs_no_frames(tmp_path):
    truth, shown = weaving(90), (FRAMES < 42) | (FRAMES > 48)
    footage = analysed(opened(film(tmp_path / "clip.mp4", truth, shown)))
    before, after = ((between(footage, truth, frames) > 0.7).sum() for frames in ([0, 89], [0, 45, 89]))
    assert after >= before > 75


def test_the_only_keyframe_in_view_teaches(tmp_path):
    truth, shown = weaving(90), FRAMES < 60
    footage = analysed(opened(film(tmp_path / "clip.mp4", truth, shown)))
    assert np.mean(between(footage, truth, [0, 70, 89])[:55] > 0.7) > 0.9


def test_a_target_that_comes_back_elsewhere_is_found_again(tmp_path):
    truth, shown = weaving(90), (FRAMES < 30) | (FRAMES > 45)
    solution = solve(analysed(opened(film(tmp_path / "clip.mp4", truth, shown))), hints([0], truth[:1]))
    assert not solution.lost and iou(solution.xyxy, truth)[60:].min() > 0.7


def test_a_target_that_leaves_the_picture_is_not_lost(tmp_path):
    truth = around(np.column_stack([160 + 4 * FRAMES, 100 + 0 * FRAMES]), np.array([40.0, 50]))
    solution = solve(analysed(opened(film(tmp_path / "clip.mp4", truth))), hints([0], truth[:1]))
    assert not solution.lost and 36 <= solution.frames[-1] <= 46


def test_a_path_that_cuts_a_quick_targets_corners_gives_its_boxes(tmp_path):
    """A hand is late and sluggish, and the editor records it only on some frames."""
    truth = around(
        np.column_stack([160 + 70 * np.sin(FRAMES / 5), 100 + 30 * np.sin(FRAMES / 7)]).round(), 44 * np.ones(2)
    )
    hand, random = [centres(truth[0])], np.random.default_rng(0)
    for frame in FRAMES[1:]:
        hand.append(hand[-1] + 0.35 * (centres(truth[max(frame - 5, 0)]) - hand[-1]) + random.normal(0, 1.5, 2))
    frames = np.union1d(FRAMES[random.random(90) < 0.45], [0, 89])
    clicks = around(np.array(hand)[frames], np.full(2, 8.0))
    solution = solve(analysed(opened(film(tmp_path / "clip.mp4", truth))), hints(frames, clicks, [89], frames))
    assert np.mean(iou(solution.xyxy, truth) > 0.6) > 0.9


def test_the_camera_is_still_while_only_targets_move():
    before, after = np.full((2, 200, 320, 3), 128, np.uint8)
    for x in (60, 160, 260):
        cv2.circle(before, (x, 100), 12, (0, 0, 0), -1)
        cv2.circle(after, (x + 3, 100), 12, (0, 0, 0), -1)
    faint = texture((330, 200), 0, 12, 0)
    assert (camera_step(before + faint[:, :320], after + faint[:, :320]) == STILL).all()
    assert camera_step(10 * faint[:, 4:324], 10 * faint[:, :320])[:, 2] == pytest.approx([4, 0], abs=0.2)


def test_a_patch_is_the_same_across_tiles_and_in_the_overview(tmp_path):
    picture = cv2.resize(texture((256, 144), 0, 255, 0), (1280, 720), interpolation=cv2.INTER_CUBIC)
    clip = filmed(tmp_path, lambda _: picture, 3).clip(Span(0, 2))
    for left, top, side, pixels in ((230, 490, 60, 60), (1220, 660, 60, 60), (200, 100, 400, 100)):
        expected = cv2.resize(picture[top : top + side, left : left + side], (pixels,) * 2, None, 0, 0, cv2.INTER_AREA)
        patch = clip.patch(1, (left, top, left + side, top + side), (pixels, pixels))
        assert cv2.absdiff(patch, expected).mean() < 6
