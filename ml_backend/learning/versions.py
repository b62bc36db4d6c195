"""A project's learnt models: whose they are, and which of them serve."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from label_configs.roles import Roles, read_roles, shipped_config
from ml_backend.models.store import UNSUITED, LiveModels, ModelStore, ProjectKey, State, Version
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json, Studio
from tracks.errors import PacerError


@dataclass(frozen=True)
class ModelHistory:
    """The models of a project, or of a name that was given to `pacer adapt`."""

    settings: Settings
    name: str
    project: Json | None = None

    @classmethod
    def of(cls, settings: Settings, name: int | str) -> Self:
        is_project = str(name).isascii() and str(name).isdigit()
        return cls(settings, str(name), Studio(settings).project(int(name)) if is_project else None)

    @property
    def store(self) -> ModelStore:
        return ModelStore(self.settings, ProjectKey.of(self.project) if self.project else self.name)

    @property
    def roles(self) -> Roles | None:
        return read_roles(self.project["label_config"]) if self.project else None

    def live(self) -> LiveModels:
        """Refuses a name under which nothing is stored, which is likely a typing error."""
        if not self.store.versions():
            raise PacerError(f"nothing has been learnt for {self.name} in {self.settings.home}")
        return self.store.live()

    def problems(self) -> dict[str, str]:
        """Why a model that was adopted last of its kind does not serve, by its name."""
        live = self.store.live()
        if damaged := {model.name: model.damage for model in live.models if not model.is_intact}:
            return damaged
        if live.scene:
            from ml_backend.learning.scene.model import scene_pipeline  # It is slow to load.

            if not scene_pipeline(self.settings).scene(self.roles or read_roles(shipped_config("video")), live):
                return {live.scene.name: f"{live.scene.name} {UNSUITED}"}
        return {}

    def serving(self) -> list[str]:
        problems = self.problems()
        return [model.name for model in self.store.live().models if model.name not in problems]

    def listing(self) -> list[str]:
        problems = self.problems()
        states = {model.name: "live" for model in self.store.live().models} | dict.fromkeys(problems, "unused")
        lines = []
        for version in self.store.versions():
            state = states.get(version.name, "replaced" if version.state == State.ADOPTED else version.state)
            made = datetime.fromtimestamp(version.made)
            lines.append(f"{version.name:12} {state:12} {made:%Y-%m-%d %H:%M}  {verdict(version)}")
        return [*lines, *(f"note: {problem}" for problem in problems.values())]


def verdict(version: Version) -> str:
    trial = version.trial
    return f"{trial.measure} {trial.before:.3g} before, {trial.after:.3g} after, on {trial.data}"
