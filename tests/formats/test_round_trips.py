"""Generated files come back the same from each format that goes both ways, and damaged ones end in a message."""

import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from importers.label_studio.choice import Choice
from importers.sources import Hints
from ml_backend.exchange.converting import import_to_file
from ml_backend.exchange.exporting import export_tasks
from ml_backend.exchange.reading import Origin
from ml_backend.exchange.writers import Export
from ml_backend.runtime.settings import Settings
from ml_backend.wiring import current_names
from tests.formats.samples import assert_same_matrices, write_matrices
from tracks.boxes import turned
from tracks.errors import PacerError

pytestmark = pytest.mark.slow

frames, ids = st.integers(1, 12), st.integers(1, 4)
places, sides = st.floats(-50, 700), st.floats(1, 300)
boxes = st.tuples(places, places, sides, sides)
spans = st.lists(st.tuples(frames, frames, ids, ids).map(lambda row: (*sorted(row[:2]), *row[2:])), max_size=5)


@pytest.fixture
def through(tmp_path, monkeypatch):
    """Imports a file of the test's folder, and exports it to `out`."""
    monkeypatch.chdir(tmp_path)

    def convert(format_name, path):
        own = Settings(tmp_path / "home")
        import_to_file(own, format_name, Path(path), Hints(size_wh=(640, 480), fps=29.97), Path("tasks.json"))
        shutil.rmtree("out", ignore_errors=True)
        export_tasks(own, Origin.of("tasks.json"), Export(format_name, Path("out"), Hints(), Choice()), current_names)

    return convert


@given(
    st.dictionaries(st.tuples(frames, ids), st.tuples(boxes, st.sets(ids, max_size=2))),
    spans,
    spans,
    st.sampled_from([2, 4]),
)
def test_vitbat(through, states, behaviours, group_behaviours, numbers):
    matrices = {
        "IndividualStates": sorted((*key, *box[:numbers]) for key, (box, _) in states.items()),
        "GroupStates": sorted((k, g, i, *box[:numbers]) for (k, i), (box, groups) in states.items() for g in groups),
        "IndividualBehavior": sorted(behaviours, key=lambda row: row[2]),
        "GroupBehavior": sorted(group_behaviours, key=lambda row: row[2]),
    }
    write_matrices(matrices)
    through("vitbat", "clip_IndividualStates.txt")
    assert_same_matrices(matrices)


@given(
    st.dictionaries(st.tuples(ids, frames), st.tuples(boxes, st.integers(0, 11), st.integers(0, 1), st.integers(0, 2)))
)
def test_visdrone(through, found):
    table = [
        (k, i, *map(round, box), int(kind > 0), kind, *rest) for (i, k), (box, kind, *rest) in sorted(found.items())
    ]
    Path("clip.txt").write_text(text := "".join(",".join(map(str, row)) + "\n" for row in table))
    through("visdrone", "clip.txt")
    assert Path("out/annotations/clip.txt").read_text() == text


@given(st.lists(st.just((0, 0, 0, 0)) | boxes, max_size=12), boxes)
def test_otb(through, others, box):
    np.savetxt("clip.txt", table := [*others, box, *others], delimiter="\t")
    through("otb", "clip.txt")
    written = np.loadtxt("out/clip/groundtruth_rect.txt", delimiter=",", ndmin=2)
    np.testing.assert_allclose(written, table, rtol=0, atol=0.5)


@given(
    st.lists(st.tuples(boxes, st.just(0) | st.floats(-44, 44)), min_size=1, max_size=12),
    st.integers(0, 3),
    st.booleans(),
)
def test_vot_with_corners_in_any_order(through, found, start, backward):
    xywh, degrees = map(np.array, zip(*found, strict=True))
    corners = xywh[:, None, :2] + turned(xywh[:, None, 2:] * [(0, 0), (1, 0), (1, 1), (0, 1)], degrees[:, None])
    corners = np.insert(corners, 0, np.nan, axis=0)
    np.savetxt("clip.txt", np.roll(corners, start, axis=1)[:, :: -1 if backward else 1].reshape(-1, 8), "%.4f", ",")
    through("vot", "clip.txt")
    written = np.loadtxt("out/clip/groundtruth.txt", delimiter=",")
    np.testing.assert_allclose(written, corners.reshape(-1, 8), rtol=0, atol=0.5)


SOUND = {
    "clip_IndividualStates.txt": ("vitbat", "k\tID_i\tx\ty\twidth\theight\n1\t1\t5\t6\t7\t8\n2\t1\t5.5\t6\t7\t8\n"),
    "clip_GroupStates.txt": ("vitbat", "1\t1\t1\t5\t6\n2\t1\t1\t5\t6\n"),
    "clip_GroupBehavior.txt": ("vitbat", "1\t2\t1\t1\n2\t2\t1\t2\n"),
    "clip_Labels.csv": ("vitbat", "kind,number,name\ngroup,1,Queue\nshape,1,ellipse\n"),
    "drone.txt": ("visdrone", "1,1,5,6,7,8,1,1,0,0\n2,1,5,6,7,8,1,2,0,1\n"),
    "box.txt": ("otb", "5,6,7,8\nNaN,NaN,NaN,NaN\n5,6,7,8\n"),
    "corners.txt": ("vot", "1\n1,1,5,1,5,4,1,4\n2,1,5,2,4,5,1,4\n"),
}
damage = st.sampled_from([b"\n", b"\r", b",", b"\t", b'"', b"-", b"nan", b"inf", b"1e99", b"99", b"."]) | st.binary(
    max_size=3
)


@pytest.mark.parametrize("name", SOUND)
@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 4), damage), min_size=1, max_size=3))
def test_a_damaged_file_is_read_or_refused(through, name, changes):
    for file, (_, text) in SOUND.items():
        Path(file).write_text(text)
    content = bytearray(Path(name).read_bytes())
    for start, length, new in changes:
        content[start : start + length] = new
    Path(name).write_bytes(content)
    Path("tasks.json").unlink(missing_ok=True)
    with suppress(PacerError):
        Origin.of(name)
    try:
        through(SOUND[name][0], name)
    except PacerError as error:
        assert (name.partition("_")[0] in str(error), Path("tasks.json").exists()) == (True, False)
