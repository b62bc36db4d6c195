"""Who waits for whom while models load."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ml_backend.models import registry
from ml_backend.models.registry import ModelRegistry
from ml_backend.runtime.settings import Settings
from tracks.errors import PacerError


def test_a_model_that_converts_holds_up_only_its_own_callers(tmp_path, monkeypatch):
    begun, release, loads = threading.Event(), threading.Event(), []

    def load(weights, *_):
        loads.append(weights.name)
        if weights.name == "slow":
            begun.set()
            assert release.wait(60)
        return weights.name

    monkeypatch.setattr(registry, "load_detector", load)
    monkeypatch.setattr(registry, "load_embedder", load)
    models = ModelRegistry(Settings(tmp_path, detector="detector", embedder="loaded"))
    models.embedder()
    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(models.embedder, "slow") for _ in range(2)]
        assert begun.wait(60)
        assert (models.embedder(), models.embedder("other"), models.detector()) == ("loaded", "other", "detector")
        assert not any(each.done() for each in waiting)
        release.set()
    assert [each.result() for each in waiting] == ["slow", "slow"]
    assert loads == ["loaded", "slow", "other", "detector"]


def test_a_model_that_failed_is_tried_again(tmp_path, monkeypatch):
    models = ModelRegistry(Settings(tmp_path, embedder="absent.pt"))
    with pytest.raises(PacerError, match="there is no file absent"):
        models.embedder()
    monkeypatch.setattr(registry, "load_embedder", lambda *_: "installed since")
    assert models.embedder() == "installed since"
