"""Choosing the config of a new project or of a file of tasks, with the user's own labels in it."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import tostring

from label_configs.editing import with_behaviours, with_labels
from label_configs.roles import read_roles, shipped_config
from label_configs.tags import parse_xml
from tracks.errors import PacerError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp")
"""Those that the editor shows."""


def choose_config(
    name: str | None, labels: Sequence[str], files: Sequence[Path], behaviours: Sequence[str] = ()
) -> str:
    """A shipped config or an XML file; by default the one that suits. `labels` and `behaviours` replace its own."""
    if name is None:
        are_images = files and files[0].suffix.lower() in IMAGE_SUFFIXES
        name = "image" if are_images else "behaviours" if behaviours else "video"
    is_file = name.lower().endswith(".xml") or Path(name).is_file()
    config = tostring(parse_xml(Path(name).read_bytes() if is_file else shipped_config(name)), encoding="unicode")
    if behaviours:
        config = with_behaviours(config, behaviours)
    if not labels:
        return config
    if not (tag := read_roles(config).labels_tag):
        raise PacerError(f"{name} has no Labels tag to put the labels in")
    return with_labels(config, tag, labels)
