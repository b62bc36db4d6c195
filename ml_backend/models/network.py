"""Running a network on pictures: OpenVINO on the CPU, torch on CUDA."""

import json
import shutil
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np
from filelock import FileLock

from ml_backend.models.device import MixedPrecision, device
from ml_backend.runtime.pools import CORES, WORKERS
from tracks.arrays import Floats, Picture
from tracks.errors import DiskFullError, writing_to
from tracks.stills import cut

_FORMAT = 1
"""Part of each converted model's folder name. Raise it when the graphs change."""
_CHECKSUM = "checksum"


@dataclass(frozen=True)
class Graph:
    """A torch module that takes (B, 3, H, W) RGB from 0 to 1 and returns a tuple of tensors."""

    module: Any
    example_wh: tuple[int, int]
    names: tuple[str, ...] = ()
    """The classes, if it is a detector."""
    size: int = 0
    """Pixels on the longer side of the pictures it was trained on, if it is a detector, which takes any size."""
    calibration: Sequence[Picture] = ()
    """Pictures of the example's size. Given any, the CPU runs the network in 8 bits."""
    stride: int = 32
    """Of a detector's coarsest level. Both sides of its input are multiples of it."""


class _About(NamedTuple):
    names: Sequence[str]
    size: int
    stride: int = Graph.stride


class Network(Protocol):
    names: tuple[str, ...]
    size: int
    stride: int
    batch: int
    """How many pictures to pass at once."""

    def __call__(self, pictures: Picture) -> list[Floats]:
        """The outputs for (B, H, W, 3) pictures. Several threads may call at once."""


def has_cuda() -> bool:
    return device().name != "cpu"


def load_network(build: Callable[[], Graph], cache_folder: Path) -> Network:
    """`build` is not called if the CPU's conversion of it is in the folder."""
    if has_cuda():
        return TorchNetwork(build(), device().name, device().half)
    return OpenVinoNetwork(build, cache_folder.with_name(f"{cache_folder.name}-v{_FORMAT}"))


class TorchNetwork:
    batch = 16

    def __init__(self, graph: Graph, place: str, half: bool = False) -> None:
        self.names, self.size, self.stride = graph.names, graph.size, graph.stride
        self._place, self._precision = place, MixedPrecision(place, half)
        self._module = graph.module.to(place).float().eval()

    def __call__(self, pictures: Picture) -> list[Floats]:
        import torch

        pixels = torch.from_numpy(pictures).to(self._place).permute(0, 3, 1, 2) / 255
        return [output.float().cpu().numpy() for output in self._precision.run(lambda: self._module(pixels), iter)]


class OpenVinoNetwork:
    batch = 1

    def __init__(self, build: Callable[[], Graph], folder: Path) -> None:
        import openvino

        # OpenVINO sets up its NumPy bindings on first use, and deadlocks if two threads get there at once.
        openvino.Tensor(np.zeros(1, openvino.Type.u8.to_dtype()), shared_memory=True)
        self._core, self._folder = openvino.Core(), folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not _is_intact(folder):
                _convert(build(), folder)
            names, self.size, self.stride = _About(*json.loads((folder / "about.json").read_text(encoding="utf-8")))
            self.names = tuple(names)
            self._model = self._core.read_model(folder / "model.xml")
        self._compiled = lru_cache(maxsize=8)(self._compile)
        self._compiling = threading.Lock()

    def __call__(self, pictures: Picture) -> list[Floats]:
        with self._compiling:
            compiled, idle = self._compiled(*pictures.shape[1:3])
            request = idle.pop() if idle else compiled.create_infer_request()
        outputs = [request.infer(picture[None], share_inputs=True).to_tuple() for picture in pictures]
        idle.append(request)
        return [parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in zip(*outputs, strict=True)]

    def _compile(self, height: int, width: int) -> tuple[Any, list[Any]]:
        """The model fixed to one size, which runs much faster than a resizable one, and its idle requests."""
        from openvino import Layout, Type
        from openvino.preprocess import PrePostProcessor

        model = self._model.clone()
        model.reshape([1, 3, height, width])
        steps = PrePostProcessor(model)
        steps.input().tensor().set_element_type(Type.u8).set_layout(Layout("NHWC"))
        steps.input().model().set_layout(Layout("NCHW"))
        steps.input().preprocess().convert_element_type(Type.f32).scale(255.0)
        options: dict[str, Any] = {"NUM_STREAMS": WORKERS, "INFERENCE_NUM_THREADS": CORES, "ENABLE_CPU_PINNING": False}
        kept = self._folder / "compiled" / f"{width}x{height}"
        with ExitStack() as stack:
            with suppress(OSError):  # Keeping the result only saves time.
                stack.enter_context(FileLock(f"{kept}.lock"))
                if not _is_intact(kept):
                    shutil.rmtree(kept, ignore_errors=True)
                kept.mkdir(exist_ok=True)
                options["CACHE_DIR"] = str(kept)
            compiled = self._core.compile_model(steps.build(), "CPU", options)
            with suppress(OSError):
                if not compiled.get_property("LOADED_FROM_CACHE"):
                    (kept / _CHECKSUM).write_bytes(_checksum(kept))
        return compiled, []


def _is_intact(folder: Path) -> bool:
    """OpenVINO runs damaged weights without a word."""
    try:
        return (folder / _CHECKSUM).read_bytes() == _checksum(folder)
    except OSError:
        return False


def _checksum(folder: Path) -> bytes:
    files = sorted(path for path in folder.iterdir() if path.is_file() and path.name != _CHECKSUM)
    return repr([(path.name, zlib.crc32(path.read_bytes())) for path in files]).encode()


def _convert(graph: Graph, folder: Path) -> None:
    """The checksum comes last, so a conversion that was cut short is made again."""
    import openvino

    from ml_backend.models.graphs import to_openvino

    model = to_openvino(graph)
    shutil.rmtree(folder, ignore_errors=True)
    with writing_to(folder.parent):
        folder.mkdir(exist_ok=True)
        try:
            openvino.save_model(model, folder / "model.xml", compress_to_fp16=False)
        except RuntimeError as error:
            # This is all that it says of a write that failed.
            raise DiskFullError(folder.parent) if "iostream" in str(error) else error from None
        (folder / "about.json").write_text(json.dumps(_About(graph.names, graph.size, graph.stride)), encoding="utf-8")
        (folder / _CHECKSUM).write_bytes(_checksum(folder))


@dataclass(frozen=True)
class Embedder:
    """An appearance (re-identification) network, and the size of its input."""

    network: Network
    crop_wh: tuple[int, int]

    def embed(self, picture: Picture, xyxy: Floats) -> Floats:
        """(N, D) unit vectors for (N, 4) boxes in the picture, N >= 1."""
        crops = [cv2.resize(cut(picture, box), self.crop_wh) for box in xyxy]
        (vectors,) = self.network(np.stack(crops))
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
