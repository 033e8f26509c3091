import os
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import work
from workbench.executors import local
from workbench.executors.base import Task, WorkerLost
from workbench.executors.choice import choose_executor


def test_a_crash_loses_one_task_and_no_other(tmp_path):
    results = dict(choose_executor(2)(work.square_or_die, [Task(n) for n in (2, -1, 3, 4)], tmp_path))
    assert isinstance(results.pop(1), WorkerLost)
    assert results == {0: 4, 2: 9, 3: 16}


@pytest.mark.parametrize(("start_seconds", "processes"), [(0, 3), (600, 1)])
def test_parts_are_spread_only_where_that_pays(tmp_path, monkeypatch, start_seconds, processes):
    monkeypatch.setattr(local, "WORKER_START_SECONDS", start_seconds)
    (tmp_path / "a").write_text("content")
    [(_, (_, _, parts))] = choose_executor(2)(work.read_and_spread, [Task("a")], tmp_path)
    assert [square for square, _ in parts] == [n**2 for n in range(8)]
    assert len({os.getpid(), *(process for _, process in parts)}) == processes


def test_workers_end_when_their_run_is_killed(tmp_path, pytestconfig):
    script = f"""
from pathlib import Path
from tests.support.work import announce_and_wait
from workbench.executors.base import Task
from workbench.executors.choice import choose_executor
list(choose_executor(2)(announce_and_wait, [Task({str(tmp_path)!r} + name) for name in ("/a", "/b")], Path()))
"""
    run = subprocess.Popen([sys.executable, "-c", script], cwd=pytestconfig.rootpath, stderr=subprocess.DEVNULL)
    while run.poll() is None and not all((tmp_path / name).exists() for name in "ab"):
        time.sleep(0.05)
    workers = [psutil.Process(int((tmp_path / name).read_text())) for name in "ab"]
    run.kill()
    run.wait()

    def is_alive(worker):
        try:
            return worker.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    for _ in range(600):
        if not any(map(is_alive, workers)):
            return
        time.sleep(0.05)
    pytest.fail("a worker outlived its run")
