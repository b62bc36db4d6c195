"""A worker on a cluster's node, which may share no disk with the command."""

import hashlib
import shutil
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import IO

from ml_backend.prelabel.pool import Failure, TrackingCall
from ml_backend.runtime.cache import Cache
from ml_backend.runtime.files import atomic_path, in_use
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json

_PACKAGES = ("ml_backend", "importers", "exporters", "label_configs", "tracks")


@cache
def release() -> str:
    """Pacer's version with a digest of its source, since two installs from git may bear the same number."""
    files = (file for name in _PACKAGES for file in sorted(Path(str(resources.files(name))).rglob("*.py")))
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    return f"{metadata.version('label-studio-pacer')}+{hashlib.sha256(source.encode()).hexdigest()[:8]}"


class NodeWorker:
    """Keeps what it is sent in the node's cache. Only `share` may be called beside another method."""

    def __init__(self) -> None:
        self._own = Settings.from_environment()
        self._cache = Cache(self._own)
        self._held, self._receiving = ExitStack(), ExitStack()
        self._file: IO[bytes] | None = None
        self._share = 0.0

    def release(self) -> str:
        return release()

    def shared(self, relative: Path, size: int, modified: int) -> Path | None:
        """The same file under this node's own local files root."""
        if (root := self._own.local_files_root) and (path := root / relative).is_file():
            return path if (path.stat().st_size, int(path.stat().st_mtime)) == (size, modified) else None
        return None

    def hold(self, name: str) -> Path | None:
        """A file that was received, safe from eviction until the next job ends."""
        path = self._cache.find(name)
        return path and self._held.enter_context(in_use(path))

    def receive(self, name: str, chunk: bytes, first: bool) -> Path | None:
        """An empty chunk completes the file, which is then held."""
        if first or self._file is None:
            # What a transfer that broke off has left must not pass for a whole file.
            self._receiving.__exit__(GeneratorExit, GeneratorExit(), None)
            self._file = self._receiving.enter_context(self._cache.writing(name))
        if chunk:
            self._file.write(chunk)
            return None
        self._receiving.close()
        return self.hold(name)

    def install(self, name: str, received: Path) -> None:
        """Put published weights where their name finds them, which saves the node the download."""
        if not (path := self._own.weights_folder / f"{name.removesuffix('.pt')}.pt").is_file():
            with atomic_path(path) as scratch:
                shutil.copyfile(received, scratch)

    def run(self, job: TrackingCall) -> Json | Failure:
        settings = replace(job.settings, home=self._own.home, cache_bytes=self._own.cache_bytes)
        with self._held:
            try:
                return replace(job, settings=settings).run(self._note)
            finally:
                self._note(0)

    def share(self) -> float:
        return self._share

    def _note(self, share: float) -> None:
        self._share = share
