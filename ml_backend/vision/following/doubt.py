"""How likely a solved box is to be wrong."""

import numpy as np

from tracks.arrays import Floats, Ints

_WRONG = 0.3
"""The 1 - IoU from which a box needs redrawing. It maps to a doubt of one half."""
_SETTLING_FRAMES = 10
_DRIFT = 0.08
"""The 1 - IoU that creeps in away from a keyframe, whatever the evidence, with the logarithm of the seconds."""
_LONGEST_STRETCH = 20


def doubt_of(error: Floats, frames_from_keyframe: Ints, fps: float) -> Floats:
    """From 0 to 1, for a run of frames with this expected 1 - IoU.

    It peaks in the middle of a bad stretch, where one more keyframe mends most, and fades out towards the keyframes.
    """
    window = np.hanning(2 * min(round(len(error) / 4), _LONGEST_STRETCH) + 3)
    error = np.convolve(np.pad(error, len(window) // 2, mode="edge"), window / window.sum(), "valid")
    error += _DRIFT * np.log1p(frames_from_keyframe / fps)
    error *= -np.expm1(-frames_from_keyframe / _SETTLING_FRAMES)
    return np.asarray(error**2 / (error**2 + _WRONG**2))
