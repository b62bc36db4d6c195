"""Label Studio's results for an image: its points, and its boxes as tracks of one frame."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from importers.label_studio import Json
from tracks.arrays import Floats
from tracks.track import Keyframes, Track


def point_of(region: Sequence[Json], size_wh: tuple[int, int]) -> Floats:
    """(2,) the pixel of a region for which `is_point` holds."""
    value = next(one["value"] for one in region if is_point([one]))
    return np.array([value["x"], value["y"]], dtype=float) * size_wh / 100


def is_point(region: Sequence[Json]) -> bool:
    return any(one.get("type") in ("keypoint", "keypointlabels") for one in region)


def image_tracks(results: Sequence[Json], size_wh: tuple[int, int]) -> list[Track]:
    regions = defaultdict(list)
    for result in results:
        regions[str(result.get("id"))].append(result)
    tracks = []
    for region_id, region in regions.items():
        if box := next((one["value"] for one in region if one.get("type") in ("rectanglelabels", "rectangle")), None):
            xywh = np.array([[box[key] for key in ("x", "y", "width", "height")]], dtype=float) * (size_wh * 2) / 100
            labels = [
                name for one in region for key in ("rectanglelabels", "labels") for name in one["value"].get(key, ())
            ]
            texts = {one.get("from_name"): text.strip() for one in region for text in one["value"].get("text", ())}
            keyframes = Keyframes.on_frames(np.array([0]), xywh, np.array([float(box.get("rotation") or 0)]))
            who, identity = texts.get("who") or None, texts.get("identity") or None
            tracks.append(Track(region_id, keyframes, next(iter(labels), None), who=who, identity=identity))
    return tracks
