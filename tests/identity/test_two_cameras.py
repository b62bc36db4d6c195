"""Real footage cut into two cameras, in the real editor."""

import csv

import numpy as np
import pytest

from label_configs.roles import shipped_config
from ml_backend.runtime.settings import Settings
from ml_backend.server.serving import listening
from ml_backend.setup.projects import connect, create_project
from ml_backend.studio.client import Studio
from tests.clips import write_video
from tests.command import eventually
from tests.editor import SELECTED
from tracks.boxes import iou, to_xyxy
from tracks.pictures import decode
from tracks.video import probe

SEQUENCE = "data/mot/ETH-Sunnyday"
CUTS = {"street": range(0, 28), "corner": range(70, 98)}


def true_boxes(shared, frame):
    """By the data set's own id, in pixels."""
    rows = np.loadtxt(shared / SEQUENCE / "gt/gt.txt", delimiter=",")
    return {int(row[1]): to_xyxy(row[2:6]) for row in rows[rows[:, 0] == frame + 1]}


def region_on(editor, xyxy):
    boxes = {region: to_xyxy(np.array(box) * [6.4, 4.8, 6.4, 4.8]) for region, box in editor.boxes().items()}
    best = max(boxes, key=lambda region: iou(boxes[region], xyxy))
    assert iou(boxes[best], xyxy) > 0.5
    return best


def identities(results):
    return {one["id"]: one["value"]["text"][0] for one in results if one["from_name"] == "identity"}


def select(editor, region):
    editor.page.evaluate(f"id => (a => a.selectArea(a.regions.find(r => r.cleanId === id)))({SELECTED})", region)


@pytest.fixture
def served(studio, own_home):
    """Makes a project, and waits until a real server has pre-labelled it."""
    with listening(Settings.from_environment(own_home | studio.environment), "127.0.0.1", 0) as backend:

        def make(config, files):
            number = create_project(backend.settings, "identities", shipped_config(config), files)
            connect(backend.settings, Studio(backend.settings), number, backend.settings.backend_url)
            eventually(lambda: all(task["predictions"] for task in studio.tasks(number)), 120)
            return number

        backend.load()
        yield make


@pytest.fixture
def project(served, shared, tmp_path):
    footage = shared / SEQUENCE / "video.mp4"
    video = probe(footage)
    files = []
    for name, frames in CUTS.items():
        pictures = (frame.picture(video.size_wh) for frame in decode(footage, video, np.array(frames)))
        files.append(write_video(tmp_path / f"{name}.mp4", pictures, fps=video.fps))
    return served("video", files)


def test_a_person_named_in_one_camera_is_suggested_in_the_other_and_exported_under_one_id(
    project, studio, editor, shared, own_home, pacer, table, tmp_path
):
    environment = own_home | studio.environment
    first, second = studio.tasks(project)

    def predicted():
        return list(identities(studio.tasks(project)[1]["predictions"][0]["result"]).values())

    assert not predicted()
    before, after = (true_boxes(shared, frames[10]) for frames in CUTS.values())
    person = max(before.keys() & after.keys(), key=lambda one: before[one][3] - before[one][1])

    editor.open(project, first["id"])
    editor.seek(11)
    select(editor, region_on(editor, before[person]))
    editor.page.fill("[name=identity]", "Walker <A>")
    editor.page.press("[name=identity]", "Enter")
    editor.submit()
    eventually(lambda: "Walker <A>" in predicted(), 60)

    # An answer in the review reaches the server too, and so does its withdrawal.
    review = int(pacer("review", project, "--all", **environment).split("/")[-2])
    asked = [one for one in studio.tasks(review) if one["data"]["task"] == second["id"]][-1]
    answer = {"from_name": "other", "to_name": "track", "type": "textarea", "value": {"text": ["Lady"]}}
    saved = studio.api("POST", f"/api/tasks/{asked['id']}/annotations", json={"result": [answer]})
    eventually(lambda: "Lady" in predicted(), 30)
    studio.api("DELETE", f"/api/annotations/{saved['id']}")
    eventually(lambda: "Lady" not in predicted(), 30)

    editor.open(project, second["id"])
    editor.seek(11)
    region = region_on(editor, after[person])
    shown = identities(editor.results())
    assert shown.pop(region) == "Walker <A>"
    assert shown
    assert all(name.startswith("L") for name in shown.values())
    select(editor, region)
    editor.page.fill("[name=cmd]", "candidates")
    editor.page.press("[name=cmd]", "Enter")
    editor.page.get_by_text("1. Walker <A>: 9").first.wait_for(timeout=20_000)
    editor.screenshot(tmp_path / "suggested.png")
    editor.submit()

    seen = table("appearances", project, "walker <a>", **environment)
    assert [(row["video"], row["source"]) for row in seen] == [("street.mp4", "person"), ("corner.mp4", "pacer")]
    pacer("export", "mot", "--project", project, "-o", tmp_path / "out", **environment)
    with (tmp_path / "out/identities.csv").open() as file:
        (number,) = (int(row["id"]) for row in csv.DictReader(file) if row["identity"] == "Walker <A>")
    for name, truth in zip(CUTS, (before, after), strict=True):
        rows = np.loadtxt(tmp_path / "out" / name / "gt/gt.txt", delimiter=",")
        (row,) = rows[(rows[:, 0] == 11) & (rows[:, 1] == number)]
        assert iou(to_xyxy(row[2:6]), truth[person]) > 0.5


def test_a_box_drawn_on_an_image_is_a_probe(served, studio, editor, photos, own_home, pacer, tmp_path):
    for bib in ("3531", "2078", "3719"):
        (tmp_path / f"photos/Runner {bib}").mkdir(parents=True)
        (tmp_path / f"photos/Runner {bib}/1.jpg").symlink_to(photos[bib][1])
    project = served("probe", [photos["2078"][0]])
    pacer("roster", project, "--photos", tmp_path / "photos", **own_home, **studio.environment)
    (task,) = studio.tasks(project)
    box = task["predictions"][0]["result"][0]["value"]
    assert "Maybe Runner 2078" in task["predictions"][0]["result"][0]["meta"]["text"][0]
    studio.api("PATCH", f"/api/predictions/{task['predictions'][0]['id']}/", json={"result": []})

    editor.open(project, task["id"])
    editor.page.get_by_text("Auto-Annotation").click()
    editor.page.locator(".lsf-tool_smart").first.click()
    editor.choose_label("Person")
    area = editor.page.locator(".konvajs-content").first.bounding_box()
    image = f"{SELECTED}.objects.find(tag => tag.type === 'image')"
    area |= editor.page.evaluate(f"({{width: {image}.stageWidth, height: {image}.stageHeight}})")
    for share, act in ((0, editor.page.mouse.down), (1, editor.page.mouse.up)):
        x, y = box["x"] + share * box["width"], box["y"] + share * box["height"]
        editor.page.mouse.move(area["x"] + area["width"] * x / 100, area["y"] + area["height"] * y / 100, steps=5)
        act()
    editor.page.get_by_text("1. Runner 2078: ").first.wait_for(timeout=20_000)
