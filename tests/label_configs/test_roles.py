import pytest

from label_configs.classes import Label, match_classes
from label_configs.roles import ModelOptions, read_roles, shipped_config
from tracks.errors import PacerError

COCO = ["person", "bicycle", "car", "bus", "truck", "sports ball"]


def video_config(labels='<Label value="Person"/>', video="", box=""):
    return (
        f'<View><Labels name="l" toName="v">{labels}</Labels><Video name="v" value="$clip" {video}/>'
        f'<VideoRectangle name="b" toName="v" {box}/></View>'
    )


def test_our_configs():
    video, image = read_roles(shipped_config("video")), read_roles(shipped_config("image"))
    assert (video.is_video, video.box, video.who, video.rate_key) == (True, "box", "who", "fps")
    assert (image.is_video, image.box_type, image.labels_tag) == (False, "rectanglelabels", "box")


def test_the_track_key_is_not_taken_for_the_classes():
    key = '<View><Labels name="action" toName="v" smartOnly="true"><Label value="Track"/></Labels>'
    assert read_roles(video_config().replace("<View>", key)).labels_tag == "l"


@pytest.mark.parametrize(
    ("attribute", "data", "rate"),
    [
        ("", {}, 24),
        ('framerate="25.0"', {"fps": 10}, 25),
        ('frameRate="$fps"', {"fps": 29.97}, 29.97),
        ('frameRate="$fps"', {"fps": "10"}, 10),
        ('frameRate="$fps"', {"fps": 0.04}, 25),
        ('frameRate="$fps"', {"fps": "30000/1001"}, 24),
        ('frameRate="$fps"', {}, 24),
    ],
)
def test_editor_rate(attribute, data, rate):
    assert read_roles(video_config(video=attribute)).editor_rate(data) == pytest.approx(rate)


def test_the_official_backends_attributes_are_read():
    box = 'model_score_threshold="0.6" model_conf="0,3" model_iou="0.5" model_path="mine.pt"'
    assert read_roles(video_config(box=box)).model == ModelOptions(0.6, 0.3, 0.5, "mine.pt")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("<View>", "cannot be read"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><View>&b;</View>', "cannot be read"),
        ('<View><Text name="t" value="$t"/></View>', "neither a Video"),
        (video_config(box='model_conf="25"'), "model_conf"),
    ],
)
def test_bad_configs_name_their_fault(config, cause):
    with pytest.raises(PacerError, match=cause):
        read_roles(config)


@pytest.mark.parametrize(
    ("labels", "expected", "unmatched"),
    [
        ([], {0: None}, ()),
        (["PERSON", "Cars", "Sports_ball"], {0: "PERSON", 2: "Cars", 5: "Sports_ball"}, ()),
        (["Pedestrian", "Crater"], {0: "Pedestrian"}, ("Crater",)),
        (["Runner", "Person"], {0: "Person"}, ("Runner",)),
        (["Runner", "Pedestrian"], {0: None}, ("Runner", "Pedestrian")),
        (["Man", "Woman", "Other"], {0: None}, ("Man", "Woman", "Other")),
        (["Crater"], {}, ("Crater",)),
    ],
)
def test_labels_match_classes(labels, expected, unmatched):
    match = match_classes([Label(text, text) for text in labels], COCO)
    assert (match.labels, match.unmatched) == (expected, unmatched)


def test_predicted_values_come_first():
    roles = read_roles(video_config('<Label value="Vehicle" predicted_values="Car, bus,truck"/><Label value="Car"/>'))
    assert match_classes(roles.labels, COCO).labels == {2: "Vehicle", 3: "Vehicle", 4: "Vehicle"}
