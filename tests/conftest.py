import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs CUDA; the only kind of test that may skip in CI")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("PACER_TESTS_MUST_RUN") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"no test may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    """The folder of real footage, weights and other tools' files."""
    if not SHARED.is_dir():
        pytest.skip("needs the footage and weights in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def weights(shared, tmp_path_factory):
    """Settings for real weights. All tests share one PACER_HOME, so that each model is converted once."""
    return {
        "PACER_DETECTOR": str(shared / "models/yolo11n-coco-int8-restored.pt"),
        "PACER_EMBEDDER": str(shared / "models/osnet_x0_25_msmt17.pt"),
        "PACER_HOME": str(tmp_path_factory.mktemp("home")),
    }
