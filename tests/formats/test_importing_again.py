"""Exchanging files with a real Label Studio's tasks that people have uploaded or worked on."""

import json
from pathlib import Path

import pytest

from label_configs.roles import shipped_config
from tests.clips import numbered_clip
from tests.formats.samples import rows, still, work
from tests.formats.test_projects import STOCK
from tracks.errors import PacerError

TWO_VIDEOS = "<View>{}</View>".format(
    "".join(
        f'<Video name="{side}" value="${side}" framerate="25"/><VideoRectangle name="box_{side}" toName="{side}"/>'
        f'<Labels name="labels_{side}" toName="{side}"><Label value="Person"/></Labels>'
        for side in ("left", "right")
    )
)


@pytest.fixture
def project(pacer, studio, monkeypatch):
    for name, value in studio.environment.items():
        monkeypatch.setenv(name, value)
    truth(7, 8)
    return studio.new_project(shipped_config("video"))


def truth(*ids, file="gt.txt"):
    Path(file).write_text("".join(f"1,{number},5,5,9,9\n" for number in ids))


def exported_ids(pacer, project, name="clip"):
    pacer(f"export mot --project {project} -o out")
    return sorted(set(rows(f"out/{name}/gt/gt.txt")[:, 1]))


@pytest.mark.parametrize("uploaded", [False, True])
def test_corrections_outlast_another_import_and_ids_are_not_reused(pacer, studio, project, uploaded):
    clip = numbered_clip(Path("clip.mp4"), 5, fps=25)
    if uploaded:
        studio.upload(project, clip)
    again = f"import mot gt.txt --project {project} --video clip.mp4"
    pacer(again)
    assert "has this import already" in pacer(again)
    truth(6, 7, 8)
    pacer(again)
    assert exported_ids(pacer, project) == [6, 7, 8]

    (task,) = studio.tasks(project)
    newest = max(task["annotations"], key=lambda each: each["id"])
    corrected = [each for each in newest["result"] if each["id"] != "id8"] + still("new", frames=5)
    studio.api("PATCH", f"/api/annotations/{newest['id']}/", json={"result": corrected})
    said = pacer(again)
    assert "would hide a person's work" in said and "0 tracks" in said
    assert exported_ids(pacer, project) == [6, 7, 9]


def test_an_import_does_not_hide_what_its_user_drew(pacer, studio, project):
    task = studio.upload(project, numbered_clip(Path("clip.mp4"), 5, fps=25))
    studio.api("POST", f"/api/tasks/{task}/annotations/", json=work(still("a", who="P3", frames=5)))
    pacer(f"import mot gt.txt --project {project} --video clip.mp4")
    assert exported_ids(pacer, project) == [3]


def test_a_video_is_found_under_the_name_that_its_upload_got(pacer, studio, project):
    for length, name in enumerate(["a (1)", "Zoe\u0301's run #2, café", "long " * 25], 2):
        task = studio.upload(project, clip := numbered_clip(Path(f"{name}.mp4"), length))
        assert f"added to task {task}" in pacer(f"import mot gt.txt --project {project} --video", clip)
    assert len(studio.tasks(project)) == 3


def test_each_video_of_a_task_keeps_its_import(pacer, studio, project):
    for side, length in (("left", 4), ("right", 5)):
        studio.upload(project, numbered_clip(Path(f"{side}.mp4"), length, fps=25))
    listed = studio.api("GET", "/api/tasks", params={"project": project, "resolve_uri": 0})["tasks"]
    addresses = [each["data"]["video"] for each in sorted(listed, key=lambda each: each["id"])]
    pair = studio.new_project(TWO_VIDEOS)
    studio.api("POST", f"/api/projects/{pair}/import", json=[dict(zip(("left", "right"), addresses, strict=True))])
    for side, ids in (("left", [1, 2]), ("right", [1])):
        truth(*ids, file=f"{side}.txt")
        pacer(f"import mot {side}.txt --project {pair}")
    assert [exported_ids(pacer, pair, side) for side in ("left", "right")] == [[1, 2], [1]]


def test_an_unreadable_video_spares_the_others_and_label_studios_export_is_kept(pacer, studio, project):
    stock = studio.new_project(STOCK)
    Path("broken.mp4").write_text("no video")
    people = [still(f"r{n}", label=None if n else "Woman", frames=5) for n in range(14)]
    for file, regions in ((Path("broken.mp4"), []), (numbered_clip(Path("clip.mp4"), 5, fps=25), people)):
        studio.api("POST", f"/api/tasks/{studio.upload(stock, file)}/annotations/", json=work(*regions))
    assert "broken.mp4 cannot be read as a video" in pacer(f"export mot --project {stock} -o out")
    assert (len(rows()), Path("out/clip/gt/labels.txt").read_text()) == (28, "Person\n")
    pacer(f"export mot --project {stock} -o sized --size 50x50")
    assert rows("sized/clip/gt/gt.txt").tolist() == rows().tolist()

    saved = json.dumps(studio.api("GET", f"/api/projects/{stock}/export?exportType=JSON"))
    Path("saved.json").write_text(saved)
    for command in ("track clip.mp4", "import mot gt.txt --video clip.mp4"):
        with pytest.raises(PacerError, match="may hold other work"):
            pacer(f"{command} -o saved.json")
    assert Path("saved.json").read_text() == saved
