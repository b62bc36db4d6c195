"""Opening a video file: its main stream, displayed size and presentation timestamps, without decoding it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from tracks.arrays import Floats, Ints, Picture
from tracks.errors import NO_ROOM, PacerError, VideoError, file_name
from tracks.limits import MAX_PIXELS, check_length, check_pixels

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer

_OPTIONS = {
    # Playlist formats are left out: they would let a file name other files and hosts to read.
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,gif",
    # Transport streams that were joined may number their streams differently.
    "merge_pmt_versions": "1",
}
BROWSER_CONTAINERS = ("mov", "matroska")
"""Any other reaches the editor only as a converted copy, which starts at second 0 whatever the original's stamps."""
_BROWSER_CODECS = ("h264", "hevc", "vp8", "vp9", "av1")
_FULL_LENGTH = 0.9
"""A video stream under this share of the longest is a cover or a preview."""
_LOOSE_SECONDS = 1.0
"""A whole file's packets may end this long before its stated duration."""
_LONGEST_PAUSE_SECONDS = 10
"""In an MPEG stream, whose clock starts anywhere, a longer step to a keyframe is a join. FFmpeg draws the same line."""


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


@contextmanager
def open_video(path: Path) -> Iterator[tuple["InputContainer", "VideoStream"]]:
    """The container and its main video stream. What goes wrong while reading becomes a `PacerError`."""
    import av  # A tenth of a second, which conversions without a video need not pay.

    try:
        with av.open(str(path.absolute()), container_options=_OPTIONS, metadata_errors="replace") as container:
            stream = _main_stream(path, container)
            if codec := stream.codec_context:
                check_pixels(path.name, (codec.width, codec.height))
                codec.options = {"max_pixels": str(MAX_PIXELS)}
            yield container, stream
    except av.FFmpegError as error:
        if error.errno in NO_ROOM:
            raise
        if path.is_dir():
            raise PacerError(f"{path} is a folder: name the videos in it, as in {path / '*.mp4'}") from error
        if isinstance(error, FileNotFoundError | PermissionError | MemoryError):
            raise PacerError(f"{file_name(path)} cannot be read as a video: {error.strerror}") from error
        raise VideoError(f"{file_name(path)} cannot be read as a video: {_diagnosis(path, error)}") from error


def _diagnosis(path: Path, error: Exception) -> str:
    """FFmpeg calls all of these invalid data, or an invalid argument."""
    import av

    with suppress(OSError), path.open("rb") as file:
        if not (start := file.read(8)):
            return "the file is empty"
        if start[4:] == b"ftyp" and isinstance(error, av.InvalidDataError | av.EOFError):
            return "the file is cut short or damaged"
        if start.startswith((b"\0\0\0\1", b"\0\0\1")) and isinstance(error, av.ArgumentError):
            return (
                "it is a raw stream, which has no timestamps. Give it its frame rate, as in "
                "`ffmpeg -r 30 -i FILE video.mp4`"
            )
    if isinstance(error, av.ArgumentError):
        return "it is no MP4, MOV, WebM, MKV, AVI, MPEG, FLV, WMV, Ogg, MXF or GIF file. Convert it to MP4"
    return str(getattr(error, "strerror", error))


def _main_stream(path: Path, container: "InputContainer") -> "VideoStream":
    """The stream that a browser shows; where it shows none of full length, the largest that is."""
    from av.stream import Disposition

    if not (moving := [each for each in container.streams.video if not each.disposition & Disposition.attached_pic]):
        raise VideoError(f"{file_name(path)} has no video stream{', only sound' if container.streams.audio else ''}")
    readable = [each for each in moving if each.codec_context]
    if len(readable) < 2:
        return (readable or moving)[0]
    lengths = [_stated_seconds(container, each) for each in readable]
    full = [each for each, length in zip(readable, lengths, strict=True) if length >= _FULL_LENGTH * max(lengths)]
    if container.format.name.startswith(BROWSER_CONTAINERS):
        played = [each for each in readable if each.codec_context.codec.canonical_name in _BROWSER_CODECS]
        if container.format.name.startswith("mov"):
            played = [each for each in played if each.disposition & Disposition.default] or played
        if played and played[0] in full:
            return played[0]
        # These reach the editor as they are, where boxes of the film would lie on other pictures.
        if played and path.suffix.lower() in (".mp4", ".webm"):
            raise VideoError(
                f"{file_name(path)} has several video streams, and browsers show a short one in place of the film. "
                f"Keep only the film, as in `ffmpeg -i FILE -map 0:{full[0].index} -c copy film{path.suffix}`"
            )
    return max(full, key=lambda each: each.codec_context.width * each.codec_context.height)


def _stated_seconds(container: "InputContainer", stream: "VideoStream") -> float:
    """A still has none, however long it is shown. Matroska states a stream's length only in a tag."""
    if stream.frames == 1:
        return 0
    with suppress(KeyError, ValueError):
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        return hours * 3600 + minutes * 60 + seconds
    if stream.duration is None or stream.time_base is None:
        return (container.duration or 0) / 1e6
    return float(stream.duration * stream.time_base)


class Timeline:
    """Repairs timestamp discontinuities, so that joined recordings follow each other. `place` takes a stream's packets
    in file order. A keyframe is never shown before a picture that precedes it in the file, so such a one
    marks a join."""

    def __init__(self, container: "InputContainer", stream: "VideoStream") -> None:
        # MP4 and AVI store lengths, not times, so theirs cannot start again.
        self._may_restart = not container.format.name.startswith(("mov", "avi"))
        tick = float(stream.time_base or 1)
        self._longest = _LONGEST_PAUSE_SECONDS / tick if container.format.name.startswith("mpeg") else float("inf")
        self._usual = max(round(1 / tick / float(stream.guessed_rate or 25)), 1)
        self._latest: int | None = None
        self._name, self._shift, self._position = file_name(Path(container.name)), 0, 0
        self.joined = False

    def place(self, packet: "Packet[Any]") -> None:
        if self.joined and (packet.pos or self._position) < self._position:
            # Where the stream's number changes, FFmpeg holds back the picture before the join until the file ends.
            raise VideoError(f"{self._name} is joined from recordings of different kinds: use its parts one by one")
        self._position = packet.pos or self._position
        if packet.pts is not None and self._may_restart:
            if packet.is_keyframe and self._latest is not None:
                step = packet.pts + self._shift - self._latest
                if not 0 <= step <= self._longest + self._usual:
                    self._shift, self.joined = self._shift + self._usual - step, True
            packet.pts += self._shift
            self._latest = packet.pts if self._latest is None else max(self._latest, packet.pts)
        if packet.dts is not None:
            packet.dts += self._shift


class Orientation(NamedTuple):
    turns: int = 0
    """Quarter turns anticlockwise."""
    mirrored: bool = False
    """Left for right, after turning."""

    @classmethod
    def of(cls, frame: "VideoFrame") -> Self:
        """The matrix takes the stored point (x, y) to (ax + cy, bx + dy). A negative determinant mirrors."""
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
            return cls()
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        mirrored = a * d < b * c
        return cls(round(np.arctan2(-b, -a if mirrored else a) / (np.pi / 2)) % 4, mirrored)

    def sides(self, size_wh: tuple[int, int]) -> tuple[int, int]:
        """The displayed size for a stored one, and the reverse."""
        return size_wh[::-1] if self.turns % 2 else size_wh

    def displayed(self, stored: Picture) -> Picture:
        turned = np.rot90(stored, self.turns)
        return np.ascontiguousarray(turned[:, ::-1] if self.mirrored else turned)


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
