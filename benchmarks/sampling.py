"""What to label first: python -m benchmarks.sampling [DATA]

Compares `pacer sample` with the choice in Heuristics2Annotate, and times it. With the data folder, it also runs
`pacer score` on the footage and on degraded copies.
"""

import csv
import re
import resource
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from scipy.stats import ks_2samp

from tests.clips import write_video
from tracks.pictures import decode
from tracks.video import probe

TABLE_8 = [
    8,
    10,
    11,
    12,
    13,
    14,
    *[15] * 3,
    *[16] * 6,
    *[17] * 4,
    *[18] * 5,
    19,
    19,
    20,
    20,
    20,
    21,
    22,
    22,
    23,
    23,
    24,
]
APPENDIX = [*TABLE_8[:14], 18, *TABLE_8[15:]]
"""The paper's list of the same scores has an 18 in place of a 16."""
PAPERS_SIX = [11, 15, 16, 17, 19, 23]
PAPERS_CRITICAL_VALUE = 0.7202


def resized(picture, factor, interpolation=cv2.INTER_AREA):
    height, width = picture.shape[:2]
    return cv2.resize(picture, [round(side * factor / 2) * 2 for side in (width, height)], interpolation=interpolation)


DEGRADED = {
    "unchanged": lambda picture: picture,
    "half as bright": lambda picture: picture // 2,
    "a fifth as bright": lambda picture: picture // 5,
    "overexposed": lambda picture: cv2.convertScaleAbs(picture, alpha=2.5),
    "hazy": lambda picture: picture // 4 + 140,
    "a third the size": lambda picture: resized(picture, 1 / 3),
    "shrunk and enlarged": lambda picture: resized(resized(picture, 1 / 6), 6, cv2.INTER_CUBIC),
    "twice side by side": lambda picture: np.hstack([picture, picture]),
}


def pacer(*arguments):
    """Its two outputs, and its CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run([sys.executable, "-m", "ml_backend", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout, done.stderr, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def sample(scores, count, folder):
    """The chosen scores, the critical value, and the CPU seconds."""
    table = folder / "scores.csv"
    table.write_text("location,score\n" + "".join(f"{place},{score}\n" for place, score in enumerate(scores, 1)))
    rows, said, seconds = pacer("sample", table, "--count", count)
    chosen = [float(row["score"]) for row in csv.DictReader(rows.splitlines())]
    return chosen, float(re.search(r"critical value (\d\.\d+)", said)[1]), seconds


def print_scores(videos, table):
    seconds = pacer("score", *videos, "--by-video", "-o", table)[2]
    rows = [[Path(row[0]).parent.name or row[0], *row[2:8]] for row in csv.reader(table.read_text().splitlines())]
    print("", *(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * 7, *rows[1:]]), sep="\n")
    print(f"{len(videos)} videos in {seconds:.1f} CPU seconds, start-up included")


def main(folder):
    print("| Scores | Pacer's six | Statistic | The paper's | Critical value |\n|---|---|---|---|---|")
    for name, scores in (("Table 8", TABLE_8), ("Appendix A", APPENDIX)):
        chosen, critical, _ = sample(scores, 6, folder)
        ours, theirs = (ks_2samp(six, scores).statistic for six in (chosen, PAPERS_SIX))
        print(
            f"| {name} | {', '.join(f'{one:g}' for one in sorted(chosen))} | {ours:.4f} | {theirs:.4f} | {critical} |"
        )
        if ours > theirs + 1e-12 or critical != PAPERS_CRITICAL_VALUE:
            sys.exit("the paper's figures are not met")
    for rows in (3264, 100_000):
        seconds = sample(np.random.default_rng(0).normal(17, 4, rows).round(3), 60, folder)[2]
        print(f"60 of {rows:,} rows in {seconds:.2f} CPU seconds, start-up included")
    for data in map(Path, sys.argv[1:2]):
        print_scores(sorted(data.glob("*/*/video.mp4")), folder / "footage.csv")
        for name in ("TUD-Campus", "PETS09-S2L1", "ETH-Sunnyday"):
            video = probe(path := data / "mot" / name / "video.mp4")
            pictures = [frame.picture(video.size_wh) for frame in islice(decode(path, video), 70)]
            copies = [
                write_video(folder / f"{name} {kind}.mp4", map(degrade, pictures), fps=video.fps)
                for kind, degrade in DEGRADED.items()
            ]
            print_scores(copies, folder / f"{name}.csv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
