import base64
import json
import socket
import tracemalloc
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from ml_backend.runtime.cache import Cache
from ml_backend.runtime.files import in_use
from ml_backend.runtime.settings import Settings
from ml_backend.studio.media import Media, check_url
from ml_backend.studio.session import Session
from tracks.errors import PacerError

VIDEO = (200, {}, b"the video")
MISSING = (404, {}, b"")


@pytest.fixture
def media(tmp_path, mock_server):
    def media(url=None, api_key="secret", relayed_bytes=2**20, **changes):
        settings = Settings(tmp_path / "home", url or mock_server(lambda _: MISSING).url, api_key, **changes)
        return Media(settings, Session(settings), relayed_bytes)

    return media


def tokens(server):
    return [request.headers["Authorization"] for request in server.seen]


@pytest.mark.parametrize(
    ("address", "asked"),
    [
        ("/data/upload/1/a.mp4", "/ls/data/upload/1/a.mp4"),
        ("/ls/data/upload/1/a%20b.mp4", "/ls/data/upload/1/a%20b.mp4"),
        ("upload/1/a.mp4", "/ls/data/upload/1/a.mp4"),
        ("/upload/1/a.mp4", "/ls/data/upload/1/a.mp4"),
        ("/storage-data/uploaded/?filepath=upload/1/a.mp4", "/ls/storage-data/uploaded/?filepath=upload/1/a.mp4"),
        ("{url}/ls/data/upload/1/a.mp4", "/ls/data/upload/1/a.mp4"),
        ("/data/local-files/?d=a%20b/c.mp4", "/ls/data/local-files/?d=a%20b/c.mp4"),
        ("/data/local-files/?d=a b/c.mp4", "/ls/data/local-files/?d=a%20b/c.mp4"),
        ("/tasks/7/resolve/?fileuri=czM=", "/ls/tasks/7/resolve/?fileuri=czM="),
    ],
)
def test_label_studio_under_a_sub_path(media, mock_server, address, asked):
    studio = mock_server(lambda request: VIDEO if request.path == asked else MISSING)
    assert media(studio.url + "/ls").fetch(address.format(url=studio.url), 7).read_bytes() == b"the video"
    assert tokens(studio) == ["Token secret"]


@pytest.mark.parametrize("scheme", ["s3", "gs", "azure-blob", "azure-spi", "dbx"])
def test_a_cloud_uri_is_presigned_and_the_bucket_sees_no_token_or_cookie(media, mock_server, scheme):
    bucket = mock_server(lambda _: VIDEO)
    studio = mock_server(lambda _: (303, {"Location": f"{bucket.url}/c?sig=1", "Set-Cookie": "id=1; Path=/"}, b""))
    assert media(studio.url).fetch(f"{scheme}://b/clip (8).mp4", 7).read_bytes() == b"the video"
    asked = urlsplit(studio.seen[0].path)
    assert asked.path == "/tasks/7/presign/"
    assert base64.urlsafe_b64decode(parse_qs(asked.query)["fileuri"][0]) == f"{scheme}://b/clip (8).mp4".encode()
    assert tokens(bucket) == [None] and bucket.seen[0].headers["Cookie"] is None
    assert bucket.seen[0].headers["Range"] is None


def relay(content, short_by=0, cut_at=None):
    """Label Studio's relay. That for Azure is short by a byte; a cut answer sends less than it announces."""

    def answer(request):
        start, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        part = content[start : last + 1 - short_by]
        stated = {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(content)}", "Content-Length": len(part)}
        return 206, stated, part[:cut_at]

    return answer


@pytest.mark.parametrize("quirk", [{}, {"short_by": 1}, {"cut_at": 3}])
@pytest.mark.parametrize("address", ["s3://b/a.mp4", "/tasks/7/resolve/?fileuri=czM="])
def test_a_relayed_file_comes_in_bounded_ranges(media, mock_server, quirk, address):
    studio = mock_server(relay(b"the long video", **quirk))
    assert media(studio.url, relayed_bytes=4).fetch(address, 7).read_bytes() == b"the long video"
    assert studio.seen[0].headers["Range"] == "bytes=0-3"
    assert {request.headers["Connection"] for request in studio.seen} == {"close"}


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        ({"Content-Range": "bytes 3-8/9", "ETag": "new"}, "changed during"),
        ({"Content-Range": "bytes 3-8/20"}, "changed during"),
        ({"Content-Range": "bytes 0-5/9"}, "broke off"),
    ],
)
def test_parts_that_do_not_fit_are_not_joined(media, mock_server, later, cause):
    answers = iter([(206, {"Content-Range": "bytes 0-2/9", "ETag": "old"}, b"the"), (206, later, b" other")])
    with pytest.raises(PacerError, match=cause):
        media(mock_server(lambda _: next(answers)).url).fetch("s3://b/a.mp4", 7)


def test_the_token_goes_only_to_label_studios_media_routes(media, mock_server):
    studio = mock_server(lambda request: MISSING if "upload" in request.path else VIDEO)
    other = mock_server(lambda _: VIDEO)
    fetcher = media(studio.url)
    assert fetcher.fetch(f"{other.url}/data/upload/1/a.mp4", 1).read_bytes() == b"the video"
    studio.seen.clear()
    fetcher.fetch(f"{studio.url}/api/projects", 1)
    fetcher.fetch(f"{studio.url}/data/upload/../../api/projects", 1)
    assert tokens(other) == [None] and tokens(studio) == [None, None]


def test_label_studios_public_name_need_not_be_reachable(media, mock_server):
    studio, public = mock_server(lambda _: VIDEO), mock_server(lambda _: MISSING)
    assert media(studio.url).fetch(f"{public.url}/data/upload/1/a.mp4", 1).read_bytes() == b"the video"
    assert not public.seen


def test_a_personal_token_is_renewed_when_it_expires(media, mock_server):
    issued = []

    def answer(request):
        if request.path == "/api/token/refresh/":
            issued.append(f"access{len(issued)}")
            return 200, {}, json.dumps({"access": issued[-1]}).encode()
        return VIDEO if request.headers["Authorization"] == f"Bearer {valid}" else (401, {}, b"{}")

    fetcher = media(mock_server(answer).url, "a.b.c")
    for task, valid in enumerate(["access0", "access0", "access1"]):  # noqa: B007
        assert fetcher.fetch("/data/upload/1/a.mp4", task).read_bytes() == b"the video"
    assert issued == ["access0", "access1"]


def test_the_api_follows_no_redirect(mock_server, tmp_path):
    other = mock_server(lambda _: VIDEO)
    studio = mock_server(lambda _: (302, {"Location": other.url}, b""))
    with pytest.raises(PacerError, match="set LABEL_STUDIO_URL"):
        Session(Settings(tmp_path, studio.url, "secret")).json("GET", "/api/projects/")
    assert not other.seen


def test_a_cut_transfer_goes_on_and_one_that_cannot_leaves_nothing(media, mock_server, tmp_path):
    def in_threes(request):
        start = int(request.headers.get("Range", "bytes=0-")[6:-1])
        stated = {"Content-Length": 9 - start, "Content-Range": f"bytes {start}-8/9"}
        return 206 if start else 200, stated, b"the video"[start : start + 3]

    with pytest.raises(PacerError, match=r"a\.mp4 broke off"):
        media().fetch(mock_server(lambda _: (200, {"Content-Length": 9}, b"the")).url + "/a.mp4", 1)
    assert not [path for path in (tmp_path / "home").rglob("*") if path.is_file()]
    assert media().fetch(mock_server(in_threes).url + "/a.mp4", 1).read_bytes() == b"the video"


def test_a_download_is_streamed_and_cached_for_its_task(media, mock_server):
    body = bytes(40_000_000)
    server, fetcher = mock_server(lambda _: (200, {}, body)), media(api_key=None)
    tracemalloc.start()
    path = fetcher.fetch(f"{server.url}/a.mp4", 1, "monday")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert path.stat().st_size == len(body) and peak < len(body) / 4
    assert fetcher.fetch(f"{server.url}/a.mp4", 1, "monday") == path and len(server.seen) == 1
    assert fetcher.fetch(f"{server.url}/a.mp4", 1, "tuesday") != path


def test_the_cache_drops_what_was_used_longest_ago_unless_it_is_in_use(media, mock_server, tmp_path):
    server, fetcher = mock_server(lambda _: VIDEO), media(cache_bytes=30)
    with in_use(fetcher.fetch(f"{server.url}/busy", 1)):
        for name in ("a", "b", "c", "d"):
            fetcher.fetch(f"{server.url}/{name}", 1)
    kept = {path.name.partition("-")[2] for path in Cache(Settings(tmp_path / "home")).folder.iterdir()}
    assert len(kept) == 3 and {"busy", "d"} < kept
    with pytest.raises(PacerError, match="PACER_CACHE_GB"):
        media(cache_bytes=5).fetch(f"{server.url}/large", 1)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((403, {}, b""), "answers 403 for a.mp4"),
        ((302, {"Location": "/a.mp4"}, b""), "redirects too often"),
        ((302, {"Location": "ftp://127.0.0.1/a.mp4"}, b""), "HTTP"),
    ],
)
def test_a_failure_names_its_cause_and_no_signature(media, mock_server, answer, cause):
    with pytest.raises(PacerError, match=cause) as caught:
        media().fetch(mock_server(lambda _: answer).url + "/a.mp4?signature=hush", 1)
    assert "hush" not in str(caught.value)


def test_only_files_inside_the_root_are_read(media, tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside.mp4"
    (root / "a b").mkdir(parents=True)
    (root / "a b/c.mp4").touch(), outside.touch(), (root / "link.mp4").symlink_to(outside)
    for api_key in (None, "secret"):
        fetcher = media(api_key=api_key, local_files_root=root)
        assert fetcher.fetch("/data/local-files/?d=a%20b/c.mp4", 1) == root / "a b/c.mp4"
        for name in ("../outside.mp4", "%2e%2e%2foutside.mp4", outside, "link.mp4", "", "a%00"):
            with pytest.raises(PacerError):
                fetcher.fetch(f"/data/local-files/?d={name}", 1)
        for address in (str(outside), outside.as_uri(), "outside.mp4", "http://[", "http://"):
            with pytest.raises(PacerError):
                fetcher.fetch(address, 1)


def test_an_upload_without_a_key_names_the_setting(media):
    with pytest.raises(PacerError, match="set LABEL_STUDIO_API_KEY"):
        media(api_key=None).fetch("/data/upload/1/a.mp4", 1)


@pytest.mark.parametrize("host", ["169.254.1.1", "[fe80::1]", "[::ffff:169.254.1.1]", "2851995905", "0xa9fe0101"])
def test_the_address_check_refuses_link_local(host):
    with pytest.raises(PacerError, match="link-local"):
        check_url(httpx.URL(f"http://{host}/a.mp4"))


def test_the_address_check_looks_at_what_a_name_resolves_to(monkeypatch):
    places = [(0, 0, 0, "", ("10.0.0.1", 0))]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: places)
    check_url(httpx.URL("https://videos.example/a.mp4"))
    places.append((0, 0, 0, "", ("169.254.1.1", 0)))
    with pytest.raises(PacerError, match="link-local"):
        check_url(httpx.URL("https://videos.example/a.mp4"))
