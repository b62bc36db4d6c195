"""What is known of a video's recording."""

from dataclasses import dataclass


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
