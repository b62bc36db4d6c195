import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracks.boxes import iou, to_xyxy
from tracks.clock import Clock
from tracks.thinning import FAITHFUL, Tolerance, thin
from tracks.track import Keyframes, Span, StepFunction
from tracks.video import Video


def keyframes(*rows):
    """Rows of (frame, x, enabled) or (frame, x, enabled, rotation)."""
    return Keyframes(
        np.array([row[0] for row in rows]),
        np.array([[row[1], 0, 10, 20] for row in rows], dtype=float),
        np.array([row[2] for row in rows]),
        np.array([row[3] if len(row) > 3 else 0 for row in rows], dtype=float),
    )


@st.composite
def any_keyframes(draw):
    frames = np.array(sorted(draw(st.sets(st.integers(0, 99), min_size=1, max_size=60))))
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    xywh = 60 + np.cumsum(random.normal(0, draw(st.sampled_from([0.1, 0.5, 3])), (len(frames), 4)), axis=0)
    return Keyframes(frames, xywh, random.random(len(frames)) < 0.9, np.zeros(len(frames)))


def test_boxes_move_in_straight_lines():
    assert keyframes((0, 10, True), (4, 50, False)).boxes(np.arange(5))[:, 0].tolist() == [10, 20, 30, 40, 50]


@pytest.mark.parametrize(
    ("rows", "spans"),
    [
        ([(3, 0, False)], [(3, 3)]),
        ([(3, 0, True)], [(3, 11)]),
        ([(0, 0, True), (2, 0, False), (7, 0, True), (9, 0, False)], [(0, 2), (7, 9)]),
        ([(0, 0, False), (1, 0, False)], [(0, 1)]),
        ([(10, 0, True), (30, 0, False), (40, 0, False)], [(10, 11)]),
    ],
)
def test_visible_spans(rows, spans):
    assert keyframes(*rows).spans(12) == spans


def test_rotation_turns_the_short_way():
    assert keyframes((0, 0, True, -170), (20, 0, True, 170)).rotations(np.array([5, 10, 15])) == pytest.approx(
        [-175, 180, 175]
    )


def test_keyframes_out_of_order_are_refused():
    with pytest.raises(ValueError, match="in order"):
        keyframes((4, 0, True), (4, 0, True))


def test_steps_hold_their_value():
    steps = StepFunction.of(np.array([2, 3, 4, 5]), np.array([1, 1, 0.5, 0.5]))
    assert steps.frames.tolist() == [2, 4]
    assert steps.at(np.array([0, 3, 4, 9])).tolist() == [1, 1, 0.5, 0.5]


def test_iou():
    assert iou(np.array([0.0, 0, 2, 2]), np.array([[1.0, 0, 3, 2], [5, 5, 6, 6]])) == pytest.approx([1 / 3, 0])


@given(any_keyframes())
def test_spans_and_visibility_agree(track):
    assert np.flatnonzero(track.visible(np.arange(120))).tolist() == track.visible_frames(120).tolist()


def test_straight_motion_needs_two_keyframes_and_a_corner_one_more():
    frames = np.arange(300)
    straight = Keyframes.on_frames(frames, np.column_stack([frames * 1.7, frames, [[30, 60]] * 300]))
    corner = Keyframes.on_frames(frames, np.column_stack([np.abs(frames - 7) * 3.0, frames, [[30, 60]] * 300]))
    assert [track.frames.tolist() for track in thin([straight, corner], FAITHFUL)] == [[0, 299], [0, 7, 299]]


@given(st.lists(any_keyframes(), max_size=4), st.sampled_from([FAITHFUL, Tolerance(2.0)]))
def test_thinning_keeps_visibility_and_stays_within_its_bound(tracks, tolerance):
    for before, after in zip(tracks, thin(tracks, tolerance), strict=True):
        frames = before.visible_frames(120)
        assert after.spans(120) == before.spans(120)
        assert np.abs(after.boxes(frames) - before.boxes(frames)).max() <= tolerance.pixels + 1e-9
        assert np.abs(to_xyxy(after.boxes(frames)) - to_xyxy(before.boxes(frames))).max() <= tolerance.pixels + 1e-9


def steady(fps, count):
    return Video.steady((100, 100), fps, count)


@pytest.mark.parametrize("fps", [7, 25, 30000 / 1001, 30, 60, 120])
def test_a_matching_rate_is_aligned(fps):
    assert Clock(steady(fps, 3000), fps).aligned


@pytest.mark.parametrize(
    ("video", "rate", "count", "shown"),
    [
        (steady(30000 / 1001, 1000), 30, 1001, {100: 99, 749: 748}),
        (steady(30, 300), 24, 240, {49: 61}),
        (steady(30, 60), 25, 50, {0: 0, 49: 58}),
        (Video((9, 9), 0.5 + np.arange(300) / 30, 10, 30), 30, 300, {0: 0, 49: 34, 299: 284}),
        (Video((9, 9), np.arange(300) / 30, 11, 30), 30, 330, {329: 299}),
        (Video((9, 9), np.array([0, 0.033, 0.067, 0.2, 0.233]), 0.266, 17), 30, 8, {2: 2, 5: 2, 6: 3, 7: 4}),
    ],
)
def test_the_editor_shows_what_was_seen_in_a_browser(video, rate, count, shown):
    clock = Clock(video, rate)
    assert clock.frame_count == count
    assert {frame: clock.shown[frame] for frame in shown} == shown


def test_a_whole_track_covers_every_decoded_frame():
    clock = Clock(steady(30, 60), 25)
    assert clock.keyframes_to_decoded(keyframes((0, 0, True), (49, 49, False))).spans(60) == [(0, 59)]
    assert clock.span_to_editor(Span(5, 5)) is None


CLOCKS = st.sampled_from([(30, 25), (25, 30), (7, 25), (60, 24), (30000 / 1001, 30)]).map(
    lambda rates: Clock(steady(rates[0], 300), rates[1])
)


@given(any_keyframes(), CLOCKS)
def test_boxes_sit_on_the_same_pictures_in_the_editor_and_back(track, clock):
    there = clock.keyframes_to_editor(track)
    frames = np.flatnonzero(track.visible(clock.shown))
    if there is None:
        assert not len(frames)
        return
    pictures = clock.shown[frames]
    assert there.visible_frames(clock.frame_count).tolist() == frames.tolist()
    assert there.boxes(frames) == pytest.approx(track.boxes(pictures))
    back = clock.keyframes_to_decoded(there)
    assert back.visible(clock.shown).tolist() == track.visible(clock.shown).tolist()
    assert back.boxes(pictures) == pytest.approx(track.boxes(pictures))


def test_a_skipped_picture_after_a_span_does_not_drift_toward_the_next_span():
    back = Clock(steady(60, 60), 20).keyframes_to_decoded(keyframes((0, 0, True), (1, 3, False), (9, 900, False)))
    assert back.spans(60) == [(0, 5), (27, 29)]
    assert back.boxes(np.arange(6))[:, 0] == pytest.approx([0, 1, 2, 3, 3, 3])
