"""Choosing the config of a new project or of a file of tasks, with the user's own labels in it."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import indent, tostring

from label_configs.editing import with_behaviours
from label_configs.roles import read_roles, shipped_config
from label_configs.tags import label_tag, parse_xml
from tracks.annotation import IGNORE, POINT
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
    root = parse_xml(Path(name).read_bytes() if is_file else shipped_config(name))
    config = tostring(root, encoding="unicode")
    if behaviours:
        root = parse_xml(config := with_behaviours(config, behaviours))
    if not labels:
        return config
    tag = read_roles(config).labels_tag
    control = next((element for element in root.iter() if tag and element.get("name") == tag), None)
    if control is None:
        raise PacerError(f"{name} has no Labels tag to put the labels in")
    given = [label.capitalize() for label in labels]
    kept = [tag for tag in control if tag.get("value") in {POINT, IGNORE} - {*given}]
    control[:] = []
    control.extend(map(label_tag, dict.fromkeys(labels)))
    control.extend(kept)
    indent(root)
    return tostring(root, encoding="unicode")
