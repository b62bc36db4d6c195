"""Behaviours and groups in a real Label Studio, and the commands that add them."""

from operator import itemgetter
from pathlib import Path

import pytest

from label_configs.editing import choose_config
from label_configs.roles import read_roles, shipped_config
from ml_backend.runtime.settings import Settings
from ml_backend.server.serving import listening
from ml_backend.setup.projects import connect
from ml_backend.studio.client import Studio
from tests.assist.pressing import Desk, key
from tests.clips import numbered_clip
from tests.formats.samples import assert_same_matrices, write_matrices
from tests.server.fakes import FakePrelabeller

BOXES = {
    (k, i): (20 + 90 * i + k**2 / 30, 30 + k, 40, 80 + i)
    for k in range(1, 41)
    for i in (1, 2, 3)
    if i < 3 or k % 20 < 12
}
MEMBERS = {(1, 1): range(1, 41), (1, 2): [*range(5, 11), *range(30, 36)], (2, 2): range(8, 32), (2, 3): range(8, 32)}
MATRICES = {
    "IndividualStates": [(*key, *box) for key, box in BOXES.items()],
    "IndividualBehavior": [(1, 30, 1, 1), (20, 40, 1, 4), (7, 7, 3, 1)],
    "GroupStates": sorted((k, g, i, *BOXES[k, i]) for (g, i), stay in MEMBERS.items() for k in stay if (k, i) in BOXES),
    "GroupBehavior": [(5, 10, 1, 1), (8, 31, 2, 2)],
}


def serving(settings):
    return listening(settings, "127.0.0.1", 0, False, FakePrelabeller())


def test_four_files_survive_the_editor_and_commands_add_to_them(pacer, studio, editor, monkeypatch, tmp_path):
    for name, value in studio.environment.items():
        monkeypatch.setenv(name, value)
    write_matrices(MATRICES)
    Path("clip_Labels.csv").write_text("kind,number,name\nindividual,4,walking\ngroup,2,Queues\nshape,2,ellipse\n")
    numbered_clip("clip.mp4", 40, (480, 240), fps=30000 / 1001)
    project = studio.new_project(choose_config(None, [], [], ["Walking", "Waves"]))
    assert "Behaviour 1, Group behaviour 1, Queues" in pacer(f"import vitbat . --project {project}")
    (task,) = studio.tasks(project)

    def update():
        with editor.page.expect_response(
            lambda r: "/api/annotations/" in r.url and r.request.method == "PATCH"
        ) as sent:
            editor.page.click("button[name=submit]")
        assert sent.value.ok
        pacer(f"export vitbat --project {project} -o out")

    def command(text, reply):
        (field := editor.page.locator("[name=cmd]")).fill(text)
        field.press("Enter")
        editor.page.get_by_text(reply).wait_for()

    settings = Settings(tmp_path / "home", studio.url, studio.token)
    with serving(settings) as backend:
        backend.load()
        connect(backend.settings, Studio(settings), project, backend.settings.backend_url)
        editor.open(project, task["id"])
        editor.click(27, 30)
        editor.page.locator("input[name=Ellipse]").click()
        update()
        assert_same_matrices(MATRICES)
        assert "shape,1,ellipse\nshape,2,ellipse\n" in Path("out/clip_Labels.csv").read_text()

        editor.open(project, task["id"])
        editor.click(27, 30)
        command("does wav 3 to 9", "P1: Waves on frames 3 to 9")
        command("group P3 21-22", "P1, P3: in G3 on frames 21 to 22")
        editor.screenshot(tmp_path / "commands.png")
        update()
    behaviours = MATRICES["IndividualBehavior"].copy()
    behaviours.insert(2, (3, 9, 1, 2))
    members = sorted([*MATRICES["GroupStates"], *((k, 3, i, *BOXES[k, i]) for k in (21, 22) for i in (1, 3))])
    assert_same_matrices(MATRICES | {"IndividualBehavior": behaviours, "GroupStates": members})
    pacer(f"report --project {project} -o report.html")
    assert "Member of G3" in Path("report.html").read_text()


def test_an_import_gives_a_config_without_a_timeline_what_spans_need(pacer, studio, monkeypatch):
    for name, value in studio.environment.items():
        monkeypatch.setenv(name, value)
    write_matrices(MATRICES)
    numbered_clip("clip.mp4", 40, (480, 240), fps=25)
    tags = '<Video name="v" value="$video" frameRate="25"/><VideoRectangle name="b" toName="v"/>'
    project = studio.new_project(f'<View><Labels name="l" toName="v"><Label value="Ant"/></Labels>{tags}</View>')
    pacer(f"import vitbat . --project {project}")
    roles = read_roles(studio.api("GET", f"/api/projects/{project}")["label_config"])
    assert (roles.who, len(roles.span_labels), roles.span_labels[-1].value) == ("who", 5, "Member")
    pacer(f"export vitbat --project {project} -o out")
    assert_same_matrices(MATRICES)


@pytest.fixture(scope="module")
def backend_url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    numbered_clip(folder / "clip.mp4", 60)
    with serving(Settings(folder / "home", local_files_root=folder)) as backend:
        backend.load()
        yield backend.settings.backend_url


@pytest.fixture
def desk(backend_url, request):
    """P1 is in view on frames 5 to 50, P2 from 20 on, and a third track has no name."""
    desk = Desk(backend_url, "clip.mp4", config=shipped_config("behaviours"), task=abs(hash(request.node.name)) % 10**9)
    box = (10, 10, 20, 20)
    desk.draw("a", key(5, box), key(50, box, False), who="P1")
    desk.draw("b", key(20, box), who="P2")
    desk.draw("c", key(1, box))
    return desk


def added(desk):
    spans = [each for each in desk.answer if each["type"] == "timelinelabels"]
    return [
        (
            *each["value"]["timelinelabels"],
            *itemgetter("start", "end")(each["value"]["ranges"][0]),
            desk.of(each["id"], "who") and desk.who(each["id"]),
        )
        for each in spans
    ]


@pytest.mark.parametrize(
    ("typed", "spans"),
    [
        ("does Walking 10 30", [("Walking", 10, 30, "P1")]),
        ("Does walk from frame 30 to 10.", [("Walking", 10, 30, "P1")]),
        ("does standing", [("Standing", 5, 50, "P1")]),
        ("does talking 40", [("Talking", 40, 50, "P1")]),
        ("does Talking g2 10-999", [("Talking", 10, 60, "G2")]),
        ("does Talking P1 and P2 20..21", [("Talking", 20, 21, "P1"), ("Talking", 20, 21, "P2")]),
        ("group P2", [("Member", 5, 50, "P1 G1"), ("Member", 20, 50, "P2 G1")]),
        ("group with p2 as G7 30 40", [("Member", 30, 40, "P1 G7"), ("Member", 30, 40, "P2 G7")]),
        ("group G4 45", [("Member", 45, 50, "P1 G4")]),
        ("occluded 7 8", [("Occluded", 7, 8, "P1")]),
        ("exclude 55 to end", [("Excluded", 55, 60, None)]),
    ],
)
def test_a_command_adds_its_spans_and_leaves_the_track_alone(desk, typed, spans):
    before = list(desk.sequence("a"))
    desk.press("a", typed)
    assert (added(desk), desk.sequence("a")) == (spans, before)


@pytest.mark.parametrize(
    ("typed", "reply"),
    [
        ("does Flying 1 2", "'Flying' names no behaviour: choose from Walking, Standing, Talking"),
        ("does Walking 55 58", "P1 is in view on frames 5 to 50, not on frames 55 to 58"),
        ("does Walking 70 80", "the video has frames 1 to 60"),
        ("group P9", "no track is named P9: there are P1, P2"),
        ("group P2 1 10", "P2 is in view on frames 20 to 60"),
        ("group G1 G2", "name the others, one group or both"),
        ("exclude P2", "give the frames"),
    ],
)
def test_a_command_that_cannot_be_meant_adds_nothing(desk, typed, reply):
    assert reply in desk.press("a", typed)
    assert added(desk) == []


def test_a_nameless_track_gets_a_name_and_quick_groups_get_different_ones(desk):
    assert desk.press("c", "group P1 10 11") == "P3, P1: in G1 on frames 10 to 11."
    assert desk.press("c", "group P2 30 31") == "P3, P2: in G2 on frames 30 to 31."
    assert desk.who("c") == "P3"
