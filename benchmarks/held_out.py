"""How much of the pre-labels' quality is fitted to the sequences at hand.

    python -m benchmarks.held_out DATA

The tracker's most influential parameters are chosen on all sequences but one, and scored on that one.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.scoring import score
from ml_backend.models.detections import Query
from ml_backend.models.registry import ModelRegistry
from ml_backend.runtime.settings import Settings
from ml_backend.vision.scan import Scanner
from ml_backend.vision.tracking.linking import LinkingParams
from ml_backend.vision.tracking.tracker import TrackerParams, find_tracks
from tracks.video import probe

GRID = [
    TrackerParams(score_share=score_share, end_share=end_share, linking=LinkingParams(continuation=continuation))
    for score_share, end_share, continuation in product((0.7, 0.83, 0.95), (0.6, 0.75, 0.9), (2.0, 3.0, 4.0))
]


def hota(sequence, analysis, params, results):
    rows = [
        [frame + 1, number, x + 1, y + 1, width, height, 1, -1, -1, -1]
        for number, track in enumerate(find_tracks(analysis, {0: None}, params=params), 1)
        for frame, (x, y, width, height) in zip(track.keyframes.frames, track.keyframes.xywh, strict=True)
    ]
    np.savetxt(results / f"{sequence.name}.txt", rows, "%g", ",")
    return score(sequence, results).hota


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    videos = sorted(parser.parse_args().data.glob("mot/*/video.mp4"))
    settings = Settings.from_environment()
    models = ModelRegistry(settings)
    scanner = Scanner(models.detector(), models.embedder(), Query((0,), 640, 0.1, 0.7), settings.analysis_fps)
    analyses = {video.parent: scanner.scan(video, probe(video), lambda share: None) for video in videos}
    table = []
    with tempfile.TemporaryDirectory() as results:
        for params in GRID:
            table.append([hota(sequence, analysis, params, Path(results)) for sequence, analysis in analyses.items()])
    table = np.array(table)
    held_out = [table[np.delete(table, index, axis=1).mean(axis=1).argmax(), index] for index in range(len(videos))]
    print(f"Held out: HOTA {np.mean(held_out):.1f}", *(f"{value:.1f}" for value in held_out))
    print(f"All {len(table)} settings: {table.mean(axis=1).min():.1f} to {table.mean(axis=1).max():.1f}")


if __name__ == "__main__":
    main()
