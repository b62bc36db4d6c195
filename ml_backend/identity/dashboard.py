"""Where each person appears: as a list, and as a project that the Data Manager searches and sorts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from exporters.label_studio.suggestions import clock_text, strip, timeline
from ml_backend.identity.identities import Identities, Project, companion, listed, renew
from ml_backend.identity.naming import Provenance
from ml_backend.identity.people import People
from ml_backend.identity.store import TargetRecord
from ml_backend.identity.timeline import Place
from ml_backend.studio.client import Json, Studio, where
from tracks.errors import PacerError
from tracks.race import Runner, is_placeholder, plain

_MOST_TABS = 10
_HIDDEN = """
id inner_id completed_at total_annotations cancelled_annotations total_predictions annotators annotations_results
annotations_ids predictions_score predictions_model_versions predictions_results file_upload storage_filename
created_at updated_at updated_by avg_lead_time draft_exists data.title
"""
"""The Data Manager's own columns, which would push the times off the screen."""


@dataclass(frozen=True)
class Appearance:
    video: str
    target: TargetRecord
    place: Place
    source: Provenance

    @property
    def moment(self) -> datetime | None:
        """In this machine's time zone."""
        return None if self.place.passed is None else datetime.fromtimestamp(round(self.place.passed)).astimezone()


@dataclass(frozen=True)
class _Camera:
    name: str
    km: float | None
    has_clock: bool
    """Whether the start of each of its videos is known."""


def appearances(people: People) -> dict[str, list[Appearance]]:
    """By identity, in order of time."""
    found, snapshot = defaultdict(list), people.snapshot
    for record, target in snapshot.targets():
        assert record.recording
        name, place = people.name(target), snapshot.place(record.task, target.spans, target.nearest)
        found[name.identity].append(Appearance(record.recording.file_name, target, place, name.source))
    return {identity: sorted(own, key=lambda one: one.place.passed or 0) for identity, own in found.items()}


def known_identities(people: People) -> set[str]:
    """All who are in the roster, in a gallery or in a video, or are asked about in the review."""
    pictured = (identity for matcher in people.matchers.values() for identity in matcher.identities)
    return {
        *pictured,
        *appearances(people),
        *(name for conflict in people.names.conflicts.values() for name in conflict.said),
    }


def known_identity(people: People, text: str) -> str:
    identity = people.names.resolve(text)
    if identity not in known_identities(people):
        alike = "; ".join(map(people.names.title, people.search(text)[:5]))
        raise PacerError(
            f"no one person is known as {text!r}" + (f"; give the identity of one of: {alike}" * bool(alike))
        )
    return identity


def make_dashboard(identities: Identities, project: Project) -> tuple[int, int]:
    """Returns its id and the count of its people."""
    people = identities.update(project)
    with identities.changing(project):
        dashboard, _ = companion(identities, project, "dashboard")
        count = renew_rows(identities.studio, dashboard, people)
        titles = {tab.get("title") for tab in identities.studio.tabs(dashboard)}
        for tab in map(_tab, ("", *_races(people.names.runners.values()))):
            if tab["title"] not in titles:
                identities.studio.add_tab(dashboard, tab)
    return dashboard, count


def renew_rows(studio: Studio, dashboard: int, people: People) -> int:
    """Returns their count. A row, with the notes on it, stays with its person when the name changes."""
    seen, snapshot, resolve = appearances(people), people.snapshot, people.names.resolve
    # A placeholder with one appearance is a passer-by.
    named = [one for one, own in seen.items() if len(own) > 1 or not is_placeholder(one)]
    everyone = dict.fromkeys([*people.names.runners, *map(resolve, snapshot.state.photos), *named])
    kms = {setup.camera: setup.km for setup in snapshot.setups.values()}
    kms |= {row.camera.casefold(): row.km for row in snapshot.state.cameras if row.camera and row.km is not None}
    clockless = {setup.camera for setup in snapshot.setups.values() if setup.start is None}
    cameras = [_Camera(name, km, name not in clockless) for name, km in kms.items()]
    cameras.sort(key=lambda camera: (camera.km is None, camera.km or 0))
    rows = (_row(people, one, seen.get(one, ()), cameras) for one in everyone)
    renew(studio, dashboard, listed(studio, dashboard), rows, lambda data: resolve(str(data.get("identity"))))
    return len(everyone)


def _races(runners: Iterable[Runner]) -> list[str]:
    races = list(dict.fromkeys(runner.race for runner in runners))
    return races if 1 < len(races) <= _MOST_TABS else []


def _tab(race: str) -> Json:
    only = [where("data.race", "equal", race, "String")] if race else []
    hidden = [f"tasks:{column}" for column in _HIDDEN.split()]
    return {
        "title": race or "Everyone",
        "filters": {"conjunction": "and", "items": only},
        "hiddenColumns": {"explore": hidden, "labeling": hidden},
    }


def row_photos(people: People, identity: str, seen: Sequence[Appearance]) -> str:
    unconfirmed = (jpeg for one in seen[:2] for jpeg in people.snapshot.store.pictures(one.target.key, 1))
    return strip(people.pictures(identity, 2) or list(unconfirmed), 160)


def _row(people: People, identity: str, seen: Sequence[Appearance], cameras: Sequence[_Camera]) -> Json:
    runner = people.names.runners.get(identity, Runner(identity))
    first = {one.place.camera: one for one in reversed(seen)}
    # A column holds one kind of time, so that it can be sorted.
    times = {}
    for km in (camera.km for camera in cameras if camera.km is not None):
        times[_column(f"km {km:g}")] = "" if (seconds := runner.seconds_at(km)) is None else clock_text(seconds)
    for camera in cameras:
        times[_column(f"at {camera.name}")] = _time(first[camera.name], camera) if camera.name in first else ""

    if runner.km:
        sighted = {one.place.km for one in seen}
        places = {km for km in (0.0, *runner.km, *(camera.km for camera in cameras)) if km is not None}
        timed = ((km, runner.seconds_at(km)) for km in places)
        marks = [(km, f"{km:.4g} km", clock_text(time), km in sighted) for km, time in timed if time is not None]
    else:
        passed = ((one, camera) for one in seen for camera in cameras if camera.name == one.place.camera)
        marks = [(float(at), camera.name[:10], _time(one, camera), True) for at, (one, camera) in enumerate(passed)]
    return {
        "photos": row_photos(people, identity, seen),
        "identity": identity,
        "name": runner.name,
        "race": runner.race,
        "last_km": runner.km[-1] if runner.km else 0,
        "last_time": clock_text(runner.seconds[-1]) if runner.km else "",
        "seen": len(seen),
        **times,
        "timeline": timeline(marks),
        "title": people.names.title(identity),
    }


def _column(title: str) -> str:
    """The Data Manager builds queries from a column's name, so that holds only plain characters."""
    return plain(title).replace(" ", "_")


def _time(seen: Appearance, camera: _Camera) -> str:
    """The time of day if the camera has a clock, else the time in the video."""
    return f"{seen.moment:%H:%M:%S}" if camera.has_clock and seen.moment else clock_text(seen.target.nearest)
