"""Pacer as a model class for the `label-studio-ml` package, which is installed separately."""

from functools import cache
from typing import Any

from label_studio_ml.model import LabelStudioMLBase

from ml_backend.server.app import project_key
from ml_backend.server.backend import Backend
from ml_backend.settings import Settings
from ml_backend.studio.client import Json


@cache
def _backend() -> Backend:
    """That package makes a model object for every request, so the work lives outside them."""
    return Backend(Settings.from_environment())


class PacerModel(LabelStudioMLBase):
    def setup(self) -> None:
        """Version 2 calls this on each request, and reports the version that is set here."""
        self.set("model_version", _backend().setup(project_key(self.project_id), self.label_config or ""))

    def predict(self, tasks: list[Json], context: Json | None = None, **_: Any) -> list[Json]:
        project = project_key(getattr(self, "project_id", None) or (tasks and tasks[0].get("project")))
        return _backend().predict(project, self.label_config, tasks, context or None)["results"]
