"""A few pictures from all over a video, found by seeking. Nothing else of the file is read."""

from collections.abc import Iterator
from pathlib import Path

from av.video.reformatter import VideoReformatter

from tracks.arrays import Picture
from tracks.errors import PacerError
from tracks.limits import check_length
from tracks.pictures import Decoded
from tracks.streams import open_video
from tracks.video import Video, displayed_wh, probe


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
