"""A video's displayed size and timestamps, read from its file without decoding it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from tracks.arrays import Floats, Ints
from tracks.errors import PacerError

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,gif"
"""Playlist formats are left out: they would let a file name other files and hosts to read."""
BROWSER_CONTAINERS = ("mov", "matroska")
"""Any other reaches the editor only as a converted copy, which starts at second 0 whatever the original's stamps."""


@dataclass(frozen=True, eq=False)
class Video:
    size_wh: tuple[int, int]
    """Of the displayed picture: turned upright, with square pixels."""
    times: Floats
    """(frame_count,) the second at which each decoded frame appears, rising."""
    duration: float
    """Seconds, of the whole container, as a browser reports it. Sound can make it outlast the pictures."""
    fps: float
    """Frames a second; the mean, if the rate varies."""
    origin: int = 0
    """The file's own timestamp at second 0, in its stream's ticks."""

    @classmethod
    def steady(cls, size_wh: tuple[int, int], fps: float, frame_count: int) -> Self:
        """A video known only by its numbers."""
        return cls(size_wh, np.arange(frame_count) / fps, frame_count / fps, fps)

    @property
    def frame_count(self) -> int:
        return len(self.times)

    def frames_at(self, seconds: Floats) -> Ints:
        """The frames on screen at these times."""
        return np.maximum(np.searchsorted(self.times, seconds + 1e-9, side="right") - 1, 0)

    def sample(self, fps: float) -> Ints:
        """The frames nearest to `fps` even steps a second, from the first frame on. None comes twice."""
        if fps >= self.fps:
            return np.arange(self.frame_count)
        steps = np.arange(self.times[0], self.times[-1] + 0.5 / self.fps, 1 / fps)
        return np.unique(self.frames_at(steps + 0.499 / self.fps))


@contextmanager
def open_video(path: Path) -> Iterator[tuple["InputContainer", "VideoStream"]]:
    """The file and its first video stream. What goes wrong while reading becomes a `PacerError`."""
    import av  # A tenth of a second, which conversions without a video need not pay.

    try:
        options = {"format_whitelist": _CONTAINERS}
        with av.open(str(path.absolute()), container_options=options, metadata_errors="replace") as container:
            if not container.streams.video:
                raise PacerError(f"{path.name} has no video stream")
            yield container, container.streams.video[0]
    except av.FFmpegError as error:
        raise PacerError(f"{path.name} cannot be read as a video: {error.strerror}") from error


def quarter_turns(frame: "VideoFrame") -> int:
    """How often to turn a decoded picture anticlockwise to display it."""
    return round(frame.rotation / 90) % 4


def probe(path: Path) -> Video:
    """Read every packet's timestamp, and decode only the first picture."""
    from av import InvalidDataError

    with open_video(path) as (container, stream):
        stamps, first, last_length = [], None, 0
        for packet in container.demux(stream):
            if first is None:
                with suppress(InvalidDataError):
                    first = next(iter(packet.decode()), None)
            if packet.size and not packet.is_discard:
                stamps.append(packet.dts if packet.pts is None else packet.pts)
                last_length = packet.duration or 0
        if first is None or stream.time_base is None or None in stamps:
            raise PacerError(f"{path.name} holds no pictures with timestamps")
        ticks = np.unique(np.array(stamps))
        if container.format.name != "avi" and first.pts in ticks:
            # A recording that joins a stream midway starts with packets that make no picture.
            ticks = ticks[ticks >= first.pts]
        as_it_is = container.format.name.startswith(BROWSER_CONTAINERS)
        origin = 0 if as_it_is else int(ticks[0])
        times = (ticks - origin) * float(stream.time_base)
        span = (ticks[-1] - ticks[0]) * stream.time_base
        fps = float((len(ticks) - 1) / span) if span else 1 / float((last_length or 1) * stream.time_base)
        # Containers that round timestamps to milliseconds still state the exact rate.
        stated = float(stream.guessed_rate or 0)
        if stated and abs((len(ticks) - 1) / stated - float(span)) <= max(float(stream.time_base), 0.001):
            fps = stated
        duration = container.duration / 1e6 if container.duration and as_it_is else len(times) / fps

        aspect = float(stream.sample_aspect_ratio or 1)
        width, height = round(first.width * max(aspect, 1)), round(first.height / min(aspect, 1))
        return Video((height, width) if quarter_turns(first) % 2 else (width, height), times, duration, fps, origin)
