"""Decoding a video's pictures for an export, with heads blurred if that is asked for."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from label_configs.classes import shows_person
from tracks.annotation import Annotation
from tracks.arrays import Floats, Ints, Picture
from tracks.boxes import areas, sizes, to_xyxy
from tracks.rows import Rows, by_frame
from tracks.video import Video

PeopleFinder = Callable[[Path, Video, Ints], Callable[[int], Floats]]
"""From a video and the frames that will be written, to a function that is called on each of those in order and returns
(N, 4) xyxy around all that may be a person."""

_JPEG_QUALITY = 95
_CELLS = 4
"""A blurred head keeps this many values across and down, too few to tell a face by."""


@dataclass(frozen=True)
class Pictures:
    files: Mapping[str, Path] = field(default_factory=dict)
    """By sequence."""
    people: PeopleFinder | None = None
    """If given, heads are blurred: of those whom it finds, and of the labelled people."""

    def of(self, annotation: Annotation, frames: Ints) -> Iterator[tuple[int, Picture]]:
        from tracks.pictures import decode  # With PyAV, a fifth of a second that other exports need not pay.

        file, video = self.files[annotation.name], annotation.video
        if self.people:
            found = self.people(file, video, frames)
            rows = Rows.of(annotation, [track for track in annotation.targets if shows_person(track.label)])
            labelled, on_frame = to_xyxy(rows.upright_xywh()), by_frame(rows.frames)
        for decoded in decode(file, video, frames):
            picture = decoded.picture(video.size_wh)
            if self.people:
                everyone = np.vstack([found(decoded.index), labelled[on_frame(decoded.index)]])
                picture = blurred(picture, heads(everyone, video.size_wh[1]))
            yield decoded.index, picture

    def write(self, annotation: Annotation, folder: Path, pattern: str, frames: Ints | None = None) -> None:
        """These frames, or all. A picture's name is the pattern with its place among them, from 1."""
        frames = np.arange(annotation.video.frame_count) if frames is None else frames
        for number, (_, picture) in enumerate(self.of(annotation, frames), 1):
            save_jpeg(picture, folder / pattern.format(number))


def save_jpeg(picture: Picture, file: Path) -> None:
    from PIL import Image

    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture).save(file, quality=_JPEG_QUALITY)


def heads(people_xyxy: Floats, picture_height: int) -> Floats:
    """The top fifth of a standing person, with a margin. Of a wider box it is more, up to all of a portrait or a
    swimmer; and of one that the picture cuts off, as much as the shoulders' width suggests."""
    (left, top, right, bottom), (width, height) = people_xyxy.T, sizes(people_xyxy).T
    depth = height * np.interp(width / np.maximum(height, 1), (0.4, 0.7, 1.1), (0.2, 0.35, 1))
    depth = np.where(bottom + 0.02 * height + 1 >= picture_height, np.clip(0.8 * width, depth, height), depth)
    return np.column_stack([left - 0.03 * width, top - 0.15 * depth, right + 0.03 * width, top + depth])


def blurred(picture: Picture, xyxy: Floats) -> Picture:
    """Each of the (N, 4) boxes is averaged down to a few cells, and scaled up again."""
    from PIL import Image

    sharp = Image.fromarray(picture)
    image, outward = sharp.copy(), np.hstack([np.floor(xyxy[:, :2]), np.ceil(xyxy[:, 2:])])
    # The largest goes last, so that no smaller box brings finer detail back into it.
    for left, top, right, bottom in np.clip(outward[areas(xyxy).argsort()], 0, image.size * 2).astype(int).tolist():
        if right > left and bottom > top:
            cells = sharp.crop((left, top, right, bottom)).resize((_CELLS, _CELLS), Image.Resampling.BOX)
            image.paste(cells.resize((right - left, bottom - top), Image.Resampling.BILINEAR), (left, top))
    return np.asarray(image)
