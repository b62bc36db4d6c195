"""Pacer as Label Studio's ML backend: its address, its status, and the Basic login that its requests carry.

Start Training posts to /webhook, but through the backend's connection: it carries the backend's login, and none of the
webhook's headers. So every connection gets a login, also where the operator has set none.
"""

import hmac

import httpx

from ml_backend.runtime.settings import Settings, http_url
from ml_backend.studio.client import Json, Studio
from ml_backend.studio.session import http_client
from tracks.errors import PacerError

BACKEND_TITLE = "Pacer"
DEFAULT_BACKEND_URL = "http://127.0.0.1:9090"
_DERIVED_USER = "pacer-auto-"


def backend_url(settings: Settings, given: str | None = None) -> str:
    """Where Label Studio reaches Pacer."""
    return http_url("--backend", given) if given else settings.backend_url or DEFAULT_BACKEND_URL


def same_address(one: str, other: str) -> bool:
    return len({url.rstrip("/").replace("//localhost", "//127.0.0.1") for url in (one, other)}) == 1


def backend_status(settings: Settings, url: str, project: int | None = None) -> Json | None:
    """What the Pacer at this address says of itself, and of one project. None if no Pacer answers."""
    try:
        query = {} if project is None else {"project": project}
        response = http_client(url).get(f"{url}/status", params=query, auth=settings.basic_auth, timeout=10)
        if response.status_code == 401:
            raise PacerError(f"the backend at {url} wants other BASIC_AUTH_USER and BASIC_AUTH_PASS")
        return response.raise_for_status().json()
    except (httpx.HTTPError, ValueError):
        return None


def backend_login(settings: Settings, project: int) -> tuple[str, str] | None:
    """The operator's, or else one derived from the token with HMAC, which nothing needs to store.

    Label Studio shows a backend's user but never its password, so a derived user changes whenever its password does.
    """
    if settings.basic_auth or settings.api_key is None:
        return settings.basic_auth
    derived = hmac.digest(settings.api_key.encode(), f"backend login of project {project}".encode(), "sha256").hex()
    return _DERIVED_USER + derived[:8], derived[8:]


def login_fields(settings: Settings, project: int) -> Json:
    """The login as fields of a backend in Label Studio's API."""
    if (login := backend_login(settings, project)) is None:
        return {}
    return {"auth_method": "BASIC_AUTH", "basic_auth_user": login[0], "basic_auth_pass": login[1]}


def renew_login(settings: Settings, studio: Studio, backend: Json) -> None:
    """For a backend that was connected by hand, or with another token. A login that a person gave it stays."""
    fields, user = login_fields(settings, backend["project"]), backend["basic_auth_user"]
    is_derived = not user or user.startswith(_DERIVED_USER)
    if not settings.basic_auth and is_derived and user != fields["basic_auth_user"] and "@" not in backend["url"]:
        studio.update_backend(backend, **fields)
