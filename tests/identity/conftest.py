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
