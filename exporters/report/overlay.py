"""Annotation -> a video with its targets and groups drawn in, above a timeline of their behaviours."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from functools import lru_cache
from itertools import combinations
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from exporters.pictures import Pictures
from exporters.report.legend import Band, Colour, Entry, Legend, is_light
from exporters.staging import DRAWN
from tracks.annotation import Annotation
from tracks.arrays import Floats, Ints
from tracks.boxes import turned
from tracks.names import target_key
from tracks.rows import Rows, by_frame
from tracks.track import Shape
from tracks.transcode import h264_writer

_PANEL, _STRIPE, _WHITE, _BLACK = (20, 20, 20), (38, 38, 38), (255, 255, 255), (0, 0, 0)
_TURN = np.linspace(0, 2 * np.pi, 41)
_OUTLINES = {
    Shape.RECTANGLE: np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]),
    Shape.ELLIPSE: np.column_stack([np.cos(_TURN), np.sin(_TURN)]) / 2 + 0.5,
    Shape.POINT: np.array([(0.5, 0.5)]),
}
"""As shares of a box."""
_LONGEST_TEXT = 40


class Links(StrEnum):
    """How a group is drawn."""

    CENTRE = "centre"
    PAIRS = "pairs"


def write(annotation: Annotation, file: Path, pictures: Pictures, links: Links, done: Callable[[], object]) -> None:
    """H.264, frame for frame and without sound. `done` is called after each frame."""
    video, renderer = annotation.video, _Renderer(annotation, links)
    with h264_writer(file, video, {"comment": DRAWN}, {"crf": "20"}) as (stream, encode):
        stream.width, stream.height = renderer.sheet.size
        for index, picture in pictures.of(annotation, np.arange(video.frame_count)):
            encode(index, av.VideoFrame.from_image(renderer.paint(index, Image.fromarray(picture))))
            done()


@lru_cache(maxsize=2048)
def _tag(text: str, size: int, colour: Colour) -> Image.Image:
    """The text on a patch of this colour. Setting type costs more than all other drawing, so each is made once."""
    try:
        font: ImageFont.FreeTypeFont | ImageFont.ImageFont = ImageFont.truetype("DejaVuSans.ttf", size)
    except OSError:
        font = ImageFont.load_default(size)  # Latin letters only.
    text = " ".join(text.split())
    text = text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 3]}..."
    tag = Image.new("RGB", (round(font.getlength(text)) + 4, round(size * 1.25)), colour)
    ImageDraw.Draw(tag).text((2, tag.height / 2), text, _BLACK if is_light(colour) else _WHITE, font, anchor="lm")
    return tag


class _Renderer:
    def __init__(self, annotation: Annotation, links: Links) -> None:
        self._annotation, self._links, self._rows = annotation, links, Rows.of(annotation)
        self._legend = Legend.of(self._rows)
        self._places, self._on_frame = self._rows.places, by_frame(self._rows.frames)
        width, self._height = annotation.video.size_wh
        self._type_size = max(round(max(width, self._height) / 75), 11)
        self._stroke = max(self._type_size // 6, 2)
        self._spans = np.array([one.span for one in annotation.behaviours]).reshape(-1, 2)
        self._stays = [np.array([stay.span for stay in group.members]).reshape(-1, 2) for group in annotation.groups]
        self._axis = (0, width)
        self.sheet = self._sheet(self._legend.timeline(annotation))
        """The whole frame, with the timeline drawn and room for the picture."""

    def paint(self, frame: int, picture: Image.Image) -> Image.Image:
        draw, doing = ImageDraw.Draw(picture), defaultdict(list)
        for one in (self._annotation.behaviours[place] for place in _holding(self._spans, frame)):
            doing[target_key(one.who or "")].append(one.label)
        middles, tags = {}, []
        for place in self._places[self._on_frame(frame)]:
            track, entry = self._rows.tracks[place], self._legend.of_tracks[place]
            xywh, degrees = track.keyframes.boxes(np.array([frame]))[0], track.keyframes.rotations(np.array([frame]))
            # Pillow's time grows with a line's length, even outside the picture.
            outline = np.clip(xywh[:2] + turned(_OUTLINES[track.shape] * xywh[2:], degrees), -1e5, 1e5)
            middles[target_key(entry.name)] = (outline.min(axis=0) + outline.max(axis=0)) / 2
            if track.shape is Shape.POINT:
                draw.circle(outline[0].tolist(), 2 * self._stroke, entry.colour, _WHITE)
                outline += (2 * self._stroke, -2 * self._stroke)
            else:
                draw.line(outline.round().ravel().tolist(), entry.colour, self._stroke)
            tags.append((entry, track.identity, outline.min(axis=0)))
        for group, stays in zip(self._annotation.groups, self._stays, strict=True):
            members = dict.fromkeys(target_key(group.members[place].who) for place in _holding(stays, frame))
            if points := [middles[key] for key in members if key in middles]:
                entry = self._legend.named(group.who)
                for line in self._lines(points):
                    draw.line(np.ravel(line).round().tolist(), entry.colour, self._stroke + 1)
                tags.append((entry, None, np.mean(points, axis=0)))
        for entry, identity, corner in tags:
            self._caption(picture, entry, [*filter(None, [identity]), *doing[target_key(entry.name)]], corner)

        sheet = self.sheet.copy()
        sheet.paste(picture)
        if sheet.height > self._height + 1:
            x = self._x(frame + 0.5)
            ImageDraw.Draw(sheet).line((x, self._height, x, sheet.height), _WHITE, self._stroke // 2 + 1)
        return sheet

    def _lines(self, points: Sequence[Floats]) -> Iterator[tuple[Floats, Floats]]:
        if self._links is Links.PAIRS:
            return combinations(points, 2)
        return ((point, np.mean(points, axis=0)) for point in points)

    def _caption(self, picture: Image.Image, entry: Entry, details: Sequence[str], corner_xy: Floats) -> None:
        tag = _tag(" ".join([entry.name, ", ".join(dict.fromkeys(details))]), self._type_size, entry.colour)
        room = np.maximum(np.subtract(picture.size, tag.size), 0)
        left, top = np.clip(corner_xy - (0, tag.height), 0, room).astype(int).tolist()
        picture.paste(tag, (left, top))

    def _x(self, frame: float) -> int:
        return round(np.interp(frame, (0, self._annotation.video.frame_count), self._axis))

    def _sheet(self, bands: Sequence[Band]) -> Image.Image:
        """Lanes get thinner where they would take more room than half the picture."""
        width, size, gap = self._annotation.video.size_wh[0], self._type_size, self._stroke
        text_height, lane_count = round(size * 1.25), sum(len(band.lanes) for band in bands)
        lane = min(max(self._height / 2 / max(lane_count, 1), 0.1), text_height + 1)
        heights = [max(round(lane * len(band.lanes)), text_height) + 2 * gap for band in bands]
        # H.264 needs even sides, and has a limit to them.
        height = min(self._height + sum(heights), 3 * max(self._height, 480))
        sheet = Image.new("RGB", (width + width % 2, height + height % 2), _PANEL)
        margin = min(max((_tag(band.label, size, _PANEL).width for band in bands), default=0) + 3 * gap, width // 4)
        self._axis, draw, top = (margin, width - gap), ImageDraw.Draw(sheet), self._height
        for place, (band, room) in enumerate(zip(bands, heights, strict=True)):
            ground = _STRIPE if place % 2 else _PANEL
            draw.rectangle((0, top, sheet.width, top + room), ground)
            _paste_within(sheet, _tag(band.label, size, ground), (gap, top + gap), margin - 2 * gap)
            for row, bars in enumerate(band.lanes):
                upper = round(top + gap + row * lane)
                for entry, (first, last) in bars:
                    left, right = self._x(first), self._x(last + 1)
                    draw.rectangle((left, upper, max(right - 1, left), upper + max(int(lane) - 2, 0)), entry.colour)
                    if lane > text_height and (name := _tag(entry.name, size, entry.colour)).width <= right - left:
                        sheet.paste(name, (left, upper))
            top += room
        return sheet


def _holding(spans: Ints, frame: int) -> Ints:
    return np.flatnonzero((spans[:, 0] <= frame) & (frame <= spans[:, 1]))


def _paste_within(sheet: Image.Image, tag: Image.Image, corner_xy: tuple[int, int], width: int) -> None:
    sheet.paste(tag.crop((0, 0, min(tag.width, max(width, 1)), tag.height)), corner_xy)
