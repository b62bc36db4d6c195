"""Listing a project's learnt models, and going back to earlier ones."""

from datetime import datetime

from ml_backend.settings import Settings
from ml_backend.store.shelf import Learnt, ProjectKey, Shelf, State, Version
from ml_backend.studio.client import Studio
from tracks.errors import PacerError


def shelf_of(settings: Settings, owner: int | str) -> Shelf:
    """Of a project by its number, or of a name."""
    if isinstance(owner, int) or (owner.isascii() and owner.isdigit()):
        return Shelf(settings, ProjectKey.of(Studio(settings).project(int(owner))))
    return Shelf(settings, owner)


def live_models(settings: Settings, owner: str) -> Learnt:
    shelf = shelf_of(settings, owner)
    if not shelf.versions():
        raise PacerError(f"nothing has been learnt for {owner} in {settings.home}")
    return shelf.live()


def verdict(version: Version) -> str:
    trial = version.trial
    return f"{trial.measure} {trial.before:.3g} before, {trial.after:.3g} after, on {trial.data}"


def listing(shelf: Shelf) -> list[str]:
    live = {model.name for model in shelf.live().models}
    lines = []
    for version in shelf.versions():
        state = "live" if version.name in live else "replaced" if version.state == State.ADOPTED else version.state
        made = datetime.fromtimestamp(version.made)
        lines.append(f"{version.name:12} {state:12} {made:%Y-%m-%d %H:%M}  {verdict(version)}")
    return lines
