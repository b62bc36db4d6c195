"""What an adaptation learns from and is judged by, on made-up detections."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from label_configs.roles import read_roles
from ml_backend.settings import Settings
from ml_backend.store.shelf import Shelf
from ml_backend.workflows.learning import adapting
from ml_backend.workflows.learning.adapting import Clip, Lesson, adapt
from ml_backend.workflows.prelabelling.prelabeller import Prelabeller
from ml_backend.workflows.setting_up.projects import choose_config
from tests.learning.test_scene import WALKERS, street, truth_of
from tests.tracking.walkers import walker
from tracks.track import Keyframes

ROLES = read_roles(choose_config("video", ["Person", "Car"], ()))


class Staged(Prelabeller):
    def __init__(self, settings, seen):
        super().__init__(settings)
        self.seen = seen

    def detector(self, roles=None, learnt=None):
        return SimpleNamespace(size=640, names=("person", "bicycle", "car"))

    def candidates(self, *_):
        return self.seen


@pytest.fixture
def adapted(tmp_path):
    def run(seen, work=None):
        models, shelf = Staged(Settings(tmp_path), seen), Shelf(Settings(tmp_path), "street")
        made = adapt(models, Lesson(shelf, ROLES, [Clip("a", Path(), work)]), lambda name: None)
        return made.version.trial, models.scene(ROLES, shelf.live())

    return run


def work_on(frames):
    """The walkers, labelled on these frames only."""
    whole = truth_of(WALKERS).annotation
    tracks = (
        replace(track, label="Person", keyframes=Keyframes.on_frames(frames, track.keyframes.boxes(frames)))
        for track in whole.tracks
    )
    return replace(whole, tracks=tuple(tracks))


def test_frames_between_labelled_parts_are_no_background(adapted):
    trial, _ = adapted(street(0), work_on(np.r_[:240, 540:600]))
    assert "submitted work" in trial.data
    assert trial.after < 10


def test_a_few_labelled_frames_do_not_decide(adapted):
    trial, _ = adapted(street(0), work_on(np.arange(5)))
    assert trial.better and "confident tracks" in trial.data


def test_a_class_goes_live_only_on_its_own_merit(adapted):
    seen = street(0, [walker(900, 10, y=80, kind=2, score=0.9)])
    assert list(adapted(seen, work_on(np.arange(600)))[1].ensembles) == [0]


def test_of_a_long_video_the_labelled_stretch_is_kept(adapted, monkeypatch):
    monkeypatch.setattr(adapting, "_MOST_SAMPLES", 60)
    trial, _ = adapted(street(0), work_on(np.arange(300, 600)))
    assert trial.better and trial.data == "20 held-out frames, against submitted work"
