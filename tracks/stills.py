"""Reading photos, and keeping parts of them."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from tracks.arrays import Floats, Picture
from tracks.errors import PacerError
from tracks.limits import check_pixels

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "AVIF")
"""Pillow goes by a file's content, and would hand PostScript to another program."""
Image.MAX_IMAGE_PIXELS = None  # Its own limit is below a phone's largest photos. `read_picture` applies Pacer's.


def read_picture(path: Path) -> Picture:
    """Upright, as a browser shows it."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            check_pixels(path.name, image.size)
            return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    # Once ultralytics is imported, opening what is no image makes it look for a HEIF plug-in.
    except (OSError, ImportError, SyntaxError, ValueError) as error:
        raise PacerError(
            f"{path.name} {'cannot be read as an image' if path.exists() else 'does not exist'}"
        ) from error


def pictures_in(folder: Path) -> list[Path]:
    """At any depth, without hidden files."""
    found = (path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
    return sorted(path for path in found if not any(part[0] == "." for part in path.relative_to(folder).parts))


def cut(picture: Picture, xyxy: Floats) -> Picture:
    """The part inside the box, at least one pixel."""
    left, top = np.clip(np.floor(xyxy[:2]), 0, np.array(picture.shape[1::-1]) - 1).astype(int)
    right, bottom = np.maximum(np.ceil(xyxy[2:]).astype(int), [left + 1, top + 1])
    return picture[top:bottom, left:right]


def to_jpeg(picture: Picture, longest: int, quality: int = 90) -> bytes:
    image, file = Image.fromarray(picture), io.BytesIO()
    image.thumbnail((longest, longest))
    image.save(file, "JPEG", quality=quality, optimize=True)
    return file.getvalue()


def from_jpeg(jpeg: bytes) -> Picture:
    return np.asarray(Image.open(io.BytesIO(jpeg)))
