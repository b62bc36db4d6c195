"""The client against a real Label Studio."""

from dataclasses import replace

import pytest

from label_configs.roles import read_roles, shipped_config
from ml_backend.runtime.settings import Settings
from ml_backend.setup.projects import create_project
from ml_backend.studio.client import Studio
from ml_backend.studio.media import Media
from tests.clips import numbered_clip
from tracks.errors import PacerError

CONFIG = shipped_config("video")


@pytest.fixture
def settings(studio, tmp_path):
    return Settings(tmp_path / "home", studio.url, studio.token)


def fetch_first(settings, project):
    client = Studio(settings)
    task = next(client.tasks(project))
    address = read_roles(CONFIG).media_address(task["data"])
    return address, Media(settings, client.session).fetch(address, task["id"])


def test_a_personal_token_uploads_and_downloads_and_is_refused_once_revoked(studio, settings, tmp_path):
    token = studio.api("POST", "/api/token/")["token"]
    try:
        personal = replace(settings, api_key=token)
        clip = numbered_clip(tmp_path / "été (8).mp4", 5)
        project = create_project(personal, "personal", CONFIG, [clip])
        assert fetch_first(personal, project)[1].read_bytes() == clip.read_bytes()
    finally:
        studio.api("POST", "/api/token/blacklist/", json={"refresh": token})
    with pytest.raises(PacerError, match="refuses LABEL_STUDIO_API_KEY") as caught:
        Studio(personal).project(project)
    assert token not in str(caught.value)


@pytest.mark.parametrize("token", ["wrong", "wrong.personal.token"])
def test_a_wrong_token_gives_one_line_naming_the_setting(settings, token):
    with pytest.raises(PacerError, match=r"^[^\n]*LABEL_STUDIO_API_KEY[^\n]*$"):
        Studio(replace(settings, api_key=token)).project(1)


def test_a_local_file_is_found_with_and_without_a_shared_disk(studio, settings, tmp_path):
    folder = studio.media / tmp_path.name / "a b"
    folder.mkdir(parents=True, exist_ok=True)
    clip, sharing = numbered_clip(folder / "c+d.mp4", 5), replace(settings, local_files_root=studio.media.resolve())
    project = create_project(sharing, "local", CONFIG, [clip])
    assert fetch_first(sharing, project) == (f"/data/local-files/?d={tmp_path.name}/a%20b/c%2Bd.mp4", clip.resolve())
    download = fetch_first(settings, project)[1]
    assert download.is_relative_to(settings.home) and download.read_bytes() == clip.read_bytes()


def test_a_file_under_a_root_that_label_studio_lacks_is_uploaded(settings, tmp_path):
    clip, sharing = numbered_clip(tmp_path / "a.mp4", 5), replace(settings, local_files_root=tmp_path)
    assert fetch_first(sharing, create_project(sharing, "local", CONFIG, [clip]))[0].startswith("/data/upload/")


def test_paging_skips_no_task_when_others_are_deleted(studio, settings):
    client, project = Studio(settings), studio.new_project(CONFIG)
    ids = client.import_tasks(project, ({"data": {"video": f"{n}.mp4"}} for n in range(41)))
    tasks = client.tasks(project)
    first = next(tasks)
    studio.api("DELETE", f"/api/tasks/{first['id']}")
    assert [task["id"] for task in (first, *tasks)] == ids
