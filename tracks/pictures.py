"""Decoding a video's pictures, in one streaming pass."""

from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from av import InvalidDataError, VideoFrame
from av.video.reformatter import VideoReformatter

from tracks.arrays import Bools, Ints, Picture
from tracks.errors import PacerError, VideoError, file_name
from tracks.limits import check_length
from tracks.video import Orientation, Timeline, Video, displayed_wh, open_video, probe


@dataclass(frozen=True)
class Decoded:
    """A frame as the decoder left it. Converting costs more than decoding, so ask only for the size you need."""

    index: int
    frame: VideoFrame
    reformatter: VideoReformatter

    def picture(self, size_wh: tuple[int, int]) -> Picture:
        """The displayed picture, scaled to this size."""
        orientation = Orientation.of(self.frame)
        scaled = self.reformatter.reformat(self.frame, *orientation.sides(size_wh), "rgb24")
        return orientation.displayed(np.asarray(scaled.to_ndarray(), dtype=np.uint8))


def decode(path: Path, video: Video, frames: Ints | None = None) -> Generator[Decoded]:
    """The given frames, or all, in order. Others are decoded only if later frames are built on them.

    A damaged frame shows the picture before it, as in a player. More than a second of them is a fault.
    """
    wanted = np.zeros(video.frame_count, dtype=bool)
    wanted[slice(None) if frames is None else frames] = True
    if not (waiting := deque(np.flatnonzero(wanted).tolist())):
        return
    reformatter, held = VideoReformatter(), None
    for index, frame in chain(_indexed_frames(path, video, wanted), [(video.frame_count, None)]):
        while waiting and waiting[0] <= index:
            shown = frame if waiting[0] == index else held or frame
            if shown is None or index - waiting[0] > max(video.fps, 1):
                raise VideoError(f"{file_name(path)} is damaged: frames {waiting[0] + 1} to {index} cannot be decoded")
            yield Decoded(waiting.popleft(), shown, reformatter)
        if not waiting:
            return
        held = frame


def _indexed_frames(path: Path, video: Video, wanted: Bools) -> Iterator[tuple[int, VideoFrame | None]]:
    """What the decoder puts out, from a little before the first wanted frame."""
    with open_video(path) as (container, stream):
        tick = float(stream.time_base or 0)

        def frame_at(stamp: int) -> int:
            return int(video.frames_at(np.array((stamp - video.origin) * tick)))

        # AVI stores no presentation times, so there a frame is known only by its place in the output.
        stamped = container.format.name != "avi"
        # Other decoders read `skip_frame` once (AV1), or skip pictures that a higher temporal layer needs (HEVC).
        skips = stamped and stream.codec_context.name == "h264"
        index, first, timeline = -1, int(wanted.argmax()), Timeline(container, stream)
        if first and video.seekable:
            container.seek(round(video.times[max(first - 16, 0)] / tick), stream=stream)
        for packet in container.demux(stream):
            timeline.place(packet)
            if skips and packet.pts is not None:
                stream.codec_context.skip_frame = "DEFAULT" if wanted[frame_at(packet.pts)] else "NONREF"
            try:
                frames = packet.decode()
            except InvalidDataError:
                frames, index = [], index + 1
            for frame in frames:
                index = frame_at(frame.pts) if stamped and frame.pts is not None else index + 1
                yield index, frame


def skim(path: Path) -> Video:
    """Like `probe`, but the frames are only as the header states them."""
    with open_video(path) as (container, stream):
        seconds = float(stream.duration * stream.time_base) if stream.duration and stream.time_base else None
        seconds, fps = seconds or (container.duration or 0) / 1e6, float(stream.average_rate or 0)
        if seconds > 0 and fps > 0 and (first := next(container.decode(stream), None)):
            check_length(path.name, round(seconds * fps), seconds)
            return Video.steady(displayed_wh(stream, first), fps, max(round(seconds * fps), 1))
    return probe(path)


def glimpses(
    path: Path, video: Video, count: int, gap: float, longest: int
) -> Iterator[tuple[Picture, Picture, float]]:
    """From each of `count` equal parts, two pictures and the seconds between them, which are about `gap`.

    Pictures are shrunk to at most `longest` pixels a side.
    """
    reformatter, part, last = VideoReformatter(), video.frame_count / video.fps / count, None
    with open_video(path) as (container, stream):
        tick, origin = float(stream.time_base or 1), stream.start_time or 0
        for start in (part * number for number in range(count)):
            # This lands on a keyframe. One that lies in this part is taken at once.
            container.seek(origin + round((start + max(part - gap, 0) / 2) / tick), stream=stream)
            pair: list[tuple[float, Picture]] = []
            for frame in container.decode(stream):
                second = ((frame.pts or 0) - origin) * tick
                if second >= (pair[0][0] + gap if pair else start) - 0.5 / video.fps:
                    pair.append((second, Decoded(0, frame, reformatter).picture(video.shrunk_wh(longest))))
                if len(pair) == 2:
                    break
            if pair and pair[0][0] != last:
                last = pair[0][0]
                yield pair[0][1], pair[-1][1], pair[-1][0] - last
    if last is None:
        raise PacerError(f"{path.name} is damaged: none of its pictures can be decoded")
