"""Reading a label config's XML as the editor does: tag and attribute names in any letter case."""

from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from tracks.errors import PacerError

MAX_CONFIG_BYTES = 5 << 20
MAX_DEPTH = 100
MAX_TAGS = 100_000
"""A Taxonomy of 10,000 runners has a tenth of this."""


def parse_xml(config: str | bytes) -> Element:
    if len(config) > MAX_CONFIG_BYTES:
        raise PacerError(f"the label config is larger than the limit of {MAX_CONFIG_BYTES >> 20} MB")
    try:
        root = fromstring(config, forbid_dtd=True)
    except DefusedXmlException as error:
        raise PacerError("the label config cannot be read: it may have no DOCTYPE and declare no entity") from error
    except (ParseError, ValueError, LookupError) as error:  # The last two are for an encoding that it cannot have.
        raise PacerError(f"the label config cannot be read: {error}") from error
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [child for tag in level for child in tag]
    if level or sum(1 for _ in root.iter()) > MAX_TAGS:
        raise PacerError(f"the label config has more than the limit of {MAX_TAGS:,} tags, or nests over {MAX_DEPTH}")
    return root


def tags_of_kind(root: Element, *kinds: str) -> list[Element]:
    return [tag for tag in root.iter() if tag.tag.lower() in kinds]


def controls_on(root: Element, media: str, *kinds: str) -> list[Element]:
    """The tags of these kinds whose `toName` has this name."""
    return controls_by_target(root, *kinds).get(media, [])


def controls_by_target(root: Element, *kinds: str) -> dict[str, list[Element]]:
    controls: dict[str, list[Element]] = {}
    for tag in tags_of_kind(root, *kinds):
        for name in set((attribute(tag, "toName") or "").split(",")):
            controls.setdefault(name, []).append(tag)
    return controls


def attribute(tag: Element | None, name: str) -> str | None:
    """The stock template relies on the case being free: it has `framerate` for `frameRate`."""
    pairs = () if tag is None else tag.attrib.items()
    return next((value for key, value in pairs if key.lower() == name.lower()), None)


def is_true(tag: Element | None, name: str) -> bool:
    return (attribute(tag, name) or "").lower() in ("true", "1", "yes")
