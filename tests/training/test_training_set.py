"""What is taught, what is held out, and how it is scored."""

from types import SimpleNamespace

import numpy as np
import pytest

from label_configs.classes import Label, classes_to_train, match_classes
from ml_backend.learning.project import newest_submissions
from ml_backend.learning.training.dataset import LabelledVideo
from ml_backend.learning.training.validation import Split, f1_scores, is_better, margins, proved_views
from ml_backend.models.detections import Detections
from ml_backend.models.training.tiles import Example, Marks, Tiler, targets
from ml_backend.vision.views import ANY_VIEW
from tracks.annotation import Annotation, Behaviour
from tracks.boxes import centres
from tracks.stills import to_jpeg
from tracks.track import Keyframes, Span, Track
from tracks.video import Video

CLASSES = {"Toy": 0, "Person": 1}
KNOWN = ("person", "car", "truck")


def track(first, last, label="Toy", held=False, who=None):
    frames = np.unique([first, last])
    enabled = (frames < last) | held
    boxes = np.tile([10.0, 20, 30, 40], (len(frames), 1))
    return Track(f"{label}{first}", Keyframes(frames, boxes, enabled, np.zeros(len(frames))), label, who=who)


def clip(*tracks, task=1, frames=1336, spans=(), absent=(False, False)):
    annotation = Annotation("clip", Video.steady((640, 480), 30, frames), tracks, behaviours=spans)
    return LabelledVideo(task, annotation, CLASSES, np.array(absent))


def marks(xyxy, ignored=(), complete=(True,)):
    xyxy, ignored = (np.reshape(boxes, (-1, 4)).astype(float) for boxes in (xyxy, ignored))
    return Marks(xyxy, np.zeros(len(xyxy), dtype=int), ignored, np.array(complete))


def test_new_classes_go_to_exactly_their_labels():
    odd = [Label(text, text) for text in ("Toy", "toy", "Toys", "a_b", "a-b", '玩具 "x", <y>')]
    labels = [*odd, Label("7", "Kite"), Label("Drone", "Drone", ("uav",)), Label("Ignore", "Ignore")]
    taught = classes_to_train(labels, KNOWN)
    match = match_classes(labels, [*KNOWN, *taught.values()])
    assert list(match.labels.values()) == [label.value for label in labels[:-1]]
    assert not match.unmatched


def test_served_labels_teach_their_own_class_and_no_gender_is_learnt():
    labels = [Label("Vehicle", "Vehicle", ("car", "truck")), Label("Man", "Man"), Label("w", "Woman")]
    assert classes_to_train(labels, KNOWN) == {"Vehicle": "car", "Man": "person", "w": "person"}


@pytest.mark.parametrize("held", [False, True])
def test_frames_after_the_last_keyframe_teach_nothing(held):
    made = clip(track(0, 399, held=held), track(0, 1335, "Person"))
    assert np.flatnonzero(made.complete[:, 0]).tolist() == list(range(400))
    assert made.complete[:, 1].all()
    (late,) = made.marks(np.array([900]), 0.5)
    assert (late.classes.tolist(), late.ignored_xyxy.tolist()) == ([1], [[5, 10, 20, 30]] * held)


def test_excluded_ignored_and_unnamed_are_neither_target_nor_background():
    spans = (Behaviour("Excluded", Span(10, 19)), Behaviour("Occluded", Span(30, 39), "P1"))
    made = clip(track(0, 99, who="P1"), track(50, 50, "Ignore"), track(50, 50, None), spans=spans, absent=(False, True))
    assert np.flatnonzero(made.shows[:, 0]).tolist() == [*range(10), *range(20, 30), *range(40, 100)]
    assert np.flatnonzero(made.complete[:, 1]).tolist() == [*range(10), *range(20, 100)]
    assert len(made.marks(np.array([50]), 1)[0].ignored_xyxy) == 2


def work(task, *annotations):
    return {
        "id": task,
        "annotations": [
            {"id": place, "updated_at": f"{time:04}", "result": [{"value": {"labels": [label]}}], **more}
            for place, (time, label, more) in enumerate(annotations)
        ],
    }


def test_ground_truth_or_else_the_newest_submission_counts():
    tasks = [
        work(1, (1, "truth", {"ground_truth": True}), (9, "later", {})),
        work(2, (3, "newest", {}), (2, "older", {}), (4, "skipped", {"was_cancelled": True})),
        work(3, (5, "skipped", {"was_cancelled": True})),
    ]
    assert newest_submissions(tasks, 10)[1] == {"truth": "0001", "newest": "0003"}


def test_a_huge_project_gives_its_newest_tasks_and_keeps_a_rare_label():
    tasks = (work(task, (task, "Toy" if task in (3, 4) else "Person", {})) for task in range(1000))
    assert [each.task["id"] for each in newest_submissions(tasks, 6)[0]] == [3, 4, 996, 997, 998, 999]


def test_one_video_is_tested_on_runs_apart_from_what_is_learnt():
    split = Split([clip(track(0, 399))], 2)
    train, tested = np.flatnonzero(split.train[0]), np.flatnonzero(split.test[0])
    assert (split.classes, len(tested)) == ([0], 64)
    assert np.abs(train[:, None] - tested).min() == 9
    ((_, sampled),) = split.sample(split.train, 100)
    assert 80 <= len(sampled) <= 100
    assert sampled.max() == 399
    assert Split([clip(track(0, 799))], 2).test[0][tested].all()


def test_several_videos_are_held_out_whole_without_starving_a_rare_label():
    clips = [clip(track(0, 199, "Person"), task=task) for task in range(1, 5)]
    assert [part.mean() for part in Split(clips, 2).test] == [0, 0, 0, 1]
    split = Split([*clips, clip(track(0, 199), track(0, 199, "Person"), task=5)], 2)
    assert split.classes == [0, 1]
    assert split.train[4][:200].sum() > 100


@pytest.mark.parametrize(("frames", "images", "classes"), [(45, 0, [0]), (40, 0, []), (0, 20, [0]), (0, 19, [])])
def test_the_least_work_that_can_be_tested(frames, images, classes):
    stills = [clip(track(0, 0), task=task, frames=1) for task in range(images)]
    assert Split(stills or [clip(track(0, frames - 1))], 2).classes == classes


def test_tiles_carry_their_boxes_along():
    picture = np.zeros((360, 640, 3), dtype=np.uint8)
    picture[100:180, 400:450, 0] = 255
    tiler = Tiler([Example(to_jpeg(picture, 640), marks([400, 100, 450, 180]))], [0], 640)
    tiles = [tiler.tile(number) for number in range(40)]
    reds = [tile[y, x, 0] > 100 for tile, on in tiles for x, y in centres(on.xyxy).astype(int)]
    assert len(reds) > 30
    assert np.mean(reds) > 0.75  # Some are covered.
    assert all((on.xyxy + np.tile(corner, 2) == [400, 100, 450, 180]).all() for corner, on in tiler.whole(0)[1])


def test_cells_in_ignored_regions_and_of_unknown_classes_have_no_say():
    fine, middle, _ = targets(marks([32, 32, 96, 96], [128, 128, 256, 256], (True, False)), 256, (8, 16, 32))
    assert np.argwhere(middle.scores).tolist() == [[0, 3, 3], [0, 3, 4], [0, 4, 3], [0, 4, 4]]
    assert middle.distances[:, 3, 3].tolist() == [1.5, 1.5, 2.5, 2.5]
    assert not fine.scores.any()
    assert not middle.score_weights[:, 8:, 8:].any()
    assert (middle.score_weights[1] == middle.scores[0]).all()
    assert targets(marks([7, 7, 9, 9]), 256, (8, 16, 32))[0].scores.any()


def test_a_score_counts_misses_and_false_boxes_but_not_ignored_ones():
    found = Detections(np.array([[0, 0, 10, 7.5], [50, 50, 60, 60], [80, 80, 90, 90]]), np.ones(3), np.full(3, 80))
    example = Example(
        to_jpeg(np.zeros((8, 8, 3), dtype=np.uint8), 8), marks([[0, 0, 10, 10], [20, 0, 30, 10]], [75, 75, 99, 99])
    )
    detector = SimpleNamespace(detect=lambda pictures, query: [found])
    assert f1_scores(detector, None, {80: 0}, [example], lambda share: None) == pytest.approx([2 * 0.6 / 4])


@pytest.mark.parametrize(
    ("after", "better"), [([0.8, 0.0], False), ([0.78, 0.7], True), ([0.7, 0.9], False), ([0.801, 0.001], False)]
)
def test_a_new_model_must_win_without_losing_a_class(after, better):
    chance = margins([Example(b"", marks([0, 0, 1, 1], complete=(True, True)))] * 100)
    assert is_better(np.array([0.8, 0.0]), np.array(after), chance) == better


@pytest.mark.parametrize(
    ("tested", "proved"), [([0], [0, 1]), ([2], [0, 1, 2]), ([1, 2, 3], [0, 1, 2, 3]), ([2, 3, 4], None)]
)
def test_a_training_is_proved_for_all_views_only_by_several_new_ones(tested, proved):
    views = np.eye(5, len(ANY_VIEW))
    found = proved_views(views[:2], views[tested])
    assert (None if found is None else found.argmax(axis=1).tolist()) == proved
