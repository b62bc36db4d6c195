"""VisDrone, OTB, VOT, YOLO, crops and presence, and what becomes of occluded, ignored and excluded boxes."""

import csv
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from tests.clips import numbered_clip, read_number
from tests.formats.samples import key, region, rows, save, span, still, task
from tracks.errors import PacerError


def marked(video="clip.mp4", label="Person"):
    """One target on frames 1 to 5 and an ignored region; frame 2 is occluded and frame 4 excluded."""
    ignored = still("i", 1, 5, x=60, label="Ignore", frames=5)
    spans = span("o", "Occluded", 2, 2, "P1"), span("e", "Excluded", 4, 4)
    return task(still("a", 1, 5, who="P1", label=label, frames=5), ignored, *spans, video=video)


def identified(region_id, identity, *ends, **options):
    text = {"id": region_id, "from_name": "identity", "type": "textarea", "value": {"text": [identity]}}
    return [*still(region_id, *ends, **options), text]


def test_occluded_ignore_and_excluded_reach_mots_visibility_class_and_flag(pacer):
    save(marked())
    pacer("export mot tasks.json -o out --size 100x100")
    table = rows()
    assert table[table[:, 1] == 1, 6:].tolist() == [[1, 1, 1], [1, 1, 0], [1, 1, 1], [0, 1, 1], [1, 1, 1]]
    assert table[table[:, 1] == 2, 6:8].tolist() == [[0, 8]] * 5
    pacer("export mot tasks.json -o out --size 100x100 --results")
    assert rows("out/clip.txt")[:, :2].tolist() == [[1, 1], [2, 1], [3, 1], [5, 1]]


def test_they_reach_visdrones_score_category_and_occlusion(pacer):
    save(marked(label="motorbike"))
    pacer("export visdrone tasks.json -o out --size 100x100")
    lines = Path("out/annotations/clip.txt").read_text().splitlines()
    assert lines[:4] == [
        f"{frame},1,10,20,10,30,{rest}"
        for frame, rest in enumerate(("1,10,0,0", "1,10,0,2", "1,10,0,0", "0,10,0,0"), 1)
    ]
    assert lines[5] == "1,2,60,20,10,30,0,0,0,0"


def test_single_target_files_have_a_line_a_frame_and_a_file_a_target(pacer):
    save(
        task(
            region("a", key(2, enabled=False), who="P3", frames=3), region("b", key(1, rotation=90), who="P4", frames=3)
        )
    )
    pacer("export otb tasks.json -o otb --size 100x100")
    assert Path("otb/clip/groundtruth_rect.3.txt").read_text() == "0,0,0,0\n11,21,10,30\n0,0,0,0\n"
    pacer("export vot tasks.json -o vot --size 100x100")
    assert Path("vot/clip/groundtruth_3.txt").read_text().split()[:2] == [
        ",".join(["nan"] * 8),
        "10,20,20,20,20,50,10,50",
    ]
    assert Path("vot/clip/groundtruth_4.txt").read_text().split()[0] == "10,20,10,30,-20,30,-20,20"


@pytest.mark.parametrize(
    "text",
    [
        "1\n5,6,7,8\n2\n0\n5,6,7,8",
        "NaN\tNaN\tNaN\tNaN\r\n5\t6\t7\t8\r\n0\t0\t0\t0\r\n\r\nnan\tnan\tnan\tnan\r\n5\t6\t7\t8",
    ],
)
def test_a_frame_without_a_box_keeps_its_place(pacer, text):
    Path("clip.txt").write_text(text)
    pacer("import vot clip.txt -o tasks.json --size 100x100 --fps 25")
    pacer("export mot tasks.json -o out")
    assert rows()[:, :6].tolist() == [[2, 1, 6, 7, 7, 8], [5, 1, 6, 7, 7, 8]]


def test_real_single_target_truth_comes_back_with_its_video(pacer, shared):
    pacer("import otb -o tasks.json", shared / "data/sot/Deer")
    pacer("export otb tasks.json -o out")
    written, original = (
        np.loadtxt(file, delimiter=",")
        for file in ("out/Deer/groundtruth_rect.txt", shared / "data/sot/Deer/groundtruth.txt")
    )
    np.testing.assert_allclose(written, original, rtol=0, atol=0.5)


def test_a_yolo_set_is_split_by_video_and_leaves_out_excluded_frames(pacer):
    for name in "ab":
        numbered_clip(f"{name}.mp4", 5, fps=25)
    label = 'no: "#1"\n\\ \U0001f41c'
    save(marked("a.mp4"), marked("b.mp4", label))
    pacer("export yolo tasks.json -o out")
    described = yaml.safe_load(Path("out/data.yaml").read_text())
    assert described == {"train": "images/train", "val": "images/val", "names": {0: "Person", 1: label}}
    parts = sorted(sorted(file.stem for file in part.iterdir()) for part in Path("out/images").iterdir())
    assert parts == [[f"{name}_00000{frame}" for frame in (1, 2, 3, 5)] for name in "ab"]
    assert next(Path("out/labels").rglob("b_000005.txt")).read_text() == "1 0.150000 0.350000 0.100000 0.300000\n"
    picture = np.asarray(Image.open(next(Path("out/images").rglob("a_000005.jpg"))))
    assert (read_number(picture), picture[35, 125].tolist(), picture[35, 160].tolist()) == (4, [114] * 3, [128] * 3)
    with pytest.raises(PacerError, match="images exists"):
        pacer("export yolo tasks.json -o out")


def test_presence_has_the_first_and_last_frame_of_each_identity(pacer):
    pieces = (
        identified("a", "=17", 2, 3, who="P1"),
        still("b", 9, 11, who="P1"),
        identified("c", "=17", 25, 26, who="P5"),
    )
    save(task(*pieces, still("d", 4, 5, who="P2"), still("i", label="Ignore")))
    pacer("export presence tasks.json -o out --size 100x100")
    assert Path("out/presence.csv").read_text().splitlines()[1:] == [
        "clip,P1 P5,'=17,Person,2,26,7,0.04,1.0",
        "clip,P2,,Person,4,5,2,0.12,0.16",
    ]


def test_crops_are_filed_by_identity_and_named_by_camera(pacer):
    for name in ("gate_cam3", "finish"):
        numbered_clip(f"{name}.mp4", 50, fps=25)
    first = task(
        identified("a", "../../Ann", 1, 30, who="P1"), span("o", "Occluded", 10, 20, "P1"), video="gate_cam3.mp4"
    )
    save(first, task(identified("a", "../../ann", 2, 4, who="P7"), still("b", who="P1"), video="finish.mp4"))
    pacer("export crops tasks.json -o out")
    files = sorted(file.relative_to("out/crops").as_posix() for file in Path().rglob("*.jpg"))
    ann = [f"_.._Ann/0001_{rest}.jpg" for rest in ("c3s1_000001", "c3s1_000026", "c4s2_000003")]
    assert files == [*ann, "finish-P1/0002_c4s2_000001.jpg"]
    assert Image.open(f"out/crops/{files[0]}").size == (20, 29)
    with Path("out/crops.csv").open() as table:
        assert next(csv.DictReader(table))["identity"] == "../../Ann"


@pytest.mark.parametrize("name", ["vitbat", "visdrone", "otb", "vot", "yolo", "crops", "presence"])
def test_a_bad_task_leaves_no_file(pacer, name):
    for video in "ab":
        numbered_clip(f"{video}.mp4", 5, fps=25)
    Path("b.mp4").write_bytes(b"" if name == "yolo" else Path("b.mp4").read_bytes())
    save(bad := task(still("a", who="P1", frames=5), still("b", who="P1", frames=5), video="b.mp4"))
    with pytest.raises(PacerError, match=r"both P1 on frame 1|cannot be read as a video"):
        pacer(f"export {name} tasks.json -o out")
    assert sorted(file.name for file in Path().iterdir()) == ["a.mp4", "b.mp4", "tasks.json"]
    written = []
    for folder, tasks in (("out", [marked("a.mp4"), bad]), ("alone", [marked("a.mp4")])):
        save(*tasks)
        assert ("it is left out" in pacer(f"export {name} tasks.json -o {folder}")) == (bad in tasks)
        written.append({file.relative_to(folder): file.read_bytes() for file in Path(folder).rglob("*.*")})
    assert written[0] == written[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("vitbat --results --fps 2", "--results and --fps cannot be used with vitbat"),
        ("mot --blur-heads", "needs --frames"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(pacer, options, message):
    with pytest.raises(PacerError, match=message):
        pacer(f"export {options} tasks.json -o out")
