"""Ray nodes on this machine, each with a PACER_HOME of its own and none of the command's settings."""

import secrets
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.command import eventually, only

RAY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray to loopback.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # Or they starve on a busy machine.
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}


class Node:
    def __init__(self, folder, port, models, *, head=False, **settings):
        """`folder` must have a short path, as it holds sockets. `models` saves converting them again."""
        self.home = folder / "home"
        shutil.copytree(models, self.home / "cache/models")
        command = [sys.executable, Path(__file__).with_name("ray_node.py"), folder, str(port), "2", *["head"] * head]
        environment = only(RAY | settings | {"PACER_HOME": str(self.home)})
        self.process = psutil.Popen(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL)
        try:
            eventually(lambda: (folder / "ready").exists() or self.process.poll() is not None)
            assert self.process.poll() is None
        except BaseException:
            self.kill()
            raise

    def received(self, pattern):
        return {path.name for path in self.home.glob(f"cache/files-*/{pattern}")}

    def kill(self):
        """As a power cut would."""
        with suppress(psutil.NoSuchProcess):
            for each in (*self.process.children(recursive=True), self.process):
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        self.process.wait()
