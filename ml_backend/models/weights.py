"""From a setting's value to weights on disk."""

import hashlib
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import httpx

from ml_backend.runtime.cache import checksum, file_checksum
from ml_backend.runtime.files import atomic_path
from tracks.errors import PacerError

HUB_DETECTOR = "facebook/detr-resnet-50"
HUB_EMBEDDER = "facebook/dinov2-small"

_YOLO_NAME = re.compile(r"yolo[\w-]+(\.pt)?")
_YOLO_RELEASE = "https://github.com/ultralytics/assets/releases/download/v8.4.0"
_OSNET_MSMT17 = "osnet_x0_25_msmt17"
"""What identities are calibrated on. Their author publishes them only here, in torchreid's model zoo."""
_OSNET_MSMT17_URL = (
    "https://drive.usercontent.google.com/download?id=1sSwXSUlj4_tHZequ_iZ8w_Jh0VaRQMqF&export=download&confirm=t"
)
_OSNET_MSMT17_SHA256 = "6f57607fed9f502b9efed546108132ee715df5a5b6e6932c6269bacb47f59f99"
_OSNET_REPOSITORY = "kaiyangzhou/osnet"
_OSNET_FILES = {
    f"osnet_{width}": f"osnet_{width}_msmt17_combineall_256x128_amsgrad_ep150_stp60_lr0.0015_b64_fb10_softmax"
    "_labelsmooth_flip_jitter.pth"
    for width in ("x0_25", "x0_75", "x1_0")
}
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
_FILE_ENDINGS = (".pt", ".pth")
STALL_SECONDS = 30.0
"""A download that gets no byte for this long fails."""


class DownloadError(PacerError):
    pass


@dataclass(frozen=True)
class Weights:
    """A weights file, a model folder, or a name on the makers' hub."""

    name: str
    folder: Path
    """Where downloads and installed weights are kept."""

    @property
    def is_transformers(self) -> bool:
        """Whether this is a Hugging Face model, by name or saved in a folder."""
        if self._path.exists():
            return self._path.is_dir()
        return bool(_HUB_NAME.fullmatch(self.name)) and not re.search(r"\.pth?(\.tar(-\d+)?)?$", self.name)

    @property
    def title(self) -> str:
        return self._path.stem

    @property
    def digest(self) -> str:
        """Changes when the weights do. Needs no download: a hub name stands for its weights."""
        is_own = self._path.is_file() or (self._installed.is_file() and not self._is_published)
        return file_checksum(self.file()) if is_own else checksum(self.name.encode())

    def file(self) -> Path:
        """The YOLO or OSNet checkpoint, downloaded if need be."""
        if self._path.is_file():
            return self._path
        is_yolo = bool(_YOLO_NAME.fullmatch(self.name))
        # A YOLO checkpoint is a zip file, whose index comes last. One that is cut short is fetched again.
        if self._installed.is_file() and (not is_yolo or zipfile.is_zipfile(self._installed)):
            return self._installed
        if self.name in _OSNET_FILES:
            return _from_hub(_OSNET_FILES[self.name])
        if is_yolo:
            download(f"{_YOLO_RELEASE}/{self._installed.name}", self._installed, zipfile.is_zipfile)
        elif self.name == _OSNET_MSMT17:
            download(_OSNET_MSMT17_URL, self._installed, _is_osnet_msmt17)
        else:
            raise PacerError(f"there is no file {self.name}")
        return self._installed

    @property
    def _path(self) -> Path:
        return Path(self.name).expanduser()

    @property
    def _installed(self) -> Path:
        return self.folder / (self.name if self.name.endswith(_FILE_ENDINGS) else f"{self.name}.pt")

    @property
    def _is_published(self) -> bool:
        return self.name in (_OSNET_MSMT17, *_OSNET_FILES) or bool(_YOLO_NAME.fullmatch(self.name))


def _is_osnet_msmt17(path: Path) -> bool:
    return hashlib.sha256(path.read_bytes()).hexdigest() == _OSNET_MSMT17_SHA256


def _from_hub(name: str) -> Path:
    """The hub's client checks the length, and has time-outs."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(_OSNET_REPOSITORY, name))
    except Exception as error:  # It lets through the errors of whichever HTTP library it uses.
        raise DownloadError(str(error)) from error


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


def download(url: str, path: Path, is_whole: Callable[[Path], bool]) -> None:
    """httpx checks the length where the server states one. `is_whole` also catches a cut without one, and an error
    page that comes with status 200."""
    with atomic_path(path) as partial:
        try:
            with (
                httpx.stream("GET", url, follow_redirects=True, timeout=STALL_SECONDS) as response,
                partial.open("wb") as file,
            ):
                if not response.is_success:
                    raise DownloadError(f"the server answers with status {response.status_code}")
                file.writelines(response.iter_bytes())
        except httpx.TimeoutException as error:
            raise DownloadError(f"the server sent nothing for {STALL_SECONDS:g} seconds") from error
        except httpx.HTTPError as error:
            raise DownloadError(str(error) or type(error).__name__) from error
        if not is_whole(partial):
            raise DownloadError("the server sent only a part of the file, or something else")
