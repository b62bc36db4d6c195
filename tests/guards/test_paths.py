"""Names and addresses that point out of where they belong."""

import json
import socket
import stat
import zipfile
from functools import partial
from pathlib import Path

import httpx
import pytest

from ml_backend.identity.store import PeopleStore, ProjectState
from ml_backend.models.registry import ModelRegistry
from ml_backend.models.store import ModelStore
from ml_backend.studio.media import check_url
from tests.clips import numbered_clip
from tests.formats.samples import load, save, still, task
from tracks.errors import PacerError


@pytest.mark.parametrize(
    "query",
    [
        "d=sub/../../outside.mp4",
        "d=%252e%252e%252foutside.mp4",
        "d=..%5coutside.mp4",
        "d=.%09./outside.mp4",
        "d=%c0%ae%c0%ae/outside.mp4",
        "d=../root-2/a.mp4",
        "d=door/outside.mp4",
        "d=../outside.mp4&d=sub",
        "d=loop",
        "d=" + "a" * 5000,
    ],
    ids=lambda query: query[:30],
)
def test_no_spelling_or_link_leaves_the_media_root(media, tmp_path, query):
    root = tmp_path / "root"
    (root / "sub").mkdir(parents=True), (tmp_path / "root-2").mkdir()
    (tmp_path / "outside.mp4").touch(), (tmp_path / "root-2/a.mp4").touch()
    (root / "door").symlink_to(tmp_path), (root / "loop").symlink_to(root / "loop")
    with pytest.raises(PacerError, match="no file inside LOCAL_FILES_DOCUMENT_ROOT"):
        media(api_key=None, local_files_root=root).fetch(f"/data/local-files/?{query}", 1)


def test_a_download_is_not_named_out_of_the_cache(media, mock_server, tmp_path):
    path = media().fetch(mock_server(lambda _: (200, {}, b"x")).url + "/a?d=..%2f..%5c..%00", 1)
    assert path.resolve().parents[1] == tmp_path / "home" / "cache"


@pytest.mark.parametrize("host", ["169.254.1.1.", "169.254.257", "[fe80::1%251]", "[::ffff:a9fe:101]"])
def test_the_address_check_knows_more_spellings_of_link_local(monkeypatch, host):
    monkeypatch.setattr(socket, "getaddrinfo", partial(socket.getaddrinfo, flags=socket.AI_NUMERICHOST))
    with pytest.raises(PacerError, match="link-local"):
        check_url(httpx.URL(f"http://{host}/a.mp4"))


def test_a_link_in_a_zip_is_not_followed(pacer):
    Path("outside.txt").write_text("1,1,5,5,9,9")
    with zipfile.ZipFile("a.zip", "w") as archive:
        link = zipfile.ZipInfo("clip/gt/gt.txt")
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(link, str(Path("outside.txt").absolute()))
    with pytest.raises(PacerError, match="no rows of numbers"):
        pacer("import mot a.zip -o tasks.json --size 100x100 --fps 25")


@pytest.mark.parametrize("name", ["mot", "vitbat", "visdrone", "otb", "yolo", "crops"])
def test_names_make_no_file_outside_the_export(pacer, tmp_path, name):
    numbered_clip(tmp_path / "clip.mp4", 2, fps=25)
    Path("gt.txt").write_text("1,1,5,5,50,50")
    pacer("import mot gt.txt -o tasks.json --video clip.mp4")
    (made,) = load()
    meta = json.loads(json.dumps(made["meta"]).replace('"clip"', json.dumps("../../up\u2028\n{0}")))
    assert meta != made["meta"]
    identity = {"id": "a", "from_name": "identity", "type": "textarea", "value": {"text": ["../../../x"]}}
    save(task(still("a", frames=2), [identity], video=made["data"]["video"], meta=meta))
    before = set(tmp_path.rglob("*"))
    pacer(f"export {name} tasks.json -o a/b/out")
    written = [path for path in set(tmp_path.rglob("*")) - before if path.is_file()]
    assert written and all(path.is_relative_to(tmp_path / "a/b/out") and str(path).isprintable() for path in written)


@pytest.mark.parametrize("made_by_operator", [False, True])
def test_other_users_can_read_nothing_in_the_home(start, alone, clip, made_by_operator):
    if made_by_operator:
        alone.home.mkdir(0o755)
    assert start(alone).predict(clip().name)["results"]
    PeopleStore.of(alone, 1, "today").save(ProjectState())
    ModelStore(alone, "scene").folder.mkdir(parents=True)
    (ModelStore(alone, "scene").folder / "1.pt").touch()

    def is_shut(path):
        return any(not place.stat().st_mode & 0o077 for place in path.parents if place.is_relative_to(alone.home))

    files = [path for path in alone.home.rglob("*") if path.is_file()]
    assert len(files) > 3 and [path for path in files if not is_shut(path)] == []
    assert made_by_operator or stat.S_IMODE(alone.home.stat().st_mode) == 0o700


def test_a_home_that_begins_with_the_models_is_shut_too(alone):
    ModelRegistry(alone)
    assert stat.S_IMODE(alone.home.stat().st_mode) == 0o700
