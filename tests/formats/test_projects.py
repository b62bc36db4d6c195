"""Importing into and exporting from a real Label Studio."""

import json
from pathlib import Path

import pytest

from label_configs.roles import shipped_config
from tests.clips import numbered_clip
from tests.formats.samples import assert_same_rows, rows, seqinfo, still, work
from tracks.errors import PacerError

WITH_CARS = shipped_config("video").replace('<Label value="Person"/>', '<Label value="Person"/><Label value="Car"/>')
STOCK = """<View>
  <Labels name="videoLabels" toName="video" allowEmpty="true"><Label value="Man"/><Label value="Woman"/></Labels>
  <Video name="video" value="$video" framerate="25.0"/><VideoRectangle name="box" toName="video"/>
</View>"""
TRUTH = [
    *((frame, 0, 10 + frame**2 / 9, 10, 20, 40, int(frame != 4), 1, frame / 10) for frame in (1, 2, 3, 4, 5, 9, 10)),
    *((frame, 5, 100, 50, 60, 30, 1, 3, 1) for frame in range(20, 31)),
    *((frame, 9, 60, -5, 20, 40, 0, 7, 0.5) for frame in range(1, 31)),
    *((frame, 12, 150, 5, 20, 30, 0, 8, 1) for frame in range(1, 4)),
]


@pytest.fixture
def pacer(pacer, studio, monkeypatch):
    for name, value in studio.environment.items():
        monkeypatch.setenv(name, value)
    Path("gt.txt").write_text("".join(",".join(map(str, row)) + "\n" for row in TRUTH))
    return pacer


def test_truth_survives_the_editor_and_a_persons_change_wins(pacer, studio, editor):
    project = studio.new_project(WITH_CARS)
    numbered_clip("clip.mp4", 30, fps=30000 / 1001)
    assert "no label Static person" in pacer(f"import mot gt.txt --project {project} --video clip.mp4")
    (task,) = studio.tasks(project)
    assert not task["annotations"][0]["ground_truth"]

    editor.open(project, task["id"])
    editor.seek(20)
    assert editor.boxes().keys() == {"id5", "id9"}
    editor.seek(1)
    shown = {each["id"]: each["value"].get("labels") for each in editor.results() if each["type"] == "videorectangle"}
    assert (shown["id0"], shown["id5"], len(shown)) == (["Person"], ["Car"], 4)
    editor.click(83, 20)
    editor.choose_label("Person")
    with editor.page.expect_response(lambda r: "/api/annotations/" in r.url and r.request.method == "PATCH") as saved:
        editor.page.click("button[name=submit]")
    assert saved.value.ok

    pacer(f"export mot --project {project} -o out")
    expected = rows("gt.txt")
    expected[expected[:, 1] == 12, 6:8] = 1
    assert_same_rows(rows(), expected, columns=9)


def test_import_finds_the_task_by_its_video_and_export_fetches_videos(pacer, studio):
    project = studio.new_project(STOCK)
    tasks = []
    for folder, frame_count in (("a", 60), ("b", 30)):
        Path(folder).mkdir()
        tasks.append(studio.upload(project, numbered_clip(Path(folder, "clip.mp4"), frame_count, fps=frame_count // 2)))
    skipped = studio.upload(project, numbered_clip(Path("skipped.mp4"), 5))
    studio.api("POST", f"/api/tasks/{skipped}/annotations/", json=work(still("s"), was_cancelled=True))
    studio.api("POST", f"/api/tasks/{tasks[0]}/annotations/", json=work(still("a", 1, 50, label="Woman")))

    Path("gt.txt").replace("clip.txt")
    with pytest.raises(PacerError, match=f"tasks {tasks[0]}, {tasks[1]} all have a video named clip"):
        pacer(f"import mot clip.txt --project {project}")
    assert f"added to task {tasks[1]}" in pacer(f"import mot clip.txt --project {project} --video b/clip.mp4")

    assert "skipped: left out: it was skipped" in pacer(
        f"export mot --project {project} -o out --annotator", studio.email
    )
    assert Path("out/seqmap.txt").read_text().split() == ["name", "clip", f"clip-{tasks[1]}"]
    assert (len(rows()), seqinfo()["imWidth"], seqinfo()["frameRate"]) == (60, "192", "30")
    assert_same_rows(rows(f"out/clip-{tasks[1]}/gt/gt.txt"), rows("clip.txt"), columns=9)


def test_a_projects_predictions_are_taken_only_on_request(pacer, studio):
    project = studio.new_project(STOCK)
    task = studio.upload(project, numbered_clip(Path("clip.mp4"), 50, fps=25))
    studio.api("POST", "/api/predictions/", json=work(still("a", 3, 4, score=0.5), task=task, model_version="v"))
    with pytest.raises(PacerError, match="--predictions takes"):
        pacer(f"export mot --project {project} -o out")
    pacer(f"export mot --project {project} -o out --predictions --results --frames")
    assert rows("out/clip.txt")[:, [0, 6]].tolist() == [[3, 0.5], [4, 0.5]]
    assert len(list(Path("out/clip/img1").iterdir())) == 50


def test_a_tasks_file_survives_label_studios_own_import_and_both_exports(pacer, studio):
    project = studio.new_project(WITH_CARS)
    pacer("import mot gt.txt -o tasks.json --size 192x96 --fps 30")
    with Path("tasks.json").open("rb") as file:
        studio.api("POST", f"/api/projects/{project}/import", files={"file": file})
    for kind, options, columns in (("JSON", "", 9), ("JSON_MIN", "--size 192x96", 6)):
        Path("saved.json").write_text(
            json.dumps(studio.api("GET", f"/api/projects/{project}/export?exportType={kind}"))
        )
        pacer(f"export mot saved.json -o {kind} {options}")
        assert_same_rows(rows(next(Path(kind).rglob("gt.txt"))), rows("gt.txt"), columns)
