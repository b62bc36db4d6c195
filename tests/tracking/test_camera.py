import cv2
import numpy as np
import pytest

from ml_backend.models.detections import Detections
from ml_backend.vision.camera import CameraMotion
from ml_backend.vision.scan import CropSampler

NOBODY = np.empty((0, 4))


def scenery(seed, tint=(1, 1, 1)):
    blocks = np.random.default_rng(seed).integers(0, 255, (18, 80, 3)) * tint
    return cv2.resize(blocks.astype(np.uint8), (1600, 360), interpolation=cv2.INTER_CUBIC)


def steps(*pictures):
    watcher = CameraMotion((640, 360))
    return [watcher.step(np.ascontiguousarray(picture[:, :640]), NOBODY) for picture in pictures][1:]


def test_a_pan_is_measured():
    (step,) = steps(scenery(0), scenery(0)[:, 25:])
    assert step[:2] == pytest.approx(np.array([[1, 0, -25], [0, 1, 0]]), abs=0.5)


@pytest.mark.parametrize("next_shot", [scenery(1), scenery(1, (1, 0.4, 0.2))], ids=["same colours", "other colours"])
def test_a_cut_is_found(next_shot):
    assert [step is None for step in steps(scenery(0), scenery(0), next_shot, next_shot)] == [False, True, False]


def test_a_bare_wall_is_no_cut():
    wall = np.full((360, 640, 3), 120, dtype=np.uint8)
    assert all(np.array_equal(step, np.eye(3)) for step in steps(wall, wall, wall + 1))


def test_a_target_that_crosses_a_bare_wall_is_no_cut():
    """The caption's corners show a still camera, and then vanish."""
    walls = np.full((3, 360, 640, 3), 120, dtype=np.uint8)
    walls[:2, 8:24, np.arange(640) % 64 < 32] = 255
    for wall, left in zip(walls, (40, 60, 300), strict=True):
        wall[100:320, left : left + 110] = 10
    assert all(step is not None for step in steps(*walls))


def test_a_crowd_shares_a_fixed_budget_of_crops():
    xyxy = np.array([[20.0 * index, 0, 20 * index + 15, 40] for index in range(100)])
    crowd, chooser = Detections(xyxy, np.full(100, 0.8), np.zeros(100, int)), CropSampler()
    chosen = np.array([chooser.choose(crowd, 1 / 6) for _ in range(60)])
    assert chosen.sum() <= 315
    assert chosen.any(axis=0).all()
