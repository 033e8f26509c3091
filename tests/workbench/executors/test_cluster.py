"""On a real scheduler with worker processes, all on loopback, and with TLS set up as the manual says."""

import json
import os
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import dask
import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from distributed import Client

import workbench
from encoders.model import load_model
from specs.errors import InputError
from tests.support import work
from tests.support.models import dense_model, random_layers
from workbench.executors import cluster
from workbench.executors.base import Task
from workbench.executors.choice import choose_executor

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    key, name, now = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=dask"), datetime.now(UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
    certificate = certificate.add_extension(x509.BasicConstraints(True, None), True).sign(key, None)
    pem, folder = serialization.Encoding.PEM, tmp_path_factory.mktemp("tls")
    (folder / "pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    variables = {"REQUIRE_ENCRYPTION": "True", "TLS__CA_FILE": folder / "pem"}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        variables |= {f"TLS__{role}__CERT": folder / "pem", f"TLS__{role}__KEY": folder / "key"}
    return {f"DASK_DISTRIBUTED__COMM__{name}": str(value) for name, value in variables.items()}


@pytest.fixture(scope="module")
def start(tls, pytestconfig):
    started = []

    def start(*words):
        command, folder = [sys.executable, "-m", "dask", *map(str, words), *LOOPBACK], pytestconfig.rootpath
        started.append(subprocess.Popen(command, cwd=folder, env=os.environ | tls, stderr=subprocess.DEVNULL))
        return started[-1]

    with dask.config.set(dask.config.merge(dask.config.config, dask.config.collect_env(tls))):
        yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def scheduler(start, tmp_path_factory):
    file = tmp_path_factory.mktemp("scheduler") / "address.json"
    process = start("scheduler", "--protocol", "tls", "--port", 0, "--scheduler-file", file)
    while process.poll() is None and not (file.exists() and file.read_text().strip().endswith("}")):
        time.sleep(0.05)
    return json.loads(file.read_text())["address"]


@pytest.fixture(scope="module")
def _ever_started():
    return []


@pytest.fixture
def workers(start, scheduler, _ever_started):
    """Two that are alive."""
    alive = [worker for worker in _ever_started if worker.poll() is None]
    new = [start("worker", scheduler, "--nthreads", 1, "--no-nanny") for _ in range(2 - len(alive))]
    _ever_started += new
    with Client(scheduler) as client:
        client.wait_for_workers(2, timeout=300)
    return alive + new


def plan(*checks, inputs="ab", widths=(8,)):
    layers = random_layers(np.random.default_rng(0), [len(inputs), *widths, 1])
    return {
        "models": {"m": {"path": dense_model(layers), "inputs": list(inputs), "outputs": ["y"]}},
        "domain": {name: [0, 1] for name in inputs},
        "requirements": [{"id": number, "text": "It works.", **check} for number, check in enumerate(checks)],
    }


def hard_plan():
    """A bound so near the highest value that its proof needs thousands of boxes."""
    content = plan(inputs="abcde", widths=(32, 32, 32))
    points = np.clip(np.random.default_rng(0).uniform(-0.5, 1.5, (100_000, 5)), 0, 1)
    values = load_model(content["models"]["m"]["path"]).run(points)
    limit = values.max() + 0.02 * np.ptp(values)
    return content | {"requirements": [{"id": 1, "text": "It works.", "property": {"then": f"y <= {limit}"}}]}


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
    points = dict(zip("ab", np.random.default_rng(0).random((2, 8)), strict=True))
    plant = {"model": "m", "next": {"a": "0.5 * a + 0.01 * y", "b": "b"}, "steps": 5}
    content = plan(
        *({"property": {"then": f"y <= {limit}"}} for limit in (-50, 50, 9)),
        {"robustness": {"data": points, "radius": 0.001, "tolerance": 1, "search_up_to": 0}},
        {"simulation": {"plant": plant, "scenarios": {"a": [0, 1], "b": [0, 1]}, "formula": "always (a < 9)"}},
    )
    local = workbench.run(content, tmp_path / "local", jobs=1, cache=False)
    remote = workbench.run(content, tmp_path / "remote", scheduler=scheduler, progress=lambda *_: workers[0].kill())
    assert workers[0].wait() < 0
    assert {record.outcome for record in local} == {"holds", "violated"}
    assert [(record.outcome, record.basis, record.hashes) for record in remote] == [
        (record.outcome, record.basis, record.hashes) for record in local
    ]
    assert [record.values for record in remote[3:]] == [record.values for record in local[3:]]
    assert "error" not in {record.outcome for record in workbench.recheck(tmp_path / "remote", jobs=1)}


def test_a_hard_proof_is_spread_and_its_certificate_checks(scheduler, workers, tmp_path):
    with Client(scheduler) as client:
        client.run(work.lend_at_once)
    [record] = workbench.run(hard_plan(), tmp_path, scheduler=scheduler)
    assert (record.outcome, record.basis, record.method) == ("holds", "certified", "input splitting, on 2 workers")
    assert workbench.recheck(tmp_path, jobs=1)[-1].outcome == "holds"


def test_a_proof_outlives_the_worker_that_it_lent_to(scheduler, workers, tmp_path):
    with Client(scheduler) as client:
        client.run(work.lend_at_once)
        client.run(work.die_when_borrowing)
    [record] = workbench.run(hard_plan(), tmp_path, scheduler=scheduler)
    assert (record.outcome, record.basis) == ("holds", "certified")
    assert [worker.poll() is None for worker in workers].count(True) == 1


def test_a_client_without_the_key_is_refused(scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with (
        dask.config.set({"distributed.comm.tls.client": {"cert": None, "key": None}}),
        pytest.raises(InputError, match="cannot reach"),
    ):
        list(choose_executor(scheduler=scheduler)(work.square_or_die, [], tmp_path))


def test_a_scheduler_that_does_not_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot reach"):
            list(
                choose_executor(scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")(
                    work.square_or_die, [], tmp_path
                )
            )
