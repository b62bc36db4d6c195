"""The presses that look at pictures. Their golden files change with the solver."""

import copy

import numpy as np
import pytest

from tests.assist.pressing import key
from tests.golden.comparing import TRACKED, as_seen
from tests.golden.street import percent


def rough(name, frame):
    return percent(name, frame) + np.array([-1, -2, 1.5, 3])


def centre(name, frame):
    return percent(name, frame)[:2] + percent(name, frame)[2:] / 2


def click(name, frame):
    return key(frame, (*centre(name, frame) - 0.5, 1, 1))


@pytest.mark.parametrize(
    "drawn",
    [
        [key(5, percent("walker", 5)), key(55, percent("walker", 55), False)],
        [key(5, percent("ball", 5)), key(30, percent("ball", 30)), key(55, percent("ball", 55), False)],
        [key(30, percent("walker", 30))],
    ],
    ids=["detected", "unknown", "open-ended"],
)
def test_track(new_desk, golden, drawn):
    desk = new_desk()
    desk.draw("a", *copy.deepcopy(drawn))
    desk.press("a")
    assert all(each in desk.sequence("a") for each in drawn)
    golden(answer(desk), TRACKED)


def test_correction_of_a_prelabel(new_desk, golden):
    desk = new_desk()
    desk.open()
    moved = copy.deepcopy(desk.move(region := desk.results[0]["id"], 20, desk.box(region, 20) + np.array([0, 4, 0, 0])))
    desk.press(region)
    assert desk.box(region, 20).tolist() == [moved[side] for side in ("x", "y", "width", "height")]
    golden(answer(desk), TRACKED)


@pytest.mark.parametrize("then", [None, "next"], ids=["alone", "next"])
def test_click(new_desk, golden, then):
    desk = new_desk()
    desk.draw("a", click("walker", 20))
    desk.press("a")
    if then:
        desk.press("a", then)
    golden(answer(desk), TRACKED)


@pytest.mark.parametrize("command", ["track", "snap"])
def test_command(new_desk, golden, command):
    desk = new_desk()
    desk.draw("a", key(10, rough("walker", 10)), key(30, rough("walker", 30), False))
    desk.press("a", command)
    golden(answer(desk), TRACKED)


def test_late_prelabels(new_desk, golden):
    desk = new_desk()
    desk.open()
    desk.results = []
    desk.draw("a", key(1, percent("bystander", 1)), key(60, percent("bystander", 60), False))
    desk.press("a", "prelabels")
    golden(answer(desk), TRACKED)


@pytest.mark.parametrize("tool", ["click", "extreme", "rectangle"])
def test_image(new_desk, golden, tool):
    def result(name, tag, kind, label, **place):
        return {"id": name, "from_name": tag, "to_name": "image", "type": kind, "value": place | {kind: [label]}}

    def point(name, label, xy):
        return result(name, "click", "keypointlabels", label, x=xy[0], y=xy[1])

    middle, half = centre("walker", 10), percent("walker", 10)[2:] / 2
    sides = enumerate([(0, -1), (0, 1), (-1, 0), (1, 0)])
    box = dict(zip(("x", "y", "width", "height"), rough("walker", 10), strict=True))
    drawn = {
        "click": [point("a", "Click", middle)],
        "extreme": [point(f"e{number}", "Extreme", middle + half * side) for number, side in sides],
        "rectangle": [result("a", "box", "rectanglelabels", "Person", rotation=0, **box)],
    }[tool]
    (reply,) = new_desk("image", "street.png").predict({"result": drawn})
    golden(reply, TRACKED / 4)


def answer(desk):
    return as_seen([*desk.answer, {"id": "status", "from_name": "status", "value": {"text": [desk.status]}}])
