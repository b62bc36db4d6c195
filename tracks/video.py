"""A video's displayed size and timestamps, read from its file without decoding it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from tracks.arrays import Floats, Ints
from tracks.errors import VideoError, file_name
from tracks.limits import check_length, check_pixels
from tracks.streams import BROWSER_CONTAINERS, Orientation, Timeline, open_video

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

_LOOSE_SECONDS = 1.0
"""A whole file's packets may end this long before its stated duration."""


@dataclass(frozen=True, eq=False)
class Video:
    size_wh: tuple[int, int]
    """Of the displayed picture: turned upright, with square pixels."""
    times: Floats
    """(frame_count,) the second at which each decoded frame appears, rising."""
    duration: float
    """Seconds, as a browser reports them once it has read the whole file: what the file states, or the last picture's
    time if that is later. Sound can make it outlast the pictures."""
    fps: float
    """Frames a second; the mean, if the rate varies."""
    origin: int = 0
    """The file's own timestamp at second 0, in its stream's ticks."""
    seekable: bool = False
    """Whether the file has an index, and timestamps that never start again."""

    @classmethod
    def steady(cls, size_wh: tuple[int, int], fps: float, frame_count: int) -> Self:
        """A video known only by its numbers."""
        return cls(size_wh, np.arange(frame_count) / fps, frame_count / fps, fps)

    @property
    def frame_count(self) -> int:
        return len(self.times)

    def fitted_wh(self, longest: int) -> tuple[int, int]:
        """The picture's size, scaled to this many pixels on its longer side."""
        scale = longest / max(self.size_wh)
        width, height = (max(round(side * scale), 1) for side in self.size_wh)
        return width, height

    def shrunk_wh(self, longest: int) -> tuple[int, int]:
        """Like `fitted_wh`, but never enlarged."""
        return self.fitted_wh(min(longest, max(self.size_wh)))

    def frames_at(self, seconds: Floats) -> Ints:
        """The frames on screen at these times."""
        return np.maximum(np.searchsorted(self.times, seconds + 1e-9, side="right") - 1, 0)

    def sample(self, fps: float) -> Ints:
        """The frames nearest to `fps` even steps a second, from the first frame on. None comes twice."""
        if fps >= self.fps:
            return np.arange(self.frame_count)
        steps = np.arange(self.times[0], self.times[-1] + 0.5 / self.fps, 1 / fps)
        return np.unique(self.frames_at(steps + 0.499 / self.fps))


def displayed_wh(stream: "VideoStream", frame: "VideoFrame") -> tuple[int, int]:
    """Turned upright, with square pixels."""
    aspect = float(stream.sample_aspect_ratio or 1)
    width, height = round(frame.width * max(aspect, 1)), round(frame.height / min(aspect, 1))
    check_pixels(Path(stream.container.name).name, (width, height))
    return Orientation.of(frame).sides((width, height))


def probe(path: Path, whole: bool = False) -> Video:
    """Read every packet's timestamp, and decode only the first picture.

    `whole` refuses a file that is cut short. Players show what there is of it, so work done on that stays usable.
    """
    from av import InvalidDataError

    with open_video(path) as (container, stream):
        stamps, first, last_length, reached = [], None, 0, 0.0
        timeline = Timeline(container, stream)
        for packet in container.demux() if whole else container.demux(stream):
            if packet.stream.index == stream.index:
                timeline.place(packet)
            stamp = packet.dts if packet.pts is None else packet.pts
            if whole and stamp is not None and packet.time_base:
                reached = max(reached, (stamp + (packet.duration or 0)) * float(packet.time_base))
            if packet.stream.index != stream.index:
                continue
            if first is None:
                with suppress(InvalidDataError):
                    first = next(iter(stream.decode(packet)), None)
            if packet.size and not packet.is_discard:
                stamps.append(stamp)
                check_length(path.name, len(stamps), 0)
                last_length = packet.duration or 0
        if first is None or stream.time_base is None or None in stamps:
            raise VideoError(f"{file_name(path)} holds no pictures with timestamps")
        if whole:
            _check_whole(path, container, stream, reached)
        ticks = np.unique(np.array(stamps))
        if container.format.name != "avi" and first.pts in ticks:
            # A recording that joins a stream midway starts with packets that make no picture.
            ticks = ticks[ticks >= first.pts]
        as_it_is = container.format.name.startswith(BROWSER_CONTAINERS) and not timeline.joined
        origin = 0 if as_it_is else int(ticks[0])
        times = (ticks - origin) * float(stream.time_base)
        span = (ticks[-1] - ticks[0]) * stream.time_base
        fps = float((len(ticks) - 1) / span) if span else 1 / float((last_length or 1) * stream.time_base)
        # Containers that round timestamps to milliseconds still state the exact rate.
        stated = float(stream.guessed_rate or 0)
        if stated and abs((len(ticks) - 1) / stated - float(span)) <= max(float(stream.time_base), 0.001):
            fps = stated
        # An MP4 that starts late states the length of its pictures, not their end.
        end = float(times[-1])
        duration = max(container.duration / 1e6, end) if container.duration and as_it_is else end + 1 / fps
        check_length(path.name, len(times), duration)
        return Video(displayed_wh(stream, first), times, duration, fps, origin, seekable=as_it_is)


def _check_whole(path: Path, container: "InputContainer", stream: "VideoStream", reached: float) -> None:
    """Compare what the file's header promises with its size, and with the second that its packets reach."""
    promised, index = (container.duration or 0) / 1e6, stream.index_entries
    if container.format.name.startswith("mov"):
        cut = bool(len(index)) and index[len(index) - 1].pos + index[len(index) - 1].size > path.stat().st_size
    elif container.format.name == "avi":
        promised = stream.frames * float(stream.time_base or 0)
        cut = reached < promised - _LOOSE_SECONDS
    else:
        cut = container.format.name.startswith("matroska") and reached < promised - _LOOSE_SECONDS
    if cut:
        raise VideoError(f"{file_name(path)} is cut short: it ends after {reached:.1f} of {promised:.1f} seconds")
