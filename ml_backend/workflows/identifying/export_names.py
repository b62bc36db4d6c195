"""The identities that an export of a project holds: as submitted, corrected by what people said since."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from exporters.spool import Lazy
from importers.sources import Source
from ml_backend.identity.naming import typed
from ml_backend.settings import Settings
from ml_backend.store.people import Clip, PeopleStore
from ml_backend.workflows.exchanging.formats import Named
from tracks.track import Track

if TYPE_CHECKING:
    from ml_backend.workflows.identifying.people import Register


def with_current_names(settings: Settings, number: int, sources: Sequence[Source], tasks: Mapping[str, int]) -> Named:
    """`tasks` has each sequence's task."""
    if all(store.project != number for store in PeopleStore.all(settings)):
        return Named(sources)
    from ml_backend.workflows.identifying.identities import (
        Identities,  # With OpenCV and SciPy, which other exports need not load.
    )
    from ml_backend.workflows.identifying.people import Register

    identities = Identities(settings)
    project = identities.project(number)
    if not (project.store.exists() and project.roles.identity):
        return Named(sources)
    with identities.changing(project):
        identities.read(project)
        register = Register(project.store)

    def renamed(place: int) -> Source:
        source = sources[place]
        if not (clip := register.clips.get(tasks[source.annotation.name])):
            return source
        tracks = tuple(replace(one, identity=_identity(register, clip, one)) for one in source.annotation.tracks)
        return replace(source, annotation=replace(source.annotation, tracks=tracks))

    cameras = {name: register.setups[task].number for name, task in tasks.items() if task in register.setups}
    about = {runner.identity: (runner.bib, runner.name) for runner in register.roster.runners}
    return Named(Lazy(len(sources), renamed), about, cameras)


def _identity(register: "Register", clip: Clip, track: Track) -> str | None:
    target = next((one for one in clip.targets if track.id in one.regions), None)
    if target and target.forgotten:
        return None
    name = register.names.of.get(target.key) if target else None
    if name and not (track.identity and typed(clip, track.id, track.identity)):
        return name.identity
    return track.identity and register.names.resolve(track.identity)
