"""Tables that look like MOT's or OTB's, but whose columns or rows mean something else."""

import re
from pathlib import Path

import pytest

from importers.sources import Hints
from tests.clips import numbered_clip
from tests.formats.samples import boxes_of, load, rows
from tracks.errors import PacerError

CORNERS = "".join(f"{n} 1 {200 + n} 150 {220 + n} 180 0.8 -1 -1 -1\n" for n in (1, 2, 3))
AS_SIZES = [[n, 1, 201 + n, 151, 20, 30] for n in (1, 2, 3)]
OTB_WITH_GAP = "10,10,20,20\n12,10,20,20\n\n\n18,10,20,20\n20,10,20,20\n"


@pytest.fixture
def imported(pacer):
    """Gives the MOT rows that a file comes to."""

    def run(text, options="--size 320x240 --fps 30", *, kind="mot", name="clip.txt"):
        Path(name).write_text(text)
        pacer(f"import {kind} {name} -o tasks.json {options}")
        pacer("export mot tasks.json -o out")
        return rows(next(Path("out").rglob("gt.txt")))

    return run


def labels():
    return [region["value"]["labels"][0] for region in boxes_of(load()[0])]


def detected(*classes):
    return "".join(f"1,{n},81,30,30,40,0.9,{kind},-1,-1\n" for n, kind in enumerate(classes, 1))


def proposed_header(error):
    return re.search(r"the line (\S+) above", str(error.value))[1] + "\n"


def test_corners_that_move_together_and_leave_the_picture_are_read_as_corners(imported):
    assert imported(CORNERS)[:, :6].tolist() == AS_SIZES


def test_with_one_sign_of_corners_the_proposed_header_settles_it(imported):
    large = "--size 1920x1080 --fps 30"
    with pytest.raises(PacerError, match="may be the right and bottom corner") as error:
        imported(CORNERS, large)
    assert imported(proposed_header(error) + CORNERS, large)[:, :6].tolist() == AS_SIZES
    assert imported(str(error.value).split()[-1] + "\n" + CORNERS, large)[0, 2:6].tolist() == [201, 150, 221, 180]


def test_a_large_target_near_the_origin_is_not_taken_for_corners(imported):
    text = "".join(f"{n},1,{10 * n},5,{200 + n},180\n" for n in range(1, 6))
    assert imported(text)[-1, 2:6].tolist() == [50, 5, 205, 180]


@pytest.mark.parametrize(
    ("kind", "row"), [("otb", "{1},150,{2},180\n"), ("visdrone", "{0},1,{1},150,{2},180,1,4,0,0\n")]
)
def test_other_formats_refuse_corners(imported, kind, row):
    with pytest.raises(PacerError, match="right and bottom corner"):
        imported("".join(row.format(n, 200 + n, 220 + n) for n in (1, 2, 3)), kind=kind)


@pytest.mark.parametrize(
    "text",
    [
        "x_min,y_min,x_max,y_max,class_id,confidence,tracker_id,class_name,frame_index\n10,20,50,90,2,0.9,7,car,2",
        "frame;track_id;label;x1;y1;x2;y2\n3;7;car;10;20;50;90",
        'frame,id,class,x1,y1,x2,y2,remark\n3,7,car,10,20,50,90,"checked, twice"',
        ",frame,id,class,cx,cy,w,h\n0,3,7,car,30,55,40,70",
    ],
)
def test_a_header_names_corners_centres_and_labels(imported, text):
    assert imported(text, name="clip.csv").tolist() == [[3, 7, 11, 21, 40, 70, 1, 3, 1]]


@pytest.mark.parametrize("classes", [(0, 2, 7, 8), (2, 7)])
def test_a_detectors_classes_are_not_taken_for_mots(imported, pacer, classes):
    with pytest.raises(PacerError, match="nothing tells what its classes") as error:
        imported(detected(*classes))
    assert "HOTA" in pacer("evaluate clip.txt clip.txt")
    table = imported(proposed_header(error) + detected(*classes))
    assert labels() == [{0: "Person", 2: "Car", 7: "Truck", 8: "Boat"}[kind] for kind in classes]
    assert table[classes.index(2), 7] == 3


@pytest.mark.parametrize(
    ("file", "classes", "expected"),
    [
        ("classes.txt", (1, 2), ["Bee", "Fly"]),
        ("labels.txt", (1, 2), ["Ant", "Bee"]),
        ("labels.txt", (0, 2), ["Ant", "Fly"]),
        ("other.txt", (0, 0), ["Person", "Person"]),
    ],
)
def test_a_list_beside_the_file_names_its_classes(imported, file, classes, expected):
    Path(file).write_text("Ant\nBee\nFly\n")
    imported(detected(*classes))
    assert labels() == expected


@pytest.mark.parametrize(("name", "category", "label"), [("M1_gt_whole.txt", 1, "Car"), ("renamed.txt", 3, "Bus")])
def test_uavdt_has_occlusion_and_category_where_mot_has_class_and_visibility(imported, name, category, label):
    table = imported(f"1,1,50,30,40,20,1,1,{category}\n2,1,52,30,40,20,1,4,{category}\n", name=name)
    assert (labels(), table[:, 6].tolist(), table[:, 8].tolist()) == ([label], [1, 1], [1, 0.85])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,1,50,30,40,20,1,4,0,1", "read it as visdrone"),
        ("1;1;50;30;40;20\n1;2;1.150;30;40;20", "line 2: a point may group thousands"),
        ("frame,id,x,y,w,h,visibility\n1,1,50,30,40,20,80", "line 2: the visibility 80 is no share"),
        ("1,1,.5,.5,.1,.2\n2,1,.5,.5,.1,.2", "shares of the picture"),
    ],
)
def test_another_formats_columns_are_refused(imported, text, message):
    with pytest.raises(PacerError, match=message):
        imported(text)


@pytest.mark.parametrize(("kind", "rest"), [("mot", "0.9,-1,-1,-1"), ("visdrone", "1,4,0,0")])
def test_frames_may_count_from_zero(imported, kind, rest):
    text = f"0,1,50,30,40,60,{rest}\n1,1,52,30,40,60,{rest}\n"
    numbered_clip("clip.mp4", 2)
    assert imported(text, "--video clip.mp4", kind=kind)[:, 0].tolist() == [1, 2]
    with pytest.raises(PacerError, match="line 3: frame 2 is past the last, 1, as its frames count from 0"):
        imported(text + f"2,1,54,30,40,60,{rest}", "--video clip.mp4", kind=kind)


def test_the_results_in_one_folder_count_frames_alike(pacer):
    Path("run").mkdir()
    Path("run/a.txt").write_text("0,1,50,30,40,60")
    Path("run/b.txt").write_text("4,1,50,30,40,60")
    pacer("import mot run -o tasks.json --size 320x240 --fps 30")
    assert [boxes_of(task)[0]["value"]["sequence"][0]["frame"] for task in load()] == [1, 5]


@pytest.mark.parametrize(
    ("text", "length", "frames"),
    [
        (OTB_WITH_GAP, 6, [1, 2, 5, 6]),
        (OTB_WITH_GAP, 4, [1, 2, 3, 4]),
        (",,,\n" + OTB_WITH_GAP + "\n", 8, [2, 3, 6, 7]),
        ("10,10,20,20\n\n" * 3, 9, [1, 2, 3]),
    ],
)
def test_the_videos_length_tells_whether_empty_rows_are_frames(imported, text, length, frames):
    numbered_clip("clip.mp4", length)
    assert imported(text, "--video clip.mp4", kind="otb")[:, 0].tolist() == frames


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OTB_WITH_GAP, "line 3: an empty row may stand for a frame"),
        ("10,10,20,20\nNaN,10,20,20", "line 2: nan in column 1"),
        ("NaN,NaN,20,20\n10,10,20,20", "line 1: nan in column 1"),
    ],
)
def test_a_single_target_row_of_unknown_meaning_is_refused(imported, text, message):
    with pytest.raises(PacerError, match=message):
        imported(text, kind="otb")


def test_a_video_is_matched_to_the_name_of_its_upload():
    video = Path("a (1).mp4")
    assert Hints(videos=(video,)).video_files(["b", "a_1"]) == [None, video]
