"""Pre-labelling with real weights."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.prelabels import METRICS, pacer_figures
from label_configs.roles import read_roles
from ml_backend.models.detections import Query
from ml_backend.models.network import TorchNetwork, has_cuda
from ml_backend.models.registry import with_reachable_models
from ml_backend.models.weights import Weights
from ml_backend.models.yolo import YoloDetector
from ml_backend.runtime.cache import Cache
from ml_backend.runtime.settings import Settings
from ml_backend.wiring import make_prelabeller
from tests.clips import write_video
from tracks.boxes import iou
from tracks.errors import PacerError
from tracks.stills import read_picture


@pytest.fixture(scope="module")
def prelabeller(weights):
    return make_prelabeller(Settings.from_environment(weights))


@pytest.fixture(scope="module")
def photos():
    from ultralytics.utils import ASSETS

    return ASSETS


@pytest.fixture(scope="module")
def street(photos, tmp_path_factory):
    """A pan over a bus and four people."""
    photo = read_picture(photos / "bus.jpg")[::2, ::2]
    return write_video(tmp_path_factory.mktemp("clip") / "street.mp4", (photo[i : i + 480, :404] for i in range(30)))


def config(labels='<Label value="Person"/>', box="", image=False):
    if image:
        tags = f'<Image name="m" value="$m"/><RectangleLabels name="b" toName="m" {box}>{labels}</RectangleLabels>'
    else:
        tags = f'<Video name="m" value="$m"/><VideoRectangle name="b" toName="m" {box}/>'
        tags += f'<Labels name="l" toName="m">{labels}</Labels>'
    return read_roles(f"<View>{tags}</View>")


def pacer(*arguments, environment):
    command = [sys.executable, "-m", "ml_backend", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)


def test_quality_has_not_fallen_below_the_recorded_figures(shared, weights, tmp_path):
    """The margins are for other processors, whose rounding flips a few close links."""
    recorded = json.loads(METRICS.read_text())
    measured = pacer_figures([shared / "data/mot" / name for name in recorded], tmp_path, weights)

    def column(figures, key):
        return np.array([row[key] for row in figures.values()])

    assert column(measured, "hota").mean() >= column(recorded, "hota").mean() - 3
    assert (column(measured, "hota") >= column(recorded, "hota") - 7).all()
    assert column(measured, "recall").mean() >= column(recorded, "recall").mean() - 3
    assert column(measured, "switches").sum() <= column(recorded, "switches").sum() + 8
    assert (column(measured, "keyframes") <= column(recorded, "keyframes") * 1.25).all()


def test_one_video_leaves_nothing_behind_for_the_next(prelabeller, street, shared, weights):
    alone = prelabeller.predict(street, config(), 30)
    prelabeller.predict(shared / "data/mot/TUD-Campus/video.mp4", config(), 25)
    shutil.rmtree(Cache(Settings.from_environment(weights)).folder)
    assert prelabeller.predict(street, config(), 30) == alone
    assert len(alone["result"]) >= 3
    assert 0 < alone["score"] <= 1


def test_any_class_and_predicted_values(prelabeller, street):
    roles = config('<Label value="runner"/><Label value="Vehicle" predicted_values="bus,truck"/>')
    labels = [track.label for track in prelabeller.annotate(street, roles).tracks]
    assert labels.count("Vehicle") == 1
    assert labels.count("runner") >= 3


@pytest.mark.parametrize("image", [False, True])
@pytest.mark.parametrize("box", ['model_score_threshold="0.99"', 'model_conf="0.99"'])
def test_the_official_backends_thresholds_apply(prelabeller, street, photos, box, image):
    path = photos / "bus.jpg" if image else street
    assert prelabeller.annotate(path, config(box=box, image=image)).tracks == ()


def test_model_iou_decides_which_overlapping_boxes_stay(prelabeller, photos):
    labels = '<Label value="Person"/><Label value="Bus"/>'
    strict, usual = (
        prelabeller.annotate(photos / "bus.jpg", config(labels, f'model_iou="{overlap}"', image=True)).tracks
        for overlap in (0.01, 0.7)
    )
    assert len(strict) < len(usual)


def test_an_analysis_is_made_once_and_again_if_damaged(prelabeller, street, weights):
    first, steps = prelabeller.predict(street, config(), 30), []
    assert prelabeller.predict(street, config(), 30, steps.append) == first
    assert not steps
    for kept in Cache(Settings.from_environment(weights)).folder.glob("*.analysis"):
        kept.write_bytes(kept.read_bytes()[:-40])
    assert prelabeller.predict(street, config(), 30, steps.append) == first
    assert steps


def test_labels_that_match_no_class_are_named(prelabeller, street):
    with pytest.raises(PacerError, match="none of the labels Crater matches"):
        prelabeller.annotate(street, config('<Label value="Crater"/>'))


def test_the_version_follows_weights_and_mapping_and_needs_no_model(tmp_path):
    def version(content, roles):
        (tmp_path / content).mkdir(exist_ok=True)
        (tmp_path / content / "w.pt").write_text(content)
        return make_prelabeller(Settings(tmp_path, detector=str(tmp_path / content / "w.pt"))).version(roles)

    assert version("a", config()) == version("a", config())
    assert len({version("a", config()), version("b", config()), version("a", config('<Label value="Car"/>'))}) == 3


@pytest.mark.parametrize("name", ["yolo11x.pt", "../outside.pt", "{home}/outside.pt", "someone/model"])
def test_model_path_takes_only_installed_weights(tmp_path, name):
    (tmp_path / "models").mkdir()
    (tmp_path / "outside.pt").write_text("not installed")
    with pytest.raises(PacerError, match="is not installed"):
        make_prelabeller(Settings(tmp_path)).models.match(config(box=f'model_path="{name.format(home=tmp_path)}"'))


@pytest.mark.parametrize("family", ["yolov8n", "yolo26n"])
def test_other_detectors_run_when_installed_and_named_by_model_path(prelabeller, weights, shared, photos, family):
    (Path(weights["PACER_HOME"]) / "models").mkdir(exist_ok=True)
    shutil.copy(shared / f"models/{family}-coco-int8-restored.pt", Path(weights["PACER_HOME"]) / f"models/{family}.pt")
    roles = config(box=f'model_path="{family}.pt"', image=True)
    assert family in prelabeller.version(roles)
    assert len(prelabeller.annotate(photos / "bus.jpg", roles).tracks) in (3, 4)


def test_a_teams_own_classes_and_training_size_are_used(weights, street, tmp_path):
    import torch

    checkpoint = torch.load(weights["PACER_DETECTOR"], weights_only=False)
    checkpoint["model"].names = {index: f"thing {index}" for index in range(80)}
    checkpoint["train_args"] = {"imgsz": 320}
    torch.save(checkpoint, tmp_path / "own.pt")
    own = make_prelabeller(replace(Settings.from_environment(weights), detector=str(tmp_path / "own.pt")))
    assert own.models.detector().size == 320
    assert [track.label for track in own.annotate(street, config('<Label value="Thing 5"/>')).tracks] == ["Thing 5"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_torch_batches_agree_with_ultralytics_and_with_the_converted_model(prelabeller, weights, photos, device):
    if device == "cuda" and not has_cuda():
        pytest.skip("needs CUDA")
    from ultralytics import YOLO

    from ml_backend.models.graphs import yolo

    picture, query = read_picture(photos / "bus.jpg"), Query((0, 5), 640, 0.8, 0.7)
    theirs = YOLO(weights["PACER_DETECTOR"])(photos / "bus.jpg", conf=0.8, verbose=False)[0].boxes.xyxy.cpu().numpy()
    batched = YoloDetector(TorchNetwork(yolo(Path(weights["PACER_DETECTOR"])), device)).detect([picture] * 2, query)
    for ours in [*batched, *prelabeller.models.detector().detect([picture], query)]:
        assert len(ours) == len(theirs) == 4
        assert iou(ours.xyxy[:, None], theirs[None]).max(axis=1).min() > 0.9


def test_weights_load_from_a_path_with_an_apostrophe(weights, tmp_path, monkeypatch):
    from ml_backend.models.graphs import load_yolo

    monkeypatch.delattr("ultralytics.utils.downloads.get_github_assets")
    (tmp_path / "o'brien.pt").symlink_to(weights["PACER_DETECTOR"])
    assert load_yolo(tmp_path / "o'brien.pt").names[0] == "person"


@pytest.mark.parametrize("content", [None, "not weights"])
@pytest.mark.slow
def test_unusable_weights_stop_track_with_one_line(street, tmp_path, content):
    if content:
        (tmp_path / "w.pt").write_text(content)
    settings = {"PACER_HOME": str(tmp_path), "PACER_DETECTOR": str(tmp_path / "w.pt")}
    done = pacer("track", street, "-o", tmp_path / "tasks.json", environment=settings)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "PACER_DETECTOR" in line and "facebook/detr-resnet-50" in line
    assert not (tmp_path / "tasks.json").exists()


def test_track_shows_progress_and_writes_a_task_per_video(weights, street, tmp_path):
    mov = shutil.copy(street, tmp_path / "phone.mov")
    (broken := tmp_path / "broken.mp4").write_text("no video")
    options = "-o", tmp_path / "t.json", "--labels", "Bus, Crater"
    settings = weights | {"LOCAL_FILES_DOCUMENT_ROOT": str(tmp_path)}
    done = pacer("track", broken, street, mov, *options, environment=settings)
    assert "phone.mov will not play: Label Studio serves nothing that lies in" in done.stderr
    assert done.returncode == 1 and "broken.mp4 cannot be read as a video" in done.stderr
    assert done.stderr.count("may not play") == 1 and "phone.mov may not play in a browser" in done.stderr
    assert "100%" in done.stderr and "no class for Crater" in done.stderr
    tasks = json.loads((tmp_path / "t.json").read_text())
    for task in tasks:
        (box,) = (result for result in task["predictions"][0]["result"] if result["type"] == "videorectangle")
        assert (task["data"]["fps"], box["value"]["labels"]) == (30, ["Bus"])
        assert len(box["value"]["sequence"]) <= 3
    assert len(tasks) == 2


def test_hugging_face_models_stand_in_for_defaults_that_cannot_be_had(weights, street, monkeypatch):
    def unreachable(self):
        raise OSError("no route to the hub")

    monkeypatch.setattr(Weights, "file", unreachable)
    settings, notes = with_reachable_models(Settings(Path(weights["PACER_HOME"])))
    assert (settings.detector, settings.embedder, len(notes)) == ("facebook/detr-resnet-50", "facebook/dinov2-small", 2)
    tracks = make_prelabeller(replace(settings, detector_size=320)).annotate(street, config()).tracks
    assert sum(track.keyframes.spans(30) == [(0, 29)] for track in tracks) >= 3
