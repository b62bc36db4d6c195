"""Pacer as a model class for the `label-studio-ml` package, which is installed separately."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from flask import has_request_context, request
from label_studio_ml.model import LabelStudioMLBase

from ml_backend.models.store import ProjectKey
from ml_backend.runtime.settings import Settings
from ml_backend.server.app import project_key, take_event
from ml_backend.server.backend import Backend
from ml_backend.studio.client import Json


@cache
def _backend() -> Backend:
    """That package makes a model object for every request, so the work lives outside them."""
    return Backend(Settings.from_environment())


class PacerModel(LabelStudioMLBase):
    def setup(self) -> None:
        """Version 2 calls this on each request, and reports the version that is set here."""
        if not (has_request_context() and request.endpoint == "webhook"):
            self.set("model_version", _backend().setup(self._project(), self.label_config or ""))

    def predict(self, tasks: list[Json], context: Json | None = None, **_: Any) -> list[Json]:
        return _backend().predict(self._project(tasks), self.label_config, tasks, context or None)["results"]

    def fit(self, event: str, data: Json, **_: Any) -> None:
        """Version 2 calls this for Start Training, and for submitted work."""
        take_event(_backend(), event, data)

    def process_event(self, *_: Any) -> Json:
        """Release 1.0.9 calls this instead, in a passing process that has neither the request nor Pacer's threads."""
        return {}

    def _project(self, tasks: Sequence[Json] = ()) -> ProjectKey:
        """The package keeps the time of creation from the model, and learnt models are filed under it."""
        sent = request.get_json().get("project") if has_request_context() else None
        return project_key(sent or getattr(self, "project_id", None) or (tasks and tasks[0].get("project")))
