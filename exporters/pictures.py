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


@dataclass(frozen=True)
class BlurParams:
    """Where the head is in a person's box. Raising any but `cells` blurs more of the picture."""

    aspect_ratios: tuple[float, ...] = (0.4, 0.7, 1.1)
    head_shares: tuple[float, ...] = (0.2, 0.35, 1.0)
    """Of the box's height, at these widths over heights: standing, sitting, and a portrait or a swimmer."""
    head_per_width: float = 0.8
    """The head's height in box widths, where the picture's lower edge cuts the person off."""
    margin_xy: tuple[float, float] = (0.03, 0.15)
    """Shares of the box's width on each side, and of the head's height above."""
    cells: int = 4
    """Values that a blurred head keeps across and down. More could tell a face."""


BLUR = BlurParams()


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
    """(N, 4) xyxy around the heads of (N, 4) people."""
    (left, top, right, bottom), (width, height) = people_xyxy.T, sizes(people_xyxy).T
    depth = height * np.interp(width / np.maximum(height, 1), BLUR.aspect_ratios, BLUR.head_shares)
    is_cut_off = bottom + 0.02 * height + 1 >= picture_height
    depth = np.where(is_cut_off, np.clip(BLUR.head_per_width * width, depth, height), depth)
    beside, above = BLUR.margin_xy[0] * width, BLUR.margin_xy[1] * depth
    return np.column_stack([left - beside, top - above, right + beside, top + depth])


def blurred(picture: Picture, xyxy: Floats) -> Picture:
    """Each of the (N, 4) boxes is averaged down to a few cells, and scaled up again."""
    from PIL import Image

    sharp = Image.fromarray(picture)
    image, outward = sharp.copy(), np.hstack([np.floor(xyxy[:, :2]), np.ceil(xyxy[:, 2:])])
    # The largest goes last, so that no smaller box brings finer detail back into it.
    for left, top, right, bottom in np.clip(outward[areas(xyxy).argsort()], 0, image.size * 2).astype(int).tolist():
        if right > left and bottom > top:
            cells = sharp.crop((left, top, right, bottom)).resize((BLUR.cells, BLUR.cells), Image.Resampling.BOX)
            image.paste(cells.resize((right - left, bottom - top), Image.Resampling.BILINEAR), (left, top))
    return np.asarray(image)
