"""What a correction does to the rest of its track and to the other tracks, through /predict with stand-in networks."""

import copy
import re
from itertools import count

import numpy as np
import pytest

from ml_backend.assist import retracking
from ml_backend.assist.corrections import Prior
from ml_backend.assist.editor_track import EditorTrack
from ml_backend.runtime.settings import Settings
from ml_backend.server.serving import listening
from tests.assist import crossing
from tests.assist.crossing import ALL, FRAME_COUNT, KITE_GONE, prelabel, swapped, true_box
from tests.assist.pressing import EditorDesk, key
from tests.golden.conftest import stand_ins  # noqa: F401
from tracks.keys import Key
from tracks.track import Keyframes

_TASKS = count(1)


@pytest.fixture(scope="module")
def url(stand_ins, tmp_path_factory):  # noqa: F811
    media = crossing.write_clip(tmp_path_factory.mktemp("media") / "crossing.mp4").parent
    settings = Settings.from_environment({"PACER_HOME": str(media / "home"), "LOCAL_FILES_DOCUMENT_ROOT": str(media)})
    with listening(settings, "127.0.0.1", 0) as backend:
        yield backend.settings.backend_url


def opened(url, results=()):
    desk = EditorDesk(url, "crossing.mp4", frames=FRAME_COUNT, task=next(_TASKS))
    desk.task["predictions"] = [{"result": list(results)}]
    desk.results = [each | {"origin": "prediction"} for each in copy.deepcopy(results)]
    return desk


def on(desk, who, name, frames=ALL):
    pieces = [each["id"] for each in desk.results if each["from_name"] == "who" and desk.who(each["id"]) == who]
    return crossing.share_on(name, lambda frame: [desk.box(piece, frame) for piece in pieces], frames)


@pytest.mark.parametrize("selected", ["P1", "P2"])
def test_a_box_on_the_right_target_undoes_a_swap_for_both(url, selected):
    desk = opened(url, swapped())
    drawn = copy.deepcopy(desk.move("P1", 120, true_box("east", 120)))
    assert re.match(r"Tracked P1. P2 changed with it, from frame 7\d on.", desk.press(selected))
    assert min(on(desk, "P1", "east"), on(desk, "P2", "west")) > 0.95
    assert drawn in desk.sequence("P1")
    assert desk.press("P2").startswith("Nothing has changed in P2.")


def test_a_swap_is_undone_from_its_head_too(url):
    desk = opened(url, swapped())
    desk.move("P1", 20, true_box("west", 20))
    assert "P2 changed with it, from frame 1 to 7" in desk.press("P1")
    assert min(on(desk, "P1", "west"), on(desk, "P2", "east")) > 0.95


@pytest.mark.parametrize("touch", ["moved", "trimmed", "renamed", "submitted", "locked", "named in a span"])
def test_a_pre_label_that_a_person_has_touched_stays(url, touch):
    desk = opened(url, swapped())
    if touch == "moved":
        desk.move("P2", 10, true_box("west", 10) + 0.1)
    elif touch == "trimmed":
        desk.press("P2", "trim 5 150")
    elif touch == "renamed":
        desk.of("P2", "who")["value"]["text"] = ["P9"]
    elif touch == "submitted":
        desk.task["annotations"] = [{"result": copy.deepcopy(desk.results)}]
    elif touch == "locked":
        desk.of("P2")["readonly"] = True
    else:
        span = {"id": "s", "to_name": "video", "from_name": "span", "type": "timelinelabels"}
        walk = span | {"value": {"ranges": [{"start": 90, "end": 99}], "timelinelabels": ["Walking"]}}
        desk.results += [walk, span | {"from_name": "who", "type": "textarea", "value": {"text": ["P1 P2"]}}]
        desk.save_draft()
    desk.move("P1", 120, true_box("east", 120))
    desk.press("P1")
    assert desk.answered() == {"P1", "check-P1"}
    assert on(desk, "P1", "east", range(100, 151)) > 0.9


@pytest.mark.parametrize(
    ("region", "frame", "interpolated"), [("P1", 120, False), ("P1", 150, True), ("P2", 1, True), ("P2", 30, True)]
)
def test_a_box_on_the_piece_that_continues_a_target_joins_it(url, region, frame, interpolated):
    desk = opened(url, prelabel("P1", ("east", 1, 60)) + prelabel("P2", ("east", 90, 150)))
    if interpolated:
        desk.extend(region, key(frame, true_box("east", frame), frame < 150))
    else:
        desk.add_keyframe(region, frame, true_box("east", frame))
    assert f"Joined {'P2' if region == 'P1' else 'P1'} to it." in desk.press(region)
    assert desk.who("P1") == desk.who("P2") == region
    assert sorted(desk.shown("P1") + desk.shown("P2")) == list(ALL)
    assert on(desk, region, "east") > 0.95

    for piece in ("P1", "P2"):
        middle = desk.shown(piece)[len(desk.shown(piece)) // 3]
        desk.move(piece, middle, true_box("west", middle))
        desk.press(piece)
        assert not set(desk.shown("P1")) & set(desk.shown("P2"))


def test_a_piece_on_the_way_to_a_later_box_is_joined(url):
    desk = opened(
        url, prelabel("P1", ("east", 1, 40)) + prelabel("P2", ("east", 95, 120)) + prelabel("P3", ("west", 1, 150))
    )
    desk.extend("P1", key(150, true_box("east", 150), False))
    assert "Joined P2 to it." in desk.press("P1")
    assert "P3" not in desk.answered()
    assert sorted(desk.shown("P1") + desk.shown("P2")) == list(ALL)
    assert on(desk, "P1", "east") > 0.9


def test_a_box_past_the_end_extends_a_pre_label_and_comes_back_as_sent(url):
    desk = opened(url, prelabel("P1", ("east", 1, 50)))
    drawn = copy.deepcopy(desk.add_keyframe("P1", 100, true_box("east", 100)))
    desk.press("P1")
    assert not drawn["enabled"]
    assert drawn in desk.sequence("P1")
    assert on(desk, "P1", "east") > 0.9

    desk.move("P1", 95, true_box("east", 95))
    desk.press("P1")
    assert drawn in desk.sequence("P1")
    assert desk.shown("P1") == list(ALL)


def test_a_persons_end_and_hidden_span_stay(url):
    desk = opened(url)
    desk.draw("a", key(1, true_box("east", 1)), key(40, true_box("east", 40), False))
    desk.press("a")
    desk.move("a", 40, true_box("east", 40) + 0.1)
    desk.add_keyframe("a", 100, true_box("east", 100))
    desk.press("a")
    assert desk.shown("a") == [*range(1, 41), 100]


def test_a_lost_target_is_said_and_a_later_box_goes_on(url):
    desk = opened(url)
    desk.draw("a", key(1, true_box("kite", 1)))
    said = re.search(r"P1 is lost after frame (\d+): put its box on a later frame.", desk.press("a"))
    assert int(said[1]) == desk.shown("a")[-1] == pytest.approx(KITE_GONE[0], abs=4)

    desk.add_keyframe("a", 115, true_box("kite", 115))
    assert "lost" not in desk.press("a")
    assert on(desk, "P1", "kite", range(115, 151)) > 0.9


def test_a_target_lost_on_the_way_back_is_said_too(url):
    desk = opened(url)
    desk.draw("a", key(140, true_box("kite", 140)))
    assert "P1 is lost before frame 111: put its box on an earlier frame." in desk.press("a")
    desk.add_keyframe("a", 20, true_box("kite", 20))
    assert "lost" not in desk.press("a")
    assert on(desk, "P1", "kite", range(1, 21)) > 0.9


def test_mending_the_frame_on_which_it_was_lost_extends_the_track(url):
    desk = opened(url)
    desk.draw("a", key(1, true_box("kite", 1)))
    desk.press("a")
    last = desk.shown("a")[-1]
    drawn = copy.deepcopy(desk.move("a", last, true_box("east", last)))
    desk.press("a")
    assert drawn in desk.sequence("a")
    assert on(desk, "P1", "east", range(last, 65)) > 0.9


def test_the_solver_is_told_of_the_tracks_that_a_person_vouches_for(url, monkeypatch):
    desk, told, solve = opened(url, prelabel("P1", ("ball", 1, 150))), [], retracking.solve
    desk.draw("west", key(1, true_box("west", 1)), key(150, true_box("west", 150), False))
    desk.press("west")
    monkeypatch.setattr(retracking, "solve", lambda *given: told.append(given[1].others) or solve(*given))
    desk.draw("east", key(1, true_box("east", 1)), key(150, true_box("east", 150), False))
    desk.press("east")
    ((other,),) = told
    assert (other.frames[-1], *other.xywh[-1]) == pytest.approx((149, *crossing.pixels("west", 150)))


@pytest.mark.parametrize(("moved_by", "stays"), [(2, True), (9, False)], ids=["nudge", "other target"])
def test_a_solution_that_strays_far_from_a_nudge_loses_no_boxes(moved_by, stays):
    keys = [Key(frame, (10, 10, 10, 10), True) for frame in (0, 100)]
    keys.insert(1, Key(10, (10 + moved_by, 10, 10, 10), True, machine=False))
    frames = np.arange(101)
    xywh = np.tile([10.0, 10, 10, 10], (101, 1))
    xywh[10:90, 0] = 40
    xywh[10] = keys[1].xywh
    merged = Prior.of(EditorTrack(keys), {10}, [], 30).merged(Keyframes.on_frames(frames, xywh), keys)
    assert merged.xywh[10].tolist() == list(keys[1].xywh)
    assert merged.xywh[40:75, 0] == pytest.approx(10 if stays else 40)
