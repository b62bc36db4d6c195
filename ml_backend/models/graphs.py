"""The torch modules behind the YOLO detector and the embedders: loading them, and converting them to OpenVINO."""

import logging
import pickle
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from ml_backend.models.network import Graph
from tracks.arrays import Picture

_CALIBRATION_WH = (480, 352)
_OSNET_WIDTHS = {16: "x0_25", 32: "x0_5", 48: "x0_75", 64: "x1_0"}


class _RawHead(torch.nn.Module):
    """Stands in for YOLO's last layer, and leaves decoding to the caller, who needs it for only a few cells."""

    def __init__(self, head: Any) -> None:
        super().__init__()
        self.f, self.i = head.f, head.i  # How ultralytics wires layers together.
        self.boxes, self.classes = (head.cv2, head.cv3) if head.cv2 else (head.one2one_cv2, head.one2one_cv3)

    def forward(self, levels: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        branches = zip(levels, self.boxes, self.classes, strict=True)
        return tuple(output for level, box, classes in branches for output in (box(level), classes(level)))


def load_yolo(path: Path) -> Any:
    """The model in a checkpoint, as ultralytics builds it."""
    from ultralytics.nn.tasks import load_checkpoint

    if "'" not in str(path):
        return load_checkpoint(str(path))[0]
    # It deletes apostrophes from a path, and then looks for the missing file on GitHub.
    with tempfile.TemporaryDirectory(prefix="pacer-") as folder:
        return load_checkpoint(shutil.copyfile(path, f"{folder}/weights.pt"))[0]


def yolo(path: Path, int8: bool = True) -> Graph:
    """Outputs, for each level from fine to coarse: (B, 4 x bins, h, w) distances and (B, classes, h, w) logits."""
    model = load_yolo(path)
    if type(model.model[-1]).__name__ not in ("Detect", "Segment", "Segment26", "Pose", "Pose26", "v10Detect"):
        raise ValueError(f"a {type(model.model[-1]).__name__} head gives no upright boxes of fixed classes")
    model.model[-1] = _RawHead(model.model[-1])
    names = tuple(name for _, name in sorted(model.names.items()))
    stride = int(model.stride.max())
    width, height = (-(-side // stride) * stride for side in _CALIBRATION_WH)
    # The calibration photos show COCO's classes. In a model of other classes they would leave the ranges that matter
    # unmeasured, so it stays in floating point.
    calibration = _calibration_pictures((width, height)) if int8 and len(names) == 80 and names[0] == "person" else []
    size = int(np.max(model.args["imgsz"]))
    return Graph(model.fuse(verbose=False), (width, height), names, size, calibration, stride)


def _calibration_pictures(size_wh: tuple[int, int]) -> list[Picture]:
    """The photos that ultralytics ships, at many scales and exposures. They are fixed, so that a video's tracks never
    depend on which video came first."""
    from ultralytics.utils import ASSETS

    random = np.random.default_rng(0)
    photos = [cv2.imread(str(ASSETS / name), cv2.IMREAD_COLOR_RGB) for name in ("bus.jpg", "zidane.jpg")]
    pictures = []
    for photo, scale in zip(photos * 12, np.geomspace(0.1, 1, 24), strict=True):
        assert photo is not None
        small = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        shift = np.column_stack([np.eye(2), -random.uniform(0, 0.5, 2) * small.shape[1::-1]])
        tiled = cv2.warpAffine(small, shift, size_wh, borderMode=cv2.BORDER_REFLECT)
        pictures.append((255 * (tiled / 255) ** random.uniform(0.6, 1.6)).astype(np.uint8))
    return pictures


class _Normalised(torch.nn.Module):
    """An embedding network behind the ImageNet scaling that it was trained with."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1))
        self.register_buffer("deviation", torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1))

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor]:
        output = self.network((pixels - self.mean) / self.deviation)
        return (output if isinstance(output, torch.Tensor) else output.pooler_output.flatten(1),)


def osnet(path: Path, crop_wh: tuple[int, int]) -> Graph:
    with warnings.catch_warnings(action="ignore"):  # torchreid warns that its compiled ranking is missing.
        from torchreid.reid.models import build_model

    # torchreid's trainer saves its rank-1 accuracy as a NumPy scalar, under the module name of NumPy 1 or 2.
    scalar = np.float32(0).__reduce__()[0]
    numbers: list[Any] = [(scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")]
    with torch.serialization.safe_globals([*numbers, np.dtype, np.dtypes.Float32DType, np.dtypes.Float64DType]):
        try:
            saved = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:  # Its message advises running whatever code the file holds.
            raise ValueError("it is no file of plain OSNet weights") from error
    state = {key.removeprefix("module."): value for key, value in saved.get("state_dict", saved).items()}
    if len(state.get("conv1.conv.weight", ())) not in _OSNET_WIDTHS:
        raise ValueError("it holds no OSNet")
    if any(key.startswith("pool2.") for key in state):
        family = "osnet_ain"
    else:
        family = "osnet_ibn" if "conv2.0.IN.weight" in state else "osnet"
    width = _OSNET_WIDTHS[len(state["conv1.conv.weight"])]
    model = build_model(f"{family}_{width}", len(state["classifier.weight"]), pretrained=False)
    model.load_state_dict(state)
    return Graph(_Normalised(model), crop_wh)


def hub_embedder(name: str, crop_wh: tuple[int, int]) -> Graph:
    from transformers import AutoModel

    from ml_backend.models.hub import pretrained

    return Graph(_Normalised(pretrained(AutoModel, name)), crop_wh)


def to_openvino(graph: Graph) -> Any:
    import openvino

    width, height = graph.example_wh
    shape = [1, 3, -1, -1] if graph.size else [1, 3, height, width]
    example = torch.zeros(1, 3, height, width)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        traced = torch.jit.trace(graph.module.eval(), example, check_trace=False)
        model = openvino.convert_model(traced, example_input=example, input=shape)
        return _quantised(model, graph) if graph.calibration else model


def _quantised(model: Any, graph: Graph) -> Any:
    """Post-training quantisation to INT8."""
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
    import nncf
    import rich

    logging.getLogger("nncf").setLevel(logging.ERROR)
    pixels = nncf.Dataset(graph.calibration, lambda picture: picture.transpose(2, 0, 1)[None] / np.float32(255))
    with rich.get_console().capture():  # NNCF draws progress bars on standard output.
        return nncf.quantize(model, pixels, preset=nncf.QuantizationPreset.MIXED, subset_size=len(graph.calibration))
