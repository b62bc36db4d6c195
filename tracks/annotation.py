"""All that is labelled in one video."""

from dataclasses import dataclass

from tracks.track import Span, Track
from tracks.video import Video


@dataclass(frozen=True)
class Behaviour:
    """What a target or a group does over a run of frames. Behaviours may overlap freely."""

    label: str
    span: Span
    who: str | None = None
    """The target or group; None when it describes the whole scene."""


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
