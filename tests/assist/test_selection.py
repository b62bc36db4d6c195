"""Which track a press is for, and which command is meant. Straight lines stand in for the solver."""

import copy
from contextlib import contextmanager
from datetime import datetime
from types import SimpleNamespace

import numpy as np
import pytest

from importers.label_studio.press import regions
from label_configs.roles import shipped_config
from ml_backend.assist import selection, track_key
from ml_backend.assist.image_press import group_extreme_points
from ml_backend.assist.press import Press
from ml_backend.runtime.settings import Settings
from ml_backend.server.serving import listening
from tests.assist.pressing import Desk, EditorDesk, key
from tests.server.fakes import FakePrelabeller


@contextmanager
def server(folder):
    with listening(Settings(folder, local_files_root=folder), "127.0.0.1", 0, False, FakePrelabeller()) as backend:
        yield backend.settings.backend_url


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    """The second server has seen no press: it is the first after a restart."""
    with server(tmp_path_factory.mktemp("one")) as one, server(tmp_path_factory.mktemp("other")) as other:
        yield one, other


@pytest.fixture(autouse=True)
def solver(monkeypatch):
    def retrack(press, region):
        track = press.track(region)
        track.keys.append(track.keys[-1]._replace(frame=track.keys[-1].frame + 1, machine=True, sent=None))
        press.put_track(region, track)
        return f"Tracked {press.title(region)}."

    monkeypatch.setattr(track_key, "retrack", retrack)


@pytest.fixture
def desk(urls, request):
    """With two tracks that Pacer has answered: P1 is a, and P2 is b."""
    desk = getattr(request, "param", EditorDesk)(urls[0], "clip.mp4", task=abs(hash(request.node.name)) % 10**9)
    for place, region in enumerate("ab"):
        desk.draw(region, key(1, (20 * place, 0, 10, 20)), key(50, (20 * place, 40, 10, 20)))
        desk.press(region)
    return desk


@pytest.fixture(params=["running", "restarted"])
def later(request, desk, urls):
    """Time passes, so that the editor saves a draft."""

    def wait():
        desk.save_draft()
        desk.url = urls[request.param == "restarted"]

    return wait


def leave(desk, what):
    if what == "a drawn box":
        desk.draw("left", key(1, (70, 0, 10, 20)))
    else:
        desk.move("b", 10, (25, 5, 10, 20))
    if what == "an undone answer":
        desk.press("b")
        desk.undo()


@pytest.mark.parametrize("what", ["a drawn box", "a moved box", "an undone answer"])
@pytest.mark.parametrize("moved", [False, True])
def test_what_was_left_stays_when_another_track_is_pressed(desk, later, what, moved):
    leave(desk, what)
    later()
    if moved:
        desk.move("a", 10, (5, 5, 10, 20))
    assert desk.press("a").startswith("Tracked P1." if moved else "Nothing has changed in P1.")
    assert desk.answered() == {"a"}
    for _ in range(2):
        assert desk.press("a").startswith("Nothing has changed")
        assert desk.answered() <= {"a"}


@pytest.mark.parametrize("what", ["a drawn box", "a moved box", "an undone answer"])
def test_what_was_left_is_tracked_when_it_is_pressed(desk, later, what):
    leave(desk, what)
    desk.press("a")
    desk.move("a", 10, (5, 5, 10, 20))
    later()
    region = "left" if what == "a drawn box" else "b"
    assert desk.press(region).startswith("Tracked")
    assert desk.answered() == {region}


def test_a_press_shows_however_often_it_comes_and_whenever_the_draft_was_saved(desk):
    for number in range(3):
        desk.draw(f"left{number}", key(1, (70, 0, 10, 20)))
        desk.touch("a")
        if number:
            desk.save_draft()
        assert desk.press("a").startswith("Nothing has changed in P1.")


def test_of_new_boxes_the_last_changed_is_tracked_and_the_other_named(desk, later):
    for place, region in enumerate("cd"):
        desk.draw(region, key(5 + place, (60, 0, 10, 20)))
    later()
    desk.move("c", 20, (70, 0, 10, 20))
    assert desk.press("c").startswith("Tracked P3. Not tracked: the Person from frame 6.")
    assert desk.answered() == {"c"}


def test_a_name_typed_on_a_saved_track_does_not_take_the_next_press(desk):
    desk.task["annotations"] = [{"result": copy.deepcopy(desk.results)}]
    desk.type("a", "42", "identity")
    desk.draw("c", key(1, (60, 0, 10, 20)))
    assert desk.press("c").startswith("Tracked P3.")


@pytest.mark.parametrize("desk", [Desk], indirect=True)
def test_a_program_that_keeps_no_origins_gets_its_latest_change(desk):
    desk.draw("left", key(1, (70, 0, 10, 20)))
    desk.draw("c", key(1, (50, 0, 10, 20)))
    for region in "cabca":
        desk.move(region, 10, (len(desk.sequence(region)), 5, 10, 20))
        before = copy.deepcopy(desk.results)
        for _ in range(2):
            desk.results = copy.deepcopy(before)
            desk.press(region)
            assert desk.answered() == {region}
    assert desk.press("a").startswith("Nothing has changed")


@pytest.mark.parametrize("how", ["unanswered", "restored by undo"])
@pytest.mark.parametrize(("region", "typed"), [("a", None), ("b", None), ("b", "trim 2 30"), ("new", None)])
def test_an_old_command_is_cleared_and_not_run(desk, later, how, region, typed):
    desk.type("a", "trim 4 20")
    if how == "restored by undo":
        desk.press("b")
        desk.undo()
    later()
    whole = desk.shown("a")
    desk.draw("new", key(1, (70, 0, 10, 20)))
    assert desk.press(region, typed).endswith("Not run: trim 4 20 on P1. Type it again.")
    assert (desk.shown("a"), desk.of("a", "cmd")) == (whole, None)
    assert (desk.shown("b")[-1] == 30) == bool(typed)
    assert desk.press("a", "trim 4 20") == "Trimmed to frames 4 to 20."


def test_an_old_command_that_no_draft_has_yet_gives_way_to_a_press(desk):
    desk.type("a", "trim 4 20")
    assert desk.press("b").startswith("Nothing has changed in P2.")
    assert desk.shown("a")[0] == 1


@pytest.mark.parametrize("drawn", [False, True])
def test_a_draft_that_is_saved_with_the_request_does_not_make_its_command_old(desk, monkeypatch, drawn):
    desk.type("a", "trim 4 20")
    if drawn:
        desk.draw("c", key(1, (70, 0, 10, 20)))
    desk.save_draft(seconds_ago=0)
    saved = datetime.fromisoformat(desk.task["drafts"][0]["updated_at"])
    monkeypatch.setattr(selection, "time", SimpleNamespace(time=saved.timestamp))
    assert desk.press("c" if drawn else "a").startswith("Tracked P3." if drawn else "Trimmed")


def test_an_undone_command_runs_when_typed_again(desk):
    for _ in range(2):
        assert desk.press("a", "trim 4 20") == "Trimmed to frames 4 to 20."
        desk.undo()


def test_a_command_runs_at_once_after_naming_another_track(desk):
    desk.type("b", "P9", "who")
    assert desk.press("a", "swap P9 20").startswith("Swapped")


def test_without_a_key_no_span_is_overwritten_from_a_draft(desk):
    desk.config = shipped_config("behaviours")
    desk.press("a", "does Walking")
    desk.save_draft()
    assert "rename P1's to P3 yourself" in desk.press("a", "split 31")
    assert all(each["from_name"] != "span" for each in desk.answer)


def test_a_track_that_is_edited_while_a_command_waits_for_spans_keeps_the_edit(desk, monkeypatch):
    desk.config = shipped_config("behaviours")
    desk.press("a", "does Walking")

    def next_draft(press, region):
        desk.move("a", 10, (5, 5, 10, 20))
        return regions(desk.results, press.roles)

    monkeypatch.setattr(Press, "next_draft", next_draft)
    assert "edited meanwhile" in desk.press("a", "split 31")
    assert desk.answer == []


DIAMOND = np.array([[0, 5], [4, 0], [10, 6], [5, 10.0]])


@pytest.mark.parametrize(
    ("points", "starts"),
    [
        (DIAMOND[:3], []),
        (DIAMOND, [0]),
        ([[0, 0], [0, 0.5], [10, 10], [9.5, 10]], [0]),
        ([*DIAMOND, *(DIAMOND[:3] + 20)], [0]),
        ([[-30, 5], *DIAMOND], [1]),
        ([[50, 50], *DIAMOND, *(DIAMOND + 20)], [1, 5]),
        ([*DIAMOND, [50, 50], *(DIAMOND + 20)], [0, 5]),
    ],
)
def test_extreme_points_are_grouped_past_stray_ones(points, starts):
    assert group_extreme_points(np.array(points, dtype=float)) == starts
