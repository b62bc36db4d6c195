"""Label Studio as teams set it up, and its other releases. The answers follow its source."""

import io
import json
from urllib.parse import parse_qs, urlsplit

import pytest

from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Studio
from ml_backend.studio.session import StudioError
from ml_backend.wiring import examine


@pytest.fixture
def serving(mock_server, tmp_path):
    """The settings of a server made from a function: (path, query) -> JSON."""

    def start(answer):
        def respond(request):
            asked = urlsplit(request.path)
            return 200, {}, json.dumps(answer(asked.path, parse_qs(asked.query))).encode()

        return Settings(tmp_path, mock_server(respond).url, "token")

    return start


@pytest.mark.parametrize("count", [0, 7, 8, 30])
def test_a_limit_on_the_page_size_hides_no_task(serving, count):
    def pages_of_seven(_, query):
        last = json.loads(query["query"][0])["filters"]["items"][-1]["value"]
        left = [{"id": number} for number in range(last + 1, count + 1)]
        return {"total": len(left), "tasks": left[:7]}

    assert [task["id"] for task in Studio(serving(pages_of_seven)).tasks(1)] == list(range(1, count + 1))


def test_an_upload_lies_under_the_sub_path_that_browsers_use(serving):
    answers = {
        "/api/projects/1/import": {"file_upload_ids": [5]},
        "/api/projects/1/file-uploads": [{"id": 5, "file": "upload/1/0a1b2c3d-a.mp4"}],
        "/api/dm/": {"views": "http://inside:8080/tools/ls/api/dm/views/"},
    }
    studio = Studio(serving(lambda path, _: answers[path]))
    assert studio.upload(1, [("a.mp4", io.BytesIO())]) == ["/tools/ls/data/upload/1/0a1b2c3d-a.mp4"]


def test_an_import_that_is_left_to_workers_is_awaited(serving):
    jobs = iter(
        [{"status": "in_progress"}, {"status": "completed", "task_ids": [8]}, {"status": "failed", "error": "no\nkey"}]
    )
    studio = Studio(serving(lambda path, _: next(jobs) if path == "/api/projects/1/imports/3/" else {"import": 3}))
    assert studio.import_tasks(1, [{"data": {}}]) == [8]
    with pytest.raises(StudioError, match="import failed: no key"):
        studio.import_tasks(1, [{"data": {}}])


@pytest.mark.parametrize(
    ("about", "level", "words"),
    [
        ({"release": "1.23.2", "edition": "Community"}, "ok", "tested with Label Studio 1.23.2"),
        ({"release": "1.22.0"}, "ok", "tested with Label Studio 1.22.0"),
        ({"release": "1.23.0"}, "ok", "should work"),
        ({"release": "1.17.0"}, "note", "untested, and older"),
        ({"release": "1.16.0"}, "fault", "one frame off"),
        ({"release": "1.9.2.post0"}, "fault", "too old"),
        ({"release": "1.100.0.dev0"}, "note", "untested, and newer"),
        ({"release": "2.30.0", "edition": "Enterprise"}, "note", "(Enterprise) is untested"),
        ({}, "note", "unknown version"),
    ],
)
@pytest.mark.slow
def test_doctor_says_whether_the_release_works(serving, about, level, words):
    settings = serving(lambda path, _: about if path == "/api/version/" else {"results": [], "next": None})
    finding = next(each for each in examine(settings, None) if "accepts the token" not in each.text)
    assert finding.level == level and words in finding.text
