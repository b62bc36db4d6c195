"""From a video to scored MOT files, through the real Label Studio, a real browser and real weights."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from label_configs.roles import shipped_config
from ml_backend.setup.demo import street_photo
from ml_backend.setup.processes import free_port, service
from tests.browser import sliding
from tests.browser.sliding import FRAME_COUNT, IN_PHOTO, PEOPLE, STEP, in_pixels, overlap, true_box
from tests.command import PACER, eventually, only, pacer
from tests.studio import installed_studio

pytestmark = pytest.mark.usefixtures("weights", "browser")


@pytest.fixture(scope="module")
def settings(own_home, studio):
    """Of a running `pacer serve`."""
    port = free_port()
    given = own_home | studio.environment | {"PACER_URL": f"http://127.0.0.1:{port}", "PACER_OPEN_WAIT": "80"}
    log = Path(own_home["PACER_HOME"], "serve.log")
    with service("Pacer", [*PACER, "serve", "--port", str(port)], only(given), port, log) as backend:
        backend.wait_until_up()
        yield given


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return sliding.write_clip(tmp_path_factory.mktemp("clips") / "slide.mp4")


def create(settings, *arguments):
    return int(re.search(r"/projects/(\d+)/", pacer(settings, "create", "browser test", *arguments))[1])


def stock_template():
    """Label Studio's "Video Object Tracking", from its own installation."""
    (path,) = installed_studio().locate_file("label_studio/annotation_templates").glob("videos/*object*tracking/*.yml")
    return re.search(r"(?s)<View>.*</View>", path.read_text())[0]


def regions_on(editor, frame, names=PEOPLE):
    """Seek, read the picture's number off the screen, and return it with the region that sits on each target."""
    editor.seek(frame)
    index = sliding.number_in(editor.picture())
    boxes = {region: in_pixels(box) for region, box in editor.boxes().items()}
    assert boxes, f"no box on frame {frame}"
    found = {}
    for name in names:
        found[name] = max(boxes, key=lambda region: overlap(boxes[region], true_box(name, index)))
        assert overlap(boxes[found[name]], true_box(name, index)) > 0.7, f"{name} on frame {frame}"
    # Nearer to where the people are in this picture than in the one before or after.
    errors = np.array([boxes[found[name]] - true_box(name, index) for name in PEOPLE])
    assert abs(np.median(errors[:, 0] + errors[:, 2] / 2)) < STEP / 2, f"frame {frame}"
    return index, found


def trackeval_scores(truth, results, sequence):
    """Of the folders that `pacer export mot` wrote, under the MOT17 rules."""
    import trackeval

    dataset = trackeval.datasets.MotChallenge2DBox(
        {
            "GT_FOLDER": str(truth),
            "SEQMAP_FILE": str(truth / "seqmap.txt"),
            "TRACKERS_FOLDER": str(results.parent),
            "TRACKERS_TO_EVAL": [results.name],
            "TRACKER_SUB_FOLDER": "",
            "SKIP_SPLIT_FOL": True,
            "PRINT_CONFIG": False,
        }
    )
    data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data(results.name, sequence), "pedestrian")
    return trackeval.metrics.CLEAR({"PRINT_CONFIG": False}).eval_sequence(data)


def mot_rows(folder, sequence):
    return np.loadtxt(folder / sequence / "gt" / "gt.txt", delimiter=",")


def test_opening_a_task_at_once_waits_for_its_pre_labels(settings, studio, editor, clip):
    """As the module's first test, this meets a backend that is still loading its models."""
    project = studio.new_project(shipped_config("video"))
    studio.api("POST", "/api/ml", json={"project": project, "url": settings["PACER_URL"], "title": "by hand"})
    *_, last = [studio.upload(project, clip) for _ in range(3)]
    assert not studio.tasks(project)[-1]["predictions"]

    editor.open(project, last)

    assert regions_on(editor, 60)[0] == 59
    eventually(lambda: all(task["predictions"] for task in studio.tasks(project)))
    assert [len(task["predictions"]) for task in studio.tasks(project)] == [1, 1, 1]


def test_create_edit_submit_export_and_score(settings, studio, editor, tmp_path):
    project = create(settings, sliding.write_clip(tmp_path / "slide.avi"))
    (task,) = studio.tasks(project)
    results = tmp_path / "trackers" / "pacer"
    pacer(settings, "export", "mot", "--project", project, "--predictions", "--results", "-o", results)
    editor.open(project, task["id"])
    seen = [regions_on(editor, frame) for frame in (1, 60, 30)]
    assert [index for index, _ in seen] == [0, 59, 29]
    assert seen[0][1] == seen[1][1] == seen[2][1]

    region = seen[0][1]["walker"]
    x, y, width, height = before = editor.boxes()[region]
    editor.drag((x + width / 2, y + height / 2), (x + width / 2 + 12, y + height / 2))
    moved = editor.boxes()[region]
    assert moved[0] == pytest.approx(before[0] + 12, abs=0.5)
    editor.choose_label("Person")
    editor.drag((2, 5), (10, 40))
    drawn = next(box for box in editor.boxes().values() if box[0] < 3)
    editor.submit()

    pacer(settings, "export", "mot", "--project", project, "-o", tmp_path / "truth")
    rows = mot_rows(tmp_path / "truth", "slide")
    on_frame = rows[rows[:, 0] == 30, 2:6] - (1, 1, 0, 0)
    for box in (moved, drawn):
        assert np.abs(on_frame - in_pixels(box)).max(axis=1).min() <= 0.5

    # The untouched pre-labels, scored against the corrected ones, lack exactly the person's work.
    scores = trackeval_scores(tmp_path / "truth", results, "slide")
    assert scores["CLR_TP"] + scores["CLR_FN"] == len(rows)
    assert scores["CLR_TP"] >= 2 * FRAME_COUNT
    assert scores["CLR_FP"] > 0
    assert scores["CLR_FN"] == scores["CLR_FP"] + 31


def test_the_stock_template_shows_boxes_on_the_right_pictures(settings, studio, editor, clip, tmp_path):
    """Its 25 frames a second cut this 30 fps clip into 50 frames."""
    config = stock_template()
    project = studio.new_project(config)
    task = studio.upload(project, clip)
    stored = studio.api("GET", f"/api/projects/{project}")["label_config"]
    studio.api("POST", "/api/ml", json={"project": project, "url": settings["PACER_URL"], "title": "by hand"})
    eventually(lambda: studio.tasks(project)[0]["predictions"])
    assert studio.api("GET", f"/api/projects/{project}")["label_config"] == stored

    editor.open(project, task)
    assert [regions_on(editor, frame)[0] for frame in (1, 6, 24, 38, 50)] == [0, 6, 27, 44, 58]
    saved = editor.submit()["result"]
    assert not any(result["value"].get("labels") for result in saved), "a gender is never guessed"

    pacer(settings, "export", "mot", "--project", project, "-o", tmp_path / "truth")
    rows = mot_rows(tmp_path / "truth", "slide")
    assert set(rows[:, 0]) == set(range(1, FRAME_COUNT + 1))
    for index in range(FRAME_COUNT - 1):  # The editor never shows the last picture, which keeps the box before it.
        assert max(overlap(box, true_box("jacket", index)) for box in rows[rows[:, 0] == index + 1, 2:6]) > 0.8


def test_the_label_stream_shows_two_labels_on_each_task(settings, studio, editor, clip):
    project = create(settings, clip, clip, "--labels", "Person,Bus")
    editor.open(project)
    for task in studio.tasks(project):
        editor.page.wait_for_function("id => Number(window.Htx?.task?.id) === id", arg=task["id"])
        editor.wait_until_loaded()
        _, regions = regions_on(editor, 20, IN_PHOTO)
        saved = editor.submit()["result"]
        labels = {result["id"]: result["value"]["labels"] for result in saved if result["type"] == "videorectangle"}
        assert [labels[regions[name]] for name in IN_PHOTO] == [["Person"], ["Person"], ["Person"], ["Bus"]]
    assert [len(task["predictions"]) for task in studio.tasks(project)] == [1, 1]


def test_an_image_gets_proposals(settings, studio, editor, tmp_path):
    """The file lies on its side, as a phone stores it."""
    upright = Image.fromarray(street_photo())
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright.rotate(90, expand=True).save(tmp_path / "street.jpg", exif=exif, quality=95)
    project = create(settings, tmp_path / "street.jpg", "--labels", "Person,Bus")

    editor.open(project, studio.tasks(project)[0]["id"])

    shown = editor.results()
    assert {(result["original_width"], result["original_height"]) for result in shown} == {upright.size}
    for name, box in IN_PHOTO.items():
        labels = [
            value["rectanglelabels"]
            for value in (result["value"] for result in shown)
            if overlap(in_pixels([value[key] for key in ("x", "y", "width", "height")], upright.size), box) > 0.8
        ]
        assert labels == [["Bus" if name == "bus" else "Person"]]
