"""`pacer serve` and `pacer prelabel` as real processes with real weights, to be killed."""

import subprocess
import threading
from contextlib import contextmanager

from ml_backend.runtime.settings import Settings
from ml_backend.setup.processes import free_port
from ml_backend.setup.projects import connect
from ml_backend.studio.backend import backend_status
from ml_backend.studio.client import Studio
from tests.command import PACER, eventually, only


class Program:
    """Works on one project. Its output comes through a pipe, which a limit on the size of files leaves alone."""

    def __init__(self, environment, project):
        self.way, self.environment, self.project = None, environment, project
        self.settings, self.port = Settings.from_environment(environment), free_port()
        self.url, self.output, self.process = f"http://127.0.0.1:{self.port}", "", None
        self._connected = False

    @contextmanager
    def running(self, way):
        self.way = way
        words = ["serve", "--port", str(self.port)] if self.way == "serve" else ["prelabel", str(self.project)]
        self.output, options = "", {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen([*PACER, *words], env=only(self.environment), **options)
        reader = threading.Thread(target=self._read)
        reader.start()
        try:
            if self.way == "serve" and not self._connected:
                eventually(lambda: backend_status(self.settings, self.url))
                connect(self.settings, Studio(self.settings), self.project, self.url)
                self._connected = True
            yield self
        finally:
            self.kill()
            reader.join()

    def kill(self):
        if self.process.poll() is None:
            self.process.kill()
        self.process.wait()

    def state(self):
        return (backend_status(self.settings, self.url, self.project) or {}).get("project")

    def settle(self):
        """Wait until it has done all that it can. False if it died instead."""

        def idle():
            state = self.way == "serve" and self.state()
            return state and state["checked"] and not state["queued"] and not state["running"]

        eventually(lambda: self.process.poll() is not None or idle())
        return (self.process.poll() or 0) >= 0

    def _read(self):
        with self.process.stdout as pipe:
            while chunk := pipe.read1():
                self.output += chunk.decode(errors="replace")
