import math
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import LocalCluster

import workbench
from analyses.context import Context
from analyses.simulation import spread
from analyses.simulation.check import KIND, Settings
from analyses.simulation.trials import Trial
from specs.plan.models import ModelDeclaration
from tests.support.models import dense_model, random_layers

SOURCE = """
import numpy as np

def simulate(scenario):
    return {"x": [scenario["x"], scenario["x"] * float(open("gain.txt").read()) + np.random.normal()]}
"""
PLANT = {"model": "m", "next": {"x": "x + u / 9 + wind"}, "disturbances": {"wind": [-1, 1]}, "steps": 5}


@pytest.mark.parametrize("simulator", [{"plant": PLANT}, {"python": {"file": "sim.py"}, "files": "gain.txt"}])
def test_a_campaign_that_is_spread_gives_the_same_record(simulator, tmp_path, monkeypatch):
    (tmp_path / "sim.py").write_text(SOURCE)
    (tmp_path / "gain.txt").write_text("1.5")
    controller = dense_model(random_layers(np.random.default_rng(0), [1, 16, 1]))
    models = {"m": ModelDeclaration.model_validate({"path": controller, "inputs": "x", "outputs": "u"})}
    given = {"formula": "always(x > 1 -> x < 2)", "scenarios": {"x": [0, 1]}, "search": 0, "explore": 8}
    settings, sizes = Settings.model_validate(given | simulator | {"estimate": 900}), []

    def far_away(function, chunks):
        sizes.append(list(map(len, chunks)))
        for name in ("sim.py", "gain.txt"):
            (tmp_path / name).unlink(missing_ok=True)
        return [pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(function))(chunk))) for chunk in chunks]

    alone = Context(models, folder=tmp_path, allow_code=True, threads=1)
    record = KIND.answer(settings, alone)
    monkeypatch.setattr(spread, "CHUNK_SECONDS", 1e-9)
    monkeypatch.setattr(spread, "CHUNKS_A_WORKER", 1)
    shared = Context(models, folder=tmp_path, allow_code=True, threads=1, map=far_away)
    shared.cluster = SimpleNamespace(idle_workers=lambda: ["another"])
    assert KIND.answer(settings, shared).to_json() == record.to_json()
    assert (record.outcome, shared.attachments) == ("violated", alone.attachments)
    assert [(len(each), sum(each)) for each in sizes] == [(2, 900)]


@pytest.mark.parametrize(("seconds", "chunks"), [(1e-3, []), (0.01, [200] * 5), (9, [50] * 20)])
def test_chunks_are_long_enough_to_repay_their_journey(seconds, chunks):
    sent = []

    def bench(scenarios, _):
        return [Trial(seconds=seconds) for _ in scenarios]

    def recording(function, items):
        sent.extend(map(len, items))
        return map(function, items)

    shared = spread.Spread(bench, bench, recording, lambda: 5)
    for count in (8, 1000):
        assert len(shared([{}] * count, math.inf)) == count
    assert sent == chunks


def test_what_a_chunk_had_no_time_for_is_tried_later():
    def bench(scenarios, _):
        return [Trial(low=each["a"], seconds=9) if at < 3 else None for at, each in enumerate(scenarios)]

    shared, scenarios = spread.Spread(bench, bench, map, lambda: 2), [{"a": a} for a in range(100)]
    for _ in range(2):
        assert [trial.low for trial in shared(scenarios, math.inf)] == list(range(100))


def test_a_simulator_runs_on_workers_that_a_nanny_watches(tmp_path):
    (tmp_path / "sim.py").write_text(SOURCE)
    (tmp_path / "gain.txt").write_text("1.5")
    (tmp_path / "plan.yaml").write_text(
        "requirements: [{id: R, text: It stays low., simulation: {formula: always(x < 2), scenarios: {x: [0, 1]},"
        " python: {file: sim.py}, files: gain.txt, search: 0, explore: 8, estimate: 100}}]"
    )

    def spread_everything():
        from analyses.simulation import spread

        spread.CHUNK_SECONDS, spread.CHUNKS_A_WORKER = 1e-9, 2

    options = {"allow_code": True, "cache": False}
    [local] = workbench.run(tmp_path / "plan.yaml", tmp_path / "local", jobs=1, **options)
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        with cluster.get_client() as client:
            client.run(spread_everything)
        [remote] = workbench.run(
            tmp_path / "plan.yaml", tmp_path / "far", scheduler=cluster.scheduler_address, **options
        )
    assert local.outcome == "violated" and remote.to_json() == local.to_json()
