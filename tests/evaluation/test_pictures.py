"""The rendered video, the report, and blurred heads."""

from pathlib import Path

import av
import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import Image

from exporters.report.legend import distinct_colours, to_lab
from tests.clips import numbered_clip, read_number, write_video
from tests.formats.samples import rows, save, span, still, task, work
from tracks.errors import PacerError
from tracks.video import probe


def pictures(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def nearest(pixel, colours):
    return int(np.abs(np.array([*colours, (128, 128, 128)]) - pixel.astype(int)).sum(axis=1).argmin())


def test_twenty_colours_are_far_apart_to_the_eye():
    lab = to_lab(np.array(distinct_colours(20), dtype=float))
    assert np.linalg.norm(lab[:, None] - lab, axis=-1)[np.triu_indices(20, 1)].min() > 25


@pytest.mark.parametrize(("links", "on", "off"), [("centre", (115, 160), (150, 40)), ("pairs", (70, 160), (115, 160))])
def test_a_render_has_boxes_group_lines_and_a_timeline_in_matching_colours(pacer, links, on, off):
    write_video("clip.mp4", [np.full((200, 400, 3), 128, dtype=np.uint8)] * 10, fps=25)
    people = [still(f"p{n}", 1, 10, x, who=f"P{n}", frames=10) for n, x in ((1, 5), (2, 65), (3, 35))]
    for keyframe in people[2][0]["value"]["sequence"]:
        keyframe["y"] = 70
    save(task(*people, span("w", "Walks", 1, 5, "P2"), span("m", "Member", 3, 10, "P1 P2 P3 G1"), video="clip.mp4"))
    pacer(f"render tasks.json -o shown.mp4 --links {links}")
    shown, colours = pictures("shown.mp4"), distinct_colours(4)
    assert [nearest(shown[0][80, x], colours) for x in (20, 300, 100)] == [0, 1, 4]
    assert [nearest(picture[on], colours) for picture in shown[1:4]] == [4, 3, 3]
    assert nearest(shown[5][off], colours) == 4
    assert nearest(shown[0][208, 200], colours) == 1


def test_a_render_keeps_each_frame_and_its_time_and_never_replaces_its_video(pacer):
    numbered_clip("clip.mp4", 5, times_ms=[0, 33, 67, 200, 233])
    Path("clip.txt").write_text("1,1,5,5,9,9\n")
    pacer("render clip.txt -o out")
    assert list(map(read_number, pictures("out/clip.mp4"))) == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(probe(Path("out/clip.mp4")).times, probe(Path("clip.mp4")).times, atol=1e-4)
    with pytest.raises(PacerError, match="is the video itself"):
        pacer("render clip.txt -o .")


def test_the_report_stands_alone_lists_problems_and_keeps_text_as_text(pacer):
    text = '</title><script>alert("x")</script>'
    good = task(still("a", 1, 10, who=text, label=text), span("s", text, 2, 3, text), span("t", "Sits", 4, 5), id=7)
    twice = task(still("a", who="P1"), still("b", who="P1"), id=8)
    save(
        good | {"predictions": [work(still("a", 1, 5, label=text))]}, twice, task(id=9, annotations=[], video="new.mp4")
    )
    pacer("report tasks.json -o report.html --size 100x100")
    page = BeautifulSoup(Path("report.html").read_text(), "html.parser")
    assert not page.select("script, img, link, iframe, [href], [src]")
    assert [item.text[:58] for item in page.select("li")] == [
        "task 7 (clip): Sits on frames 4 to 5 names nobody",
        "task 8 (clip-8): regions a and b are both P1 on frame 1; r",
        "new: left out: nobody has submitted it",
    ]
    assert "50.0% of effort saved" in page.select_one(".cards").text
    assert [cell.text for cell in page.select("details td")[:6]] == [text, text, "", "1 to 10", "10", "2"]
    drawn = [drawing["aria-label"] for drawing in page.select("svg")]
    assert drawn == ["Success and precision plots", "Behaviours by frame", "In view", "Movement", "Change of area"]


def test_heads_are_blurred_on_every_picture_though_nobody_is_labelled(pacer, shared, weights, monkeypatch):
    for name, value in weights.items():
        monkeypatch.setenv(name, value)
    folder = shared / "data/mot/TUD-Campus"
    write_video("clip.mp4", pictures(folder / "video.mp4")[:4], fps=25)
    save(task(video="clip.mp4"))
    pacer("export mot tasks.json -o plain --frames")
    pacer("export mot tasks.json -o blurred --frames --blur-heads")

    def detail(kind, frame, left, top, width, height):
        head = (left + 0.3 * width, top + 0.02 * height, left + 0.7 * width, top + 0.14 * height)
        grey = np.asarray(Image.open(f"{kind}/clip/img1/{frame:06.0f}.jpg").convert("L").crop(head), dtype=float)
        return np.percentile(np.abs(np.diff(grey, 2, axis=1)), 75)  # Not the seam between two blurs.

    truth = rows(folder / "gt/gt.txt")
    inside = truth[(truth[:, 0] <= 4) & (truth[:, 2] > 0) & (truth[:, 2] + truth[:, 4] < 640)][:, [0, 2, 3, 4, 5]]
    assert len(inside) > 12
    assert all(detail("blurred", *row) < 0.5 * detail("plain", *row) for row in inside)
    legs = inside + np.outer(inside[:, 4], (0, 0, 0.6, 0, 0))
    assert sum(detail("blurred", *row) for row in legs) > 0.9 * sum(detail("plain", *row) for row in legs)
