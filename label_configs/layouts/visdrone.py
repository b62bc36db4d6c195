"""The VisDrone-MOT layout, declared once for reader and writer. Frames count from 1, pixels from 0."""

from tracks.annotation import IGNORE

COLUMNS = (
    "frame_index",
    "target_id",
    "bbox_left",
    "bbox_top",
    "bbox_width",
    "bbox_height",
    "score",
    "object_category",
    "truncation",
    "occlusion",
)
SCORE, CATEGORY, TRUNCATION, OCCLUSION = range(6, 10)
CATEGORIES = (
    IGNORE,
    "Pedestrian",
    "People",
    "Bicycle",
    "Car",
    "Van",
    "Truck",
    "Tricycle",
    "Awning-tricycle",
    "Bus",
    "Motor",
    "Others",
)
"""From 0."""
VISIBILITIES = (1.0, 0.75, 0.25)
"""That stand for occlusion 0 (none), 1 (up to half) and 2 (more)."""
FOLDER = "annotations"
