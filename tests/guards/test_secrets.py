"""Tokens and passwords reach no log, reply, status page, stored file or list of processes."""

import base64
import json
import logging
import sys

import psutil
import pytest

from label_configs.roles import shipped_config
from ml_backend.runtime.settings import Settings
from ml_backend.setup.local_studio import local_studio
from ml_backend.setup.processes import free_port
from ml_backend.setup.projects import connect
from ml_backend.studio.client import Studio
from tracks.errors import PacerError

LOGIN = ("pacer", "hush-password")


@pytest.mark.parametrize("token", ["hush-legacy", "hush.personal.token"])
@pytest.mark.parametrize("status", [400, 401, 404])
def test_a_server_that_quotes_the_request_gets_no_secret_into_the_log(start, alone, mock_server, caplog, token, status):
    def quoting(request):
        if "refresh" in request.path:
            return 200, {}, b'{"access": "hush-access"}'
        return status, {}, json.dumps({"detail": f"bad {request.headers['Authorization']}"}).encode()

    caplog.set_level(logging.DEBUG, "ml_backend")
    url = mock_server(quoting).url
    server = start(alone, label_studio_url=url, api_key=token, basic_auth=LOGIN)
    setup = {"project": "1.1", "schema": shipped_config("video"), "access_token": "hush-sent"}
    shown = [server.call("/setup", setup).text, server.call("/health", auth=("pacer", "hush-wrong")).text]
    signed = url.replace("//", "//me:hush-login@") + "/a.mp4?signature=hush-signature"
    for number, address in enumerate([f"{url}/data/upload/1/a.mp4", signed], 1):
        shown.append(str(server.predict(address, first_id=number, fps=30)))
        assert "errors" in shown[-1]
    with pytest.raises(PacerError) as caught:
        next(Studio(server.settings).projects())
    shown += [server.call("/status?project=1").text, str(caught.value), repr(server.settings), caplog.text]
    shown += [path.read_text("latin-1") for path in alone.home.rglob("*") if path.is_file()]
    assert "hush" not in "".join(shown) and base64.b64encode(b"me:hush-login").decode() not in "".join(shown)


def test_a_refused_connection_does_not_show_the_password(studio, mock_server, tmp_path):
    settings = Settings(tmp_path, studio.url, studio.token, basic_auth=LOGIN)
    project = studio.new_project(shipped_config("video"))
    backend = mock_server(lambda request: (200 if "health" in request.path else 400, {}, b"{}"))
    with pytest.raises(PacerError) as caught:
        connect(settings, Studio(settings), project, backend.url)
    studio.api("DELETE", f"/api/projects/{project}/")
    assert "hush" not in str(caught.value)


def test_a_request_cannot_name_where_the_token_goes(start, alone, mock_server):
    studio, other = (mock_server(lambda _: (404, {}, b"{}")) for _ in range(2))
    server = start(alone, label_studio_url=studio.url, api_key="hush")
    server.call("/setup", {"project": "1.1", "schema": shipped_config("video"), "hostname": other.url})
    assert server.predict("s3://bucket/a.mp4", fps=30)["errors"]
    assert studio.seen and not other.seen


def test_the_demos_login_is_no_argument_of_its_label_studio(tmp_path, monkeypatch):
    (program := tmp_path / "label-studio").write_text(f"#!{sys.executable}\nimport time; time.sleep(60)")
    program.chmod(0o700)
    monkeypatch.setenv("PACER_LABEL_STUDIO", str(program))
    with local_studio(tmp_path / "demo", free_port()) as local:
        arguments = " ".join(psutil.Process(local.server.process.pid).cmdline())
    assert "--port" in arguments and local.login.token not in arguments and local.login.password not in arguments
    assert not (tmp_path / "demo").stat().st_mode & 0o077
