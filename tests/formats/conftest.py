import pytest
from typer.testing import CliRunner

from ml_backend.cli import app


@pytest.fixture
def pacer(tmp_path, monkeypatch):
    """Runs the command in the test's folder and returns all that it prints. A fault is raised as it is."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PACER_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("LOCAL_FILES_DOCUMENT_ROOT", raising=False)

    def run(command, *more):
        result = CliRunner().invoke(app, [*command.split(), *map(str, more)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run
