"""The model class, served by PyPI's label-studio-ml."""

import json
import os
import subprocess
import sys
from pathlib import Path

from label_configs.roles import shipped_config
from tests.assist.pressing import key
from tests.server.fakes import VERSION, frames_of

SCRIPT = """
import json, sys
from label_studio_ml.api import init_app
from ml_backend.server import backend, ml_base
from tests.server.fakes import FakePrelabeller

backend.Prelabeller = lambda settings: FakePrelabeller()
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
