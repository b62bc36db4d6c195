"""What other features ask of a project's identities. Importing it loads neither OpenCV nor SciPy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from exporters.spool import Lazy
from importers.sources import Source
from ml_backend.identity.lineage import Tube, match_tubes, targets_of
from ml_backend.identity.naming import Provenance, is_forgotten, typed
from ml_backend.identity.store import PeopleStore, TargetRecord, VideoRecord
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json
from tracks.annotation import Annotation
from tracks.race import CameraRow
from tracks.track import Track

if TYPE_CHECKING:
    from ml_backend.identity.people import Snapshot


def camera_table(settings: Settings, project: Json) -> list[CameraRow]:
    """As given to `pacer cameras`."""
    store = PeopleStore.of(settings, project["id"], project["created_at"])
    return store.state().cameras if store.exists() else []


def forgotten_regions(settings: Settings, project: Json, task: int, tracks: Sequence[Track]) -> set[str]:
    """The ids of a task's regions that show someone who was forgotten, and of those `tracks` that bear such a name."""
    if not (store := PeopleStore.of(settings, project["id"], project["created_at"])).exists():
        return set()
    record, names = store.records().get(task), store.state().forgotten
    shown = {region for target in (record.targets if record else ()) if target.forgotten for region in target.regions}
    return shown | {track.id for track in tracks if is_forgotten(track.identity or "", names)}


def with_current_names(
    settings: Settings, number: int, sources: Sequence[Source], tasks: Mapping[str, int]
) -> tuple[Sequence[Source], Mapping[str, Sequence[str]], Mapping[str, int]]:
    """An export's sequences, with the identities as corrected since they were submitted; each runner's bib and name,
    by identity; and each sequence's camera number. `tasks` has each sequence's task."""
    if all(store.project != number for store in PeopleStore.all(settings)):
        return sources, {}, {}
    from ml_backend.identity.identities import Identities
    from ml_backend.identity.people import Snapshot

    identities = Identities(settings)
    project = identities.project(number)
    if not (project.store.exists() and project.roles.identity):
        return sources, {}, {}
    with identities.changing(project):
        identities.read(project)
        snapshot = Snapshot(project.store)

    def renamed(place: int) -> Source:
        source = sources[place]
        record = snapshot.records.get(task := tasks[source.annotation.name])
        if not record or source.address not in (None, record.address):
            record = VideoRecord(task, "", "")  # The store has only a task's first video. Names hold on all.
        stored = _stored_targets(project.store, record, source.annotation)
        tracks = tuple(_named(snapshot, record, one, stored.get(one.id, ())) for one in source.annotation.tracks)
        return replace(source, annotation=replace(source.annotation, tracks=tracks))

    cameras = {name: snapshot.setups[task].number for name, task in tasks.items() if task in snapshot.setups}
    about = {runner.identity: (runner.bib, runner.name) for runner in snapshot.roster.runners}
    return Lazy(len(sources), renamed), about, cameras


def _stored_targets(store: PeopleStore, record: VideoRecord, annotation: Annotation) -> dict[str, list[TargetRecord]]:
    """By region, the likeliest first. An export may hold other work than the store read, such as a prediction."""
    targets, known = targets_of(annotation.targets), {one.key: one for one in record.everyone}
    stored = {key: Tube.from_bytes(one) for key, one in store.tubes(record.task).items() if key in known}
    links = match_tubes([Tube.of(pieces, annotation.video) for pieces in targets], stored)
    return {
        track.id: sorted((known[key] for key in keys), key=lambda one: track.id not in one.regions)
        for pieces, keys in zip(targets, links, strict=True)
        for track in pieces
    }


def _named(snapshot: "Snapshot", record: VideoRecord, track: Track, stored: Sequence[TargetRecord]) -> Track:
    present = [one for one in stored if one in record.targets][:1] or stored
    if any(one.forgotten for one in present) or is_forgotten(track.identity or "", snapshot.state.forgotten):
        return replace(track, identity=None, is_forgotten=True)
    name = snapshot.names.of.get(present[0].key) if present else None
    is_typed = track.identity and typed(record, track.id, track.identity)
    # An answer overrules a typed name only where the review questioned that very name.
    overruled = name and name.source is Provenance.REVIEW and present[0].texts.get(track.id) == track.identity
    if name and (overruled or not is_typed):
        return replace(track, identity=name.identity)
    return replace(track, identity=track.identity and snapshot.names.resolve(track.identity))
