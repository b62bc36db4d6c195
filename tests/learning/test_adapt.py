"""`pacer adapt` with real weights, on real footage that is darkened and shrunk. It is too short to prove a model, so
what goes live never depends on the networks' output."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.adaptation import curves
from benchmarks.footage import degrade
from label_configs.roles import shipped_config
from ml_backend.models.registry import roles_for_files
from ml_backend.models.store import ModelStore
from ml_backend.runtime.settings import Settings
from ml_backend.wiring import make_prelabeller
from tests.clips import write_video
from tests.command import pacer


@pytest.fixture(scope="module")
def dark(shared, tmp_path_factory):
    return degrade(shared / "data/mot/TUD-Campus", "dark", tmp_path_factory.mktemp("dark"))


def test_video_files_are_adapted_to_without_labels(own_home, dark, tmp_path):
    options = ["--name", "night", "--unproved", "--plot", tmp_path / "plot.svg"]
    assert "scene1 is live" in pacer(own_home, "adapt", dark / "video.mp4", *options)
    legend = "".join(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())
    assert re.search(r"Before: [\d.]+%.*After: [\d.]+%", legend)

    settings = Settings.from_environment(own_home)
    prelabeller, learnt = make_prelabeller(settings), ModelStore(settings, "night").live()
    assert all(each.log_average < 0.7 for each in curves(prelabeller, dark, learnt).values())

    pacer(own_home, "track", dark / "video.mp4", "-o", tmp_path / "tasks.json", "--learnt", "night")
    (prediction,) = json.loads((tmp_path / "tasks.json").read_text())[0]["predictions"]
    assert "-scene1-" in prediction["model_version"]
    assert prediction["result"]
    assert "scene2 is not proved" in pacer(own_home, "adapt", dark / "video.mp4", "--name", "night")

    roles = roles_for_files(prelabeller.models, None, [])
    other = make_prelabeller(Settings(settings.home, detector="yolov8n.pt"))
    assert other.version(roles, learnt) == other.version(roles)


def test_a_named_source_must_have_enough_labels(own_home, dark):
    video, truth = dark / "video.mp4", dark / "gt/gt.txt"
    said = pacer(own_home, "adapt", video, "--name", "a", "--trusted", truth, "--video", video)
    assert re.search("scene1 is not proved.* too few labels", said)
    said = pacer(own_home, "adapt", video, "--labels", "Car", "--trusted", truth, "--video", video, status=1)
    assert "the trusted source has too few frames with a box" in said


def test_footage_without_targets_is_refused(own_home, tmp_path):
    video = write_video(tmp_path / "grey.mp4", [np.full((96, 128, 3), 90, dtype=np.uint8)] * 10)
    assert "too few long, confident tracks" in pacer(own_home, "adapt", video, status=1)
    assert "nothing has been learnt" in pacer(
        own_home, "track", video, "-o", tmp_path / "t.json", "--learnt", "grey", status=1
    )


def test_a_project_is_adapted_to_and_can_go_back(own_home, studio, dark, tmp_path):
    settings, project = (
        own_home | studio.environment,
        studio.new_project(shipped_config("video").replace("Person", "Runner")),
    )
    video = dark / "video.mp4"
    pacer(settings, "import", "mot", dark / "gt/gt.txt", "--project", project, "--video", video)
    studio.upload(project, video)

    def predictions():
        pacer(settings, "prelabel", project)
        labelled, untouched = studio.tasks(project)
        assert not labelled["predictions"]
        return [(each["model_version"], each["result"]) for each in untouched["predictions"]]

    first = predictions()
    assert re.search("scene1 is live: .* too few labels", pacer(settings, "adapt", project, "--unproved"))
    ((version, result),) = predictions()
    assert "-scene1-" in version
    assert result != first[0][1]
    pacer(settings, "track", video, "-o", tmp_path / "tasks.json", "--learnt", project)
    (prediction,) = json.loads((tmp_path / "tasks.json").read_text())[0]["predictions"]
    assert prediction["model_version"] == version, "the project's config counts too"
    pacer(settings, "rollback", project)
    assert predictions() == first
