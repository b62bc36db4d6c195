import json
from types import SimpleNamespace

import pytest

from label_configs.roles import read_roles, shipped_config
from ml_backend.learning.scene.model import SceneModel
from ml_backend.learning.unwanted.filter import Filter
from ml_backend.learning.versions import ModelHistory
from ml_backend.models.registry import ModelRegistry
from ml_backend.models.store import NOTHING_LEARNT, Kind, ModelStore, ProjectKey, Scope, Trial
from ml_backend.runtime.settings import Settings
from ml_backend.vision.views import ANY_VIEW, pack_views, view_of
from ml_backend.wiring import make_prelabeller
from tests.command import pacer
from tests.learning.cameras import camera
from tracks.errors import PacerError
from tracks.video import probe

BETTER, WORSE = Trial("F1", "9 frames", 0.5, 0.75, True), Trial("F1", "9 frames", 0.5, 0.25, False)


def live(store):
    return {model.name: model.path.read_bytes() for model in store.live().models}


@pytest.mark.slow
def test_only_a_better_model_goes_live_and_each_rollback_undoes_one(tmp_path):
    store = ModelStore(Settings(tmp_path), "street")
    assert store.live() == NOTHING_LEARNT
    store.offer(Kind.DETECTOR, b"a", BETTER, "")
    store.offer(Kind.FILTER, b"b", BETTER, "")
    store.offer(Kind.DETECTOR, b"c", BETTER, "")
    store.offer(Kind.DETECTOR, b"d", WORSE, "")
    assert live(store) == {"detector3": b"c", "filter2": b"b"}

    settings = {"PACER_HOME": str(tmp_path)}
    states = [line.split()[:2] for line in pacer(settings, "models", "Street").splitlines()]
    assert states == [["detector1", "replaced"], ["filter2", "live"], ["detector3", "live"], ["detector4", "rejected"]]
    assert "Rolled back detector3" in pacer(settings, "rollback", "street")
    assert live(store) == {"detector1": b"a", "filter2": b"b"}
    pacer(settings, "rollback", "street", "--kind", "detector")
    assert live(store) == {"filter2": b"b"}
    store.roll_back()
    assert "nothing to go back from" in pacer(settings, "rollback", "street", status=1)


ROLES = read_roles(shipped_config("video"))


def adopt(history, kind):
    detector = make_prelabeller(history.settings).models.weights(ROLES, history.store.live()).digest
    contents = {
        Kind.SCENE: SceneModel(detector, False, {}, ANY_VIEW[None]).to_bytes(),
        Kind.FILTER: Filter().to_bytes("osnet"),
    }
    history.store.offer(kind, contents.get(kind, b"weights"), BETTER, "")


def named_in_predictions(history):
    return make_prelabeller(history.settings).version(ROLES, history.store.live()).split("-")[1:-1]


def test_a_scene_model_is_live_only_with_its_detector(tmp_path):
    history = ModelHistory(Settings(tmp_path), "street")
    for kind in (Kind.SCENE, Kind.FILTER, Kind.DETECTOR):
        adopt(history, kind)
    assert named_in_predictions(history) == history.serving() == ["detector3", "filter2"]
    first, *_, note = history.listing()
    assert first.split()[:2] == ["scene1", "unused"] and "run `pacer adapt` again" in note
    adopt(history, Kind.SCENE)
    assert named_in_predictions(history) == history.serving() == ["detector3", "scene4", "filter2"]
    history.store.roll_back(Kind.DETECTOR)
    assert named_in_predictions(history)[1:] == history.serving() == ["scene1", "filter2"]
    assert ModelHistory(Settings(tmp_path, detector="yolov8s.pt"), "street").serving() == ["filter2"]


@pytest.mark.parametrize("kind", Kind)
@pytest.mark.parametrize("missing", [True, False])
def test_a_damaged_model_is_named_with_the_way_out(tmp_path, kind, missing):
    adopt(history := ModelHistory(Settings(tmp_path), "street"), kind)
    (model,) = history.store.live().models
    model.path.unlink() if missing else model.path.write_bytes(bytes(model.path.stat().st_size))
    with pytest.raises(PacerError, match=f"{kind}1.* missing or damaged.* --kind {kind}`"):
        named_in_predictions(history)
    assert "unused" in history.listing()[0]
    history.store.roll_back(kind)
    assert named_in_predictions(history)


def test_a_model_of_a_later_format_is_refused(tmp_path, monkeypatch):
    adopt(history := ModelHistory(Settings(tmp_path), "street"), Kind.FILTER)
    monkeypatch.setattr("ml_backend.learning.unwanted.filter.FORMAT", 1)
    with pytest.raises(PacerError, match="has format 2, and this Pacer reads up to 1"):
        named_in_predictions(history)


def test_a_detector_trained_on_a_known_class_serves_it_only_in_its_own_views(tmp_path, monkeypatch):
    monkeypatch.setattr(ModelRegistry, "detector", lambda *_: SimpleNamespace(size=640, names=("person",)))
    monkeypatch.setattr(ModelRegistry, "embedder", lambda _: None)
    monkeypatch.setattr("ml_backend.vision.scan.Scanner.scan", lambda scanner, *_: scanner.query.untrained)
    monkeypatch.setattr("ml_backend.vision.pipeline.kept_analysis", lambda *given: given[-1]())
    here, again, there = (camera(tmp_path / f"{n}.mp4", seed, 4 + n) for n, seed in enumerate((0, 0, 1)))
    store, models = ModelStore(Settings(tmp_path), "street"), make_prelabeller(Settings(tmp_path))
    store.offer(Kind.DETECTOR, b"a", BETTER, "", Scope((0,), pack_views([view_of(here, probe(here))])))
    assert [models.pipeline.analyse(path, ROLES, None, store.live()) for path in (again, there)] == [(), (0,)]


def test_versions_that_were_stored_without_a_scope_serve_everywhere(tmp_path):
    (store := ModelStore(Settings(tmp_path), "street")).offer(Kind.DETECTOR, b"a", BETTER, "")
    (version,) = json.loads((index := store.folder / "versions.json").read_text())
    del version["scope"]
    index.write_text(json.dumps([version]))
    assert store.live().detector.is_intact and store.live().detector.scope is None


def test_a_new_project_with_an_old_id_inherits_nothing(tmp_path):
    old, new = (ProjectKey.of({"id": 1, "created_at": f"2027-01-0{day}T10:00:00.5Z"}) for day in (1, 2))
    ModelStore(Settings(tmp_path), old).offer(Kind.FILTER, b"a", BETTER, "")
    assert ModelStore(Settings(tmp_path), old).live().filter
    assert ModelStore(Settings(tmp_path), new).live() == NOTHING_LEARNT


@pytest.mark.parametrize("name", ["", "../x", "a/b", "a b", "x" * 61])
def test_a_name_is_no_path(tmp_path, name):
    with pytest.raises(PacerError, match="cannot name models"):
        ModelStore(Settings(tmp_path), name)
