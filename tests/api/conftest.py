import shutil

import pytest

from tests.golden.conftest import media, stand_ins  # noqa: F401


@pytest.fixture
def folder(tmp_path, monkeypatch, media, stand_ins):  # noqa: F811
    """The working folder, with the drawn street and networks that know its targets by colour."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PACER_HOME", str(tmp_path / "home"))
    shutil.copy(media / "street.mp4", tmp_path)
    return tmp_path
