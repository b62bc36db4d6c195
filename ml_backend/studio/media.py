"""From the address in a task's data to a file on this machine."""

import base64
import ipaddress
import os
import re
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import parse_qs, unquote, urlsplit

import httpx

from label_configs.layouts.sequences import stored_path
from ml_backend.runtime.cache import Cache, digest
from ml_backend.runtime.settings import Settings
from ml_backend.studio.session import Session, StudioUnavailable, http_client
from tracks.errors import PacerError

_CLOUD_URI = re.compile(r"(?!(?:https?|file)://)[a-z][a-z0-9+.-]*://", re.IGNORECASE)
"""Which schemes have a storage depends on Label Studio's edition, so it is asked about any."""
_STORAGE_ROUTE = re.compile(r"/(?:tasks|projects)/\d+/(?:presign|resolve)\b")
_STUDIO_ROUTE = re.compile(
    r"(?:^|/)(data/upload/.+|data/local-files/?|storage-data/uploaded/?|(?:tasks|projects)/\d+/(?:presign|resolve)/?)$"
)
"""The routes that serve media. An address can send the token to no other."""
_METADATA_SERVICES = frozenset(map(ipaddress.ip_address, ["fd00:ec2::254", "100.100.100.200"]))
"""Clouds whose metadata service is not on a link-local address."""
_MOST_REDIRECTS = 10
_LONGEST_NAME = 255


class _Missing(PacerError):
    pass


def media_name(address: str) -> str:
    """The file's name, without the query, which may hold a signature."""
    return " ".join(PurePosixPath(stored_path(address).partition("?")[0]).name.split())[-_LONGEST_NAME:] or "the media"


def local_name(address: str) -> PurePosixPath | None:
    """The file's path below the local files root, if the address is of that kind."""
    route = _studio_route(address)
    if route is None or not route.startswith("/data/local-files"):
        return None
    return PurePosixPath(parse_qs(urlsplit(route).query).get("d", [""])[0].lstrip("/"))


def check_url(url: httpx.URL) -> None:
    """Refuse what is not HTTP(S), or is link-local: there cloud machines hand out their credentials."""
    if url.scheme not in ("http", "https") or not url.host:
        raise PacerError("a media address must be an upload, a local file, a cloud URI or an HTTP(S) URL")
    try:
        found = socket.getaddrinfo(unquote(url.host).partition("%")[0].rstrip("."), None, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        return  # A proxy may know the name. If not, connecting fails.
    for *_, place in found:
        _check_ip(str(place[0]))


def _check_ip(text: str) -> None:
    address = ipaddress.ip_address(text)
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_link_local or address in _METADATA_SERVICES:
        raise PacerError(f"media is never fetched from the link-local or metadata address {address}")


def _check_peer(event: str, info: dict[str, Any]) -> None:
    """A name may resolve differently the second time, so look again before anything is sent."""
    if event == "connection.connect_tcp.complete":
        _check_ip(info["return_value"].get_extra_info("server_addr")[0])


class Media:
    """Finds or downloads tasks' files. Downloads resume by HTTP range, and are cached. Thread-safe."""

    def __init__(self, settings: Settings, session: Session, relayed_bytes: int = 8 * 2**20) -> None:
        """`relayed_bytes` bounds a request for a file that Label Studio relays: it cuts any answer after 20 s."""
        self._settings, self._session, self._relayed_bytes = settings, session, relayed_bytes
        self._cache = Cache(settings)

    def fetch(self, address: str, task: int, created: str | None = None) -> Path:
        """The file itself if it is under the local files root, else a cached download.

        `created` is the task's `created_at`: a file that was replaced and imported anew is fetched anew.
        """
        try:
            if local := self.local_file(address):
                return local
            name = media_name(address)
            key = digest(self._session.url, address, task, created)[:16] + "-" + re.sub(r"[^-.\w ()]", "_", name)[-50:]
            if cached := self._cache.find(key):
                return cached
            with self._cache.writing(key) as file:
                *earlier, last = self._sources(address, task)
                for source in earlier:
                    try:
                        self._download(source, name, file)
                        break
                    except (_Missing, StudioUnavailable):
                        file.seek(0)
                        file.truncate()
                else:
                    self._download(last, name, file)
            return self._cache.folder / key
        except (ValueError, httpx.InvalidURL):
            raise PacerError("the task's media address is not a valid URL") from None

    def local_file(self, address: str) -> Path | None:
        root, relative = self._settings.local_files_root, local_name(address)
        if root is None or relative is None:
            return None
        # Unlike those of Path, these raise nothing for a loop of links or a name that is too long.
        path = Path(os.path.realpath(root / relative))
        if path.is_relative_to(root) and os.path.isfile(path):  # noqa: PTH113
            return path
        # Label Studio may see more under its own root: another disk, or a link that it chooses to follow.
        if self._settings.api_key and ".." not in relative.parts:
            return None
        raise PacerError(f"{str(relative)[:_LONGEST_NAME]!r} is no file inside LOCAL_FILES_DOCUMENT_ROOT ({root})")

    def _sources(self, address: str, task: int) -> list[str]:
        """Paths in Label Studio, and URLs, to try in turn."""
        if _CLOUD_URI.match(address):
            return [f"/tasks/{task}/presign/?fileuri={base64.urlsafe_b64encode(address.encode()).decode()}"]
        route = _studio_route(address)
        if route and (not urlsplit(address).netloc or address.startswith(f"{self._session.url}/")):
            return [route]
        check_url(httpx.URL(address))
        # Label Studio writes its public name into addresses, and Pacer may know it by another.
        return [route, address] if route else [address]

    def _download(self, source: str, name: str, file: IO[bytes]) -> None:
        """A transfer may end early, or be of one range only, so go on from where each ends."""
        size = version = None
        while size is None or file.tell() < size:
            start = file.tell()
            with self._open(source, name, start) as response:
                encoding = response.headers.get("Content-Encoding", "identity")
                # One piece of these can unpack to more than the memory holds, before its size is known.
                if re.search("br|zstd|(gzip|deflate).*(gzip|deflate)", encoding.lower()):
                    raise PacerError(f"{name} is sent compressed as {encoding[:40]}; serve it as it is")
                stated = (_whole_size(response) if encoding == "identity" else None), response.headers.get("ETag")
                if not start:
                    size, version = stated
                elif any(now not in (None, first) for now, first in zip(stated, (size, version), strict=True) if first):
                    raise PacerError(f"{name} changed during its download")
                try:
                    for chunk in response.iter_bytes():
                        if max(size or 0, file.tell() + len(chunk)) > self._cache.limit:
                            raise PacerError(f"{name} is larger than the cache; raise PACER_CACHE_GB")
                        file.write(chunk)
                except httpx.TransportError:
                    if size is None or file.tell() == start:
                        raise
            if size is None:
                return
            if file.tell() == start:
                raise PacerError(f"the download of {name} broke off")

    @contextmanager
    def _open(self, source: str, name: str, start: int) -> Iterator[httpx.Response]:
        try:
            for _ in range(_MOST_REDIRECTS):
                with self._get(source, name, start) as response:
                    if not response.has_redirect_location:
                        _check_status(response, name, start, from_studio=source.startswith("/"))
                        yield response
                        return
                    source = str(response.url.join(response.headers["Location"]))
                if source.startswith(f"{self._session.url}/"):
                    source = _studio_route(source) or source
        except httpx.RequestError as error:
            raise PacerError(f"{name} cannot be fetched from {httpx.URL(source).host}: {error}") from None
        raise PacerError(f"the address of {name} redirects too often")

    def _get(self, source: str, name: str, start: int) -> AbstractContextManager[httpx.Response]:
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        if not source.startswith("/"):
            check_url(httpx.URL(source))
            return http_client(source).stream("GET", source, headers=headers, extensions={"trace": _check_peer})
        if self._settings.api_key is None:
            hint = ", or LOCAL_FILES_DOCUMENT_ROOT" if source.startswith("/data/local-files") else ""
            raise _Missing(f"{name} is kept by Label Studio: set LABEL_STUDIO_API_KEY{hint}")
        if _STORAGE_ROUTE.match(source):
            # After a cut, a connection that is kept alive would just fall silent. The range is not clipped to the
            # file's size, since the relay for Azure leaves out a range's last byte.
            headers |= {"Range": f"bytes={start}-{start + self._relayed_bytes - 1}", "Connection": "close"}
        return self._session.stream("GET", source, headers=headers)


def _studio_route(address: str) -> str | None:
    """The path and query below Label Studio's own address, if this is one of its media routes."""
    parts = urlsplit(address)
    path = parts.path if parts.netloc else re.sub("^/?upload/", "/data/upload/", parts.path)
    found = _STUDIO_ROUTE.search(path)
    if parts.scheme not in ("", "http", "https") or not found or ".." in re.split(r"[/\\]", unquote(path)):
        return None
    return f"/{found[1]}?{parts.query}" if parts.query else f"/{found[1]}"


def _content_range(response: httpx.Response) -> tuple[int, int] | None:
    """Of a partial answer: its first byte, and the size of the whole file."""
    found = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
    return (int(found[1]), int(found[2])) if found and response.status_code == 206 else None


def _whole_size(response: httpx.Response) -> int | None:
    part = _content_range(response)
    return part[1] if part else int(response.headers.get("Content-Length", 0)) or None


def _check_status(response: httpx.Response, name: str, start: int, from_studio: bool) -> None:
    status, part = response.status_code, _content_range(response)
    if (part and part[0] == start) or (status == 200 and not start):
        return
    if response.is_success:
        raise PacerError(f"the download of {name} broke off")
    message = f"{'Label Studio' if from_studio else response.url.host} answers {status} for {name}"
    if from_studio and "/data/local-files" in response.url.path:
        message += "; it serves local files with LOCAL_FILES_SERVING_ENABLED=true and a Local Storage for their folder"
    elif from_studio and _STORAGE_ROUTE.search(response.url.path):
        message += "; the project needs a source storage for its bucket, with keys that can read the file"
    raise _Missing(message)
