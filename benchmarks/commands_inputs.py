"""The inputs of benchmarks.commands at one scale. Each is made when a row first asks for it."""

import secrets
import shutil
import subprocess
from functools import cached_property
from itertools import count, islice

import numpy as np
from PIL import Image

from benchmarks.assistance_annotator import sequences
from benchmarks.formats import write_truth
from label_configs.roles import shipped_config
from ml_backend.models.store import Kind, ModelStore, Trial
from ml_backend.runtime.settings import Settings
from ml_backend.setup.projects import create_project
from tests.clips import write_video
from tests.command import PACER
from tracks.pictures import decode

FPS, CLIP_WH = 10, (640, 360)
TITLE = f"Benchmark-{secrets.token_hex(4)}"
"""Of the projects that this run makes, and deletes afterwards."""
_SERIALS = count()


def pacer(*arguments):
    subprocess.run([*PACER, *map(str, arguments)], capture_output=True, check=True)


class Inputs:
    """`scale` is 1 or 10. Properties give what stands in a command line: a path or a project's number."""

    def __init__(self, data, work, scale, start_studio):
        self.data, self.scale, self._start_studio = data, scale, start_studio
        self.folder = work / f"x{scale}"
        self.folder.mkdir()
        self.crowd = max(sequences(data, "mot"), key=lambda sequence: sequence.video.size_wh)

    @property
    def studio(self):
        return self._start_studio()

    @cached_property
    def _pictures(self):
        """Every third of the largest sequence's first 300."""
        frames = islice(decode(self.data / self.crowd.path, self.crowd.video), 0, 300, 3)
        return [frame.picture(CLIP_WH) for frame in islice(frames, 10 * self.scale)]

    def _copy(self, source, name):
        """A box that players skip makes it a new video to every cache."""
        path = self.folder / f"{next(_SERIALS)}_{name}.mp4"
        path.write_bytes(source.read_bytes() + b"\0\0\0\x0cfree" + next(_SERIALS).to_bytes(4))
        return path

    @cached_property
    def _long(self):
        return write_video(self.folder / "long.mp4", self._pictures * 3, fps=FPS)

    @cached_property
    def _short(self):
        return write_video(self.folder / "short.mp4", self._pictures[:5], fps=FPS)

    @property
    def video(self):
        """3 seconds."""
        return self._copy(self._long, "video")

    @property
    def clips(self):
        """Two of half a second, from two cameras."""
        return [self._copy(self._short, f"c{number % 2 + 1}") for number in range(2 * self.scale)]

    @cached_property
    def tracked(self):
        pacer("track", self.video, "-o", path := self.folder / "tracked.json")
        return path

    def _truth(self, name, rows, track_length):
        write_truth(path := self.folder / f"{name}.txt", rows * self.scale, track_length)
        return path

    def _tasks(self, truth):
        pacer("import", "mot", truth, "-o", truth.with_suffix(".json"), "--size", "1920x1080", "--fps", 30)
        return truth.with_suffix(".json")

    @cached_property
    def truth(self):
        return self._truth("truth", 10_000, 100)

    @cached_property
    def tasks(self):
        return self._tasks(self.truth)

    @cached_property
    def detections(self):
        return self._truth("detections", 10_000, 1)

    @cached_property
    def detection_tasks(self):
        return self._tasks(self.detections)

    @cached_property
    def clip_truth(self):
        """Ten tracks on all frames of `video`."""
        frames, ids = np.divmod(np.arange(300 * self.scale), 10)
        xywh = np.random.default_rng(0).normal(100, 3, (len(ids), 4))
        np.savetxt(path := self.folder / "clip.txt", np.column_stack([frames + 1, ids, xywh]), "%.1f", ",")
        return path

    @cached_property
    def results(self):
        lines = (self.data / "results/boston-2017-hms.csv").read_bytes().splitlines(keepends=True)
        (path := self.folder / "results.csv").write_bytes(b"".join(lines[: 1000 * self.scale + 1]))
        return path

    @cached_property
    def scores(self):
        rows = enumerate(np.random.default_rng(0).integers(5, 26, 1000 * self.scale))
        (path := self.folder / "scores.csv").write_text("camera,score\n" + "".join(f"{a},{b}\n" for a, b in rows))
        return path

    @cached_property
    def photos(self):
        (folder := self.folder / "photos").mkdir()
        for path in sorted(self.data.glob("bibs/images/*"))[: self.scale]:
            shutil.copy(path, folder)
        return folder

    @cached_property
    def gallery(self):
        """Ten identities with five crops each, cut at random."""
        random, picture = np.random.default_rng(0), self._pictures[0]
        for number in range(50 * self.scale):
            (folder := self.folder / "gallery" / str(number // 5)).mkdir(parents=True, exist_ok=True)
            x, y = random.integers(np.subtract(CLIP_WH, (64, 128)))
            Image.fromarray(picture[y : y + 128, x : x + 64]).save(folder / f"{number}_c{number % 5}.jpg")
        return folder.parent

    @cached_property
    def learnt(self):
        """The name of a shelf with ten versions."""
        shelf = ModelStore(Settings.from_environment(), name := f"x{self.scale}")
        for number in range(10 * self.scale):
            shelf.offer(Kind.FILTER, bytes(number), Trial("share", "nothing", 0, 1, True), str(number))
        return name

    def new_project(self, files):
        assert self.studio
        return create_project(Settings.from_environment(), TITLE, shipped_config("video"), files)

    @cached_property
    def project(self):
        """Of `clips`, without pre-labels until a row makes them."""
        return self.new_project(self.clips)

    @cached_property
    def other_project(self):
        return self.new_project([])

    @cached_property
    def worked(self):
        """The same project, with every second task submitted: one track deleted, and the others named."""
        pacer("prelabel", self.project)
        for task in self.studio.tasks(self.project)[::2]:
            regions = [one for one in task["predictions"][0]["result"] if one["type"] == "videorectangle"][1:]
            names = [
                region | {"from_name": "identity", "type": "textarea", "value": {"text": [f"runner{number}"]}}
                for number, region in enumerate(regions)
            ]
            work = {"result": regions + names, "parent_prediction": task["predictions"][0]["id"]}
            self.studio.api("POST", f"/api/tasks/{task['id']}/annotations", json=work)
        return self.project
