"""The model class, served by PyPI's label-studio-ml and by a stand-in for version 2."""

import importlib
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from label_configs.roles import shipped_config
from ml_backend.models.store import Kind, ModelStore, ProjectKey, Trial
from tests.assist.pressing import key
from tests.server import label_studio_ml_2
from tests.server.fakes import VERSION, frames_of

pytestmark = pytest.mark.slow

SCRIPT = """
import json, sys
from label_studio_ml.api import init_app
from ml_backend.server import backend, ml_base
from tests.server.fakes import FakePrelabeller

backend.make_prelabeller = lambda settings: FakePrelabeller()
client = init_app(ml_base.PacerModel, model_dir=sys.argv[1]).test_client()
print(json.dumps([client.post(path, json=body).json for path, body in json.load(sys.stdin)]))
"""


def test_the_package_serves_pacer(alone, clip, tmp_path):
    clip()
    config, root = shipped_config("video"), Path(__file__).parents[2]
    task = {"id": 1, "project": 1, "data": {"video": "/data/local-files/?d=clip.mp4", "fps": 30}}
    predict = {"tasks": [task], "project": "1.1", "label_config": config}
    sequence = [key(1, (10, 10, 20, 20)), key(20, (10, 10, 20, 20), False)]
    drawn = {"id": "a", "from_name": "box", "type": "videorectangle", "value": {"sequence": sequence}}
    calls = [
        ("/setup", {"project": "1.1", "schema": config}),
        ("/predict", predict | {"params": {"login": None, "password": None, "context": None}}),
        ("/predict", predict | {"params": {"context": {"result": []}}}),
        ("/predict", predict | {"params": {"context": {"result": [drawn]}}}),
    ]
    environment = os.environ | {
        "PYTHONPATH": f"{Path(sys.prefix) / 'label-studio-ml'}{os.pathsep}{root}",
        "PACER_HOME": str(alone.home),
        "LABEL_STUDIO_URL": alone.label_studio_url,
        "LABEL_STUDIO_API_KEY": "",
        "LOCAL_FILES_DOCUMENT_ROOT": str(alone.local_files_root),
    }
    command = [sys.executable, "-c", SCRIPT, tmp_path]
    done = subprocess.run(command, input=json.dumps(calls), env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    _, opened, loaded, pressed = json.loads(done.stdout.splitlines()[-1])
    assert [(frames_of(each), each["model_version"]) for each in opened["results"]] == [(30, VERSION)]
    assert loaded["results"] == []
    assert pressed["results"][0]["result"][-1]["value"]["text"][0].startswith(("Analysing", "Tracked"))


@pytest.fixture
def version_2(alone, start, monkeypatch):
    """A client of the stand-in, and the backend behind it."""
    monkeypatch.setitem(sys.modules, "label_studio_ml.model", label_studio_ml_2)
    ml_base = importlib.import_module("ml_backend.server.ml_base")
    backend = start(replace(alone, basic_auth=("user", "secret"))).backend
    monkeypatch.setattr(ml_base, "_backend", lambda: backend)
    return label_studio_ml_2.init_app(ml_base.PacerModel).test_client(), backend


def test_version_2_finds_the_projects_learnt_models(version_2, alone, clip):
    clip()
    client, config = version_2[0], shipped_config("video")
    ModelStore(alone, ProjectKey(1, 1700000000)).offer(
        Kind.FILTER, b"model", Trial("F1", "a test", 0, 1, True), "source"
    )
    for project, version in (("1.1700000000", "pacer-filter1"), ("1.1800000000", VERSION)):
        assert client.post("/setup", json={"project": project, "schema": config}).json["model_version"] == version
    task = {"id": 1, "data": {"video": "/data/local-files/?d=clip.mp4", "fps": 30}}
    asked = {"tasks": [task], "project": "1.1700000000", "label_config": config, "params": {"context": None}}
    assert client.post("/predict", json=asked).json["results"][0]["model_version"] == "pacer-filter1"


def test_version_2_passes_on_submitted_work_and_start_training(version_2, monkeypatch):
    (client, backend), trained, filtered = version_2, [], []
    monkeypatch.setattr(backend.trainer, "asked", trained.append)
    monkeypatch.setattr(backend.filters, "annotated", filtered.append)

    def send(action, auth=None):
        body = {"action": action, "project": {"id": 7, "label_config": shipped_config("video")}}
        return client.post("/webhook", json=body, auth=auth).status_code

    assert (send("ANNOTATION_CREATED"), send("START_TRAINING"), filtered, trained) == (201, 401, [7], [])
    assert (send("START_TRAINING", ("user", "secret")), trained) == (201, [7])
