"""Three people in one room, filmed by two real cameras."""

import numpy as np
import pytest

from exporters.label_studio.results import task
from exporters.label_studio.suggestions import Proposal, with_proposals
from label_configs.roles import read_roles, shipped_config
from ml_backend.identity.identities import Identities
from ml_backend.runtime.settings import Settings
from ml_backend.studio.task_ref import VERSION_PREFIX
from tracks.annotation import Annotation
from tracks.boxes import to_xywh
from tracks.track import Keyframes, Track
from tracks.video import probe

# Model-labelled: frame and xyxy of the crops that Pacer chose from its own tracks, named by the clothes in them.
# They are fixed here so that nothing hangs on the detector.
BOXES = {
    "room_cam1": {
        "T-shirt": "0 125 115 240 320, 50 132 116 235 319, 100 85 130 166 319, 150 12 135 77 310, 200 7 133 66 305",
        "Hoodie": "250 454 115 534 319, 530 88 142 146 295, 820 100 138 154 292, 1160 92 137 146 294",
        "Shirt": "580 172 138 223 287, 840 188 135 248 302, 930 3 112 84 314, 1160 147 107 248 319",
    },
    "room_cam2": {
        "T-shirt": "30 213 136 343 320, 170 301 165 363 320, 490 226 176 284 320, 570 305 171 360 320",
        "Hoodie": "320 442 129 551 316, 640 380 166 441 320, 1070 368 167 426 320, 1140 375 166 433 320",
        "Shirt": "320 36 126 167 317, 750 454 163 524 320, 980 131 146 215 319, 1120 234 128 370 319",
    },
}
NAMES = {"r0": "T-shirt", "r1": "Hoodie", "r2": "Shirt"}


def tracks(camera):
    for region, name in NAMES.items():
        rows = np.array([row.split() for row in BOXES[camera][name].split(",")], dtype=int)
        yield Track(region, Keyframes.on_frames(rows[:, 0], to_xywh(rows[:, 1:].astype(float))), "Person")


@pytest.fixture
def identities(own_home, studio):
    return Identities(Settings.from_environment(own_home | studio.environment))


def test_people_named_in_either_camera_come_first_in_the_other(identities, studio, shared):
    project, roles, tasks = studio.new_project(shipped_config("video")), read_roles(shipped_config("video")), {}
    for camera in BOXES:
        video = probe(path := shared / f"data/cameras/{camera}.mp4")
        made = task(Annotation(camera, video, tuple(tracks(camera))), "", roles, model_version=f"{VERSION_PREFIX}test")
        (prediction,) = made.task["predictions"]
        number = studio.upload(project, path, fps=made.task["data"]["fps"])
        identities.studio.add_prediction(number, prediction)
        tasks[number] = with_proposals(prediction["result"], {one: Proposal(NAMES[one], []) for one in NAMES})

    for named, other in (list(tasks), list(tasks)[::-1]):
        saved = identities.studio.add_annotation(named, {"result": tasks[named]})
        people = identities.update(identities.project(project))
        found = {one.regions[0]: people.suggestions[one.key] for one in people.snapshot.records[other].targets}
        assert {region: one.candidates[0].identity for region, one in found.items()} == NAMES
        assert all(one.sure in (None, NAMES[region]) for region, one in found.items())
        studio.api("DELETE", f"/api/annotations/{saved['id']}")
        identities.project(project).store.path.unlink()  # Or the names that Pacer filled in would count as its own.
