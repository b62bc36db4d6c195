"""The default weights, from a local server that stands in for their makers'."""

import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ml_backend.models import weights
from ml_backend.models.registry import load_detector, load_embedder
from ml_backend.models.weights import Weights
from ml_backend.runtime.settings import Settings
from tracks.errors import PacerError

pytestmark = pytest.mark.slow

with zipfile.ZipFile(_file := io.BytesIO(), "w") as _archive:
    _archive.writestr("weights", bytes(50_000))
CONTENT = _file.getvalue()
DEFAULTS = [(Settings.detector, load_detector), (Settings.embedder, load_embedder)]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        way = self.server.way
        self.server.requests += 1
        if not self.path.startswith("/moved"):
            self.send_response(302)
            self.send_header("Location", "/moved")
            self.end_headers()
            return
        self.send_response(404 if way == "missing" else 200)
        if way not in ("cut without a length", "a page"):
            self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write({"whole": CONTENT, "a page": b"<html>Quota exceeded</html>"}.get(way, CONTENT[:20_000]))
        if way == "stalled":
            self.server.over.wait(60)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.way, server.requests, server.over = "whole", 0, threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for address in ("_YOLO_RELEASE", "_OSNET_MSMT17_URL"):
            monkeypatch.setattr(weights, address, f"http://127.0.0.1:{server.server_port}/weights")
        monkeypatch.setattr(weights, "_OSNET_MSMT17_SHA256", hashlib.sha256(CONTENT).hexdigest())
        yield server
        server.over.set()
        server.shutdown()


@pytest.mark.parametrize("name", [Settings.detector, Settings.embedder])
def test_weights_are_downloaded_once_and_keep_their_digest(server, tmp_path, name):
    own = Weights(name, tmp_path / "models")
    digest = own.digest
    assert own.file().read_bytes() == CONTENT
    server.requests = 0
    assert (own.file().parent, own.digest, server.requests) == (own.folder, digest, 0)


@pytest.mark.parametrize(("name", "load"), DEFAULTS)
@pytest.mark.parametrize(
    ("way", "cause"),
    [
        ("cut", "expected 50"),
        ("cut without a length", "only a part"),
        ("stalled", "sent nothing for"),
        ("a page", "something else"),
        ("missing", "404"),
    ],
)
def test_a_failed_download_leaves_nothing_and_is_tried_again(server, tmp_path, monkeypatch, name, load, way, cause):
    own, server.way = Weights(name, tmp_path / "models"), way
    with monkeypatch.context() as patch, pytest.raises(PacerError, match=f"{cause}.*Check the connection"):
        patch.setattr(weights, "STALL_SECONDS", 0.3 if way == "stalled" else 60)
        load(own, tmp_path / "cache")
    assert not list(own.folder.iterdir())
    server.way = "whole"
    assert own.file().read_bytes() == CONTENT


def test_a_cut_file_that_is_already_there_is_replaced(server, tmp_path):
    (tmp_path / Settings.detector).write_bytes(CONTENT[:20_000])
    assert Weights(Settings.detector, tmp_path).file().read_bytes() == CONTENT


def test_the_default_embedder_is_the_one_that_is_measured(shared):
    assert weights._is_osnet_msmt17(shared / f"models/{Settings.embedder}.pt")
