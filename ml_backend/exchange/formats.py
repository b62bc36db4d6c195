"""What importing and exporting share."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self, TypeVar

from exporters.label_studio.results import Json, skipped_pictures, task
from exporters.receipts import check_tasks_file as check_tasks_file
from importers.sources import Read, Source
from label_configs.layouts.meta import highest_number, with_import
from label_configs.roles import read_roles, shipped_config
from tracks.annotation import Annotation
from tracks.errors import PacerError

T = TypeVar("T")


@dataclass(frozen=True)
class Converted:
    sequences: int
    tracks: int
    place: str
    notes: list[str]
    """What was left out or assumed."""

    @classmethod
    def of(cls, read: Read, place: str) -> Self:
        return cls.of_sources(read.sources, place, read.notes)

    @classmethod
    def of_sources(cls, sources: Sequence[Source], place: str, notes: list[str]) -> Self:
        return cls(len(sources), sum(len(source.annotation.tracks) for source in sources), place, notes)


@dataclass(frozen=True)
class Named:
    """Sequences, and what a project knows of the people in them."""

    sources: Sequence[Source]
    about: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The bib and name of each identity of the roster."""
    cameras: Mapping[str, int] = field(default_factory=dict)
    """The number of each sequence's camera."""


@contextmanager
def collector_paused() -> Iterator[None]:
    """JSON makes millions of objects and no cycles. Searching them again and again would only cost time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def pick(formats: Mapping[str, T], name: str) -> T:
    if (found := formats.get(name.casefold().replace("_", "-"))) is None:
        raise PacerError(f"there is no format named {name!r}; choose from {', '.join(formats)}")
    return found


def left_out(error: PacerError) -> str:
    """The note on a sequence that has a fault."""
    return f"{error}; it is left out"


def importable_tasks(
    sources: Sequence[Source], address_of: Callable[[Source], str | None], notes: list[str]
) -> Iterator[Json]:
    """Annotated tasks for Pacer's video configs, made one at a time for `write_tasks`."""
    roles = read_roles(shipped_config("behaviours"))
    for source in sources:
        name = source.annotation.name
        if not (address := address_of(source)):
            address = f"{name}.mp4"
            notes.append(f"{name}: no video is given, so the task points to {address}")
        made = task(source.annotation, address, roles, packed=True)
        skipped = skipped_pictures(source.annotation, roles.editor_rate(made.task["data"]))
        notes.extend(f"{name}: {note}" for note in made.notes + skipped)
        yield made.task | {"meta": with_import(made.task["meta"], highest_given(source.annotation))}


def highest_given(annotation: Annotation) -> int:
    return max(annotation.highest_id, highest_number(track.who for track in annotation.tracks))
