"""Scene adaptation on made-up detections, and its measure."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml_backend.learning.scene.evaluation import GroundTruth, miss_rate_curve
from ml_backend.learning.scene.fitting import AnalysedVideo, fit
from ml_backend.learning.scene.model import SceneModel
from ml_backend.vision.pipeline import modest_size
from ml_backend.vision.views import ANY_VIEW
from tests.tracking.walkers import analyse, walker
from tracks.annotation import Annotation
from tracks.boxes import centres
from tracks.metrics.miss_rate import MissRateCurve, greedy_matches

WALKERS = [walker(100 + 250 * index, 12, y=200 + 90 * index, score=0.7) for index in range(4)]


def street(seed, others=(), seconds=20):
    """Walkers whose scores waver, and boxes that flash up on the background. Only the descriptors tell these apart."""
    random = np.random.default_rng(seed)

    def flash(_):
        return walker(random.uniform(50, 1200), 0, y=650, score=random.uniform(0.05, 0.6))(0)

    seen = analyse([*WALKERS, flash, flash, *others], seconds)
    found = seen.detections
    real = centres(found.xyxy)[:, 1] < 600
    scores = np.where(real & (found.scores == 0.7), random.uniform(0.15, 0.8, len(found)), found.scores)
    descriptors = random.normal(0, 0.3, (len(found), 6)) + real[:, None]
    return replace(seen, detections=replace(found, scores=scores, descriptors=descriptors))


def truth_of(targets, seconds=20):
    return AnalysedVideo(analyse(targets, seconds, noise=0)).trusted


def adapted(targets, judges=()):
    return SceneModel("digest", False, fit(targets, judges, [0, 2]), ANY_VIEW[None])


def test_a_model_learnt_without_labels_misses_less_in_another_video():
    model, other, truth = adapted([AnalysedVideo(street(0))]), street(1), truth_of(WALKERS)
    before, after = (miss_rate_curve([(seen, truth)], [0]).log_average for seen in (other, model.applied(other)))
    assert before > 0.4
    assert after < 0.05


def test_a_stored_model_gives_the_same(tmp_path):
    model, other = adapted([AnalysedVideo(street(0))]), street(1)
    (tmp_path / "scene.npz").write_bytes(model.to_bytes())
    stored = SceneModel.load(tmp_path / "scene.npz")
    assert (stored.detector, stored.modest) == ("digest", False)
    assert (stored.applied(other).detections.scores == model.applied(other).detections.scores).all()


def test_a_model_of_format_1_serves_every_view(tmp_path):
    ensemble = adapted([AnalysedVideo(street(0))]).ensembles[0]
    arrays = {f"{name}0": value for name, value in vars(ensemble).items()}
    np.savez(tmp_path / "scene.npz", format=1, detector="digest", modest=False, classes=[0], **arrays)
    stored = SceneModel.load(tmp_path / "scene.npz")
    assert np.array_equal(stored.ensembles[0].members, ensemble.members)
    assert stored.serves(np.ones_like(ANY_VIEW))


def test_the_held_out_frames_teach_nothing():
    seen = street(0)
    late = seen.frames[seen.samples] > 0.7 * seen.video.frame_count
    found = replace(seen.detections, descriptors=np.where(late[:, None], 9, seen.detections.descriptors))
    same = (adapted([AnalysedVideo(each)]).ensembles[0].members for each in (seen, replace(seen, detections=found)))
    assert np.array_equal(*same)


def test_labels_decide_whether_a_weak_track_is_a_target():
    weak = walker(1200, -5, y=100, score=0.38, size=(80, 60))
    seen = street(0, [weak])
    rows = seen.detections.scores == 0.38

    def vote(labelled):
        return (
            adapted([AnalysedVideo(seen)], [AnalysedVideo(seen, truth_of(labelled))])
            .applied(seen)
            .detections.scores[rows]
            .mean()
        )

    assert vote(WALKERS) < 0.38 - 0.1
    assert vote([*WALKERS, walker(1200, -5, y=100, size=(80, 60))]) > 0.38 + 0.2


def test_a_class_with_too_few_tracks_stays_as_it_is():
    seen = street(0, [walker(640, 0, lambda t: t < 1, y=60, kind=2, score=0.9)])
    model, cars = adapted([AnalysedVideo(seen)]), seen.detections.classes == 2
    assert set(model.ensembles) == {0}
    assert (model.applied(seen).detections.scores[cars] == 0.9).all()


def test_an_empty_video_teaches_nothing_and_takes_any_model():
    empty = analyse([], 2)
    empty = replace(empty, detections=replace(empty.detections, descriptors=np.empty((0, 6))))
    assert not adapted([AnalysedVideo(empty)]).ensembles
    assert len(adapted([AnalysedVideo(street(0)), AnalysedVideo(empty)]).applied(empty).detections) == 0
    assert (
        miss_rate_curve([(empty, GroundTruth(Annotation("", empty.video), np.ones(60, dtype=bool)))], [0]).log_average
        == 1
    )


@pytest.mark.parametrize(
    ("size_wh", "size"),
    [((160, 120), 416), ((240, 320), 416), ((480, 270), 480), ((640, 480), 640), ((1920, 1080), 640)],
)
def test_only_small_videos_get_a_smaller_input(size_wh, size):
    assert modest_size(640, size_wh) == size


def test_a_curve_worked_out_by_hand():
    # Over 10 images with 4 targets: half are found before the first false box (0.1 an image), and one more after it.
    found = MissRateCurve.of(np.array([0.9, 0.8, 0.7, 0.6]), np.array([True, True, False, True]), 4, 10)
    assert found.log_average == pytest.approx((0.5**4 * 0.25**5) ** (1 / 9))


def test_the_more_confident_of_two_boxes_finds_the_target():
    box = np.array([0.0, 0, 10, 10])
    boxes = np.array([box, box + 1, box, box + 6])
    found = greedy_matches(
        np.array([0, 0, 1, 2]), boxes, np.array([0.5, 0.9, 1, 1]), np.array([0, 2]), np.array([box, box])
    )
    assert found.tolist() == [-1, 0, -1, -1]


@given(st.lists(st.tuples(st.sampled_from([0.2, 0.5, 0.9]), st.booleans()), min_size=1, max_size=30), st.randoms())
def test_the_order_of_boxes_with_one_score_does_not_matter(boxes, random):
    def average():
        scores, hits = map(np.array, zip(*boxes, strict=True))
        return MissRateCurve.of(scores, hits, 30, 10).log_average

    first = average()
    random.shuffle(boxes)
    assert average() == first
