"""Input past a limit is refused with the limit's name. Where a limit is large, the test lowers it."""

import gzip
import http.client
import struct
import zipfile
import zlib
from pathlib import Path

import pytest
import requests
from PIL import Image

from label_configs.editing import choose_config, with_assistance
from label_configs.roles import read_roles, shipped_config
from label_configs.tags import MAX_CONFIG_BYTES
from ml_backend.server.app import MOST_REQUEST_BYTES
from tests.assist.pressing import Desk, key
from tests.clips import numbered_clip
from tests.identity.test_results import workbook
from tracks.clock import Clock
from tracks.errors import PacerError
from tracks.stills import read_picture
from tracks.video import Video, probe

pytestmark = pytest.mark.slow

VIDEO = '<Video name="v" value="$v"/><VideoRectangle name="b" toName="v"/>'
LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
CONFIGS = {
    "nested entities": (f'<!DOCTYPE View [<!ENTITY e0 "ha">{LAUGHS}]><View>{VIDEO}&e9;</View>', "entity"),
    "an entity from a file": (f'<!DOCTYPE View [<!ENTITY e SYSTEM "own.txt">]><View>{VIDEO}&e;</View>', "entity"),
    "a DTD from a file": (f'<!DOCTYPE View SYSTEM "own.dtd"><View>{VIDEO}</View>', "DOCTYPE"),
    "size": (f"<View>{VIDEO}{' ' * MAX_CONFIG_BYTES}</View>", "limit of 5 MB"),
    "depth": ("<View>" * 2000 + VIDEO + "</View>" * 2000, "nests over 100"),
    "tags": (f"<View>{VIDEO}{'<a/>' * 100_000}</View>", "100,000 tags"),
    "labels": (f'<View>{VIDEO}<Labels name="l" toName="v">{"<Label/>" * 5001}</Labels></View>', "5,000 labels"),
    "half a character": (f"<View>{VIDEO}\ud800</View>", "cannot be read"),
}


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_config_is_refused_wherever_it_comes_in(start, alone, tmp_path, kind):
    config, cause = CONFIGS[kind]
    assert cause in start(alone).predict("a.mp4", config=config)["errors"][0]
    (tmp_path / "own.xml").write_text(config, errors="surrogatepass")
    for read in (with_assistance, lambda _: choose_config(str(tmp_path / "own.xml"), ["Person"], ())):
        with pytest.raises(PacerError, match=cause):
            read(config)


def test_a_config_with_many_tags_is_read():
    many = '<Video name="w"/><Text name="t"/><TextArea name="n" toName="t"/>' * 10_000
    assert read_roles(f"<View>{many}{VIDEO}</View>").media == "v"


def test_a_request_is_refused_by_its_stated_size(start, alone):
    connection = http.client.HTTPConnection(start(alone).url.removeprefix("http://"), timeout=30)
    connection.request("POST", "/predict", headers={"Content-Length": str(MOST_REQUEST_BYTES + 1)})
    assert connection.getresponse().status == 413
    connection.close()


@pytest.mark.parametrize("route", ["predict", "webhook"])
def test_deeply_nested_json_is_a_bad_request(start, alone, route):
    headers = {"Content-Type": "application/json"}
    assert requests.post(f"{start(alone).url}/{route}", "[" * 100_000, headers=headers, timeout=30).status_code == 400


@pytest.mark.parametrize(("tracks", "frames"), [(4, [1]), (1, range(1, 12)), (1, [1, 900_000_000])])
def test_a_press_past_a_limit_changes_nothing(start, alone, clip, monkeypatch, tracks, frames):
    monkeypatch.setattr("importers.label_studio.press.MAX_PRESS_REGIONS", 3)
    monkeypatch.setattr("importers.label_studio.press.MAX_PRESS_KEYFRAMES", 10)
    desk = Desk(start(alone).url, clip().name)
    for number in range(tracks):
        desk.draw(f"r{number}", *(key(frame, (10, 10, 20, 20)) for frame in frames))
    assert "past the limit" in desk.press("r0") and not desk.answer


def test_an_editor_rate_cannot_ask_for_endless_frames():
    rate = read_roles(shipped_config("video")).editor_rate({"fps": 1e-12})
    with pytest.raises(PacerError, match="limit of 5,000,000"):
        Clock(Video.steady((9, 9), 30, 30), rate).shown.max()


def test_a_video_that_is_too_long_or_too_large_is_refused(tmp_path, monkeypatch):
    with pytest.raises(PacerError, match="longer than the limit"):
        probe(numbered_clip(tmp_path / "long.mkv", 3, times_ms=[0, 40, 2 * 10**9]))
    for limit, value, options in (("FRAMES", 2, {}), ("PIXELS", 10_000, {}), ("SIDE", 1000, {"pixel_aspect": 60})):
        with monkeypatch.context() as patch, pytest.raises(PacerError, match="the limit"):
            patch.setattr(f"tracks.limits.MAX_{limit}", value)
            probe(numbered_clip(tmp_path / "a.mp4", 3, **options))


def test_an_image_is_refused_by_its_header(tmp_path):
    Image.new("L", (1, 1)).save(path := tmp_path / "a.png")
    header = b"IHDR" + struct.pack(">IIBBBBB", 20_000, 20_000, 8, 0, 0, 0, 0)
    path.write_bytes(path.read_bytes()[:12] + header + struct.pack(">I", zlib.crc32(header)) + path.read_bytes()[33:])
    with pytest.raises(PacerError, match="20000x20000 pixels, and the limit"):
        read_picture(path)


def test_only_ordinary_image_formats_are_opened(tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "a.jpg", "PCX")
    with pytest.raises(PacerError, match="cannot be read as an image"):
        read_picture(tmp_path / "a.jpg")


def test_a_compressed_download_counts_as_it_unpacks(media, mock_server):
    def served(encoding, body):
        return mock_server(lambda _: (200, {"Content-Encoding": encoding}, body)).url + "/a.mp4"

    packed = gzip.compress(bytes(100_000))
    assert media().fetch(served("gzip", packed), 1).stat().st_size == 100_000
    with pytest.raises(PacerError, match="PACER_CACHE_GB"):
        media(cache_bytes=10_000).fetch(served("gzip", packed), 2)
    with pytest.raises(PacerError, match="sent compressed"):
        media().fetch(served("gzip, gzip", gzip.compress(packed)), 3)


@pytest.mark.parametrize(
    ("method", "text", "cause"),
    [(zipfile.ZIP_DEFLATED, "\n" * 20_000_001, "20,000,000 lines"), (zipfile.ZIP_BZIP2, "1,1,5,5,9,9", "Deflate")],
    ids=["empty lines", "unbounded method"],
)
def test_a_small_zip_cannot_fill_the_memory(pacer, method, text, cause):
    with zipfile.ZipFile("a.zip", "w", method) as archive:
        archive.writestr("gt.txt", text)
    with pytest.raises(PacerError, match=cause):
        pacer("import mot a.zip -o tasks.json --size 100x100 --fps 25")


def test_a_table_is_refused_before_it_is_split_into_cells(pacer, monkeypatch):
    for text in ("score" + "\n" * 2_000_001, "score" + "," * 20_000_001):
        Path("a.csv").write_text(text)
        with pytest.raises(PacerError, match="2,000,000 rows or 20,000,000 cells"):
            pacer("sample a.csv")
    monkeypatch.setattr("importers.sheets.MAX_FILE_BYTES", 100)
    with pytest.raises(PacerError, match="unpacks to more than the limit"):
        pacer("sample", workbook("a.xlsx", {"a": [["score"], [1]]}))
