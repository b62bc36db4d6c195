"""Requests to Label Studio, with either kind of token, and retries with backoff while it restarts or is overloaded."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache, wraps
from http.cookiejar import CookieJar, DefaultCookiePolicy
from itertools import chain, repeat
from typing import Any, ParamSpec, TypeVar

import httpx

from ml_backend.runtime.settings import Settings, is_loopback
from tracks.errors import OutageError, PacerError

log = logging.getLogger(__name__)

TIMEOUT = httpx.Timeout(120, connect=10)
"""Seconds of silence, not of the whole transfer."""


@dataclass(frozen=True)
class RetryParams:
    """For how many seconds a request is repeated. Raising one makes a lasting fault show that much later."""

    outage: float = 120.0
    """While Label Studio is away or busy. A restart takes up to a minute."""
    server_error: float = 10.0
    """After a 500: usually a locked database, which passes soon, or a request that will never work."""
    first_contact: float = 1.0
    """Until it has answered once, the address is more likely wrong."""
    backoff: tuple[float, ...] = (0.2, 0.5, 1.0, 2.0, 4.0)
    """The pauses between tries. The last is repeated."""


RETRIES = RetryParams()

P = ParamSpec("P")
T = TypeVar("T")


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


class StudioUnavailable(StudioError, OutageError):
    """No request can succeed for now: Label Studio is down, overloaded, or refuses the token."""


class WriteFailed(StudioUnavailable):
    """A write that was not repeated. It may have been stored all the same."""


def with_retries(work: Callable[P, T]) -> Callable[P, T]:
    """Run a function again when a write fails. It must be idempotent: read Label Studio, then write what lacks."""

    @wraps(work)
    def retrying(*arguments: P.args, **options: P.kwargs) -> T:
        for pause in RETRIES.backoff[1:]:
            with suppress(WriteFailed):
                return work(*arguments, **options)
            time.sleep(pause)
        try:
            return work(*arguments, **options)
        except WriteFailed as error:
            # Every read succeeded, so the fault lies with what is written, and must not hold up other tasks.
            raise error if error.status == 429 else StudioError(str(error), error.status) from None

    return retrying


class Session:
    """The only holder of the token. It takes paths, never hosts, and follows no redirect. Thread-safe."""

    def __init__(self, settings: Settings, hurry: float | None = None) -> None:
        """With `hurry`, a request has that many seconds and one try."""
        self._single_try, self._timeout = hurry, hurry or TIMEOUT
        self.url = settings.label_studio_url
        self.trouble: str | None = None
        """Why requests are being repeated just now."""
        self._key = settings.api_key
        # A personal access token is a JWT, which buys access tokens that last five minutes.
        self._is_personal = self._key is not None and self._key.count(".") == 2
        self._access: str | None = None
        self._refreshing = threading.Lock()
        self._http = http_client(self.url)
        self._has_answered = False
        self._not_before = 0.0

    def json(self, method: str, path: str, **options: Any) -> Any:
        """The answer to an API call. `options` are those of `httpx.Client.build_request`, and `once`.

        `once=True` is for a write that rests on a read just before it, which a wait would make stale.
        """
        response = self._request(method, path, stream=False, **options)
        if method == "DELETE" and response.status_code == 404:
            return None
        if not response.is_success:
            raise self._refusal(response)
        try:
            return response.json() if response.content else None
        except ValueError:
            raise StudioUnavailable(f"{self.url} does not answer like Label Studio; check LABEL_STUDIO_URL") from None

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        """A response of any status but 401, 429 and those above 500, its body unread."""
        try:
            with closing(self._request(method, path, stream=True, **options)) as response:
                yield response
        except httpx.RequestError as error:
            raise self._unreachable(error) from None

    def _request(self, method: str, path: str, stream: bool, once: bool = False, **options: Any) -> httpx.Response:
        """A POST is repeated only if it surely did not arrive, since Label Studio refuses no duplicate."""
        started = time.monotonic()
        self._wait_for_rate_limit(once)
        pauses = chain(RETRIES.backoff, repeat(RETRIES.backoff[-1]))
        while True:
            response = None
            try:
                response = self._send(method, path, stream, **options)
                if not _is_transient(response.status_code):
                    self._has_answered, self.trouble = self._has_answered or response.is_success, None
                    return response
                fault, arrived = self._refusal(response), response.status_code != 429
            except httpx.RequestError as error:
                fault = self._unreachable(error)
                arrived = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            except StudioUnavailable as error:
                if not _is_transient(error.status or 0):
                    raise
                fault, arrived = error, False
            if once or (arrived and method == "POST"):
                raise WriteFailed(str(fault), fault.status)
            pause = max(next(pauses), self._not_before - time.monotonic())
            if time.monotonic() + pause > started + self._retry_seconds(fault.status):
                self.trouble = None
                if stream and response is not None and fault.status == 500:
                    return response
                raise fault
            if time.monotonic() + pause > started + RETRIES.first_contact:
                if self.trouble is None:
                    log.warning("%s (trying again)", fault)
                self.trouble = str(fault)
            time.sleep(pause)

    def _retry_seconds(self, status: int | None) -> float:
        if self._single_try:
            return 0
        if not self._has_answered and status != 429:
            return RETRIES.first_contact
        return min(RETRIES.server_error, RETRIES.outage) if status == 500 else RETRIES.outage

    def _wait_for_rate_limit(self, once: bool) -> None:
        """One request's Retry-After holds for all."""
        if (wait := self._not_before - time.monotonic()) > 0:
            if once or wait > self._retry_seconds(429):
                kind = WriteFailed if once else StudioUnavailable
                raise kind(f"Label Studio at {self.url} answers 429, and wants no request for a while", 429)
            time.sleep(wait)

    def _send(self, method: str, path: str, stream: bool, **options: Any) -> httpx.Response:
        headers, refused = options.pop("headers", {}), None
        for _ in range(2 if self._is_personal else 1):
            authorization = self._authorization(refused)
            signed = {**headers, "Authorization": authorization}
            request = self._http.build_request(
                method, self.url + path, headers=signed, timeout=self._timeout, **options
            )
            response = self._http.send(request, stream=stream)
            if response.status_code == 401 or _is_transient(response.status_code):
                with closing(response):
                    response.read()
            if response.status_code != 401:
                return response
            refused = authorization
        raise self._refusal(response)

    def _unreachable(self, error: httpx.RequestError) -> StudioError:
        return StudioUnavailable(
            f"Label Studio does not answer at {self.url} ({error}); start it, or set LABEL_STUDIO_URL"
        )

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
        if status in (429, 503):
            self._not_before = max(self._not_before, time.monotonic() + _retry_after(response))
        for secret in filter(None, (self._key, response.request.headers.get("Authorization", "").partition(" ")[2])):
            reason = reason.replace(secret, "...")
        reason = reason[:400]
        if status == 401 or about_token:
            return StudioUnavailable(f"Label Studio at {self.url} refuses LABEL_STUDIO_API_KEY: {reason}", status)
        if response.is_redirect:
            target = response.url.join(response.headers.get("Location", "")).copy_with(query=None)
            return StudioUnavailable(f"{self.url} redirects to {target}; set LABEL_STUDIO_URL to the final address")
        kind = StudioUnavailable if _is_transient(status) else StudioError
        return kind(f"Label Studio answers {status} to {response.request.method} {response.url.path}: {reason}", status)


def _is_transient(status: int) -> bool:
    """Whether the same request may work later."""
    return status == 429 or status >= 500


def _retry_after(response: httpx.Response) -> float:
    """Seconds, at most an hour. The header holds either a number or a date."""
    given = response.headers.get("Retry-After", "0")
    try:
        return min(int(given) if given.isdigit() else parsedate_to_datetime(given).timestamp() - time.time(), 3600)
    except ValueError:
        return 0


def _reason(response: httpx.Response) -> str:
    try:
        body = response.json()
        return " ".join(_flattened(body.get("validation_errors") or body.get("detail") or body).split())
    except (ValueError, AttributeError):
        return response.reason_phrase


def _flattened(value: Any) -> str:
    if isinstance(value, dict):
        # "Ensure this field has at least 3 characters" means nothing without the field.
        value = [f"{key}: {_flattened(one)}" if "this field" in str(one).lower() else one for key, one in value.items()]
    return "; ".join(map(_flattened, value)) if isinstance(value, list) else str(value)
