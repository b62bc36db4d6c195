"""The routes of Label Studio's ML backend protocol, and who may call them."""

import hmac
import logging
import re
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, jsonify, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import HTTPException, Unauthorized

from ml_backend.models.store import ProjectKey
from ml_backend.runtime.settings import Settings, is_loopback
from ml_backend.server.backend import Backend
from ml_backend.studio.backend import backend_login
from ml_backend.studio.client import Json

log = logging.getLogger(__name__)

MOST_REQUEST_BYTES = 256 * 2**20
"""A request repeats a task's annotations and predictions: 27 MB for 50 tracks of 1,000 keyframes."""
_MOST_WEBHOOK_BYTES = 16 * 2**20
"""Anyone may send one, so a larger one is not parsed. The next sweep finds what it announced."""
_NEWS = ("TASKS_CREATED", "TASKS_DELETED", "PROJECT_UPDATED", "ANNOTATIONS_DELETED")
_WORK = ("ANNOTATION_CREATED", "ANNOTATIONS_CREATED", "ANNOTATION_UPDATED", "ANNOTATIONS_DELETED", "TASKS_DELETED")
_TRAIN = "START_TRAINING"
_NO_LOGIN = (
    "the request lacks the login of a connected project. If Start Training sent it, check that the server has"
    " LABEL_STUDIO_API_KEY, run `pacer connect` and press again"
)


def project_key(given: object) -> ProjectKey:
    """Label Studio sends `<id>.<time of creation>`. Anything else is project 0, which it never has."""
    found = re.fullmatch(r"([0-9]{1,15})(?:\.([0-9]{1,15}))?", str(given))
    return ProjectKey(int(found[1]), int(found[2] or 0)) if found else ProjectKey(0, 0)


def create_app(backend: Backend) -> Flask:
    app = Flask(__name__)

    @app.before_request
    def guard() -> None:
        # Label Studio's webhook carries no credentials. Only Start Training, on the same route, does.
        if request.endpoint != "webhook":
            _authenticate(backend.settings)

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[Response, int, list[tuple[str, str]]]:
        headers = [header for header in error.get_headers() if header[0] != "Content-Type"]
        return jsonify(error=error.description), error.code or 500, headers

    @app.get("/")
    @app.get("/health")
    def health() -> tuple[Json, int]:
        if dead := backend.dead_loops():
            return {"status": "DOWN", "model_class": "Pacer", "error": f"Pacer's {dead[0]} has died; restart it"}, 503
        return {"status": "UP", "model_class": "Pacer"}, 200

    @app.get("/status")
    def status() -> Json:
        return backend.status(request.args.get("project", type=int))

    @app.post("/setup")
    def setup() -> Json:
        body = _body()
        return {"model_version": backend.setup(project_key(body.get("project")), _field(body, "schema", str, ""))}

    @app.post("/predict")
    def predict() -> Json:
        body = _body()
        tasks = list(map(_task, _field(body, "tasks", list)))
        return backend.predict(
            project_key(body.get("project")),
            _field(body, "label_config", str),
            tasks,
            _field(body, "params", dict, {}).get("context"),
            request.environ.get("waitress.client_disconnected", bool),
            from_studio=request.user_agent.string.startswith("heartex/"),
        )

    @app.post("/webhook")
    def webhook() -> Json:
        body = _body() if (request.content_length or 0) <= _MOST_WEBHOOK_BYTES else {}
        take_event(backend, body.get("action"), body)
        return {"status": "ok"}

    return app


def take_event(backend: Backend, action: object, body: Json) -> None:
    """Act on the current request to /webhook. Anyone may prompt a look, and only Label Studio a training."""
    if action not in (*_NEWS, *_WORK, _TRAIN) or not (
        project := project_key(_field(body, "project", dict).get("id")).id
    ):
        return
    if action in _NEWS:
        backend.hint(project)
    if action in _WORK:
        backend.annotated(project)
    if action == _TRAIN:
        if not _carries(backend_login(backend.settings, project)):
            backend.hint(project)  # The look renews the login, should Label Studio have lost it.
            log.warning("project %d is not trained: %s", project, _NO_LOGIN)
            raise Unauthorized(_NO_LOGIN, www_authenticate=WWWAuthenticate("basic"))
        backend.trainer.asked(project)


def _carries(login: tuple[str, str] | None) -> bool:
    given = request.authorization
    pair = f"{given.username}:{given.password}" if given and given.type == "basic" else ""
    return login is not None and hmac.compare_digest(pair.encode(), ":".join(login).encode())


def _authenticate(settings: Settings) -> None:
    if settings.basic_auth:
        if not _carries(settings.basic_auth):
            raise Unauthorized("give BASIC_AUTH_USER and BASIC_AUTH_PASS", www_authenticate=WWWAuthenticate("basic"))
        return
    # Without credentials only loopback protects the server, and a web page can point its own name at that.
    host = urlsplit(f"//{request.host}").hostname or ""
    if not is_loopback(host) and host not in ("host.docker.internal", urlsplit(settings.backend_url or "").hostname):
        abort(403, "to reach Pacer under this name, set PACER_URL to it")


def _body() -> Json:
    """Only JSON that says so: a web page cannot send that to another origin."""
    try:
        body = request.get_json()
    except RecursionError:
        body = None
    return body if isinstance(body, dict) else abort(400, "the request must be a JSON object")


def _task(given: Any) -> Json:
    task = {"id": _field(given, "id", int, 0), "data": _field(given, "data", dict)}
    if not 0 <= task["id"] < 2**63:
        abort(400, "a task's id is out of range")
    return task | {name: given.get(name) for name in ("created_at", "annotations", "predictions", "drafts")}


def _field(holder: object, name: str, kind: type, default: object = None) -> Any:
    value = holder.get(name) if isinstance(holder, dict) else None
    value = default if value is None else value
    return value if isinstance(value, kind) else abort(400, f"the request lacks {name!r}, or it is of the wrong type")
