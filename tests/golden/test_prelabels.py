"""Pre-labels, with Pacer's configs and with configs that have only Label Studio's usual tags."""

import json
from pathlib import Path

import pytest

from tests.golden.comparing import TRACKED, as_seen

_LABELS = '<Label value="Person"/><Label value="Car"/><Label value="Other"/>'
PLAIN_VIDEO = f"""<View><Labels name="videoLabels" toName="video" allowEmpty="true">{_LABELS}</Labels>
<Video name="video" value="$video" framerate="25.0"/><VideoRectangle name="box" toName="video"/></View>"""
PLAIN_IMAGE = f"""<View><Image name="image" value="$image"/>
<RectangleLabels name="label" toName="image">{_LABELS}</RectangleLabels></View>"""


@pytest.mark.parametrize(
    ("config", "fps"),
    [("video", 30), ("behaviours", 10), (PLAIN_VIDEO, 30)],
    ids=["recommended", "behaviours-at-10-fps", "stock"],
)
def test_video(new_desk, golden, config, fps):
    prediction = new_desk(config, fps=fps).open()
    golden(prediction | {"result": as_seen(prediction["result"])}, TRACKED)


@pytest.mark.parametrize("config", ["image", PLAIN_IMAGE], ids=["recommended", "stock"])
def test_image(new_desk, golden, config):
    golden(new_desk(config, "street.png").open())


def test_track_command(pacer, stand_ins, media, golden):
    pacer("track -o tasks.json --labels Person,Car", media / "street.mp4")
    (task,) = json.loads(Path("tasks.json").read_text().replace(str(media), ""))
    golden(task | {"predictions": [one | {"result": as_seen(one["result"])} for one in task["predictions"]]}, TRACKED)
