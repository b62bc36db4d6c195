"""Footage derived from labelled sequences, with its truth, to show what the defaults were not tuned on."""

import shutil
from itertools import cycle, islice

import av
import cv2
import numpy as np

from tests.clips import write_video
from tracks.boxes import around, centres, sizes, to_xywh, to_xyxy
from tracks.pictures import decode
from tracks.video import probe

VARIANTS = ("mirrored", "reversed", "shaken", "portrait", "half-rate", "double-speed")
HARD = {"dark": (320, 0.3, 0, 320), "noisy": (256, 0.2, 2, 256), "far": (256, 0.35, 0, 640)}
"""The longer side in pixels, the share of the light that is left, the noise in grey levels, and the longer side of the
plain frame that the picture is set in."""


def derive(sequence, variant, folder, longest_side=960):
    """Write the variant of a sequence as `folder`/NAME and return that."""
    video = probe(sequence / "video.mp4")
    scale = min(longest_side / max(video.size_wh), 1)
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
    for labels in sequence.glob("gt/labels.txt"):
        shutil.copyfile(labels, made / "gt/labels.txt")
    return _with_truth(made, np.concatenate(rows), len(order))


def degrade(sequence, variant, folder):
    """Write the sequence darkened and shrunk as `folder`/NAME and return that."""
    side, light, noise, frame_side = HARD[variant]
    video, random = probe(sequence / "video.mp4"), np.random.default_rng(0)
    size, whole = (
        np.round(np.array(video.size_wh) * n / max(video.size_wh) / 2).astype(int) * 2 for n in (side, frame_side)
    )

    def degraded(frame):
        picture = frame.picture(tuple(size.tolist())) * light
        picture = np.clip(picture + random.normal(0, noise, picture.shape) + 0.5, 0, 255).astype(np.uint8)
        return np.pad(picture, ((0, whole[1] - size[1]), (0, whole[0] - size[0]), (0, 0)), constant_values=20)

    made = folder / sequence.name
    (made / "gt").mkdir(parents=True)
    pictures = map(degraded, decode(sequence / "video.mp4", video))
    write_video(made / "video.mp4", pictures, fps=video.fps, options={"preset": "veryfast", "crf": "23"})
    truth = np.loadtxt(sequence / "gt/gt.txt", delimiter=",")
    truth[:, 2:6] = (truth[:, 2:6] - [1, 1, 0, 0]) * np.tile(size / video.size_wh, 2) + [1, 1, 0, 0]
    return _with_truth(made, truth, video.frame_count)


def _with_truth(made, rows, frame_count):
    np.savetxt(made / "gt/gt.txt", rows, "%g", ",")
    (made / "seqinfo.ini").write_text(f"[Sequence]\nseqLength={frame_count}\n")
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
