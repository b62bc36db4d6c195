"""Time and memory of `pacer import` and `pacer export` on generated truth: python -m benchmarks.formats"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

CASES = [(100, 100), (100_000, 1000), (1_000_000, 1000), (1_000_000, 50), (100_000, 1)]
"""Rows, and rows a track."""
ALSO_VITBAT = (1_000_000, 1000)
TO_TASKS = "-o tasks.json --size 1920x1080 --fps 30"


def write_truth(path: Path, rows: int, track_length: int) -> None:
    """The worst case: boxes shake, so that nearly all stay keyframes, and each has a visibility of its own."""
    random = np.random.default_rng(0)
    ids = np.arange(rows) // track_length
    frames = np.arange(rows) % track_length + ids % 3000 + 1
    xywh = random.uniform(50, 900, (ids[-1] + 1, 4))[ids] + random.normal(0, 3, (rows, 4))
    table = np.column_stack([frames, ids, xywh, np.ones((rows, 2)), random.uniform(size=rows)])
    np.savetxt(path, table, fmt="%d,%d,%.2f,%.2f,%.2f,%.2f,%d,%d,%.5f")


def measure(command: str, folder: str) -> str:
    start = time.perf_counter()
    arguments = [sys.executable, "-m", "ml_backend", *command.split()]
    process = subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(process.stderr.read())
    cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{time.perf_counter() - start:.1f} s ({cpu:.1f} s CPU), {megabytes:.0f} MB"


def main() -> None:
    print("| Format | Rows | Tracks | Import | Export |\n|---|---|---|---|---|")
    for rows, track_length in CASES:
        with tempfile.TemporaryDirectory() as folder:
            write_truth(Path(folder, "gt.txt"), rows, track_length)
            way_in = measure(f"import mot gt.txt {TO_TASKS}", folder)
            way_out = measure("export mot tasks.json -o out", folder)
            print(f"| MOT | {rows:,} | {rows // track_length:,} | {way_in} | {way_out} |", flush=True)
            if (rows, track_length) == ALSO_VITBAT:
                way_out = measure("export vitbat tasks.json -o vitbat", folder)
                way_in = measure(f"import vitbat vitbat {TO_TASKS}", folder)
                print(f"| ViTBAT | {rows:,} | {rows // track_length:,} | {way_in} | {way_out} |", flush=True)


if __name__ == "__main__":
    main()
