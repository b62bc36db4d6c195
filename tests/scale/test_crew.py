"""`pacer prelabel` with real weights, in worker processes and on a real Ray cluster of two nodes."""

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

import psutil
import pytest
from filelock import FileLock

from label_configs.roles import read_roles, shipped_config
from ml_backend.models.store import Kind, ModelStore, ProjectKey, Trial
from ml_backend.models.weights import Weights
from ml_backend.prelabel import pool as crew
from ml_backend.prelabel.delivery import NOTICE
from ml_backend.runtime.settings import Settings
from ml_backend.setup.processes import free_port
from ml_backend.wiring import make_prelabeller, prelabel_project
from tests.clips import write_video
from tests.command import eventually, pacer
from tests.scale.nodes import RAY, Node
from tracks.pictures import decode
from tracks.video import probe


@pytest.fixture(scope="module")
def clips(shared, own_home, tmp_path_factory):
    """Short videos of people, each with the result that one process gives it."""
    source, folder = shared / "data/mot/TUD-Campus/video.mp4", tmp_path_factory.mktemp("clips")
    pictures = [frame.picture((640, 480)) for frame in islice(decode(source, probe(source)), 60)]
    paths = [write_video(folder / f"walk{n}.mp4", pictures[15 * n : 15 * n + 30], fps=25) for n in range(3)]
    prelabeller, roles = make_prelabeller(Settings.from_environment(own_home)), read_roles(shipped_config("video"))
    results = {path: prelabeller.predict(path, roles, 25)["result"] for path in paths}
    assert all(results.values())
    return results


@pytest.fixture(scope="module")
def cluster(own_home, clips):
    """The address, the head, and a function that adds a node."""
    port, models = free_port(), Path(own_home["PACER_HOME"], "cache/models")
    with ExitStack() as stack:

        def add(**options):
            node = Node(Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))), port, models, **options)
            stack.callback(node.kill)
            return node

        yield f"127.0.0.1:{port}", add(head=True, LOCAL_FILES_DOCUMENT_ROOT=str(next(iter(clips)).parent)), add


@pytest.fixture
def environment(studio, own_home):
    return own_home | studio.environment | RAY


@pytest.fixture
def deadly(clips, tmp_path):
    """A video that takes a worker long enough to be killed on it."""
    first = next(iter(clips))
    pictures = [frame.picture((160, 120)) for frame in decode(first, probe(first))]
    return write_video(tmp_path / "deadly.mp4", pictures * 40, fps=1)


def kill_its_workers(parent, running):
    """Until the command ends, kill each process below `parent` that decodes the deadly video. Returns how many."""
    killed = set()

    def look():
        for process in parent.children(recursive=True):
            with suppress(psutil.Error):
                is_studio = "--enable-legacy-api-token" in process.cmdline()  # It reads the video too, to serve it.
                if not is_studio and any("deadly" in file.path and file.position for file in process.open_files()):
                    process.kill()
                    killed.add(process.pid)
        return running.done()

    eventually(look)
    return len(killed)


def results(studio, project):
    return [[each["result"] for each in task["predictions"]] for task in studio.tasks(project)]


def test_worker_processes_give_the_same_tracks_and_bad_videos_fail_alone(
    studio, project, environment, clips, deadly, tmp_path, monkeypatch
):
    monkeypatch.setattr(crew, "seats", lambda *_: [crew.Seat(1)] * 2)
    (tmp_path / "broken.mp4").write_text("no video")
    killer, broken, *_ = [studio.upload(project, path, fps=25) for path in (deadly, tmp_path / "broken.mp4", *clips)]
    before = psutil.Process().children()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(prelabel_project, Settings.from_environment(environment), project, lambda *_: None)
        assert kill_its_workers(psutil.Process(), running) == 3
    failures = running.result().failures
    assert "3 workers died on" in failures[killer] and "cannot be read as a video" in failures[broken]
    assert studio.tasks(project)[1]["data"][NOTICE] == failures[broken]
    assert results(studio, project) == [[], [], *([result] for result in clips.values())]
    assert psutil.Process().children() == before


def test_a_cluster_gives_the_same_tracks_and_a_killed_node_loses_and_doubles_nothing(
    studio, project, environment, clips, cluster
):
    address, head, add = cluster
    doomed = add()
    for path in clips:
        studio.upload(project, path)
    shelf = ModelStore(
        Settings.from_environment(environment), ProjectKey.of(studio.api("GET", f"/api/projects/{project}"))
    )
    shelf.offer(Kind.DETECTOR, Path(environment["PACER_DETECTOR"]).read_bytes(), Trial("mAP", "", 0, 1, True), "")
    with ThreadPoolExecutor(1) as pool:
        # Workers wait for these while they load their models, so each stays on its first video until the kill.
        with ExitStack() as stack:
            for lock in (lock for node in (head, doomed) for lock in node.home.glob("cache/models/*.lock")):
                stack.enter_context(FileLock(lock))
            running = pool.submit(pacer, environment, "prelabel", project, "--ray", address)
            eventually(lambda: (head.received("*.mp4") and doomed.received("*.mp4")) or running.done())
            doomed.kill()
        assert "Tasks pre-labelled: 3" in running.result()

    assert results(studio, project) == [[result] for result in clips.values()]
    assert doomed.received("*.mp4") < head.received("*.mp4") and not doomed.received("*.analysis")
    assert len(head.received("*.pt")) == len(head.received("*.analysis")) == 3
    assert "No task needs pre-labels" in pacer(environment, "prelabel", project)
    files = (path for node in (head, doomed) for path in node.home.parent.rglob("*") if path.is_file())
    assert not any(studio.token.encode() in path.read_bytes() for path in files)


def test_a_video_that_kills_its_actor_is_given_up_and_nodes_use_shared_videos_and_published_weights(
    studio, project, environment, clips, deadly, cluster
):
    address, head, _ = cluster
    clip, result = next(iter(clips.items()))
    studio.upload(project, deadly)
    (clip.parent / "shared.mp4").write_bytes(clip.read_bytes())
    studio.api("POST", f"/api/projects/{project}/import", json=[{"video": "/data/local-files/?d=shared.mp4"}])
    sharing = environment | {"LOCAL_FILES_DOCUMENT_ROOT": str(clip.parent), "PACER_EMBEDDER": "osnet_x0_25"}
    own = Weights(environment["PACER_EMBEDDER"], Path(environment["PACER_HOME"], "models"))
    own.folder.mkdir(exist_ok=True)
    shutil.copy(own.file(), own.folder / "osnet_x0_25.pt")
    for home in (own.folder.parent, head.home):  # This saves converting it under its published name.
        for made in list(home.glob(f"cache/models/{own.digest}-*/")):
            name = made.name.replace(own.digest, Weights("osnet_x0_25", own.folder).digest)
            if not made.with_name(name).exists():
                shutil.copytree(made, made.with_name(name))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(pacer, sharing, "prelabel", project, "--ray", address, status=1)
        assert kill_its_workers(head.process, running) == 3
    assert "3 workers died on" in running.result() and "1 of 2 tasks failed" in running.result()
    assert results(studio, project) == [[], [result]] and not head.received("*shared.mp4")
    assert (head.home / "models/osnet_x0_25.pt").read_bytes() == own.file().read_bytes()


def test_another_version_on_a_node_is_named(studio, project, environment, clips, cluster, tmp_path):
    (about := tmp_path / "label_studio_pacer-0.0.7.dist-info").mkdir()
    (about / "METADATA").write_text("Name: label-studio-pacer\nVersion: 0.0.7\n")
    studio.upload(project, next(iter(clips)))
    older = environment | {"PYTHONPATH": str(tmp_path), "PYTHONSAFEPATH": "1"}
    output = pacer(older, "prelabel", project, "--ray", cluster[0], status=1)
    assert "(127.0.0.1) has Pacer " in output and "this machine has 0.0.7+" in output
    assert results(studio, project) == [[]]
