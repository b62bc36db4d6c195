"""All that the golden tests know of Pacer's modules. The tests themselves speak HTTP and the command line."""

from itertools import count

import pytest

from label_configs.roles import shipped_config
from ml_backend.runtime.settings import Settings
from ml_backend.server.serving import listening
from tests.assist.pressing import Desk
from tests.formats.conftest import pacer  # noqa: F401
from tests.golden import street
from tests.golden.comparing import Golden

_TASKS = count(1)


@pytest.fixture(scope="module")
def stand_ins():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ml_backend.models.registry.load_network", street.stand_in_network)
        yield


@pytest.fixture(scope="session")
def media(tmp_path_factory):
    return street.write_street(tmp_path_factory.mktemp("street")).parent


@pytest.fixture(scope="module")
def new_desk(stand_ins, media):
    """Makes an editor on a new task. `config` is the name of a shipped one, or XML."""
    settings = {"PACER_HOME": str(media / "home"), "LOCAL_FILES_DOCUMENT_ROOT": str(media), "PACER_OPEN_WAIT": "80"}
    with listening(Settings.from_environment(settings), "127.0.0.1", 0) as backend:

        def new_desk(config="video", name="street.mp4", fps=30):
            xml = config if "<" in config else shipped_config(config)
            return Desk(backend.settings.backend_url, name, fps, xml, street.FRAME_COUNT, next(_TASKS))

        yield new_desk


@pytest.fixture
def golden(request):
    """Compares with the test's file in `expected/`, or writes it under `--renew-golden`."""
    folder = request.path.parent / "expected" / request.path.stem.removeprefix("test_")
    name = request.node.name.removeprefix("test_").replace("[", "-").removesuffix("]")
    return Golden(folder / f"{name}.json", request.config.getoption("--renew-golden"))
