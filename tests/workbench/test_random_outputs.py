"""An output that is sampled, and that the spec does not read, does not get in the way of a counterexample."""

import numpy as np
import pytest
from onnx import helper

import workbench
from tests.support.models import graph_model

VNNLIB = "(declare-const X_0 Real) (declare-const Y_0 Real) (declare-const Y_1 Real)"
VNNLIB += "(assert (>= X_0 -1)) (assert (<= X_0 1)) (assert (>= Y_0 0.5))"


@pytest.fixture(autouse=True)
def policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes = [helper.make_node("Relu", ["x"], ["mean"]), helper.make_node("RandomNormalLike", ["x"], ["noise"])]
    (tmp_path / "m.onnx").write_bytes(graph_model(nodes, {"x": [1, 1]}, ["mean", "noise"]).SerializeToString())


def test_verify_saves_the_counterexample(tmp_path):
    (tmp_path / "spec.yaml").write_text("domain: {X: [-1, 1]}\nthen: mean < 0.5")
    assert workbench.verify("m.onnx", "spec.yaml", counterexample="found.npz").outcome == "violated"
    assert np.load("found.npz")["x"].item() >= 0.5


def test_the_counterexample_of_a_vnnlib_spec_is_rechecked(tmp_path):
    (tmp_path / "spec.vnnlib").write_text(VNNLIB)
    plan = {"models": {"m": "m.onnx"}, "requirements": [{"id": "a", "text": "b", "vnnlib": {"spec": "spec.vnnlib"}}]}
    assert [record.outcome for record in workbench.run(plan, "out", jobs=1)] == ["violated"]
    (again,) = (record for record in workbench.recheck("out", jobs=1) if record.id == "a")
    assert again.outcome == "holds" and "ounterexamples replayed: 1" in again.reason, again.reason
