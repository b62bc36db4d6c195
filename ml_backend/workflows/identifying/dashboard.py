"""Where each person appears: as a list, and as a project that the Data Manager searches and sorts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from exporters.cards import clock_text, strip, timeline
from ml_backend.identity.naming import Source
from ml_backend.identity.places import Place
from ml_backend.store.people import Seen
from ml_backend.studio.client import Json, where
from ml_backend.workflows.identifying.companions import companion, renew
from ml_backend.workflows.identifying.identities import Identities, Project
from ml_backend.workflows.identifying.people import People
from tracks.errors import PacerError
from tracks.roster import Runner, is_placeholder, plain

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
    target: Seen
    place: Place
    source: Source

    @property
    def moment(self) -> datetime | None:
        """In this machine's time zone."""
        return None if self.place.passed is None else datetime.fromtimestamp(round(self.place.passed)).astimezone()


def appearances(people: People) -> dict[str, list[Appearance]]:
    """By identity, in order of time."""
    found, register = defaultdict(list), people.register
    for clip, target in register.targets():
        assert clip.recording
        name, place = people.name(target), register.place(clip.task, target.spans, target.nearest)
        found[name.identity].append(Appearance(clip.recording.file_name, target, place, name.source))
    return {identity: sorted(own, key=lambda one: one.place.passed or 0) for identity, own in found.items()}


def known_identity(people: People, text: str) -> str:
    identity = people.names.resolve(text)
    if (
        identity not in people.names.runners
        and identity not in appearances(people)
        and not people.pictures(identity, 1)
    ):
        alike = "; ".join(map(people.names.title, people.search(text)[:5]))
        raise PacerError(
            f"no one person is known as {text!r}" + (f"; give the identity of one of: {alike}" * bool(alike))
        )
    return identity


def make_dashboard(identities: Identities, project: Project) -> tuple[int, int]:
    """Returns its id and the count of its people."""
    people = identities.update(project)
    seen, runners = appearances(people), people.names.runners
    # A placeholder with one appearance is a passer-by.
    named = [one for one, own in seen.items() if len(own) > 1 or not is_placeholder(one)]
    everyone = dict.fromkeys([*runners, *map(people.names.resolve, people.register.notes.photos), *named])
    cameras = {setup.camera: setup.km for setup in people.register.setups.values()}
    cameras |= {
        row.camera.casefold(): row.km for row in people.register.notes.cameras if row.camera and row.km is not None
    }
    cameras = dict(sorted(cameras.items(), key=lambda camera: (camera[1] is None, camera[1] or 0)))
    with identities.changing(project):
        dashboard, is_new = companion(identities, project, "dashboard")
        rows = (_row(people, one, seen.get(one, ()), cameras) for one in everyone)
        renew(identities.studio, dashboard, rows, "identity")
        for race in ("", *_races(runners.values())) if is_new else ():
            identities.studio.add_tab(dashboard, _tab(race))
    return dashboard, len(everyone)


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


def _row(people: People, identity: str, seen: Sequence[Appearance], cameras: dict[str, float | None]) -> Json:
    runner = people.names.runners.get(identity, Runner(identity))
    first = {one.place.camera: one for one in reversed(seen)}
    times = {}
    for camera, km in cameras.items():
        # The Data Manager builds queries from a column's name, so that holds only plain characters.
        column = plain(f"at {camera}" if km is None else f"km {km:g}").replace(" ", "_")
        if km is not None and (seconds := runner.seconds_at(km)) is not None:
            times[column] = clock_text(seconds)
        else:
            times[column] = _time(first[camera]) if camera in first else times.get(column, "")

    if runner.km:
        sighted = {one.place.km for one in seen}
        places = {km for km in (0.0, *runner.km, *cameras.values()) if km is not None}
        timed = ((km, runner.seconds_at(km)) for km in places)
        marks = [(km, f"{km:.4g} km", clock_text(time), km in sighted) for km, time in timed if time is not None]
    else:
        marks = [(float(place), one.place.camera[:10], _time(one), True) for place, one in enumerate(seen)]
    pictures = people.pictures(identity, 2) or [
        jpeg for one in seen[:2] for jpeg in people.register.store.pictures(one.target.key, 1)
    ]
    return {
        "photos": strip(pictures, 160),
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


def _time(seen: Appearance) -> str:
    """The time of day if it is known, else the time in the video."""
    return f"{seen.moment:%H:%M:%S}" if seen.moment else clock_text(seen.target.nearest)
