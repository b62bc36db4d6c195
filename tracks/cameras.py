"""Which videos come from one camera, where it stood, and when each began."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import count
from pathlib import PureWindowsPath

import numpy as np

from tracks.arrays import Floats
from tracks.race import CameraRow, Recording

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
