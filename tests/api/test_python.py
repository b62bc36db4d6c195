"""The Python interface, and the examples in its page of the docs."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from label_studio_sdk import LabelStudio

import pacer
from label_configs.roles import shipped_config
from ml_backend.assist.refining import refine
from ml_backend.assist.track_key import PARAMS
from ml_backend.runtime.settings import Settings
from tests.assist.scenes import opened
from tests.clips import numbered_clip
from tests.golden import street
from tracks.boxes import iou, to_xyxy

*EXAMPLES, WITH_STUDIO = re.findall(
    r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/python.md").read_text(), re.S
)
FRAMES = np.arange(street.FRAME_COUNT)
VIDEO = pacer.Video.steady((street.WIDTH, street.HEIGHT), 30, street.FRAME_COUNT)


def true_boxes(name, frames=FRAMES):
    return np.array([street.pixels(name, frame + 1) for frame in frames], float)


def drawn(frames, xywh=None, *, is_open=False, id="a", **about):
    xywh = np.tile([10.0, 10, 20, 40], (len(frames), 1)) if xywh is None else np.array(xywh, float)
    enabled = np.array([True] * (len(frames) - 1) + [is_open])
    return pacer.Track(id, pacer.Keyframes(np.array(frames), xywh, enabled, np.zeros(len(frames))), **about)


def truth():
    people = enumerate(("walker", "runner", "bystander"), 1)
    tracks = (drawn(FRAMES, true_boxes(name), id=name, who=f"P{number}", label="Person") for number, name in people)
    return pacer.Annotation("street", VIDEO, tuple(tracks))


def overlap(track, name):
    found = track.keyframes
    return (iou(to_xyxy(found.boxes(FRAMES)), to_xyxy(true_boxes(name))) * found.visible(FRAMES)).mean()


def test_importing_it_loads_nothing_heavy():
    code = "import sys, pacer; print(*{'torch', 'flask', 'label_studio_sdk', 'httpx', 'scipy', 'cv2'} & {*sys.modules})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_the_examples(folder):
    pacer.write(truth(), "mot", "truth")
    exec("\n".join(EXAMPLES), made := {})
    assert [track.label for track in made["proposed"].tracks] == ["Person"] * 3
    assert made["figures"]["HOTA"] > 75 and made["figures"] == pacer.evaluate(truth(), [made["proposed"]])
    assert [(one.name, len(one.tracks)) for one in made["annotations"]] == [("street", 3)]
    assert list(folder.glob("gallery/**/*.jpg")) and overlap(made["followed"], "walker") > 0.8


def test_the_example_with_label_studio(folder, studio, monkeypatch):
    project = studio.new_project(shipped_config("video"))
    studio.upload(project, folder / "street.mp4")
    (folder / "broken.mp4").write_text("no video")
    broken = studio.upload(project, folder / "broken.mp4")
    with monkeypatch.context() as patch:
        for name, value in studio.environment.items():
            patch.setenv(name, value)
        exec(WITH_STUDIO.replace("project=7", f"project={project}"), made := {"pacer": pacer})
        assert len(pacer.read(f"project:{project}")[0].tracks) == 3
    assert (made["outcome"].done, list(made["outcome"].failures)) == (1, [broken])
    studio.upload(project, folder / "street.mp4")
    assert pacer.prelabel(LabelStudio(base_url=f"{studio.url}/", api_key=studio.token), project).done == 1
    studio.api("DELETE", f"/api/projects/{project}/")


def test_track_takes_one_label_and_says_which_it_cannot_find(folder, caplog):
    assert [track.label for track in pacer.track(folder / "street.mp4", "Car").tracks] == ["Car"]
    pacer.track("street.mp4", ["Car", "Quokka"])
    assert "no class for Quokka" in caplog.text


def test_what_is_written_is_read_back(folder):
    pacer.write([truth()], "mot", "out", results=True)
    (read,) = pacer.read(next(folder.glob("out/**/street.txt")), size_wh=VIDEO.size_wh, fps=30)
    assert np.array_equal(read.tracks[0].keyframes.boxes(FRAMES), true_boxes("walker"))


def test_each_sequence_gets_a_folder_of_its_own_inside_the_output(folder):
    pacer.write([truth(), truth(), replace(truth(), name="../up")], "mot", "out")
    assert {one.name for one in pacer.read("out")} == {"street", "street-2", "_up"}


def test_refine_keeps_the_boxes_exactly_and_fills_between_them(folder):
    given = drawn([0, 59], true_boxes("walker", [0, 59]) + 0.1, who="P4")
    found = pacer.refine("street.mp4", given)
    assert overlap(given, "walker") < 0.6 and overlap(found, "walker") > 0.8 and found.who == "P4"
    assert np.array_equal(found.keyframes.xywh[[0, -1]], given.keyframes.xywh) and len(found.keyframes) < 40


def test_refine_turns_a_click_into_a_track_unless_the_target_is_that_small(folder):
    x, y, width, height = street.pixels("car", 31)
    click = drawn([30], [[x + width / 2 - 2, y + height / 2 - 2, 4, 4]], is_open=True)
    assert overlap(pacer.refine("street.mp4", click), "car") > 0.8
    assert pacer.refine("street.mp4", click, keep_size=True).keyframes.xywh[:, 2:] == pytest.approx(4)


def test_refine_goes_on_where_one_press_would_stop(folder):
    footage, frames = opened(folder / "street.mp4"), [0, 20, 40, 59]
    detector = pacer.wiring.make_prelabeller(Settings.from_environment()).models.detector()
    one_gap = 25 * PARAMS.cache_bytes_a_frame
    found = refine(footage, detector, drawn(frames, true_boxes("walker", frames)), one_gap, False)
    assert overlap(found, "walker") > 0.88
    with pytest.raises(pacer.PacerError, match="from frame 0 to 59 is too far"):
        refine(footage, detector, drawn([0, 59]), one_gap, False)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: pacer.track("gone.mp4"), "gone.mp4"),
        (lambda: pacer.track("street.mp4", ["Quokka"]), "none of the labels Quokka"),
        (lambda: pacer.read("gone"), "gone"),
        (lambda: pacer.write(truth(), "moot", "out"), "no format named 'moot'"),
        (lambda: pacer.write([], "mot", "out"), "no annotation"),
        (lambda: pacer.evaluate(truth(), []), "no annotation"),
        (lambda: pacer.refine("street.mp4", drawn([0, 60])), "outside the video's frames, 0 to 59"),
        (lambda: pacer.refine("street.mp4", drawn([0], [[1, 1, np.nan, 5]])), "not a number"),
    ],
)
def test_bad_input_is_refused(folder, call, cause):
    with pytest.raises(pacer.PacerError, match=cause):
        call()


def test_check_finds_nothing_in_sound_work():
    pieces = drawn([0, 20], who="P1"), drawn([21, 40], id="b", who="p01", is_open=True)
    assert pacer.check([truth(), pacer.Annotation("pieces", VIDEO, pieces)]) == []


def test_check_finds_each_kind_of_mistake(folder):
    tracks = (
        drawn([0, 30], who="P1", label="Person"),
        drawn([25, 40], id="b", who="p1", label="Person"),
        drawn([5], id="c", who="P2", label="Person", is_open=True),
        drawn([10, 12], id="d"),
    )
    spans = pacer.Behaviour("Walking", pacer.Span(50, 59), "P1"), pacer.Behaviour("Walking", pacer.Span(3, 4))
    faulty = pacer.Annotation("street", VIDEO, tracks, behaviours=spans)
    assert [finding[:6] for finding in pacer.check(faulty)] == [
        ("street", None, "P2", 6, 59, "left open"),
        ("street", None, "P1", 50, 59, "span"),
        ("street", None, "p1", 25, 30, "shared name"),
        ("street", None, "", 10, 12, "no label"),
        ("street", None, "", 3, 4, "span"),
    ]
    shorter = numbered_clip(folder / "short.mp4", 50)
    assert {finding[3:6] for finding in pacer.check(truth(), video=shorter)} == {(50, 59, "past the end")}

    pacer.write(replace(faulty, tracks=tracks[2:3], behaviours=()), "label-studio", "out")
    (task,) = json.loads(Path("out/tasks.json").read_text())
    Path("tasks.json").write_text(json.dumps([task | {"id": 12}]))
    assert [finding[:6] for finding in pacer.check("tasks.json")] == [("street", 12, "P2", 6, 59, "left open")]
