"""An export is one set of files, and no command replaces a file that is not its own earlier output."""

import json
import os
import zipfile
from pathlib import Path

import pytest

from exporters.receipts import RECEIPT
from tests.clips import numbered_clip
from tests.formats.samples import load, rows, save, seqinfo, still, task, work
from tracks.errors import PacerError

FILMED = "tasks.json -o out --video clip.mp4"
SIZED = "tasks.json -o out --size 100x100"


def on_disk(folder="."):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def named(region_id, identity, **options):
    box, who = still(region_id, who="P1", **options)
    return [box, who, who | {"from_name": "identity", "value": {"text": [identity]}}]


@pytest.fixture
def refused(pacer):
    def run(command, cause):
        before = on_disk()
        with pytest.raises(PacerError, match=cause):
            pacer(command)
        assert on_disk() == before

    return run


@pytest.fixture
def clip(pacer):
    numbered_clip("clip.mp4", 10, fps=25)
    save(task(still("a", 1, 10, who="P1", frames=10), still("b", 1, 10, who="P2", frames=10)))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("mot --frames", "mot --fps 5"),
        ("mot --frames", "mot --fps 5 --frames"),
        ("mot --results --fps 5 --frames", "mot --results"),
        ("otb", "otb"),
        ("vot --frames", "vot --frames"),
        ("vitbat", "vitbat"),
        ("visdrone", "visdrone"),
        ("presence", "presence"),
    ],
)
def test_an_export_takes_the_place_of_the_earlier_one(pacer, clip, first, second):
    save(task(named("a", "Ada", frames=10), still("b", who="P2", frames=10)))
    pacer(f"export {first} {FILMED}")
    Path("out/notes.txt").write_text("mine")
    save(task(still("a", who="P1", frames=10)))
    pacer(f"export {second} {FILMED}")
    pacer(f"export {second} tasks.json -o fresh --video clip.mp4")
    assert on_disk("out") == on_disk("fresh") | {"notes.txt": b"mine"}
    assert not any(b"Ada" in content for content in on_disk("out").values())


def test_pictures_and_other_kinds_stay_while_they_fit(pacer, refused, clip):
    for options in ("--frames", "--detections", ""):
        pacer(f"export mot {FILMED} {options}")
    assert len(list(Path("out/clip/img1").iterdir())) == 10 and len(rows("out/clip/det/det.txt")) == 20
    refused(f"export mot {FILMED} --detections --fps 5", "seqinfo.ini would no longer fit .* MOT truth")
    refused(f"export mot {FILMED} --fps 5", "seqinfo.ini would no longer fit .* MOT detections")
    Path("out/clip/det/det.txt").unlink()
    pacer(f"export mot {FILMED} --fps 5")
    assert not Path("out/clip/img1").exists()


def test_another_formats_identities_are_not_left_beside_new_ids(pacer, refused):
    save(task(named("a", "Ada")))
    pacer(f"export vitbat {SIZED}")
    save(task(still("a")))
    refused(f"export mot {SIZED}", "identities.csv would be left")


def test_sequences_add_up_and_none_is_dropped(pacer, refused):
    one, other = task(still("a")), task(still("a"), video="other.mp4")
    for each in (one, other, one):
        save(each)
        pacer(f"export mot {SIZED} --results")
    assert sorted(Path("out/seqmap.txt").read_text().split()) == ["clip", "name", "other"]
    save(one, other)
    pacer(f"export mot {SIZED} --results")
    save(one)
    refused(f"export mot {SIZED} --results", "holds the sequence other, which this export lacks")


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("mot", "clip/gt/gt.txt"),
        ("vitbat", "clip_Labels.csv"),
        ("visdrone", "annotations/clip.txt"),
        ("otb", "clip/groundtruth_rect.txt"),
        ("presence", "presence.csv"),
    ],
)
def test_a_file_that_somebody_made_or_changed_is_kept(pacer, refused, name, file):
    save(task(still("a")))
    pacer(f"export {name} {SIZED}")
    Path("out", file).write_text("corrected")
    refused(f"export {name} {SIZED}", "is in the way")
    Path("out", RECEIPT).unlink()
    os.utime(Path("out", file), (2**31, 2**31))
    refused(f"export {name} {SIZED}", "is in the way")


def test_a_mot_folder_without_a_receipt_is_renewed_but_keeps_its_pictures(pacer, refused, clip):
    save(task(named("a", "Ada", frames=10)))
    pacer(f"export mot {FILMED} --frames")
    Path("out", RECEIPT).unlink()
    save(task(still("a", x=50, frames=10)))
    refused(f"export mot {FILMED} --fps 5", r"\.jpg would be left")
    refused(f"export mot {FILMED} --detections --fps 5", "would no longer fit")
    pacer(f"export mot {FILMED}")
    assert rows()[0, 2] == 97 and not Path("out/identities.csv").exists()


def test_a_receipt_cannot_name_files_outside_its_folder(pacer):
    save(task(still("a")))
    pacer(f"export mot {SIZED}")
    Path("copy.txt").write_bytes(Path("out/seqmap.txt").read_bytes())
    receipt = json.loads(Path("out", RECEIPT).read_text())
    files = receipt["sets"][0]["files"]
    files["../copy.txt"] = files[str(Path("copy.txt").absolute())] = files["seqmap.txt"]
    Path("out", RECEIPT).write_text(json.dumps(receipt))
    pacer(f"export mot {SIZED}")
    assert Path("copy.txt").exists()


def test_a_fault_while_files_are_moved_undoes_the_move(pacer, clip, monkeypatch):
    pacer(f"export mot {FILMED} --frames")
    before, rename = on_disk(), Path.replace

    def replace(source, target):
        if source.parts[-3:] == ("new", "clip", "seqinfo.ini"):
            raise PermissionError
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(PermissionError):
        pacer(f"export mot {FILMED} --fps 5")
    assert on_disk() == before


@pytest.mark.parametrize("command", ["track clip.mp4", "import mot gt.txt --video clip.mp4"])
def test_tasks_never_replace_peoples_work(pacer, refused, clip, command):
    Path("gt.txt").write_text("1,1,5,5,9,9\n")
    refused(f"{command} -o tasks.json", "is in the way")
    pacer(f"export label-studio {FILMED}")
    refused(f"{command} -o out/tasks.json", "is in the way")
    (stored,) = json.loads(Path("out/tasks.json").read_text())
    Path("saved.json").write_text(json.dumps([{"id": 1} | stored], separators=(",", ":")))
    refused(f"{command} -o saved.json", "is in the way")


def test_an_import_replaces_its_own_file_and_pre_labels_do_not(pacer, refused, clip):
    for number in (1, 2):
        Path("gt.txt").write_text(f"1,{number},5,5,9,9\n")
        pacer("import mot gt.txt --video clip.mp4 -o imported.json")
    assert '"P2"' in Path("imported.json").read_text()
    refused("track clip.mp4 -o imported.json", "holds annotations")


@pytest.mark.parametrize(
    "command",
    [
        "render tasks.json --video clip.mp4 -o made.mp4",
        "report tasks.json --video clip.mp4 -o made.html",
        "evaluate tasks.json tasks.json --video clip.mp4 --plots made.svg",
        "export vitbat tasks.json --video clip.mp4 -o made.zip",
    ],
)
def test_a_single_file_replaces_only_its_own_kind(pacer, refused, clip, command):
    save(task(still("a", frames=10), predictions=[work(still("a", frames=10))] if "evaluate" in command else []))
    pacer(command)
    pacer(command)
    made = Path(command.split()[-1])
    if made.suffix == ".zip":
        with zipfile.ZipFile(made, "a") as archive:
            archive.writestr("notes.txt", "mine")
    else:
        made.write_bytes(Path("clip.mp4").read_bytes() if made.suffix == ".mp4" else b"<svg></svg>")
    refused(command, "is in the way")


@pytest.mark.parametrize("command", ["export mot --frames", "export yolo", "export vitbat", "render"])
def test_one_bad_task_never_stops_the_rest(pacer, clip, command):
    Path("broken.mp4").write_text("no video")
    for name in ("twice", "empty"):
        numbered_clip(f"{name}.mp4", 10, fps=25)
    twice = task(*(still(each, who="P1", frames=10) for each in "ab"), video="twice.mp4")
    good = task(still("a", frames=10), video="clip.mp4"), task(video="empty.mp4")
    save(task(video="broken.mp4"), *good, *([] if "yolo" in command else [twice]))
    said = pacer(f"{command} tasks.json -o out")
    assert "broken" in said and "1 track of 2 sequences" in said
    assert "yolo" in command or "both P1" in said
    save(*good)
    pacer(f"{command} tasks.json -o fresh")
    assert on_disk("out").keys() == on_disk("fresh").keys()


def test_size_is_only_for_tasks_whose_size_is_unknown(pacer, clip):
    save(task(still("a", frames=10), video="clip.mp4"), task(still("a"), video="gone.mp4"))
    pacer(f"export mot {SIZED}")
    assert (seqinfo()["imWidth"], seqinfo("out/gone")["imWidth"]) == ("192", "100")


@pytest.mark.parametrize("kept", [7, 0])
def test_a_deleted_targets_id_is_not_given_again(pacer, kept):
    Path("clip.txt").write_text("".join(f"1,{number},5,5,9,9\n" for number in range(1, 9)))
    pacer("import mot clip.txt -o tasks.json --size 100x100 --fps 25")
    (stored,) = load()
    results = stored["annotations"][0]["result"]
    results[2 * kept :] = still("new", 1, 1, frames=1)
    save(stored)
    pacer("export mot tasks.json -o out")
    assert rows()[:, 1].tolist() == [*range(1, kept + 1), 9]


def test_a_deleted_pre_labels_id_is_not_given_again(pacer):
    proposed = work(still("pacer3", meta={"pacer": {"version": 1, "id": "pacer3", "who": "P3", "label": "Person"}}))
    save(task(annotations=[work(still("new"), prediction=proposed)], predictions=[12]))
    pacer(f"export mot {SIZED}")
    assert set(rows()[:, 1]) == {4}


@pytest.mark.parametrize(
    ("sequences", "name"),
    [
        ([["Woman", None, None]], "Person"),
        ([["Woman"], ["Man"]], "Person"),
        ([["Woman"], [None]], "Person"),
        ([["Woman", "Woman"]], "Woman"),
        ([["Fish"], []], "Fish"),
    ],
)
def test_a_class_is_named_after_a_label_only_if_all_its_tracks_have_it(pacer, sequences, name):
    regions = ([still(f"r{n}", label=label) for n, label in enumerate(labels)] for labels in sequences)
    save(*(task(*own, video=f"clip{n}.mp4") for n, own in enumerate(regions)))
    pacer(f"export mot {SIZED}")
    assert {file.read_text() for file in Path("out").rglob("labels.txt")} == {f"{name}\n"}


def tracks_in_cvat(path):
    """Frames by id and label, under the conditions of CVAT's MOT 1.1 reader."""
    with zipfile.ZipFile(path) as archive:
        info, labels, table = (
            archive.read(name).decode().splitlines() for name in ("seqinfo.ini", "gt/labels.txt", "gt/gt.txt")
        )
    stated = dict(line.lower().split("=", 1) for line in info if "=" in line)
    assert stated.keys() == {"name", "imdir", "framerate", "seqlength", "imwidth", "imheight", "imext"}
    assert all(int(stated[key]) for key in ("framerate", "seqlength", "imwidth", "imheight"))
    assert len(set(labels)) == len(labels)
    tracks = {}
    for cells in (line.split(",") for line in table):
        assert int(cells[1]) > 0
        tracks.setdefault((int(cells[1]), labels[int(cells[7]) - 1]), []).append(int(cells[0]))
    return tracks


def test_cvat_reads_the_zip_and_so_does_pacer(pacer):
    ntsc = {"rate": 29.97, "frames": 1000}
    save(task(still("a", who="P0", **ntsc), still("b", 2, 3, label="Car", **ntsc), still("c", who="P4", **ntsc)))
    assert "id 0 is 6" in pacer("export mot tasks.json -o for.zip --size 100x100")
    assert tracks_in_cvat("for.zip") == {(6, "Person"): [1, 2], (5, "Car"): [2, 3], (4, "Person"): [1, 2]}
    pacer("import mot for.zip -o back.json")
    assert json.loads(Path("back.json").read_text())[0]["data"] == {"video": "clip.mp4", "fps": 29.97}


def test_a_zip_of_several_sequences_has_the_folders_layout(pacer):
    save(task(still("a")), task(still("a"), video="other.mp4"))
    pacer(f"export mot {SIZED}")
    assert "one sequence at a time" in pacer("export mot tasks.json -o all.zip --size 100x100")
    with zipfile.ZipFile("all.zip") as archive:
        assert {name: archive.read(name) for name in archive.namelist()} | {
            RECEIPT: Path("out", RECEIPT).read_bytes()
        } == on_disk("out")
