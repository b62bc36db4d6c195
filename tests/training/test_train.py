"""Start Training and `pacer train`, with the real Label Studio, backend and weights, and few steps."""

from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import requests
from PIL import Image

from label_configs.roles import shipped_config
from ml_backend.learning.training.status import read_status
from ml_backend.models.graphs import yolo
from ml_backend.models.network import TorchNetwork
from ml_backend.runtime.settings import Settings
from ml_backend.setup.processes import free_port, service
from ml_backend.studio.backend import login_fields
from tests.assist.pressing import box_on, key
from tests.clips import write_video
from tests.command import PACER, eventually, has_ended, only, pacer
from tracks.boxes import iou, to_xyxy
from tracks.pictures import decode
from tracks.video import probe

LABELS = '<Label value="Person"/><Label value="Toy" alias="玩具, 1" predicted_values="lemming"/>'
TOY, LABELLED, FRAMES = "玩具, 1", 48, 75


@pytest.fixture(scope="module")
def toy(shared, studio, own_home, tmp_path_factory):
    """A project with one video twice, of which one is labelled in part."""
    folder, source = tmp_path_factory.mktemp("toy"), shared / "data/sot/Lemming"
    frames = decode(source / "video.mp4", probe(source / "video.mp4"), np.arange(FRAMES) * 2)
    video = write_video(folder / "toy.mp4", (frame.picture((640, 480)) for frame in frames))
    truth = np.loadtxt(source / "groundtruth.txt", delimiter=",")[::2] / [6.4, 4.8, 6.4, 4.8]
    project = studio.new_project(shipped_config("video").replace('<Label value="Person"/>', LABELS))
    labelled, other = (studio.upload(project, video, fps=30) for _ in range(2))
    value = {"labels": [TOY], "sequence": [key(frame + 1, truth[frame]) for frame in range(LABELLED)]}
    result = {"id": "toy", "from_name": "box", "to_name": "video", "type": "videorectangle", "value": value}
    studio.api("POST", f"/api/tasks/{labelled}/annotations", json={"result": [result]})
    environment = own_home | studio.environment | {"PACER_TRAINING_STEPS": "50", "PACER_DETECTOR_SIZE": "320"}
    yield SimpleNamespace(project=project, other=other, truth=truth, environment=environment, port=free_port())
    studio.api("DELETE", f"/api/projects/{project}/")


@contextmanager
def serving(studio, toy, log):
    command = [*PACER, "serve", "--port", str(toy.port)]
    with service("Pacer", command, only(toy.environment), toy.port, log) as server:
        server.wait_until_up()
        listed = studio.api("GET", f"/api/ml?project={toy.project}")
        added = {"project": toy.project, "url": server.url, "title": "Pacer"}
        added |= login_fields(Settings.from_environment(toy.environment), toy.project)
        backend = listed[0] if listed else studio.api("POST", "/api/ml", json=added)
        yield server, lambda: studio.api("POST", f"/api/ml/{backend['id']}/train")


def training(server, project):
    return requests.get(f"{server.url}/status?project={project}", timeout=60).json()["project"]["training"]


def ended(server, project):
    return eventually(lambda: (status := training(server, project))["outcome"] != "running" and status)


def trainer_at_work(server, project):
    eventually(lambda: training(server, project)["text"].startswith("Learning"))
    (child,) = psutil.Process(server.process.pid).children()
    return child


def version(studio, project):
    return studio.api("GET", f"/api/ml?project={project}")[0]["model_version"]


def test_a_killed_trainer_or_backend_leaves_the_old_model_and_no_process(studio, toy, tmp_path):
    settings = Settings.from_environment(toy.environment)
    with serving(studio, toy, tmp_path / "log") as (server, press):
        before = version(studio, toy.project)
        press()
        child = trainer_at_work(server, toy.project)
        assert child.nice() > psutil.Process().nice()
        child.kill()
        assert ended(server, toy.project)["outcome"] == "failed"
        assert "training failed: it was interrupted" in server.log.read_text()
        assert version(studio, toy.project) == before

        (left := settings.home / "training-v1/scratch/left").touch()
        press()
        child = trainer_at_work(server, toy.project)
        server.process.kill()
        eventually(lambda: has_ended(child), 30)
    assert read_status(settings, toy.project).outcome == "failed"
    assert not left.exists()
    assert not list(settings.home.glob("learnt-*/*/*.pt"))


def test_start_training_teaches_a_new_label_once_and_keeps_the_old_ones(studio, toy, tmp_path):
    with serving(studio, toy, tmp_path / "log") as (server, press):
        for _ in range(3):
            press()
        assert "unchanged since detector1 (adopted)" in ended(server, toy.project)["text"]
        assert "Person is on 0 of the submitted pictures" in server.log.read_text()

        def renewed():
            predictions = studio.api("GET", f"/api/predictions?task={toy.other}")
            return [each for each in predictions if "detector1" in each["model_version"]]

        (prediction,) = eventually(renewed)
    tracks = [each["value"]["sequence"] for each in prediction["result"] if each["value"].get("labels") == [TOY]]
    later = range(LABELLED, FRAMES)
    boxes = [(frame, box_on(track, frame + 1)) for frame in later for track in tracks]
    hits = {frame for frame, box in boxes if box is not None and iou(to_xyxy(box), to_xyxy(toy.truth[frame])) >= 0.5}
    assert len(hits) >= 0.8 * len(later)

    home = Path(toy.environment["PACER_HOME"])
    picture = np.random.default_rng(0).integers(256, size=(1, 96, 96, 3), dtype=np.uint8)
    files = (Path(toy.environment["PACER_DETECTOR"]), *home.glob("learnt-*/*/*.pt"))
    old, new = (TorchNetwork(yolo(file, int8=False), "cpu")(picture) for file in files)
    assert all(np.allclose(one, other[:, : one.shape[1]], atol=1e-3) for one, other in zip(old, new, strict=False))
    assert max(logits[:, :80].max() for logits in new[len(old) + 1 :: 2]) < -20
    assert not (home / "training-v1/scratch").exists()

    pacer(toy.environment, "rollback", toy.project)
    assert "unchanged since detector1 (rolled back)" in pacer(toy.environment, "train", toy.project)


def test_refusals_name_their_cause(studio, own_home, tmp_path):
    environment, project = own_home | studio.environment, studio.new_project(shipped_config("image"))
    hub = environment | {"PACER_DETECTOR": "facebook/detr-resnet-50"}
    assert "training needs YOLO weights" in pacer(hub, "train", project, status=1)
    Image.new("RGB", (64, 48)).save(tmp_path / "a.png")
    value = {"x": 10, "y": 10, "width": 50, "height": 50, "rectanglelabels": ["Person"]}
    result = [{"id": "a", "from_name": "label", "to_name": "image", "type": "rectanglelabels", "value": value}]
    for skipped in (False, False, True):
        task = studio.upload(project, tmp_path / "a.png")
        studio.api("POST", f"/api/tasks/{task}/annotations", json={"result": result, "was_cancelled": skipped})
    assert "too little work to train and test: Person is on 2 of" in pacer(environment, "train", project, status=1)
    assert "too little work" in read_status(Settings.from_environment(environment), project).message
    studio.api("DELETE", f"/api/projects/{project}/")
