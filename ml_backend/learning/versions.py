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
class Owner:
    settings: Settings
    name: str
    project: Json | None = None

    @classmethod
    def of(cls, settings: Settings, name: int | str) -> Self:
        """A project by its number, or a name that was given to `pacer adapt`."""
        is_project = str(name).isascii() and str(name).isdigit()
        return cls(settings, str(name), Studio(settings).project(int(name)) if is_project else None)

    @property
    def shelf(self) -> ModelStore:
        return ModelStore(self.settings, ProjectKey.of(self.project) if self.project else self.name)

    @property
    def roles(self) -> Roles | None:
        return read_roles(self.project["label_config"]) if self.project else None

    def learnt(self) -> LiveModels:
        if not self.shelf.versions():
            raise PacerError(f"nothing has been learnt for {self.name} in {self.settings.home}")
        return self.shelf.live()

    def troubles(self) -> dict[str, str]:
        """Why a model that was adopted last of its kind does not serve, by its name."""
        learnt = self.shelf.live()
        if damaged := {model.name: model.damage for model in learnt.models if not model.is_intact}:
            return damaged
        if learnt.scene:
            from ml_backend.learning.scene.model import SceneModel
            from ml_backend.models.registry import ModelRegistry
            from ml_backend.vision.pipeline import TrackingPipeline  # It is slow to load.

            pipeline = TrackingPipeline(ModelRegistry(self.settings), SceneModel.load)
            if not pipeline.scene(self.roles or read_roles(shipped_config("video")), learnt):
                return {learnt.scene.name: f"{learnt.scene.name} {UNSUITED}"}
        return {}

    def serving(self) -> list[str]:
        troubles = self.troubles()
        return [model.name for model in self.shelf.live().models if model.name not in troubles]

    def listing(self) -> list[str]:
        troubles = self.troubles()
        states = {model.name: "live" for model in self.shelf.live().models} | dict.fromkeys(troubles, "unused")
        lines = []
        for version in self.shelf.versions():
            state = states.get(version.name, "replaced" if version.state == State.ADOPTED else version.state)
            made = datetime.fromtimestamp(version.made)
            lines.append(f"{version.name:12} {state:12} {made:%Y-%m-%d %H:%M}  {verdict(version)}")
        return [*lines, *(f"note: {trouble}" for trouble in troubles.values())]


def verdict(version: Version) -> str:
    trial = version.trial
    return f"{trial.measure} {trial.before:.3g} before, {trial.after:.3g} after, on {trial.data}"
