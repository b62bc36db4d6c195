"""Tiny videos that stand for cameras' views."""

import cv2
import numpy as np

from tests.clips import write_video


def camera(path, seed, frames, light=1.0):
    """A fixed view. All seeds give much the same colours, and each another background."""
    blocks = np.random.default_rng(seed).integers(40, 256, (9, 16, 1)) * np.ones(3) * light
    picture = cv2.resize(blocks.astype(np.uint8), (64, 36), interpolation=cv2.INTER_NEAREST)
    return write_video(path, [picture] * frames, options={"preset": "ultrafast"})
