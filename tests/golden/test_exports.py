"""Every format: its files, the tasks that importing them gives, and the files that those give again."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.formats.samples import key, region, save, span, task

VIDEO = "--video street.mp4"


@pytest.fixture(autouse=True)
def tasks(pacer, media):
    """Two classes, a gap, a target in two pieces, an identity, a box over the border, an ignored area and spans."""

    def track(name, *keys, **options):
        return region(name, *keys, rate=30, frames=60, **options)

    first = track("a", key(1, 10), key(4, 21.3), key(6, 25, False), key(9, 40), key(10, 42, False), who="P1")
    shutil.copy(media / "street.mp4", "street.mp4")
    save(
        task(
            [*first, first[1] | {"from_name": "identity", "value": {"text": ["Ada"]}}],
            track("b", key(2, 60, y=50), key(5, 70, False, y=55), who="P2"),
            track("c", key(8, 85, y=55), key(10, 95, False, y=55), who="P2"),
            track("d", key(3, 30, y=60, width=25), key(7, 20, False, y=60, width=30), label="Car"),
            track("e", key(1, 0, y=0), key(3, 0, False, y=0), label="Ignore"),
            span("s1", "Walking", 1, 5, "P1"),
            span("s2", "Occluded", 4, 5, "P1"),
            span("s3", "Member", 2, 5, "P1 P2 G1"),
            span("s4", "Talking", 3, 4, "G1"),
            video="/data/upload/1/0a1b2c3d-street.mp4",
        )
    )


def content(path):
    """Of a picture, only the size: its bytes depend on the encoder."""
    if path.suffix == ".jpg":
        with Image.open(path) as picture:
            return picture.size
    text = path.read_bytes().decode().replace(str(Path.cwd()), "")
    return json.loads(text) if path.suffix == ".json" else text.split("\n")


def files(folder):
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".pacer-export.json")
    return {path.relative_to(folder).as_posix(): content(path) for path in paths}


@pytest.mark.parametrize(
    "arguments",
    ["mot --results", "mot --detections", "mot --fps 10 --frames", "yolo --fps 10", "crops --fps 10", "presence"],
    ids=lambda arguments: "-".join(arguments.replace("--", "").split()),
)
def test_export(pacer, golden, arguments):
    said = pacer(f"export {arguments} tasks.json -o out {VIDEO}")
    golden({"said": said.splitlines(), "files": files("out")})


@pytest.mark.parametrize("name", ["mot", "vitbat", "visdrone", "otb", "vot", "label-studio"])
def test_round_trip(pacer, golden, name):
    said = pacer(f"export {name} tasks.json -o out {VIDEO}")
    said += pacer(f"import {name} {'out/tasks.json' if name == 'label-studio' else 'out'} -o back.json {VIDEO}")
    said += pacer(f"export {name} back.json -o again")
    first, second = files("out"), files("again")
    again = {name: "the same" if lines == first.get(name) else lines for name, lines in second.items()}
    golden({"said": said.splitlines(), "files": first, "imported": content(Path("back.json")), "again": again})
