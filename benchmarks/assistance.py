"""Effort and latency of assisted editing, by the editor's own requests to a `pacer serve` of its own.

    python -m benchmarks.assistance boxes|one_box|clicks|doubt|latency|start... DATA

DATA/sot holds a folder per sequence with video.mp4 and groundtruth.txt, and DATA/mot one with video.mp4 and gt/gt.txt.
Pacer runs with the settings in the environment. `latency` and `start` need a quiet machine, and take about a minute
each. Effort on whole videos is measured by benchmarks.finish.
"""

import argparse
import os
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.assistance_annotator import (
    GOOD_IOU,
    Annotator,
    Sequence,
    Target,
    TimedDesk,
    halving,
    linear_boxes_needed,
    most_doubted,
    sequences,
    worst,
)
from exporters.label_studio.results import results
from label_configs.roles import read_roles, shipped_config
from ml_backend.runtime.settings import Settings
from ml_backend.setup.processes import free_port, service
from ml_backend.vision.dense.footage import Footage
from tracks.annotation import Annotation
from tracks.boxes import centres, sizes, to_xywh
from tracks.pictures import decode
from tracks.thinning import Tolerance
from tracks.track import Keyframes, Span, Track

AIM, PATH_NOISE = 0.05, 0.15
"""Standard deviations, as shares of the box."""
PATH_LAG, CLICK_EVERY, CLICKS_A_SEQUENCE = 3, 15, 10
TIMED_FRAMES, OTHER_TRACKS, STARTING_AT_ONCE = 300, 50, 10
ON_TARGET_IOU = 0.5


@contextmanager
def serving(**environment):
    port = free_port()
    command = [sys.executable, "-m", "ml_backend", "serve", "--port", str(port)]
    environment = os.environ | environment
    with (
        tempfile.TemporaryDirectory() as work,
        service("Pacer", command, environment, port, Path(work) / "log") as server,
    ):
        server.wait_until_up()
        while "models are loaded" not in server.log.read_text():
            server.check()
            time.sleep(0.1)
        yield server


@contextmanager
def backend(media, **environment):
    with serving(LOCAL_FILES_DOCUMENT_ROOT=str(media), **environment) as server:
        yield server.url


def empty_home(home):
    """A PACER_HOME that has nothing but the models."""
    (home / "cache").mkdir(parents=True)
    for folder in ("models", "cache/models"):
        if (kept := Settings.from_environment().home / folder).exists():
            (home / folder).symlink_to(kept)
    return home


def count_boxes(data, kinds, ways):
    with backend(data) as url:
        for kind in kinds:
            print(f"\n{kind:16}{'linear':>14}" + "".join(f"{way.__name__:>14}" for way in ways))
            rows = []
            for sequence in sequences(data, kind):
                linear = sum(linear_boxes_needed(target.xyxy) for target in sequence.targets)
                needed = [sum(Annotator(url, sequence, t).boxes_needed(way) for t in sequence.targets) for way in ways]
                rows.append([linear, *needed])
                print(f"{sequence.name:16}" + "".join(f"{each:14}" for each in rows[-1]), flush=True)
            totals = np.sum(rows, axis=0)
            print(f"{'summed':16}" + "".join(f"{each:14}" for each in totals))
            print(f"{'x fewer':16}" + "".join(f"{totals[0] / each:14.2f}" for each in totals))


def boxes(data):
    count_boxes(data, ["sot"], [worst])


def doubt(data):
    count_boxes(data, ["sot", "mot"], [worst, most_doubted, halving])


def one_box(data):
    """On the first frame. Track is pressed for as long as the status line asks for it."""
    shares = {}
    with backend(data) as url:
        for sequence in sequences(data, "sot"):
            annotator = Annotator(url, sequence, sequence.targets[0])
            annotator.draw([0], annotator.truth[:1], closed=False)
            overlaps = annotator.press()
            while "press again" in annotator.desk.status:
                overlaps = annotator.press()
            shares[sequence.name] = np.mean(overlaps >= ON_TARGET_IOU)
    each = ", ".join(f"{name} {share:.2f}" for name, share in shares.items())
    print(f"One box, share of frames at IoU {ON_TARGET_IOU}: {np.mean(list(shares.values())):.3f} ({each})", flush=True)


def one_click(url, sequence, target, random):
    overlaps = []
    for row in ((np.arange(CLICKS_A_SEQUENCE) + 0.5) * len(target.xyxy) / CLICKS_A_SEQUENCE).astype(int):
        annotator = Annotator(url, sequence, target)
        annotator.click([row], annotator.aim(random, AIM)[[row]], closed=False)
        overlaps.append(annotator.press()[row])
    return overlaps


def several_clicks(url, sequence, target, random):
    annotator, rows = Annotator(url, sequence, target), np.arange(0, len(target.xyxy), CLICK_EVERY)
    annotator.click(rows, annotator.aim(random, AIM)[rows], closed=False)
    return annotator.press() >= GOOD_IOU


def path(url, sequence, target, random):
    annotator, rows = Annotator(url, sequence, target), np.arange(len(target.xyxy))
    annotator.click(rows, annotator.aim(random, PATH_NOISE)[np.maximum(rows - PATH_LAG, 0)], closed=True)
    return annotator.press() >= GOOD_IOU


def clicks(data):
    trials = (
        ("One click, mean IoU", "sot", one_click),
        (f"A click every {CLICK_EVERY} frames, share of good frames", "sot", several_clicks),
        ("A path, share of good frames", "mot", path),
    )
    with backend(data) as url:
        for title, kind, trial in trials:
            random = np.random.default_rng(0)
            scores = {
                sequence.name: np.concatenate([trial(url, sequence, target, random) for target in sequence.targets])
                for sequence in sequences(data, kind)
            }
            each = ", ".join(f"{name} {score.mean():.2f}" for name, score in scores.items())
            print(f"{title}: {np.concatenate(list(scores.values())).mean():.3f} ({each})", flush=True)


def other_tracks(sequence, crowd):
    """Results for the pedestrians of `crowd`, as pre-labels in the picture of `sequence`."""
    scale = np.divide(sequence.video.size_wh * 2, crowd.video.size_wh * 2)
    tracks = []
    for number, target in enumerate(islice(cycle(crowd.targets), OTHER_TRACKS), 1):
        xywh = to_xywh(target.xyxy[:TIMED_FRAMES]) * scale
        tracks.append(Track(f"p{number}", Keyframes.on_frames(np.arange(len(xywh)), xywh), "Person", who=f"P{number}"))
    annotation = Annotation(sequence.name, sequence.video, tuple(tracks))
    return results(annotation, read_roles(shipped_config("video")), sequence.video.fps, Tolerance(1.5, 0.06)).results


def press_times(url, sequence, others):
    """Seconds for the first press on a track and after each of four corrections, three times over."""
    seconds = []
    for _ in range(3):
        annotator = Annotator(url, sequence, sequence.targets[0])
        annotator.desk.task["predictions"] = [{"result": others}]
        annotator.desk.results = list(others)
        annotator.draw([0, len(annotator.truth) - 1], annotator.truth[[0, -1]])
        for _ in range(5):
            annotator.correct(int(annotator.press().argmin()))
            seconds.append(annotator.desk.seconds)
    return seconds


@contextmanager
def prelabelling(url, media, video):
    """Keeps the backend busy with other tasks."""
    stop = threading.Event()

    def work():
        for task in count(1000):
            (media / f"{task}.mp4").symlink_to(video)
            if TimedDesk(url, f"{task}.mp4", task=task).predict(None) is None or stop.is_set():
                return

    thread = threading.Thread(target=work)
    thread.start()
    time.sleep(1)
    yield
    stop.set()
    thread.join()


def image_click_times(url, media, sequence):
    (frame,) = decode(media / sequence.path, sequence.video, np.array([0]))
    Image.fromarray(frame.picture(sequence.video.size_wh)).save(media / "image.jpg")
    desk, seconds = TimedDesk(url, "image.jpg", config=shipped_config("image"), task=999), []
    for number, (x, y) in enumerate(np.random.default_rng(0).uniform(10, 90, (41, 2))):
        value = {"x": x, "y": y, "width": 0.3, "keypointlabels": ["Click"]}
        point = {"id": f"c{number}", "from_name": "click", "to_name": "image", "type": "keypointlabels", "value": value}
        assert desk.predict({"result": [point]})[0]["result"]
        seconds.append(desk.seconds)
    return seconds[1:]


def report(title, seconds):
    median, slow = np.percentile(seconds, [50, 95]) * 1000
    print(f"{title}: median {median:.0f} ms, 95th percentile {slow:.0f} ms", flush=True)


def first_track_seconds(url, sequence):
    target = sequence.targets[0]
    annotator, began = Annotator(url, sequence, Target(target.first, target.xyxy[:TIMED_FRAMES])), time.perf_counter()
    annotator.draw([0, len(annotator.truth) - 1], annotator.truth[[0, -1]])
    annotator.press()
    return time.perf_counter() - began


def start(data):
    """Several people press at once, each on a sot video that is not analysed. Also what that leaves in the cache."""
    chosen = sorted(sequences(data, "sot"), key=lambda sequence: -sequence.video.frame_count)[:STARTING_AT_ONCE]
    with tempfile.TemporaryDirectory() as work:
        home = empty_home(Path(work))
        with backend(data, PACER_HOME=str(home)) as url, ThreadPoolExecutor(len(chosen)) as pool:
            seconds = list(pool.map(partial(first_track_seconds, url), chosen))
            print(f"{len(chosen)} at once, until Track works for all: {max(seconds):.1f} s", flush=True)
            settle(home)
        settings = replace(Settings.from_environment(), home=home)
        videos = (Footage(settings, data / sequence.path, sequence.video) for sequence in chosen)
        frames = sum(each.share(Span(0, each.video.frame_count - 1)) * each.video.frame_count for each in videos)
        size = sum(path.stat().st_size for path in home.glob("cache/files-*/*.npy"))
        print(f"Cache: {size / frames / 1e6:.2f} MB a frame", flush=True)


def latency(data):
    """On the longest track of the mot sequence with the largest pictures, and on the sot target that moves most."""

    def motion(sequence):
        xyxy = sequence.targets[0].xyxy
        return (len(xyxy) >= TIMED_FRAMES, np.abs(np.diff(centres(xyxy), axis=0) / sizes(xyxy)[1:]).mean())

    crowd = max(sequences(data, "mot"), key=lambda sequence: sequence.video.size_wh)
    with tempfile.TemporaryDirectory() as work:
        media, home = Path(work) / "media", empty_home(Path(work) / "home")
        media.mkdir()
        timed = []
        for sequence in (max(sequences(data, "sot"), key=motion), crowd):
            longest = max(sequence.targets, key=lambda target: len(target.xyxy))
            (media / f"{sequence.name}.mp4").write_bytes((data / sequence.path).read_bytes())
            target = Target(longest.first, longest.xyxy[:TIMED_FRAMES])
            timed.append((sequence.name, Sequence(Path(f"{sequence.name}.mp4"), sequence.video, [target])))

        with backend(media, PACER_HOME=str(home)) as url:
            for name, sequence in timed:
                print(
                    f"{name}, not analysed, until Track works: {first_track_seconds(url, sequence):.1f} s", flush=True
                )
                settle(home)
            for name, sequence in timed:
                report(f"{name}, Track key", press_times(url, sequence, other_tracks(sequence, crowd)))
            report("A further click on an image", image_click_times(url, media, timed[-1][1]))
            with prelabelling(url, media, media / timed[-1][1].path):
                for name, sequence in timed:
                    report(
                        f"{name}, Track key while pre-labelling",
                        press_times(url, sequence, other_tracks(sequence, crowd)),
                    )


def settle(home):
    """Wait until the backend has analysed what it wants of the video."""
    before = None
    while before != (before := sorted(home.glob("cache/files-*/*.npy"))):
        time.sleep(2)


def main():
    parts = {part.__name__: part for part in (boxes, one_box, clicks, doubt, latency, start)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.data.resolve())


if __name__ == "__main__":
    main()
