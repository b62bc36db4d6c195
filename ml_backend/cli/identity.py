"""The commands that say who each target is, across cameras."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ml_backend.cli.common import Project, parse_project, print_csv, print_notes
from ml_backend.runtime.settings import Settings
from tracks.errors import PacerError

if TYPE_CHECKING:
    from ml_backend.identity import identities as flow
    from ml_backend.identity.people import People
    from tracks.race import Runner

Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="ROLE=NAME", help="The column for bib, name, race, wave, start or finish."),
]
Splits = Annotated[
    list[str] | None, typer.Option("--split", metavar="NAME=KM", help="A column of times and its distance. Give all.")
]
Distances = Annotated[list[str] | None, typer.Option("--distance", metavar="[RACE=]KM", help="Where the finish is.")]
Times = Annotated[
    list[str] | None, typer.Option("--times", metavar="HOW", help="total, legs, clock, gun, net, minutes or min.sec.")
]
Person = Annotated[str, typer.Argument(help="A bib, a name, or a placeholder such as L3R12.")]


def pairs(given: Iterable[str] | None) -> dict[str, str]:
    """What comes before each `=`, if any, and what comes after."""
    return {name.strip(): value.strip() for name, _, value in (text.rpartition("=") for text in given or ())}


def read_runners(
    paths: Sequence[Path],
    columns: Columns,
    splits: Splits = None,
    ends: Distances = None,
    times: Times = None,
    timed: bool = True,
) -> "list[Runner]":
    from importers.race.results import Options, read_results
    from importers.race.splits import Layout
    from importers.race.times import kilometres

    split_km, finish_km = ({name: kilometres(km) for name, km in pairs(given).items()} for given in (splits, ends))
    roles = {role.lower(): name for role, name in pairs(columns).items()}
    results = read_results(paths, Options(roles, Layout(split_km, finish_km, times or ()), timed))
    print_notes(results.notes)
    return results.runners


def _open(number: int) -> "tuple[flow.Identities, flow.Project]":
    from ml_backend.identity.identities import Identities

    identities = Identities(Settings.from_environment())
    return identities, identities.project(number)


def _update(identities: "flow.Identities", project: "flow.Project") -> "People":
    people = identities.update(project)
    print_notes(identities.faults[project.id])
    return people


def _summarise(people: "People") -> None:
    from collections import Counter

    from ml_backend.identity.naming import Provenance

    counts = Counter(people.name(target).source for _, target in people.snapshot.targets())
    confirmed = counts[Provenance.PERSON] + counts[Provenance.REVIEW]
    filled, unnamed = counts[Provenance.PACER] + counts[Provenance.SUGGESTED], counts[Provenance.PLACEHOLDER]
    typer.echo(f"Tracks named by people: {confirmed:,}. By Pacer: {filled:,}. Open: {unnamed:,}.")
    disputed = [(record, one) for record, one in people.snapshot.targets() if one.key in people.names.conflicts]
    lines = (f"task {record.task}, {one.who}: {people.names.conflicts[one.key].reason}" for record, one in disputed)
    print_notes([f"{line} `pacer review` asks again" for line in lines])


def identify(project: Project) -> None:
    """Turn identities on for a project, and bring its suggestions up to date."""
    _summarise(_update(*_open(project)))


def roster(
    project: Project,
    results: Annotated[list[Path] | None, typer.Argument(help="Results tables or start lists: CSV or XLSX.")] = None,
    photos: Annotated[Path | None, typer.Option(metavar="DIR", help="Holds a folder for each bib or name.")] = None,
    starts: Annotated[
        list[str] | None, typer.Option("--start", metavar="[WAVE=]TIME", help="Such as '2019-10-13 10:00+02:00'.")
    ] = None,
    bibs: Annotated[bool, typer.Option(help="Read bibs on the tracks, if the table has any.")] = True,
    columns: Columns = None,
    splits: Splits = None,
    distances: Distances = None,
    times: Times = None,
) -> None:
    """Tell a project who may appear. The tables replace its earlier ones."""
    from ml_backend.identity.enrolling import add_photos, set_roster

    if not results and (starts or not photos):
        raise PacerError("--start needs the results table" if starts else "give a results table, --photos DIR, or both")
    opened = _open(project)
    if results:
        runners = read_runners(results, columns, splits, distances, times)
        typer.echo(f"Runners in the roster: {set_roster(*opened, runners, pairs(starts), bibs):,}")
    if photos:
        print_notes(add_photos(*opened, photos))
    _summarise(_update(*opened))


def cameras(
    project: Project,
    table: Annotated[Path | None, typer.Argument(help="Columns: video, camera, km, offset, recorded.")] = None,
) -> None:
    """Print when and where each video was filmed. A table gives or corrects that."""
    from ml_backend.identity.enrolling import CAMERA_COLUMNS, camera_notes, camera_rows, set_cameras

    opened = _open(project)
    if table:
        set_cameras(*opened, table)
    people = _update(*opened)
    print_notes(camera_notes(people))
    print_csv(CAMERA_COLUMNS, camera_rows(people))


def share(
    project: Project,
    others: Annotated[
        list[int] | None, typer.Option("--from", parser=parse_project, metavar="ID", help="Without it, sharing ends.")
    ] = None,
) -> None:
    """Let a project search the galleries of other projects."""
    from ml_backend.identity import enrolling

    opened = _open(project)
    enrolling.share(*opened, others or ())
    _summarise(_update(*opened))


def review(
    project: Project,
    everything: Annotated[bool, typer.Option("--all", help="Also ask where Pacer is sure.")] = False,
) -> None:
    """Make or renew a project that asks who each doubtful track is."""
    from ml_backend.identity.review import make_review

    identities, opened = _open(project)
    number, count = make_review(identities, opened, everything)
    print_notes(identities.faults[project])
    typer.echo(f"Tracks to review: {count:,}, at {identities.studio.project_page(number)}")


def dashboard(project: Project) -> None:
    """Make or renew a project with a row for each person: photos, time at each camera, and timeline."""
    from ml_backend.identity.dashboard import make_dashboard

    identities, opened = _open(project)
    number, count = make_dashboard(identities, opened)
    print_notes(identities.faults[project])
    typer.echo(f"People in the dashboard: {count:,}, at {identities.studio.project_page(number)}")


def appearances(project: Project, person: Person) -> None:
    """Print every appearance of a person, and who named it."""
    from ml_backend.identity import dashboard

    people = _update(*_open(project))
    rows = []
    for one in dashboard.appearances(people).get(dashboard.known_identity(people, person), ()):
        place, stay = one.place, (round(one.target.spans[0][0], 2), round(one.target.spans[-1][1], 2))
        rows.append((place.video, one.video, one.target.who, *stay, place.camera, place.km, one.moment, one.source))
    print_csv(("task", "video", "who", "from", "to", "camera", "km", "time", "source"), rows)


def forget(project: Project, person: Person) -> None:
    """Remove a person from the roster, gallery, review, dashboard and predictions, for good."""
    from ml_backend.identity import forgetting
    from ml_backend.learning.unwanted.examples import drop_examples

    done = forgetting.forget(*_open(project), person, drop_examples)
    typer.echo(f"Forgot {done.title}. Appearances: {done.appearances:,}.")
    if done.remaining:
        tasks = ", ".join(map(str, done.remaining))
        print_notes([f"Pacer never edits annotations or drafts; remove the name yourself from those of tasks {tasks}"])


def search(
    probes: Annotated[list[Path], typer.Argument(metavar="PROBE...", help="An image, or a folder of one target's.")],
    gallery: Annotated[Path, typer.Option(metavar="DIR", help="Holds a folder of pictures for each identity.")],
    top: Annotated[int, typer.Option(min=1, help="Identities for each probe.")] = 20,
) -> None:
    """Print who each probe looks like. `_c3` in a file's name means camera 3."""
    from ml_backend.identity import recognition

    found = recognition.search(Settings.from_environment(), probes, gallery, top)
    print_csv(("probe", "rank", "identity", "score"), found)


def bibs(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Photos, or folders of them.")],
    roster: Annotated[Path | None, typer.Option(metavar="RESULTS", help="Read only the bibs in this table.")] = None,
    confidence: Annotated[float, typer.Option(min=0, max=1, help="Leave out what is less sure than this.")] = 0.4,
    columns: Columns = None,
) -> None:
    """Print the bib numbers in photos."""
    from ml_backend.identity.recognition import read_bibs

    bibs = [runner.bib for runner in read_runners([roster], columns, timed=False) if runner.bib] if roster else []
    if roster and not bibs:
        raise PacerError(f"{roster.name} has no bibs; name their column with --column bib=NAME")
    found = read_bibs(Settings.from_environment(), images, list(dict.fromkeys(bibs)))
    print_csv(("file", "bib", "confidence"), (row for row in found if row[2] >= confidence))


def timeline(
    results: Annotated[Path, typer.Argument(help="A results table: CSV or XLSX.")],
    km: Annotated[str, typer.Option("--km", metavar="KM", help="The place on the course.")],
    columns: Columns = None,
    splits: Splits = None,
    distances: Distances = None,
    times: Times = None,
) -> None:
    """Print each runner's time at one kilometre. It is empty for a runner who was not timed that far."""
    from importers.race.times import kilometres

    place, runners = kilometres(km), read_runners([results], columns, splits, distances, times)
    seconds = [runner.seconds_at(place) for runner in runners]
    if not (farthest := max((runner.km[-1] for runner in runners if runner.km), default=0)):
        raise PacerError(f"{results.name} holds no times; name their columns with --split NAME=KM")
    if all(time is None for time in seconds):
        raise PacerError(f"--km {km} is past the last split in {results.name}, at {farthest:g} km")
    rows = ((runner.bib, runner.name, time and round(time, 1)) for runner, time in zip(runners, seconds, strict=True))
    print_csv(("bib", "name", "seconds"), rows)
