"""Decoding a video's pictures, in one streaming pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter

from tracks.arrays import Ints, Picture
from tracks.errors import PacerError
from tracks.video import Video, open_video, quarter_turns


@dataclass(frozen=True)
class Decoded:
    """A frame as the decoder left it. Converting costs more than decoding, so ask only for the size you need."""

    index: int
    frame: VideoFrame
    reformatter: VideoReformatter

    def picture(self, size_wh: tuple[int, int]) -> Picture:
        """The displayed picture, scaled to this size."""
        turns = quarter_turns(self.frame)
        width, height = size_wh[::-1] if turns % 2 else size_wh
        scaled = self.reformatter.reformat(self.frame, width, height, "rgb24")
        return np.ascontiguousarray(np.rot90(scaled.to_ndarray(), turns), dtype=np.uint8)


def decode(path: Path, video: Video, frames: Ints | None = None) -> Iterator[Decoded]:
    """The given frames, or all, in order. Others are decoded only if later frames are built on them."""
    wanted = np.zeros(video.frame_count, dtype=bool)
    wanted[slice(None) if frames is None else frames] = True
    last = int(np.flatnonzero(wanted).max(initial=-1))
    reformatter = VideoReformatter()
    with open_video(path) as (container, stream):
        tick = float(stream.time_base or 0)
        # AVI stores no presentation times, so there a frame is known only by its place in the output.
        stamped = container.format.name != "avi"
        index, first = -1, int(wanted.argmax())
        # Transport streams have no index, and a seek in one may land after the frame.
        if first and container.format.name.startswith(("mov", "matroska")):
            container.seek(round(video.times[max(first - 16, 0)] / tick), stream=stream)
        for packet in container.demux(stream):
            if stamped and packet.pts is not None:
                needed = wanted[video.frames_at(np.array(packet.pts * tick))]
                stream.codec_context.skip_frame = "DEFAULT" if needed else "NONREF"
            for frame in packet.decode():
                previous = index
                index = int(video.frames_at(np.array(frame.pts * tick))) if stamped and frame.pts else index + 1
                if index > previous and index <= last and wanted[index]:
                    yield Decoded(index, frame, reformatter)
                if index >= last:
                    return
    if last - index > video.fps:
        raise PacerError(f"{path.name} is damaged: only {index + 1} of its {video.frame_count} frames can be decoded")
