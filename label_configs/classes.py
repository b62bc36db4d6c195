"""A config's labels, and matching them to a detector's classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from label_configs.tags import attribute, is_true, tags_of_kind
from tracks.annotation import IGNORE, POINT, is_label
from tracks.errors import PacerError

PERSON = "person"
MAX_LABELS = 5_000
"""The classes of one view, or the labels of another tag. Each is compared with every class of the detector."""

_SYNONYMS = (
    (PERSON, "people", "pedestrian", "human", "runner", "athlete", "player"),
    ("bicycle", "bike"),
    ("motorcycle", "motorbike"),
    ("airplane", "aeroplane", "plane", "aircraft"),
    ("car", "automobile"),
    ("truck", "lorry"),
    ("boat", "ship"),
    ("sports ball", "ball"),
    ("cell phone", "mobile phone", "phone"),
    ("couch", "sofa"),
    ("tv", "television"),
)
_GENDERS = frozenset(["man", "men", "woman", "women", "male", "female", "boy", "girl"])
_KINDS_OF_PEOPLE = _GENDERS | {"child", "children", "kid", "adult"}
"""Labels that ask for people, though a detector cannot tell which of them fits."""
_TAUGHT = "label:"
"""Begins the name of a class that was trained for one label. The rest is that label's value, letter for letter."""


@dataclass(frozen=True)
class Label:
    value: str
    """What results hold: the label's alias if it has one."""
    text: str
    """What annotators see."""
    predicted_values: tuple[str, ...] = ()
    """The detector's classes that the config assigns to it."""
    small: bool = False
    """Its targets are as small as a click, so a tiny box is meant as drawn."""
    tag: str | None = None
    """The name of the tag that lists it."""


def read_labels(*controls: Element | None) -> tuple[Label, ...]:
    """Of labels with one value, the first."""
    tags = [(control, tag) for control in controls if control is not None for tag in tags_of_kind(control, "label")]
    if len(tags) > MAX_LABELS:
        raise PacerError(f"a tag of the label config has more than the limit of {MAX_LABELS:,} labels")
    labels: dict[str, Label] = {}
    for control, tag in tags:
        if text := attribute(tag, "value"):
            value = attribute(tag, "alias") or text
            predicted = tuple(filter(None, map(str.strip, (attribute(tag, "predicted_values") or "").split(","))))
            small = is_true(tag, "small") or text.casefold() == "point"
            labels.setdefault(value, Label(value, text, predicted, small, attribute(control, "name")))
    return tuple(labels.values())


@dataclass(frozen=True)
class ClassMatch:
    labels: dict[int, str | None]
    """The label for each class to propose. None proposes the class without a label."""
    unmatched: tuple[str, ...]
    """The labels that no class gives, other than those that only people draw."""


def _plain(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())


def _meanings(name: str) -> set[str]:
    """The name, its singular, and their synonyms."""
    forms = {_plain(name), _plain(name).removesuffix("s"), _plain(name).removesuffix("es")}
    return forms.union(*(words for words in _SYNONYMS if forms.intersection(words)))


def is_person(class_name: str) -> bool:
    return PERSON in _meanings(class_name)


def shows_person(label: str | None) -> bool:
    """Whether a box with this label may be taken for a person, as one without a label may."""
    return label is None or is_person(label) or _plain(label) in _KINDS_OF_PEOPLE


def match_classes(labels: Sequence[Label], class_names: Sequence[str]) -> ClassMatch:
    """Match by `predicted_values`, else by name in any letter case, else by a plain synonym.

    A class that fits several labels equally well is proposed without a label, and so are people where the labels
    only name kinds of people: choosing would be a guess.
    """
    free = [label for label in labels if not label.predicted_values]
    matched: dict[int, str | None] = {}
    for index, exact in enumerate(class_names):
        name = _plain(exact)
        fitting = (
            [label for label in labels if exact == _TAUGHT + label.value][:1]
            or [label for label in labels if name in map(_plain, label.predicted_values)]
            or [label for label in free if name in (_plain(label.text), _plain(label.value))]
            or [label for label in free if name in _meanings(label.text)]
        )
        if fitting:
            matched[index] = fitting[0].value if len(fitting) == 1 else None
        elif is_person(name) and (not labels or any(_plain(label.text) in _KINDS_OF_PEOPLE for label in free)):
            matched[index] = None
    unmatched = (label for label in labels if label.value not in matched.values())
    return ClassMatch(matched, tuple(label.text for label in unmatched if not is_label(label.value, POINT, IGNORE)))


def classes_to_train(labels: Sequence[Label], class_names: Sequence[str]) -> dict[str, str]:
    """The class that each label's boxes teach, by the label's value: the one that gives it already, or a new one.

    Labels of gender teach only to find people, so that a trained detector guesses none either.
    """
    matched = match_classes(labels, class_names).labels
    given = {label: class_names[index] for index, label in reversed(matched.items())}
    people = next((class_names[index] for index in matched if is_person(class_names[index])), None)
    return {
        label.value: given.get(label.value) or (_plain(label.text) in _GENDERS and people) or _TAUGHT + label.value
        for label in labels
        if not is_label(label.value, POINT, IGNORE)
    }
