"""The tracker on made-up detections, where the right answer is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml_backend.vision.tracking.tracker import find_tracks
from ml_backend.vision.tracking.tracklets import pairs_within
from tests.tracking.walkers import FPS, SIZE, analyse, walker
from tracks.boxes import centres, to_xyxy

LABELS = {0: "Person", 2: "Car"}


def xs(track, *seconds):
    return centres(to_xyxy(track.keyframes.boxes(np.array(seconds) * FPS)))[:, 0]


def spans(tracks):
    return [track.keyframes.spans(10**6) for track in tracks]


def test_no_detections_give_no_tracks():
    assert find_tracks(analyse([]), LABELS) == []


def test_a_video_of_one_frame_gives_its_boxes():
    assert spans(find_tracks(analyse([walker(100, 0)], 1 / FPS), LABELS)) == [[(0, 0)]]


def test_a_person_and_a_car_are_two_tracks_with_their_own_labels():
    targets = [walker(100, 60, lambda t: t < 2), walker(2100, -300, lambda t: t > 3.9, kind=2, size=(200, 90))]
    tracks = find_tracks(analyse(targets), LABELS)
    assert [(track.label, track.who) for track in tracks] == [("Person", "P1"), ("Car", "P2")]
    assert spans(tracks) == [[(0, 57)], [(118, 179)]]


@pytest.mark.parametrize("hidden_seconds", [5 / FPS, 1.5])
def test_an_occlusion_is_bridged(hidden_seconds):
    (track,) = find_tracks(analyse([walker(100, 80, lambda t: not 2 <= t < 2 + hidden_seconds)]), LABELS)
    assert spans([track]) == [[(0, 179)]]
    assert xs(track, 2.1) == pytest.approx([268], abs=3)


def test_crossing_targets_keep_their_names():
    tracks = find_tracks(analyse([walker(400, 80), walker(880, -80, lambda t: abs(t - 3) > 0.4)]), LABELS)
    assert np.array([xs(track, 0, 5.5) for track in tracks]) == pytest.approx(np.array([[400, 840], [880, 440]]), abs=4)


def test_looks_decide_where_motion_cannot():
    def turning_back(start_x, direction):
        return lambda t: walker(start_x + direction * 30 * (3 - abs(t - 3)), 0, lambda _: abs(t - 3) > 0.9)(t)

    tracks = find_tracks(analyse([turning_back(550, 1), turning_back(730, -1)]), LABELS)
    assert np.array([xs(track, 0, 5.9) for track in tracks]) == pytest.approx(np.array([[550, 553], [730, 727]]), abs=5)


def test_a_jerking_camera_breaks_no_track():
    def pan(t):
        return 90 * np.sign(np.sin(7 * t + 0.1))

    tracks = find_tracks(analyse([walker(300, 20), walker(480, 20)], pan=pan), LABELS)
    assert spans(tracks) == [[(0, 179)]] * 2
    assert xs(tracks[0], 1, 4) == pytest.approx([320 + pan(1), 380 + pan(4)], abs=3)


def test_a_small_fast_target_is_followed_through_a_bounce():
    (track,) = find_tracks(analyse([lambda t: walker(300 + 120 * abs(t - 3), 0, size=(30, 30))(t)], noise=0.3), LABELS)
    assert xs(track, 0, 3, 5) == pytest.approx([660, 300, 540], abs=5)


@pytest.mark.parametrize("lengths_a_second", [2, 4, 7])
def test_a_lone_speeding_target_is_one_track(lengths_a_second):
    (track,) = find_tracks(analyse([walker(100, 80 * lengths_a_second, size=(80, 40))], 2), LABELS)
    assert spans([track]) == [[(0, 59)]]


def test_a_cut_ends_tracks_and_no_box_reaches_across_it():
    assert spans(find_tracks(analyse([walker(300, 20)], cut_at=90), LABELS)) == [[(0, 85)], [(90, 179)]]


def test_a_box_is_completed_behind_a_nearer_target():
    def half_hidden(t):
        box, score, kind = walker(400, 40, y=300)(t)
        return box - [0, 0, 0, 45 * (2.6 < t < 3.4)], score, kind

    far, _ = find_tracks(analyse([half_hidden, walker(520, 0, y=380, size=(120, 170), score=0.9)]), LABELS)
    assert far.keyframes.boxes(np.array([90]))[0, 3] == pytest.approx(100, abs=6)


def test_doubtful_and_fleeting_tracks_are_dropped_unless_the_bar_is_lowered():
    analysis = analyse([walker(100, 20), walker(600, 0, score=0.4), walker(900, 0, lambda t: t == 1)])
    assert [track.score for track in find_tracks(analysis, LABELS)] == [0.85]
    assert [track.score for track in find_tracks(analysis, LABELS, 0.3)] == [0.85, 0.4]


def test_a_second_box_on_a_target_is_no_second_track():
    targets = [walker(100, 20), walker(108, 20, lambda t: 1 < t < 3, score=0.8)]
    assert spans(find_tracks(analyse(targets), LABELS)) == [[(0, 179)]]


@given(st.integers(0, 2**16), st.integers(1, 6), st.sampled_from([0.1, 0.5, 3]))
def test_any_detections_give_boxes_inside_the_video(seed, count, seconds):
    random = np.random.default_rng(seed)
    targets = [
        walker(random.uniform(0, 1280), random.normal(0, 200), lambda t: random.random() < 0.7, score=random.random())
        for _ in range(count)
    ]
    analysis = analyse(targets, seconds, noise=4)
    tracks = find_tracks(analysis, LABELS)
    assert len({track.id for track in tracks}) == len(tracks)
    for track in tracks:
        xyxy = to_xyxy(track.keyframes.xywh)
        assert (xyxy >= 0).all() and (xyxy <= np.tile(SIZE, 2) + 1e-9).all() and (track.keyframes.xywh[:, 2:] > 0).all()
        assert 0 <= track.keyframes.frames[0] <= track.keyframes.frames[-1] < analysis.video.frame_count


@given(st.lists(st.integers(0, 9)), st.lists(st.integers(0, 9)))
def test_pairs_within_finds_exactly_the_pairs(earlier, later):
    found = [
        pair for i, j in pairs_within(np.array(earlier), np.array(later), -1, 2) for pair in zip(i, j, strict=True)
    ]
    assert sorted(found) == [(i, j) for i, a in enumerate(earlier) for j, b in enumerate(later) if -1 <= b - a <= 2]


def test_a_lone_target_that_is_shaken_about_keeps_one_close_track():
    def place(seconds):
        return 600 + 70 * np.sin(2 * np.pi * 1.3 * seconds)

    (track,) = find_tracks(analyse([lambda t: walker(place(t), 0, size=(100, 100))(0)]), LABELS)
    seconds = np.arange(0, 5.9, 1 / 6)
    assert np.abs(xs(track, *seconds) - place(seconds)).max() < 10


def test_lone_targets_that_cross_one_after_another_stay_apart():
    first, second = walker(0, 430, lambda t: t < 3), walker(-1420, 430, lambda t: t > 3.3)
    assert len(find_tracks(analyse([first, second]), LABELS)) == 2
