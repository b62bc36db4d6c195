"""Loading the detector and the embedder that the settings name."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ml_backend.models.detections import Detector
from ml_backend.models.embedder import HUB_CROP_WH, OSNET_CROP_WH, Embedder
from ml_backend.models.network import Graph, load_network
from ml_backend.models.weights import HUB_DETECTOR, HUB_EMBEDDER, Weights
from ml_backend.models.yolo import YoloDetector
from tracks.errors import PacerError
from tracks.faults import DiskFullError


def load_detector(weights: Weights, cache: Path, int8: bool = True) -> Detector:
    def build() -> Graph:
        path = weights.file()
        from ml_backend.models import graphs

        return graphs.yolo(path, int8)

    with _explained(weights, "PACER_DETECTOR", "a YOLO .pt file", HUB_DETECTOR):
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
    try:
        yield
    except DiskFullError:
        raise
    except Exception as error:  # Downloads and foreign checkpoints fail in ways that no library lists.
        cause = str(error).strip().partition("\n")[0][:160].rstrip(".") or type(error).__name__
        raise PacerError(
            f"cannot load {weights.name} ({cause}). Check the connection, or set {setting} to {own_file} on this "
            f"machine or to a Hugging Face model such as {hub_name}"
        ) from error
