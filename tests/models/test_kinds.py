"""Kinds of checkpoint, as their libraries write them. Only shapes and messages count, so the weights are random."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from ml_backend.models import graphs, registry
from ml_backend.models.detections import Query
from ml_backend.models.network import TorchNetwork
from ml_backend.models.registry import load_detector, load_embedder
from ml_backend.models.weights import Weights
from ml_backend.models.yolo import YoloDetector
from tracks.errors import PacerError

pytestmark = pytest.mark.slow

PICTURE = np.zeros((90, 160, 3), dtype=np.uint8)


def yolo_file(folder, head, *arguments):
    """Its coarsest level has stride 64, and is joined to the next finer one as in the P6 models."""
    from ultralytics.nn.tasks import DetectionModel

    backbone = [[-1, 1, "Conv", [8, 3, 2]] for _ in range(6)]
    neck = [[-1, 1, "nn.Upsample", [None, 2, "nearest"]], [[-1, 4], 1, "Concat", [1]]]
    layout = {"nc": 2, "backbone": backbone, "head": [*neck, [[7, 5], 1, head, ["nc", *arguments]]]}
    torch.save({"model": DetectionModel(layout, verbose=False), "train_args": {"imgsz": 160}}, folder / "own.pt")
    return Weights(str(folder / "own.pt"), folder)


def test_a_detector_of_stride_64_takes_any_picture(tmp_path):
    own = yolo_file(tmp_path, "Detect")
    for detector in (load_detector(own, tmp_path), YoloDetector(TorchNetwork(graphs.yolo(own.file()), "cpu"))):
        assert len(detector.detect([PICTURE], Query((0,), 160, 0.5, 0.7))) == 1
        assert len(detector.cells(PICTURE, 160).xyxy) == 6 * 4 + 3 * 2


def test_a_refused_kind_is_not_blamed_on_the_connection(tmp_path):
    rotated = yolo_file(tmp_path, "OBB", 1)
    torch.save({"fc.weight": torch.zeros(1)}, other := tmp_path / "resnet.pth")
    for load, own, cause in (
        (load_detector, rotated, "OBB head gives no upright boxes"),
        (load_detector, Weights("rtdetr-l.pt", tmp_path), "there is no file"),
        (load_embedder, rotated, "no file of plain OSNet weights"),
        (load_embedder, Weights(str(other), tmp_path), "holds no OSNet"),
    ):
        with pytest.raises(PacerError, match=f"{cause}.*\\. Set PACER_"):
            load(own, tmp_path)


@pytest.mark.parametrize("kind", ["osnet_x0_25", "osnet_ain_x0_25", "osnet_ibn_x1_0"])
def test_a_checkpoint_of_torchreids_trainer_loads(tmp_path, monkeypatch, kind):
    with warnings.catch_warnings(action="ignore"):
        from torchreid.reid.engine import Engine
        from torchreid.reid.models import build_model
        from torchreid.reid.optim import build_lr_scheduler, build_optimizer

    model, engine = build_model(kind, 5, pretrained=False), Engine(SimpleNamespace(train_loader=0, test_loader=0))
    optimiser = build_optimizer(model)
    engine.register_model("log", model, optimiser, build_lr_scheduler(optimiser, "multi_step", [20]))
    engine.save_model(59, np.float32(0.9), str(tmp_path))
    monkeypatch.chdir(tmp_path)
    own = Weights("log/model.pth.tar-60", tmp_path)
    assert not own.is_transformers
    assert torch.equal(graphs.osnet(own.file(), (128, 256)).module.network.fc[0].weight, model.fc[0].weight)


@pytest.mark.parametrize(("machine", "int8"), [("x86_64", True), ("aarch64", False), ("arm64", False)])
def test_arm_gets_no_8_bits(tmp_path, monkeypatch, machine, int8):
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setattr(graphs, "yolo", lambda path, int8: SimpleNamespace(names=(), size=0, batch=int8))
    monkeypatch.setattr(registry, "load_network", lambda build, folder: build())
    assert load_detector(Weights(__file__, tmp_path), tmp_path).batch is int8


class TwoHeads:
    """Only the second sees anything: a target of each class."""

    names, size, stride, batch = ("person", "toy"), 64, 32, 1

    def __call__(self, pictures):
        distances, logits = np.full((1, 4, 2, 2), 0.4), np.full((2, 1, 2, 2, 2), -9.0)
        logits[1, 0, 0, 0, 0] = logits[1, 0, 1, 1, 1] = 9
        return [distances, logits[0], distances, logits[1]]


@pytest.mark.parametrize(("untrained", "found"), [((), [0, 1]), ((0,), [1])])
def test_a_trained_head_can_be_left_out_for_a_class(untrained, found):
    (seen,) = YoloDetector(TwoHeads()).detect([PICTURE[:64, :64]], Query((0, 1), 64, 0.5, 0.7, untrained=untrained))
    assert sorted(seen.classes) == found
