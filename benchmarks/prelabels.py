"""Quality, speed and memory of pre-labels, beside the official YOLO backend.

    python -m benchmarks.prelabels quality|derived|speed|memory DATA

DATA/mot holds a folder per sequence with video.mp4, gt/gt.txt and seqinfo.ini. Pacer runs with the settings in the
environment, and the peer with the same PACER_DETECTOR. Time nothing while other work runs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.footage import VARIANTS, derive, looped
from benchmarks.peer import Peer
from benchmarks.scoring import score
from ml_backend.prelabel.files import track_files
from ml_backend.runtime.cache import Cache
from ml_backend.runtime.settings import Settings
from ml_backend.wiring import make_prelabeller
from tracks.video import probe

METRICS = Path(__file__).with_name("prelabel-metrics.json")
PACER = [sys.executable, "-m", "ml_backend"]


def pacer_figures(sequences, work, environment=None):
    """What an annotator would get, by sequence: `pacer track`, `pacer export mot`, then TrackEval."""
    videos = [work / f"{sequence.name}.mp4" for sequence in sequences]
    for video, sequence in zip(videos, sequences, strict=True):
        video.symlink_to((sequence / "video.mp4").resolve())
    tasks, results = work / "tasks.json", work / "pacer"
    for command in (
        ["track", *videos, "-o", tasks],
        ["export", "mot", tasks, "-o", results, "--predictions", "--results"],
    ):
        subprocess.run([*PACER, *command], check=True, capture_output=True, env=os.environ | (environment or {}))
    figures = {}
    for sequence, task in zip(sequences, json.loads(tasks.read_text()), strict=True):
        keyframes = sum(len(result["value"].get("sequence", ())) for result in task["predictions"][0]["result"])
        boxes = len((results / f"{sequence.name}.txt").read_text().splitlines())
        figures[sequence.name] = score(sequence, results)._asdict() | {"keyframes": keyframes / max(boxes, 1)}
    return figures


def peer_figures(sequences, work, official=True):
    results = Path(tempfile.mkdtemp(dir=work))
    for sequence in sequences:
        rows = Peer(os.environ["PACER_DETECTOR"], official).track(sequence / "video.mp4")
        np.savetxt(results / f"{sequence.name}.txt", rows, "%g", ",")
    return {sequence.name: score(sequence, results)._asdict() | {"keyframes": 1} for sequence in sequences}


def show(title, figures):
    def each(key, layout):
        return " ".join(format(row[key], layout) for row in figures.values())

    def mean(key):
        return fmean(row[key] for row in figures.values())

    print(
        f"{title:22} HOTA {mean('hota'):.1f} ({each('hota', '.1f')})"
        f"  switches {sum(row['switches'] for row in figures.values())} ({each('switches', 'd')})"
        f"  recall {mean('recall'):.1f} ({each('recall', '.1f')})  precision {mean('precision'):.1f}"
        f"  keyframes a box ({each('keyframes', '.3f')})",
        flush=True,
    )


def quality(sequences, work, options):
    figures = pacer_figures(sequences, work)
    show("Pacer", figures)
    if options.record:
        rounded = {name: {key: round(value, 3) for key, value in row.items()} for name, row in figures.items()}
        METRICS.write_text(json.dumps(rounded, indent=2) + "\n")
    if options.peer:
        show("Official backend", peer_figures(sequences, work))
        show("Ultralytics' default", peer_figures(sequences, work, official=False))


def derived(sequences, work, options):
    for variant in options.variants:
        made = [derive(sequence, variant, work / variant) for sequence in sequences]
        show(f"Pacer, {variant}", pacer_figures(made, work / variant))
        if options.peer:
            show(f"Official, {variant}", peer_figures(made, work))


def speed(sequences, work, options):
    """Frames a second with the models loaded, from opening the video until the tasks file is written."""
    video = looped(_largest(sequences), work / "long.mp4", 95)
    warm_up = looped(_largest(sequences), work / "short.mp4", 1)
    frames, starts = probe(video).frame_count, []

    def watch(name):
        starts.append(time.perf_counter())
        return lambda share: None

    settings = Settings.from_environment()
    empty_cache(settings)
    track_files(make_prelabeller(settings), [warm_up, video], work / "tasks.json", None, [], watch)
    ours = frames / (time.perf_counter() - starts[-1])
    empty_cache(settings)
    start = time.perf_counter()
    subprocess.run([*PACER, "track", warm_up, "-o", work / "tasks.json"], check=True, capture_output=True)
    print(
        f"Pacer: {ours:.1f} frames a second; a whole `pacer track` of one second: {time.perf_counter() - start:.1f} s"
    )
    if options.peer:
        peer = Peer(os.environ["PACER_DETECTOR"])
        peer.track(warm_up)
        start = time.perf_counter()
        peer.track(video)
        theirs = frames / (time.perf_counter() - start)
        print(f"Official backend: {theirs:.1f} frames a second; Pacer is {ours / theirs:.1f} times as fast")


def memory(sequences, work, options):
    # A child's peak counts from its parent's size, so a small process starts the command and reports.
    report = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    report += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"
    for seconds in (1, 60, 900):
        video = looped(_largest(sequences), work / f"{seconds}.mp4", seconds)
        empty_cache(Settings.from_environment())
        command = [sys.executable, "-c", report, *PACER, "track", video, "-o", work / "tasks.json"]
        print(f"{seconds} s of video: {subprocess.check_output(command, text=True).strip()} MB at the peak", flush=True)


def empty_cache(settings):
    for kept in Cache(settings).folder.glob("*.analysis"):
        kept.unlink()


def _largest(sequences):
    return max((sequence / "video.mp4" for sequence in sequences), key=lambda path: probe(path).size_wh)


def main():
    parts = {part.__name__: part for part in (quality, derived, speed, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--record", action="store_true", help=f"write the quality figures to {METRICS.name}")
    options = parser.parse_args()
    sequences = sorted(path.parent for path in options.data.glob("mot/*/video.mp4"))
    print("Sequences:", *(sequence.name for sequence in sequences))
    with tempfile.TemporaryDirectory() as work:
        parts[options.part](sequences, Path(work), options)


if __name__ == "__main__":
    main()
