"""A black box that is slow to run keeps to its time limit. The clock is simulated: each run takes 0.1 s of it."""

import time
import timeit

import pytest
from onnx import helper

from encoders.model import Model
from tests.support.checks import checked
from tests.support.models import graph_model


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("range", {"at_most": 9}),
        ("stability", {"radius": 0.1, "tolerance": 9}),
        ("independence", {"input": "X_0", "tolerance": 9}),
    ],
)
def test_no_more_is_run_than_the_time_allows(kind, settings, monkeypatch):
    rows, run = [], Model.run
    monkeypatch.setattr(Model, "run", lambda self, given, *rest: rows.append(len(given)) or run(self, given, *rest))
    monkeypatch.setattr(time, "monotonic", lambda: sum(rows) / 10)
    monkeypatch.setattr(timeit, "repeat", lambda *_, **__: [0.2])
    model = graph_model([helper.make_node("Mod", ["x", "m"], ["y"], fmod=1)], {"x": ["rows", 2]}, constants={"m": 0.3})
    assert checked(kind, settings, {"path": model}, {"X": [0, 1]}, timeout=10).outcome == "inconclusive"
    assert 50 < sum(rows) < 200
