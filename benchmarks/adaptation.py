"""What `pacer adapt` gains without labels, and what it costs.

    python -m benchmarks.adaptation DATA [--variants original dark ...] [--plots DIR]

Each sequence of DATA/mot is adapted to by itself, `--unproved`. Its labels only measure: the log-average miss rate of
the detections on all analysed frames, and the pre-labels' HOTA. Both commands are timed whole, from an empty cache.
"""

import argparse
import os
import subprocess
import tempfile
import uuid
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.footage import HARD, degrade
from benchmarks.prelabels import PACER, empty_cache
from benchmarks.scoring import score
from exporters.report.charts import miss_rates
from exporters.staging import write_file
from importers.mot import reader as mot
from importers.sources import Hints
from ml_backend.learning.scene.evaluation import GroundTruth, miss_rate_curve
from ml_backend.models.registry import roles_for_files
from ml_backend.models.store import NOTHING_LEARNT, ModelStore
from ml_backend.runtime.settings import Settings
from ml_backend.wiring import make_prelabeller


def timed(*arguments):
    """Seconds on the clock and of the CPU."""
    start = np.array(os.times())
    subprocess.run([*PACER, *arguments], check=True, capture_output=True)
    _, _, user, system, elapsed = np.array(os.times()) - start
    return np.array([elapsed, user + system])


def curves(prelabeller, sequence, learnt):
    """Before and after, of the detections that the tracker is given."""
    video, roles = sequence / "video.mp4", roles_for_files(prelabeller.models, None, [])
    (kind,) = prelabeller.models.match(roles).labels
    labelled = mot.read(sequence / "gt/gt.txt", Hints(videos=(video,))).sources[0].annotation
    tracks = tuple(replace(track, label=str(kind)) if track in labelled.targets else track for track in labelled.tracks)
    truth = GroundTruth(replace(labelled, tracks=tracks), np.ones(labelled.video.frame_count, dtype=bool))
    return {
        name: miss_rate_curve([(prelabeller.pipeline.analyse(video, roles, None, models), truth)], [kind])
        for name, models in (("Before", NOTHING_LEARNT), ("After", learnt))
    }


def measure(settings, prelabeller, sequence, work):
    name, video, tasks = f"benchmark-{uuid.uuid4().hex}", work / f"{sequence.name}.mp4", work / "tasks.json"
    video.symlink_to((sequence / "video.mp4").resolve())

    def hota():
        timed("export", "mot", tasks, "-o", work / "results", "--predictions", "--results")
        return score(sequence, work / "results").hota

    empty_cache(settings)
    tracking, before = timed("track", video, "-o", tasks), hota()
    adapting = timed("adapt", video, "--name", name, "--unproved")
    timed("track", video, "-o", tasks, "--learnt", name)
    return curves(prelabeller, sequence, ModelStore(settings, name).live()), (before, hota()), adapting / tracking


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--variants", nargs="+", choices=["original", *HARD], default=["original", *HARD])
    parser.add_argument("--plots", type=Path, help="a folder for each sequence's curves")
    options = parser.parse_args()
    settings = Settings.from_environment()
    prelabeller = make_prelabeller(settings)
    prelabeller.models.load()
    for variant in options.variants:
        rows = []
        for source in sorted(path.parent for path in options.data.glob("mot/*/video.mp4")):
            with tempfile.TemporaryDirectory() as work:
                sequence = source if variant == "original" else degrade(source, variant, Path(work))
                found, hotas, cost = measure(settings, prelabeller, sequence, Path(work))
            rows.append([*(100 * each.log_average for each in found.values()), *hotas, *cost])
            _show(f"{variant}, {source.name}", *rows[-1])
            if options.plots:
                write_file(
                    options.plots / f"{variant}-{source.name}.svg", miss_rates(found, f"{source.name}, {variant}")
                )
        _show(f"{variant}, mean", *map(fmean, zip(*rows, strict=True)))


def _show(title, missed, missed_after, hota, hota_after, clock, cpu):
    print(
        f"{title:28} miss rate {missed:.1f} to {missed_after:.1f} ({missed_after / missed - 1:+.1%})"
        f"  HOTA {hota:.1f} to {hota_after:.1f}  time {clock:.2f} x pre-labelling, CPU {cpu:.2f} x",
        flush=True,
    )


if __name__ == "__main__":
    main()
