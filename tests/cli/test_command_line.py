"""What all commands share: help, the ways to name a project, and progress."""

import re

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from ml_backend.cli import app, common
from ml_backend.runtime.settings import Settings

SPELLINGS = ["7", "project:7", "Project:7", "--project 7", "--project=7", "--project project:7"]
ONLY_A_PROJECT = "connect prelabel doctor identify cameras share review dashboard train adapt filter models rollback"
COMMANDS = [
    *(f"{name} {{}}" for name in ONLY_A_PROJECT.split()),
    "roster {} --photos .",
    "appearances {} Ada",
    "forget {} Ada",
    "export mot {} -o out",
    "import mot gt.txt {}",
    "evaluate {0} {0}",
    "render {} -o out",
    "report {} -o out.html",
    "score {} -o out.csv",
]


def parsed(line):
    name, *words = line.split()
    return get_command(app).commands[name].make_context(name, words).params


class Asked(BaseException):
    pass


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """Runs a command up to its first request about a project, and gives that project's number."""

    def request(client, request, **_):
        raise Asked(int(re.search(r"projects?[/=](\d+)", str(request.url))[1]))

    def run(line):
        with pytest.raises(Asked) as stop:
            get_command(app).main(line.split(), standalone_mode=False)
        return stop.value.args[0]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Settings, "from_environment", lambda: Settings(tmp_path / "home", api_key="token"))
    monkeypatch.setattr("httpx.Client.send", request)
    (tmp_path / "gt.txt").write_text("1,1,5,5,10,20,1,1,1\n")
    return run


@pytest.mark.parametrize("line", COMMANDS)
def test_every_spelling_names_the_same_project(asked, line):
    if line.split()[0] in ("export", "import", "evaluate", "render", "report", "score", "adapt"):
        assert {asked(line.format(spelling)) for spelling in SPELLINGS} == {7}
    else:
        assert {int(parsed(line.format(spelling))["project"]) for spelling in SPELLINGS} == {7}


def test_the_option_may_stand_anywhere(asked):
    assert parsed("forget Ada --project 7") == parsed("forget 7 Ada")
    assert parsed("forget 7 -- --project")["person"] == "--project"
    assert [parsed("evaluate gt.txt --project 7")[side] for side in ("truth", "result")] == ["gt.txt", "project:7"]
    assert asked("export --project 7 mot -o out") == 7


def test_other_options_take_projects_too():
    assert list(parsed("share 7 --from project:8 --from 9")["others"]) == [8, 9]
    assert parsed("track a.mp4 -o a.json --learnt project:7")["learnt"] == "7"
    assert parsed("models night")["project"] == "night"


def test_a_folder_that_is_named_like_a_project_is_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "7").mkdir()
    assert [common.as_source(text) for text in ("7", "8", "project:7")] == ["7", "project:8", "project:7"]


@pytest.mark.parametrize("words", ["seven", "0", "project:", "--project seven", "--project 7.5"])
def test_what_names_no_project_is_refused(words):
    result = CliRunner().invoke(app, ["prelabel", *words.split()])
    assert result.exit_code == 2 and "names no project" in result.output


def test_help_lists_each_command_once_under_its_job():
    text = CliRunner().invoke(app, ["--help"]).output
    assert sorted(re.findall(r"^  ([a-z]+)  +[A-Z]", text, re.MULTILINE)) == sorted(get_command(app).commands)
    assert text.index("Exchange and measure:") < text.index("  export ") < text.index("Name people across cameras:")


def test_a_log_file_gets_progress_as_a_few_lines(capsys, monkeypatch):
    now = [0]
    monkeypatch.setattr("tqdm.std.time", lambda: now[0])
    with common.bars("tasks") as show:
        for now[0] in range(101):
            show("Pre-labelling", now[0], 100)
    text = capsys.readouterr().err
    assert re.findall(r"(\d+)%", text) == ["0", "30", "60", "90", "100"]
    assert text.count("\n") == 5 and "\r" not in text
