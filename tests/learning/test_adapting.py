"""What an adaptation learns from and is judged by, on made-up detections."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from label_configs.editing import choose_config
from label_configs.roles import read_roles
from ml_backend.learning.scene.adapting import AdaptParams, adapt
from ml_backend.learning.scene.evaluation import IdCounts
from ml_backend.learning.scene.footage import AdaptationSet, InputVideo
from ml_backend.learning.scene.model import SceneModel
from ml_backend.models.registry import ModelRegistry
from ml_backend.models.store import ModelStore
from ml_backend.runtime.settings import Settings
from ml_backend.vision.pipeline import TrackingPipeline
from tests.learning.cameras import camera
from tests.learning.test_scene import WALKERS, street, truth_of
from tests.tracking.walkers import walker
from tracks.boxes import centres
from tracks.track import Keyframes

pytestmark = pytest.mark.slow

ROLES = read_roles(choose_config("video", ["Person", "Car"], ()))
ALL = np.arange(600)


class StagedModels(ModelRegistry):
    def detector(self, roles=None, live=None):
        return SimpleNamespace(size=640, names=("person", "bicycle", "car"))


class Staged(TrackingPipeline):
    def __init__(self, settings, seen):
        super().__init__(StagedModels(settings), SceneModel.load)
        self.seen = seen

    def _scan(self, *_):
        return self.seen


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cameras")
    views = {"here": (0, 1), "again": (0, 0.98), "there": (1, 1), "night": (0, 0.3)}
    return {name: camera(folder / f"{name}.mp4", seed, 600, light) for name, (seed, light) in views.items()}


@pytest.fixture
def adapted(tmp_path, videos):
    def run(seen, work=None, others=(), **options):
        models, store = Staged(Settings(tmp_path), seen), ModelStore(Settings(tmp_path), "street")
        data = AdaptationSet(store, ROLES, [InputVideo("here", videos["here"], work), *others])
        trial = adapt(models, data, AdaptParams(**options), lambda name: None).version.trial
        changed = [
            name
            for name, path in videos.items()
            if models.analyse(path, ROLES, None, store.live()).detections.descriptors is None
        ]
        return SimpleNamespace(trial=trial, scene=models.scene(ROLES, store.live()), changed=changed)

    return run


def dim(others=()):
    """The detector is so unsure of the first walker that no track is proposed."""
    seen = street(0, others)
    first = np.abs(centres(seen.detections.xyxy)[:, 1] - 200) < 20
    return replace(seen, detections=replace(seen.detections, scores=np.where(first, 0.43, seen.detections.scores)))


def work_on(frames, targets=WALKERS):
    """The walkers, labelled on these frames only."""
    whole = truth_of(targets).annotation
    tracks = (
        replace(track, label="Person", keyframes=Keyframes.on_frames(frames, track.keyframes.boxes(frames)))
        for track in whole.tracks
    )
    return replace(whole, tracks=tuple(tracks))


def test_a_model_that_gives_better_tracks_serves_only_views_like_the_labelled_one(adapted, videos):
    made = adapted(dim(), work_on(ALL), [InputVideo("there", videos["there"])])
    assert made.trial.after > made.trial.before + 5
    assert made.changed == ["here", "again"]
    assert not adapted(dim(), work_on(ALL)).trial.better, "the same model again is no better than the live one"


def test_a_model_that_gives_worse_tracks_is_not_adopted(adapted):
    made = adapted(dim(), work_on(ALL, WALKERS[1:]))
    assert not made.trial.better and not made.changed


def test_each_view_must_gain_by_itself(adapted, videos):
    made = adapted(dim(), work_on(ALL), [InputVideo("there", videos["there"], work_on(ALL, WALKERS[1:]))])
    assert "there" not in made.changed


def test_trusted_footage_of_the_same_view_proves_a_model(adapted, videos):
    made = adapted(dim(), trusted=[InputVideo("again", videos["again"], work_on(ALL))])
    assert made.changed == ["here", "again"] and "against labelled frames" in made.trial.data


@pytest.mark.parametrize("frames", [None, np.arange(5), np.arange(105)])
def test_its_own_tracks_or_a_handful_of_frames_prove_nothing(adapted, frames):
    made = adapted(dim(), None if frames is None else work_on(frames))
    assert not made.changed and "prove nothing" in made.trial.data


def test_an_unproved_model_serves_the_views_it_was_made_from(adapted, videos):
    assert adapted(dim(), None, [InputVideo("there", videos["there"])], unproved=True).changed == [
        "here",
        "again",
        "there",
    ]


def test_frames_between_labelled_parts_are_no_background(adapted):
    assert adapted(dim(), work_on(np.r_[:420, 510:600])).trial.after > 90


def test_a_class_goes_live_only_on_its_own_merit(adapted):
    assert list(adapted(dim([walker(900, 10, y=80, kind=2, score=0.9)]), work_on(ALL)).scene.ensembles) == [0]


def test_of_a_long_video_the_labelled_stretch_is_kept(adapted):
    made = adapted(dim(), work_on(np.arange(150, 600)), max_samples=90)
    assert made.trial.data == "30 held-out frames, against submitted work"


def test_a_track_in_two_pieces_scores_only_its_longer_one():
    truth = truth_of(WALKERS[:1])
    (whole,) = truth.annotation.tracks
    pieces = [
        replace(whole, id=who, who=who, keyframes=Keyframes.on_frames(frames, whole.keyframes.boxes(frames)))
        for who, frames in (("P1", ALL[:150]), ("P2", ALL[150:]))
    ]
    assert IdCounts.of(pieces, truth, ALL, [0]).idf1 == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("gains", "better"),
    [([5] * 6, True), ([5] * 4, False), ([0.1] * 60, False), ([0, 0, 0, 0, 0, 30], False), ([9, -6] * 3, False)],
)
def test_a_gain_must_be_clear_and_steady(gains, better):
    before = IdCounts(*(np.full(len(gains), value) for value in (20.0, 100.0, 7)))
    assert replace(before, hits=before.hits + gains).beats(before) == better
