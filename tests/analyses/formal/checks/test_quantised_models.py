"""Proofs about quantised models agree with running every input, and a target is held to their envelope."""

import json
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

import workbench
from encoders.operators.quantised import ASSUMPTION
from reports.content.surroundings import Surroundings
from specs.errors import InputError
from tests.support.checks import checked
from tests.support.models import dense_model
from tests.support.quantised import compressed, perceptron, runs
from tests.support.vnnlib import spec_text

SQUARE = {"X": [-1, 1]}
PARENT = perceptron(3, [2, 12, 8, 2])


def constants(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


@pytest.mark.parametrize(
    ("seed", "form"), list(enumerate(["qdq", "qdq per channel", "qdq symmetric", "qoperator", "qoperator signed"]))
)
def test_verdicts_agree_with_running_every_input(tmp_path, seed, form):
    model = compressed(perceptron(seed, [3, 10, 10, 1]), form)
    step, first = float(constants(model)["x_scale"]), np.random.default_rng(seed).integers(-100, 80, 3)
    outputs = runs(model, step * (first + np.array(list(product(range(20), repeat=3)))), together=True)
    box, half = [(step * k, step * (k + 19)) for k in first.tolist()], float(constants(model)["y_scale"]) / 2
    for operator, sign, extreme in (("<=", -1, outputs.min()), (">=", 1, outputs.max())):
        for side, outcome in ((1, "holds"), (-1, "violated")):
            spec = spec_text(box, 1, f"({operator} Y_0 {extreme + side * sign * half:.9f})")
            record = workbench.verify(model, spec, falsify=False, certificate=tmp_path / "proof", timeout=20)
            assert (record.outcome, record.basis) == (outcome, "certified" if side > 0 else "counterexample")
            assert (ASSUMPTION in record.assumptions) is (side > 0)


def both(form, parent=PARENT, **declared):
    return {"small": {"path": compressed(parent, form), **declared}, "parent": {"path": parent, **declared}}


def compared(models, domain=SQUARE, **settings):
    return checked("equivalence", {"model": "small", "reference": "parent", **settings}, models, domain)


@pytest.mark.parametrize("form", ["qdq", "float16", "dynamic"])
def test_the_proved_difference_is_above_every_one_seen(form):
    models, points = both(form), np.random.default_rng(0).uniform(-1, 1, (500, 2))
    seen = np.abs(runs(models["small"]["path"], points) - runs(PARENT, points)).max()
    record = compared(models)
    assert (record.basis, record.required) == ("certified", False)
    assert seen <= record.values["proved_difference"] < 12 * record.values["largest_sampled_difference"]
    tight = compared(models, tolerance=seen / 2)
    assert tight.outcome == "violated" and tight.values["proved_difference"] >= seen


def test_a_layer_that_saturates_is_named():
    models = both("qdq")
    assert "x_QuantizeLinear" not in compared(models, {"X": [-0.5, 0.5]}, tolerance=1).details.get(
        "saturating_nodes", []
    )
    record = compared(models, {"X": [-2, 2]}, tolerance=0.2)
    assert record.outcome == "violated" and "x_QuantizeLinear" in record.details["saturating_nodes"]


@pytest.mark.parametrize(("margin", "outcome"), [(0.2, "holds"), (0.001, "violated"), (50, "inconclusive")])
def test_the_same_class_wherever_the_parent_is_confident(margin, outcome):
    parent = dense_model([([[1, 0.3], [-0.2, 1], [-1, -1]], [0.2, 0.1, 0]), (np.eye(3) + 0.1, [0, 0, 0.1])])
    assert compared(both("qdq", parent, outputs="logits"), margin=margin).outcome == outcome


@pytest.mark.parametrize("settings", [{"tolerance": None}, {"margin": 0}, {"margin": 1, "tolerance": 1}])
def test_an_unclear_question_is_refused(settings):
    with pytest.raises(InputError, match="margin"):
        compared(both("qdq"), **settings)


@pytest.mark.parametrize(
    ("kind", "settings", "outcome"),
    [
        ("monotonic", {"increasing_in": "X_0", "tolerance": 0.1}, "holds"),
        ("monotonic", {"decreasing_in": "X_0", "tolerance": 0.1}, "violated"),
        ("stability", {"radius": 0.01, "tolerance": 0.12}, "holds"),
        ("stability", {"radius": 0.0001, "tolerance": 0.001}, "violated"),  # which the parent meets
        ("independence", {"input": "X_1", "tolerance": 1.5}, "holds"),
        ("abstract_interpretation", {}, "holds"),
        ("robustness", {"data": {"X_0": [0.8], "X_1": [0.1]}, "threshold": 0.2, "radius": 0.05}, "holds"),
        (
            "closed_loop",
            {"next": {"X_0": "0.2*Y_0", "X_1": "X_1"}, "initial": SQUARE, "safe": "X_0 <= 1", "steps": 2},
            "holds",
        ),
    ],
)
@pytest.mark.parametrize("form", ["qdq", "dynamic"])
def test_the_other_kinds(form, kind, settings, outcome):
    parent = dense_model([([[1, 0.3], [0.6, -0.2], [-1, 0.1]], [0.2, 0.1, 0]), ([[0.7, 0.5, -0.4]], [0.1])])
    settings = settings | ({"initial": {"X_0": [-1, 1], "X_1": [-1, 1]}} if kind == "closed_loop" else {})
    record = checked(kind, settings, {"path": compressed(parent, form)}, SQUARE, timeout=10)
    assert (record.outcome, record.basis) == (outcome, "certified" if outcome == "holds" else "counterexample")


def on_target(model, results, **settings):
    return checked("target", {"results": results, "vectors": 200, **settings}, {"path": model}, SQUARE)


@pytest.mark.parametrize("form", ["float32", "qdq", "qoperator", "dynamic", "float16"])
def test_onnxruntime_passes_as_a_target(form):
    model = PARENT if form == "float32" else compressed(PARENT, form)
    for outputs in runs(model, workbench.target_vectors(model, domain=SQUARE, vectors=200)):
        record = on_target(model, outputs)
        assert (record.outcome, record.basis, record.values["vectors"]) == ("holds", "observed", 200)


@pytest.mark.parametrize("form", ["float32", "float16"])
def test_a_run_in_bfloat16_fails(form):
    model, weights = PARENT if form == "float32" else compressed(PARENT, form), constants(PARENT)
    x = workbench.target_vectors(model, domain=SQUARE, vectors=200)
    for index in range(3):
        x, w = (each.astype(ml_dtypes.bfloat16).astype(float) for each in (x, weights[f"w{index}"]))
        x = (x @ w.T + weights[f"b{index}"]).clip(0 if index < 2 else None)
    assert on_target(model, x).outcome == "violated"


@pytest.mark.parametrize(("to_whole", "outcome"), [(np.rint, "holds"), (np.trunc, "violated")])
def test_a_kernel_that_truncates_fails(to_whole, outcome):
    model = compressed(PARENT, "qoperator")
    stored = {name: value.astype(float) for name, value in constants(model).items()}
    x = workbench.target_vectors(model, domain=SQUARE, vectors=200)
    q = (np.rint(x / stored["x_scale"]) + stored["x_zero_point"]).clip(0, 255)
    for node in (node for node in model.graph.node if node.op_type == "QGemm"):
        x_scale, x_zero, w, w_scale, w_zero, bias, scale, zero = (stored[name] for name in node.input[1:])
        q = (to_whole(((q - x_zero) @ (w.T - w_zero) + bias) * x_scale * w_scale / scale) + zero).clip(0, 255)
    assert on_target(model, (q - zero) * scale).outcome == outcome


def test_results_that_cannot_be_judged():
    model = compressed(PARENT, "qdq")
    outputs = runs(model, workbench.target_vectors(model, domain=SQUARE, vectors=200))[0]
    assert "too few digits" in on_target(model, outputs.round(6)).reason
    assert on_target(model, np.where(np.arange(200)[:, None] == 7, np.nan, outputs)).outcome == "violated"
    assert on_target(model, np.full_like(outputs, np.inf)).outcome == "violated"
    assert on_target(model, None).outcome == "inconclusive"
    with pytest.raises(InputError, match="199 rows for 200 vectors"):
        on_target(model, outputs[1:])
    with pytest.raises(InputError, match="not the vector's input"):
        on_target(model, {"X_0": outputs[:, 0], "Y_0": outputs[:, 0], "Y_1": outputs[:, 1]})


@pytest.mark.parametrize("form", ["dynamic", "float16"])
def test_a_stuck_target_does_not_pass_where_the_envelopes_overlap(form):
    model, narrow = compressed(PARENT, form), {"X_0": [0.5, 0.5005], "X_1": [0.5, 0.5]}
    outputs = runs(model, workbench.target_vectors(model, domain=narrow, vectors=20))[0]
    record = checked("target", {"results": outputs[[-1] * 20], "vectors": 20}, {"path": model}, narrow)
    assert record.outcome == "inconclusive"
    assert "stuck at one value" in record.reason


@pytest.mark.parametrize(
    ("offset", "tied"), [(0, ["same", "narrower"]), (1, ["same", "narrower", "wider", "real", "scaled"])]
)
def test_a_target_vouches_only_for_the_proofs_that_its_vectors_cover(tmp_path, offset, tied):
    (tmp_path / "m.onnx").write_bytes(PARENT.SerializeToString())
    outputs = runs(PARENT, workbench.target_vectors(PARENT, domain=SQUARE, vectors=8))[0]
    np.savetxt(tmp_path / "results.csv", outputs + offset, delimiter=",", header="Y_0,Y_1", comments="")
    proof = {"range": {"model": "m", "within": [-900, 900]}}
    requirements = {
        "same": proof,
        "narrower": proof | {"domain": {"X": [0, 0.5]}},
        "wider": proof | {"domain": {"X": [0, 6]}},
        "real": proof | {"arithmetic": "real"},
        "scaled": {"range": {"model": "scaled", "within": [-900, 900]}},
        "device": {"target": {"model": "m", "vectors": 8, "results": "results.csv"}},
    }
    models = {"m": "m.onnx", "scaled": {"path": "m.onnx", "inputs": [{"name": "X", "size": 2, "std": 0.1}]}}
    listed = [{"id": name, "text": "t", **each} for name, each in requirements.items()]
    (tmp_path / "plan.yaml").write_text(json.dumps({"models": models, "domain": SQUARE, "requirements": listed}))
    workbench.run(tmp_path / "plan.yaml", tmp_path / "out", jobs=1, cache=False)
    ties = Surroundings.of(json.loads((tmp_path / "out" / "evidence.json").read_text()), ()).ties
    assert [record["id"] for record in ties["device"]] == tied


def test_a_plan_writes_vectors_and_its_report_ties_the_target_to_the_proofs(tmp_path):
    def run(out, target):
        requirements = [{"range": {"within": [-9, 9]}}, {"range": {"at_most": -9}}, {"target": target}]
        listed = [{"id": f"R-{number}", "text": "t", **each} for number, each in enumerate(requirements)]
        plan = {"models": {"m": "m.onnx"}, "domain": SQUARE, "requirements": listed}
        (tmp_path / "plan.yaml").write_text(json.dumps(plan))
        return list(workbench.run(tmp_path / "plan.yaml", tmp_path / out, jobs=1, cache=False))

    (tmp_path / "m.onnx").write_bytes(compressed(PARENT, "qdq").SerializeToString())
    (tmp_path / "rows.csv").write_text("X_0,X_1\n0.25,0.5\n")
    (tmp_path / "results.csv").write_text("Y_0,Y_1\n" + "0,0\n" * 10)
    found = run("first", {"vectors": 8})[1].counterexample.inputs
    settings = {"vectors": 8, "data": "rows.csv", "counterexamples": "first/evidence.json", "results": "results.csv"}
    assert run("second", settings)[2].outcome == "violated"
    (written,) = (tmp_path / "second").rglob("vectors.csv")
    assert np.loadtxt(written, delimiter=",", skiprows=1)[-2:] == pytest.approx(np.array([[0.25, 0.5], found]))
    page = (tmp_path / "second" / "report.html").read_text()
    assert page.count("The proof does not cover the target of R-2") == page.count("Proofs that rest on it") == 1


@pytest.mark.parametrize(
    ("whole_range", "level", "is_said"), [(True, 0.5, True), (False, 0.5, False), (True, 9, False)]
)
def test_a_violation_that_only_another_kernel_shows_is_named(monkeypatch, whole_range, level, is_said):
    model = compressed(dense_model([(np.ones((1, 2)), np.zeros(1))]), "qdq", whole_range=whole_range)
    monkeypatch.setattr("analyses.claims.argument.Claim.witness", lambda claim, point: None)  # nothing replays
    record = workbench.verify(model, spec_text([(0.9, 0.91)] * 2, 1, f"(>= Y_0 {level})"), timeout=0.5)
    assert record.outcome != "violated" and ("as ONNX defines" in record.reason) is is_said
