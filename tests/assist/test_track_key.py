"""The Track key through /predict, with real weights and no Label Studio."""

import copy
import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import requests
from PIL import Image

from importers.label_studio.results import annotation
from label_configs.roles import shipped_config
from ml_backend.models import segmenter
from ml_backend.runtime.settings import Settings
from ml_backend.server.serving import listening
from ml_backend.setup.demo import street_photo
from tests.assist import swaying
from tests.assist.pressing import Desk, key
from tests.assist.swaying import FRAME_COUNT, centre, click_on, share_on, true_box
from tests.browser.sliding import IN_PHOTO, in_pixels, overlap
from tests.command import eventually
from tracks.video import Video

ALL = range(1, FRAME_COUNT + 1)


@pytest.fixture(scope="module")
def settings(own_home, tmp_path_factory):
    media = tmp_path_factory.mktemp("media")
    swaying.write_clip(media / "sway.mp4")
    Image.fromarray(street_photo()).save(media / "street.jpg")
    return Settings.from_environment(own_home | {"LOCAL_FILES_DOCUMENT_ROOT": str(media), "PACER_OPEN_WAIT": "80"})


@pytest.fixture(scope="module")
def url(settings):
    with listening(settings, "127.0.0.1", 0) as backend:
        yield backend.settings.backend_url


@pytest.fixture
def desk(url):
    return Desk(url, "sway.mp4", frames=FRAME_COUNT)


def draw_ends(desk, region="a", name="jacket", first=1, last=FRAME_COUNT):
    drawn = [key(first, true_box(name, first), mine=1), key(last, true_box(name, last), False, rotation=0)]
    desk.draw(region, *copy.deepcopy(drawn))
    return drawn


def on(desk, region, name, frames=ALL):
    return share_on(name, lambda frame: desk.box(region, frame), frames)


def test_an_early_press_changes_nothing_and_a_later_one_fills_the_span(desk):
    drawn = draw_ends(desk)
    assert on(desk, "a", "jacket") < 0.3

    assert re.match(r"Analysing, \d+%", desk.press_once("a"))
    assert desk.answer == []

    status = desk.press("a")
    assert on(desk, "a", "jacket") > 0.95
    assert [desk.sequence("a")[0], desk.sequence("a")[-1]] == drawn
    assert len(desk.sequence("a")) < FRAME_COUNT / 3
    assert int(re.search(r"Check frame (\d+)", status)[1]) in desk.marks("a")
    assert re.search("Move .{16} Area .{16}", status)
    assert desk.who("a") == "P1"


def test_only_what_changed_is_tracked_and_only_around_the_edit(desk, settings):
    for region in ("saved", "predicted"):
        draw_ends(desk, region, "walker")
    desk.task["annotations"] = [{"result": copy.deepcopy(desk.results[:1])}]
    desk.task["predictions"] = [{"result": copy.deepcopy(desk.results[1:])}]
    draw_ends(desk)
    desk.move("a", 30, true_box("jacket", 30))
    desk.move("a", 60, true_box("jacket", 60))
    desk.press("a")
    assert desk.answered() == {"a", "check-a"}
    assert desk.press("a").startswith("Nothing has changed")
    assert desk.answer == []

    before = copy.deepcopy(desk.sequence("a"))
    before[1]["x"] += 1e-14
    desk.sequence("a")[1]["x"] += 1e-14
    machine = next(each for each in before if 30 < each["frame"] < 60)
    moved = desk.move("a", machine["frame"], true_box("jacket", machine["frame"]) + np.array([1, 0, 0, 0]))
    with listening(settings, "127.0.0.1", 0) as restarted:
        desk.url = restarted.settings.backend_url
        desk.press("a")
    assert moved in desk.sequence("a")
    for outside in (lambda each: each["frame"] <= 30, lambda each: each["frame"] >= 60):
        assert list(filter(outside, desk.sequence("a"))) == list(filter(outside, before))


def test_an_undone_answer_is_not_given_again_with_another_track(desk):
    draw_ends(desk, "undone")
    before = copy.deepcopy(desk.results)
    desk.press("undone")
    desk.results = before
    draw_ends(desk, "b", "coat")
    desk.press("b")
    assert desk.answered() == {"b", "check-b"}


@pytest.mark.parametrize("rate", [30, 24, 50])
def test_hidden_spans_stay_and_keyframes_return_as_sent_at_any_rate(url, rate):
    desk = Desk(url, "sway.mp4", fps=rate, frames=3 * rate)
    picture = lambda frame: int((frame - 1) / rate * 30 + 0.07) + 1  # noqa: E731
    frames = [(3, True), (rate, False), (rate + 9, True), (3 * rate - 5, False)]
    drawn = [key(frame, true_box("coat", picture(frame)), enabled) for frame, enabled in frames]
    desk.draw("a", *copy.deepcopy(drawn))
    shown = desk.shown("a")
    desk.press("a")
    assert desk.shown("a") == shown
    assert [each for each in desk.sequence("a") if "pacer" not in each] == drawn
    assert np.mean([overlap(desk.box("a", frame), true_box("coat", picture(frame))) > 0.7 for frame in shown]) > 0.95


def test_a_turned_box_stays_turned(desk):
    desk.draw("a", *(key(frame, true_box("jacket", frame), frame == 1, rotation=5) for frame in (1, 45)))
    desk.press("a")
    assert {each["rotation"] for each in desk.sequence("a")} == {5}
    assert on(desk, "a", "jacket", range(1, 46)) > 0.9


def test_a_box_with_a_negative_side_does_not_collapse_beside_machine_keyframes(desk):
    x, y, width, height = true_box("jacket", 10)
    drawn = [key(10, (x + width, y, -width, height)), key(20, true_box("jacket", 20), False)]
    desk.draw("a", *copy.deepcopy(drawn))
    desk.press("a")
    assert desk.sequence("a")[0] == drawn[0]
    assert on(desk, "a", "jacket", range(11, 21)) == 1


def test_annotators_who_press_at_once_each_get_their_own_answer(url):
    names = ["jacket", "coat", "walker"] * 2
    desks = [Desk(url, "sway.mp4", frames=FRAME_COUNT, task=100 + place) for place in range(len(names))]
    for place, (desk, name) in enumerate(zip(desks, names, strict=True)):
        draw_ends(desk, "a", name, first=1 + place, last=40)
    with ThreadPoolExecutor(len(desks)) as pool:
        list(pool.map(lambda desk: desk.press("a"), desks))
    for place, (desk, name) in enumerate(zip(desks, names, strict=True)):
        assert (desk.shown("a"), desk.who("a")) == (list(range(1 + place, 41)), "P1")
        assert on(desk, "a", name, desk.shown("a")) > 0.9


def test_an_open_end_grows_both_ways(desk):
    desk.draw("a", drawn := key(40, true_box("jacket", 40)))
    desk.press("a")
    assert on(desk, "a", "jacket") > 0.95
    assert drawn in desk.sequence("a")


def test_a_click_becomes_a_track_and_next_offers_another_box(desk):
    desk.draw("a", key(40, click_on("coat", 40)))
    desk.press("a")
    assert on(desk, "a", "coat") > 0.9
    first = desk.box("a", 40)
    desk.press("a", "next")
    assert overlap(desk.box("a", 40), first) < 0.9


@pytest.mark.parametrize("step", [20, 2])
def test_several_clicks_or_a_path(desk, step):
    desk.draw("a", *(key(frame, click_on("jacket", frame), frame < 81) for frame in range(1, 82, step)))
    desk.press("a")
    assert desk.shown("a") == list(range(1, 82))
    assert on(desk, "a", "jacket", range(1, 82)) > 0.8
    assert len(desk.sequence("a")) < 30


@pytest.mark.parametrize("known_by", ["Point", "attribute", "saved boxes"])
def test_a_small_target_keeps_its_size(desk, known_by):
    label = "Point" if known_by == "Point" else "Ball"
    tag = f'<Label value="{label}" small="{known_by == "attribute"}"/>'
    desk.config = desk.config.replace('<Label value="Person"/>', tag)
    drawn = [key(frame, true_box("ball", frame), frame < 60) for frame in (1, 60)]
    if known_by == "saved boxes":
        desk.draw("saved", *drawn, label=label)
        desk.task["annotations"] = [{"result": copy.deepcopy(desk.results)}]
    desk.draw("a", *drawn, label=label)
    desk.press("a")
    assert [each for each in desk.sequence("a") if "pacer" not in each] == drawn
    assert np.allclose([each["width"] for each in desk.sequence("a")], drawn[0]["width"], rtol=0.05)
    errors = [np.abs(centre(desk.box("a", frame)) - centre(true_box("ball", frame))).max() for frame in range(1, 61)]
    assert np.median(errors) < 1


def test_pre_labels_have_marks_and_a_correction_moves_the_tail_to_the_right_target(desk):
    prediction = desk.open()
    tracks = [each["id"] for each in desk.results if each["from_name"] == "box"]
    worst = [desk.of(f"check-{region}", "span")["score"] for region in tracks]
    assert prediction["score"] == pytest.approx(1 - np.mean(worst), abs=0.01)
    jacket, walker = (max(tracks, key=lambda region: on(desk, region, name)) for name in ("jacket", "walker"))
    assert desk.press(jacket).startswith("Nothing has changed")

    desk.press(jacket, f"swap {desk.who(walker)} 45")
    assert on(desk, jacket, "walker", range(45, 91)) > 0.9
    head = [each for each in desk.sequence(jacket) if each["frame"] < 20]
    desk.move(jacket, 55, true_box("jacket", 55))
    desk.press(jacket)
    assert desk.answered() == {jacket, f"check-{jacket}"}
    assert on(desk, jacket, "jacket") > 0.9
    assert desk.sequence(jacket)[: len(head)] == head

    exported = annotation(desk.results, "sway", Video.steady(swaying.SIZE_WH, 30, FRAME_COUNT), 30)
    assert (len(exported.annotation.tracks), exported.annotation.behaviours, exported.notes) == (len(tracks), (), [])


def test_snap_moves_a_rough_box_and_leaves_it_to_be_tracked(desk):
    rough = true_box("coat", 10) + np.array([-1.5, 3, 3, 4])
    desk.draw("a", key(10, rough))
    desk.press("a", "snap")
    assert overlap(desk.box("a", 10), true_box("coat", 10)) > 0.85 > overlap(rough, true_box("coat", 10))
    desk.press("a")
    assert on(desk, "a", "coat") > 0.9

    desk.of("a", "who")["value"]["text"] = ["P7"]
    desk.press("a", "snap 50")
    assert desk.who("a") == "P7"


def test_sam_gives_the_anchors(desk, monkeypatch):
    """With a stand-in that finds the other person after the first picture, as the solver never would."""

    def follow(pictures, prompt):
        for index, picture in enumerate(pictures):
            assert picture.shape[1::-1] == swaying.SIZE_WH
            yield prompt + 200 * bool(index) * np.array([1, 0, 1, 0])

    monkeypatch.setattr(segmenter, "follow", follow)
    drawn = draw_ends(desk, last=25)
    desk.press("a", "sam")
    assert desk.box("a", 13)[0] == pytest.approx(drawn[0]["x"] + 200 / 6.4, abs=0.01)
    assert [desk.sequence("a")[0], desk.sequence("a")[-1]] == drawn


def test_a_missing_video_is_named(url):
    desk = Desk(url, "gone.mp4")
    draw_ends(desk)
    assert "gone.mp4" in desk.press("a")
    assert desk.answer == []


def test_the_recorded_requests(url, shared):
    def results_of(body):
        reply = requests.post(f"{url}/predict", json=body, timeout=120).json()
        results = [each for answer in reply["results"] for each in answer["result"]]
        return "Analysing" not in str(results) and [results]

    answers = {}
    for path in (shared / "label-studio" / "wire").glob("predict_interactive_*.json"):
        body = json.loads(path.read_text())["body"]
        body["tasks"][0]["data"] |= {
            "video": "/data/local-files/?d=sway.mp4",
            "image": "/data/local-files/?d=street.jpg",
        }
        answers[Path(path).stem.removeprefix("predict_interactive_")] = [
            (each["id"], each["from_name"]) for each in eventually(partial(results_of, body), 300)[0]
        ]
    drawn = "u1gYLshKaC"
    assert answers["video_action_label"] == [
        (drawn, "box"),
        (drawn, "who"),
        (f"check-{drawn}", "span"),
        ("pacer-status", "status"),
    ]
    assert [tag for _, tag in answers["video_command"]] == ["box", "ident", "attr", "status"]
    assert answers["image_rectangle"] == [("K4dby_FEri", "box")]
    assert answers["image_click"] == [("box-j5fHumUHiV", "box"), ("box-ufI3grDTtM", "box")]
    assert answers["image_4clicks"] == [("box-R3SyYOrhpq", "box")]


def test_only_rectangles_of_the_smart_tool_are_snapped_until_they_are_accepted(url):
    desk = Desk(url, "street.jpg", config=shipped_config("image"), task=77)

    def rough(region, name):
        x, y, width, height = np.add(IN_PHOTO[name], (-15, -30, 25, 50)) / (8.1, 10.8, 8.1, 10.8)
        value = {"x": x, "y": y, "width": width, "height": height, "rotation": 0, "rectanglelabels": ["Person"]}
        return {"id": region, "from_name": "box", "to_name": "image", "type": "rectanglelabels", "value": value}

    def suggested(*drawn):
        return {each["id"]: each for each in desk.predict({"result": drawn})[0]["result"]}

    first, plain, second = rough("first", "walker"), rough("plain", "jacket"), rough("second", "coat")
    snapped = suggested(first)["first"]
    both = suggested(first, plain, second)
    assert (list(both), both["first"]) == (["first", "second"], snapped)
    assert snapped["value"] != first["value"]
    assert list(suggested(snapped, plain, both["second"], rough("third", "bus"))) == ["third"]

    desk.task["id"] += 1  # As after a restart.
    assert suggested(first, second) == {"first": first, "second": both["second"]}


def test_sam_finds_a_clicked_object_on_an_image(url):
    """The real model, on the bollard before the bus."""
    desk = Desk(url, "street.jpg", config=shipped_config("image"))
    value = {"x": 54.8, "y": 66, "keypointlabels": ["SAM"]}
    point = {"id": "p", "from_name": "click", "to_name": "image", "type": "keypointlabels", "value": value}
    replies = next(filter(None, (desk.predict({"result": [point]}) for _ in range(3))))
    (box,) = (each["value"] for each in replies[0]["result"])
    found = in_pixels([box[side] for side in ("x", "y", "width", "height")], (810, 1080))
    assert overlap(found, (426, 662, 36, 100)) > 0.6 > overlap(found, IN_PHOTO["bus"])
