import csv

import pytest
from typer.testing import CliRunner

from ml_backend.cli import app


@pytest.fixture
def pacer():
    """Runs a command in this process, and returns what it printed. A fault comes as its PacerError."""

    def run(*arguments, **environment):
        done = CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    return run


@pytest.fixture
def table(pacer):
    """The same, for a command that prints CSV."""
    return lambda *arguments, **environment: list(csv.DictReader(pacer(*arguments, **environment).splitlines()))


@pytest.fixture(scope="session")
def photos(shared):
    """The photos of each bib that is alone in them."""
    with (shared / "data/bibs/truth.csv").open() as file:
        rows = list(csv.DictReader(file))
    files = [row["file"] for row in rows]
    alone = [row for row in rows if files.count(row["file"]) == 1]
    return {
        row["bib"]: [shared / "data/bibs" / one["file"] for one in alone if one["bib"] == row["bib"]] for row in alone
    }
