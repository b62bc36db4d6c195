"""The solver on drawn scenes, where only the visual trackers can do the work."""

import numpy as np
import pytest

from ml_backend.vision.dense.footage import NotAnalysedError
from ml_backend.vision.following.clicks import Still
from ml_backend.vision.following.solver import SolverParams, snap, solve
from tests.assist.scenes import SPARSE_DETECTOR, analysed, film, hints, opened, weaving
from tracks.boxes import around, centres, iou, sizes
from tracks.track import Span

TRUTH = weaving(150)
FRAMES = np.arange(150)
SHORT_REACH = SolverParams(reach=30, least_reach=30, longest_run=100)
TINY = np.full(2, 8.0)


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    return analysed(opened(film(tmp_path_factory.mktemp("weaving") / "clip.mp4", TRUTH)))


def drawn(frames, **options):
    return hints(frames, TRUTH[frames], **options)


def overlaps(solution, truth=TRUTH):
    return iou(solution.xyxy, truth[solution.frames])


def test_two_keyframes_are_filled_and_come_back_untouched(footage):
    solution = solve(footage, drawn([10, 140], disabled=[140]))
    assert solution.frames.tolist() == list(range(10, 141))
    assert overlaps(solution).min() > 0.75
    assert (solution.xyxy[[0, -1]] == TRUTH[[10, 140]]).all()
    assert (solution.doubt[[0, -1]] == 0).all() and solution.doubt.max() < 0.5


def test_the_persons_style_is_kept(footage):
    style = TRUTH + np.array([-10, -4, 2, 8])
    assert overlaps(solve(footage, hints([0, 90], style[[0, 90]], disabled=[90])), style).min() > 0.8


def test_hidden_spans_stay_hidden(footage):
    solution = solve(footage, drawn([5, 30, 60, 80, 100], disabled=[30, 60, 100]))
    assert solution.frames.tolist() == [*range(5, 31), 60, *range(80, 101)]


def test_only_the_frames_within_are_solved_and_need_analysis(tmp_path, footage):
    fresh = opened(film(tmp_path / "clip.mp4", TRUTH))
    keys = drawn([0, 35, 55, 149], disabled=[149])
    with pytest.raises(NotAnalysedError) as refusal:
        solve(fresh, keys, Span(35, 55))
    assert list(fresh.analyse(refusal.value.span, SPARSE_DETECTOR)) == [Span(30, 59)]
    solution = solve(fresh, keys, Span(35, 55))
    assert solution.frames.tolist() == list(range(35, 56))
    assert overlaps(solution).min() > 0.8


def test_an_open_track_grows_both_ways_until_the_target_is_gone(tmp_path):
    footage = analysed(opened(film(tmp_path / "clip.mp4", TRUTH, shown=(FRAMES >= 30) & (FRAMES < 100))))
    solution = solve(footage, drawn([60]))
    assert solution.frames[[0, -1]] == pytest.approx([30, 99], abs=3)
    assert np.median(overlaps(solution)) > 0.8 and not solution.unfinished and solution.lost == {-1, 1}


def test_growth_says_when_its_reach_ends(footage):
    assert not solve(footage, drawn([60])).unfinished
    assert solve(footage, drawn([60]), params=SHORT_REACH).unfinished
    assert not solve(footage, drawn([60]), Span(50, 70), SHORT_REACH).unfinished


def test_the_middle_of_a_very_long_gap_is_straight_and_doubted(footage):
    solution = solve(footage, drawn([0, 149], disabled=[149]), params=SHORT_REACH)
    assert solution.frames.tolist() == FRAMES.tolist()
    assert overlaps(solution)[np.r_[:30, 120:150]].min() > 0.7
    assert solution.doubt[40:110].min() > 0.5


def test_doubt_peaks_where_the_target_cannot_be_seen(tmp_path):
    footage = analysed(opened(film(tmp_path / "clip.mp4", TRUTH, shown=(FRAMES < 90) | (FRAMES > 115))))
    solution = solve(footage, drawn([0, 149], disabled=[149]))
    assert 90 <= solution.doubt.argmax() <= 115 and solution.doubt.max() > 0.5
    assert overlaps(solution)[np.r_[:85, 122:150]].min() > 0.7


def test_clicks_become_boxes_and_next_offers_another(footage):
    frames = [20, 50, 80]
    clicks = around(centres(TRUTH[frames]) + np.array([2, -2]), TINY)
    first, second = (solve(footage, hints(frames, clicks, [80], frames, choice=choice)) for choice in (0, 1))
    assert overlaps(first).mean() > 0.7
    assert iou(first.xyxy[0], second.xyxy[0]) < 0.8


def test_a_noisy_late_path_becomes_boxes(footage):
    hand = centres(TRUTH[np.maximum(FRAMES - 3, 0)]) + np.random.default_rng(0).normal(0, 4, (150, 2))
    solution = solve(footage, hints(FRAMES, around(hand, TINY), [149], FRAMES))
    assert solution.frames.tolist() == FRAMES.tolist()
    assert np.mean(overlaps(solution) > 0.6) > 0.8


def test_a_ball_keeps_its_size_and_is_tracked(tmp_path):
    ball = weaving(100, (6, 6))
    footage = analysed(opened(film(tmp_path / "ball.mp4", ball)))
    for keys in ([0, 99], [40]):
        solution = solve(footage, hints(keys, ball[keys], disabled=[99], keep_size=True))
        assert len(solution.frames) == 100
        assert sizes(solution.xyxy) == pytest.approx(6)
        assert np.abs(centres(solution.xyxy) - centres(ball)).max() < 3


@pytest.mark.parametrize("xyxy", [(50, 50, 57, 50), (-90, -90, -40, -40), (0, 0, 320, 200), (318, 198, 320, 200)])
@pytest.mark.parametrize("options", [{}, {"disabled": [60]}, {"clicks": [40, 60]}, {"keep_size": True}])
def test_odd_boxes_give_finite_answers(footage, xyxy, options):
    solution = solve(footage, hints([40, 60], np.array([xyxy, xyxy], dtype=float), **options), Span(30, 70))
    assert set(range(40, 61)) <= set(solution.frames)
    assert np.isfinite(solution.xyxy).all() and ((solution.doubt >= 0) & (solution.doubt <= 1)).all()


def test_without_dense_boxes_colour_finds_a_click_and_snap_changes_nothing(footage):
    still = Still.of(footage.clip(Span(7, 7)).overview(7), SPARSE_DETECTOR, 0)
    assert iou(still.click(centres(TRUTH[7]))[0], TRUTH[7]) > 0.7
    assert still.snap(TRUTH[7] + 3) == pytest.approx(TRUTH[7] + 3)
    assert snap(footage, 7, TRUTH[7] + 3) == pytest.approx(TRUTH[7] + 3)
