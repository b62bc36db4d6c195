"""A drawn street, and networks that know its targets by colour. All that follows the networks is Pacer's own code.

The video is lossless, the colours are far apart and every edge is on an even pixel, so detections are exact.
"""

import cv2
import numpy as np
from PIL import Image

from tests.clips import write_video

WIDTH, HEIGHT, FRAME_COUNT = 320, 192, 60
COLOURS = {"walker": (1, 0, 0), "runner": (1, 1, 0), "bystander": (1, 0, 1), "car": (0, 0, 1), "ball": (0, 1, 0)}
CLASSES = {"walker": 0, "runner": 0, "bystander": 0, "car": 1}
"""The detector does not know the ball."""
_CELL = 8


def pixels(name, frame):
    """xywh on an editor's frame, from 1."""
    xywh = {
        "walker": (14 + 3.6 * frame, 22 + 20 * np.sin(frame / 6), 20, 40),
        "runner": (250 - 3.7 * frame, 84, 20, 36),
        "bystander": (288, 30, 18, 44),
        "car": (10 + frame + frame**2 / 60, 150, 56, 26),
        "ball": (240 + 40 * np.sin(frame / 13), 150 + 12 * np.cos(frame / 9), 22, 22),
    }[name]
    return 2 * np.round(np.array(xywh) / 2).astype(int)


def percent(name, frame):
    return 100 * pixels(name, frame) / (WIDTH, HEIGHT, WIDTH, HEIGHT)


def _mottled(width, height, low, high):
    coarse = np.random.default_rng(width).integers(low, high, (height // 4 + 1, width // 4 + 1, 1))
    return coarse.repeat(4, axis=0).repeat(4, axis=1)[:height, :width]


def picture(frame):
    """The runner is out of sight on frames 28 to 37."""
    drawn = _mottled(WIDTH, HEIGHT, 70, 150).repeat(3, axis=2)
    for name, colour in COLOURS.items():
        if name != "runner" or not 28 <= frame <= 37:
            x, y, width, height = pixels(name, frame)
            drawn[y : y + height, x : x + width] = _mottled(width, height, 0, 50) + 200 * np.array(colour)
    return drawn.astype(np.uint8)


def write_street(folder):
    Image.fromarray(picture(10)).save(folder / "street.png")
    pictures = map(picture, range(1, FRAME_COUNT + 1))
    return write_video(folder / "street.mp4", pictures, options={"preset": "ultrafast", "qp": "0"})


class ColourDetector:
    """One level of a YOLO head: each cell inside a target gives the distances to its edges."""

    names, size, stride, batch = ("person", "car"), WIDTH, 32, 1

    def __call__(self, pictures):
        y, x = np.indices(np.array(pictures.shape[1:3]) // _CELL) + 0.5
        distances = np.ones((len(pictures), 4, *x.shape), np.float32)
        logits = np.full((len(pictures), len(self.names), *x.shape), -9, np.float32)
        for place, seen in enumerate(pictures):
            for rank, (name, kind) in enumerate(CLASSES.items()):
                lit = np.array(COLOURS[name], np.uint8)
                mask = cv2.inRange(seen, 170 * lit, 65 + 190 * lit)
                left, top, width, height = np.array(cv2.boundingRect(mask)) / _CELL
                sides = np.stack([x - left, y - top, left + width - x, top + height - y])
                inside = (sides > 0).all(axis=0)
                distances[place][:, inside], logits[place, kind][inside] = sides[:, inside], 2.5 - 0.3 * rank
        return [distances, logits]


def colour_embedder(crops):
    return [crops.mean(axis=(1, 2)) - 100]


def stand_in_network(build, cache_folder):
    """In place of `load_network`."""
    return colour_embedder if "embedder" in cache_folder.name else ColourDetector()
