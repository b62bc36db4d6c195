"""Colour descriptors that cost next to nothing."""

import cv2
import numpy as np

from tracks.arrays import Floats, Picture
from tracks.boxes import centres, cut_to, sizes

_BINS = 8
HISTOGRAM_LENGTH = 3 * 3 * _BINS
COLOUR_BINS = 8 * 16 * 16

_GRID = np.stack(np.meshgrid(np.linspace(-0.21, 0.21, 6), np.linspace(-0.38, 0.38, 18)), axis=-1).reshape(-1, 2)
"""Where a box is sampled. Its rim is mostly background."""
_LEVELS = np.clip((np.arange(256)[:, None] - [0, 96, 96]) / [256, 64, 64], 0, 1) * (_BINS - 1)
_VOTES = np.maximum(1 - np.abs(_LEVELS[..., None] - np.arange(_BINS)), 0).astype(np.float32)
"""(256, 3, bins) what each value of Y, Cr and Cb adds to its histogram."""
_CHROMA = np.clip((np.arange(256) - 64) >> 3, 0, 15)
_JOINT_BIN = np.stack([(np.arange(256) >> 5) * 256, _CHROMA * 16, _CHROMA], axis=-1).astype(np.uint16)[None]


def colour_histograms(picture: Picture, xyxy: Floats) -> np.ndarray:
    """(N, HISTOGRAM_LENGTH) bytes: the square roots of the Y, Cr and Cb histograms of each third of a box."""
    if not len(xyxy):
        return np.empty((0, HISTOGRAM_LENGTH), np.uint8)
    inside = cut_to(xyxy, picture.shape[1::-1])
    x, y = np.moveaxis(centres(inside)[:, None] + sizes(inside)[:, None] * _GRID - 0.5, 2, 0).astype(np.float32)
    colours = cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    votes = _VOTES[cv2.cvtColor(colours, cv2.COLOR_RGB2YCrCb).astype(int), np.arange(3)]
    shares = votes.reshape(len(xyxy), 3, -1, 3 * _BINS).mean(axis=2)
    return (np.sqrt(shares) * 255).round().astype(np.uint8).reshape(len(xyxy), -1)


def colour_distance(histograms: np.ndarray, known: np.ndarray) -> Floats:
    """(N,) twice the squared Hellinger distance to the nearest known one: 0 if equal, 2 with no colour in common."""
    return 2 - 2 * (histograms.astype(np.float32) @ known.astype(np.float32).T).max(axis=1) / (3 * 255) ** 2


def colour_bins(ycrcb: np.ndarray) -> np.ndarray:
    """(H, W) each pixel's bin in a joint histogram of `COLOUR_BINS`, which is finer in colour than in brightness."""
    return cv2.transform(cv2.LUT(ycrcb, _JOINT_BIN), np.ones((1, 3)))
