"""What goes wrong with other tools' frames, clocks and exports."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.clips import numbered_clip, read_number
from tests.formats.samples import boxes_of, key, load, region, rows, save, seqinfo, still, task, trackeval_hota, work
from tracks.errors import PacerError

EXPORT = "export mot tasks.json -o out --size 100x100"
IMPORT = "import mot clip.txt -o tasks.json --size 640x480 --fps 30"


def test_editor_and_decoder_count_different_frames(pacer):
    """The box's x in pixels is the number of the picture that each editor frame shows."""
    numbered_clip("clip.mp4", 60, (100, 100), fps=30)
    shown = [int((frame / 25 + 0.002) * 30) for frame in range(50)]
    save(task(region("a", *(key(frame, x) for frame, x in enumerate(shown, 1)), rate=25, frames=50)))
    pacer("export mot tasks.json -o out --video clip.mp4 --frames")
    assert seqinfo()["seqLength"] == "60"
    assert rows()[:, 0].tolist() == list(range(1, 61))
    pictures = [read_number(np.asarray(Image.open(file))) for file in sorted(Path("out/clip/img1").iterdir())]
    assert pictures == list(range(60))
    np.testing.assert_allclose(rows()[:59, 2] - 1, pictures[:59], atol=0.01)


def test_without_the_video_frames_are_the_editors(pacer):
    save(task(region("a", key(1))))
    pacer(EXPORT)
    assert (len(rows()), seqinfo()["seqLength"], seqinfo()["frameRate"]) == (50, "50", "25")


def test_each_task_has_its_own_rate(pacer):
    save(task(still("a", rate=10), video="slow.mp4"), task(still("a", rate=29.97, frames=1000), video="ntsc.mp4"))
    pacer(EXPORT)
    assert [seqinfo(f"out/{name}")["frameRate"] for name in ("slow", "ntsc")] == ["10", "29.97"]


def test_a_rate_below_one_is_seconds_a_frame(pacer):
    numbered_clip("clip.mp4", 20, fps=20)
    untimed = {"type": "videorectangle", "value": {"sequence": [key(6, enabled=False)]}}
    save({"data": {"video": "clip.mp4", "fps": 0.1}, "annotations": [work([untimed])]})
    pacer("export mot tasks.json -o out --video clip.mp4")
    assert rows()[:, 0].tolist() == [11, 12]


def test_a_variable_rate_is_mapped_by_time(pacer):
    numbered_clip("clip.mp4", 5, (100, 100), times_ms=[0, 33, 67, 200, 233])
    regions = still("a", 3, 6, rate=30, frames=8), still("b", 7, 8, rate=30, frames=8)
    save(task(*regions))
    pacer("export mot tasks.json -o out --video clip.mp4")
    assert rows()[:, :2].tolist() == [[3, 1], [4, 2], [5, 2]]


@pytest.mark.parametrize("options", [{"rotation": 90}, {"pixel_aspect": 2}])
def test_boxes_are_in_the_displayed_picture(pacer, options):
    numbered_clip("clip.mp4", 50, (200, 100), fps=25, **options)
    width, height = (100, 200) if "rotation" in options else (400, 100)
    save(task(still("a")))
    pacer("export mot tasks.json -o out --video clip.mp4 --frames --fps 1")
    assert rows()[0, 2:6].tolist() == [width * 0.1 + 1, height * 0.2 + 1, width * 0.1, height * 0.3]
    assert Image.open("out/clip/img1/000001.jpg").size == (width, height)


def test_frames_between_keyframes_are_exported(pacer):
    save(task(region("a", key(1, 10), key(5, 50, enabled=False))))
    pacer(EXPORT)
    assert (rows()[:, 2] - 1).tolist() == [10, 20, 30, 40, 50]


def test_each_track_has_its_own_region_and_label(pacer):
    person = [f"{frame},1,5,5,20,40,1,1,1" for frame in range(1, 11)]
    car = [f"{frame},2,50,5,80,40,1,3,1" for frame in range(20, 31)]
    Path("clip.txt").write_text("\n".join(person + car))
    pacer(IMPORT)
    regions = boxes_of(load()[0])
    assert [each["value"]["labels"] for each in regions] == [["Person"], ["Car"]]
    assert [[each["frame"] for each in one["value"]["sequence"]] for one in regions] == [[1, 10], [20, 30]]
    assert regions[0]["id"] != regions[1]["id"]


def test_straight_motion_has_two_keyframes_also_after_mot_and_back(pacer):
    save(task(region("a", key(1, 3.3), key(300, 77.7, enabled=False), frames=300)))
    pacer("export mot tasks.json -o out --size 1920x1080")
    assert len(rows()) == 300
    Path("tasks.json").unlink()
    pacer("import mot out -o tasks.json")
    assert [each["frame"] for each in boxes_of(load()[0])[0]["value"]["sequence"]] == [1, 300]


@pytest.mark.parametrize(("one", "other"), [("P7", "P7"), ("P7", " p07"), ("7", "P7")])
def test_pieces_with_one_who_have_one_id(pacer, one, other):
    save(task(still("a", 1, 10, who=one), still("b", 15, 30, who=other)))
    pacer(EXPORT)
    assert rows()[:, :2].tolist() == [[frame, 7] for frame in (*range(1, 11), *range(15, 31))]


def test_overlapping_pieces_are_a_conflict(pacer):
    save(task(still("first", 1, 10, who="P7"), still("second", 9, 30, who="P7")))
    with pytest.raises(PacerError, match="clip: regions first and second are both P7 on frame 9;"):
        pacer(EXPORT)


def test_absent_frames_are_not_exported(pacer):
    save(task(region("a", key(1), key(3, enabled=False), key(8), key(10, enabled=False))))
    pacer(EXPORT)
    assert rows()[:, :2].tolist() == [[frame, 1] for frame in (1, 2, 3, 8, 9, 10)]


def test_trackeval_accepts_the_export(pacer):
    save(task(still("a", 1, 10, score=0.75), still("b", 5, 9, x=40, label=None)))
    pacer(EXPORT)
    pacer("export mot tasks.json -o results --size 100x100 --results")
    assert Path("out/clip/gt/gt.txt").read_text().splitlines()[0] == "1,1,11,21,10,30,1,1,1"
    assert Path("results/clip.txt").read_text().splitlines()[0] == "1,1,11,21,10,30,0.75,-1,-1,-1"
    assert Path("out/seqmap.txt").read_text() == "name\nclip\n"
    assert trackeval_hota("out", "results") == {"clip": 1}


def test_a_frame_past_the_end_names_file_and_line(pacer):
    numbered_clip("clip.mp4", 5)
    Path("clip.txt").write_text("5,1,1,1,9,9\n\n6,1,1,1,9,9\n")
    with pytest.raises(PacerError, match=r"clip\.txt: line 3: frame 6 is past the last, 5"):
        pacer("import mot clip.txt -o tasks.json --video clip.mp4")


def test_one_id_twice_in_a_frame_names_file_and_line(pacer):
    Path("clip.txt").write_text("1,4,1,1,9,9\n2,4,1,1,9,9\n1,4,2,2,9,9\n")
    with pytest.raises(PacerError, match=r"clip\.txt: line 3: id 4 is on frame 1 twice; see also line 1"):
        pacer(IMPORT)


def test_a_behaviour_changes_along_a_track_also_after_a_round_trip(pacer):
    def span(name, first, last):
        place, shared = {"ranges": [{"start": first, "end": last}]}, {"id": name, "to_name": "video"}
        return [
            shared | {"from_name": "span", "type": "timelinelabels", "value": place | {"timelinelabels": [name]}},
            shared | {"from_name": "who", "type": "textarea", "value": place | {"text": ["P1"]}},
        ]

    spans = span("Sits", 1, 90), span("Stands", 91, 150)
    save(task(still("a", 1, 150, who="P1", frames=150), *spans))
    pacer("export label-studio tasks.json -o out --size 100x100")
    Path("out/tasks.json").replace("tasks.json")
    (back,) = load()
    assert len(boxes_of(back)) == 1
    written = [result["value"] for result in back["annotations"][0]["result"] if "ranges" in result["value"]]
    assert written == [result["value"] for results in spans for result in results]
