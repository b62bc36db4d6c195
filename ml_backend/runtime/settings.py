"""The operator's settings, all from the environment."""

import ipaddress
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from platformdirs import user_data_path

from tracks.errors import PacerError

_OTHER_NAMES = {
    "LABEL_STUDIO_URL": "LABEL_STUDIO_HOST",
    "LABEL_STUDIO_API_KEY": "LABEL_STUDIO_ACCESS_TOKEN",
    "LOCAL_FILES_DOCUMENT_ROOT": "LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT",
}
"""Label Studio's SDK takes these too, so they are what many a team's environment holds."""


@dataclass(frozen=True)
class Settings:
    home: Path
    label_studio_url: str = "http://localhost:8080"
    api_key: str | None = field(default=None, repr=False)
    local_files_root: Path | None = None
    basic_auth: tuple[str, str] | None = field(default=None, repr=False)
    detector: str = "yolo11n.pt"
    embedder: str = "osnet_x0_25_msmt17"
    int8: bool = True
    """Whether a CPU may run the detector in 8 bits."""
    analysis_fps: float = 6.0
    """How many frames a second the detector looks at. Time grows in proportion."""
    detector_size: int = 0
    """Pixels on the longer side of the detector's input; 0 for the size it was trained at. Doubling it finds targets
    half as large, in four times the time."""
    training_steps: int = 800
    """Steps of training a detector. Time grows in proportion."""
    backend_url: str | None = None
    """Where Label Studio reaches Pacer, if not at the address on which it listens."""
    cache_bytes: int = 20 * 10**9
    open_wait: float = 20.0
    """Seconds that an opened task waits for its pre-labels. Label Studio gives up after 100."""

    def private(self, name: str) -> Path:
        """A folder of the home that only this user may enter, as it holds footage, people or models of them.

        A home that exists keeps the mode that the operator gave it.
        """
        with suppress(OSError):  # Whoever writes there reports it.
            self.home.mkdir(0o700, parents=True, exist_ok=True)
            (self.home / name).mkdir(0o700, parents=True, exist_ok=True)
        return self.home / name

    @property
    def weights_folder(self) -> Path:
        return self.home / "models"

    @property
    def converted_folder(self) -> Path:
        return self.private("cache/models")

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> Self:
        given = {name: value.strip() for name, value in environment.items() if value.strip()}
        given = {name: given[other] for name, other in _OTHER_NAMES.items() if other in given} | given
        user, password = given.get("BASIC_AUTH_USER"), given.get("BASIC_AUTH_PASS")
        if bool(user) != bool(password):
            raise PacerError("set both BASIC_AUTH_USER and BASIC_AUTH_PASS, or neither")
        root = given.get("LOCAL_FILES_DOCUMENT_ROOT")
        return cls(
            home=Path(given.get("PACER_HOME") or user_data_path("pacer")).expanduser().absolute(),
            label_studio_url=http_url("LABEL_STUDIO_URL", given.get("LABEL_STUDIO_URL", cls.label_studio_url)),
            api_key=_token(given["LABEL_STUDIO_API_KEY"]) if "LABEL_STUDIO_API_KEY" in given else None,
            local_files_root=Path(root).expanduser().resolve() if root else None,
            basic_auth=(user, password) if user and password else None,
            detector=given.get("PACER_DETECTOR", cls.detector),
            embedder=given.get("PACER_EMBEDDER", cls.embedder),
            int8=given.get("PACER_INT8", "true").lower() not in ("false", "0", "no", "off"),
            analysis_fps=_number(given, "PACER_ANALYSIS_FPS", cls.analysis_fps, 1, 240),
            detector_size=round(_number(given, "PACER_DETECTOR_SIZE", cls.detector_size, 128, 4096)),
            training_steps=round(_number(given, "PACER_TRAINING_STEPS", cls.training_steps, 1, 100_000)),
            backend_url=http_url("PACER_URL", given["PACER_URL"]) if "PACER_URL" in given else None,
            cache_bytes=round(_number(given, "PACER_CACHE_GB", cls.cache_bytes / 1e9, 0.001, 1e6) * 1e9),
            open_wait=_number(given, "PACER_OPEN_WAIT", cls.open_wait, 0, 80),
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def http_url(name: str, text: str) -> str:
    """A server's address without its last slash. `name` is the setting or option that gave it."""
    url = (text if "://" in text else f"http://{text}").rstrip("/")
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not re.search(r"[\s@?#]", url):
            return parts.geturl()
    except ValueError:
        pass
    raise PacerError(f"{name} must be an address like http://localhost:8080, without a login or a query")


def _token(text: str) -> str:
    """Label Studio's own examples show the token after the word of its header."""
    token = re.sub(r"(?i)^(token|bearer)\s+", "", text)
    if not re.fullmatch(r"[!-~]+", token):
        raise PacerError("LABEL_STUDIO_API_KEY holds a space or another character that no token has")
    return token


def _number(given: Mapping[str, str], name: str, default: float, lowest: float, highest: float) -> float:
    if name not in given:
        return default
    try:
        if lowest <= (number := float(given[name])) <= highest:
            return number
    except ValueError:
        pass
    raise PacerError(f"{name} must be a number from {lowest:g} to {highest:g}, not {given[name]!r}")
