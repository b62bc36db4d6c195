"""The people who may appear, and when each passed each kilometre of a race."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Runner:
    identity: str
    """What goes into a track's `identity`: the bib or, without one, the name. No two of a roster share it."""
    bib: str = ""
    name: str = ""
    race: str = ""
    wave: str = ""
    """Runners who share it left on one gun. Empty for all if the table gives each runner's start."""
    start: float | None = 0.0
    """Seconds from that gun until the runner's own time began. None if the table leaves it blank."""
    km: tuple[float, ...] = ()
    """Where the runner was timed, rising."""
    seconds: tuple[float, ...] = ()
    """The runner's own time there."""

    def seconds_at(self, km: float) -> float | None:
        """At the average speed between the splits on either side. None beyond the runner's last split."""
        if not self.km or km > self.km[-1] + 0.006:
            return None
        return float(np.interp(km, (0, *self.km), (0, *self.seconds)))


def bib_key(text: str) -> str:
    """Equal for all spellings of one bib, such as F012, f-12 and #F12."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(r"[\W_]", "", text.upper()))


def plain(text: str) -> str:
    """Lower-case words, without accents or punctuation."""
    letters = "".join(each for each in unicodedata.normalize("NFKD", text) if not "\u0300" <= each <= "\u036f")
    return " ".join(re.sub(r"[\W_]+", " ", letters.casefold()).split())


def identity_key(text: str) -> str:
    """Equal for spellings of one identity that differ in letter case, spaces or, in a bib, leading zeros."""
    if text.isascii() and text.isdigit():
        return text.lstrip("0") or "0"
    words = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    return bib_key(words).casefold() if re.fullmatch(r"#?[a-z]{0,2}[- ]?\d+", words) else words


def is_placeholder(text: str) -> bool:
    """L3R12 stands for the twelfth person seen by camera 3, until someone knows better."""
    return bool(re.fullmatch(r"L\d{1,9}R\d{1,9}", text.strip(), re.IGNORECASE))


@dataclass(frozen=True)
class Recording:
    """What the file itself says."""

    file_name: str
    megabytes: float
    file_type: str
    duration: float
    fps: float
    size_wh: tuple[int, int]
    recorded: float | None = None
    """When it starts, in seconds of the epoch by the camera's clock."""
    position: tuple[float, float] | None = None
    """Latitude and longitude."""
    device: str = ""


@dataclass(frozen=True)
class CameraRow:
    """What a user says of some videos, or of one camera. None leaves a value as it is."""

    videos: str = ""
    """A file's name, or a pattern with `*`. Empty for all of the camera's videos."""
    camera: str = ""
    km: float | None = None
    offset: float | None = None
    """Seconds to add to the camera's clock."""
    recorded: float | None = None
