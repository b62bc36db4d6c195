import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from ml_backend.setup.local_studio import LOGIN_FILE, local_studio, read_login
from ml_backend.setup.processes import free_port
from tests.editor import Editor
from tests.studio import Studio, installed_studio

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATABASE = "label_studio.sqlite3"
COSTLY_FIXTURES = {"empty_studio_data", "browser", "shared"}
"""Label Studio, Chromium, and real footage and weights. A test that needs one, by way of any fixture, is `slow`."""
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # Label Studio's pages name other hosts.
]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--renew-golden", action="store_true", help="rewrite the golden files whose output has changed")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs CUDA; the only kind of test that may skip in CI")
    config.addinivalue_line("markers", "slow: left out of `make test-fast`")


def pytest_itemcollected(item):
    if COSTLY_FIXTURES.intersection(item.fixturenames):
        item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("PACER_TESTS_MUST_RUN") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"no test may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def small_machine():
    """On a larger one, pre-labelling would go to worker processes, which know nothing of a test's stand-in models."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ml_backend.prelabel.pool.CORES", 2)
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real footage, weights and other tools' files."""
    if not SHARED.is_dir():
        pytest.skip("needs the footage and weights in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def weights(shared, tmp_path_factory, pytestconfig):
    """Settings for real weights. Converting a model is slow, so pytest's cache keeps the result."""
    home = tmp_path_factory.mktemp("home")
    (home / "cache").mkdir()
    (home / "cache" / "models").symlink_to(pytestconfig.cache.mkdir("converted-models"))
    return {
        "PACER_DETECTOR": str(shared / "models/yolo11n-coco-int8-restored.pt"),
        "PACER_EMBEDDER": str(shared / "models/osnet_x0_25_msmt17.pt"),
        "PACER_HOME": str(home),
    }


@pytest.fixture(scope="module")
def own_home(weights, tmp_path_factory):
    """Like `weights`, with a PACER_HOME that shares only the converted models with other test modules."""
    home, models = tmp_path_factory.mktemp("home"), Path(weights["PACER_HOME"], "cache", "models")
    (home / "cache").mkdir()
    (home / "cache" / "models").symlink_to(models)
    return weights | {"PACER_HOME": str(home)}


@pytest.fixture(scope="session")
def empty_studio_data(pytestconfig):
    """A data folder with a login and a migrated database. Migrating is slow, so pytest's cache keeps the result."""
    return pytestconfig.cache.mkdir(f"label-studio-{installed_studio().version}")


@pytest.fixture(scope="session")
def studio(empty_studio_data, tmp_path_factory):
    """One real Label Studio for all tests, so each must keep to projects of its own.

    For another release, set PACER_LABEL_STUDIO to its program.
    To use one that is already running, set PACER_TESTS_STUDIO to "URL DATA_FOLDER MEDIA_FOLDER".
    """
    if running := os.environ.get("PACER_TESTS_STUDIO"):
        url, folder, media = running.split()
        yield Studio(url, **vars(read_login(Path(folder))), media=Path(media))
        return
    folder, media = tmp_path_factory.mktemp("studio"), tmp_path_factory.mktemp("media")
    shutil.copytree(empty_studio_data, folder, dirs_exist_ok=True)
    with local_studio(folder, free_port(), media) as local:
        local.server.wait_until_up()
        if not (empty_studio_data / DATABASE).exists():
            shutil.copy(folder / LOGIN_FILE, empty_studio_data)
            shutil.copy(folder / DATABASE, empty_studio_data)
        yield Studio(local.server.url, **vars(local.login), media=media)


@pytest.fixture(scope="session")
def browser():
    """Playwright's own build of Chromium cannot play H.264, so this is the system's."""
    from playwright.sync_api import sync_playwright

    names = [os.environ["CHROMIUM"]] if "CHROMIUM" in os.environ else ["chromium", "chromium-browser", "google-chrome"]
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        pytest.skip("needs Chromium or Chrome: install one, or set CHROMIUM to its program")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS) as chromium,
    ):
        yield chromium


@pytest.fixture(scope="session")
def logged_in(browser, studio):
    with browser.new_context(viewport={"width": 1600, "height": 1100}) as context:
        context.set_default_timeout(120_000)
        with context.new_page() as page:
            Editor(page, studio.url).log_in(studio.email, studio.password)
        yield context


@pytest.fixture
def editor(logged_in, studio, tmp_path):
    """A page of the shared Label Studio. Its last state is left in the test's folder as editor.png."""
    with logged_in.new_page() as page:
        editor = Editor(page, studio.url)
        yield editor
        editor.screenshot(tmp_path / "editor.png")
        if page.url.startswith(studio.url):
            page.evaluate("localStorage.clear()")  # The editor remembers its toggles and tools there.
