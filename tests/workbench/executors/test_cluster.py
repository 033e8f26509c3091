"""On a real scheduler with worker processes, all on loopback."""

import socket
import subprocess
import sys

import numpy as np
import pytest
from distributed import Client, LocalCluster

import workbench
from specs.errors import InputError
from tests.support import work
from tests.support.models import dense_model, random_layers
from workbench.executors import cluster
from workbench.executors.base import Task, choose_executor


@pytest.fixture(scope="module")
def scheduler():
    with LocalCluster(n_workers=0, host="127.0.0.1", processes=True, dashboard_address="127.0.0.1:0") as running:
        yield running.scheduler_address


@pytest.fixture(scope="module")
def workers(scheduler, pytestconfig):
    command = [sys.executable, "-m", "dask", "worker", scheduler, "--host", "127.0.0.1", "--nthreads", "1"]
    command += ["--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    started = [subprocess.Popen(command, cwd=pytestconfig.rootpath, stderr=subprocess.DEVNULL) for _ in range(2)]
    try:
        with Client(scheduler) as client:
            client.wait_for_workers(2, timeout=300)
        yield started
    finally:
        for worker in started:
            worker.kill()
            worker.wait()


def test_files_and_parts_travel_to_the_workers(scheduler, workers, tmp_path):
    (tmp_path / "a").write_text("content")
    tasks = [Task("a", ["a"])]
    [(_, (content, root, parts))] = choose_executor(scheduler=scheduler)(work.read_and_spread, tasks, tmp_path)
    assert (content, [square for square, _ in parts]) == ("content", [n**2 for n in range(8)])
    assert root != str(tmp_path)
    assert {process for _, process in parts} <= {worker.pid for worker in workers}


def test_a_worker_with_other_code_is_refused(scheduler, workers, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "installation_hash", lambda: "other")
    with pytest.raises(InputError, match="other versions"):
        list(choose_executor(scheduler=scheduler)(work.square_or_die, [Task(2)], tmp_path))


def test_outcomes_equal_the_local_ones_when_a_worker_is_killed(scheduler, workers, tmp_path):
    rng = np.random.default_rng(0)
    model = {"path": dense_model(random_layers(rng, [2, 8, 1])), "inputs": ["a", "b"], "outputs": ["y"]}
    points = {"a": rng.random(8), "b": rng.random(8)}
    checks = [{"property": {"then": f"y <= {limit}"}} for limit in (-50, 50, 9)]
    checks += [{"robustness": {"data": points, "radius": 0.001, "tolerance": 1, "search_up_to": 0}}]
    plan = {"models": {"m": model}, "domain": {"a": [0, 1], "b": [0, 1]}}
    plan["requirements"] = [{"id": number, "text": "It works.", **check} for number, check in enumerate(checks)]
    local = workbench.run(plan, tmp_path / "local", jobs=1, cache=False)
    with Client(scheduler) as client:
        client.run(work.divide_every_proof)
    remote = workbench.run(plan, tmp_path / "remote", scheduler=scheduler, progress=lambda *_: workers[0].kill())
    assert workers[0].wait() < 0
    assert {record.outcome for record in local} == {"holds", "violated"}
    assert [(record.outcome, record.basis, record.hashes) for record in remote] == [
        (record.outcome, record.basis, record.hashes) for record in local
    ]
    assert any(record.basis == "certified" and "parts" in record.method for record in remote)
    assert "error" not in {record.outcome for record in workbench.recheck(tmp_path / "remote", jobs=1)}


def test_a_scheduler_that_does_not_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot reach"):
            list(choose_executor(scheduler=f"127.0.0.1:{silent.getsockname()[1]}")(work.square_or_die, [], tmp_path))
