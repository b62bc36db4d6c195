"""A proxy in front of the tests' Label Studio, which fails on demand."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

DROP, HALF = "drop the connection", "drop it halfway through the body"


@dataclass
class Fault:
    request: str
    """How the request's line starts, such as `POST /api/predictions`."""
    answer: int | str
    times: int = 1
    stored: bool = False
    """Whether Label Studio gets the request all the same."""
    headers: dict = field(default_factory=dict)
    then: Callable = bool
    """Called just before the answer."""


class Proxy:
    def __init__(self, target):
        self.target, self.faults, self.seen = urlsplit(target).netloc, [], []
        self._port, self._lock = 0, threading.Lock()
        self.up()
        self.url = f"http://127.0.0.1:{self._port}"

    def fail(self, *arguments, **options):
        self.faults.append(fault := Fault(*arguments, **options))
        return fault

    def up(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), _Handler)
        self._server.proxy, self._port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def down(self):
        self._server.shutdown()
        self._server.socket.close()

    def fault_for(self, line):
        with self._lock:
            self.seen.append((time.monotonic(), line))
            fault = next((each for each in self.faults if each.times and line.startswith(each.request)), None)
            if fault:
                fault.times -= 1
            return fault


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault, body = self.server.proxy.fault_for(self.requestline), b""
        if not fault or fault.stored or fault.answer == HALF:
            with closing(HTTPConnection(self.server.proxy.target)) as studio:
                studio.request(self.command, self.path, sent, dict(self.headers))
                response = studio.getresponse()
                status, headers, body = response.status, dict(response.getheaders()), response.read()
        if fault and isinstance(fault.answer, int):
            status, headers, body = fault.answer, fault.headers, b""
        if fault and fault.answer != HALF:
            fault.then()
        if fault and fault.answer == DROP:
            return
        with suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if fault else body)
        if fault and fault.answer == HALF:
            fault.then()

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass
