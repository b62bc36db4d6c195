"""The executor, the project loop, worker processes and atomic writes, with work whose pace a test controls."""

import threading
from contextlib import closing
from functools import partial
from operator import methodcaller

import pytest

from ml_backend.runtime import executor as executors
from ml_backend.runtime.executor import Executor, Job, Mode, NotReadyError, Priority
from ml_backend.runtime.files import atomic_path, write_atomically
from ml_backend.runtime.loop import ProjectLoop, Routine
from ml_backend.runtime.settings import Settings
from ml_backend.runtime.worker_process import WorkerLost, WorkerProcess
from tests.command import eventually


@pytest.fixture
def executor(tmp_path, monkeypatch):
    monkeypatch.setattr(executors, "AT_ONCE", 1)
    yield (executor := Executor(Settings(tmp_path)))
    executor.stop()


@pytest.fixture
def loop(executor):
    (loop := ProjectLoop(executor, lambda: [1, 2])).thread.start()
    yield loop
    loop.stop()


class Endless:
    """A job that passes checkpoints until `end` is set."""

    def __init__(self, executor, mode, priority):
        self.starts, self.steps, self.end = 0, 0, threading.Event()
        self.job = executor.submit(Job(key=self, work=partial(self.work, executor), mode=mode, base_priority=priority))

    def work(self, executor, job):
        self.starts += 1
        while not self.end.wait(0.002):
            executor.checkpoint(job)
            self.steps += 1

    def advances(self):
        steps = self.steps
        return eventually(lambda: self.steps > steps + 10)


def test_a_higher_priority_pauses_a_shared_job_which_then_goes_on(executor):
    (background := Endless(executor, Mode.SHARED, Priority.BACKGROUND)).advances()
    (opened := Endless(executor, Mode.SHARED, Priority.OPENED)).advances()
    steps = background.steps
    assert opened.advances() and background.steps <= steps + 1
    opened.end.set()
    assert background.advances() and background.starts == 1


def test_an_exclusive_job_yields_and_starts_anew(executor):
    (prefetch := Endless(executor, Mode.EXCLUSIVE, Priority.BACKGROUND)).advances()
    prelabel = Endless(executor, Mode.SHARED, Priority.BACKGROUND)
    assert eventually(lambda: not prefetch.job.started)
    prelabel.end.set()
    assert prefetch.advances() and prefetch.starts == 2


def test_shared_jobs_advance_beside_an_exclusive_one_that_never_rests(executor, monkeypatch):
    monkeypatch.setattr(executors, "_ROUND_SECONDS", 0.5)
    monkeypatch.setattr(executors, "_SHARED_SECONDS", 0.3)
    Endless(executor, Mode.EXCLUSIVE, Priority.AWAITED).advances()
    assert Endless(executor, Mode.SHARED, Priority.BACKGROUND).advances()


def test_during_a_press_only_what_it_waits_for_goes_on(executor):
    with executor.pressing():
        prelabel = Endless(executor, Mode.SHARED, Priority.AWAITED)
        update = Endless(executor, Mode.UNPAUSED, Priority.OPENED)
        assert Endless(executor, Mode.EXCLUSIVE, Priority.AWAITED).advances()
        assert (prelabel.steps, update.starts) == (0, 0)
    assert prelabel.advances()
    prelabel.end.set()
    assert update.advances()


def test_a_result_outlasts_its_press_and_a_fault_is_told_once(executor):
    end, runs = threading.Event(), []

    def work(progress):
        runs.append(progress(0.5) or end.wait())
        return 1 / (len(runs) - 1)

    with pytest.raises(NotReadyError):
        executor.result("key", work, 0)
    end.set()
    with pytest.raises(ZeroDivisionError):
        executor.result("key", work, 60)
    assert [executor.result("key", work, 60) for _ in range(2)] == [1, 1]


def test_jobs_reuse_threads(executor):
    threads = {executor.result(key, lambda _: threading.current_thread(), 60) for key in range(50)}
    assert len(threads) == 1


def test_guarded_work_is_marked_for_the_crash_guard(executor, loop, tmp_path):
    def marks(_):
        return len(list(tmp_path.glob("cache/crashes/*-*")))

    assert (executor.result(1, marks, 60, guard=("held", 1)), executor.result(2, marks, 60)) == (1, 0)
    seen = []
    loop.request(Routine("identities", lambda project: seen.append(marks(project)), guarded=True), 1)
    assert eventually(lambda: seen) == [1]


def test_a_visit_that_raises_is_logged_and_holds_up_no_other_project(loop, caplog):
    visited = []
    loop.sweep(Routine("sums", lambda project: visited.append(1 / (project - 1))), 60)
    assert eventually(lambda: visited) == [1]
    assert "sums of project 1 met a fault in Pacer" in caplog.text


def test_only_an_urgent_request_cuts_a_rest_short(loop):
    visited = []
    routine = Routine("resting", visited.append, rest=1e9)
    loop.request(routine, 1)
    eventually(lambda: routine.rested)
    loop.request(routine, 2)
    loop.request(routine, 3, urgent=True)
    assert eventually(lambda: visited[1:]) == [3]


def test_a_worker_process_tells_its_progress_its_result_and_its_death():
    shares = []
    with closing(WorkerProcess()) as worker:
        assert worker.call(callable, shares.append) is True
        worker.call(methodcaller("__call__", 0.25), shares.append)
        assert 0.25 in shares
        with pytest.raises(WorkerLost, match="status 1"):
            worker.call(int, shares.append)


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    write_atomically(path := tmp_path / "new/file", b"old")
    with pytest.raises(KeyError), atomic_path(path) as scratch:
        scratch.write_bytes(b"half")
        raise KeyError
    assert (path.read_bytes(), list(path.parent.iterdir())) == (b"old", [path])
