"""How much a file may ask for. A few bytes can claim a billion frames, so claims are checked before arrays are made."""

from tracks.errors import PacerError

MAX_FRAMES = 5_000_000
"""Of one video: 46 hours at 30 frames a second."""
MAX_SECONDS = 1_000_000
"""Of one video: over 11 days."""
MAX_PIXELS = 210_000_000
"""Of a picture that is decoded. The largest phone photos have 200 million, and 8K video has 33 million."""
MAX_BOXES = 20_000_000
"""Of one sequence, once interpolated."""
MAX_TRACKS = 500_000
"""Of one sequence. Each detection counts as a track."""
MAX_SIDE = 100_000
"""Pixels."""
MAX_FPS = 10_000
MAX_FILE_BYTES = 1 << 30
"""Of one file, and of all that is read from one zip, unpacked."""
MAX_ZIP_ENTRIES = 200_000
MAX_PRESS_REGIONS = 20_000
MAX_PRESS_KEYFRAMES = 1_000_000
"""Of all regions in one press. The editor takes seconds for each click with a twentieth of this."""


def check_numbers(size_wh: tuple[int, int], fps: float, frame_count: int) -> None:
    """Refuse numbers that describe no video."""
    if not all(1 <= side <= MAX_SIDE for side in size_wh):
        raise PacerError(f"a picture of {size_wh[0]}x{size_wh[1]} is not possible: a side has 1 to {MAX_SIDE:,} pixels")
    if not 0.001 <= fps <= MAX_FPS:
        raise PacerError(f"{fps:g} frames a second is not possible: a rate is from 0.001 to {MAX_FPS:,}")
    if not 1 <= frame_count <= MAX_FRAMES:
        raise PacerError(f"{frame_count:,} frames is not possible: a video has 1 to {MAX_FRAMES:,}")


def check_pixels(name: str, size_wh: tuple[int, int]) -> None:
    if size_wh[0] * size_wh[1] > MAX_PIXELS or max(size_wh) > MAX_SIDE:
        raise PacerError(
            f"{name} has {size_wh[0]}x{size_wh[1]} pixels, and the limit is {MAX_PIXELS:,}, or {MAX_SIDE:,} a side"
        )


def check_length(name: str, frame_count: int, seconds: float) -> None:
    if frame_count > MAX_FRAMES or seconds > MAX_SECONDS:
        raise PacerError(f"{name} is longer than the limit of {MAX_FRAMES:,} frames or {MAX_SECONDS:,} seconds")


def check_boxes(count: int) -> None:
    if count > MAX_BOXES:
        raise PacerError(f"it has {count:,} boxes once interpolated, and the limit is {MAX_BOXES:,}")
