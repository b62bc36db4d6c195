"""Making a project's config: labels, behaviours and assistance. New tags are copied from the shipped configs.

It is edited as a DOM, which keeps comments, CDATA and namespaces as they were written.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from xml.dom.minidom import Document, Element
from xml.etree.ElementTree import tostring

from defusedxml.minidom import parseString

from label_configs.roles import Roles, read_roles, shipped_config
from label_configs.tags import parse_xml
from tracks.annotation import IGNORE, POINT, SPAN_LABELS, is_label
from tracks.errors import PacerError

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
_MODIFIERS = ("", "shift+", "alt+", "alt+shift+")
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


def lacking(config: str) -> list[str]:
    """The assistance that this config has no tags for, on any of its videos or images, in words."""
    views = read_roles(config).views  # First, as it names what is wrong with a config.
    root = _root(config)
    return list(dict.fromkeys(_NOUNS[name] for view in views for name in _missing(root, view)))


def with_assistance(config: str) -> str:
    """All that it had stays, comments too. A tag is left out if another already has the name that it needs."""
    if not lacking(config):
        return config
    root = _root(config)
    for view in read_roles(config).views:
        _assist(root, view)
    return _xml(root)


def _assist(root: Element, roles: Roles) -> None:
    if not (missing := _missing(root, roles)):
        return
    shipped = _root(shipped_config("video" if roles.is_video else "image"))
    if roles.is_video:
        for tag in _tags(root):
            is_control = tag.tagName.lower() in _CONTROLS and _get(tag, "toName") == roles.media
            if is_control and not _get(tag, "smart") and not _get(tag, "smartOnly"):
                tag.setAttribute("smart", "false")
    taken, added = {_get(tag, "name") for tag in _tags(root)}, []
    for name in missing:
        if name == "span" and roles.spans:
            _named(root, roles.spans).appendChild(_tags_of_kind(_named(shipped, name), "label")[0])
        elif name not in _FIXED_NAMES or _own_name(name, roles) not in taken:
            added.append(_fitted(_named(shipped, name), roles, taken, root))
    styles = [style.toxml() for style in _tags_of_kind(root, "style")]
    if {"action", "status"} & set(missing):
        added = [style for style in _tags_of_kind(shipped, "style") if style.toxml() not in styles] + added
    _append(root, added)


def _missing(root: Element, roles: Roles) -> list[str]:
    if roles.box is None:
        return []
    if not roles.is_video:
        points = [tag for tag in _tags_of_kind(root, "keypointlabels") if _get(tag, "toName") == roles.media]
        return [] if any(_get(tag, "smart") == "true" or _get(tag, "smartOnly") for tag in points) else ["click"]
    present = (roles.action, roles.status, roles.command, roles.who, roles.has_checks)
    return [name for name, has in zip(_NOUNS, present, strict=False) if not has]


def _own_name(name: str, roles: Roles) -> str:
    """All views share the status line. Each after the first has its name in those of its other tags."""
    return f"{name}_{roles.media}" if roles.id_prefix and name not in ("status", "note") else name


def _fitted(shipped: Element, roles: Roles, taken: set[str], root: Element) -> Element:
    """A shipped tag, with the View that styles it, for this view and with names and a key that are free."""
    parent = shipped.parentNode
    block = parent if isinstance(parent, Element) and parent.hasAttribute("className") else shipped
    names = {"video": roles.media, "image": roles.media}
    for tag in _tags(block):
        if name := tag.getAttribute("name"):
            own = _own_name(name, roles)
            names[name] = f"pacer_{own}" if own in taken else own
            tag.setAttribute("name", names[name])
        if tag.hasAttribute("toName"):
            tag.setAttribute("toName", names[tag.getAttribute("toName")])
        if key := tag.getAttribute("hotkey"):
            used = {_get(other, "hotkey").lower() for other in _tags(root)}
            tag.removeAttribute("hotkey")  # The editor then picks one.
            if free := next((held + key for held in _MODIFIERS if held + key not in used), None):
                tag.setAttribute("hotkey", free)
    return block


def with_behaviours(config: str, behaviours: Sequence[str]) -> str:
    """With these behaviours in place of the config's own."""
    if reserved := [name for name in behaviours if is_label(name, *SPAN_LABELS)]:
        raise PacerError(f"{reserved[0]} has a meaning of its own on the timeline; give the behaviour another name")
    root, timeline = _with_timeline(config)
    _replace_labels(timeline, behaviours, SPAN_LABELS)
    return _xml(root)


def with_labels(config: str, tag: str, labels: Sequence[str]) -> str:
    """With these classes in place of the tag's own. Point and Ignore stay."""
    root = _root(config)
    _replace_labels(_named(root, tag), labels, {POINT, IGNORE} - {label.capitalize() for label in labels})
    return _xml(root)


def _replace_labels(control: Element, values: Iterable[str], kept: Collection[str]) -> None:
    old = [_xml(tag) for tag in _tags_of_kind(control, "label") if is_label(_get(tag, "value"), *kept)]
    control.childNodes.clear()
    _append(control, [*map(_label, dict.fromkeys(values)), *map(_root, old)])


def missing_span_labels(config: str, labels: Iterable[str]) -> list[str]:
    known = {label.value.casefold() for label in read_roles(config).span_labels}
    return [label for label in dict.fromkeys(labels) if label.casefold() not in known]


def with_span_labels(config: str, labels: Sequence[str]) -> str:
    """With these labels added, and the tags that spans need."""
    root, timeline = _with_timeline(config)
    _append(timeline, map(_label, labels))
    return _xml(root)


def _with_timeline(config: str) -> tuple[Element, Element]:
    """The root and its TimelineLabels tag. That and the `who` field are added where they are lacking."""
    roles, root = read_roles(config), _root(config)
    if not roles.is_video:
        raise PacerError("behaviours need a config with a Video tag")
    shipped, names = _root(shipped_config("video")), {_get(tag, "name") for tag in _tags(root)}
    for name in (name for name, has in (("span", roles.spans), ("who", roles.who)) if not has):
        if name in names:
            raise PacerError(f"spans need a tag named {name}, and the config has another of that name; rename it")
        tag = _named(shipped, name)
        tag.childNodes.clear()
        tag.setAttribute("toName", roles.media)
        _append(root, [tag])
    return root, _named(root, roles.spans or "span")


def _label(value: str) -> Element:
    """On a label's button the editor would put the task's data in place of `$word`, but not in its `html`."""
    tag = Document().createElement("Label")
    tag.setAttribute("value", value)
    if "$" in value:
        tag.setAttribute("html", escape(value))
    return tag


def _append(parent: Element, tags: Iterable[Element]) -> None:
    """Each on a line of its own, indented by the parent's depth."""
    line_end, above = "\n", parent.parentNode
    while isinstance(above, Element):
        line_end, above = line_end + "  ", above.parentNode
    if parent.lastChild is None:
        parent.appendChild(Document().createTextNode(line_end))
    for tag in tags:
        for node in (Document().createTextNode("  "), tag, Document().createTextNode(line_end)):
            parent.appendChild(node)


def _root(config: str) -> Element:
    return next(node for node in parseString(config).childNodes if isinstance(node, Element))


def _xml(root: Element) -> str:
    """minidom leaves tabs and line breaks in attributes as they are, which a parser would read as spaces."""
    return re.sub(r'="[^"<]*"', lambda value: value[0].translate({9: "&#9;", 10: "&#10;", 13: "&#13;"}), root.toxml())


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
