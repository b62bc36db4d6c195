"""Learning from kept and deleted tracks, on made-up detections."""

from dataclasses import replace

import numpy as np
import pytest

from ml_backend.learning.unwanted.examples import review
from ml_backend.learning.unwanted.filter import Feature, Filter, track_features
from ml_backend.learning.unwanted.fitting import Examples, fit_filter
from ml_backend.setup.demo import street_photo
from ml_backend.vision.tracking.tracker import find_tracks
from ml_backend.vision.views import ANY_VIEW, same_background, same_camera, same_view, view_of
from tests.clips import write_video
from tests.learning.cameras import camera
from tests.tracking.test_tracker import LABELS, SIZE, analyse, walker
from tracks.annotation import Annotation, Behaviour
from tracks.track import Keyframes, Span, Track
from tracks.video import Video, probe

pytestmark = pytest.mark.slow

VIDEO = Video.steady((1000, 1000), 10, 100)
HERE, THERE = np.eye(len(ANY_VIEW))[:2]


def box(name, x, first=0, last=99, width=50, label="Person", enabled=False):
    xywh = np.array([[x, 100, width, 100.0]] * 2)
    return Track(name, Keyframes(np.array([first, last]), xywh, np.array([True, enabled]), np.zeros(2)), label)


A, B, C = box("a", 0), box("b", 200), box("c", 400)


@pytest.mark.parametrize(
    ("proposed", "submitted", "wanted", "deleted"),
    [
        ([], [], "", ""),
        ([A, B], [], "", ""),
        ([A, B], [A], "a", "b"),
        ([], [A], "a", ""),
        pytest.param([A, B], [box("x", 5, width=60)], "a", "b", id="redrawn"),
        pytest.param([A, B], [box("x", 0, 0, 49), box("y", 0, 50)], "a", "b", id="split"),
        pytest.param([box("a", 0, 0, 49), box("b", 0, 50)], [A], "ab", "", id="merged"),
        pytest.param([A, B], [A, box("b", 200, 70)], "ab", "", id="trimmed"),
        pytest.param([A], [A, C], "ac", "", id="brought back"),
        pytest.param([A, box("b", 8)], [A], "a", "", id="second box"),
        pytest.param([A, B, box("c", 400, 60)], [box("a", 0, 0, 49, enabled=True)], "a", "b", id="first half"),
        pytest.param([A, B, C], [A, box("i", 150, width=150, label="Ignore")], "a", "c", id="ignored"),
        pytest.param(
            [A, B, C, *(box("d", 500 + 60 * n, 60) for n in range(4))], [A, B, C], "abc", "", id="gave up halfway"
        ),
    ],
)
def test_what_work_says(proposed, submitted, wanted, deleted):
    said = review(proposed, Annotation("", VIDEO, tuple(submitted)))
    ids = np.array([track.id for track in said.tracks], dtype=str)
    assert ("".join(ids[said.wanted]), "".join(ids[~said.wanted])) == (wanted, deleted)


def test_excluded_frames_say_nothing():
    submitted = Annotation("", VIDEO, (A,), behaviours=(Behaviour("Excluded", Span(50, 99)),))
    assert review([A, box("b", 200, 60)], submitted).wanted.tolist() == [True]


def features(targets, view=ANY_VIEW, **options):
    """In the order given, for which each target has a row of the picture to itself."""
    analysis = analyse(targets, **options)
    tracks = sorted(find_tracks(analysis, LABELS), key=lambda track: track.keyframes.xywh[0, 1])
    assert len(tracks) == len(targets)
    return track_features(tracks, analysis, view)


def crowd(*speeds, start=lambda row: 100 + 250 * (row % 3), **options):
    return [walker(start(row), speed, y=60 + 600 * row / len(speeds), **options) for row, speed in enumerate(speeds)]


def examples(seen, wanted):
    return Examples(seen, np.array(wanted, dtype=bool), np.full(len(seen), 6.0), np.zeros(len(seen), dtype=int))


SPEEDS = np.array([60, 0, 70, 50, 1, 80, 65, 55, 0, 75])


@pytest.fixture(scope="module")
def spectators():
    return examples(features(crowd(*SPEEDS)), SPEEDS > 10)


@pytest.fixture(scope="module")
def standing(spectators):
    return fit_filter(spectators, Filter()).filter


def test_three_deleted_spectators_are_enough(spectators):
    fitted = fit_filter(spectators, Filter())
    assert str(fitted.filter) == "Person tracks that never move much"
    assert fitted.held.tolist() == (SPEEDS < 10).tolist()
    assert not fit_filter(spectators, Filter(), caution=20).filter.rules


def test_motion_is_over_the_ground_and_in_body_heights(standing):
    assert standing.holds(features(crowd(0, 60), pan=lambda t: -10 * t)).tolist() == [True, False]
    assert standing.holds(features(crowd(0, 60, start=lambda row: 600), pan=lambda t: -60 * t)).tolist() == [
        True,
        False,
    ]
    assert not standing.holds(features(crowd(12, size=(8, 20)), noise=0.2)).any()


def test_one_who_stands_and_later_walks_is_proposed(standing):
    def late(t):
        return walker(300, 60)(max(t - 28, 0))

    assert not standing.holds(features([late], seconds=30)).any()


def test_one_who_is_seen_too_briefly_to_tell_is_proposed(standing):
    assert not standing.holds(features(crowd(0), seconds=1.5)).any()


def test_a_rule_is_for_its_own_label(standing):
    assert not standing.holds(features(crowd(0, kind=2))).any()


def test_a_place_counts_only_in_its_own_view():
    def sides(view):
        return features(crowd(*[10] * 14, start=lambda row: 100 + 800 * (row % 2) + 60 * (row % 5)), view)

    made = fit_filter(examples(sides(HERE), [True, False] * 7), Filter()).filter
    assert made.holds(sides(HERE)).tolist() == [False, True] * 7
    assert not made.holds(sides(THERE)).any()
    assert not fit_filter(examples(sides(ANY_VIEW), [True, False] * 7), Filter()).filter.rules


def dressed(seed):
    """Every other person wears a uniform."""
    looks = np.random.default_rng(seed).normal(size=(20, 64)) + np.outer(np.arange(20) % 2, np.ones(64)) * 1.5
    return replace(
        features(crowd(*[60] * 10))[np.arange(20) // 2], embeddings=looks / np.linalg.norm(looks, axis=1)[:, None]
    )


def test_looks_count_only_with_their_own_embedder(tmp_path, standing):
    made = fit_filter(examples(dressed(0), [True, False] * 10), standing).filter
    (path := tmp_path / "filter.npz").write_bytes(made.to_bytes("osnet"))
    held = Filter.load(path, "osnet").holds(dressed(1))
    assert held[1::2].sum() >= 8
    assert not held[::2].any()
    assert str(Filter.load(path, "dino")) == str(standing)


def test_a_track_between_the_kept_and_the_deleted_is_proposed():
    def sized(*heights):
        seen = features(crowd(60))[np.zeros(len(heights), dtype=int)]
        seen.values[:, Feature.HEIGHT] = np.log(heights)
        return seen

    heights = np.append(np.linspace(0.38, 0.42, 8), np.linspace(0.09, 0.11, 8))
    made = fit_filter(examples(sized(*heights), heights > 0.2), Filter()).filter
    assert made.holds(sized(0.3, 0.17, 0.11)).tolist() == [False, False, True]


def test_random_deletion_seldom_gives_a_rule():
    random = np.random.default_rng(0)
    seen = features(crowd(*random.uniform(0, 80, 12)), HERE)
    assert (
        sum(bool(fit_filter(examples(seen, random.random(12) > 0.25), Filter()).filter.rules) for _ in range(40)) <= 1
    )


def test_a_live_rule_stays_unless_people_bring_its_tracks_back(spectators, standing):
    assert fit_filter(spectators[spectators.wanted], standing).filter.rules == standing.rules
    assert not fit_filter(replace(spectators, wanted=np.ones(len(SPEEDS), dtype=bool)), standing).filter.rules


def test_a_view_is_known_again_in_other_light_and_with_other_people(tmp_path):
    def view(name, top, light=1.0, pan=0):
        photos = (np.roll(street_photo(), pan * n, axis=1) for n in range(10))
        pictures = [(photo[top : top + 400 : 4, ::5] * light).astype(np.uint8) for photo in photos]
        pictures = [np.where(np.arange(162)[:, None] // 16 == n, 0, one) for n, one in enumerate(pictures)]
        path = write_video(tmp_path / name, pictures[:: 1 if light == 1 else -1], fps=5)
        return view_of(path, probe(path))

    seen = view("morning.mp4", 200)[None]
    assert same_view(seen, view("evening.mp4", 200, light=0.6)).all()
    assert not same_view(seen, view("turned.mp4", 280)).any()
    panning = view("panning.mp4", 200, pan=40)
    assert same_view(seen, panning).all() and not same_background(seen, panning).any()
    assert not same_camera(seen, panning).any() and not same_camera(panning[None], seen[0]).any()
    assert not same_view(seen, view("elsewhere.mp4", 650, pan=40)).any()


def sized_people(*heights):
    analysis = analyse([walker(100 + 70 * n, 5, y=200 + n, size=(0.3 * h, h)) for n, h in enumerate(heights)], 2)
    return find_tracks(analysis, LABELS), analysis


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    """Two fixed cameras, and one whose view is too plain to know again."""
    folder = tmp_path_factory.mktemp("cameras")
    return [camera(folder / f"{seed}.mp4", seed, 60, light) for seed, light in enumerate((1, 1, 0))]


def without_the_distant(path):
    tracks, analysis = sized_people(*range(170, 210, 5), *range(44, 52))
    seen = track_features(tracks, analysis, view_of(path, probe(path)))
    return examples(seen, seen.values[:, Feature.HEIGHT] > np.log(0.15))


def held_in(made, path, *heights):
    tracks, analysis = sized_people(*heights)
    return len(made.held(tracks, replace(analysis, video=replace(probe(path), size_wh=SIZE)), path))


def test_a_rule_on_size_leaves_other_cameras_alone(filmed):
    here, there, _ = filmed
    made = fit_filter(without_the_distant(here), Filter(), caution=20).filter
    assert "size" in str(made)
    for heights in ([48] * 7, [48] * 7 + [190] * 4):
        assert (held_in(made, here, *heights), held_in(made, there, *heights)) == (7, 0)


def test_a_rule_never_empties_a_video_whose_view_is_in_doubt(filmed):
    made = fit_filter(without_the_distant(plain := filmed[2]), Filter()).filter
    assert held_in(made, plain, *[48] * 7, *[190] * 4) == 7
    assert held_in(made, plain, *[48] * 7) == 0


def test_what_another_camera_keeps_does_not_stop_a_rule(filmed):
    here, there = map(without_the_distant, filmed[:2])
    both = Examples.joined([here, replace(there, wanted=np.ones(len(there), dtype=bool))])
    assert (fit_filter(both, Filter()).filter.holds(both.features) == ~both.wanted).all()


def test_a_rule_on_motion_leaves_other_cameras_alone():
    made = fit_filter(examples(features(crowd(*SPEEDS), HERE), SPEEDS > 10), Filter()).filter
    assert made.holds(features(crowd(0), HERE)).all()
    assert not made.holds(features(crowd(0), THERE)).any()


def test_a_filter_of_format_1_serves_as_before_but_empties_no_other_camera(tmp_path, filmed):
    here, there, _ = filmed
    rules = np.array([("size", "Person"), ("side", "Person")])
    size = {"view0": np.zeros(48 * 27), "weights0": [[-1.0]], "thresholds0": [-np.log(0.1)]}
    left = {"view1": view_of(here, probe(here))[: 48 * 27], "weights1": [[-1.0, 0]], "thresholds1": [0.39]}
    np.savez(tmp_path / "filter.npz", format=1, embedder="osnet", rules=rules, **size, **left)
    old = Filter.load(tmp_path / "filter.npz", "osnet")
    assert (held_in(old, here, 190, 190, 48), held_in(old, there, 190, 190, 48)) == (2, 1)
    assert held_in(old, there, *[48] * 7) == 0
