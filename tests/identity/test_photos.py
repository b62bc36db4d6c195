"""Real weights on real photos."""

import shutil

import pytest
from PIL import Image

from tracks.errors import PacerError


def test_bibs_are_read_and_a_roster_completes_a_half_hidden_one(table, photos, weights, tmp_path):
    wanted = [photos[bib][0] for bib in ("3531", "10168", "21317")]
    rows = table("bibs", *wanted[:2], **weights)
    assert [(row["file"], row["bib"]) for row in rows] == [(str(wanted[0]), "3531"), (str(wanted[1]), "10168")]
    (tmp_path / "roster.csv").write_text("Bib\n3531\n21317\n10168\n")
    assert [row["bib"] for row in table("bibs", wanted[2], "--roster", tmp_path / "roster.csv", **weights)] == ["21317"]


def test_search_finds_runners_in_whole_photos_and_follows_changes_to_the_gallery(table, photos, weights, tmp_path):
    bibs = ("3531", "2605", "2078", "3719")
    for bib in bibs:
        (tmp_path / bib).mkdir()
        shutil.copy(photos[bib][0], tmp_path / bib)
    probes = [photos[bib][1] for bib in bibs]
    rows = table("search", *probes, "--gallery", tmp_path, "--top", 2, **weights)
    assert [row["rank"] for row in rows] == ["1", "2"] * 4
    assert [(row["probe"], row["identity"]) for row in rows[::2]] == list(zip(map(str, probes), bibs, strict=True))
    (tmp_path / "3531").rename(tmp_path / "renamed")
    assert table("search", probes[0], "--gallery", tmp_path, **weights)[0]["identity"] == "renamed"


def test_bad_probes_and_galleries_are_named(table, weights, tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "notes.jpg").write_text("no picture")
    with pytest.raises(PacerError, match="a folder of pictures for each identity"):
        table("search", tmp_path / "notes.jpg", "--gallery", tmp_path, **weights)
    with pytest.raises(PacerError, match="holds no pictures"):
        table("bibs", tmp_path / "a", **weights)
    Image.new("RGB", (20, 50)).save(tmp_path / "a/1.png")
    with pytest.raises(PacerError, match=r"notes\.jpg cannot be read as an image"):
        table("search", tmp_path / "notes.jpg", "--gallery", tmp_path, **weights)
