"""Pacer as `pip install` leaves it: outside the checkout, with neither Label Studio nor TrackEval."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from fnmatch import fnmatch
from importlib.metadata import distribution
from pathlib import Path

import pytest

from ml_backend.runtime.settings import Settings
from ml_backend.setup import local_studio
from tests.command import only
from tracks.errors import PacerError

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["root_packages"]


def files_of(root):
    paths = (path for name in PACKAGES for path in (root / name).rglob("*"))
    return {path.relative_to(root).as_posix() for path in paths if path.is_file() and "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The unpacked wheel, built from no more than Docker is given."""
    source = tmp_path_factory.mktemp("source")
    allowed = [line[1:].replace("**/", "") for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"]
    for name in files_of(ROOT) | {path.name for path in ROOT.iterdir()}:
        if any(fnmatch(name, pattern) for pattern in allowed):
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(unpacked := tmp_path_factory.mktemp("site"))
    return unpacked


def pack(path, files):
    """A wheel of these files, named NAME-VERSION-TAGS.whl."""
    name, version = path.name.split("-")[:2]
    about = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nRequires-Dist: opencv-python\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as wheel:
        for file, content in (files | {f"{name}-{version}.dist-info/{key}": about[key] for key in about}).items():
            wheel.writestr(file, content)


def test_the_wheel_has_every_file_and_nothing_else(site):
    assert files_of(site) == files_of(ROOT)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == set(PACKAGES)


def test_it_converts_and_evaluates_among_a_users_files(site, tmp_path):
    # An environment with the wheel and all of this one's libraries, but neither the checkout nor TrackEval.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (libraries,) = tmp_path.glob("env/lib/python*/site-packages")
    for path in (*Path(sysconfig.get_path("purelib")).iterdir(), *site.iterdir()):
        if path.parent == site or not path.name.startswith(("trackeval", "__editable__", "label_studio_pacer")):
            (libraries / path.name).symlink_to(path)
    (script,) = distribution("label-studio-pacer").entry_points.select(name="pacer")
    own = [file for file in distribution("trackeval").files if file.suffix == ".py"]
    pack(tmp_path / "trackeval-1.3.0-py3-none-any.whl", {str(file): file.read_binary() for file in own})
    (tmp_path / "tracks.py").write_text("raise SystemExit('not Pacer')")
    (tmp_path / "gt.txt").write_text("1,1,5,5,50,50\n2,1,9,5,50,50\n")
    settings = {"PACER_HOME": str(tmp_path / "home"), "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}

    def pacer(line):
        start = [tmp_path / "env/bin/python", "-I", "-c", f"import {script.module} as cli; cli.{script.attr}()"]
        done = subprocess.run([*start, *line.split()], cwd=tmp_path, env=only(settings), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    pacer("import mot gt.txt -o tasks.json --size 640x480 --fps 30")
    first, second = (pacer("evaluate gt.txt tasks.json --json") for _ in range(2))
    assert '"HOTA": 100.0' in first
    assert '"HOTA": 100.0' in second
    assert ("TrackEval" in first, "TrackEval" in second) == (True, False)
    assert [path.name for path in tmp_path.glob("home/tools/trackeval/*.dist-info")] == ["trackeval-1.3.0.dist-info"]


def test_label_studio_is_installed_once_and_again_after_a_failure(monkeypatch, tmp_path):
    """A shell script stands for Python, as the real installation takes minutes."""
    python, calls, said = tmp_path / "python", tmp_path / "calls", []
    python.write_text(
        f"""#!/bin/sh
        echo "$* $PIP_CONSTRAINT" >>{calls}
        if [ "$3" = venv ]; then mkdir -p "$4/bin" && cp "$0" "$4/bin"; else test -e {tmp_path}/online; fi"""
    )
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "env"))
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.setenv("PIP_CONSTRAINT", "pacers-own.txt")
    monkeypatch.delenv("PACER_LABEL_STUDIO", raising=False)
    settings = Settings(tmp_path / "home")

    with pytest.raises(PacerError, match=r"label-studio\.log.*PACER_LABEL_STUDIO"):
        local_studio.label_studio_program(settings, said.append)
    (tmp_path / "online").touch()
    programs = {local_studio.label_studio_program(settings, said.append) for _ in range(2)}
    assert programs == {settings.home / "tools/label-studio/bin/label-studio"}
    assert len(said) == 2
    _, _, _, install = calls.read_text().splitlines()
    assert install.endswith(f"--constraint {local_studio.PINS} label-studio ")
    assert settings.home.stat().st_mode & 0o077 == 0
