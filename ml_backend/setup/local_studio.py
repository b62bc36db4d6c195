"""A private Label Studio on this machine: loopback only, one user, no telemetry."""

import json
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ml_backend.runtime.installing import PIP_INSTALL, Say, install
from ml_backend.runtime.settings import Settings
from ml_backend.setup.processes import Service, service
from tracks.errors import PacerError

VERSION = "1.23.2"
PINS = Path(__file__).with_name("constraints-label-studio.txt")
LOGIN_FILE = "login.json"
_LOGIN_FORMAT = 1
_INHERITED = ("PATH", "HOME", "TMPDIR", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "SYSTEMROOT")
"""Nothing else is passed on: settings meant for a team's own Label Studio could point this one at its database."""


@dataclass(frozen=True)
class Login:
    email: str
    password: str = field(repr=False)
    token: str = field(repr=False)
    """A legacy API token."""


@dataclass(frozen=True)
class LocalStudio:
    server: Service
    login: Login


def find_program() -> Path:
    """Label Studio pins its dependencies tightly, so it lives in an environment of its own, beside Pacer's."""
    beside = Path(sys.prefix).with_name(".venv-label-studio") / "bin" / "label-studio"
    given = os.environ.get("PACER_LABEL_STUDIO")
    found = shutil.which(given) if given else shutil.which(beside) or shutil.which("label-studio")
    if not found:
        raise PacerError(
            f"Label Studio was not found{f' at {given}' if given else ''}: run `make setup`, or install "
            f"label-studio=={VERSION} in an environment of its own and set PACER_LABEL_STUDIO to its program"
        )
    return Path(found).absolute()


def label_studio_program(settings: Settings, say: Say) -> Path:
    """The one that is named or at hand, else Pacer's own."""
    try:
        return find_program()
    except PacerError:
        if os.environ.get("PACER_LABEL_STUDIO"):
            raise
    folder = settings.home / "tools" / "label-studio"
    install(
        folder,
        [
            [sys.executable, "-I", "-m", "venv", str(folder)],
            [str(folder / "bin" / "python"), *PIP_INSTALL, "--constraint", str(PINS), "label-studio"],
        ],
        edition=f"{sys.base_prefix}\n{sys.version}\n{PINS.read_text()}",
        announce=lambda: say(f"Installing Label Studio in {folder}. It takes 1 GB and a few minutes, only this once."),
        by_hand="install label-studio in an environment of its own and set PACER_LABEL_STUDIO to its program",
    )
    return folder / "bin" / "label-studio"


def read_login(folder: Path) -> Login:
    path = folder / LOGIN_FILE
    try:
        stored = json.loads(path.read_bytes())
        if stored.pop("format") == _LOGIN_FORMAT:
            return Login(**stored)
    except (ValueError, KeyError, TypeError):
        pass
    raise PacerError(f"{path} is damaged or was written by another version of Pacer")


@contextmanager
def local_studio(
    folder: Path, port: int, media: Path | None = None, program: Path | None = None
) -> Iterator[LocalStudio]:
    """Start Label Studio on its data in `folder`, and stop it afterwards. `server.wait_until_up()` tells when it is up.

    The first start makes up a login and builds the database, which takes half a minute. `media` is served as local
    files.
    """
    program = program or find_program()
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    if not (folder / LOGIN_FILE).exists():
        new = Login("demo@example.com", secrets.token_hex(8), secrets.token_hex(20))
        (folder / LOGIN_FILE).touch(0o600)
        (folder / LOGIN_FILE).write_text(json.dumps({"format": _LOGIN_FORMAT, **asdict(new)}))
    login = read_login(folder)
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
        "LABEL_STUDIO_BASE_DATA_DIR": str(folder),
        # Not as arguments, which every user of the machine can read.
        "LABEL_STUDIO_USERNAME": login.email,
        "LABEL_STUDIO_PASSWORD": login.password,
        "LABEL_STUDIO_USER_TOKEN": login.token,
        "DISABLE_SIGNUP_WITHOUT_LINK": "true",
        "ALLOWED_HOSTS": "127.0.0.1,localhost",
        "CORS_ALLOW_ALL_ORIGINS": "false",
        # Otherwise it refuses a backend, and its webhook, on loopback.
        "ML_BLOCK_LOCAL_IP": "false",
        "SSRF_PROTECTION_ENABLED": "false",
        "DATA_UPLOAD_MAX_MEMORY_SIZE": str(2**36),  # Despite its name, the limit on a video, which is streamed to disk.
        "AWS_EC2_METADATA_DISABLED": "true",  # An S3 storage gets the keys that it is given, not the machine's role.
        "COLLECT_ANALYTICS": "false",
        "LATEST_VERSION_CHECK": "false",
        "SENTRY_DSN": "",
        "FRONTEND_SENTRY_DSN": "",
        "LOCAL_FILES_SERVING_ENABLED": "true" if media else "false",
    }
    if media:
        environment["LOCAL_FILES_DOCUMENT_ROOT"] = str(media)
    command = [str(program), "start", "--no-browser", "--enable-legacy-api-token"]
    command += ["--internal-host", "127.0.0.1", "--port", str(port)]
    with service("Label Studio", command, environment, port, folder / "label-studio.log") as server:
        yield LocalStudio(server, login)
