"""From a setting's value to weights on disk."""

import re
from dataclasses import dataclass
from pathlib import Path

from ml_backend.checksums import checksum, file_checksum
from tracks.errors import PacerError

HUB_DETECTOR = "facebook/detr-resnet-50"
HUB_EMBEDDER = "facebook/dinov2-small"

_YOLO_NAME = re.compile(r"yolo[\w-]+(\.pt)?")
_YOLO_RELEASE = "https://github.com/ultralytics/assets/releases/download/v8.4.0"
_OSNET_REPOSITORY = "kaiyangzhou/osnet"
_OSNET_FILES = {
    f"osnet_{width}": f"osnet_{width}_msmt17_combineall_256x128_amsgrad_ep150_stp60_lr0.0015_b64_fb10_softmax"
    "_labelsmooth_flip_jitter.pth"
    for width in ("x0_25", "x0_75", "x1_0")
}
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
_FILE_ENDINGS = (".pt", ".pth")


@dataclass(frozen=True)
class Weights:
    """A weights file, a model folder, or a name on the makers' hub."""

    name: str
    folder: Path
    """Where downloads and installed weights are kept."""

    @property
    def is_transformers(self) -> bool:
        """Whether this is a Hugging Face model, by name or saved in a folder."""
        return self._path.is_dir() or (bool(_HUB_NAME.fullmatch(self.name)) and not self.name.endswith(_FILE_ENDINGS))

    @property
    def title(self) -> str:
        return self._path.stem

    @property
    def digest(self) -> str:
        """Changes when the weights do. Needs no download: a hub name stands for its weights."""
        if not self._path.is_file() and not (self._installed.is_file() and not self._is_published):
            return checksum(self.name.encode())
        return file_checksum(self._path if self._path.is_file() else self._installed)

    def file(self) -> Path:
        """The YOLO or OSNet checkpoint, downloaded if need be."""
        for path in (self._path, self._installed):
            if path.is_file():
                return path
        if not self._is_published:
            raise PacerError(f"there is no file {self.name}")
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.name in _OSNET_FILES:
            from huggingface_hub import hf_hub_download

            return Path(hf_hub_download(_OSNET_REPOSITORY, _OSNET_FILES[self.name]))
        from torch.hub import download_url_to_file

        download_url_to_file(f"{_YOLO_RELEASE}/{self._installed.name}", str(self._installed), progress=False)
        return self._installed

    @property
    def _path(self) -> Path:
        return Path(self.name).expanduser()

    @property
    def _installed(self) -> Path:
        return self.folder / (self.name if self.name.endswith(_FILE_ENDINGS) else f"{self.name}.pt")

    @property
    def _is_published(self) -> bool:
        return self.name in _OSNET_FILES or bool(_YOLO_NAME.fullmatch(self.name))


def installed(name: str, configured: Weights) -> Weights:
    """The weights that a label config's `model_path` names. Anyone who can edit a project chooses that name, and
    loading a checkpoint can run code, so it must be the configured detector or a file that the operator installed."""
    if Path(name).name == Path(configured.name).name:
        return configured
    path = configured.folder / name
    if Path(name).is_absolute() or ".." in Path(name).parts or not path.is_file():
        raise PacerError(
            f'model_path="{name}" in the label config is not installed: put that file in {configured.folder}'
        )
    return Weights(str(path), configured.folder)
