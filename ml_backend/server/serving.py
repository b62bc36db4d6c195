"""The backend behind waitress."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from waitress import wasyncore
from waitress.server import create_server

from ml_backend.prelabel.prelabeller import Prelabeller
from ml_backend.prelabel.replies import MOST_WAITING
from ml_backend.runtime.settings import Settings, is_loopback
from ml_backend.server.app import MOST_REQUEST_BYTES, create_app
from ml_backend.server.backend import Backend
from tracks.errors import PacerError

log = logging.getLogger(__name__)


def serve(settings: Settings, host: str, port: int, attach_new_projects: bool = False) -> None:
    """Answer at once, load the models, and go on until interrupted. Stops if the models cannot be had."""
    with listening(settings, host, port, attach_new_projects) as backend:
        log.info("Pacer listens at %s for Label Studio at %s", backend.settings.backend_url, settings.label_studio_url)
        if settings.api_key is None:
            log.warning("without LABEL_STUDIO_API_KEY, uploads cannot be read and nothing is pre-labelled in advance")
        backend.load()
        log.info("the models are loaded")
        threading.Event().wait()


@contextmanager
def listening(
    settings: Settings, host: str, port: int, attach_new_projects: bool = False, prelabeller: Prelabeller | None = None
) -> Iterator[Backend]:
    """A server in the background. Its address is the backend's `settings.backend_url`."""
    if not is_loopback(host) and settings.basic_auth is None:
        raise PacerError(f"others can reach {host or 'that address'}: set BASIC_AUTH_USER and BASIC_AUTH_PASS")
    if attach_new_projects and settings.api_key is None:
        raise PacerError("--attach-new-projects needs LABEL_STUDIO_API_KEY")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise PacerError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    name = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    settings = replace(settings, backend_url=settings.backend_url or f"http://{name}:{listener.getsockname()[1]}")
    backend = Backend(settings, prelabeller, settings.backend_url if attach_new_projects else None)
    channels: dict[int, socket.socket] = {}
    server = create_server(
        create_app(backend),
        map=channels,
        sockets=[listener],
        # Requests that wait for pre-labels leave threads free for /health.
        threads=MOST_WAITING + 8,
        connection_limit=500,
        max_request_body_size=MOST_REQUEST_BYTES,
        # Reading ahead is how a request learns that its caller has hung up.
        channel_request_lookahead=1,
        ident="Pacer",
    )
    stopped = threading.Event()

    def answer() -> None:
        while not stopped.is_set():
            wasyncore.loop(timeout=0.1, use_poll=True, map=channels, count=1)

    thread = threading.Thread(target=answer, daemon=True)
    thread.start()
    try:
        yield backend
    finally:
        backend.stop()
        server.task_dispatcher.shutdown(timeout=1)
        stopped.set()
        thread.join()
        wasyncore.close_all(channels)
