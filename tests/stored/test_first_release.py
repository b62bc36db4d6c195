"""What release 0.1.0 stored opens whole.

That release wrote the files in `0.1.0/`, from made-up people and the street of the golden tests. They are never
renewed: when a format changes, a migration must make these tests pass.
"""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from label_configs.roles import read_roles, shipped_config
from ml_backend.identity.store import Answer, PeopleStore, ProjectState, Roster, TargetRecord, VideoRecord, photo_album
from ml_backend.learning.training.status import Outcome, Status, read_status
from ml_backend.models.store import ModelStore, ProjectKey
from ml_backend.prelabel.reports import Reports
from ml_backend.runtime.cache import digest
from ml_backend.runtime.settings import Settings
from ml_backend.runtime.state import StateStore
from ml_backend.studio.task_ref import TaskRef, TaskSource
from tests.formats.samples import assert_same_rows, rows
from tests.golden.street import percent
from tracks.race import CameraRow, Recording, Runner

STORED = Path(__file__).with_name("0.1.0")
PROJECT = {"id": 7, "created_at": "2027-01-01T10:00:00Z"}


@pytest.fixture
def settings(tmp_path):
    """On a copy of the release's PACER_HOME, which is also that of the `pacer` fixture. Nothing calls the address."""
    home = shutil.copytree(STORED / "home", tmp_path / "home")
    return Settings.from_environment({"PACER_HOME": str(home), "LABEL_STUDIO_URL": "http://studio.invalid"})


@pytest.fixture
def people(settings):
    return PeopleStore.of(settings, PROJECT["id"], PROJECT["created_at"])


def test_the_roster_cameras_and_answers(people):
    runners = [Runner("12", "12", "Zoë Ada", "10K", "A", 4, (5, 10), (1500, 3050)), Runner("Bo", name="Bo", start=None)]
    assert people.roster() == Roster(runners, {"A": 1798797600}, True)
    cameras = [CameraRow("street*", "3", 5, -2.5, 1798799000)]
    answers = {"q1": Answer("s1", "41/2", "Bo"), "q2": Answer("s2", "41/3", ""), "q3": Answer("s3", "41/4", None)}
    assert people.state() == ProjectState(cameras, ["Bo"], [8], {8, 9}, 20, 21, answers, [digest("cy")])


def test_the_gallery(people):
    recording = Recording("street.mp4", 1.5, "mp4", 2, 30, (320, 192), 1798799000, (52.5, 13.4), "camera")
    targets = [
        TargetRecord(
            "41/1", ["p1", "p4"], "P1", True, ((0, 1), (1.5, 2)), 0.5, "boxes1", {"p1": "12"}, {"12": 2.5}, "L3R1"
        ),
        TargetRecord("41/2", ["p2"], "P2", True, ((0, 2),), 1, "boxes2", {}, forgotten=True),
    ]
    read = {"targets": targets, "serial": 4, "filled": {"p1": ["name1"]}, "written": "written"}
    assert people.records() == {
        41: VideoRecord(41, "stamp", "/data/upload/7/street.mp4", recording, 5, 6, "pacer-1", **read)
    }
    jpegs = people.pictures("41/1") + people.pictures(photo_album("Bo"))
    colours = [Image.open(io.BytesIO(jpeg)).getpixel((4, 8)) for jpeg in jpegs]
    np.testing.assert_allclose(colours, [(255, 0, 0), (128, 0, 0), (0, 0, 255)], atol=4)
    vectors = {owner: each.tolist() for owner, each in people.vectors("embedder1").items()}
    assert vectors == {"41/1": [[1, 0, 0], [0.5, 0.5, 0.75]], "photos/Bo": [[0, 0, 1]]}


def test_the_versions_of_learnt_models(settings, pacer):
    lines = pacer("models gate").splitlines()
    assert [" ".join(line.partition(" 20")[0].split()) for line in lines] == [
        "filter1 replaced",
        "detector2 rolled back",
        "scene3 rejected",
        "scene4 live",
        "filter5 live",
    ]
    assert lines[-1].endswith("F1 0.5 before, 0.75 after, on 2 videos")
    assert ModelStore(settings, ProjectKey.of(PROJECT)).live().filter.is_intact


def test_the_filter_and_the_scene_model_do_what_they_did(settings, pacer, stand_ins, media):
    """The filter holds back the bystander, and the scene model makes each box a quarter taller."""
    pacer("track -o tasks.json --learnt gate", media / "street.mp4")
    pacer("export mot tasks.json -o out --predictions --results")
    now, then = rows("out/street.txt"), rows(STORED / "tracked.txt")
    assert set(now[:, 1]) == set(then[:, 1]) == {1, 2}
    for target in (1, 2):
        np.testing.assert_allclose(*(each[each[:, 1] == target, 2:6].mean(axis=0) for each in (now, then)), atol=3)


def test_the_state_of_the_server(settings):
    task = {"id": 42, "data": {"video": "/data/upload/7/42.mp4", "fps": 30}}
    opened = TaskRef.of(7, task, read_roles(shipped_config("video")))
    assert (StateStore(settings).projects(), StateStore(settings).owed(7)) == ([7], [opened.key])
    (reports := Reports(TaskSource(settings))).project_ready(7, "pacer-1", ())
    assert reports.of(7)["failures"] == {43: "43.mp4 is no video"}
    training = Status(ProjectKey.of(PROJECT), Outcome.REJECTED, "no better than before", 1, ("Person: 0.25",))
    assert read_status(settings, 7) == training


@pytest.mark.parametrize(("name", "options"), [("imported", ""), ("tracked", "--predictions --results")])
def test_a_tasks_file_gives_the_rows_that_it_gave(pacer, name, options):
    pacer(f"export mot -o out {options}", STORED / f"{name}.json")
    (written,) = [*Path("out").glob("*/gt/gt.txt"), *Path("out").glob("street.txt")]
    assert_same_rows(rows(written), rows(STORED / f"{name}.txt"), 9)


@pytest.fixture
def desk(new_desk):
    """A person drew the ball on frames 5, 30 and 55, and the release tracked it."""
    desk = new_desk()
    desk.results = json.loads((STORED / "pressed.json").read_text())
    return desk


def test_a_press_tells_a_persons_keyframes_from_the_machines(desk):
    moved = next(each["frame"] for each in desk.sequence("a") if each["frame"] not in (5, 30, 55))
    desk.move("a", moved, percent("ball", moved) + 1)
    assert len(desk.sequence("a")) > 4
    desk.press("a", "linear")
    assert [each["frame"] for each in desk.sequence("a")] == sorted([5, 30, 55, moved])


def test_a_press_knows_that_a_track_is_as_the_release_left_it(desk):
    assert desk.press("a").startswith("Nothing has changed")
