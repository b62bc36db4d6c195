"""Round trips of generated files, and readers on damaged ones."""

import contextlib
import copy
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exporters.label_studio.results import results
from importers.label_studio.results import annotation
from label_configs.roles import read_roles, shipped_config
from tests.formats.samples import assert_same_rows, load, rows, save
from tracks.annotation import Annotation
from tracks.errors import PacerError
from tracks.track import Keyframes, Track
from tracks.video import Video

pytestmark = pytest.mark.slow

RATES = st.sampled_from([7, 23.976, 25, 30000 / 1001, 30, 59.94, 120])
PLACES, SIDES = st.integers(-500, 20_000).map(lambda n: n / 10), st.integers(0, 5000).map(lambda n: n / 10)
BOXES = st.tuples(PLACES, PLACES, SIDES, SIDES)
TRUTH = st.dictionaries(
    st.tuples(st.integers(1, 12), st.sampled_from([0, 1, 2, 40_000])),
    st.tuples(BOXES, st.integers(0, 1), st.integers(1, 13), st.integers(0, 1000).map(lambda n: n / 1000)),
    min_size=1,
    max_size=30,
)
CLEAN = "1,0,5,1,20,40,1,1,0.5\n2,0,6,3,20,40,0,1,1\n"


@st.composite
def keyframes(draw):
    keys = draw(
        st.dictionaries(
            st.integers(0, 39),
            st.tuples(BOXES, st.booleans(), st.sampled_from([0, 0, 170, -170])),
            min_size=1,
            max_size=6,
        )
    )
    boxes, enabled, rotation = zip(*(keys[frame] for frame in sorted(keys)), strict=True)
    return Keyframes(np.array(sorted(keys)), np.array(boxes), np.array(enabled), np.array(rotation, dtype=float))


@given(TRUTH, RATES)
def test_truth_survives_tasks(pacer, truth, fps):
    np.savetxt("clip.txt", [(*where, *box, *rest) for where, (box, *rest) in truth.items()], "%.10g", ",")
    pacer(f"import mot clip.txt -o tasks.json --size 1920x1080 --fps {fps}")
    pacer("export mot tasks.json -o out")
    assert_same_rows(rows(), rows("clip.txt"), columns=9)


@given(
    st.lists(keyframes(), max_size=3), RATES, st.sampled_from([None, "Person"]), st.sampled_from([None, "P3", "Ann"])
)
def test_tracks_survive_results(tracks, fps, label, who):
    video = Video.steady((1280, 720), fps, 40)
    made = [Track(f"t{place}", each, label, who=who, identity="L3R12", score=0.5) for place, each in enumerate(tracks)]
    written = results(Annotation("clip", video, tuple(made)), read_roles(shipped_config("video")), fps)
    parsed = annotation(written.results, "clip", video, fps)
    assert written.notes == parsed.notes == []
    for before, after in zip(made, parsed.annotation.tracks, strict=True):
        assert (after.id, after.label, after.who, after.identity, after.score) == (before.id, label, who, "L3R12", 0.5)
        frames = before.keyframes.visible_frames(40)
        assert after.keyframes.visible_frames(40).tolist() == frames.tolist()
        np.testing.assert_allclose(after.keyframes.boxes(frames), before.keyframes.boxes(frames), atol=0.41)
        np.testing.assert_allclose(after.keyframes.rotations(frames), before.keyframes.rotations(frames), atol=1e-3)


@given(st.integers(0, len(CLEAN)), st.integers(0, 5), st.text('0123456789,;.-e"\n\t x\0', max_size=8))
def test_a_damaged_mot_file_never_gives_a_traceback(pacer, place, cut, junk):
    Path("clip.txt").write_text(CLEAN[:place] + junk + CLEAN[place + cut :])
    Path("tasks.json").unlink(missing_ok=True)
    try:
        pacer("import mot clip.txt -o tasks.json --size 99x99 --fps 9")
    except PacerError as error:
        assert "clip.txt" in str(error) and "malformed" not in str(error)
    else:
        assert "Wrote" in pacer("export mot tasks.json -o out")


def slots(node):
    for name in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, name
        yield from slots(node[name])


def test_a_damaged_task_never_gives_a_traceback(pacer):
    Path("clip.txt").write_text(CLEAN)
    pacer("import mot clip.txt -o tasks.json --size 99x99 --fps 9")
    sound = load()
    junk = st.sampled_from([None, True, -1, 0, 1e300, float("nan"), "", "x", [], [[]], [1], {}, {"a": 1}])

    @settings(max_examples=150)
    @given(st.integers(0, len(list(slots(sound))) - 1), junk)
    def damage(place, value):
        tasks = copy.deepcopy(sound)
        node, name = list(slots(tasks))[place]
        node[name] = value
        save(*tasks)
        shutil.rmtree("out", ignore_errors=True)
        with contextlib.suppress(PacerError):
            pacer("export mot tasks.json -o out")
            assert not any("nan" in file.read_text() for file in Path("out").rglob("*.txt"))

    damage()
