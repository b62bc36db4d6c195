"""How well Pacer learns which tracks a team does not want.

    python -m benchmarks.unwanted DATA [RULE...]

It needs a running Label Studio (LABEL_STUDIO_URL, LABEL_STUDIO_API_KEY), in which it makes and deletes projects.
Each sequence is cut into two videos. A simulated annotator submits the first with only those proposed tracks that lie,
for most of their boxes, on people who fit a rule. Then `pacer filter` runs, and the second is pre-labelled again.
There a box is wanted if it lies on such a person, and every other proposed box is unwanted. For `imported`, the
first video gets the true tracks of the moving people instead, through `pacer import`.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from benchmarks import unwanted_footage as footage
from importers.label_studio.results import annotation
from label_configs.roles import read_roles, shipped_config
from ml_backend.cli import app
from ml_backend.learning.unwanted.filter import Filter, track_features
from ml_backend.learning.unwanted.filtering import ASKED, UNASKED
from ml_backend.learning.unwanted.fitting import Examples, fit_filter
from ml_backend.prelabel.backlog import prelabel_project
from ml_backend.runtime.settings import Settings
from ml_backend.setup.projects import create_project
from ml_backend.studio.client import Studio
from ml_backend.vision.views import view_of
from ml_backend.wiring import make_prelabeller
from tracks.boxes import to_xyxy
from tracks.names import check_id
from tracks.video import probe

RULES = {
    "moving": (footage.moving, "plain"),
    "imported": (footage.moving, "plain"),
    "spectators": (footage.moving, "spectators"),
    "near": (footage.near, "plain"),
    "left": (footage.left, "plain"),
    "dark": (footage.dark, "plain"),
    "vests": (footage.in_vests, "vests"),
    "random": (None, "plain"),
}
_DRAWS = 50


class Bench:
    def __init__(self, data, work):
        self.settings, self.work = Settings.from_environment(), work
        self.studio, self.models = Studio(self.settings), make_prelabeller(self.settings)
        self.sequences = [footage.Sequence(video.parent) for video in sorted(data.glob("mot/*/video.mp4"))]

    def video(self, sequence, kind, half):
        if not (path := self.work / f"{sequence.folder.name}-{kind}-{half + 1}.mp4").exists():
            extras = footage.spectators(sequence, self.sequences, half) if kind == "spectators" else ()
            vests = footage.in_vests(sequence, half) if kind == "vests" else ()
            sequence.write_half(half, path, extras, _pans(kind, half), vests)
        return path

    def measure(self, sequence, rule, kind, imported):
        videos = [self.video(sequence, kind, half) for half in (0, 1)]
        project = create_project(self.settings, "Unwanted tracks", shipped_config("video"), videos)

        def prelabels(half):
            """The task, its results, and for each track which of its boxes are wanted."""
            assert not prelabel_project(self.settings, project, lambda done, total: None, self.models).failures
            task, video = list(self.studio.tasks(project))[half], probe(videos[half])
            results = task["predictions"][-1]["result"]
            tracks = annotation(results, "", video, task["data"]["fps"]).annotation.tracks
            frames = [track.keyframes.visible_frames(video.frame_count) for track in tracks]
            rows = [
                np.column_stack([at, to_xyxy(one.keyframes.boxes(at))]) for one, at in zip(tracks, frames, strict=True)
            ]
            people, first = rule(sequence, half), sequence.half(half)[0]
            hits = sequence.on_people(np.concatenate([np.empty((0, 5)), *rows]), first, people, _pans(kind, half))
            parts = np.split(hits, np.cumsum(list(map(len, frames))))
            return task["id"], results, {track.id: part for track, part in zip(tracks, parts, strict=False)}

        try:
            (task, results, first), (_, _, before) = prelabels(0), prelabels(1)
            kept = [region for region, hits in first.items() if hits.mean() >= 0.5]
            left = {*kept, *map(check_id, kept)}
            if imported:
                sequence.write_truth(0, rule(sequence, 0), truth := self.work / "gt.txt")
                _pacer("import", "mot", truth, "--project", project, "--video", videos[0])
            else:
                self.studio.add_annotation(task, {"result": [result for result in results if result["id"] in left]})
            said = _pacer("filter", project)
            after = prelabels(1)[2]
        finally:
            self.studio.delete_project(project)
        (unwanted, wanted), (unwanted_left, wanted_left) = _counts(before.values()), _counts(after.values())
        ceiling = _counts(hits for hits in before.values() if hits.mean() < 0.5)[0]
        return (
            f"kept {len(kept):2}, deleted {len(first) - len(kept):2} tracks;"
            f" of {unwanted:4} unwanted boxes {1 - unwanted_left / max(unwanted, 1):4.0%} gone"
            f" (the annotator: {ceiling / max(unwanted, 1):4.0%});"
            f" of {wanted:4} wanted {wanted_left / max(wanted, 1):6.1%} remain;"
            f" {said.partition('It holds back ')[2].partition('.')[0] or 'no filter'}"
        )

    def at_random(self, sequence):
        """Too many draws for Label Studio, so the learner gets the tracks directly."""
        roles, random, found = read_roles(shipped_config("video")), np.random.default_rng(0), np.zeros(2, dtype=int)
        for path in (self.video(sequence, "plain", half) for half in (0, 1)):
            analysis, tracks = self.models.pipeline.analyse(path, roles), self.models.annotate(path, roles).tracks
            traits = track_features(tracks, analysis, view_of(path, analysis.video))
            seconds = np.array([len(track.keyframes) for track in tracks]) / analysis.video.fps
            for share in np.linspace(0.1, 0.5, _DRAWS):
                examples = Examples(traits, random.random(len(tracks)) > share, seconds, np.zeros(len(tracks), int))
                found += [bool(fit_filter(examples, Filter(), bar.caution).filter.rules) for bar in (ASKED, UNASKED)]
        return f"a rule in {found[0]} of {2 * _DRAWS} draws for `pacer filter`, and in {found[1]} for the backend"


def _pacer(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def _pans(kind, half):
    """So that spectators cross the picture, as they never did where the filter was learnt."""
    return kind == "spectators" and half == 1


def _counts(tracks):
    return np.bincount(np.concatenate([np.zeros(0, dtype=int), *tracks]), minlength=2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rules", nargs="*", help=", ".join(RULES))
    parser.add_argument("--videos", type=Path, help="A folder that keeps the derived videos for the next run.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(options.data, options.videos or Path(work))
        for name in options.rules or RULES:
            rule, kind = RULES[name]
            for sequence in bench.sequences:
                line = bench.measure(sequence, rule, kind, name == "imported") if rule else bench.at_random(sequence)
                print(f"{name:11}{sequence.folder.name:13}{line}", flush=True)


if __name__ == "__main__":
    main()
