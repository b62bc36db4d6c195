"""Footage derived from labelled sequences, with its truth, to show what the defaults were not tuned on."""

from itertools import cycle, islice

import av
import cv2
import numpy as np

from tests.clips import write_video
from tracks.boxes import around, centres, sizes, to_xywh, to_xyxy
from tracks.pictures import decode
from tracks.video import probe

VARIANTS = ("mirrored", "reversed", "shaken", "portrait", "half-rate", "double-speed")
_LONGEST_SIDE = 960


def derive(sequence, variant, folder):
    """Write the variant of a sequence as `folder`/NAME and return that."""
    video = probe(sequence / "video.mp4")
    scale = min(_LONGEST_SIDE / max(video.size_wh), 1)
    size = np.round(np.array(video.size_wh) * scale / 2).astype(int) * 2
    pictures = [frame.picture(tuple(size.tolist())) for frame in decode(sequence / "video.mp4", video)]
    order = np.arange(len(pictures))[:: {"reversed": -1, "half-rate": 2}.get(variant, 1)]
    fps = video.fps * {"half-rate": 0.5, "double-speed": 2}.get(variant, 1)
    moves, size = _moves(variant, size, video.times[order])

    made = folder / sequence.name
    (made / "gt").mkdir(parents=True)
    moved = (
        cv2.warpAffine(pictures[index], move, size, borderMode=cv2.BORDER_REPLICATE)
        for index, move in zip(order, moves, strict=True)
    )
    write_video(made / "video.mp4", moved, fps=fps)
    truth, rows = np.loadtxt(sequence / "gt/gt.txt", delimiter=","), []
    for frame, (index, move) in enumerate(zip(order, moves, strict=True), 1):
        here = truth[truth[:, 0] == index + 1]
        xyxy = to_xyxy(here[:, 2:6] - [1, 1, 0, 0]) * scale
        middle = centres(xyxy) @ move[:, :2].T + move[:, 2]
        here[:, 0], here[:, 2:6] = frame, to_xywh(around(middle, sizes(xyxy))) + np.array([1, 1, 0, 0])
        rows.append(here[(middle[:, 0] >= 0) & (middle[:, 0] < size[0])] if variant == "portrait" else here)
    np.savetxt(made / "gt/gt.txt", np.concatenate(rows), "%g", ",")
    (made / "seqinfo.ini").write_text(f"[Sequence]\nseqLength={len(order)}\n")
    return made


def _moves(variant, size, times):
    """A (2, 3) transform for each frame, and the new size."""
    moves = np.tile(np.eye(2, 3), (len(times), 1, 1))
    if variant == "mirrored":
        moves[:, 0] = [-1, 0, size[0] - 1]
    elif variant == "portrait":
        width = size[1] * 3 // 8 * 2
        moves[:, 0, 2], size = (width - size[0]) // 2, np.array([width, size[1]])
    elif variant == "shaken":
        # Sway, steps and tremor: hertz, and amplitude as a share of the picture's width.
        random = np.random.default_rng(0)
        waves = ((0.4, 0.02), (1.7, 0.008), (4.3, 0.002))
        x, y, turn = (sum(a * np.sin(2 * np.pi * (f * times + random.random())) for f, a in waves) for _ in range(3))
        moves = np.array([cv2.getRotationMatrix2D(size / 2, np.degrees(angle), 1) for angle in turn])
        moves[:, :, 2] += np.column_stack([x, y]) * size[0]
    return moves, size.tolist()


def looped(source, path, seconds):
    """The source at 720p and 30 frames a second, over and over. It is encoded once, with x264's usual settings."""
    once = path.with_name(f"{source.parent.name}-720p.mp4")
    if not once.exists():
        pictures = (frame.picture((1280, 720)) for frame in decode(source, probe(source)))
        write_video(once, pictures, options={"preset": "medium", "crf": "23"})
    with av.open(once) as reader, av.open(path, "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        packets = [(bytes(p), p.pts, p.dts, p.duration, p.is_keyframe) for p in reader.demux(video=0) if p.size]
        length = sum(packet[3] for packet in packets)
        for index, (data, pts, dts, duration, is_key) in enumerate(islice(cycle(packets), seconds * 30)):
            packet, start = av.Packet(data), index // len(packets) * length
            packet.pts, packet.dts, packet.duration, packet.is_keyframe = start + pts, start + dts, duration, is_key
            packet.stream, packet.time_base = stream, reader.streams.video[0].time_base
            writer.mux(packet)
    return path
