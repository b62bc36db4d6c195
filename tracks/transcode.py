"""Converting videos that browsers cannot play or Label Studio refuses."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from tracks.errors import PacerError
from tracks.pictures import decode
from tracks.video import Orientation, Video, open_video, probe

_PLAYABLE = {
    ".mp4": ("mov", {"h264", "vp9", "av1"}, {"aac", "mp3", "opus", "flac"}),
    ".webm": ("matroska", {"vp8", "vp9", "av1"}, {"vorbis", "opus"}),
}
"""By the suffixes that Label Studio accepts: the container, and its video and audio codecs that browsers play."""
_TICK = Fraction(1, 360_000)
"""Seconds. Milliseconds and the frames of all the usual rates, 23.976 and 29.97 too, are whole numbers of it."""
_MOST_UNREACHED_SECONDS = 0.2
"""The editor ends at the duration that a file states. Many files start two or three frames late, and so have as many
after that: too few to be worth a copy."""


def playable(path: Path, folder: Path) -> Path:
    """`path` if the editor can show all of it, else a new H.264 file `folder/<stem>.mp4`, without sound.

    The copy has the same frames at the same intervals, from time 0, and is displayed at the same size. A file of that
    name in `folder` is never replaced, so give videos that share a stem a folder each.
    """
    if _plays(path):
        return path
    target = folder / f"{path.stem}.mp4"
    if target.exists():
        raise PacerError(f"{path.name} must be converted, but {target} already exists")
    video = probe(path)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        _convert(path, video, Path(scratch, target.name))
        return Path(scratch, target.name).rename(target)


def conversion_notes(path: Path) -> list[str]:
    """For a task that points to this file as it is."""
    advice = "point its task to an H.264 copy in MP4. `pacer create` and `pacer import --project` make one themselves"
    return [] if _plays(path) else [f"{path.name} may not play in a browser, or not to its end: {advice}"]


def _plays(path: Path) -> bool:
    family, video_codecs, audio_codecs = _PLAYABLE.get(path.suffix.lower(), ("", set(), set()))
    with open_video(path) as (container, stream):
        sounds = (sound.codec_context for sound in container.streams.audio)  # None where there is no decoder.
        stated = container.duration
        # In MP4 a stream that is switched off stays dark, unless all are.
        streams = (*container.streams.video, *container.streams.audio)
        enabled = [each.index for each in streams if each.disposition & av.stream.Disposition.default]
        decodes = (
            family in container.format.name.split(",")
            and (family != "mov" or not enabled or stream.index in enabled)
            and stream.codec_context is not None
            and stream.codec_context.codec.canonical_name in video_codecs
            and stream.codec_context.pix_fmt in ("yuv420p", "yuvj420p")
            and all(sound and sound.codec.canonical_name in audio_codecs for sound in sounds)
        )
    if not (decodes and stated):
        return False
    video = probe(path)
    return video.seekable and video.duration - stated / 1e6 <= _MOST_UNREACHED_SECONDS


@contextmanager
def h264_writer(
    target: Path, video: Video, tags: Mapping[str, str], options: dict[str, str]
) -> Iterator[tuple[av.VideoStream, Callable[[int, av.VideoFrame], None]]]:
    """An MP4 with the video's timing, from time 0: its stream, whose size the caller sets, and a function that encodes
    the frame with this index. `options` are libx264's."""
    ticks = np.round((video.times - video.times[0]) / float(_TICK)).astype(int)
    flags = {"movflags": "+faststart+use_metadata_tags"}
    with av.open(str(target.absolute()), "w", format="mp4", container_options=flags) as container:
        container.metadata.update(tags)
        rate = Fraction(video.fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"preset": "veryfast", **options})
        stream.time_base = stream.codec_context.time_base = _TICK

        def encode(index: int, frame: av.VideoFrame) -> None:
            frame.pts, frame.time_base, frame.pict_type = int(ticks[index]), _TICK, av.video.frame.PictureType.NONE
            container.mux(stream.encode(frame))

        yield stream, encode
        container.mux(stream.encode())


def _convert(path: Path, video: Video, target: Path) -> None:
    with open_video(path) as (original, source):
        aspect, reformatter = source.sample_aspect_ratio or Fraction(1), VideoReformatter()
        # When, where and with what it was filmed tell which camera it is from.
        tags = {key: value for key, value in original.metadata.items() if "brand" not in key}
    # A short group of pictures without B-frames keeps the editor's seeking and stepping quick.
    with h264_writer(target, video, tags, {"crf": "18", "g": "30", "bf": "0"}) as (stream, encode):
        for decoded in decode(path, video):
            frame = decoded.frame
            if not stream.codec_context.is_open:
                # H.264 needs even sides. The pixels' shape makes up for it, but for a pixel if both are odd.
                stream.width, stream.height = frame.width // 2 * 2, frame.height // 2 * 2
                stretch = Fraction(stream.width, frame.width) / Fraction(stream.height, frame.height)
                stream.codec_context.sample_aspect_ratio = aspect / stretch
                turns, mirrored = Orientation.of(frame)
                stream.set_display_rotation(90 * turns, hflip=mirrored)
                for colour in ("colorspace", "color_primaries", "color_trc", "color_range"):
                    setattr(stream.codec_context, colour, getattr(frame, colour))
            encode(decoded.index, reformatter.reformat(frame, stream.width, stream.height, "yuv420p"))
