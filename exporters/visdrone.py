"""Annotation -> VisDrone-MOT truth."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from exporters.losses import Loss, losses
from exporters.pictures import Pictures
from exporters.tables import write_numbers
from label_configs.classes import match_classes, shows_person
from label_configs.layouts.mot import ABSENT
from label_configs.layouts.visdrone import CATEGORIES, FOLDER
from label_configs.roles import Label
from tracks.annotation import Annotation, is_target
from tracks.arrays import Floats
from tracks.boxes import to_xyxy
from tracks.errors import naming
from tracks.rows import Rows, target_ids
from tracks.track import Reading, Track

_OTHERS = len(CATEGORIES) - 1
_DETECTORS_NAMES = tuple("motorcycle" if name == "Motor" else name for name in CATEGORIES)


def write(annotations: Sequence[Annotation], folder: Path, pictures: Pictures | None) -> list[str]:
    all_notes = []
    for annotation in annotations:
        notes, name = losses(annotation, Loss.MARKS), annotation.name
        with naming(name):
            write_numbers(folder / FOLDER / f"{name}.txt", _table(annotation, notes))
            if pictures:
                pictures.write(
                    annotation, np.arange(annotation.video.frame_count), folder / "sequences" / name, "{:07d}.jpg"
                )
        all_notes += [f"{name}: {note}" for note in notes]
    return all_notes


def _category(track: Track) -> int:
    label, names = track.label or "", [name.casefold() for name in CATEGORIES]
    if not is_target(track):
        return 0
    if label.casefold() in names:
        return names.index(label.casefold())
    if shows_person(track.label):
        return 1
    return min(match_classes([Label(label, label)], _DETECTORS_NAMES).labels, default=_OTHERS)


def _table(annotation: Annotation, notes: list[str]) -> Floats:
    """In order of id and frame, and in whole pixels, as the data set is."""
    rows = Rows.of(annotation)
    ids = rows.spread(target_ids(rows, notes))
    examples = {(track.label, is_target(track)): track for track in rows.tracks}
    categories = {key: _category(track) for key, track in examples.items()}
    if others := sorted(
        {str(label) for (label, _), number in categories.items() if number == _OTHERS} - {CATEGORIES[-1]}
    ):
        notes.append(f"the labels {', '.join(others)} are category {_OTHERS}, others")
    xywh = rows.upright_xywh().round()
    xyxy = to_xyxy(xywh)
    leaves = ((xyxy[:, :2] < 0) | (xyxy[:, 2:] > annotation.video.size_wh)).any(axis=1)
    truncation, visibility = rows.reading(Reading.TRUNCATION, default=lambda _: ABSENT), rows.visibility()
    table = np.column_stack(
        [
            rows.frames + 1,
            ids,
            xywh,
            np.where(rows.counted(), rows.reading(Reading.CONFIDENCE), 0),
            rows.spread([categories[track.label, is_target(track)] for track in rows.tracks]),
            np.where(truncation == ABSENT, leaves, truncation),
            np.select([(visibility >= 1) | (visibility == ABSENT), visibility >= 0.5], [0, 1], 2),
        ]
    )
    return table[np.lexsort((table[:, 0], table[:, 1]))]
