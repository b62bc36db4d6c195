"""Features joined together, for the server, the commands and the Python interface. Imports are late, to start fast."""

from typing import TYPE_CHECKING

from ml_backend.runtime.settings import Settings

if TYPE_CHECKING:
    from ml_backend.models.registry import ModelRegistry
    from ml_backend.prelabel.prelabeller import Prelabeller


def make_prelabeller(settings: Settings, models: "ModelRegistry | None" = None) -> "Prelabeller":
    """With a project's scene model and filter."""
    from ml_backend.learning.scene.model import SceneModel
    from ml_backend.learning.unwanted.filter import Filter
    from ml_backend.models.registry import ModelRegistry
    from ml_backend.prelabel.prelabeller import Loaders, Prelabeller

    return Prelabeller(models or ModelRegistry(settings), Loaders(SceneModel.load, Filter.load))
