"""Moved to `backend`."""

from ml_backend.studio.backend import backend_login, renew_login  # noqa: F401
