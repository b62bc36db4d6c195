"""The data model of a race: its runners with their split times, and the cameras along its course."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import count
from pathlib import PureWindowsPath

import numpy as np

from tracks.arrays import Floats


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


_SAME_SPOT = 60
"""Metres between a phone's GPS fixes at one place."""


@dataclass(frozen=True)
class Setup:
    """How one video was filmed."""

    camera: str
    number: int
    """The camera's own, as in the placeholder L3R12."""
    km: float | None
    start: float | None
    """Seconds of the epoch, with the clock's offset."""
    position: tuple[float, float] | None


def camera_in_name(name: str) -> str | None:
    """`3` for `0007_c3s1` and `finish_cam3`."""
    found = re.search(r"(?:^|_)c(?:am(?:era)?[ _-]?)?(\d{1,6})(?!\d)", name, re.IGNORECASE)
    return str(int(found[1])) if found else None


def names_video(row: CameraRow, file_name: str) -> bool:
    """Label Studio changes spaces in a name, and a converted video has another suffix."""

    def stem(name: str) -> str:
        bare = re.sub(r"\.(mp4|mov|webm|mkv|avi|m4v|mts|jpe?g|png)$", "", PureWindowsPath(name).name.casefold())
        return re.sub(r"[^\w*.-]", "", bare.replace(" ", "_"))

    return bool(row.videos) and fnmatchcase(stem(file_name), stem(row.videos))


def arrange(recordings: Mapping[int, Recording], table: Sequence[CameraRow]) -> dict[int, Setup]:
    """By task. A video's camera is what the table says; else what its name says; else that of an earlier video from
    the same device and spot; else one of its own."""
    own = {task: [row for row in table if names_video(row, one.file_name)] for task, one in recordings.items()}
    cameras: dict[int, str] = {}
    spots: list[tuple[Recording, str]] = []
    for task, one in sorted(recordings.items()):
        camera = next((row.camera for row in reversed(own[task]) if row.camera), camera_in_name(one.file_name))
        if not camera and one.position:
            near = (name for other, name in spots if other.device == one.device and _apart(one, other) < _SAME_SPOT)
            camera = next(near, None)
        if camera is None:
            camera = f"task {task}"
            spots += [(one, camera)] if one.position else []
        cameras[task] = camera.casefold()

    numbers: dict[str, int] = {}
    for camera in cameras.values():
        if (end := re.search(r"(?<!task )(?<!\d)\d{1,6}$", camera)) and int(end[0]) not in numbers.values():
            numbers.setdefault(camera, int(end[0]))
    taken = set(numbers.values())
    unnumbered = [camera for camera in dict.fromkeys(cameras.values()) if camera not in numbers]
    numbers.update(zip(unnumbered, (number for number in count(1) if number not in taken), strict=False))

    setups = {}
    for task, camera in cameras.items():
        # What a row says of a camera holds for all its videos, unless their own rows say otherwise.
        rows = [*reversed(own[task]), *(row for row in table if row.camera.casefold() == camera)]
        km = next((row.km for row in rows if row.km is not None), None)
        offset = next((row.offset for row in rows if row.offset is not None), 0.0)
        start = next((row.recorded for row in own[task] if row.recorded), recordings[task].recorded)
        setups[task] = Setup(camera, numbers[camera], km, start and start + offset, recordings[task].position)
    return setups


def metres(one: Floats, other: Floats) -> Floats:
    """The equirectangular distance between nearby (..., 2) latitudes and longitudes."""
    north, east = one[..., 0] - other[..., 0], (one[..., 1] - other[..., 1] + 180) % 360 - 180
    return 111_200 * np.hypot(north, east * np.cos(np.radians(one[..., 0])))


def _apart(one: Recording, other: Recording) -> float:
    return float(metres(np.array(one.position), np.array(other.position)))
