"""Assisted editing in the real editor, with real weights. A page is slow to load, so each test takes many steps."""

import re

import numpy as np
import pytest
from PIL import Image

from label_configs.roles import read_roles, shipped_config
from ml_backend.runtime.settings import Settings
from ml_backend.server.serving import listening
from ml_backend.setup.demo import street_photo
from tests.assist import crossing, swaying
from tests.assist.pressing import box_on, key
from tests.assist.swaying import centre, click_on, share_on, true_box
from tests.browser.sliding import IN_PHOTO, in_pixels, overlap
from tests.browser.test_prelabels import stock_template
from tests.command import eventually, pacer
from tests.editor import SELECTED, VIDEO

pytestmark = pytest.mark.usefixtures("weights", "browser")


@pytest.fixture(scope="module")
def settings(own_home, studio):
    given = own_home | studio.environment | {"PACER_OPEN_WAIT": "80"}
    with listening(Settings.from_environment(given), "127.0.0.1", 0) as backend:
        yield given | {"PACER_URL": backend.settings.backend_url}


def connected_task(settings, studio, config, path):
    project = studio.new_project(config)
    task = studio.upload(project, path)
    said = pacer(settings, "connect", project)
    return project, task, said


def answered(editor, act):
    with editor.page.expect_response(lambda response: "interactive-annotating" in response.url) as response:
        act()
    response.value.finished()
    editor.page.wait_for_function("!window.Htx.awaitingSuggestions")


class Annotator:
    """At the stock template's 25 frames a second, on a clip of 30."""

    def __init__(self, editor):
        self.editor, self.page = editor, editor.page

    def status(self):
        return self.page.locator(".pacer-status p").inner_text()

    def press(self):
        def once():
            answered(self.editor, lambda: self.page.keyboard.press("t"))
            return not self.status().startswith("Analysing")

        eventually(once)
        return self.status()

    def command(self, text):
        field = self.page.locator("[placeholder^=command]")
        field.fill(text)
        answered(self.editor, lambda: field.press("Enter"))
        field.blur()
        return self.status()

    def values(self, tag):
        return {each["id"]: each["value"] for each in self.editor.results() if each["from_name"] == tag}

    def sequence(self, region):
        return self.values("box")[region]["sequence"]

    def on(self, region, name, frames=range(1, 76)):
        sequence = self.sequence(region)
        return share_on(name, lambda picture: box_on(sequence, frame_of[picture]), map(picture_of, frames))

    def select(self, region):
        self.page.keyboard.press("Escape")
        self.editor.click(*centre(self.editor.boxes()[region]))

    def draw(self, frame, xywh):
        self.page.keyboard.press("Escape")
        self.editor.seek(frame)
        before = self.editor.boxes()
        self.editor.choose_label("Other")
        self.editor.drag(xywh[:2], xywh[:2] + xywh[2:])
        (region,) = self.editor.boxes().keys() - before.keys()
        return region

    def move(self, region, frame, name):
        self.page.keyboard.press("Escape")
        self.editor.seek(frame)
        self.editor.drag(centre(self.editor.boxes()[region]), centre(true_box(name, picture_of(frame))))

    def follow(self, region, box_at, last):
        """Hold the box during playback, which waits for the mouse however busy the machine is."""
        play_on = f"""async () => {{
            const speed = rate => document.querySelectorAll('video').forEach(video => video.playbackRate = rate);
            const start = {VIDEO}.frame;
            speed(0.25);
            while ({VIDEO}.frame === start) await new Promise(requestAnimationFrame);
            speed(0);
            return {VIDEO}.frame;
        }}"""
        self.page.mouse.move(*self.editor.on_screen(*centre(self.editor.boxes()[region])))
        self.page.mouse.down()
        self.page.keyboard.press("Control+Alt+Space")
        while (frame := self.page.evaluate(play_on)) < last:
            self.page.mouse.move(*self.editor.on_screen(*centre(box_at(frame))))
        self.page.mouse.up()
        self.page.keyboard.press("Control+Alt+Space")


def picture_of(frame):
    """Both from 1."""
    return int((frame - 1) * 1.2 + 0.07) + 1


frame_of = {picture_of(frame): frame for frame in range(1, 76)}


def test_a_connected_stock_project_gets_all_the_assistance(settings, studio, editor, tmp_path):
    project, task, said = connected_task(settings, studio, stock_template(), swaying.write_clip(tmp_path / "sway.mp4"))
    assert "the Track key" in said
    roles = read_roles(studio.api("GET", f"/api/projects/{project}")["label_config"])
    assert (roles.labels_tag, roles.frame_rate) == ("videoLabels", "25.0")
    eventually(lambda: studio.tasks(project)[0]["predictions"])
    editor.open(project, task)
    person, page = Annotator(editor), editor.page

    # From a pre-label to its Check marks by hotkeys.
    proposed = max(editor.boxes(), key=lambda region: person.on(region, "jacket"))
    person.select(proposed)
    assert re.match(r"Move \S{16}\s+Area \S{16}", page.locator(".lsf-detailed-region__meta-text").inner_text())
    marks = [each["start"] for each in person.values("span")[f"check-{proposed}"]["ranges"] if each["start"] > 1]
    page.keyboard.press("Alt+.")
    page.locator(".lsf-keypoints_selected", has_text="Check").wait_for(state="attached")
    assert marks
    for mark in marks:
        page.wait_for_timeout(500)  # The hotkey learns of a new selection or frame only after the next render.
        page.keyboard.press("Control+Alt+ArrowRight")
        page.wait_for_function(f"{VIDEO}.frame === {mark}")

    # A correction changes one track, and one undo takes the answer back.
    editor.seek(30)
    page.keyboard.press("Escape")
    x, y = centre(editor.boxes()[proposed])
    editor.drag((x, y), (x + 1, y))
    person.select(proposed)
    before = person.values("box")
    worst = int(re.search(r"Check frame (\d+)", person.press())[1])
    after = person.values("box")
    assert [region for region in before if before[region] != after[region]] == [proposed]
    assert [each for each in before[proposed]["sequence"] if each["frame"] == 30].pop() in after[proposed]["sequence"]
    assert {"start": worst, "end": worst} in person.values("span")[f"check-{proposed}"]["ranges"]
    page.keyboard.press("Control+z")
    assert person.values("box") == before
    page.evaluate(f"{SELECTED}.deleteAllRegions()")

    # Two keyframes, a click, and a path.
    keyed = person.draw(1, true_box("walker", 1))
    person.move(keyed, 75, "walker")
    assert person.on(keyed, "walker") < 0.5
    person.select(keyed)
    person.press()
    assert person.on(keyed, "walker") > 0.9

    clicked = person.draw(20, click_on("coat", picture_of(20)))
    person.select(clicked)
    person.press()
    assert person.on(clicked, "coat") > 0.8

    followed = person.draw(1, click_on("jacket", 1))
    person.follow(followed, lambda frame: true_box("jacket", picture_of(frame)), 50)
    assert len(person.sequence(followed)) > 8
    editor.seek(person.sequence(followed)[-1]["frame"])
    person.select(followed)
    person.press()
    assert person.on(followed, "jacket", range(1, 50)) > 0.7

    assert "Did you mean trim" in person.command("trmi 5 40")
    person.command("trim 5 40")
    whole = person.sequence(followed)
    assert "from frame 20 on" in person.command("split 20")
    assert len(person.values("box")) == 4
    page.keyboard.press("Control+z")
    assert (len(person.values("box")), person.sequence(followed)) == (3, whole)

    saved = editor.submit()["result"]
    assert {tuple(each["value"]["labels"]) for each in saved if each["from_name"] == "box"} == {("Other",)}
    assert len({each["value"]["text"][0] for each in saved if each["from_name"] == "who"}) == 3
    assert {each["from_name"] for each in saved} == {"box", "who", "span", "status"}
    pacer(settings, "export", "vitbat", "--project", project, "-o", tmp_path / "out")
    assert not any("Check" in path.read_text() for path in (tmp_path / "out").rglob("*.*"))
    assert len((tmp_path / "out" / "sway_IndividualBehavior.txt").read_text().strip().splitlines()) == 1, "a header"


def test_a_press_does_only_what_was_just_asked(settings, studio, editor, tmp_path):
    """No label matches a class of the detector, so there are no pre-labels in the way."""
    config = shipped_config("behaviours").replace("Person", "Other").replace('"$fps"', '"25"')
    project, task, _ = connected_task(settings, studio, config, swaying.write_clip(tmp_path / "sway.mp4"))
    editor.open(project, task)
    person, page = Annotator(editor), editor.page

    def name(region):
        return person.values("who")[region]["text"][0]

    def press_on(region):
        person.select(region)
        return person.press()

    # The class may come after the Track key, and further presses keep it.
    box = true_box("jacket", 1)
    editor.drag(box[:2], box[:2] + box[2:])
    (jacket,) = editor.boxes()
    assert press_on(jacket).startswith("Tracked P1.")
    answered(editor, lambda: editor.choose_label("Other"))
    for _ in range(2):
        assert person.values("box")[jacket]["labels"] == ["Other"]
        assert person.press().startswith("Nothing has changed in P1.")

    # A box that was left stays, whether or not the selected track has changed.
    left = person.draw(1, true_box("walker", 1))
    assert press_on(jacket).startswith("Nothing has changed in P1.")
    coat = person.draw(1, true_box("coat", 1))
    assert press_on(coat).startswith("Tracked P2.")
    assert len(person.sequence(left)) == 1
    assert press_on(left).startswith("Tracked P3.")

    # So does a track whose answer was undone.
    page.keyboard.press("Control+z")
    assert press_on(coat).startswith("Nothing has changed in P2.")
    assert len(person.sequence(left)) == 1

    # A command that never arrived is not run by a later press.
    whole = person.sequence(jacket)
    person.select(jacket)
    page.route("**/interactive-annotating*", lambda route: route.fulfill(json={"errors": ["no backend"]}), times=1)
    person.command("trim 4 60")
    assert "Not run: trim 4 60 on P1." in press_on(coat)
    assert (person.sequence(jacket), person.values("cmd")) == (whole, {})

    # A split keeps a span's newest end, and the track's values.
    person.select(jacket)
    page.get_by_label("Ellipse").click()
    person.command("does Walking 10 50")
    (span,) = (region for region, value in person.values("span").items() if value["timelinelabels"] == ["Walking"])
    eventually(lambda: span in str(studio.api("GET", f"/api/tasks/{task}/drafts")) or page.wait_for_timeout(200))
    page.evaluate(f"id => {SELECTED}.regions.find(region => region.cleanId === id).setRange([10, 66])", span)
    assert person.command("split 40").endswith("Spans that followed: 1.")
    editor.screenshot(tmp_path / "split.png")
    (tail,) = person.values("box").keys() - {jacket, coat, left}
    walks = {name(each): value["ranges"] for each, value in person.values("span").items() if "Walking" in str(value)}
    assert walks == {"P1": [{"start": 10, "end": 39}], name(tail): [{"start": 40, "end": 66}]}
    assert [person.values("shape")[region]["choices"] for region in (jacket, tail)] == [["Ellipse"]] * 2

    # An undone command stays undone.
    page.keyboard.press("Control+z")
    press_on(coat)
    assert person.sequence(jacket) == whole

    # Late pre-labels bring neither a target that has a box, tracked or not, nor one that was deleted.
    late = [
        {"id": f"late-{who}", "from_name": "box", "to_name": "video", "type": "videorectangle"}
        | {"value": {"labels": ["Other"], "sequence": [key(at, true_box(who, picture_of(at))) for at in range(1, 76)]}}
        for who in ("jacket", "walker", "ball")
    ]
    studio.api("POST", "/api/predictions/", json={"task": task, "result": late})
    assert person.command("prelabels").startswith("Added 1 pre-labels.")
    assert person.values("box").keys() == {jacket, coat, left, "late-ball"}

    # Deleting a track is no press.
    page.evaluate(f"{SELECTED}.regions.find(region => region.cleanId === 'late-ball').deleteRegion()")
    page.wait_for_timeout(500)
    page.wait_for_function("!window.Htx.awaitingSuggestions")
    assert len(person.sequence(left)) == 1
    assert "type prelabels all" in person.command("prelabels")

    page.set_viewport_size({"width": 1366, "height": 768})
    saved = editor.submit()["result"]
    assert [each["value"]["labels"] for each in saved if each["from_name"] == "box"] == [["Other"]] * 3
    assert {each["from_name"] for each in saved} == {"box", "who", "span", "shape", "status"}


def test_swapped_hidden_lost_and_quick_targets(settings, studio, editor, tmp_path):
    """No label matches a class of the detector, so the only pre-labels are the test's."""
    config = shipped_config("video").replace("Person", "Other").replace('"$fps"', '"30"')
    project, task, _ = connected_task(settings, studio, config, crossing.write_clip(tmp_path / "crossing.mp4"))
    studio.api("POST", "/api/predictions/", json={"task": task, "result": crossing.swapped("Other")})
    editor.page.set_viewport_size({"width": 1366, "height": 768})
    editor.open(project, task)
    person, page = Annotator(editor), editor.page

    def on(region, name, frames=crossing.ALL):
        sequence = person.sequence(region)
        return crossing.share_on(name, lambda frame: [box_on(sequence, frame)], frames)

    def put_on(region, name, frame):
        editor.drag(centre(editor.boxes()[region]), centre(crossing.true_box(name, frame)))
        return press_on(region)

    def press_on(region):
        person.select(region)
        return person.press()

    # A path, by a hand that is three frames late on a quick target.
    held = person.draw(1, np.concatenate([centre(crossing.true_box("ball", 1)) - (0.8, 1.4), (1.6, 2.8)]))
    person.follow(held, lambda frame: crossing.true_box("ball", max(frame - 3, 1)), 50)
    editor.seek(person.sequence(held)[-1]["frame"])
    press_on(held)
    assert on(held, "ball", range(1, 48)) > 0.7
    page.evaluate(f"id => {SELECTED}.regions.find(region => region.cleanId === id).deleteRegion()", held)

    # One box undoes a swap for both tracks, and one undo takes both back.
    page.keyboard.press("Escape")
    editor.seek(120)
    before = person.sequence("P2")
    assert "P2 changed with it" in put_on("P1", "east", 120)
    editor.screenshot(tmp_path / "swap.png")
    assert min(on("P1", "east"), on("P2", "west")) > 0.95
    page.keyboard.press("Control+z")
    assert person.sequence("P2") == before

    # A lost target is said. Past its end the editor offers only a keyframe with interpolation off.
    kite = person.draw(1, crossing.true_box("kite", 1))
    assert re.search(r"P4 is lost after frame [23]\d: put its box on a later frame", press_on(kite))
    editor.screenshot(tmp_path / "lost.png")
    editor.seek(115)
    page.get_by_label("Hop backward").locator("xpath=preceding::button[2]").click(timeout=9000)  # Toggle Keypoint
    page.keyboard.press("Escape")
    assert "lost" not in put_on(kite, "kite", 115)
    assert on(kite, "kite", range(115, 151)) > 0.9

    # A true box on a hidden target costs no frames.
    ball = person.draw(1, crossing.true_box("ball", 1))
    editor.seek(150)
    put_on(ball, "ball", 150)
    right = on(ball, "ball")
    page.keyboard.press("Escape")
    editor.seek(crossing.BALL_HIDDEN)
    assert put_on(ball, "ball", crossing.BALL_HIDDEN).startswith("Tracked P5.")
    assert on(ball, "ball") >= right > 0.5


def test_clicks_and_rough_rectangles_on_an_image(settings, studio, editor, tmp_path):
    """No label matches a class of the detector, so there are no pre-labels in the way."""
    Image.fromarray(street_photo()).save(tmp_path / "street.jpg")
    config = shipped_config("image").replace("Person", "Thing")
    editor.open(*connected_task(settings, studio, config, tmp_path / "street.jpg")[:2])
    page = editor.page
    page.get_by_text("Auto-Annotation").click()

    def on_screen(x, y):
        corner = page.locator(".konvajs-content").first.bounding_box()
        scale = page.evaluate(f"{SELECTED}.objects[0].stageWidth") / 810
        return corner["x"] + x * scale, corner["y"] + y * scale

    def choose(tool):
        page.locator(".lsf-tool_smart").first.hover()
        page.locator(f".lsf-tool_smart[aria-label={tool}]").click()

    def click(label, x, y):
        editor.choose_label(label)
        answered(editor, lambda: page.mouse.click(*on_screen(x, y)))

    def rectangle(start, end):
        editor.choose_label("Thing")
        choose("rectangle-tool")
        page.mouse.move(*on_screen(*start))
        page.mouse.down()
        page.mouse.move(*on_screen(*end), steps=4)
        answered(editor, page.mouse.up)

    def accept():
        """The boxes that are new or changed."""
        page.locator(".lsf-auto-accept__action_type_accept").click()
        new = [each for each in editor.results() if each["id"] not in accepted]
        accepted.update(each["id"] for each in new)
        return [in_pixels([each["value"][side] for side in ("x", "y", "width", "height")], (810, 1080)) for each in new]

    accepted = set()
    choose("key-point-tool")
    for name in ("coat", "jacket"):
        click("Click", *centre(IN_PHOTO[name]))
    coat, jacket = accept()
    assert min(overlap(coat, IN_PHOTO["coat"]), overlap(jacket, IN_PHOTO["jacket"])) > 0.8

    # The first point is a stray one. The rectangles are of another tool, whose requests leave the points out.
    for x, y in ((700, 60), (430, 170), (480, 130), (540, 160), (470, 200)):
        click("Extreme", x, y)
    rectangle((650, 340), (805, 910))
    rectangle((410, 650), (480, 780))
    rectangle((100, 40), (250, 180))
    editor.screenshot(tmp_path / "suggested.png")
    boxes = accept()
    assert len(boxes) == 4
    assert any(np.allclose(box, (430, 130, 110, 70), atol=3) for box in boxes)
    assert max(overlap(box, IN_PHOTO["walker"]) for box in boxes) > 0.85
    snapped = editor.results()
    page.keyboard.press("Control+z")
    assert editor.results() != snapped
    page.keyboard.press("Control+Shift+z")
    assert editor.results() == snapped

    assert [each["value"]["rectanglelabels"] for each in editor.submit()["result"]] == [["Thing"]] * 6
