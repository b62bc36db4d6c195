"""A video whose first picture comes late, as after a cut that copies the stream."""

import json

import numpy as np
import pytest

from exporters.label_studio.results import task
from importers.label_studio.tasks import read
from importers.sources import Hints
from label_configs.roles import read_roles, shipped_config
from tests.clips import numbered_clip, read_number
from tracks.annotation import Annotation
from tracks.track import Keyframes, Track
from tracks.video import probe

COUNT, LATE = 50, 20


def box_of(picture):
    return [2 * picture, 4, 40, 30]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    times_ms = [40 * (LATE + index) for index in range(COUNT)]
    return numbered_clip(tmp_path_factory.mktemp("clips") / "cut.mp4", COUNT, fps=25, times_ms=times_ms)


@pytest.fixture
def made(path):
    """A task with a box on every picture."""
    frames = np.arange(COUNT)
    track = Track("a", Keyframes.on_frames(frames, np.array([box_of(each) for each in frames], float)), label="Person")
    return task(Annotation("cut", probe(path), (track,)), "/cut.mp4", read_roles(shipped_config("video"))).task


def boxes_read(stored, folder):
    (folder / "tasks.json").write_text(json.dumps([stored]))
    (source,) = read(folder / "tasks.json", Hints()).sources
    (keyframes,) = (track.keyframes for track in source.annotation.tracks)
    return keyframes.boxes(keyframes.visible_frames(COUNT))


def test_every_picture_keeps_its_box(made, tmp_path):
    boxes = boxes_read(made, tmp_path)
    assert boxes[:-1] == pytest.approx(np.array([box_of(each) for each in range(COUNT - 1)]), abs=0.01)
    # The browser's duration ends where the last picture begins, so that one has no editor frame of its own.
    assert boxes[-1] == pytest.approx(boxes[-2])


@pytest.mark.parametrize(("offered", "boxed"), [(COUNT, COUNT - LATE), (COUNT + LATE - 1, COUNT)])
def test_work_stored_with_the_stated_duration_holds_an_open_box_as_far_as_its_editor_went(
    made, tmp_path, offered, boxed
):
    made["meta"]["pacer"]["duration"] = COUNT / 25
    value = made["annotations"][0]["result"][0]["value"]
    value |= {"framesCount": offered, "duration": offered / 25, "sequence": value["sequence"][:1]}
    made["annotations"][0]["result"][1:] = []
    assert len(boxes_read(made, tmp_path)) == boxed


def test_label_studio_draws_each_box_on_its_picture(made, path, studio, editor):
    project = studio.new_project(shipped_config("video"))
    number = studio.upload(project, path, fps=25)
    studio.api("POST", "/api/predictions", json={"task": number, "result": made["annotations"][0]["result"]})
    editor.open(project, number)
    for frame, picture in ((1, 0), (LATE + 2, 1), (COUNT, COUNT - LATE - 1), (COUNT + 15, COUNT - LATE + 14)):
        editor.seek(frame)
        (box,) = editor.boxes().values()
        assert read_number(editor.picture()) == picture
        assert np.multiply(box, [1.92, 0.96] * 2) == pytest.approx(box_of(picture), abs=0.01)
