"""Fetching published weights, whole or not at all."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import httpx

from tracks.errors import PacerError
from tracks.faults import writing_to

STALL_SECONDS = 30.0


class DownloadError(PacerError):
    pass


def download(url: str, path: Path, is_whole: Callable[[Path], bool]) -> None:
    """httpx checks the length where the server states one. `is_whole` also catches a cut without one, and an error
    page that comes with status 200."""
    with writing_to(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=path.parent) as folder:
            partial = Path(folder, path.name)
            try:
                with (
                    httpx.stream("GET", url, follow_redirects=True, timeout=STALL_SECONDS) as response,
                    partial.open("wb") as file,
                ):
                    if not response.is_success:
                        raise DownloadError(f"the server answers with status {response.status_code}")
                    file.writelines(response.iter_bytes())
            except httpx.TimeoutException as error:
                raise DownloadError(f"the server sent nothing for {STALL_SECONDS:g} seconds") from error
            except httpx.HTTPError as error:
                raise DownloadError(str(error) or type(error).__name__) from error
            if not is_whole(partial):
                raise DownloadError("the server sent only a part of the file, or something else")
            partial.replace(path)
