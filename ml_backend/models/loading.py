"""Loading the detector and the embedder that the settings name."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ml_backend.models.detections import Detector
from ml_backend.models.device import device
from ml_backend.models.embedder import HUB_CROP_WH, OSNET_CROP_WH, Embedder
from ml_backend.models.network import Graph, load_network
from ml_backend.models.weights import HUB_DETECTOR, HUB_EMBEDDER, DownloadError, Weights
from ml_backend.models.yolo import YoloDetector
from tracks.errors import DiskFullError, PacerError


def load_detector(weights: Weights, cache: Path, int8: bool = True) -> Detector:
    """On ARM, 8 bits lose accuracy and gain no speed, so `int8` is ignored there."""
    int8 = int8 and not platform.machine().lower().startswith(("arm", "aarch"))

    def build() -> Graph:
        path = weights.file()
        from ml_backend.models import graphs

        return graphs.yolo(path, int8)

    with _explained(weights, "PACER_DETECTOR", "a YOLO detection, segmentation or pose .pt file", HUB_DETECTOR):
        if weights.is_transformers:
            from ml_backend.models.hub import HubDetector

            return HubDetector(weights.name)
        return YoloDetector(load_network(build, cache / f"{weights.digest}-{'detector' if int8 else 'float'}"))


def load_embedder(weights: Weights, cache: Path) -> Embedder:
    crop_wh = HUB_CROP_WH if weights.is_transformers else OSNET_CROP_WH

    def build() -> Graph:
        path = None if weights.is_transformers else weights.file()
        from ml_backend.models import graphs

        return graphs.hub_embedder(weights.name, crop_wh) if path is None else graphs.osnet(path, crop_wh)

    with _explained(weights, "PACER_EMBEDDER", "an OSNet file", HUB_EMBEDDER):
        return Embedder(load_network(build, cache / f"{weights.digest}-embedder"), crop_wh)


@contextmanager
def _explained(weights: Weights, setting: str, own_file: str, hub_name: str) -> Iterator[None]:
    device()  # Its faults are not those of the weights.
    try:
        yield
    except DiskFullError:
        raise
    except Exception as error:  # Downloads and foreign checkpoints fail in ways that no library lists.
        cause = str(error).strip().partition("\n")[0][:160].rstrip(".") or type(error).__name__
        # transformers refuses a kind of model with a ValueError.
        on_hub = weights.is_transformers and not Path(weights.name).is_dir() and not isinstance(error, ValueError)
        advice = "Check the connection, or set" if on_hub or isinstance(error, DownloadError) else "Set"
        raise PacerError(
            f"cannot load {weights.name} ({cause}). {advice} {setting} to {own_file} on this machine"
            f" or to a Hugging Face model such as {hub_name}"
        ) from error
