"""`verify` with VNN-LIB, `verify` with YAML, `batch` and a plan's `vnnlib` give one record for one problem."""

import json
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper

import workbench
from analyses.claims.argument import FROZEN_NODES
from analyses.claims.vnnlib import could_plainly_fail, with_free_outputs
from analyses.engine.solvers.vacuity import is_vacuous
from encoders.problem import load_problem
from tests.support.checks import checked
from tests.support.models import dense_model, graph_model, random_layers
from tests.support.vnnlib import spec_text

ABSOLUTE = dense_model([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])
DOUBLE = dense_model([([[2]], [0])])
FLOOR = graph_model([helper.make_node("Floor", ["x"], ["y"])], {"x": [1, 1]})
_PICK = [
    helper.make_node("Cast", ["x"], ["place"], to=7),
    helper.make_node("Add", ["place", "one"], ["end"]),
    helper.make_node("Slice", ["table", "place", "end"], ["y"]),
]
SLICED = graph_model(_PICK, {"x": [1]}, constants={"one": [1], "table": [3.0, 1.0, 2.0]})
TOTAL = graph_model([helper.make_node("ReduceSum", ["x"], ["y"])], {"x": [1, "steps"]})
TWO = (
    "(vnnlib-version <2.0>)"
    "(declare-network f (declare-input A float32 [1]) (declare-output B float32 [1]))"
    "(declare-network g (declare-input C float32 [1]) (declare-output D float32 [1]))"
    "(assert (<= 1.0 A[0] 2.0)) (assert (== A[0] C[0])) (assert ({} B[0] D[0]))"
)
PROBLEMS = {
    "proof": ({"m": ABSOLUTE}, spec_text([(-1, 2)], 1, "(>= Y_0 2.5)"), "certified"),
    "violation": ({"m": ABSOLUTE}, spec_text([(-1, 2)], 1, "(>= Y_0 1.5)"), "counterexample"),
    "no input": ({"m": ABSOLUTE}, spec_text([(2, 1)], 1, "(>= Y_0 1.5)"), "none"),
    "no output": ({"m": ABSOLUTE}, spec_text([(-1, 2)], 1, "(>= Y_0 1)", "(<= Y_0 0.5)"), "none"),
    "step": ({"m": FLOOR}, spec_text([(0.2, 1.8)], 1, "(> Y_0 1)"), "certified"),
    "frozen": ({"m": SLICED}, spec_text([(1.2, 1.8)], 1, "(>= Y_0 1.5)"), "proved"),
    "free axis": ({"m": TOTAL}, spec_text([(0, 1)] * 3, 1, "(>= Y_0 3.5)"), "certified"),
    "two networks": ({"f": ABSOLUTE, "g": DOUBLE}, TWO.format(">="), "certified"),
    "two networks differ": ({"f": ABSOLUTE, "g": DOUBLE}, TWO.format("<"), "counterexample"),
}


def content(record):
    """But for the files that were read, and the figures on the command's own work."""
    values = {name: record.values[name] for name in record.values.keys() - {"certificate_bytes", "subproblems"}}
    reason = record.reason.partition(" No certificate was written")[0]
    return record.to_json() | {"hashes": {}, "values": values, "reason": reason}


@pytest.mark.parametrize("name", PROBLEMS)
def test_each_way_in_gives_the_same_record(tmp_path, name):
    models, text, basis = PROBLEMS[name]
    paths = {key: str(tmp_path / f"{key}.onnx") for key in models}
    for key, model in models.items():
        onnx.save(model, paths[key])
    (spec := tmp_path / "spec.vnnlib").write_text(text)
    (plan := tmp_path / "spec.yaml").write_text(json.dumps({"models": paths, "vnnlib": {"spec": spec.name}}))
    in_plan = checked("vnnlib", {"spec": spec}, {key: {"path": path} for key, path in paths.items()})
    assert in_plan.basis == basis and len(in_plan.bound) == len(models)
    assert in_plan.rules == ([FROZEN_NODES] if name == "frozen" else [])
    assert ("is of length 3" in in_plan.reason and "free_lengths" in in_plan.bound["model"]) == (name == "free axis")
    saved = []
    for source in (spec, plan):
        files = {"certificate": tmp_path / "proof", "counterexample": tmp_path / "x.npz", "result_file": tmp_path / "r"}
        assert content(workbench.verify(paths, source, threads=1, **files)) == content(in_plan)
        assert files["certificate"].exists() == (basis == "certified")
        if basis == "certified":
            assert workbench.check_proof(paths, source, files["certificate"]).reason == in_plan.reason
        tensors = dict(np.load(files["counterexample"])) if in_plan.counterexample else {}
        saved.append((files["result_file"].read_text(), {key: value.tolist() for key, value in tensors.items()}))
    assert saved[0] == saved[1]
    if len(paths) == 1:
        (instances := tmp_path / "instances.csv").write_text("m.onnx,spec.vnnlib,60\n")
        (row,) = workbench.batch(instances, threads=1)
        assert (row.outcome, row.reason, row.bound) == (in_plan.outcome, in_plan.reason, in_plan.bound)


def test_a_plan_names_the_model_of_each_network(tmp_path):
    (spec := tmp_path / "spec.vnnlib").write_text(TWO.format(">="))
    models = {"small": {"path": ABSOLUTE}, "large": {"path": DOUBLE}}
    for f, g, outcome in (("small", "large", "holds"), ("large", "small", "violated")):
        assert checked("vnnlib", {"spec": spec, "networks": {"f": f, "g": g}}, models).outcome == outcome
    with pytest.raises(workbench.InputError, match="no network 'h'"):
        checked("vnnlib", {"spec": spec, "networks": {"h": "small"}}, models)


def test_a_frozen_proof_is_no_certified_one(tmp_path):
    (spec := tmp_path / "spec.vnnlib").write_text(PROBLEMS["frozen"][1])
    assert checked("vnnlib", {"spec": spec}, {"path": SLICED}, certificates="require").outcome == "inconclusive"


def test_conditions_that_no_output_meets_are_unsat_but_no_pass():
    record = workbench.verify(ABSOLUTE, PROBLEMS["no output"][1])
    assert (record.outcome, record.details["status"], record.details["verdict"]) == ("inconclusive", "vacuous", "unsat")


COMPARISONS = st.tuples(st.sampled_from("<>"), *[st.sampled_from(["Y_0", "Y_1", "X_0", "1", "3"])] * 2)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(COMPARISONS, min_size=1, max_size=4))
def test_what_could_plainly_fail_is_satisfiable_to_z3(comparisons):
    text = spec_text([(0, 2)], 2, *("({} {} {})".format(*each) for each in comparisons))
    query = load_problem(dense_model([([[1], [2]], [0, 0])]), text).query
    assert not (could_plainly_fail(query) and is_vacuous(with_free_outputs(query), float("inf")))


@pytest.mark.parametrize("name", ["proof", "violation"])
def test_vnnlib_is_verified_without_the_libraries_of_a_plan(tmp_path, name):
    onnx.save(ABSOLUTE, tmp_path / "m.onnx")
    code = "import sys, workbench; workbench.verify(*sys.argv[1:]); print(*sys.modules)"
    words = [sys.executable, "-c", code, tmp_path / "m.onnx", PROBLEMS[name][1]]
    loaded = subprocess.run(words, capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic", "yaml", "z3"} & set(loaded)


def test_an_open_result_is_never_all_proved_and_names_a_next_step():
    network = dense_model(random_layers(np.random.default_rng(0), [4, 32, 32, 1]))
    top = workbench.bounds(network, spec_text([(-1, 1)] * 4, 1)).values["Y_0_upper"]
    late = workbench.verify(network, spec_text([(-1, 1)] * 4, 1, f"(>= Y_0 {top})"), budget=1)
    assert late.details["verdict"] == "timeout" and "--timeout" in late.reason
    absorbing = dense_model([([[1]], [2**24]), ([[1]], [-(2**24)])])
    rounding = workbench.verify(absorbing, spec_text([(4.25, 4.75)], 1, "(<= Y_0 3.9)"))
    assert rounding.details["status"] == "rounding"
    assert late.values["proved_share"] < 1 and rounding.values["proved_share"] < 1


def test_the_time_limit_covers_the_check_of_the_certificate(tmp_path, monkeypatch):
    monkeypatch.setattr("analyses.formal.prover.LEAST_CHECK_SECONDS", 0)
    deadlines = []

    def slow_check(*arguments):
        deadlines.append(arguments[-1] - time.time())
        raise TimeoutError

    monkeypatch.setattr("analyses.proofs.checker.check_in_shares", slow_check)
    record = workbench.verify(ABSOLUTE, PROBLEMS["proof"][1], certificate=tmp_path / "proof", timeout=30)
    assert max(deadlines) <= 30 and not (tmp_path / "proof").exists()
    assert record.details["verdict"] == "timeout" and "check of its certificate did not finish" in record.reason
