"""Whose work an export takes, what it calls things, and what it leaves on disk."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from label_configs.layouts.sequences import video_name
from tests.clips import numbered_clip, read_number
from tests.formats.samples import boxes_of, key, load, region, rows, save, seqinfo, still, task, trackeval_hota, work
from tracks.errors import PacerError

EXPORT = "export mot tasks.json -o out --size 100x100"


def at(x, **other):
    return work(still("a", x=x), **other)


ANN = at(10, completed_by={"id": 1, "email": "Ann@example.com"})
BOB = at(20, completed_by=2)


@pytest.mark.parametrize(
    ("stored", "options", "x"),
    [
        ({"annotations": [ANN], "predictions": [at(30)], "drafts": [at(40)]}, "--predictions", 10),
        ({"annotations": [ANN, BOB | {"was_cancelled": True}]}, "", 10),
        ({"annotations": [ANN, BOB | {"ground_truth": True}]}, "", 20),
        ({"annotations": [ANN, BOB]}, "--annotator 2", 20),
        ({"annotations": [ANN, BOB | {"ground_truth": True}]}, "--annotator ann@example.com", 10),
        ({"annotations": [at(50, completed_by=2, updated_at="2026-02"), BOB | {"updated_at": "2026-01"}]}, "", 50),
        ({"annotations": [], "predictions": [at(30, id=10), at(40, id=9)]}, "--predictions", 30),
    ],
)
def test_whose_work_is_taken(pacer, stored, options, x):
    save(task(**stored))
    pacer(f"{EXPORT} {options}")
    assert rows()[:, 2].tolist() == [x + 1] * 2


@pytest.mark.parametrize(
    ("stored", "options", "cause"),
    [
        ({"annotations": [ANN | {"was_cancelled": True}], "predictions": [at(30)]}, "--predictions", "skipped"),
        ({"annotations": [], "predictions": [at(30)]}, "", "--predictions takes"),
        ({"annotations": [], "predictions": [12]}, "--predictions", "only the ids"),
        ({"annotations": [], "drafts": [at(30)]}, "", "draft"),
        ({"annotations": [ANN]}, "--annotator 2", "labelled by 1 = ann@example.com, not by 2"),
    ],
)
def test_a_task_that_is_left_out_is_reported(pacer, stored, options, cause):
    save(task(**stored), task(video="other.mp4", annotations=[BOB]))
    assert cause in pacer(f"{EXPORT} {options}")
    assert Path("out/seqmap.txt").read_text() == "name\nother\n"
    save(task(**stored))
    with pytest.raises(PacerError, match=cause):
        pacer(f"{EXPORT} {options}")


def test_several_annotators_need_a_choice(pacer):
    save(task(annotations=[ANN, BOB], id=8))
    with pytest.raises(PacerError, match=r"task 8 \(clip\): several people .*ann@example.com, 2.*--annotator"):
        pacer(EXPORT)


def test_json_min_rows_of_one_task_are_its_annotations_and_who_goes_by_order(pacer):
    def row(annotator, who):
        values = [still("a", x=x)[0]["value"] for x in (10, 20)]
        return {"id": 4, "video": "clip.mp4", "annotator": annotator, "annotation_id": annotator, "box": values} | who

    save(row(1, {"who": ["P9", "P3"]}), row(2, {"who": "P9"}), {"id": 5, "video": "untouched.mp4"})
    pacer(f"{EXPORT} --annotator 1")
    assert rows()[:2, 1:3].tolist() == [[3, 21], [9, 11]]
    assert "`who` is left out" in pacer(f"{EXPORT} --annotator 2")
    assert rows()[:2, 1:3].tolist() == [[1, 11], [2, 21]]


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("/data/upload/3/0a1b2c3d-my_clip.v2.mp4", "my_clip.v2"),
        ("http://host/studio/data/upload/3/0a1b2c3d-20240101-gate.mp4", "20240101-gate"),
        ("/videos/20240101-gate.mp4", "20240101-gate"),
        ("/data/local-files/?d=a%20b/c%20d.mp4", "c d"),
        ("/studio/data/local-files/?d=a%20b/c%20d.mp4", "c d"),
        ("/studio/data/upload/3/0a1b2c3d-%C3%A9t%C3%A9.mp4", "été"),
        ("https://host/storage-data/uploaded/?filepath=upload/3/0a1b2c3d-gate.mp4", "gate"),
        ("s3://b/clip (8).mp4", "clip (8)"),
        ("https://host/a%20b.mp4?signature=x/y.z", "a b"),
        ("C:\\videos\\gate #2.mp4", "gate #2"),
    ],
)
def test_a_sequence_is_named_after_its_video(address, name):
    assert video_name(address) == name


def test_videos_of_one_name_do_not_collide(pacer):
    videos = {4: "a/clip.mp4", 5: "b/Clip.webm", 6: "clip-5.mp4", 7: "https://host/%2E%2E", 8: "a,b.mp4"}
    save(*(task(still("a", x=number), video=video, id=number) for number, video in videos.items()))
    pacer(EXPORT)
    names = Path("out/seqmap.txt").read_text().split()[1:]
    assert names == ["clip", "Clip-5_", "clip-5", "video", "a_b"]
    assert [rows(f"out/{name}/gt/gt.txt")[0, 2] - 1 for name in names] == list(videos)


def test_other_names_get_free_ids_and_are_reported(pacer):
    names = ["P2", "Car 5", "G2", None, "P0"]
    save(task(*(still(f"r{x}", 1, 1, x=x, who=who) for x, who in enumerate(names))))
    assert "Car 5 is 5, G2 is 6" in pacer(EXPORT)
    assert {x - 1: number for number, x in rows()[:, 1:3].tolist()} == {0: 2, 1: 5, 2: 6, 3: 7, 4: 0}


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["pedestrian", "Woman", "car", "Bike", "Dog"], [1, 1, 3, 4, 9]),
        (["Crater", "Rock"], [1, 9]),
        (["Person", *"ABCDEFGHIJKL"], [1, 9, 10, 11, 13, 5, 4, 3, 6, 2, 7, 8, 12]),
    ],
)
def test_labels_get_classes_that_trackeval_accepts(pacer, labels, classes):
    save(task(*(still(label, x=x * 12, label=label) for x, label in enumerate(labels))))
    pacer(EXPORT)
    assert rows()[: len(labels), 7].tolist() == classes
    assert Path("out/clip/gt/labels.txt").read_text().splitlines()[classes[-1] - 1] == labels[-1]
    save(task(still("a", x=0)))
    pacer("export mot tasks.json -o results --size 100x100 --results")
    assert trackeval_hota("out", "results")["clip"] > 0.6


def test_what_a_person_changes_wins_over_what_was_imported(pacer):
    Path("clip.txt").write_text("".join(f"1,{number},{number}0,1,9,9,0,7,0.25\n" for number in (1, 2, 3)))
    pacer("import mot clip.txt -o tasks.json --size 100x100 --fps 25")
    (stored,) = load()
    results = stored["annotations"][0]["result"]
    boxes_of(stored)[0]["value"]["labels"] = ["Person"]
    results[3]["value"]["text"] = ["P8"]
    results.append(results[4] | {"id": "copy"})
    save(stored)
    pacer(EXPORT)
    expected = [[1, 10, 1, 1, 0.25], [3, 30, 0, 7, 0.25], [8, 20, 0, 7, 0.25], [9, 30, 1, 7, 1]]
    assert rows()[:, [1, 2, 6, 7, 8]].tolist() == expected


def test_a_later_format_version_is_refused(pacer):
    save(task(still("a", meta={"pacer": {"version": 2}})))
    with pytest.raises(PacerError, match="region a: it was written in Pacer's format 2"):
        pacer(EXPORT)


def test_negative_sides_and_rotations(pacer):
    flipping = region("a", key(1, 50, width=-20), key(3, 50, width=20, enabled=False))
    save(task(flipping, region("b", key(1, 50, rotation=90, height=-30, enabled=False))))
    assert "tracks with a rotation get the upright box around them (1)" in pacer(EXPORT)
    assert rows()[:, 2:6].tolist() == [[31, 21, 20, 30], [51, 21, 30, 10], [51, 21, 0, 30], [51, 21, 20, 30]]


def test_a_box_drawn_while_a_timeline_label_was_active_is_a_box(pacer):
    (box,) = still("a")
    mix = box | {"type": "timelinelabels", "value": box["value"] | {"timelinelabels": ["Walking"]}}
    save(task([mix, box], [{"type": "relation", "from_id": "a", "to_id": "a"}]))
    assert "relations that tie no span to a track are left out (1)" in pacer(EXPORT)
    assert len(rows()) == 2


def test_fps_keeps_every_sixth_frame_of_thirty(pacer):
    numbered_clip("clip.mp4", 60, (100, 100))
    save(task(region("a", key(1, 0), key(60, 59), rate=30, frames=60), still("b", 2, 3, rate=30, frames=60)))
    assert "none of the frames kept are left out (1)" in pacer(
        "export mot tasks.json -o out --video clip.mp4 --fps 5 --frames"
    )
    assert (seqinfo()["frameRate"], seqinfo()["seqLength"]) == ("5", "10")
    assert rows()[:, [0, 2]].tolist() == [[frame + 1, frame * 6 + 1] for frame in range(10)]
    assert read_number(np.asarray(Image.open("out/clip/img1/000004.jpg"))) == 18


def test_another_video_is_refused(pacer):
    numbered_clip("clip.mp4", 10)
    save(task(still("a", frames=500)))
    with pytest.raises(PacerError, match=r"labelled on a video of 20\.0 s, and this one has 0\.3 s"):
        pacer("export mot tasks.json -o out --video clip.mp4")


def test_a_failed_export_leaves_nothing_and_a_good_one_spares_other_files(pacer, tmp_path):
    good, bad = task(still("a")), task(still("a", who="P1"), still("b", who="P1"), video="bad.mp4")
    save(bad)
    with pytest.raises(PacerError, match="bad: regions"):
        pacer(EXPORT)
    assert [file.name for file in tmp_path.iterdir()] == ["tasks.json"]

    Path("out/clip").mkdir(parents=True)
    Path("out/clip/notes.txt").write_text("mine")
    Path("out/second").write_text("mine too")
    save(good, task(still("a"), video="second.mp4"))
    with pytest.raises(PacerError, match="second is in the way"):
        pacer(EXPORT)
    assert sorted(file.name for file in Path("out").rglob("*")) == ["clip", "notes.txt", "second"]
    save(good)
    pacer(EXPORT)
    assert (len(rows()), Path("out/clip/notes.txt").read_text()) == (2, "mine")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,video\n1,a.mp4", "line 1: it is not JSON"),
        ("[1, 2]", "not a list of Label Studio tasks"),
        ("[" * 100_000, "malformed"),
        (json.dumps([task(region("a", {"frame": 1}))]), r"task 1 \(clip\): region a: 'x' is missing"),
        (json.dumps([task(still("a", x=None))]), "region a: a keyframe's frame, place or size is not a usable"),
        (json.dumps([task(still("a", frames=10**10))]), "10,000,000,000 frames is not possible"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named_with_its_cause(pacer, text, message):
    Path("tasks.json").write_text(text)
    with pytest.raises(PacerError, match=message):
        pacer(EXPORT)


@pytest.mark.parametrize("command", ["track b.mp4", "import mot gt.txt --video b.mp4"])
def test_tasks_never_replace_a_file_of_another_kind(pacer, command):
    numbered_clip("b.mp4", 2)
    before = Path(numbered_clip("a.mp4", 2)).read_bytes()
    Path("gt.txt").write_text("1,1,5,5,9,9\n")
    with pytest.raises(PacerError, match=r"a\.mp4 is in the way"):
        pacer(f"{command} -o a.mp4")
    assert Path("a.mp4").read_bytes() == before


def test_a_video_that_browsers_do_not_play_is_named_and_keeps_its_boxes(pacer):
    numbered_clip("clip.ts", 5, fps=25, times_ms=[1400, 1440, 1480, 1520, 1560])
    Path("gt.txt").write_text("".join(f"{frame},1,{frame**2},5,9,9\n" for frame in range(1, 6)))
    assert "clip.ts may not play in a browser" in pacer("import mot gt.txt -o tasks.json --video clip.ts")
    pacer("export mot tasks.json -o out")
    assert rows()[:, 2].tolist() == [1, 4, 9, 16, 25]


def test_a_name_that_is_not_utf_8_is_refused(pacer):
    name = Path(numbered_clip("a.mp4", 2)).rename("caf\udce9.mp4")
    with pytest.raises(PacerError, match="not UTF-8"):
        pacer("track -o tasks.json", name)


def test_other_pictures_and_targets_never_mix_with_the_new(pacer):
    numbered_clip("clip.mp4", 50, fps=25)
    save(task(still("a", who="P1")))
    Path("out/clip/img1").mkdir(parents=True)
    for options, left in (("mot --frames --fps 5", "img1/000050.jpg"), ("otb", "groundtruth_rect.2.txt")):
        Path("out/clip", left).write_text("mine")
        with pytest.raises(PacerError, match=f"{left} would be left"):
            pacer(f"export {options} tasks.json -o out --video clip.mp4")
    assert len([file for file in Path("out").rglob("*") if file.is_file()]) == 2


@pytest.mark.parametrize(("times_ms", "skips"), [([0, 33, 67, 200, 233], True), ([0, 40, 80, 120, 160], False)])
def test_boxes_on_pictures_that_the_editor_skips_are_reported(pacer, times_ms, skips):
    numbered_clip("clip.mp4", 5, times_ms=times_ms)
    Path("gt.txt").write_text("".join(f"{frame},1,5,5,9,9\n" for frame in range(1, 6)))
    assert ("never shows" in pacer("import mot gt.txt -o tasks.json --video clip.mp4")) == skips
