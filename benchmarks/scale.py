"""A project, through the commands and a real Label Studio: each step's time and peak memory, and the storage.

    python -m benchmarks.scale DATA 3264               # many tiny tasks
    python -m benchmarks.scale DATA 4 --seconds 95     # the largest sequence, looped at 720p and 30 frames a second

A tiny task is two frames of the first sequence in DATA/mot, and the detector looks at them 160 pixels wide, so that the
time is mostly that of handling tasks. No two files are alike, so no cache helps. The benchmark starts a Label
Studio of its own, in a temporary folder.
"""

import argparse
import os
import re
import shutil
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil

from benchmarks.footage import looped
from ml_backend.prelabel.delivery import Delivery
from ml_backend.runtime.settings import Settings
from ml_backend.setup.local_studio import local_studio
from ml_backend.setup.processes import free_port
from ml_backend.studio.client import Studio
from ml_backend.wiring import make_prelabeller
from tests.clips import write_video
from tests.command import PACER
from tracks.pictures import decode
from tracks.video import probe


def write_clips(data, folder, count, seconds):
    sources = sorted(data.glob("mot/*/video.mp4"))
    if seconds:
        video = looped(max(sources, key=lambda path: probe(path).size_wh), folder / "clip.mp4", seconds).read_bytes()
    else:
        pictures = [frame.picture((320, 176)) for frame in islice(decode(sources[0], probe(sources[0])), 2)]
        video = write_video(folder / "clip.mp4", pictures, fps=6).read_bytes()
    clips = [folder / f"clip{number:05}.mp4" for number in range(count)]
    for number, clip in enumerate(clips):
        clip.write_bytes(video + b"\0\0\0\x0cfree" + number.to_bytes(4))  # A box that players skip.
    return clips


class Meter:
    def __init__(self, server, count):
        self._log, self._server, self._count = server.log, psutil.Process(server.process.pid), count
        self.restart()
        print("| Step | Seconds | Pacer's CPU s | Label Studio's CPU s | Requests a task | Pacer's peak MB |")
        print("|---|---:|---:|---:|---:|---:|")

    def restart(self):
        self._start, self._peak = self._now(), 0

    def _now(self):
        requests = len(re.findall(rb'HTTP/1\.1" \d', self._log.read_bytes())) / 2  # It logs each twice.
        running = sum(sum(each.cpu_times()[:4]) for each in psutil.Process().children() if each != self._server)
        return time.monotonic(), sum(os.times()[:4]) + running, sum(self._server.cpu_times()[:2]), requests

    def report(self, step):
        seconds, own, theirs, requests = (now - start for now, start in zip(self._now(), self._start, strict=True))
        figures = f"{seconds:.1f} | {own:.1f} | {theirs:.1f} | {requests / self._count:.2f} | {self._peak >> 20 or ''}"
        print(f"| {step} | {figures} |", flush=True)
        self.restart()

    def run(self, step, *arguments, first=None):
        """Memory is summed over the command's processes. `first` names its part until it prints a line."""
        self.restart()
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = psutil.Popen([*PACER, *map(str, arguments)], stdout=output, stderr=errors)
            while process.poll() is None:
                with suppress(psutil.Error):
                    sizes = (each.memory_info().rss for each in (process, *process.children()))
                    self._peak = max(self._peak, sum(sizes))
                if first and output.tell():
                    first = self.report(first)
                time.sleep(0.1)
            errors.seek(0)
            assert not process.returncode, errors.read().decode()[-2000:]
        self.report(step)


def megabytes(*paths):
    return sum(file.stat().st_size for path in paths for file in (path, *path.rglob("*")) if file.is_file()) / 1e6


def measure(clips, work, server):
    settings, meter = Settings.from_environment(), Meter(server, len(clips))
    studio, prelabeller = Studio(settings), make_prelabeller(settings)
    prelabeller.models.load()
    database = megabytes(work / "studio/label_studio.sqlite3")
    meter.run("`pacer create`: pre-labels", "create", "Scale", *clips, first="`pacer create`: tasks")
    project = next(studio.projects())["id"]
    meter.run("`pacer prelabel`, with nothing to do", "prelabel", project)
    meter.run("`pacer export mot`", "export", "mot", "--project", project, "--predictions", "-o", work / "mot")

    delivery = Delivery(settings, prelabeller)
    listed = sum(1 for _ in delivery.pending(project, delivery.recipe(project)[0], "pacer-next"))
    meter.report("The server's scan, with all to do")
    counts = Counter(task["total_predictions"] for task in studio.tasks(project, include="id,total_predictions"))
    assert counts == {1: len(clips)} and listed == len(list(work.glob("mot/*/gt/gt.txt"))) == len(clips)
    database = megabytes(work / "studio/label_studio.sqlite3") - database
    kept = (path for path in settings.home.glob("cache/files-*/*") if path.suffix != ".mp4")
    sizes = {
        "video": megabytes(*clips),
        "Label Studio's database": database,
        "Pacer's cache, without the video": megabytes(*kept),
    }
    sizes["export"] = megabytes(work / "mot")
    print("MB a task:", "; ".join(f"{name} {size / len(clips):.3f}" for name, size in sizes.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("count", type=int, help="of tasks")
    parser.add_argument("--seconds", type=int, help="of each video")
    parser.add_argument("--local-files", action="store_true", help="serve the videos from disk, with no upload")
    parser.add_argument("--studio", type=Path, help="a Label Studio data folder to copy, which saves building one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder).resolve()
        (videos := work / "media/videos").mkdir(parents=True)
        clips = write_clips(options.data, videos, options.count, options.seconds)
        if options.studio:
            shutil.copytree(options.studio, work / "studio")
        # Only the converted models are taken from the user's own home.
        (models := Settings.from_environment().home / "cache/models").mkdir(parents=True, exist_ok=True)
        (work / "home/cache").mkdir(parents=True)
        (work / "home/cache/models").symlink_to(models)
        with local_studio(work / "studio", free_port(), work / "media") as local:
            local.server.wait_until_up()
            os.environ.update(
                LABEL_STUDIO_URL=local.server.url,
                LABEL_STUDIO_API_KEY=local.login.token,
                LOCAL_FILES_DOCUMENT_ROOT=str(work / "media") if options.local_files else "",
                PACER_HOME=str(work / "home"),
                PACER_DETECTOR_SIZE="" if options.seconds else "160",
                PACER_URL=f"127.0.0.1:{free_port()}",
            )
            measure(clips, work, local.server)


if __name__ == "__main__":
    main()
