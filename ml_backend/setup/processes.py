"""Servers run as child processes on loopback."""

import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tracks.errors import PacerError

_START_SECONDS = 600
_STOP_SECONDS = 5


@dataclass(frozen=True)
class Service:
    name: str
    process: subprocess.Popen[bytes]
    port: int
    log: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def check(self) -> None:
        """Raise if it has stopped, with the last line of its log."""
        if (status := self.process.poll()) is not None:
            lines = self.log.read_text(errors="replace").strip().splitlines() or [""]
            raise PacerError(f"{self.name} stopped with status {status}; {self.log} ends with: {lines[-1]}")

    def wait_until_up(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not _listening(self.port):
            self.check()
            if time.monotonic() > deadline:
                raise PacerError(f"{self.name} did not start within {_START_SECONDS} s; see {self.log}")
            time.sleep(0.1)


@contextmanager
def service(
    name: str, command: Sequence[str], environment: Mapping[str, str], port: int, log: Path
) -> Iterator[Service]:
    """Start a server that will listen on `port`, and stop it on leaving the block, or if this process is killed."""
    with log.open("wb") as output:
        process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        with _killed_with_us(process):
            yield Service(name, process, port, log)
    finally:
        process.terminate()
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
        finally:
            process.kill()
            process.wait()


@contextmanager
def _killed_with_us(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """The system closes the pipe however this process ends, and only then does the shell get past `read`."""
    command = ["/bin/sh", "-c", f"read _; kill {process.pid}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


def free_port(preferred: int = 0) -> int:
    """The preferred port if it is free, else any that is."""
    with suppress(OSError), socket.create_server(("127.0.0.1", preferred)) as listener:
        return listener.getsockname()[1]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(("127.0.0.1", port)) == 0
