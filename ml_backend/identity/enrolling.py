"""Telling a project about its roster, its cameras, and the galleries that it may search."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from importers.race.cameras import read_cameras
from importers.race.times import moment
from ml_backend.identity.identities import Identities, Project
from ml_backend.identity.naming import Names, any_order, fingerprint, is_forgotten
from ml_backend.identity.people import People
from ml_backend.identity.reading import SHOTS
from ml_backend.identity.recognition import identity_folders
from ml_backend.identity.store import Roster, photo_album
from tracks.errors import PacerError
from tracks.race import Runner, names_video, plain
from tracks.stills import read_picture, to_jpeg

CAMERA_COLUMNS = (
    *("task", "video", "camera", "km", "start", "latitude", "longitude"),
    *("device", "type", "megabytes", "seconds", "fps", "size"),
)
_MOST_PHOTOS = 20


def set_roster(
    identities: Identities, project: Project, runners: Sequence[Runner], starts: Mapping[str, str], read_bibs: bool
) -> int:
    """In place of the one before. `starts` are by race or wave, or under "" for all. Returns the runners kept."""
    guns: dict[str, float] = {}
    for name, text in sorted(starts.items(), key=lambda start: len(start[0])):
        waves = {one.wave for one in runners if not name or _is_in(one, name)}
        if not waves or (name and "" in waves):
            known = ", ".join(sorted({one.wave for one in runners} - {""})[:10]) or "none, so give --start TIME alone"
            raise PacerError(f"--start names {name!r}, and the table's races and waves are: {known}")
        guns |= dict.fromkeys(waves, moment(text))
    with identities.changing(project):
        forgotten = set(project.store.state().forgotten)
        namesakes = Counter(any_order(one.name) for one in runners)
        # Someone who was forgotten by name may have got a bib since.
        barred = {name for name, count in namesakes.items() if count == 1 and fingerprint(name) in forgotten}
        kept = [one for one in runners if not (is_forgotten(one.identity, forgotten) or any_order(one.name) in barred)]
        project.store.save(Roster(kept, guns, read_bibs and any(one.bib for one in kept)))
    return len(kept)


def _is_in(runner: Runner, name: str) -> bool:
    return plain(name) in map(plain, (runner.wave, runner.race, runner.wave.removeprefix(runner.race)))


def add_photos(identities: Identities, project: Project, folder: Path) -> list[str]:
    """A folder for each person, named by bib or name. It replaces that name's earlier photos. Returns notes."""
    folders, notes, strangers = identity_folders(folder), [], []
    with identities.changing(project):
        stored = project.store.state()
        names = Names((), project.store.roster().runners, stored)
    for name, files in folders.items():
        if any(is_forgotten(one, stored.forgotten) for one in (name, names.resolve(name))):
            continue
        photos = []
        for file in files[:_MOST_PHOTOS]:
            try:
                photos.append(read_picture(file))
            except PacerError as error:
                notes.append(f"{name}: {error}")
        crops = [to_jpeg(crop, SHOTS.side) for crop in identities.recogniser.subjects(photos)]
        strangers += [name] * bool(names.runners and names.resolve(name) not in names.runners)
        if crops:
            with project.store.editing() as stored:
                project.store.save_records((), {photo_album(name): crops})
                stored.photos = list(dict.fromkeys([*stored.photos, name]))
    if strangers:
        notes.append(f"folders that name no one runner count as people of their own: {', '.join(strangers[:10])}")
    return notes


def set_cameras(identities: Identities, project: Project, table: Path) -> None:
    """In place of the table before."""
    rows = read_cameras(table)
    with identities.changing(project), project.store.editing() as state:
        state.cameras = rows


def camera_notes(people: People) -> list[str]:
    names = [record.recording.file_name for record in people.snapshot.records.values() if record.recording]
    rows = people.snapshot.state.cameras
    unused = [row.videos for row in rows if row.videos and not any(names_video(row, name) for name in names)]
    return [f"no video of the project is named {', '.join(unused[:10])}"] if unused else []


def camera_rows(people: People) -> list[tuple[object, ...]]:
    """Under CAMERA_COLUMNS."""
    rows: list[tuple[object, ...]] = []
    for task, setup in people.snapshot.setups.items():
        if file := people.snapshot.records[task].recording:
            start = setup.start and datetime.fromtimestamp(round(setup.start, 3)).astimezone().isoformat(" ")
            place = setup.camera, setup.km, start, *(setup.position or (None, None))
            about = file.device, file.file_type, file.megabytes, round(file.duration, 2), round(file.fps, 3)
            rows.append((task, file.file_name, *place, *about, "{}x{}".format(*file.size_wh)))
    return rows


def share(identities: Identities, project: Project, others: Sequence[int]) -> None:
    """The project searches the galleries of exactly these."""
    for other in others:
        with identities.changing(identities.project(other)):
            pass
    with identities.changing(project), project.store.editing() as state:
        state.sharing = sorted(set(others) - {project.id})
        state.ever_shared.update(state.sharing)
