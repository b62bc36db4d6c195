"""Made-up vectors: each person is one direction, and each sighting adds noise."""

import numpy as np
import pytest

from ml_backend.identity.appearance import Gallery, View, unit
from ml_backend.identity.bibs import BibIndex, best_number
from ml_backend.identity.matching import Enrolment, Matcher, Sighting
from ml_backend.identity.timeline import Anchor, Place, Timeline
from ml_backend.models.text import spellings
from tracks.race import Runner

LOOKS = unit(np.random.default_rng(0).normal(size=(200, 128)))
GUN = 1.7e9


def crops(person, seed=0, noise=0.015):
    return unit(LOOKS[person] + np.random.default_rng([person, seed]).normal(0, noise, (3, 128)))


def seen(person, video=2, span=(0, 5), identity="", votes=None, **where):
    return Sighting(Place(video, f"c{video}", (span,), **where), crops(person, video), votes or {}, identity)


def runner(bib, pace):
    return Runner(bib, bib, km=(20.0, 30.0), seconds=(20.0 * pace, 30.0 * pace))


def sure(sightings, known=None):
    found = Matcher(known or Enrolment(), sightings).suggest_all()
    return [found[one].sure if one in found else one.identity for one in sightings]


def test_with_nobody_known_there_are_no_candidates():
    (suggestion,) = Matcher(Enrolment(), [seen(0)]).suggest_all().values()
    assert suggestion.candidates == ()


def test_a_named_person_is_found_again_and_a_stranger_is_not_given_the_name():
    assert sure([seen(0, 1, identity="Ada"), seen(0), seen(1)]) == ["Ada", "Ada", None]


def test_looks_that_were_never_calibrated_rank_but_only_a_bib_fills_in():
    known = Enrolment([runner(str(bib), 300) for bib in range(1000, 3000, 7)], calibrated=False)
    sightings = [seen(0, 1, identity="Van"), seen(0), seen(1, votes={"1707": 0.95})]
    assert sure(sightings, known) == ["Van", None, "1707"]
    assert Matcher(known, sightings).suggest_all()[sightings[1]].candidates[0].identity == "Van"


def test_two_tracks_at_once_cannot_both_be_one_person_but_two_in_turn_can():
    assert sure([seen(0, 1, identity="Ada"), seen(0), seen(0, span=(5, 9))]) == ["Ada", None, None]
    assert sure([seen(0, 1, identity="Ada"), seen(0), seen(0, span=(6, 9))]) == ["Ada"] * 3


def test_an_answer_about_one_twin_settles_the_other():
    twins = [seen(0, 1, identity="Ada"), seen(0, 1, identity="Bo")]
    assert sure([*twins, seen(0), seen(0)])[2:] == [None, None]
    assert sure([*twins, seen(0, identity="Bo"), seen(0)])[2:] == ["Bo", "Ada"]


@pytest.mark.parametrize(("latitude", "later", "name"), [(51.0005, 0, "Ada"), (51.1, 0, None), (51.1, 3600, "Ada")])
def test_cameras_far_apart_cannot_show_one_person_at_one_moment(latitude, later, name):
    here = seen(0, 1, identity="Ada", passed=GUN, position=(51.0, 5.0))
    assert sure([here, seen(0, passed=GUN + later, position=(latitude, 5.0))])[1] == name


def test_a_whole_bib_names_a_runner_who_has_no_pictures():
    roster = Enrolment([runner(str(bib), 300) for bib in range(1000, 3000, 7)])
    assert sure([seen(0, votes={"1707": 0.95}), seen(1, votes={"1707": 0.2}, span=(6, 9))], roster) == ["1707", None]


def test_time_settles_a_partial_bib_once_recognised_runners_have_set_the_clock():
    roster = Enrolment([runner("5120", 240), runner("6120", 330), *(runner(str(7000 + n), 250 + n) for n in range(60))])

    def passing(person, pace, **more):
        return seen(person, span=(pace, pace + 0.5), passed=GUN + 25 * pace, km=25, **more)

    partial = passing(0, 330, votes={"120": 0.95})
    assert sure([partial], roster) == [None]
    others = [passing(n, 250 + n, identity=str(7000 + n)) for n in (5, 20, 40)]
    best = Matcher(roster, [partial, *others]).suggest_all()[partial].candidates[0]
    assert best.identity == "6120"
    assert "%, bib read as 120, 0 s " in best.evidence()
    assert best.probability > 0.8


def test_time_alone_fills_in_nothing():
    roster = Enrolment([runner("1", 300)], {"": GUN})
    sighting = seen(0, passed=GUN + 7500, km=25)
    (suggestion,) = Matcher(roster, [sighting]).suggest_all().values()
    assert (suggestion.candidates[0].identity, suggestion.sure) == ("1", None)


def test_anchors_correct_the_clock_and_a_hill_despite_a_wrong_one():
    runners = [runner(str(pace), pace) for pace in range(200, 420, 4)]
    truth = np.array([GUN + 500 + 25 * pace + 0.2 * pace for pace in range(200, 420, 4)])
    anchors = [Anchor(row, "c", 25, truth[row] + 4000 * (row == 10)) for row in range(0, len(runners), 2)]
    forecast = Timeline(runners, {}).forecast(25, anchors, {"": GUN})
    assert np.abs(forecast.passes - truth).max() < 5


def test_each_wave_gets_its_own_start_from_those_recognised():
    runners = [Runner(wave + str(n), wave=wave, km=(10.0,), seconds=(3000.0 + n,)) for wave in "ABC" for n in (0, 60)]
    anchors = [Anchor(0, "c", 10, GUN + 3000), Anchor(2, "c", 10, GUN + 3900)]
    passes = Timeline(runners, {}).forecast(10, anchors, {}).passes - GUN
    np.testing.assert_allclose(passes, [3000, 3060, 3900, 3960, np.nan, np.nan], atol=0.01)


def test_what_a_camera_adds_to_everyone_is_taken_out():
    tints = 2 * unit(np.random.default_rng(1).normal(size=(3, 128)))

    def view(person, camera):
        return View(str(person), str(camera), unit(crops(person, camera, 0.08) + tints[camera] * 0.6))

    # Half the people were also seen by the probes' camera, whose tint would draw every probe to them.
    views = [view(person, 0) for person in range(100)] + [view(person, 1) for person in range(50, 100)]
    probes = [view(person, 1) for person in range(50)]
    gallery = Gallery(views, probes)
    assert [gallery.identities[best] for best in gallery.scores(probes).argmax(axis=1)] == list(map(str, range(50)))


def test_a_probe_alone_is_not_misled_by_a_tint_like_those_of_known_cameras():
    tint = unit(np.random.default_rng(1).normal(size=128))
    views = [View(f"{n:02}", str(side), crops(n, side + 1) + 0.3 * side * tint) for n in range(60) for side in (-1, 1)]
    probes = [View("", "new", crops(n, 3) + 5 * tint) for n in range(60)]
    found = [Gallery(views, blind=blind).scores(probes).argmax(axis=1) == np.arange(60) for blind in (False, True)]
    assert found[1].all()
    assert not found[0].all()


@pytest.mark.parametrize(
    ("votes", "bib"),
    [({"0042": 0.9}, "42"), ({"F12": 0.9}, "F12"), ({"1317": 0.9}, "21317"), ({"3527": 0.5, "3521": 0.45}, "3521")],
)
def test_readings_are_matched_to_the_roster(votes, bib):
    bibs = ["42", "F12", "12", "21317", "3521"]
    found, confidence = best_number(votes, bibs, BibIndex(bibs))
    assert found == bib
    assert confidence > 0.4


def test_a_number_like_none_of_the_roster_is_no_bib():
    assert best_number({"2024": 0.99}, ["7", "815"], BibIndex(["7", "815"]))[1] == 0


def test_spellings_add_up_their_paths_and_need_a_gap_for_a_double_digit():
    odds = np.zeros((3, 38))
    odds[:, 2] = 1, 0.75, 1
    odds[1, 0] = 0.25
    assert spellings(odds) == pytest.approx({"1": 0.75, "11": 0.25})
