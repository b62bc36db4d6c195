"""Carrying a track by detections: the parts by hand, then real footage."""

import numpy as np
import pytest

from benchmarks.assistance_annotator import sequences
from ml_backend.models.registry import ModelRegistry
from ml_backend.runtime.settings import Settings
from ml_backend.vision.dense.footage import Footage
from ml_backend.vision.following.smoothing import Observations, smooth
from ml_backend.vision.following.solver import snap, solve
from ml_backend.vision.following.viterbi import viterbi_path
from tests.assist.scenes import analysed, hints
from tracks.boxes import around, centres, iou, sizes


def path_through(times, x):
    boxes = around(np.column_stack([x, np.zeros(len(x))]), np.full(2, 100.0))
    return viterbi_path(times, boxes, np.zeros(boxes.shape, bool), np.full(len(x), 2.0), closed=False)


def test_the_path_goes_straight_through_a_crossing():
    times = np.arange(1, 20) / 10
    x = np.column_stack([100 * times, 200 - 100 * times]).ravel()
    assert x[path_through(np.r_[0, times.repeat(2)], np.r_[0, x]) - 1] == pytest.approx(100 * times)


def test_an_open_path_ends_rather_than_jump_to_another_target():
    times = np.arange(40) / 10
    assert path_through(times, np.where(times < 1, 0, 400)).tolist() == list(range(1, 10))


def smoothed(boxes, rows):
    """Two seconds of a box 40 by 100, with keyframes at the ends. The picture's left border is at 0."""

    def seen(at, noise):
        return Observations(at, boxes[at], np.full((len(at), 4), noise), (boxes[at] == 0) & [True, False, False, False])

    size = np.tile([40.0, 100], (61, 1))
    return smooth(np.arange(61) / 30, size, 0 * size, seen(np.array([0, 60]), 1e-3), seen(rows, 0.05), agility=2)


def test_the_smoother_follows_detections_but_not_an_outlier_nor_off_the_keyframes():
    truth = [10, 10, 50, 110] + 30 * np.sin(np.linspace(0, np.pi, 61))[:, None] * [1, 0, 1, 0]
    measured = truth.copy()
    measured[30] += [80, 0, 80, 0]
    fitted = smoothed(measured, np.arange(3, 60, 3))
    assert fitted == pytest.approx(truth, abs=2.5)
    assert fitted[[0, -1]] == pytest.approx(truth[[0, -1]], abs=0.05)


def test_a_target_that_walks_out_of_the_picture_keeps_its_width_until_it_does():
    truth = ([42, 10, 82, 110] - np.linspace(0, 80, 61)[:, None] * [1, 0, 1, 0]).clip(0)
    assert smoothed(truth, np.array([10])).clip(0) == pytest.approx(truth, abs=2)


@pytest.fixture(scope="module")
def real(shared, own_home):
    """The footage and true boxes of a sequence."""
    settings = Settings.from_environment(own_home)
    detector = ModelRegistry(settings).detector()
    known = {sequence.name: sequence for kind in ("sot", "mot") for sequence in sequences(shared / "data", kind)}

    def load(name):
        sequence = known[name]
        footage = analysed(Footage(settings, shared / "data" / sequence.path, sequence.video), detector)
        return footage, [(target.first - 1 + np.arange(len(target.xyxy)), target.xyxy) for target in sequence.targets]

    return load


def good_share(footage, targets, hints_for):
    good = []
    for frames, xyxy in targets:
        solution = solve(footage, hints_for(frames, xyxy))
        assert solution.frames.tolist() == frames.tolist()
        good.append(iou(solution.xyxy, xyxy) >= 0.7)
    return np.concatenate(good).mean()


def ends(frames, xyxy):
    return hints(frames[[0, -1]], xyxy[[0, -1]], disabled=frames[-1:])


@pytest.mark.parametrize("name", ["TUD-Campus", "Deer"])
def test_two_keyframes_give_nearly_all_frames(real, name):
    assert good_share(*real(name), ends) > 0.9


def test_paths_give_pedestrians(real):
    random = np.random.default_rng(0)

    def path(frames, xyxy):
        hand = centres(xyxy) + random.normal(0, 0.15, (len(xyxy), 2)) * sizes(xyxy)
        late = hand[np.maximum(np.arange(len(hand)) - 3, 0)]
        return hints(frames, around(late, np.full(2, 8.0)), frames[-1:], frames)

    # Seven short tracks give from 0.67 to 0.76, depending on the seed.
    assert good_share(*real("TUD-Campus"), path) > 0.6


def test_a_rough_box_snaps_and_a_click_grows_into_a_track(real):
    footage, ((_, truth),) = real("camel")
    rough = truth[40] + np.tile(sizes(truth[40]), 2) * [-0.12, 0.1, -0.08, 0.12]
    assert iou(rough, truth[40]) < 0.75 and iou(snap(footage, 40, rough), truth[40]) > 0.9
    solution = solve(footage, hints([40], around(centres(truth[40:41]), np.full(2, 8.0)), clicks=[40]))
    assert len(solution.frames) == len(truth) and np.mean(iou(solution.xyxy, truth) > 0.7) > 0.95
