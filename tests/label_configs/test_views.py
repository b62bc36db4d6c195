"""Configs with several media tags, or several tags of classes."""

import numpy as np
import pytest

from exporters.label_studio.results import results
from label_configs.classes import match_classes
from label_configs.roles import read_roles
from tracks.annotation import Annotation
from tracks.track import Keyframes, Track
from tracks.video import Video

VIDEOS = """<View>
  <Video name="overview" value="$overview"/>
  <Video name="sound" value="$sound"/><TimelineLabels name="noise" toName="sound"><Label value="Loud"/></TimelineLabels>
  <Video name="a" value="$x"/><VideoRectangle name="box" toName="a"/><TextArea name="who" toName="a" perRegion="true"/>
  <Video name="b" value="$y"/><VideoRectangle name="boxes" toName="b"/>
  <TextArea name="who_b" toName="b" perRegion="true"/>
</View>"""


def test_each_labelled_video_has_its_own_roles_and_results():
    roles = read_roles(VIDEOS)
    assert [(view.media, view.data_key, view.box, view.who, view.id_prefix) for view in roles.views] == [
        ("a", "x", "box", "who", ""),
        ("b", "y", "boxes", "who_b", "v2-"),
        ("sound", "sound", None, None, "v3-"),
    ]
    saved = [{"id": 1, "to_name": "renamed"}, {"id": 2, "to_name": "b"}, {"from_id": 2, "to_id": 1}]
    assert [view.own(saved) for view in roles.views] == [saved[:1], saved[1:], []]
    assert roles.view_of(saved).media == "b"


@pytest.mark.parametrize(
    ("media", "kind", "written"),
    [
        ('<Video name="m" value="$m"/><VideoRectangle name="box" toName="m"/>', "Labels", ["box", "box"]),
        ('<Image name="m" value="$m"/>', "RectangleLabels", ["Person", "Bus"]),
        ('<Image name="m" value="$m"/><Rectangle name="box" toName="m"/>', "Labels", ["box", "Person", "box", "Bus"]),
    ],
)
def test_the_classes_of_all_tags_are_proposed_each_under_its_own(media, kind, written):
    tags = "".join(f'<{kind} name="{name}" toName="m"><Label value="{name}"/></{kind}>' for name in ("Bus", "Person"))
    roles = read_roles(f"<View>{media}{tags}</View>")
    labels = match_classes(roles.labels, ["person", "cat", "bus"]).labels
    assert labels == {0: "Person", 2: "Bus"}
    box = Keyframes.on_frames(np.array([0]), np.array([[1.0, 1, 5, 5]]))
    proposed = Annotation("", Video.steady((10, 10), 24, 1), tuple(Track(name, box, name) for name in labels.values()))
    assert [result["from_name"] for result in results(proposed, roles, 24).results] == written
