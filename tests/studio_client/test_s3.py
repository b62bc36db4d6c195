"""Media in a bucket of a real S3 server, through the storage of a real Label Studio."""

import threading
from types import SimpleNamespace

import boto3
import numpy as np
import pytest
from botocore.config import Config
from flask import request
from moto.server import create_backend_app
from werkzeug.serving import make_server

from ml_backend.studio.client import Studio
from ml_backend.studio.media import Media
from tests.command import eventually
from tests.server.fakes import frames_of
from tests.server.work import counts
from tracks.errors import PacerError

KEYS = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "region_name": "us-east-1"}


@pytest.fixture(scope="module")
def s3():
    """`reads` has the headers of each request for a video."""
    app, reads = create_backend_app("s3"), []

    @app.before_request
    def note():
        if request.method == "GET" and request.path.endswith(".mp4"):
            reads.append(dict(request.headers))

    with pytest.MonkeyPatch.context() as patch, make_server("127.0.0.1", 0, app, threaded=True) as server:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.port}"
        client = boto3.client("s3", endpoint_url=url, config=Config(proxies={}), **KEYS)
        client.create_bucket(Bucket="footage")
        yield SimpleNamespace(url=url, client=client, reads=reads)
        server.shutdown()


@pytest.fixture(params=[True, False], ids=["presigned", "proxied"])
def presign(request):
    return request.param


@pytest.fixture
def synced(s3, studio, project, presign, tmp_path):
    """Puts a file in the bucket, and has the project's storage make a task of it."""

    def sync(content):
        s3.client.put_object(Bucket="footage", Key=f"{tmp_path.name}/été (8)+1.mp4", Body=content)
        s3.reads.clear()
        fields = {"project": project, "bucket": "footage", "prefix": tmp_path.name, "s3_endpoint": s3.url, **KEYS}
        storage = studio.api("POST", "/api/storages/s3", json=fields | {"presign": presign, "use_blob_urls": True})
        studio.api("POST", f"/api/storages/s3/{storage['id']}/sync")

    return sync


def test_a_video_is_pre_labelled_from_one_download(s3, synced, presign, studio, beside, start, project, clip):
    synced(clip(fps=10).read_bytes())
    start(beside).connect(project)
    eventually(lambda: counts(studio, project) == [1])

    (task,) = Studio(beside).tasks(project)
    assert task["data"]["video"].startswith("s3://footage/") and task["data"]["fps"] == 10
    assert frames_of(task["predictions"][0]) == 10
    (read,) = s3.reads
    assert read["User-Agent"].startswith("python-httpx" if presign else "Boto3")
    assert studio.token not in str(read)


def test_a_large_file_comes_whole_and_a_missing_one_is_named(s3, synced, presign, beside, project):
    synced(content := np.random.default_rng(0).bytes(2**23 + 1))
    client = Studio(beside)
    (task,), media = client.tasks(project), Media(beside, client.session)

    assert media.fetch(task["data"]["video"], task["id"]).read_bytes() == content
    bounded = [f"bytes=0-{2**23 - 1}", f"bytes={2**23}-{2**24 - 1}"]
    assert [read.get("Range") for read in s3.reads] == ([None] if presign else bounded)

    with pytest.raises(PacerError, match=r"answers 4\d\d for gone.mp4"):
        media.fetch("s3://footage/gone.mp4", task["id"])
    with pytest.raises(PacerError, match="needs a source storage for its bucket"):
        media.fetch("s3://other/a.mp4", task["id"])
