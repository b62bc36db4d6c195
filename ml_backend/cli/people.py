"""The commands for a project's identities."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ml_backend.cli.conversion import print_notes
from ml_backend.cli.prelabel import Project
from ml_backend.cli.results_table import Columns, Distances, Splits, Times, pairs, print_csv, read_runners
from tracks.errors import PacerError

if TYPE_CHECKING:
    from ml_backend.identity import identities as flow
    from ml_backend.identity.people import People

Person = Annotated[str, typer.Argument(help="A bib, a name, or a placeholder such as L3R12.")]


def _open(number: int) -> "tuple[flow.Identities, flow.Project]":
    from ml_backend.identity.identities import Identities
    from ml_backend.runtime.settings import Settings

    identities = Identities(Settings.from_environment())
    return identities, identities.project(number)


def _update(identities: "flow.Identities", project: "flow.Project") -> "People":
    people = identities.update(project)
    print_notes(identities.faults[project.id])
    return people


def _summarise(people: "People") -> None:
    from collections import Counter

    from ml_backend.identity.naming import Source

    counts = Counter(people.name(target).source for _, target in people.register.targets())
    confirmed, filled = counts[Source.PERSON] + counts[Source.REVIEW], counts[Source.PACER] + counts[Source.SUGGESTED]
    typer.echo(f"Tracks named by people: {confirmed:,}. By Pacer: {filled:,}. Open: {counts[Source.PLACEHOLDER]:,}.")
    doubted = [(clip, one) for clip, one in people.register.targets() if one.key in people.names.doubts]
    lines = (f"task {clip.task}, {one.who}: {people.names.doubts[one.key].reason}" for clip, one in doubted)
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
    others: Annotated[list[int] | None, typer.Option("--from", metavar="ID", help="Without it, sharing ends.")] = None,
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

    done = forgetting.forget(*_open(project), person)
    typer.echo(f"Forgot {done.title}. Appearances: {done.appearances:,}.")
    if done.remaining:
        tasks = ", ".join(map(str, done.remaining))
        print_notes([f"Pacer never edits annotations or drafts; remove the name yourself from those of tasks {tasks}"])


COMMANDS = (identify, roster, cameras, share, review, dashboard, appearances, forget)
