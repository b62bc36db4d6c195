"""The commands that need no pictures, and what keeps a press safe. No model runs."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from exporters.label_studio.results import all_spans, results
from importers.label_studio.press import regions
from importers.label_studio.results import annotation
from label_configs.editing import with_assistance
from label_configs.roles import read_roles, shipped_config
from ml_backend.runtime.settings import Settings
from ml_backend.server.serving import listening
from tests.assist.pressing import Desk, key
from tests.server.fakes import FakePrelabeller
from tracks.annotation import Annotation
from tracks.track import Keyframes, Reading, StepFunction, Track
from tracks.video import Video


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    with listening(Settings(folder, local_files_root=folder), "127.0.0.1", 0, False, FakePrelabeller()) as backend:
        yield backend.settings.backend_url


@pytest.fixture
def desk(url, request):
    """P1 goes right and P2 left, from frame 11 to 51. There is no video."""
    desk = Desk(url, "clip.mp4", task=abs(hash(request.node.name)) % 10**9)
    desk.draw("a", key(11, (0, 0, 10, 20)), key(51, (40, 0, 10, 20), False), who="P1")
    desk.draw("b", key(11, (40, 5, 10, 20)), key(51, (0, 5, 10, 20), False), who="P2")
    return desk


def proposed(*names, label="Person", checks=True):
    xywh = np.array([[0, 0, 10, 10], [50, 9, 10, 10], [0, 50, 10, 10.0]])
    keyframes = Keyframes(np.array([0, 20, 40]), xywh, np.array([True, True, False]), np.zeros(3))
    marks = {20: 0.8, 3: 0.4, 35: 0.1} if checks else {}
    tracks = tuple(Track(f"new{who}", keyframes, label, who=who, checks=marks) for who in names)
    return results(
        Annotation("clip", Video.steady((100, 100), 30, 60), tracks), read_roles(shipped_config("video")), 30
    )


@pytest.mark.parametrize("typed", ["trim 20 30", " Trim 20-30 ", "trim from frame 20 to 30.", "TRIM: 30, 20"])
def test_trim(desk, typed):
    assert desk.press("a", typed) == "Trimmed to frames 20 to 30."
    assert desk.shown("a") == list(range(20, 31))
    assert desk.box("a", 25)[0] == pytest.approx(14)
    assert desk.of("a", "cmd") is None


def test_split_makes_a_new_target_and_merge_undoes_that(desk):
    first, last = copy.deepcopy(desk.sequence("a"))
    desk.results.append(desk.of("a", "who") | {"from_name": "identity", "value": {"text": ["42"]}})
    desk.press("a", "split 31")
    (tail,) = desk.answered() - {"a"}
    assert (desk.shown("a"), desk.shown(tail)) == (list(range(11, 31)), list(range(31, 52)))
    assert (desk.sequence("a")[0], desk.sequence(tail)[-1]) == (first, last)
    assert (desk.who("a"), desk.who(tail)) == ("P1", "P3")
    assert desk.of("a", "identity")
    assert not desk.of(tail, "identity")
    assert desk.of(tail)["value"]["labels"] == ["Person"]

    assert "both show on frame 31" in desk.press(tail, "merge P2")
    assert desk.who(tail) == "P3"
    desk.press(tail, "merge p1")
    assert desk.who(tail) == "P1"


def test_swap_exchanges_the_tails(desk):
    desk.task["annotations"] = [{"result": copy.deepcopy(desk.results)}]
    before = {region: [desk.box(region, frame) for frame in range(11, 52)] for region in "ab"}
    desk.press("a", "swap P2 31")
    for one, other in ("ab", "ba"):
        assert np.allclose([desk.box(one, frame) for frame in range(11, 52)], before[one][:20] + before[other][20:])
    assert desk.press("a").startswith("Nothing has changed")


def test_swap_leaves_a_read_only_track_alone(desk):
    desk.of("b")["readonly"] = True
    before = copy.deepcopy(desk.sequence("b"))
    assert "P2 is read-only" in desk.press("a", "swap P2 31")
    assert desk.sequence("b") == before


def test_merge_leaves_a_read_only_piece_alone(desk):
    desk.draw("c", key(53, (0, 0, 10, 20), False), who="P3")
    desk.draw("d", key(56, (0, 0, 10, 20), False), who="P3")
    desk.of("d")["readonly"] = True
    assert "a piece of P3 is read-only" in desk.press("c", "merge P1")
    assert (desk.who("c"), desk.who("d")) == ("P3", "P3")


def saved(desk):
    return annotation(desk.results, "clip", Video.steady((100, 100), 30, 60), 30).annotation


def with_spans(desk, *commands):
    desk.config = shipped_config("behaviours")
    for region, typed in commands:
        desk.press(region, typed)
    desk.task["drafts"] = [{"result": copy.deepcopy(desk.results)}]


def spans(desk):
    return sorted((one.who, one.span.first + 1, one.span.last + 1) for one in all_spans(saved(desk)))


def test_spans_follow_a_split_and_a_merge(desk):
    with_spans(desk, ("a", "does Walking 12 20"), ("a", "occluded 25 40"), ("a", "group P2 31 50"))
    assert desk.press("a", "split 31").endswith("Spans that followed: 2.")
    assert spans(desk) == [("P1", 12, 20), ("P1", 25, 30), ("P2 G1", 31, 50), ("P3", 31, 40), ("P3 G1", 31, 50)]
    (tail,) = (track.id for track in saved(desk).tracks if track.who == "P3")
    with_spans(desk)
    desk.press(tail, "merge P1")
    assert spans(desk) == [("P1", 12, 20), ("P1", 25, 30), ("P1", 31, 40), ("P1 G1", 31, 50), ("P2 G1", 31, 50)]


def test_spans_follow_a_swap_but_not_those_of_a_later_piece(desk):
    desk.draw("c", key(55, (0, 0, 10, 20)), key(60, (0, 0, 10, 20), False), who="P1")
    with_spans(desk, ("a", "does Walking"), ("b", "occluded 40 45"), ("c", "occluded 56 58"))
    desk.press("a", "swap P2 31")
    assert spans(desk) == [("P1", 11, 30), ("P1", 40, 45), ("P1", 56, 58), ("P2", 31, 51)]


def test_spans_are_not_taken_from_a_draft_that_lags(desk):
    with_spans(desk, ("a", "does Walking"))
    desk.move("b", 20, (5, 5, 10, 10))
    assert "from frame 31 on, rename P1's to P3 yourself" in desk.press("a", "split 31")
    assert spans(desk) == [("P1", 11, 51)]


def test_imported_visibility_and_flag_stay_with_their_boxes(desk):
    first, second = saved(desk).tracks
    readings = {
        Reading.VISIBILITY: StepFunction(np.array([10, 25, 40]), np.array([0.9, 0.5, 0.2])),
        Reading.FLAG: StepFunction(np.array([10]), np.array([0.0])),
    }
    imported = replace(saved(desk), tracks=(replace(first, readings=readings), second))
    desk.results = results(imported, read_roles(desk.config), 30).results

    def read(who, *frames):
        (track,) = (track for track in saved(desk).tracks if track.who == who)
        return [track.readings[name].at(np.array(frames)).tolist() for name in readings]

    desk.press("a", "split 36")
    assert read("P3", 35, 45) == [[0.5, 0.2], [0, 0]]
    desk.press("a", "swap P2 21")
    assert read("P1", 19, 20) == [[0.9, 1], [0, 1]]
    assert read("P2", 19, 20, 30) == [[1, 0.9, 0.5], [1, 0, 0]]


@pytest.mark.parametrize("typed", ["trim 1 30", "split 30", "swap P2 5"])
def test_a_cut_leaves_a_correction_to_be_tracked(desk, typed):
    desk.results = proposed("P1", "P2").results
    desk.move("newP1", 10, (5, 5, 10, 10))
    desk.press("newP1", typed)
    tracks = regions(desk.results, read_roles(desk.config)).values()
    assert [frame + 1 for track in tracks if track.sequence for frame in track.edits([])] == [10]


@pytest.mark.parametrize(
    ("tag", "kind", "value"),
    [("shape", "choices", ["Point"]), ("age", "choices", ["child"]), ("size", "number", 3), ("notes", "text", ["hat"])],
)
def test_both_halves_of_a_split_have_the_regions_values(desk, tag, kind, value):
    desk.results.append(desk.of("a", "who") | {"from_name": tag, "type": kind, "value": {kind: value}})
    desk.press("a", "split 31")
    assert [desk.of(region, tag)["value"] for region in desk.answered()] == [{kind: value}] * 2


def test_linear_drops_only_machine_keyframes_and_keeps_notes(desk):
    desk.results = proposed("P1").results
    desk.of("newP1")["meta"]["text"].append("Maybe 42\n")
    assert desk.marks("newP1") == [4, 21]
    moved = desk.move("newP1", 10, (5, 5, 10, 10))
    desk.press("newP1", "linear")
    assert [each["frame"] for each in desk.sequence("newP1")] == [1, 10, 41]
    assert desk.sequence("newP1")[1] == moved
    assert [line.split()[0] for line in desk.of("newP1")["meta"]["text"]] == ["Maybe", "Move", "Area"]


def test_an_imported_track_is_left_alone_and_its_keyframes_are_a_persons(desk):
    desk.results = proposed("P1", checks=False).results
    assert desk.press("newP1").startswith("Nothing has changed")
    desk.press("newP1", "linear")
    assert len(desk.sequence("newP1")) == 3


def test_late_pre_labels_of_the_same_class_come_once_and_take_no_name(desk):
    assert "no pre-labels yet" in desk.press("a", "prelabels")
    desk.task["predictions"] = [{"result": proposed("P1", "P7").results + proposed("P8", label="Car").results}]
    assert "Car" in desk.press("a", "prelabels")
    assert desk.answered() == {"a", "newP1", "check-newP1", "newP7", "check-newP7"}
    assert [desk.who(region) for region in ("a", "newP1", "newP7")] == ["P1", "P9", "P7"]
    desk.press("a", "prelabels")
    assert desk.answered() == {"a"}


def apart(*names):
    """Pre-labels side by side, each moving down by 40 from frame 1 to 41."""
    tracks = []
    for place, who in enumerate(names):
        xywh = np.array([[20 * place, 50, 10, 10], [20 * place, 90, 10, 10.0]])
        keyframes = Keyframes(np.array([0, 40]), xywh, np.array([True, False]), np.zeros(2))
        tracks.append(Track(f"new{who}", keyframes, "Person", who=who, checks={20: 0.8}))
    annotated = Annotation("clip", Video.steady((100, 100), 30, 60), tuple(tracks))
    return results(annotated, read_roles(shipped_config("video")), 30).results


@pytest.mark.parametrize("label", ["Person", "Car"])
@pytest.mark.parametrize("frames", [[21], [1, 11, 41]])
def test_late_pre_labels_leave_out_who_is_drawn_already(desk, frames, label):
    desk.task["predictions"] = [{"result": apart("P5", "P6", "P7")}]
    desk.draw("mine", *(key(frame, (21, 49 + frame, 11, 11)) for frame in frames), label=label)
    desk.draw("crossing", key(1, (70, 50, 10, 10)), key(21, (40, 70, 10, 10)), key(41, (10, 90, 10, 10)))
    desk.save_draft()
    assert desk.press("a", "prelabels") == "Added 2 pre-labels."
    assert desk.answered() == {"a", "newP5", "check-newP5", "newP7", "check-newP7"}


@pytest.mark.parametrize("deleted", [{"newP6", "check-newP6"}, {"newP5", "newP6"}], ids=["one", "all but their marks"])
def test_deleted_pre_labels_come_back_only_when_asked_for(desk, deleted):
    desk.task["predictions"] = [{"result": apart("P5", "P6")}]
    desk.results += [each for each in apart("P5", "P6") if each["id"] not in deleted]
    desk.save_draft()
    assert "type prelabels all" in desk.press("a", "prelabels")
    assert desk.answered() == {"a"}
    desk.press("a", "prelabels all")
    assert desk.of("newP5")
    assert desk.of("newP6")


def test_a_command_on_the_second_video_sees_only_that_videos_regions(desk):
    second = '<Video name="side" value="$video" frameRate="$fps"/><VideoRectangle name="more" toName="side"/></View>'
    desk.config = with_assistance(desk.config.rpartition("</View>")[0] + second)
    desk.task["predictions"] = [{"result": apart("P5")}]
    box = desk.of("a") | {"from_name": "more", "to_name": "side"}

    def typed(text):
        command = box | {"from_name": "cmd_side", "type": "textarea", "value": {"text": [text]}}
        return desk.predict({"result": [box, command]})[0]["result"]

    assert [each["from_name"] for each in typed("split 31")] == ["more", "who_side"] * 2 + ["status"]
    assert "no pre-labels" in typed("prelabels")[-1]["value"]["text"][0]


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("help", "swap P2 120"),
        ("?", "swap P2 120"),
        ("help trim", "keeps frames 10 to 200"),
        ("mrege P2", "Did you mean merge P2?"),
        ("xyzzy", "Commands: track"),
        ("split", "like this: split 120"),
        ("split soon", "like this: split 120"),
        ("trim 10", "like this: trim 10 200"),
        ("split 11", "runs from frame 11 to 51"),
        ("split 999", "runs from frame 11 to 51"),
        ("trim 52 60", "nothing would be left"),
        ("merge P9", "there are P2"),
        ("swap P1 20", "P1 is this track"),
        ("swap P2 55", "cannot be swapped"),
    ],
)
def test_a_command_that_cannot_run_says_why_and_only_clears_its_field(desk, typed, said):
    before = copy.deepcopy(desk.results[:2])
    assert said in desk.press("a", typed)
    assert desk.answer == before


def test_the_track_key_is_no_class(desk):
    desk.draw("c", key(1, (0, 0, 10, 20)), label="Track")
    desk.press("c", "trim 1 5")
    assert "labels" not in desk.of("c")["value"]


@pytest.mark.parametrize("broken", [{"x": None}, {"frame": "soon"}, {"width": 1e300}])
def test_a_broken_keyframe_is_named(desk, broken):
    desk.sequence("b")[0].update(broken)
    assert "region b" in desk.press("b")
    assert desk.answer == []
