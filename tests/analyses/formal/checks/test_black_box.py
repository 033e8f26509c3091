"""Models that can be falsified but not proved. onnxruntime, called directly, judges the counterexamples."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import workbench
from specs.errors import EvidenceError
from tests.analyses.formal.checks.test_recheck import answered, edit_answer
from tests.support.checks import checked, rechecked
from tests.support.models import graph_model
from tests.support.trees import LARGEST_LEAF
from tests.support.vnnlib import spec_text

BACK = helper.make_node("DequantizeLinear", ["q", "scale"], ["y"])
UNSUPPORTED = helper.make_node("Mod", ["x", "far"], ["same"], fmod=1)
HUNDREDTHS = graph_model(
    [UNSUPPORTED, helper.make_node("QuantizeLinear", ["same", "scale"], ["q"]), BACK],
    {"x": ["batch", 1]},
    constants={"scale": 0.01, "far": 1e6},
)
QUANTISED, DOMAIN = {"path": HUNDREDTHS, "inputs": "x", "outputs": "y"}, {"x": [0, 2]}


def forest_scores(point):
    session = onnxruntime.InferenceSession(LARGEST_LEAF)
    return list(session.run(None, {session.get_inputs()[0].name: np.float32([point])})[0][0])


def test_a_forests_counterexample_enters_the_evidence(tmp_path):
    (plan := tmp_path / "plan.yaml").write_text(
        "models: {m: forest.onnx}\ndomain: {X: [-3, 3]}\nrequirements:\n"
        "- {id: low, text: t, range: {output: Y_0, at_most: 0.5}}\n- {id: share, text: t, range: {within: [-2, 2]}}\n"
    )
    (tmp_path / "forest.onnx").write_bytes(LARGEST_LEAF)
    low, share = workbench.run(plan, tmp_path / "evidence", jobs=1)
    assert (low.outcome, low.basis, share.outcome) == ("violated", "counterexample", "inconclusive")
    assert forest_scores(low.counterexample.inputs)[0] > 0.5
    assert "nothing can be proved" in share.reason
    again = {record.id: record for record in workbench.recheck(tmp_path / "evidence", jobs=1)}
    assert "Counterexamples replayed: 1" in again["low"].reason
    assert all(record.outcome != "error" for record in again.values())


def test_a_yaml_spec_is_falsified(tmp_path):
    (spec := tmp_path / "spec.yaml").write_text("domain: {X: [-3, 3]}\nthen: Y_0 <= 0.5\n")
    assert forest_scores(workbench.verify(LARGEST_LEAF, spec).counterexample.inputs)[0] > 0.5


@pytest.mark.parametrize("then", ["y < 1.229 or y > 1.231", "abs(y - x) < 0.0049", "y * y + sin(x) < 4.9"])
def test_a_narrow_or_non_linear_violation_is_found(then):
    record = checked("property", {"then": then}, QUANTISED, DOMAIN)
    (x,), (y,) = record.counterexample.inputs, record.counterexample.outputs
    assert y == pytest.approx(round(x, 2))
    assert not eval(then, {"x": x, "y": y, "sin": np.sin})  # noqa: S307


def test_scaling_applies():
    model = {
        "path": HUNDREDTHS,
        "inputs": [{"name": "x", "mean": 1000, "std": 10}],
        "outputs": [{"name": "y", "std": 5}],
    }
    record = checked("property", {"given": "x < 1015", "then": "y < 7.49"}, model, {"x": [1000, 1020]})
    assert 1014.9 < record.counterexample.inputs[0] < 1015


@pytest.mark.parametrize("settings", [{"then": "y < 3"}, {"then": "x < 3"}, {"then": "y == y"}])
def test_nothing_holds(settings):
    record = checked("property", settings, QUANTISED, DOMAIN)
    assert record.outcome == "inconclusive"
    assert "nothing can be proved about this quantised model" in record.reason


def test_a_stored_proof_is_rejected():
    stored = answered("property", {"then": "y < 3"}, QUANTISED, DOMAIN)
    edit_answer(stored[-1], "property", status="holds")
    with pytest.raises(EvidenceError, match="stored as proved"):
        rechecked(*stored)


@pytest.mark.parametrize(("violation", "outcome"), [("(>= Y_0 1.5)", "violated"), ("(>= Y_0 3)", "inconclusive")])
def test_the_vnnlib_kind(tmp_path, violation, outcome):
    (spec := tmp_path / "spec.vnnlib").write_text(spec_text([(0, 2)], 1, violation))
    assert checked("vnnlib", {"spec": spec}, QUANTISED).outcome == outcome


@pytest.mark.parametrize("perturbation", ["independent", "brightness"])
def test_robustness_breaks_points_and_proves_none(perturbation):
    settings = {"data": {"x": [0.5, 0.95]}, "threshold": 1, "perturbation": perturbation}
    record = checked("robustness", settings | {"radius": 0.1}, QUANTISED, DOMAIN)
    assert (record.outcome, record.values["broken"], record.values["undecided"]) == ("violated", 1, 1)
    assert 0.995 <= record.counterexample.inputs[0] <= 1.0501
    record = checked("robustness", settings | {"radius": 0.01, "at_least": 0}, QUANTISED, DOMAIN)
    assert (record.outcome, record.values["certified"]) == ("inconclusive", 0)


@pytest.mark.parametrize(("limit", "outcome"), [(0.005, "holds"), (0.015, "violated")])
def test_an_integer_input_is_neither_truncated_nor_wrapped_around(limit, outcome):
    model = graph_model([BACK], {"q": ["batch", 1]}, constants={"scale": 0.01})
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.UINT8
    assert checked("range", {"at_least": limit}, {"path": model}, {"X": [0.3, 300]}).outcome == outcome
    over_reals = workbench.verify(model, spec_text([(0.3, 300)], 1, f"(<= Y_0 {limit})"))
    assert (over_reals.outcome == "violated") is (outcome == "violated")


@pytest.mark.parametrize(
    ("settings", "outcome"),
    [({"threshold": 1}, "violated"), ({"threshold": 3}, "inconclusive"), ({"tolerance": 1}, "violated")],
)
def test_independence_is_falsified(settings, outcome):
    assert checked("independence", {"input": "x", **settings}, QUANTISED, DOMAIN).outcome == outcome


DETERMINANT = [helper.make_node("Reshape", ["x", "square"], ["m"]), helper.make_node("Det", ["m"], ["y"], "odd_one")]
ODD = {"path": graph_model(DETERMINANT, {"x": [1, 4]}, constants={"square": [1, 2, 2]}), "inputs": list("abcd")}
TWICE = ODD | {"outputs": [{"name": "Y_0", "std": 2}]}
POINT = dict(zip("abcd", (0.9, 0.1, 0.1, 0.9), strict=True))
ROW = {"data": {name: [value] for name, value in POINT.items()}, "threshold": 0.7, "noise": "independent"}


@pytest.mark.parametrize(
    ("kind", "false", "true"),
    [
        ("range", {"at_most": 0.9}, {"at_most": 1.1}),
        ("monotonic", {"increasing_in": "b"}, {"increasing_in": "a"}),
        ("stability", {"radius": 0.1, "tolerance": 0.2}, {"radius": 0.1, "tolerance": 0.5}),
        ("equivalence", {"reference": "twice", "tolerance": 0.5}, {"reference": "twice", "tolerance": 1.1}),
        ("counterfactual", *({"point": POINT, "threshold": 0.7, "at_least": size} for size in (0.1, 0.01))),
        ("noise_tolerance", ROW | {"at_least": 0.1}, ROW | {"at_least": 0.01}),
    ],
)
def test_every_kind_attacks_whatever_onnxruntime_runs(kind, false, true):
    models, domain = {"m": ODD, "twice": TWICE}, {name: [0, 1] for name in "abcd"}
    assert checked(kind, {"model": "m", **false}, models, domain).outcome == "violated"
    record = checked(kind, {"model": "m", **true}, models, domain, budget=20)
    assert record.outcome == "inconclusive"
    assert "odd_one" in record.reason
