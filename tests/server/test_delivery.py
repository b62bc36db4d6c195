"""Which of a task's videos get pre-labels, what counts as worked on, and what is downloaded for it."""

import os
from collections import Counter

from ml_backend.prelabel.backlog import prelabel_project
from ml_backend.studio.media import Media
from tests.command import eventually
from tests.server.fakes import FakePrelabeller
from tests.server.work import DRAWN, counts

PAIR = "<View>{}</View>".format(
    "".join(
        f"""<Video name="{side}" value="${side}" frameRate="$fps_{side}"/>
        <VideoRectangle name="box_{side}" toName="{side}"/>
        <Labels name="label_{side}" toName="{side}"><Label value="Person"/></Labels>"""
        for side in ("left", "right")
    )
)


def test_one_prediction_holds_each_video_at_its_own_rate(studio, beside, start, clip, tmp_path):
    project = studio.new_project(PAIR)
    data = {
        side: f"/data/local-files/?d={clip(f'{side}.mp4', fps).name}" for side, fps in (("left", 10), ("right", 25))
    }
    studio.api("POST", f"/api/projects/{project}/import", json=[{"data": data}])
    start(beside, local_files_root=tmp_path / "media").connect(project)
    eventually(lambda: counts(studio, project) == [1])
    (task,) = studio.tasks(project)
    assert (task["data"]["fps_left"], task["data"]["fps_right"]) == (10, 25)
    regions = task["predictions"][0]["result"]
    assert [(each["to_name"], each["value"]["framesCount"]) for each in regions] == [("left", 10), ("right", 25)]


def test_work_counts_though_label_studio_did_not_count_it(studio, beside, project, clip):
    """As when it was saved while some other project was being deleted."""
    worked, skipped, predicted = (studio.upload(project, clip()) for _ in range(3))
    for task in (worked, skipped):
        studio.api("POST", f"/api/tasks/{task}/annotations", json={"result": DRAWN, "was_cancelled": task == skipped})
    studio.api("POST", "/api/predictions", json={"task": predicted, "result": DRAWN, "model_version": "other"})
    uncounted = {"total_annotations": 0, "cancelled_annotations": 0, "total_predictions": 0, "is_labeled": False}
    for task in (worked, skipped, predicted):
        studio.api("PATCH", f"/api/tasks/{task}", json=uncounted)
    assert all(uncounted.items() <= task.items() for task in studio.tasks(project))

    prelabel_project(beside, project, lambda *_: None, FakePrelabeller())
    assert counts(studio, project) == [0, 0, 2]
    assert not any("fps" in task["data"] for task in studio.tasks(project))


def test_videos_that_outgrow_the_cache_are_downloaded_once(studio, beside, start, project, clip, monkeypatch):
    size, downloads, download = 100_000, Counter(), Media._download

    def counted(media, source, *more):
        downloads[source] += 1
        download(media, source, *more)

    monkeypatch.setattr(Media, "_download", counted)
    for name in ["slow", *"abcde"]:
        os.truncate(path := clip(f"{name}.mp4"), size)
        studio.upload(project, path)
    server = start(beside, cache_bytes=9 * size // 2)
    server.connect(project)
    eventually(lambda: server.fake.steps > 150)
    server.fake.release.set()
    eventually(lambda: counts(studio, project) == [1] * 6)
    assert list(downloads.values()) == [1] * 6
