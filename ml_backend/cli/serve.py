"""`pacer serve`"""

import logging
import signal
import sys
from typing import Annotated

import typer


def run(
    host: Annotated[str, typer.Option(help="Any address but loopback needs BASIC_AUTH_USER and _PASS.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 9090,
    attach_new_projects: Annotated[
        bool, typer.Option("--attach-new-projects", help="Connect to each video or image project made from now on.")
    ] = False,
) -> None:
    """Run the backend for Label Studio."""
    from ml_backend.runtime.settings import Settings
    from ml_backend.server.serving import serve

    # Only Pacer's own notes: the HTTP client's would show signed media URLs.
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("ml_backend").setLevel(logging.INFO)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    serve(Settings.from_environment(), host, port, attach_new_projects)
