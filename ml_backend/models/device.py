"""Where the networks run. A GPU is tried once before it is trusted."""

import logging
import os
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from tracks.errors import PacerError

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class Device:
    name: str = "cpu"
    """As torch calls it."""
    card: str = ""
    half: bool = False
    fault: str = ""
    """Why a GPU that is there is not used."""

    def __str__(self) -> str:
        if self.card:
            return f"the models run on {self.name} ({self.card}) in {'half' if self.half else 'single'} precision"
        return "the models run on the CPU" + (f", as the GPU fails: {self.fault}" if self.fault else "")


@cache
def device() -> Device:
    """By PACER_DEVICE, which each machine of a cluster sets for itself."""
    given = os.environ.get("PACER_DEVICE", "").strip().lower() or "auto"
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", given):
        raise PacerError(f"PACER_DEVICE must be auto, cpu, cuda or a card such as cuda:1, not {given!r}")
    if given == "cpu" or (given == "auto" and not _has_driver()):
        return Device()
    try:
        return _tried("cuda" if given == "auto" else given)
    except (RuntimeError, AssertionError) as error:  # A build of torch without CUDA asserts.
        fault = str(error).strip().partition("\n")[0].rstrip(".")
        if given != "auto":
            raise PacerError(f"PACER_DEVICE is {given}, which fails ({fault}); set it to auto or cpu") from error
        log.warning("%s", fallback := Device(fault=fault))
        return fallback


def _has_driver() -> bool:
    """Importing torch takes seconds, so it is not asked on a machine without NVIDIA's driver."""
    return bool(shutil.which("nvidia-smi")) or Path("/dev/nvidiactl").exists()


def _tried(name: str) -> Device:
    """`torch.cuda.is_available()` is also true of cards for which this build of torch has no kernels, and some cards
    give NaN in half precision."""
    import torch

    card, expected = torch.cuda.get_device_name(name), _convolution("cpu", half=False)

    def agrees(half: bool) -> bool:
        return torch.allclose(_convolution(name, half), expected, atol=0.01)

    if not agrees(half=False):
        raise RuntimeError("it computes wrong results")
    return Device(name, card, agrees(half=True))


def _convolution(name: str, half: bool) -> Any:
    import torch

    random = torch.Generator().manual_seed(0)
    pixels, kernels = (torch.rand(shape, generator=random).to(name) for shape in ((2, 16, 32, 32), (16, 16, 3, 3)))
    with torch.autocast(pixels.device.type, torch.float16, enabled=half):
        return torch.nn.functional.conv2d(pixels, kernels / 100).float().cpu()


class MixedPrecision:
    """Runs a network in half precision until that gives NaN or overflows, and in single precision from then on.
    NaN would pass for a picture without targets."""

    def __init__(self, name: str, half: bool) -> None:
        self._kind, self._half = name.partition(":")[0], half

    def run(self, forward: Callable[[], T], tensors: Callable[[T], Iterable[Any]]) -> T:
        import torch

        for half in (True, False) if self._half else (False,):
            with torch.inference_mode(), torch.autocast(self._kind, torch.float16, enabled=half):
                output = forward()
            if all(tensor.isfinite().all() for tensor in tensors(output)):
                return output
            self._half = False
        raise PacerError(f"the network gives NaN on {self._kind}; check its weights, or set PACER_DEVICE=cpu")
