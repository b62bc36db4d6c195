"""The Basic login by which a request is known to come from Label Studio.

Start Training posts to /webhook, but through the backend's connection: it carries the backend's login, and none of the
webhook's headers. So every connection gets a login, also where the operator has set none.
"""

import hmac

from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json, Studio

_DERIVED_USER = "pacer-auto-"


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
