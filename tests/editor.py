"""Label Studio's editor in a browser, worked as an annotator works it."""

import io

import numpy as np
from PIL import Image

SELECTED = "window.Htx?.annotationStore?.selected"
VIDEO = f"{SELECTED}?.objects.find(tag => tag.type === 'video')"


class Editor:
    """Frames are the editor's, from 1. Places are percent of the picture."""

    def __init__(self, page, url):
        self.page, self.url = page, url

    def log_in(self, email, password):
        self.page.goto(f"{self.url}/user/login/")
        self.page.fill("#email", email)
        self.page.fill("#password", password)
        self.page.click("button[type=submit]")
        self.page.wait_for_url(lambda url: "login" not in url, wait_until="commit")
        # Closing a page while it loads can hang Chromium.
        self.page.wait_for_load_state()
        self.page.goto("about:blank")

    def open(self, project, task=None):
        """Open a task or, without one, the label stream; wait for its video or image."""
        self.page.goto(f"{self.url}/projects/{project}/data?" + (f"task={task}" if task else "labeling=1"))
        self.wait_until_loaded()
        # The page fetches a linked task twice, and on a busy machine has been seen to drop the regions that it copied.
        if task and self.page.evaluate(f"(work => work.parent_prediction && !work.regions.length)({SELECTED})"):
            self.page.reload()
            self.wait_until_loaded()

    def wait_until_loaded(self):
        self.page.wait_for_function(
            f"""{SELECTED}?.objects.some(tag => tag.type === 'video'
                ? tag.length > 1 && tag.ref.current?.videoDimensions.width > 0
                : tag.type === 'image' && tag.imageIsLoaded)"""
        )
        self.page.wait_for_timeout(500)  # The picture is then fitted to its panel.

    def results(self):
        """What Submit would send now."""
        return self.page.evaluate(f"JSON.parse(JSON.stringify({SELECTED}.serializeAnnotation()))")

    def seek(self, frame):
        self.page.evaluate(f"frame => {VIDEO}.setFrame(frame)", frame)
        self.page.wait_for_function(
            f"frame => {VIDEO}.frame === frame && [...document.querySelectorAll('video')].every(v => !v.seeking)",
            arg=frame,
        )
        self.page.wait_for_timeout(300)

    def boxes(self):
        """(x, y, width, height) of each box that the editor draws on the current frame, by region id."""
        return self.page.evaluate(
            f"""(video => Object.fromEntries(video.regs
                .filter(region => region.type === 'videorectangleregion' && region.isInLifespan(video.frame))
                .filter(region => region.getShape(video.frame))
                .map(region => [region.cleanId, (b => [b.x, b.y, b.width, b.height])(region.getShape(video.frame))])
            ))({VIDEO})"""
        )

    def picture(self):
        """The video's picture as it is on screen, boxes included: (height, width, 3) RGB."""
        (left, top), (right, bottom) = self.on_screen(0, 0), self.on_screen(100, 100)
        shot = self.page.screenshot(clip={"x": left, "y": top, "width": right - left, "height": bottom - top})
        return np.asarray(Image.open(io.BytesIO(shot)).convert("RGB"))

    def on_screen(self, x, y):
        area = self.page.locator(".lsf-video__main").bounding_box()
        size, zoom = self.page.evaluate(f"(player => [player.videoDimensions, player.zoom])({VIDEO}.ref.current)")
        return (
            area["x"] + area["width"] / 2 + (x - 50) / 100 * size["width"] * zoom,
            area["y"] + area["height"] / 2 + (y - 50) / 100 * size["height"] * zoom,
        )

    def click(self, x, y):
        self.page.mouse.click(*self.on_screen(x, y))
        self.page.wait_for_timeout(300)

    def drag(self, start, end):
        """Starting inside a box moves it; starting outside all boxes draws one."""
        self.page.mouse.move(*self.on_screen(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.on_screen(*end), steps=5)
        self.page.mouse.up()
        self.page.wait_for_timeout(300)

    def choose_label(self, name):
        self.page.locator(".lsf-label", has_text=name).click()

    def submit(self):
        """Press Submit and return the saved annotation."""
        with self.page.expect_response(lambda r: "/annotations" in r.url and r.request.method == "POST") as saved:
            self.page.click("button[name=submit]")
        assert saved.value.ok, saved.value.text()
        return saved.value.json()

    def screenshot(self, path):
        self.page.screenshot(path=path)
