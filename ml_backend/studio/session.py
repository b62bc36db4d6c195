"""Requests to Label Studio, with either kind of token."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx

from ml_backend.settings import Settings, is_loopback
from tracks.errors import PacerError

TIMEOUT = httpx.Timeout(120, connect=10)
"""Seconds of silence, not of the whole transfer."""


def http_client(url: str) -> httpx.Client:
    """For requests to this server. What is meant for this machine never goes to a proxy."""
    return _http_client(direct=is_loopback(httpx.URL(url).host))


@cache
def _http_client(direct: bool) -> httpx.Client:
    return httpx.Client(
        timeout=TIMEOUT,
        trust_env=not direct,
        # A server that closes an idle connection just as it is reused would fail a write that cannot be repeated.
        limits=httpx.Limits(max_keepalive_connections=0),
        # Cookies ignore ports, so Label Studio's would reach other servers on its host.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    )


class StudioError(PacerError):
    """Label Studio refused a request."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class StudioUnavailable(StudioError):
    """No request can succeed for now: Label Studio is down, overloaded, or refuses the token. No task is to blame."""


class Session:
    """The only holder of the token. It takes paths, never hosts, and follows no redirect. Thread-safe."""

    def __init__(self, settings: Settings, timeout: httpx.Timeout | float = TIMEOUT) -> None:
        self._timeout = timeout
        self.url = settings.label_studio_url
        self._key = settings.api_key
        # A personal access token is a JWT, which buys access tokens that last five minutes.
        self._is_personal = self._key is not None and self._key.count(".") == 2
        self._access: str | None = None
        self._refreshing = threading.Lock()
        self._http = http_client(self.url)

    def json(self, method: str, path: str, **options: Any) -> Any:
        """The answer to an API call. `options` are those of `httpx.Client.build_request`."""
        with self.stream(method, path, **options) as response:
            response.read()
        if not response.is_success:
            raise self._refusal(response)
        try:
            return response.json() if response.content else None
        except ValueError:
            raise StudioUnavailable(f"{self.url} does not answer like Label Studio; check LABEL_STUDIO_URL") from None

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        """A response of any status but 401, its body unread."""
        headers = options.pop("headers", {})
        options["timeout"] = self._timeout
        try:
            refused = None
            for _ in range(2 if self._is_personal else 1):
                authorization = self._authorization(refused)
                signed = {**headers, "Authorization": authorization}
                with self._http.stream(method, self.url + path, headers=signed, **options) as response:
                    if response.status_code != 401:
                        yield response
                        return
                    refused = authorization
                    response.read()
            raise self._refusal(response)
        except httpx.RequestError as error:
            raise StudioUnavailable(
                f"Label Studio does not answer at {self.url} ({error}); start it, or set LABEL_STUDIO_URL"
            ) from None

    def _authorization(self, refused: str | None) -> str:
        if self._key is None:
            raise StudioUnavailable("set LABEL_STUDIO_API_KEY to a token from Label Studio's Account & Settings page")
        if not self._is_personal:
            return f"Token {self._key}"
        with self._refreshing:
            if self._access is None or self._access == refused:
                url = f"{self.url}/api/token/refresh/"
                response = self._http.post(url, json={"refresh": self._key}, timeout=self._timeout)
                if not response.is_success:
                    raise self._refusal(response, about_token=response.status_code in (400, 403))
                self._access = f"Bearer {response.json()['access']}"
            return self._access

    def _refusal(self, response: httpx.Response, about_token: bool = False) -> StudioError:
        status, reason = response.status_code, _reason(response)
        if self._key:
            reason = reason.replace(self._key, "...")
        if status == 401 or about_token:
            return StudioUnavailable(f"Label Studio at {self.url} refuses LABEL_STUDIO_API_KEY: {reason}", status)
        if response.is_redirect:
            target = response.url.join(response.headers.get("Location", "")).copy_with(query=None)
            return StudioUnavailable(f"{self.url} redirects to {target}; set LABEL_STUDIO_URL to the final address")
        kind = StudioUnavailable if status == 429 or status >= 500 else StudioError
        return kind(f"Label Studio answers {status} to {response.request.method} {response.url.path}: {reason}", status)


def _reason(response: httpx.Response) -> str:
    try:
        body = response.json()
        return " ".join(_words(body.get("validation_errors") or body.get("detail") or body).split())[:400]
    except (ValueError, AttributeError):
        return response.reason_phrase


def _words(value: Any) -> str:
    if isinstance(value, dict):
        value = list(value.values())
    return "; ".join(map(_words, value)) if isinstance(value, list) else str(value)
