"""How well, and how fast, people are recognised.

    python -m benchmarks.identity search MARKET [--seed N]
    python -m benchmarks.identity race MARKET RESULTS [--seed N]
    python -m benchmarks.identity speed MARKET
    python -m benchmarks.identity bibs BIBS [--seed N]

MARKET is the folder of Market-1501 that holds bounding_box_test. RESULTS is a marathon's table with bibs and a split
every 5 km. BIBS holds truth.csv, with the columns `file` and `bib`, and the photos. The seed chooses the people.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.identity_race import races
from importers.race.results import Options, read_results
from ml_backend.identity.appearance import Gallery, View
from ml_backend.identity.recognition import Recogniser
from ml_backend.runtime.settings import Settings
from tracks.race import bib_key
from tracks.stills import read_picture

PEOPLE = 400
STRANGERS = 0.2


def pacer(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "ml_backend", *arguments], check=True, stdout=subprocess.PIPE, text=True
    )
    return list(csv.DictReader(done.stdout.splitlines()))


def percent(part, whole):
    return round(100 * float(part) / whole, 2)


def market_files(market, seed, count):
    """The crops of `count` test identities, by person and camera."""
    files = defaultdict(list)
    for path in sorted((market / "bounding_box_test").glob("*.jpg")):
        person, camera = path.name.split("_")[:2]
        if int(person) > 0:  # The rest are distractors and junk.
            files[int(person), int(camera[1])].append(path.resolve())
    chosen = set(np.random.default_rng(seed).permutation(sorted({person for person, _ in files}))[:count].tolist())
    return {key: paths for key, paths in files.items() if key[0] in chosen}


def search(market, seed):
    """Each camera in turn gives the probes, and the other five the gallery."""
    files, ranks = market_files(market, seed, PEOPLE), []
    with tempfile.TemporaryDirectory() as work:
        gallery = Path(work, "gallery")
        for camera in sorted({camera for _, camera in files}):
            probes = Path(work, f"probes{camera}")
            for link in gallery.glob("*/*"):
                link.unlink()
            for (person, seen_by), paths in files.items():
                folder = (probes if seen_by == camera else gallery) / str(person)
                folder.mkdir(parents=True, exist_ok=True)
                for path in paths:
                    (folder / path.name).symlink_to(path)
            rows = pacer("search", *probes.iterdir(), "--gallery", gallery)
            found = {row["probe"]: int(row["rank"]) for row in rows if Path(row["probe"]).name == row["identity"]}
            ranks += [found.get(str(probe), PEOPLE) for probe in probes.iterdir()]
    first, listed = (sum(rank <= most for rank in ranks) for most in (1, 20))
    return {"probes": len(ranks), "first": percent(first, len(ranks)), "top 20": percent(listed, len(ranks))}


def described(files):
    recogniser = Recogniser(Settings.from_environment())
    return {key: recogniser.describe(list(map(read_picture, paths))) for key, paths in files.items()}


def race(market, results, seed):
    crops = described(market_files(market, seed, round(PEOPLE * (1 + STRANGERS))))
    runners = read_results([results], Options()).runners
    figures = {}
    for title, strangers, bibs in (("all listed", 0, True), ("no bibs", 0, False), ("with strangers", STRANGERS, True)):
        tally = races(crops, runners, seed, PEOPLE, strangers, bibs)
        figures[f"simulated race, {title}"] = {
            "runners seen": tally.runners,
            "first": percent(tally.first, tally.runners),
            "filled in": percent(tally.filled, tally.runners),
            "wrong of those": percent(tally.wrong, tally.filled + tally.strangers_filled),
        }
    return figures


def speed(market):
    """Real vectors, with noise added to make 10,000 runners of them. The gallery is loaded, as in a running server."""
    files, random = market_files(market, 0, 50), np.random.default_rng(0)
    real = np.concatenate(list(described(files).values()))
    noise = random.normal(0, 0.01, (4096, real.shape[1])).astype(np.float16)
    views = [
        View(str(runner), str(random.integers(42)), real[runner % len(real)] + noise[random.integers(4096, size=5)])
        for runner in range(10_000)
        for _ in range(4)
    ]
    began = time.process_time()
    gallery, recogniser = Gallery(views), Recogniser(Settings.from_environment())
    figures = {"CPU seconds to build": round(time.process_time() - began, 1)}
    for crops in (1, 5):
        times = []
        for paths in [paths[:crops] for paths in files.values() if len(paths) >= crops][:41]:
            began = np.array([time.perf_counter(), time.process_time()])
            (scores,) = gallery.scores([View("", "3", recogniser.describe(list(map(read_picture, paths))))])
            np.argsort(-scores)[:20]
            times.append(1000 * ([time.perf_counter(), time.process_time()] - began))
        for clock, spent in zip(("ms", "CPU ms"), np.array(times[1:]).T, strict=True):
            figures[f"{crops} crops, {clock}: median, 95th percentile"] = (
                np.percentile(spent, [50, 95]).round(1).tolist()
            )
    return figures


def bibs(folder, seed):
    """The roster is the true numbers, filled up to 2,000 with others as long as they are."""
    with (folder / "truth.csv").open(encoding="utf-8") as file:
        truth = {(str(folder / row["file"]), bib_key(row["bib"])) for row in csv.DictReader(file)}
    photos, roster = sorted({photo for photo, _ in truth}), {bib for _, bib in truth}
    lengths, random = sorted(map(len, roster)), np.random.default_rng(seed)
    while len(roster) < 2000:
        length = random.choice(lengths)
        roster.add(str(random.integers(10 ** (length - 1), 10**length)))
    figures = {}
    with tempfile.TemporaryDirectory() as work:
        Path(work, "roster.csv").write_text("\n".join(["bib", *sorted(roster)]))
        for title, options in (("alone", []), ("with a roster", ["--roster", Path(work, "roster.csv")])):
            read = {(row["file"], bib_key(row["bib"])) for row in pacer("bibs", *photos, *options)}
            right = len(read & truth)
            shares = {"precision": len(read), "recall": len(truth), "F1": (len(read) + len(truth)) / 2}
            figures[title] = {name: round(right / whole, 3) for name, whole in shares.items()}
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["search", "race", "speed", "bibs"])
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    seeded = {"search": search, "race": race, "bibs": bibs}
    figures = seeded[given.measure](*given.data, given.seed) if given.measure in seeded else speed(*given.data)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
