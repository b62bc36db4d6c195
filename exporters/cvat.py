"""What CVAT's MOT 1.1 reader asks of a zip, beyond MOTChallenge's layout."""

import re
from pathlib import Path

from exporters.identities import renumbered, target_of
from label_configs.layouts.mot import SEQINFO, SEQMAP
from tracks.annotation import IGNORE, Annotation, is_label, is_target
from tracks.rows import Rows, target_ids


def without_id_zero(annotation: Annotation) -> tuple[Annotation, list[str]]:
    """CVAT breaks a track with id 0 into loose boxes, so that target follows the highest id. Also returns a note."""
    ids = target_ids(Rows.of(annotation), [])
    if 0 not in ids:
        return annotation, []
    number = max(*ids, annotation.highest_id) + 1
    # Targets without a number would follow the new one, so all get theirs as their name. But only its name tells a box
    # around a group from a target.
    pairs = zip(annotation.tracks, ids, strict=True)
    numbers = {target_of(one): each or number for one, each in pairs if is_target(one) or is_label(one.label, IGNORE)}
    return renumbered(annotation, numbers), [f"{annotation.name}: id 0 is {number}, as CVAT takes no id 0"]


def lay_out(folder: Path) -> list[str]:
    """Turn a folder of MOT truth into the contents of a zip for CVAT. Returns a note if CVAT will not take it."""
    names = (folder / SEQMAP).read_text(encoding="utf-8").splitlines()[1:]
    for name in names:
        info = folder / name / SEQINFO
        text = re.sub(r"(?m)^frameRate=(\d+\.\d+)$", _whole_rate, info.read_text(encoding="utf-8"))
        info.write_text(text, encoding="utf-8", newline="\n")
    if len(names) > 1:
        return ["CVAT takes one sequence at a time: zip the contents of its folder"]
    (folder / SEQMAP).unlink()
    home = (folder / names[0]).rename(folder.parent / "sequence")  # It may be named gt.
    for part in list(home.iterdir()):
        part.rename(folder / part.name)
    return []


def _whole_rate(line: re.Match[str]) -> str:
    """CVAT refuses a fraction and any further key, but passes over a line without an equals sign."""
    return f"frameRate={max(round(float(line[1])), 1)}\nexactFrameRate: {line[1]}"
