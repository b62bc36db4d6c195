"""Real processes die without warning."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from ml_backend.runtime.crashes import MOST_DEATHS, Crashes
from tests.command import eventually, has_ended
from tests.faults.programs import Program
from tests.faults.proxy import DROP, HALF
from tests.server.work import add_peoples_work, counts, peoples_work

pytestmark = pytest.mark.slow

DYING = """
import os, signal
from tracks import pictures

numbered = pictures._indexed_frames

def dying(path, *more):
    for index, frame in numbered(path, *more):
        if index > 10 and os.environ["FATAL"] and os.environ["FATAL"] in path.name:
            os.kill(os.getpid(), signal.SIGKILL)
        yield index, frame

pictures._indexed_frames = dying
"""
"""Run at Python's start: the process gets SIGKILL in the middle of each video with $FATAL in its name."""


@pytest.fixture
def program(own_home, studio, proxy, project, tmp_path):
    (tmp_path / "home/cache").mkdir(parents=True)
    (tmp_path / "home/cache/models").symlink_to(Path(own_home["PACER_HOME"], "cache/models"))
    (tmp_path / "sitecustomize.py").write_text(DYING)
    own = {"PACER_HOME": str(tmp_path / "home"), "LABEL_STUDIO_URL": proxy.url, "PYTHONPATH": str(tmp_path)}
    # With more cores the command would decode in workers, whose deaths it survives.
    return Program(own_home | studio.environment | own | {"PACER_CORES": "2", "FATAL": ""}, project)


@pytest.mark.parametrize("way", ["serve", "prelabel"])
def test_kills_in_mid_download_video_and_write_lose_and_double_nothing(
    studio, proxy, program, project, shared, clip, way
):
    studio.upload(project, shared / "data/mot/TUD-Campus/video.mp4", fps=25)
    add_peoples_work(studio, project, clip())
    before, cache = peoples_work(studio, project), program.settings.home / "cache"

    def kill_in_mid_download():
        eventually(lambda: any(path.stat().st_size for path in cache.glob("files-*/*.part")))
        program.kill()

    proxy.fail("GET /data/upload", HALF, then=kill_in_mid_download)
    proxy.fail("POST /api/predictions", DROP, then=program.kill)
    proxy.fail("POST /api/predictions", DROP, then=program.kill, stored=True)
    for fatal, stored in (("", 0), ("video", 0), ("", 0), ("", 1)):
        program.environment["FATAL"] = fatal
        with program.running(way):
            assert program.process.wait(240) == -9, program.output
        assert counts(studio, project)[0] == stored
    with program.running(way):
        assert program.settle()

    (prediction,) = studio.tasks(project)[0]["predictions"]
    assert sum(result["type"] == "videorectangle" for result in prediction["result"]) >= 5
    assert counts(studio, project) == [1, 0, 0] and peoples_work(studio, project) == before
    assert not [*cache.glob("files-*/*.part"), *cache.glob("crashes/*-*")]


def test_a_video_that_kills_the_process_is_given_up_and_blames_no_other(studio, program, project, clip):
    fatal = studio.upload(project, clip("fatal.mp4"), fps=30)
    studio.upload(project, clip(fps=10), fps=10)
    program.environment["FATAL"] = "fatal"
    for way, survives in [
        ("prelabel", False),
        ("serve", False),
        ("prelabel", False),
        ("serve", True),
        ("prelabel", True),
    ]:
        with program.running(way):
            assert program.settle() == survives, program.output
        assert not survives or re.search(f"ask {fatal}.*: Pacer died 3 times while reading this video", program.output)
    assert counts(studio, project) == [0, 1]


def test_a_command_that_is_told_to_stop_blames_no_video(studio, proxy, program, project, clip):
    studio.upload(project, clip(), fps=30)
    proxy.fail("GET /data/upload", DROP, then=lambda: program.process.terminate())
    with program.running("prelabel"):
        assert program.process.wait(240) == 128 + signal.SIGTERM, program.output
    assert not list(program.settings.home.glob("cache/crashes/*-*"))


def test_an_orderly_exit_in_mid_video_is_no_death(alone):
    script = f"""
import pathlib, threading, time
from ml_backend.runtime.settings import Settings
from ml_backend.runtime.crashes import Crashes

def work():
    with Crashes(Settings(pathlib.Path({str(alone.home)!r}))).watching("video"):
        begun.release()
        time.sleep(60)

begun = threading.Semaphore(0)
for _ in range({MOST_DEATHS}):
    threading.Thread(target=work, daemon=True).start()
    begun.acquire()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    with Crashes(alone).watching("video"):
        assert len(list(alone.home.glob("cache/crashes/*-*"))) == 1


STARTS = {
    "a server of the demo": """
from ml_backend.setup.processes import service
started = service("a server", ["sleep", "60"], os.environ, 0, pathlib.Path("log"))
child = started.__enter__().process
""",
    "learning for the server": """
from ml_backend.runtime.worker_process import WorkerProcess
child = WorkerProcess()
""",
}


@pytest.mark.parametrize("starting", STARTS.values(), ids=STARTS)
def test_a_killed_process_takes_its_children_along(tmp_path, starting):
    script = f"import os, pathlib, time\n{starting}\nprint(child.pid, flush=True)\ntime.sleep(60)"
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        assert not has_ended(child)
        parent.kill()
    assert eventually(lambda: has_ended(child), 30)
