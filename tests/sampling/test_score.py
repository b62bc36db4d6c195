import csv

import numpy as np
import pytest

from benchmarks.sampling import DEGRADED
from label_configs.roles import shipped_config
from ml_backend.learning.conditions import FramePairStats, combined, grades
from ml_backend.setup.demo import street_photo
from tests.clips import numbered_clip, read_number
from tracks.errors import PacerError
from tracks.pictures import glimpses, skim

NOBODY = np.empty((0, 4))


def graded(picture, xyxy=NOBODY):
    return combined([grades([FramePairStats.of([picture, picture], [xyxy, xyxy], 0.5)])])


def rows_of(path):
    return {row["name"]: row for row in csv.DictReader(path.read_text().splitlines())}


@pytest.mark.parametrize(
    ("kind", "condition"),
    [("a fifth as bright", 0), ("overexposed", 0), ("hazy", 0), ("a third the size", 1), ("shrunk and enlarged", 1)],
)
def test_a_degraded_picture_loses_two_grades(kind, condition):
    assert graded(DEGRADED[kind](street_photo()))[condition] <= graded(street_photo())[condition] - 2


def test_black_bars_are_not_darkness_and_a_black_picture_is():
    assert graded(np.pad(street_photo(), ((0, 0), (700, 700), (0, 0)))) == graded(street_photo())
    assert graded(np.zeros((90, 160, 3), np.uint8)) == [1, 1, 3, 3, 3]


def test_a_dense_row_of_people_is_crowded_and_hidden():
    row = np.array([[20 * n, 100, 20 * n + 50, 300 + n] for n in range(30)], dtype=float)
    assert graded(street_photo(), row)[3:] == [1, 1] and graded(street_photo(), row[:1])[3:] == [5, 5]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_glimpses_come_from_all_over_a_video(tmp_path, suffix):
    path = numbered_clip(tmp_path / f"clip.{suffix}", 360, options={"g": "25", "preset": "ultrafast"})
    seen = np.array([list(map(read_number, pair)) for *pair, _ in glimpses(path, skim(path), 4, 0.5, 96)])
    assert (seen[:, 0] // 90).tolist() == [0, 1, 2, 3] and (seen[:, 1] - seen[:, 0] == 15).all()


def test_the_angle_of_real_footage_is_what_one_sees(pacer, shared, weights, tmp_path):
    angles = {"TUD-Campus": "2", "PETS09-S2L1": "3", "ETH-Sunnyday": "5"}
    pacer("score", *(shared / f"data/mot/{name}/video.mp4" for name in angles), "-o", tmp_path / "s.csv", **weights)
    assert [row["angle"] for row in rows_of(tmp_path / "s.csv").values()] == list(angles.values())


def test_corrections_outlast_scoring_again(pacer, table, weights, tmp_path):
    videos = [numbered_clip(tmp_path / name, 1) for name in ("a_c1.mp4", "b_c1.mp4", "=lone.mp4", "a_c2.mp4")]
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    pacer("score", *videos[:3], "-o", first, **weights)
    rows = rows_of(first)
    assert {name: row["videos"] for name, row in rows.items()} == {"camera 1": "2", "'=lone.mp4": "1"}

    rows["camera 1"]["angle"] = "1"
    lines = [["mine", *rows["camera 1"]], *(["seen", *row.values()] for row in rows.values())]
    first.write_text(corrected := "\n".join(map(";".join, lines)))
    with pytest.raises(PacerError, match="may hold corrections"):
        pacer("score", *videos, "-o", first, **weights)
    (tmp_path / "empty.mp4").touch()
    with pytest.raises(PacerError, match=r"left out \(1\): empty\.mp4"):
        pacer("score", *videos, tmp_path / "empty.mp4", "-o", second, "--keep", first, **weights)
    assert first.read_text() == corrected
    *kept, new = rows_of(second).values()
    assert kept == [row | {"mine": "seen"} for row in rows.values()] and new["name"] == "camera 2"
    assert int(table("sample", second, "--count", 3)[0]["score"]) == int(rows["camera 1"]["score"]) - 2


def test_a_project_is_scored_by_camera(pacer, studio, weights, tmp_path):
    project = studio.new_project(shipped_config("video"))
    *_, lone = (studio.upload(project, numbered_clip(tmp_path / f"{name}.mp4", 2)) for name in ("x1", "x2", "y"))
    (tmp_path / "cameras.csv").write_text("video,camera\nx*,Bridge")
    options = "--project", project, "--cameras", tmp_path / "cameras.csv", "-o", tmp_path / "s.csv"
    pacer("score", *options, **weights, **studio.environment)
    studio.api("DELETE", f"/api/projects/{project}/")
    counts = {name: row["videos"] for name, row in rows_of(tmp_path / "s.csv").items()}
    assert counts == {"camera bridge": "2", f"y (task {lone})": "1"}
