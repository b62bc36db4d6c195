"""Ten annotators press Track on a `pacer serve` of its own, while it pre-labels a backlog in a real Label Studio.

    python -m benchmarks.load DATA [--minutes 10]

DATA is laid out as for benchmarks.assistance, and each annotator gets one of its videos. The weights come from the
environment. So does Label Studio if LABEL_STUDIO_API_KEY holds a legacy token; otherwise a private one is started.
The cache starts empty and takes about 5 GB. Exits with 1 if a check fails.
"""

import argparse
import struct
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle, islice, pairwise
from pathlib import Path

import numpy as np
import psutil
import requests

from benchmarks.assistance import backend, empty_home, serving
from benchmarks.assistance_annotator import sequences
from benchmarks.load_annotator import Worker, agreement
from label_configs.roles import shipped_config
from ml_backend.runtime.settings import Settings
from ml_backend.setup.local_studio import local_studio
from ml_backend.setup.processes import free_port
from tests.studio import Studio

ANNOTATORS, BACKLOG, PERIODS = 10, 4, 5
MOST_GROWTH, LEAST_AGREEMENT = 1.1, 0.95


def label_studio(stack, work):
    settings = Settings.from_environment()
    if settings.api_key:
        return Studio(settings.label_studio_url, "", "", settings.api_key, work)
    local = stack.enter_context(local_studio(work / "studio", free_port()))
    local.server.wait_until_up()
    return Studio(local.server.url, **vars(local.login), media=work)


def feed(studio, project, url, videos, work, stopped):
    """Keep a backlog. Returns (time, videos pre-labelled) each second, and the failures."""
    samples, sources = [], enumerate(cycle(videos))
    while True:
        state = requests.get(f"{url}/status", {"project": project}, timeout=60).json()["project"]
        samples.append((time.monotonic(), state["done"] + sum(state["running"].values())))
        if state["queued"] < BACKLOG:
            # A box that players skip makes each copy a new video to the cache.
            number, source = next(sources)
            (work / "backlog.mp4").write_bytes(source.read_bytes() + struct.pack(">I4sQ", 16, b"free", number))
            studio.upload(project, work / "backlog.mp4")
        if stopped.wait(1):
            return np.array(samples), state["failures"]


def watch(server, stopped):
    """(time, seconds for /health, own MB, resident MB, CPU seconds). Resident memory includes cached files."""
    samples, process = [], psutil.Process(server.process.pid)
    while not stopped.wait(0.25):
        start = time.monotonic()
        requests.get(f"{server.url}/health", timeout=60).raise_for_status()
        seconds, memory = time.monotonic() - start, process.memory_info()
        cpu = sum(process.cpu_times()[:2])
        samples.append((start, seconds, (memory.rss - memory.shared) / 1e6, memory.rss / 1e6, cpu))
    return np.array(samples)


def by_period(edges, workers, health, progress):
    """Print a row for each part of the run. Returns the median of own memory and the videos pre-labelled in each."""
    print("minute  presses  Analysing  median ms  95th ms  /health max ms  own MB  resident MB  videos pre-labelled")
    rows = []
    for first, last in pairwise(edges):
        presses = [press for worker in workers for press in worker.presses if first <= press.time < last]
        median, slow = (
            np.percentile([press.seconds for press in presses if not press.early] or [np.nan], [50, 95]) * 1e3
        )
        early = sum(press.early for press in presses) / max(len(presses), 1)
        now = health[(first <= health[:, 0]) & (health[:, 0] < last)]
        own, resident = np.median(now[:, 2:4], axis=0)
        rows.append((own, np.diff(np.interp([first, last], *progress.T))[0]))
        print(
            f"{(last - edges[0]) / 60:6.1f}{len(presses):9}{early:11.0%}{median:11.0f}{slow:9.0f}"
            f"{now[:, 1].max() * 1e3:16.0f}{own:8.0f}{resident:13.0f}{rows[-1][1]:21.1f}"
        )
    return np.array(rows).T


def replayed(data, work, workers):
    """For each annotator's last drawn track, its agreement with a new backend that serves nobody else."""
    with backend(data, PACER_HOME=str(empty_home(work / "replay")), LABEL_STUDIO_API_KEY="") as url:
        return [agreement(url, worker.sequence, *worker.examples[-1]) for worker in workers if worker.examples]


def run(data, minutes, stack, work):
    """The checks, each with whether it holds."""
    studio, crowds = label_studio(stack, work), list(sequences(data, "mot"))
    project = studio.new_project(shipped_config("video"), "Load")
    stack.callback(studio.api, "DELETE", f"/api/projects/{project}/")
    chosen = list(islice(cycle([*crowds, *sequences(data, "sot")]), ANNOTATORS))
    tasks = [studio.upload(project, data / sequence.path) for sequence in chosen]

    with serving(**studio.environment, PACER_HOME=str(empty_home(work / "home"))) as server:
        studio.api("POST", "/api/ml/", json={"project": project, "url": server.url, "is_interactive": True})
        workers = [Worker(server.url, studio, project, tasks[seed], each, seed) for seed, each in enumerate(chosen)]
        stopped, start = threading.Event(), time.monotonic()
        with ThreadPoolExecutor(ANNOTATORS + 2) as pool:
            working = [pool.submit(worker.work, stopped) for worker in workers]
            feeding = pool.submit(feed, studio, project, server.url, [data / s.path for s in crowds], work, stopped)
            watching = pool.submit(watch, server, stopped)
            try:
                time.sleep(minutes * 60)
            finally:
                stopped.set()
        (progress, failures), health = feeding.result(), watching.result()
        errors = [repr(job.exception()) for job in working if job.exception()] + list(failures.values())
        errors += [line for line in server.log.read_text().splitlines() if "fault in Pacer" in line]

    memory, videos = by_period(np.linspace(start, start + minutes * 60, PERIODS + 1), workers, health, progress)
    presses = [press for worker in workers for press in worker.presses]
    median, slow, slowest = np.percentile([press.seconds for press in presses if not press.early], [50, 95, 100]) * 1e3
    waits = [worker.first_track or np.inf for worker in workers]
    print(f"{len(presses)} presses, {np.mean([press.early for press in presses]):.1%} answered with Analysing")
    print(f"The others: median {median:.0f} ms, 95th percentile {slow:.0f} ms, slowest {slowest:.0f} ms")
    print(f"From a first press to a first track: median {np.median(waits):.1f} s, most {max(waits):.1f} s")
    print(f"The backend used {health[-1, 4] / (minutes * 60):.2f} cores")
    print(f"Mean IoU of the finished tracks: {np.mean([each for worker in workers for each in worker.overlaps]):.2f}")
    errors += [each for worker in workers for each in worker.errors]
    strays, agreements = [each for worker in workers for each in worker.strays], replayed(data, work, workers)
    doubled = sum(len(task["predictions"]) > 1 for task in studio.tasks(project))
    least = min(agreements, default=0)
    growth = memory[-1] / memory[1]
    return {
        f"Errors: {len(errors)} {errors[:3]}": not errors,
        f"Annotators who got no track: {np.isinf(waits).sum()}": np.isfinite(waits).all(),
        f"Answers that do not fit their request: {len(strays)} {strays[:3]}": not strays,
        f"Least IoU of {len(agreements)} replayed answers: {least:.3f}": least >= LEAST_AGREEMENT,
        f"Own memory in the last fifth, over that in the second: {growth:.2f}": growth <= MOST_GROWTH,
        f"Slowest /health: {health[:, 1].max() * 1e3:.0f} ms": health[:, 1].max() < 1,
        f"Videos pre-labelled: {videos.sum():.1f}, in the last fifth {videos[-1]:.2f}": videos[-1] > 0,
        f"Tasks with two predictions: {doubled}": not doubled,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work, ExitStack() as stack:
        checks = run(arguments.data.resolve(), arguments.minutes, stack, Path(work))
    for text, holds in checks.items():
        print("ok   " if holds else "FAILS", text)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
