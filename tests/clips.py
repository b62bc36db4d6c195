"""Small videos in which every picture carries its own frame number."""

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


def write_video(path, pictures, *, fps=30, times_ms=None, codec="libx264", rotation=0, pixel_aspect=None, options=None):
    """Store RGB pictures as they are. `rotation` asks players to turn them anticlockwise, in degrees."""
    rate = Fraction(fps).limit_denominator(1001)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate)
        stream.pix_fmt = "yuv420p"
        if codec == "libx264":
            stream.options = options or {"preset": "veryfast", "crf": "18"}
        if times_ms is not None:
            stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if pixel_aspect:
            stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, picture in enumerate(pictures):
            if index == 0:
                stream.height, stream.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            frame.pts, frame.time_base = (index, 1 / rate) if times_ms is None else (times_ms[index], Fraction(1, 1000))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def numbered_clip(path, frame_count, size_wh=(192, 96), **options):
    return write_video(path, (numbered_picture(index, size_wh) for index in range(frame_count)), **options)
