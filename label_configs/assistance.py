"""Adding the assistance tags to someone's own config. They are copied from the shipped ones."""

from collections.abc import Iterator
from xml.dom.minidom import Document, Element

from defusedxml.minidom import parseString

from label_configs.roles import Roles, read_roles, shipped_config

_CONTROLS = ("labels", "videorectangle", "timelinelabels", "textarea")
"""With Auto-Annotation on, these call the backend at every edit unless they say otherwise."""
_NOUNS = {
    "action": "the Track key",
    "status": "the status line",
    "cmd": "the command field",
    "who": "the name field",
    "span": "Check marks",
    "click": "the click tools",
}
_FIXED_NAMES = ("status", "cmd", "who")


def lacking(config: str) -> list[str]:
    """The assistance that this config has no tags for, in words."""
    return [_NOUNS[name] for name in _missing(config)]


def with_assistance(config: str) -> str:
    """All that it had stays, comments too. A tag is left out if another already has the name that it needs."""
    roles, missing = read_roles(config), _missing(config)
    if not missing:
        return config
    root, shipped = _root(config), _root(shipped_config("video" if roles.is_video else "image"))
    if roles.is_video:
        for tag in _tags(root):
            is_control = tag.tagName.lower() in _CONTROLS and _get(tag, "toName") == roles.media
            if is_control and not _get(tag, "smart") and not _get(tag, "smartOnly"):
                tag.setAttribute("smart", "false")
    taken, added = {_get(tag, "name") for tag in _tags(root)}, []
    for name in missing:
        if name == "span" and roles.spans:
            _named(root, roles.spans).appendChild(_tags_of_kind(_named(shipped, name), "label")[0])
        elif name not in taken or name not in _FIXED_NAMES:
            added.append(_fitted(_named(shipped, name), roles, taken, root))
    if {"action", "status"} & set(missing):
        added = _tags_of_kind(shipped, "style") + added
    for tag in added:
        root.appendChild(Document().createTextNode("  "))
        root.appendChild(tag)
        root.appendChild(Document().createTextNode("\n"))
    return root.toxml()


def _missing(config: str) -> list[str]:
    roles = read_roles(config)
    if roles.box is None:
        return []
    if not roles.is_video:
        points = _tags_of_kind(_root(config), "keypointlabels")
        return [] if any(_get(tag, "smart") == "true" or _get(tag, "smartOnly") for tag in points) else ["click"]
    present = (roles.action, roles.status, roles.command, roles.who, roles.has_checks)
    return [name for name, has in zip(_NOUNS, present, strict=False) if not has]


def _fitted(shipped: Element, roles: Roles, taken: set[str], root: Element) -> Element:
    """A shipped tag, with the View that styles it, for this config's media and with names and a key that are free."""
    parent = shipped.parentNode
    block = parent if isinstance(parent, Element) and parent.hasAttribute("className") else shipped
    names = {"video": roles.media, "image": roles.media}
    for tag in _tags(block):
        if name := tag.getAttribute("name"):
            names[name] = f"pacer_{name}" if name in taken else name
            tag.setAttribute("name", names[name])
        if tag.hasAttribute("toName"):
            tag.setAttribute("toName", names[tag.getAttribute("toName")])
        if (key := tag.getAttribute("hotkey")) and any(_get(other, "hotkey").lower() == key for other in _tags(root)):
            tag.setAttribute("hotkey", f"shift+{key}")
    return block


def _root(config: str) -> Element:
    return next(node for node in parseString(config).childNodes if isinstance(node, Element))


def _tags(root: Element) -> Iterator[Element]:
    yield root
    yield from root.getElementsByTagName("*")


def _tags_of_kind(root: Element, kind: str) -> list[Element]:
    return [tag for tag in _tags(root) if tag.tagName.lower() == kind]


def _named(root: Element, name: str) -> Element:
    return next(tag for tag in _tags(root) if _get(tag, "name") == name)


def _get(tag: Element, name: str) -> str:
    """The editor reads attribute names in any letter case."""
    return next((value for key, value in tag.attributes.items() if key.lower() == name.lower()), "")
