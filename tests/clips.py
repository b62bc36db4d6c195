"""Small videos in which every picture carries its own frame number."""

from contextlib import ExitStack
from fractions import Fraction

import av
import numpy as np

BITS = 12


def numbered_picture(index, size_wh=(192, 96)):
    """The number as black and white bars in the lower half, and a red mark in the top left corner."""
    width, height = size_wh
    picture = np.full((height, width, 3), 128, dtype=np.uint8)
    bits = (index >> (np.arange(width) * BITS // width)) & 1
    picture[height // 2 :] = (bits * 255)[None, :, None]
    picture[: height // 4, : width // 4] = (255, 0, 0)
    return picture


def read_number(picture):
    height, width = picture.shape[:2]
    bars = picture[height * 3 // 4, ((np.arange(BITS) + 0.5) * width / BITS).astype(int), 1] > 128
    return int(bars @ (1 << np.arange(BITS)))


def write_video(
    path, pictures, *, fps=30, times_ms=None, codec="libx264", rotation=0, mirrored=False, pixel_aspect=None,
    options=None, sound=None, container_options=None,
):  # fmt: skip
    """Store RGB pictures as they are. `rotation` asks players to turn them anticlockwise, in degrees, and `mirrored` to
    mirror them then. `sound` is the first and last second of a silent sound track."""
    rate = Fraction(fps).limit_denominator(1001)
    with av.open(str(path), "w", container_options=container_options) as container:
        stream = container.add_stream(codec, rate=rate)
        stream.pix_fmt = "yuv420p"
        stream.options = options or ({"preset": "veryfast", "crf": "18"} if codec == "libx264" else {})
        silence = sound and container.add_stream("libopus" if path.suffix == ".webm" else "aac", 48000, layout="mono")
        if times_ms is not None:
            stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if pixel_aspect:
            stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for index, picture in enumerate(pictures):
            if index == 0:
                stream.height, stream.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            frame.pts, frame.time_base = (index, 1 / rate) if times_ms is None else (times_ms[index], Fraction(1, 1000))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            first, last = (round(second * 48000) for second in sound)
            samples = av.AudioFrame.from_ndarray(np.zeros((1, last - first), np.float32), "fltp", "mono")
            samples.pts, samples.time_base, samples.rate = first, Fraction(1, 48000), 48000
            container.mux([*silence.encode(samples), *silence.encode()])
    return path


def numbered_clip(path, frame_count, size_wh=(192, 96), **options):
    return write_video(path, (numbered_picture(index, size_wh) for index in range(frame_count)), **options)


def remuxed(path, *sources, shift=0.0, since=0.0, dispositions=None):
    """The sources' video streams side by side, not encoded again: from second `since` on, and `shift` seconds later."""
    with av.open(str(path), "w") as container, ExitStack() as stack:
        readers = [stack.enter_context(av.open(str(source))) for source in sources]
        streams = [container.add_stream_from_template(reader.streams.video[0]) for reader in readers]
        for stream, disposition in zip(streams, dispositions or (), strict=False):
            stream.disposition = disposition
        for reader, stream in zip(readers, streams, strict=True):
            for packet in reader.demux(video=0):
                if packet.size and packet.pts * packet.time_base >= since:
                    ticks = round(shift / packet.time_base)
                    packet.pts, packet.stream = packet.pts + ticks, stream
                    packet.dts = None if packet.dts is None else packet.dts + ticks
                    container.mux(packet)
    return path
