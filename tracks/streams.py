"""Opening a video file: which of its streams is the film, and that stream's packets on one rising timeline."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from tracks.arrays import Picture
from tracks.errors import NO_ROOM, PacerError, VideoError, file_name
from tracks.limits import MAX_PIXELS, check_pixels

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
_LONGEST_PAUSE_SECONDS = 10
"""In an MPEG stream, whose clock starts anywhere, a longer step to a keyframe is a join. FFmpeg draws the same line."""


@contextmanager
def open_video(path: Path) -> Iterator[tuple["InputContainer", "VideoStream"]]:
    """The file and its film. What goes wrong while reading becomes a `PacerError`."""
    import av  # A tenth of a second, which conversions without a video need not pay.

    try:
        with av.open(str(path.absolute()), container_options=_OPTIONS, metadata_errors="replace") as container:
            stream = _film(path, container)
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
        raise VideoError(f"{file_name(path)} cannot be read as a video: {_flaw(path, error)}") from error


def _flaw(path: Path, error: Exception) -> str:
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


def _film(path: Path, container: "InputContainer") -> "VideoStream":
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
    """Is shown a stream's packets in the file's order, and moves their timestamps so that joined recordings follow
    each other. A keyframe is never shown before a picture that precedes it in the file, so one that is marks a join."""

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
