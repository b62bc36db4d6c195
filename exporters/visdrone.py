"""Annotation -> VisDrone-MOT truth."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from exporters.losses import Loss, write_each
from exporters.pictures import Pictures
from exporters.tables import write_numbers
from label_configs.classes import Label, match_classes, shows_person
from label_configs.layouts.mot import ABSENT
from label_configs.layouts.visdrone import CATEGORIES, FOLDER
from tracks.annotation import Annotation, is_target
from tracks.arrays import Floats
from tracks.boxes import to_xyxy
from tracks.rows import Rows, target_ids
from tracks.track import Reading, Track

_OTHERS = len(CATEGORIES) - 1
_DETECTORS_NAMES = tuple("motorcycle" if name == "Motor" else name for name in CATEGORIES)


def write(annotations: Sequence[Annotation], folder: Path, pictures: Pictures | None) -> list[str]:
    def write_sequence(annotation: Annotation, notes: list[str]) -> None:
        write_numbers(folder / FOLDER / f"{annotation.name}.txt", _table(annotation, notes))
        if pictures:
            pictures.write(annotation, folder / "sequences" / annotation.name, "{:07d}.jpg")

    return write_each(annotations, Loss.MARKS, write_sequence)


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
    others = {str(label) for (label, _), number in categories.items() if number == _OTHERS}
    if others := others - {CATEGORIES[_OTHERS]}:
        notes.append(f"the labels {', '.join(sorted(others))} are category {_OTHERS}, others")
    xywh = rows.upright_xywh().round()
    xyxy = to_xyxy(xywh)
    leaves = ((xyxy[:, :2] < 0) | (xyxy[:, 2:] > annotation.video.size_wh)).any(axis=1)
    truncation, visibility = rows.reading(Reading.TRUNCATION, default=lambda _: ABSENT), rows.visibility()
    score = np.where(rows.counted(), rows.reading(Reading.CONFIDENCE), 0)
    category = rows.spread([categories[track.label, is_target(track)] for track in rows.tracks])
    truncation = np.where(truncation == ABSENT, leaves, truncation)
    occlusion = np.select([(visibility >= 1) | (visibility == ABSENT), visibility >= 0.5], [0, 1], 2)
    table = np.column_stack([rows.frames + 1, ids, xywh, score, category, truncation, occlusion])
    return table[np.lexsort((rows.frames, ids))]
