"""The results that the editor is given."""

import numpy as np

from exporters.label_studio.results import results, task
from label_configs.roles import read_roles, shipped_config
from tracks.annotation import Annotation
from tracks.track import Keyframes, Track
from tracks.video import Video

OURS = read_roles(shipped_config("video"))
PLAIN = read_roles('<View><Video name="v" value="$v" framerate="25"/><VideoRectangle name="b" toName="v"/></View>')


def walking(frames, **fields):
    frames = np.array(frames)
    xywh = np.column_stack([frames, np.tile([10, 20, 30], (len(frames), 1))]).astype(float)
    return Track("t", Keyframes.on_frames(frames, xywh), **fields)


def clip(*tracks, frame_count=60):
    return Annotation("clip", Video.steady((100, 100), 30, frame_count), tracks)


def test_texts_do_not_repeat_the_sequence():
    box, who, identity = results(clip(walking(range(60), who="P1", identity="42", score=0.5)), OURS, 30).results
    assert (box["score"], len(box["value"]["sequence"]), "labels" in box["value"]) == (0.5, 2, False)
    assert [(each["id"], each["value"]) for each in (who, identity)] == [
        ("t", {"text": ["P1"]}),
        ("t", {"text": ["42"]}),
    ]


def test_dense_tracks_are_retimed_to_the_editors_frames():
    (box,) = results(clip(walking(range(30, 60), who="P1")), PLAIN, 25).results
    first, *_, last = box["value"]["sequence"]
    assert (box["value"]["framesCount"], first["frame"], first["x"], last["frame"], last["x"]) == (50, 26, 30, 50, 58)


def test_what_the_editor_cannot_hold_is_reported():
    written = results(clip(walking([5], identity="42")), PLAIN, 25)
    assert written.results == []
    assert [note.split()[0] for note in written.notes] == ["identities", "tracks"]


def test_a_model_version_makes_a_prediction():
    made = task(clip(walking([1], score=0.25)), "clip.mp4", OURS, model_version="v1").task
    assert "annotations" not in made
    assert [(each["model_version"], each["score"]) for each in made["predictions"]] == [("v1", 0.25)]


def test_images_get_rectangle_labels_or_a_rectangle_and_labels():
    picture = clip(walking([0], label="Person"), frame_count=1)
    place = {"x": 0, "y": 10, "width": 20, "height": 30, "rotation": 0}
    (joint,) = results(picture, read_roles(shipped_config("image")), 1).results
    assert (joint["value"], joint["original_width"]) == (place | {"rectanglelabels": ["Person"]}, 100)
    config = '<View><Image name="i" value="$i"/><Rectangle name="r" toName="i"/><Labels name="l" toName="i"/></View>'
    apart = [(each["id"], each["type"], each["value"]) for each in results(picture, read_roles(config), 1).results]
    assert apart == [("t", "rectangle", place), ("t", "labels", place | {"labels": ["Person"]})]
