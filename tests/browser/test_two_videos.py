"""A task with two videos, from pre-labels to the export, in the real editor and with real weights."""

import numpy as np
import pytest

from label_configs.roles import shipped_config
from ml_backend.runtime.settings import Settings
from ml_backend.server.serving import listening
from ml_backend.studio.client import Studio
from tests.assist import swaying
from tests.browser import sliding
from tests.browser.test_assistance import Annotator, answered
from tests.command import eventually, pacer
from tests.editor import SELECTED
from tests.formats.samples import rows, seqinfo

CONFIG = """<View><View style="display: flex; gap: 8px">{}</View></View>""".format(
    "".join(
        f"""<View style="width: 50%">
          <Labels name="vehicles_{side}" toName="{side}"><Label value="Bus"/></Labels>
          <Labels name="people_{side}" toName="{side}"><Label value="Person"/></Labels>
          <Video name="{side}" value="${side}" frameRate="$fps_{side}" height="260"/>
          <VideoRectangle name="box_{side}" toName="{side}"/>
        </View>"""
        for side in ("left", "right")
    )
)


def boxes(editor, side):
    return {each["id"]: each["value"] for each in editor.results() if each["from_name"] == f"box_{side}"}


@pytest.mark.usefixtures("browser")
def test_each_video_is_pre_labelled_tracked_and_exported_by_itself(own_home, studio, editor, tmp_path):
    given, page = own_home | studio.environment, editor.page
    project = studio.new_project(shipped_config("video"))  # Uploads are refused under a config of two videos.
    clips = sliding.write_clip(tmp_path / "slide.mp4"), swaying.write_clip(tmp_path / "sway.mp4")
    with clips[0].open("rb") as left, clips[1].open("rb") as right:
        addresses = Studio(Settings.from_environment(given)).upload(project, [("slide.mp4", left), ("sway.mp4", right)])
    studio.api("PATCH", f"/api/projects/{project}", json={"label_config": CONFIG})
    data = dict(zip(("left", "right"), addresses, strict=True))
    studio.api("POST", f"/api/projects/{project}/import", json=[{"data": data}])

    with listening(Settings.from_environment(given), "127.0.0.1", 0) as backend:
        pacer(given | {"PACER_URL": backend.settings.backend_url}, "connect", project)
        (task,) = eventually(lambda: [task for task in studio.tasks(project) if task["predictions"]])
        page.set_viewport_size({"width": 1366, "height": 768})
        editor.open(project, task["id"])
        page.wait_for_function(f"{SELECTED}.objects.every(tag => tag.type !== 'video' || tag.length > 1)")
        for side in data:
            assert {value["labels"][0] for value in boxes(editor, side).values()} == {"Person", "Bus"}
        before = boxes(editor, "left"), boxes(editor, "right")

        # The ball is in the second video only.
        area = page.locator(".lsf-video__main").nth(1).bounding_box()
        zoom = page.evaluate(f"{SELECTED}.names.get('right').ref.current.zoom")
        middle = np.array([area["x"] + area["width"] / 2, area["y"] + area["height"] / 2])
        corner = middle + (swaying.centre(swaying.true_box("ball", 1)) / 100 - 0.5) * swaying.SIZE_WH * zoom
        page.locator(".lsf-label", has_text="Person").nth(1).click()
        page.mouse.move(*(corner - 9 * zoom))
        page.mouse.down()
        page.mouse.move(*(corner + 9 * zoom), steps=5)
        page.mouse.up()
        (ball,) = eventually(lambda: boxes(editor, "right").keys() - before[1].keys())
        page.mouse.click(*corner)

        def press():
            answered(editor, page.locator(".lsf-label", has_text="Track").nth(1).click)
            return not Annotator(editor).status().startswith("Analysing")

        eventually(press)
        assert len(boxes(editor, "right")[ball]["sequence"]) > 2, Annotator(editor).status()
        assert boxes(editor, "left") == before[0]
        editor.submit()

    pacer(given, "export", "mot", "--project", project, "-o", tmp_path / "out")
    for name, clip, count in (("slide", sliding, len(before[0])), ("sway", swaying, len(before[1]) + 1)):
        assert int(seqinfo(tmp_path / "out" / name)["imWidth"]) == clip.SIZE_WH[0]
        assert len(set(rows(tmp_path / "out" / name / "gt/gt.txt")[:, 1])) == count
    found = rows(tmp_path / "out/sway/gt/gt.txt")
    (on_30,) = found[(found[:, 0] == 30) & (found[:, 4] < 30) & (found[:, 5] < 30)]
    true_centre = swaying.centre(swaying.true_box("ball", 30)) * swaying.SIZE_WH / 100
    assert swaying.centre(on_30[2:6]) == pytest.approx(true_centre, abs=6)
