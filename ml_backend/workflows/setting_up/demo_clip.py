"""The demo's own footage: a hand-held pan over the street photo that ultralytics ships."""

from importlib.metadata import distribution
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

from tracks.arrays import Floats, Picture

_SIZE_WH = (800, 600)
_FPS = 30
_SECONDS = 6


def street_photo() -> Picture:
    """810 x 1080 pixels: four people in front of a bus. Importing ultralytics just to find it would take seconds."""
    path = distribution("ultralytics-opencv-headless").locate_file("ultralytics/assets/bus.jpg")
    with Image.open(str(path)) as photo:
        return np.asarray(photo.convert("RGB"))


def write_demo_clip(path: Path) -> None:
    photo = street_photo()
    with av.open(str(path), "w", format="mp4", container_options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", _FPS, {"preset": "veryfast", "crf": "20", "g": str(_FPS)})
        stream.width, stream.height = _SIZE_WH
        for index in range(_SECONDS * _FPS):
            picture = cv2.warpAffine(photo, _camera(index / _FPS), _SIZE_WH, borderMode=cv2.BORDER_REFLECT)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture.astype(np.uint8), format="rgb24")))
        container.mux(stream.encode())


def _camera(second: float) -> Floats:
    """(2, 3) from photo to picture. The view starts wide, then pans to the right as it closes in."""
    stops = np.linspace(0, _SECONDS, 3)
    x = np.interp(second, stops, (405, 425, 470)) + 4 * np.sin(5.1 * second) + 2 * np.sin(11.3 * second)
    y = 650 + 5 * np.sin(3.7 * second) + 2 * np.sin(13.1 * second)
    width = np.interp(second, stops, (790, 740, 660))
    matrix = cv2.getRotationMatrix2D((x, y), 0.6 * np.sin(2.9 * second), _SIZE_WH[0] / width).astype(np.float64)
    matrix[:, 2] += np.divide(_SIZE_WH, 2) - (x, y)
    return matrix
