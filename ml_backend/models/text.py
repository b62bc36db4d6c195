"""Text detection (DBNet) and recognition (CTC) of short lines, with the PP-OCR models in RapidOCR's wheel.

RapidOCR's own pipeline keeps only the likeliest spelling. Matching against a roster needs the runners-up too.
"""

import string
from collections import Counter, defaultdict
from importlib.resources import files

import cv2
import numpy as np

from ml_backend.runtime.pools import CORES
from tracks.arrays import Floats, Picture

_SYMBOLS = "_" + string.digits + string.ascii_uppercase + "?"
"""The first is the CTC blank, which takes in spaces and punctuation; the last stands for all other characters."""
_STRIDE = 32
_LINE_HEIGHT = 48
_SPELLINGS = 6


class TextReader:
    """Several threads may call at once."""

    def __init__(self) -> None:
        import openvino
        from rapidocr.ch_ppocr_det.utils import DBPostProcess

        core, folder = openvino.Core(), files("rapidocr") / "models"
        finder, reader = (core.read_model(str(folder / f"PP-OCRv6_{role}_small.onnx")) for role in ("det", "rec"))
        characters = ["_", *reader.get_rt_info()["framework"]["character"].value.splitlines(), " "]
        self._symbol_of = np.array([_symbol(character) for character in characters])
        options = {"INFERENCE_NUM_THREADS": CORES, "ENABLE_CPU_PINNING": False}
        self._finder, self._reader = (core.compile_model(model, "CPU", options) for model in (finder, reader))
        self._outlines = DBPostProcess(thresh=0.15, box_thresh=0.25, unclip_ratio=1.6, use_dilation=True)

    def find(self, picture: Picture, scale: float) -> Floats:
        """(N, 4, 2) corners of each line, clockwise from the top left. Time grows with the square of `scale`."""
        size_wh = np.maximum(np.round(np.array(picture.shape[1::-1]) * scale / _STRIDE), 1).astype(int) * _STRIDE
        scaled = cv2.resize(picture, size_wh, interpolation=cv2.INTER_AREA if scale < 0.7 else cv2.INTER_CUBIC)
        heat = self._finder.create_infer_request().infer(_pixels(scaled))[0]
        return np.array(self._outlines(heat, picture.shape[:2])[0], dtype=np.float32).reshape(-1, 4, 2)

    def read(self, picture: Picture, corners: Floats) -> dict[str, float]:
        """The likeliest spellings of one line and their probabilities, in digits, capitals and `?`."""
        width, height = np.linalg.norm(corners[[1, 3]] - corners[0], axis=1)
        length = max(round(_LINE_HEIGHT * width / height / 16), 3) * 16
        upright = np.array([[0, 0], [length, 0], [length, _LINE_HEIGHT], [0, _LINE_HEIGHT]], dtype=np.float32)
        warp = cv2.getPerspectiveTransform(corners.astype(np.float32), upright)
        strip = cv2.warpPerspective(
            picture, warp, (length, _LINE_HEIGHT), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )
        padded = np.pad(_pixels(strip), [(0, 0), (0, 0), (0, 0), (0, 32)])
        (steps,) = self._reader.create_infer_request().infer(padded)[0]
        return spellings(np.array([np.bincount(self._symbol_of, step, len(_SYMBOLS)) for step in steps]))


def spellings(probabilities: Floats) -> dict[str, float]:
    """CTC prefix beam search over (steps, symbols) probabilities."""
    beams: dict[tuple[str, int], float] = {("", 0): 1.0}
    for step in probabilities / probabilities.sum(axis=1, keepdims=True):
        grown = defaultdict[tuple[str, int], float](float)
        for (text, last), probability in beams.items():
            for symbol in np.flatnonzero(step > 0.005).tolist():
                grown[text + _SYMBOLS[symbol] * (symbol not in (0, last)), symbol] += probability * float(step[symbol])
        beams = dict(Counter(grown).most_common(4 * _SPELLINGS))
    texts = defaultdict[str, float](float)
    for (text, _), probability in beams.items():
        texts[text] += probability
    return dict(Counter(texts).most_common(_SPELLINGS))


def _symbol(character: str) -> int:
    return _SYMBOLS.find(character.upper()) % len(_SYMBOLS) if character.isalnum() else 0


def _pixels(picture: np.ndarray) -> Floats:
    """The models take BGR from -1 to 1."""
    return np.ascontiguousarray(picture[None, ..., ::-1].transpose(0, 3, 1, 2), dtype=np.float32) / 127.5 - 1
