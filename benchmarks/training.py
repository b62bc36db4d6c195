"""Teaching a new object: click and Track on a video's first frames, submit, `pacer train`, and score the pre-labels.

    python -m benchmarks.training DATA [NAME:FRAMES...]

DATA/sot holds a folder per sequence with video.mp4 and groundtruth.txt. Pacer runs with the settings in the
environment, and needs a running Label Studio. Each sequence gets a project there with the video twice: one task is
labelled on its first FRAMES and submitted, and the other's pre-labels are scored on the later frames.
"""

import argparse
import os
import re
import resource
import subprocess
import time
from pathlib import Path

import numpy as np

from benchmarks.assistance import AIM, CLICK_EVERY, backend
from benchmarks.assistance_annotator import Annotator, Sequence, Target
from label_configs.roles import shipped_config
from ml_backend.runtime.settings import Settings
from ml_backend.setup.projects import connect, create_project
from ml_backend.studio.client import Studio
from tests.assist.pressing import box_on
from tests.command import PACER, eventually
from tracks.boxes import iou, to_xyxy
from tracks.video import probe

LABEL = "Toy"
CONFIG = shipped_config("video").replace('"Person"', f'"{LABEL}"')


def clicked(url, sequence):
    """The editor's results after a click every few frames and one press, and their IoU with the truth."""
    annotator = Annotator(url, sequence, sequence.targets[0])
    rows = np.union1d(np.arange(0, len(annotator.truth), CLICK_EVERY), [len(annotator.truth) - 1])
    annotator.click(rows, annotator.aim(np.random.default_rng(0), AIM)[rows], closed=True)
    annotator.desk.config, annotator.desk.of("target")["value"]["labels"] = CONFIG, [LABEL]
    overlaps = annotator.press()
    return annotator.desk.results, overlaps


def timed_training(project):
    """Seconds on the clock and of the processor."""
    start, used = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run([*PACER, "train", str(project)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    print(re.sub(r"(?m)^", "  ", done.stdout.strip()))
    return time.perf_counter() - start, sum(os.times()[2:4]) - used


def report(prediction, truth_xyxy, size_wh, first):
    tracks = [each["value"] for each in prediction["result"] if each["value"].get("labels") == [LABEL]]
    found = boxes = 0
    for frame in range(first, len(truth_xyxy)):
        shown = [box for track in tracks if (box := box_on(track["sequence"], frame + 1)) is not None]
        xyxy = to_xyxy(np.reshape(shown, (-1, 4)) * (size_wh * 2) / 100)
        found, boxes = found + (iou(xyxy, truth_xyxy[frame]) >= 0.5).any(), boxes + len(shown)
    later = len(truth_xyxy) - first
    print(f"  found at IoU 0.5 in {found / later:.1%} of the {later} later frames")
    print(f"  {boxes - found} false boxes on them; {len(tracks)} tracks in the whole video", flush=True)


def run(settings, url, data, name, frames, keep):
    path, studio = Path("sot", name, "video.mp4"), Studio(settings)
    truth = to_xyxy(np.loadtxt(data / path.with_name("groundtruth.txt"), delimiter=",") - [1, 1, 0, 0])
    video = probe(data / path)
    results, overlaps = clicked(url, Sequence(path, video, [Target(1, truth[:frames])]))
    print(f"{name}: {frames} frames labelled by clicks, at a mean IoU of {overlaps.mean():.2f}", flush=True)
    project = create_project(settings, f"Training on {name}", CONFIG, [data / path])
    try:
        connect(settings, studio, project, url)
        (labelled,) = studio.tasks(project, full=False)
        (other,) = studio.import_tasks(project, [{"data": labelled["data"]}])
        studio.add_annotation(labelled["id"], {"result": results})
        seconds, used = timed_training(project)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
        print(f"  trained in {seconds:.0f} s ({used:.0f} s of processor time, {peak:.1f} GB at most)", flush=True)
        report(eventually(lambda: studio.predictions(other))[0], truth, video.size_wh, frames)
    finally:
        if not keep:
            studio.delete_project(project)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sequences", nargs="*", default=["Lemming:400", "Tiger1:120"], metavar="NAME:FRAMES")
    parser.add_argument("--keep", action="store_true", help="leave the projects in Label Studio")
    arguments = parser.parse_args()
    with backend(arguments.data.resolve()) as url:
        for name, frames in (each.split(":") for each in arguments.sequences):
            run(Settings.from_environment(), url, arguments.data.resolve(), name, int(frames), arguments.keep)


if __name__ == "__main__":
    main()
