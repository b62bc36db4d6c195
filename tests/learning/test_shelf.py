import pytest

from ml_backend.settings import Settings
from ml_backend.store.shelf import NOTHING_LEARNT, Kind, ProjectKey, Shelf, Trial
from tests.command import pacer
from tracks.errors import PacerError

BETTER, WORSE = Trial("F1", "9 frames", 0.5, 0.75, True), Trial("F1", "9 frames", 0.5, 0.25, False)


def live(shelf):
    return {model.name: model.path.read_bytes() for model in shelf.live().models}


def test_only_a_better_model_goes_live_and_each_rollback_undoes_one(tmp_path):
    shelf = Shelf(Settings(tmp_path), "street")
    assert shelf.live() == NOTHING_LEARNT
    shelf.offer(Kind.DETECTOR, b"a", BETTER, "")
    shelf.offer(Kind.FILTER, b"b", BETTER, "")
    shelf.offer(Kind.DETECTOR, b"c", BETTER, "")
    shelf.offer(Kind.DETECTOR, b"d", WORSE, "")
    assert live(shelf) == {"detector3": b"c", "filter2": b"b"}

    settings = {"PACER_HOME": str(tmp_path)}
    states = [line.split()[:2] for line in pacer(settings, "models", "Street").splitlines()]
    assert states == [["detector1", "replaced"], ["filter2", "live"], ["detector3", "live"], ["detector4", "rejected"]]
    assert "Rolled back detector3" in pacer(settings, "rollback", "street")
    assert live(shelf) == {"detector1": b"a", "filter2": b"b"}
    pacer(settings, "rollback", "street", "--kind", "detector")
    assert live(shelf) == {"filter2": b"b"}
    shelf.roll_back()
    assert "nothing to go back from" in pacer(settings, "rollback", "street", status=1)


def test_a_new_project_with_an_old_id_inherits_nothing(tmp_path):
    old, new = (ProjectKey.of({"id": 1, "created_at": f"2027-01-0{day}T10:00:00.5Z"}) for day in (1, 2))
    Shelf(Settings(tmp_path), old).offer(Kind.FILTER, b"a", BETTER, "")
    assert Shelf(Settings(tmp_path), old).live().filter
    assert Shelf(Settings(tmp_path), new).live() == NOTHING_LEARNT


@pytest.mark.parametrize("name", ["", "../x", "a/b", "a b", "x" * 61])
def test_a_name_is_no_path(tmp_path, name):
    with pytest.raises(PacerError, match="cannot name models"):
        Shelf(Settings(tmp_path), name)
