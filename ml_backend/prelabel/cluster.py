"""Workers on an existing Ray cluster. The command keeps the token, and sends each worker the files that it lacks.

Ray's own retries and restarts stay off: they would repeat for ever a video that kills its worker, or repeat it on a
node that was never sent the file.
"""

import logging
import os
import socket
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from label_configs.roles import Roles
from ml_backend.models.store import LiveModels
from ml_backend.models.weights import Weights
from ml_backend.prelabel.node import NodeWorker, release
from ml_backend.prelabel.pool import Failure, Seat, TrackingCall, Unfit, WorkerPool, seats, without_secrets
from ml_backend.prelabel.prelabeller import Prelabeller
from ml_backend.runtime.cache import file_checksum
from ml_backend.runtime.crashes import MOST_DEATHS
from ml_backend.runtime.settings import Settings
from ml_backend.runtime.worker_process import WorkerLost
from ml_backend.studio.client import Json
from ml_backend.vision.scan import Progress
from tracks.errors import PacerError

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
try:
    import ray
    from ray.exceptions import RayError, RayTaskError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ImportError:
    raise PacerError("--ray needs Ray: install Pacer with its extra, as in pip install '.[ray]'") from None

_CHUNK_BYTES = 8 * 2**20
"""Of a file in one message. A transfer holds no more in memory."""
_PORTS = {"": 6379, "ray": 10001}
"""Of a cluster's head, and of its server for clients on other machines."""
_MOST_CORES = 8
"""That one video gains from. A small job leaves the rest of a node to others."""
_LOOK_SECONDS = 1.0
_EMPTY_SECONDS = 300
"""How long to wait with no worker, for a node to come back or for other jobs to free its cores."""


def checked_address(given: str) -> str:
    """Ray would start a cluster of its own for some words, and knock for minutes where there is none."""
    if (given := given.strip()).lower() == "auto":
        return "auto"
    try:
        parts = urlsplit(given if "://" in given else f"//{given}")
        host, port = parts.hostname or "", parts.port or _PORTS[parts.scheme]
        if not host or host == "local" or parts.scheme not in _PORTS:
            raise ValueError
    except (ValueError, KeyError):
        raise PacerError(f"--ray takes auto, HOST:6379 or ray://HOST:10001, not {given!r}") from None
    try:
        socket.create_connection((host, port), timeout=10).close()
    except OSError as error:
        raise PacerError(f"no Ray cluster answers at {given} ({error})") from None
    return f"{'ray://' if parts.scheme else ''}{f'[{host}]' if ':' in host else host}:{port}"


def _words(error: Exception) -> str:
    """The cause in one line, without the stack of a worker's exception."""
    text = str(error).strip()
    return " ".join((text.rpartition("\n")[2] if "Traceback" in text or " File " in text else text).split())[:400]


@dataclass(eq=False)
class _Actor:
    node: str
    handle: Any
    greeting: Any
    """Its answer to `release`, until that has been checked."""
    settings: Settings
    prelabeller: Prelabeller

    def __call__(self, path: Path, roles: Roles, rate: float, progress: Progress, learnt: LiveModels) -> Json:
        was_alive = False
        try:
            ray.get(self.handle.share.remote())
            was_alive = True
            answer = self.handle.run.remote(self._job(path, roles, rate, learnt))
            while not ray.wait([answer], timeout=_LOOK_SECONDS)[0]:
                progress(ray.get(self.handle.share.remote()))
            made = ray.get(answer)
        except RayError as error:
            if isinstance(error, RayTaskError):
                raise Unfit(f"{self.node}: {_words(error)}") from None
            raise WorkerLost(f"on {self.node}, {_words(error)}", was_alive) from None
        if isinstance(made, Failure):
            raise made.error(self.node)
        # The node knows the weights under other names.
        return made | {"model_version": self.prelabeller.version(roles, learnt)}

    def _job(self, path: Path, roles: Roles, rate: float, learnt: LiveModels) -> TrackingCall:
        """With every file at its place on the node."""
        embedder = Weights(self.settings.embedder, self.settings.weights_folder)
        settings = replace(
            without_secrets(self.settings),
            detector=self._weights(self.prelabeller.models.weights(roles)),
            embedder=self._weights(embedder),
        )
        models = {kind: replace(model, path=self._send(model.path)) for kind, model in vars(learnt).items() if model}
        roles = replace(roles, model=replace(roles.model, path=None))
        path = self._shared(path) or self._send(path)
        return TrackingCall(settings, self.prelabeller.loaders, path, roles, rate, LiveModels(**models))

    def _weights(self, weights: Weights) -> str:
        """Under a name that gives the same digest, which learnt models are tied to."""
        if weights.is_transformers:
            return weights.name
        there = self._send(file := weights.file())
        if Weights(str(file), weights.folder).digest == weights.digest:
            return str(there)
        ray.get(self.handle.install.remote(weights.name, there))
        return weights.name

    def _shared(self, path: Path) -> Path | None:
        if not (root := self.settings.local_files_root) or not path.is_relative_to(root):
            return None
        stamp = path.stat().st_size, int(path.stat().st_mtime)
        return ray.get(self.handle.shared.remote(path.relative_to(root), *stamp))

    def _send(self, path: Path) -> Path:
        with path.open("rb") as file:
            name = f"{file_checksum(path)}-{path.name[-50:]}"
            there = ray.get(self.handle.hold.remote(name))
            while not there:
                first, chunk = not file.tell(), file.read(_CHUNK_BYTES)
                there = ray.get(self.handle.receive.remote(name, chunk, first))
                if not (there or chunk):
                    raise PacerError(f"{path.name} was deleted from the cache of {self.node} as it arrived")
        return there


class Cluster(WorkerPool):
    """Fills every node with workers, also nodes that join later."""

    in_process = False

    def __init__(self, address: str, settings: Settings, prelabeller: Prelabeller, videos: int) -> None:
        super().__init__()
        self._settings, self._prelabeller, self._videos = settings, prelabeller, videos
        self._seats: dict[str, list[Seat]] = {}
        self._seated: dict[tuple[str, int], _Actor] = {}
        self._false_starts: dict[tuple[str, int], int] = {}
        self._looked, self._staffed = 0.0, time.monotonic()
        self._release = release()
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except Exception as error:  # Ray reports another version, a refused token or no local node in many ways.
            raise PacerError(f"cannot join the Ray cluster at {address}: {_words(error)}") from None
        self._kind = ray.remote(max_concurrency=2, max_restarts=0, max_task_retries=0)(NodeWorker)

    def tend(self) -> None:
        if (now := time.monotonic()) > self._looked + _LOOK_SECONDS:
            self._looked = now
            self._hire()
        starting = {actor.greeting: place for place, actor in self._seated.items() if actor.greeting}
        for greeting in ray.wait(list(starting), num_returns=len(starting), timeout=0)[0] if starting else ():
            self._admit(starting[greeting])
        if self.workers:
            self._staffed = now
        elif now > self._staffed + _EMPTY_SECONDS:
            raise PacerError(f"the Ray cluster has had no node with free cores for {_EMPTY_SECONDS} seconds")

    def close(self) -> None:
        """The actors end with the job that owns them."""
        ray.shutdown()

    def _hire(self) -> None:
        nodes = {node["NodeID"]: node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1}
        for place, actor in list(self._seated.items()):
            if not actor.greeting and actor not in self.workers:
                ray.kill(self._seated.pop(place).handle)
        for key, node in nodes.items():
            if key not in self._seats:
                cores, memory, gpus = (int(node["Resources"].get(name, 0)) for name in ("CPU", "memory", "GPU"))
                videos = -(-self._videos // len(nodes))
                self._seats[key] = seats(min(cores, videos * _MOST_CORES), memory, gpus, videos)
            for number, seat in enumerate(self._seats[key]):
                if (key, number) not in self._seated:
                    self._seated[key, number] = self._start(node, seat)

    def _start(self, node: Json, seat: Seat) -> _Actor:
        handle = self._kind.options(
            num_cpus=seat.cores,
            num_gpus=seat.gpus,
            runtime_env={"env_vars": seat.environment},
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
        ).remote()
        name = f"the Ray node {node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
        return _Actor(name, handle, handle.release.remote(), self._settings, self._prelabeller)

    def _admit(self, place: tuple[str, int]) -> None:
        actor = self._seated[place]
        greeting, actor.greeting = actor.greeting, None
        try:
            theirs = ray.get(greeting)
        except RayError as error:
            # It may be the node that is dying. One that lives gets another worker.
            self._false_starts[place] = self._false_starts.get(place, 0) + 1
            if self._false_starts[place] < MOST_DEATHS:
                return
            raise Unfit(f"{actor.node} cannot start Pacer {self._release}; install it there: {_words(error)}") from None
        if theirs != self._release:
            raise Unfit(f"{actor.node} has Pacer {theirs}, and this machine has {self._release}; install the same")
        self.add(actor)
