import csv
from dataclasses import replace

import numpy as np
import pytest

from exporters.identities import share_ids
from tracks.annotation import Annotation, Behaviour
from tracks.errors import PacerError
from tracks.track import Keyframes, Span, Track
from tracks.video import Video


def clip(name, *tracks, behaviours=()):
    """A track is who, identity and its first frame of five."""
    made = (
        Track(
            f"t{place}", Keyframes.on_frames(np.arange(first, first + 5), np.ones((5, 4))), who=who, identity=identity
        )
        for place, (who, identity, first) in enumerate(tracks)
    )
    return Annotation(name, Video.steady((64, 48), 10, 50), tuple(made), behaviours=behaviours)


def test_without_identities_nothing_changes(tmp_path):
    clips = [clip("a", ("P3", None, 0), (None, None, 0))]
    assert share_ids(clips, tmp_path, {}) == clips
    assert not list(tmp_path.iterdir())


def test_one_identity_has_one_id_that_nobody_else_has(tmp_path):
    sits = Behaviour("Sits", Span(0, 4), "p1")
    first = clip("a", ("P1", "=Ada", 0), ("P2", None, 0), ("P1", "L1R4", 10))
    second = clip("b", ("P1", "F012", 0), ("P2", "=ada", 0), (None, None, 0), behaviours=(sits,))
    first, second = share_ids([first, second], tmp_path, {"F012": ("F012", "Bo")})
    assert [[track.who for track in one.tracks] for one in (first, second)] == [["P1", "P2", "P1"], ["P3", "P1", "P4"]]
    assert second.behaviours[0].who == "P3"
    with (tmp_path / "identities.csv").open() as file:
        assert list(csv.reader(file))[1:] == [["1", "'=Ada", "", "", "a b"], ["3", "F012", "F012", "Bo", "b"]]


def test_an_identity_never_gets_the_id_of_a_deleted_target(tmp_path):
    (shared,) = share_ids([replace(clip("a", ("P1", None, 0), (None, "Ada", 0)), highest_id=8)], tmp_path, {})
    assert [track.who for track in shared.tracks] == ["P1", "P9"]


@pytest.mark.parametrize(
    ("tracks", "message"),
    [
        ([("P1", "Ada", 0), ("P2", "ADA", 4)], "a: P1 and P2 are both 'Ada' on frame 5"),
        ([("P1", "Ada", 0), ("P1", "Bo", 10)], "a: P1 is both 'Ada' and 'Bo'"),
    ],
)
def test_contradictions_are_refused(tmp_path, tracks, message):
    with pytest.raises(PacerError, match=message):
        share_ids([clip("a", *tracks)], tmp_path, {})
