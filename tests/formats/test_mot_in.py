"""MOT files as people save them, and bad ones."""

import zipfile
from pathlib import Path

import pytest

from importers import files
from tests.clips import numbered_clip
from tests.formats.samples import boxes_of, load, rows
from tracks.errors import PacerError

IMPORT = "import mot -o tasks.json --size 640x480 --fps 30"
CLEAN = "1,0,-4.5,1,20,40,1,1,0.5\n2,0,6,3,20,40,0,1,1\n1,7,50,60,80,40,1,3,1\n"
HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf,class,visibility\n"
SEQINFO = "[Sequence]\nname = walk  # take 2\rFramerate: 10,0\r\nseqLength=5\nimWidth=384\nimHeight=192\n"


def swap_first_columns(text):
    return "".join("{1},{0},{2}\n".format(*line.split(",", 2)) for line in text.splitlines())


def write(files_by_path):
    for path, text in files_by_path.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(text.encode())


def test_pixels_and_frames_count_from_one(pacer):
    write({"clip.txt": "1,1,1,1,640,480"})
    pacer(IMPORT, "clip.txt")
    (keyframe,) = boxes_of(load()[0])[0]["value"]["sequence"]
    assert [keyframe[name] for name in ("frame", "x", "y", "width", "height", "enabled")] == [1, 0, 0, 100, 100, False]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",,\n,,,,\n\n"),
        "Ground truth, camera 2\n# 2024\n\n" + HEADER.upper() + CLEAN,
        "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()),
        "".join(",".join(f"{float(cell):e}" for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()),
        swap_first_columns(HEADER + CLEAN),
        "," + HEADER + "".join(f"{index},{line}\n" for index, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(pacer, text):
    write({"clean/clip.txt": CLEAN, "saved/clip.txt": text})
    pacer(IMPORT, "clean/clip.txt")
    expected = load()
    pacer(IMPORT, "saved/clip.txt")
    assert load() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "3,0,x,1,2,3,1,1,1", "line 4: 'x' is not a plain number"),
        ("one,0,5,1,2,3,1,1,1\n" + CLEAN, "line 1: 'one' is not"),
        (CLEAN + "3,0,5,1,2", "line 4: it has 5 columns, and line 1 has 9"),
        ("1,2,3,4,5", "line 1: it has 5 columns, and MOT has 6 to 10"),
        (CLEAN + "3,0,nan,1,2,3,1,1,1", "line 4: nan in column 3"),
        ("1;1;1,055.5;1;2;3", "line 1: '1,055.5' is not"),
        ("-1,1,1,1,2,3", "line 1: frame -1 is not a whole number from 1"),
        ("1,1.5,1,1,2,3", "line 1: id 1.5 is neither"),
        ("1,1,1,1,-2,3", "line 1: the width -2 is negative"),
        ("999999999,1,1,1,2,3", "line 1: frame 999999999 is past the limit"),
        ('1,1,"1,055.5",1,2,3', "line 1: '1,055.5' is not"),
        ("frame,x1,y1,x2,y2,conf\n1,5,5,9,9,1", "its header has no column id"),
        ("<html>Not found</html>", "it has no rows of numbers"),
    ],
)
def test_a_bad_file_is_named_with_line_and_cause_and_loses_nothing(pacer, text, message):
    write({"clip.txt": text, "tasks.json": "earlier work"})
    with pytest.raises(PacerError, match=f"clip.txt: {message}"):
        pacer(IMPORT, "clip.txt")
    assert Path("tasks.json").read_text() == "earlier work"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("mot clip.txt -o tasks.json", "give --video FILE, or --size WxH and --fps N"),
        ("mot clip.txt -o tasks.json --size 0x9 --fps 1", "0x9 is not possible"),
        ("mot clip.txt -o tasks.json --size big --fps 1", "--size must be like"),
        ("mot clip.txt -o tasks.json --size 9x9 --fps 0", "--fps must be a number above 0"),
        ("mot clip.txt -o clip.txt --size 9x9 --fps 1", "clip.txt is an input"),
        ("mot clip.txt", "either -o FILE or --project ID"),
        ("mot missing.txt -o tasks.json", "missing.txt does not exist"),
        ("coco clip.txt -o tasks.json", "choose from mot, vitbat, visdrone"),
    ],
)
def test_a_wrong_command_says_what_to_give(pacer, options, message):
    write({"clip.txt": CLEAN})
    with pytest.raises(PacerError, match=message):
        pacer(f"import {options}")


def test_world_coordinates_in_a_header_are_not_taken_for_the_box(pacer):
    write({"clip.txt": "x,y,z,frame,id,bb_left,bb_top,bb_width,bb_height\n7,8,9,1,2,30,40,50,60"})
    assert "the columns x, y, z are left out" in pacer(IMPORT, "clip.txt")
    pacer("export mot tasks.json -o out")
    assert rows().tolist() == [[1, 2, 30, 40, 50, 60, 1, 1, 1]]


def test_a_folder_gives_a_task_for_each_sequence_and_names_differ(pacer):
    write(
        {f"set/{part}/{file}": text for part in "ab" for file, text in [("gt/gt.txt", CLEAN), ("seqinfo.ini", SEQINFO)]}
    )
    pacer("import mot set -o tasks.json")
    pacer("export mot tasks.json -o out")
    assert Path("out/seqmap.txt").read_text().split() == ["name", "walk", "walk-2"]


def test_a_video_under_the_local_files_root_gets_its_address(pacer, monkeypatch, tmp_path):
    write({"a b/gt.txt": CLEAN})
    numbered_clip("a b/c.mp4", 5, fps=29.97)
    monkeypatch.setenv("LOCAL_FILES_DOCUMENT_ROOT", str(tmp_path))
    pacer("import mot -o tasks.json", "a b/gt.txt", "--video", "a b/c.mp4")
    assert load()[0]["data"] == {"video": "/data/local-files/?d=a%20b/c.mp4", "fps": pytest.approx(29.97, abs=1e-3)}
    pacer("export mot tasks.json -o out --frames")
    assert len(list(Path("out/c/img1").iterdir())) == 5


def test_boxes_follow_a_resized_video_and_another_shape_is_refused(pacer):
    write({"walk/gt/gt.txt": "1,1,21,41,60,80", "walk/seqinfo.ini": SEQINFO})
    numbered_clip("clip.mp4", 5, (192, 96))
    assert "scaled" in pacer("import mot walk -o tasks.json --video clip.mp4")
    pacer("export mot tasks.json -o out")
    assert rows()[0, 2:6].tolist() == [11, 21, 30, 40]
    numbered_clip("square.mp4", 5, (96, 96))
    with pytest.raises(PacerError, match="384x192, and the video has 96x96"):
        pacer("import mot walk -o tasks.json --video square.mp4")


def test_names_in_a_zip_lead_nowhere(pacer, tmp_path):
    with zipfile.ZipFile("set.zip", "w") as archive:
        archive.writestr("/a/gt/gt.txt", CLEAN)
        archive.writestr("/a/seqinfo.ini", SEQINFO.replace("walk", "../../escaped"))
        archive.writestr("__MACOSX/a/gt/gt.txt", "\0")
    pacer("import mot set.zip -o tasks.json")
    pacer("export mot tasks.json -o deep/out")
    assert [file.relative_to(tmp_path).as_posix() for file in tmp_path.rglob("gt.txt")] == [
        "deep/out/_.._escaped/gt/gt.txt"
    ]


def test_a_zip_past_the_limit_or_broken_is_refused(pacer, monkeypatch):
    with zipfile.ZipFile("set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("gt/gt.txt", "\n" * 2_000_000)
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1 << 20)
    with pytest.raises(PacerError, match="unpacks to more than the limit of 1 MB"):
        pacer(IMPORT, "set.zip")
    Path("set.zip").write_bytes(Path("set.zip").read_bytes()[:100])
    with pytest.raises(PacerError, match="cannot be read as a zip"):
        pacer(IMPORT, "set.zip")
