"""ViTBAT's matrices, and the spans that hold them in the editor."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

from label_configs.editing import choose_config
from label_configs.roles import read_roles
from tests.formats.samples import (
    assert_same_matrices,
    assert_same_rows,
    boxes_of,
    load,
    matrix,
    rows,
    save,
    span,
    still,
    task,
    write_matrices,
)
from tracks.errors import PacerError

IMPORT = "import vitbat . -o tasks.json --size 1000x500 --fps 25"
EXPORT = "export vitbat tasks.json -o out"
SIZED = f"{EXPORT} --size 100x100"

# The rows that figures 3, 5 and 6 of the ViTBAT paper show.
BOXES = {
    (1, 1): (45.109, 39.758, 68.047, 132.6),
    (1, 2): (135.84, 51.971, 78.516, 129.11),
    (1, 3): (88.729, 266.58, 78.516, 127.37),
    (1, 4): (753.49, 43.247, 75.026, 141.33),
    (1, 5): (863.42, 58.951, 59.323, 148.31),
    (2, 1): (45.327, 39.685, 68.047, 132.6),
    (2, 2): (146.08, 62.073, 78.516, 129.11),
    (2, 3): (92.437, 268.46, 78.516, 127.37),
    (2, 4): (753.54, 47.589, 75.026, 141.33),
    (2, 5): (862.84, 62.731, 59.323, 148.31),
    (3, 1): (45.546, 39.612, 68.047, 132.6),
    (3, 2): (156.32, 72.174, 78.516, 129.11),
    (3, 3): (96.145, 270.33, 78.516, 127.37),
    (3, 4): (753.58, 51.931, 75.026, 141.33),
    (3, 5): (862.25, 66.511, 59.323, 148.31),
}
STATES = [(*key, *box) for key, box in BOXES.items()]
FIGURES = {
    "IndividualStates": STATES[:12],
    "GroupStates": [(k, 1 + (i > 3), i, *box) for (k, i), box in BOXES.items() if i <= 3 or k == 3],
    "GroupBehavior": [
        *[(1, 33, 1, 1), (63, 78, 1, 1), (59, 97, 1, 2), (42, 47, 1, 2)],
        *[(26, 34, 2, 1), (11, 26, 2, 2), (34, 42, 2, 2)],
    ],
}


@pytest.mark.parametrize("name", FIGURES)
def test_each_figure_of_the_paper_comes_back_on_its_own(pacer, name):
    write_matrices({name: FIGURES[name]})
    pacer(IMPORT)
    pacer(EXPORT)
    assert_same_matrices({name: FIGURES[name]})
    for skipped in (1, 3):
        assert np.loadtxt(f"out/clip_{name}.txt", skiprows=skipped).tolist() == matrix(name)


def test_one_file_brings_its_siblings_and_group_states_complete_the_tracks(pacer):
    write_matrices(FIGURES)
    write_matrices({"IndividualStates": [(1, 9, 5, 5, 5, 5)]}, "other")
    assert "added to their targets (3)" in pacer(IMPORT.replace(" . ", " clip_GroupBehavior.txt "))
    assert "5 tracks of 1 sequence" in pacer(EXPORT)
    assert_same_matrices(FIGURES | {"IndividualStates": STATES})


def test_a_users_excerpt_and_a_zip_of_an_export_are_read(pacer, shared):
    excerpt = shared / "data/formats/vitbat/excerpt_IndividualStates.txt"
    pacer("import vitbat -o tasks.json --size 1280x720 --fps 30", excerpt)
    pacer(EXPORT)
    with zipfile.ZipFile("all.zip", "w") as archive:
        for file in Path("out").iterdir():
            archive.write(file)
    pacer("import vitbat all.zip -o tasks.json --size 1280x720 --fps 30")
    pacer("export vitbat tasks.json -o again")
    assert_same_matrices({"IndividualStates": np.loadtxt(excerpt, skiprows=1)}, "again/excerpt")


def test_points_are_small_boxes_in_the_editor_and_points_again_after(pacer):
    points = {"IndividualStates": [(1, 1, 101, 51), (2, 1, 111, 51)], "GroupStates": [(2, 4, 1, 111, 51)]}
    write_matrices(points)
    pacer(IMPORT)
    (box,) = boxes_of(load()[0])
    first = box["value"]["sequence"][0]
    assert (box["value"]["labels"], first["x"] + first["width"] / 2, first["width"]) == (["Point"], 10, 0.8)
    pacer(EXPORT)
    assert_same_matrices(points)
    assert Path("out/clip_GroupStates.txt").read_text().startswith("k\tID_g\tID_i\tx\ty\n")


def test_names_and_shapes_come_back_and_stay_text(pacer):
    write_matrices(
        {"IndividualStates": STATES[:2], "IndividualBehavior": [(1, 1, 2, 7)], "GroupBehavior": [(1, 1, 1, 7)]}
    )
    names = 'kind,number,name\nindividual,7,"\'=1+1, slowly"\ngroup,7,Läuft\nclass,1,Ant\nshape,2,ellipse\n'
    Path("clip_Labels.csv").write_text(names)
    assert "labels =1+1, slowly, Läuft" in pacer(IMPORT)
    assert {"choices": ["Ellipse"]} in [result["value"] for result in load()[0]["annotations"][0]["result"]]
    pacer(EXPORT)
    assert Path("out/clip_Labels.csv").read_text() == names


def test_mot_goes_to_vitbat_and_back_without_a_server(pacer, shared):
    truth = shared / "data/mot/TUD-Campus/gt/gt.txt"
    pacer("import mot -o tasks.json", truth)
    pacer(EXPORT)
    pacer("import vitbat out -o tasks.json --size 640x480 --fps 25")
    pacer("export mot tasks.json -o back")
    assert_same_rows(rows("back/TUD-Campus/gt/gt.txt"), rows(truth), columns=7)


def people():
    return still("a", 1, 4, who="P1"), still("b", 1, 4, x=30, who="p2"), still("c", 3, 4, x=50, who="red shirt")


def test_members_join_and_leave_and_are_in_several_groups(pacer):
    stays = (
        span("1", "Member", 1, 2, "P1 P2 G1"),
        span("2", "Member", 4, 9, "g1, 1"),
        span("3", "member", 2, 3, "P1 G2"),
    )
    save(task(*people(), *stays, span("4", "Member", 1, 3, "red shirt, family"), span("5", "Queue", 2, 3, "Family")))
    assert "the group family is 3" in pacer(SIZED)
    members = [(1, 1, 1), (1, 1, 2), (2, 1, 1), (2, 1, 2), (2, 2, 1), (3, 2, 1), (3, 3, 3), (4, 1, 1)]
    assert [tuple(row[:3]) for row in matrix("GroupStates")] == members
    assert matrix("GroupBehavior") == [[2, 3, 3, 1]]


def test_a_span_names_its_targets_by_text_relation_or_nesting(pacer):
    spans = span("s", "Talks", 1, 2, "P1 P2"), span("t", "Sits", 3, 4), span("u", "Sits", 1, 1, parentID="d")
    save(task(*people(), still("d"), *spans, [{"type": "relation", "from_id": "t", "to_id": "a"}]))
    assert "names" not in pacer(SIZED)
    assert matrix("IndividualBehavior") == [[1, 2, 1, 2], [3, 4, 1, 1], [1, 2, 2, 2], [1, 1, 3, 1]]


@pytest.mark.parametrize(
    ("label", "who", "fault"),
    [
        ("Sits", None, "Sits on frames 7 to 9 names nobody"),
        ("Occluded", None, "Occluded on frames 7 to 9 names nobody"),
        ("Sits", "P9", "Sits on frames 7 to 9 names P9, an unknown target"),
        ("Sits", "G3", "Sits on frames 7 to 9 names G3, a group without members"),
        ("Member", "P1 P2", "Member on frames 7 to 9 names P1 p2, and needs targets and a group"),
        ("Member", "P9 G1", "Member of G1 on frames 7 to 9 names P9, an unknown target"),
        ("Member", "P1 G1", "Member of G1 on frames 7 to 9 names P1, who is not in view then"),
    ],
)
def test_a_span_that_names_nobody_known_is_reported_with_task_and_frames(pacer, label, who, fault):
    save(task(*people(), span("s", label, 7, 9, who), id=41))
    assert f"task 41 (clip): {fault}" in pacer(SIZED)
    assert matrix("IndividualBehavior") == matrix("GroupBehavior") == matrix("GroupStates") == []


@pytest.mark.parametrize("name", ["vitbat", "mot", "label-studio", "presence"])
def test_check_marks_reach_no_export(pacer, name):
    save(task(still("a", who="P1"), span("check-a", "Check", 1, 1, "P1", parentID="a")))
    assert "note" not in pacer(f"export {name} tasks.json -o out --size 100x100")
    assert not any("Check" in file.read_text() for file in Path("out").rglob("*.*"))


def test_a_check_span_that_a_person_drew_is_not_dropped_in_silence(pacer):
    save(task(still("a", who="P1"), span("drawn", "Check", 1, 3, "P1")))
    assert "spans labelled Check count as marks" in pacer(SIZED)
    assert matrix("IndividualBehavior") == []


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeffDemo\r\n\r\nk;ID_i;x;y;width;height\r\n1;2;3,5;4;5;6\r\n;;;;;\r\n",
        "k   ID_i   x  y  width  height\n   1.0000e+00   2   3.5   4   5   6\n",
        '"ID_I","K","X","Y","Width","Height"\n"2","1","3.5","4","5","6"',
    ],
)
def test_states_as_people_save_them(pacer, saved):
    Path("clip individual states.CSV").write_text(saved)
    pacer(IMPORT)
    pacer(EXPORT)
    assert matrix("IndividualStates") == [[1, 2, 3.5, 4, 5, 6]]


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("IndividualStates.txt", "1 1 5 5 5", "line 1: it has 5 columns, and IndividualStates has 4 or 6"),
        ("IndividualStates.txt", "1 1 5 5\n\n0 1 5 5", "line 3: frame 0 is not a whole number from 1"),
        ("IndividualStates.txt", "1 1 5 5\n1 1 6 6", "line 2: id 1 is on frame 1 twice"),
        ("IndividualBehavior.txt", "9 3 1 1", "line 1: it ends on frame 3, before it starts"),
        ("IndividualBehavior.txt", "1 3 1 Walking", "line 1: 'Walking' is not a plain number"),
        ("GroupBehavior.txt", "1,2,1,1\n#REF!,3,1,1", "line 2: '#REF!' is not a plain number"),
        ("GroupBehavior.txt", "1 3e9 1 1", "line 1: frame 3000000000 is past the limit"),
        ("GroupStates.txt", "1 1 1 5 5\n1 1 1 5 5", "line 2: id 1 is in group 1 on frame 1 twice"),
        ("Labels.csv", "kind,number,name\nindividual,1,Check", "line 2: Check has a meaning of its own"),
        ("Labels.csv", "group;1;A\ngroup;1;B", "line 2: group 1 has two names"),
    ],
)
def test_a_bad_file_is_named_with_line_and_cause(pacer, file, text, message):
    write_matrices({"IndividualStates": []})
    Path(f"clip_{file}").write_text(text)
    with pytest.raises(PacerError, match=f"clip_{file}: {message}"):
        pacer(IMPORT)
    assert not Path("tasks.json").exists()


def test_the_ready_config_takes_a_teams_own_classes_and_behaviours():
    roles = read_roles(choose_config(None, ["Ant"], [], ["Feeds", '<Fights> & "runs"']))
    assert [label.value for label in roles.labels] == ["Ant", "Point", "Ignore"]
    spans = ["Feeds", '<Fights> & "runs"', "Member", "Occluded", "Excluded", "Check"]
    assert [label.value for label in roles.span_labels] == spans
    assert (roles.command, roles.shapes) == ("cmd", ("Rectangle", "Ellipse", "Point"))
    with pytest.raises(PacerError, match="member has a meaning of its own"):
        choose_config(None, [], [], ["member"])
