"""Files that other tools and people made."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from importers.label_studio import tasks as label_studio_tasks
from importers.label_studio.choice import Choice
from importers.sources import Hints
from tests.formats.samples import assert_same_rows, boxes_of, load, rows, seqinfo, trackeval_hota
from tracks.track import Span

SIZE = (1920, 1080)
LABEL_STUDIO_FILES = {
    # Sequences and tracks; then the first sequence's name, rate and frames.
    "editor-example-rotation.json": (1, 3, "task-1", 24, 1009),
    "full-craters-boxes.json": (2, 45, "A1_ACW", 25, 1045),
    "full-movements-timeline.json": (18, 0, "Video_1", 24, 330),
    "full-road-its-empty-sequence.json": (1, 42, "2025_0817_115147_F", 30, 9000),
    "full-road-structures-choices-draft.json": (3, 4, "2025_0817_115147_F", 30, 9000),
    "min-table-tennis-boxes-and-timeline.json": (5, 10, "25WPE_SLO_M11_SF_Player_A_v_Player_B_game1", 30, 9366),
    "min-table-tennis-timeline.json": (1, 0, "25WPF_TPE_M11_G_Player_A_v_Player_B_game1", 24, 9699),
    "prediction-yolo-tracker.json": (1, 7, "task-1", 30000 / 1001, 35),
}


@pytest.fixture
def formats(shared):
    return shared / "data/formats"


def annotations(formats, name):
    read = label_studio_tasks.read(formats / "label-studio" / name, Hints(size_wh=SIZE), Choice(predictions=True))
    return [source.annotation for source in read.sources], "\n".join(read.notes)


def saved_values(stored):
    """The value of each box and span of one task, whatever the form of the export."""
    if "annotator" in stored:
        return [value for values in stored.values() if isinstance(values, list) for value in values]
    results = stored["annotations"][0]["result"] if "annotations" in stored else stored["result"]
    return [result["value"] for result in results if result["type"] in ("videorectangle", "timelinelabels")]


def editor_corners(sequence, frame):
    """The four corners that the editor draws on a frame, worked out apart from Pacer's own interpolation."""
    before = [each for each in sequence if each["frame"] <= frame]
    if not before or not (before[-1]["enabled"] or before[-1]["frame"] == frame):
        return None
    start = before[-1]
    end = next((each for each in sequence if each["frame"] > frame), None)
    along = (frame - start["frame"]) / (end["frame"] - start["frame"]) if end else 0
    x, y, w, h, turn = (
        start[n] + ((end or start)[n] - start[n]) * along for n in ("x", "y", "width", "height", "rotation")
    )
    sides = np.array([0, w * SIZE[0], h * SIZE[1] * 1j, w * SIZE[0] + h * SIZE[1] * 1j])
    return (x * SIZE[0] + y * SIZE[1] * 1j + sides * np.exp(1j * np.radians(turn))) / 100


def test_every_file_has_a_test(formats):
    assert {file.name for file in (formats / "label-studio").glob("*.json")} == LABEL_STUDIO_FILES.keys()
    assert {folder.name for folder in (formats / "mot").iterdir()} == {"mot15", *(case[0] for case in MOT_TRUTH)}


@pytest.mark.parametrize("name", LABEL_STUDIO_FILES)
def test_label_studio_files_export_what_the_editor_shows(pacer, formats, name):
    sequences, tracks, first_name, rate, frames = LABEL_STUDIO_FILES[name]
    read, _ = annotations(formats, name)
    assert (len(read), sum(len(one.tracks) for one in read)) == (sequences, tracks)
    assert (read[0].name, read[0].video.fps, read[0].video.frame_count) == (first_name, rate, frames)

    pacer("export mot -o out --size 1920x1080 --predictions", formats / "label-studio" / name)
    stored = json.loads((formats / "label-studio" / name).read_text())
    for one, each in zip(read, stored if isinstance(stored, list) else [stored], strict=True):
        values = saved_values(each)
        spans = [(v["timelinelabels"][0], r["start"], r["end"]) for v in values for r in v.get("ranges", [])]
        assert [(b.label, b.span.first + 1, b.span.last + 1) for b in one.behaviours] == spans
        drawn = [value for value in values if value.get("sequence")]
        assert [track.label for track in one.tracks] == [value.get("labels", [None])[0] for value in drawn]
        table = rows(f"out/{one.name}/gt/gt.txt") if drawn else None
        for number, value in enumerate(drawn, 1):
            written = {int(row[0]): row[2:6] for row in table[table[:, 1] == number]}
            near = {key["frame"] + step for key in value["sequence"] for step in (-1, 0, 1, 7)}
            for frame in (frame for frame in {*near, 1, value["framesCount"]} if 1 <= frame <= value["framesCount"]):
                corners = editor_corners(value["sequence"], frame)
                assert (corners is None) == (frame not in written)
                if corners is not None:
                    x, y = corners.real, corners.imag
                    assert np.abs(written[frame] - [x.min() + 1, y.min() + 1, np.ptp(x), np.ptp(y)]).max() < 0.011


def test_what_real_exports_hold_beside_boxes_is_read_or_reported(formats):
    (its,), notes = annotations(formats, "full-road-its-empty-sequence.json")
    assert "regions without keyframes are left out (1)" in notes
    assert sum(bool(track.attributes) for track in its.tracks) == 29
    roads, notes = annotations(formats, "full-road-structures-choices-draft.json")
    assert "draft" in notes
    assert roads[0].tracks[0].attributes == {"Flyover_AssetCondition": ("Flyover-AssetCondition-Good",)}
    tennis, _ = annotations(formats, "min-table-tennis-boxes-and-timeline.json")
    assert tennis[0].tracks[0].keyframes.spans(9366) == [Span(0, 9365)]


def test_the_yolo_backends_scores_become_confidences(pacer, formats):
    pacer(
        "export mot -o out --size 1920x1080 --predictions --results",
        formats / "label-studio/prediction-yolo-tracker.json",
    )
    table = rows("out/task-1.txt")
    np.testing.assert_allclose(table[table[:, 1] == 1][:2, 6], [0.8883, 0.8874], atol=1e-4)


MOT_TRUTH = [
    ("mot17", "MOT17-09-FRCNN", [], {"Person", "Static person", "Distractor", "Occluder", "Reflection"}),
    ("mot20", "MOT20-01", [], {"Person", "Static person", "Occluder full"}),
    ("dancetrack", "dancetrack0018", [], {"Person"}),
    ("cvat-mot-1.1", "cvat-mot-1.1", ["--size", "1920x1080", "--fps", "30"], {"person", "backpack", "handbag"}),
]


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(("folder", "name", "options", "labels"), MOT_TRUTH)
def test_truth_survives_a_round_trip(pacer, formats, folder, name, options, labels, zipped):
    source = formats / "mot" / folder
    pacer("import mot -o tasks.json", shutil.make_archive(folder, "zip", source) if zipped else source, *options)
    assert {each["value"]["labels"][0] for each in boxes_of(load()[0])} == labels
    assert "note" not in pacer("export mot tasks.json -o out")
    (truth,) = source.rglob("gt.txt")
    assert_same_rows(rows(f"out/{name}/gt/gt.txt"), rows(truth), columns=9)
    if options:
        assert Path(f"out/{name}/gt/labels.txt").read_text() == "person\nbackpack\nhandbag\n"
    else:
        assert seqinfo(f"out/{name}") == dict(
            line.split("=") for line in (truth.parents[1] / "seqinfo.ini").read_text().split()[1:]
        )


def test_mot15_truth_and_results_score_as_before(pacer, formats):
    source = formats / "mot/mot15/TUD-Campus"
    assert "det.txt, test.txt" in pacer("import mot -o tasks.json --size 640x480 --fps 25", source)
    pacer("export mot tasks.json -o out")
    assert_same_rows(rows("out/TUD-Campus/gt/gt.txt"), rows(source / "gt.txt"), columns=7)
    assert Counter(map(tuple, rows("out/TUD-Campus/gt/gt.txt")[:, 6:].tolist())) == {(1, 1, 1): 359}

    Path("original").mkdir()
    shutil.copy(source / "test.txt", "original/TUD-Campus.txt")
    pacer("import mot original -o tasks.json --size 640x480 --fps 25")
    pacer("export mot tasks.json -o results --results")
    assert_same_rows(rows("results/TUD-Campus.txt"), rows(source / "test.txt"), columns=10)
    before, after = (trackeval_hota("out", each, "MOT15")["TUD-Campus"] for each in ("original", "results"))
    assert 0.3 < before == pytest.approx(after, abs=0.002)


def test_detections_survive_a_round_trip(pacer, formats):
    source = formats / "mot/mot15/TUD-Campus/det.txt"
    pacer("import mot -o tasks.json --size 640x480 --fps 25", source)
    assert "note" not in pacer("export mot tasks.json -o out --detections")
    assert_same_rows(rows("out/TUD-Campus/det/det.txt"), rows(source), columns=10)


def test_world_coordinates_are_not_taken_for_class_and_visibility(pacer, shared):
    source = shared / "data/mot/PETS09-S2L1"
    assert "world coordinates" in pacer("import mot -o tasks.json", source)
    assert load()[0]["data"] == {"video": str((source / "video.mp4").resolve()), "fps": 7}
    pacer("export mot tasks.json -o out")
    written = rows("out/PETS09-S2L1/gt/gt.txt")
    assert_same_rows(written, rows(source / "gt/gt.txt"), columns=7)
    assert (written[:, 7:] == 1).all()
