"""The single-target layouts, with a line for each frame, declared once for reader and writer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    stem: str
    """Of the file in a sequence's folder."""
    mark: str
    """Between the stem and a target's id, where there is a file for each of several."""
    origin: int
    """The number of the first pixel."""
    corners: bool
    """Whether a box is written as its four corners, not as x, y, width and height."""
    absent: float
    """What all cells hold on a frame without the target."""
    pictures: str
    """The name of a frame's picture."""


OTB = Layout("groundtruth_rect", ".", origin=1, corners=False, absent=0, pictures="img/{:04d}.jpg")
VOT = Layout("groundtruth", "_", origin=0, corners=True, absent=float("nan"), pictures="color/{:08d}.jpg")
