"""All that is labelled in one video."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tracks.arrays import Bools
from tracks.names import group_number
from tracks.track import Span, Track
from tracks.video import Video

POINT, IGNORE, GROUP = "Point", "Ignore", "Group"
"""Labels of boxes that mean something to Pacer."""
MEMBER, OCCLUDED, EXCLUDED, CHECK = SPAN_LABELS = "Member", "Occluded", "Excluded", "Check"
"""Labels of spans that are no behaviours."""


def is_label(label: str | None, *reserved: str) -> bool:
    """In any letter case."""
    return label is not None and label.capitalize() in reserved


def is_target(track: Track) -> bool:
    """Not an ignored region, nor a box drawn around a group."""
    around_group = is_label(track.label, GROUP) and group_number(track.who or "") is not None
    return not (around_group or is_label(track.label, IGNORE))


@dataclass(frozen=True)
class Behaviour:
    """What a target or a group does over a run of frames, or that it is occluded or excluded. Spans overlap freely."""

    label: str
    span: Span
    who: str | None = None
    """The target or group; None when it describes the whole scene."""
    number: int | None = None
    """The label's number in the ViTBAT file that it came from."""


@dataclass(frozen=True)
class Membership:
    """One stay of a target in a group."""

    who: str
    span: Span


@dataclass(frozen=True)
class Group:
    who: str
    members: tuple[Membership, ...]


@dataclass(frozen=True, eq=False)
class Annotation:
    name: str
    """The sequence's name, taken from its video."""
    video: Video
    tracks: tuple[Track, ...] = ()
    groups: tuple[Group, ...] = ()
    behaviours: tuple[Behaviour, ...] = ()
    highest_id: int = 0
    """The highest id ever given in this video, also to a target that was deleted since."""

    @property
    def targets(self) -> list[Track]:
        return list(filter(is_target, self.tracks))

    @property
    def actions(self) -> list[Behaviour]:
        """The behaviours proper."""
        return [one for one in self.behaviours if not is_label(one.label, *SPAN_LABELS)]

    def worked_frames(self) -> Bools:
        """(frame_count,) from the first keyframe to the last, without the excluded ones. People often label only a part
        of a video, and the rest is no background."""
        ends = [frame for track in self.targets for frame in track.keyframes.frames[[0, -1]]]
        worked = np.zeros(self.video.frame_count, dtype=bool)
        worked[max(min(ends, default=0), 0) : max(ends, default=len(worked)) + 1] = True
        return worked & ~self.excluded_frames()

    def boxed_frames(self, tracks: Iterable[Track]) -> Bools:
        """(frame_count,) where one of these tracks has a box, without the excluded ones. A box that merely lingers
        after its last keyframe is nobody's work."""
        boxed = np.zeros(self.video.frame_count, dtype=bool)
        for track in tracks:
            frames = track.keyframes.visible_frames(len(boxed))
            boxed[frames[frames <= track.keyframes.frames[-1]]] = True
        return boxed & ~self.excluded_frames()

    def excluded_frames(self) -> Bools:
        """(frame_count,). An Excluded span that names a target excludes only that target."""
        excluded = np.zeros(self.video.frame_count, dtype=bool)
        for one in self.behaviours:
            if is_label(one.label, EXCLUDED) and not one.who:
                excluded[one.span.first : one.span.last + 1] = True
        return excluded
