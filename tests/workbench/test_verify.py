import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import helper

import workbench
from encoders.model import load_model
from tests.support.models import dense_model, graph_model, random_layers
from tests.support.vnnlib import save_problem, spec_text
from workbench.cli import main

ABSOLUTE = dense_model([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])
HOLDS, FAILS = (spec_text([(-1, 2)], 1, f"(>= Y_0 {limit})") for limit in (2.5, 1.5))


def run(capsys, *words):
    status = main([str(word) for word in words])
    return status, *capsys.readouterr()


def test_a_proof_starts_with_unsat(tmp_path, capsys):
    status, out, _ = run(capsys, "verify", *save_problem(tmp_path, ABSOLUTE, HOLDS), "--result-file", tmp_path / "r")
    assert (status, out.split()[0], (tmp_path / "r").read_text()) == (0, "unsat", "unsat\n")
    assert "float32" in out


def test_a_counterexample_is_saved_and_replays(tmp_path, capsys):
    model, spec = save_problem(tmp_path, ABSOLUTE, FAILS)
    result, archive = tmp_path / "result", tmp_path / "x.npz"
    status, out, _ = run(capsys, "verify", model, spec, "--result-file", result, "--counterexample", archive, "--json")
    record = json.loads(out)
    assert (status, record["outcome"], record["basis"]) == (1, "violated", "counterexample")
    x, y = map(float, re.fullmatch(r"sat\n\(\(X_0 (\S+)\)\n \(Y_0 (\S+)\)\)\n", result.read_text()).groups())
    assert 1.5 <= x == y <= 2
    assert onnxruntime.InferenceSession(model).run(None, dict(np.load(archive)))[0].item() == y


@pytest.mark.parametrize("spec_name", ["spec.vnnlib", "spec.yaml"])
def test_a_budget_stops_the_search(tmp_path, capsys, spec_name):
    network = dense_model(random_layers(np.random.default_rng(0), [4, 32, 32, 1]))
    limit = load_model(network).run(np.random.default_rng(0).uniform(-1.5, 1.5, (10**5, 4)).clip(-1, 1)).max() + 0.1
    model, spec = save_problem(tmp_path, network, spec_text([(-1, 1)] * 4, 1, f"(>= Y_0 {limit})"))
    if spec_name.endswith("yaml"):
        (spec := tmp_path / spec_name).write_text(f"domain: {{X: [-1, 1]}}\nthen: Y_0 <= {limit}")
    assert [run(capsys, "verify", model, spec, "--budget", budget)[0] for budget in (0, 1, 10**6)] == [2, 3, 0]


def test_an_input_fixed_between_two_floats_is_rounded():
    record = workbench.verify(ABSOLUTE, spec_text([(0.1, 0.1)], 1, "(>= Y_0 0.05)"))
    assert record.counterexample.inputs == [float(np.float32(0.1))]


def test_an_empty_region_is_vacuous(tmp_path, capsys):
    status, out, _ = run(capsys, "verify", *save_problem(tmp_path, ABSOLUTE, spec_text([(1, 0)], 1, "(>= Y_0 0)")))
    assert (status, out.split()[0]) == (3, "unknown")
    assert "vacuous" in out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (spec_text([(0, 1)] * 2, 1), "declares 2 input(s)"),
        (spec_text([(0, 1)], 3), "declares 3 output(s)"),
        (HOLDS.replace("(assert (<= X_0 2))", ""), "X_0 has no upper bound"),
        (HOLDS + "(assert (<= Y_7 0))", "line 6: 'Y_7' is not declared"),
    ],
)
def test_bad_input_exits_2_and_leaves_no_stale_result(text, cause, tmp_path, capsys):
    (stale := tmp_path / "result").write_text("unsat\n")
    status, out, err = run(capsys, "verify", *save_problem(tmp_path, ABSOLUTE, text), "--result-file", stale)
    assert (status, out, stale.exists()) == (2, "", False)
    assert "problem.vnnlib" in err
    assert cause in err


def test_an_option_may_stand_between_the_files(tmp_path, capsys):
    model, spec = save_problem(tmp_path, ABSOLUTE, HOLDS)
    assert run(capsys, "verify", model, "--timeout", 60, spec)[0] == 0
    assert run(capsys, "verify", spec)[0] == 2


def test_an_input_is_never_overwritten(tmp_path, capsys):
    model, spec = save_problem(tmp_path, ABSOLUTE, HOLDS)
    assert run(capsys, "verify", model, spec, "--result-file", spec)[0] == 2
    assert Path(spec).read_text() == HOLDS


def test_an_unsupported_node_is_attacked_and_named(tmp_path, capsys):
    model = graph_model([helper.make_node("Det", ["x"], ["y"], "odd_one")], {"x": [1, 1, 1]})
    assert run(capsys, "verify", *save_problem(tmp_path, model, FAILS))[0] == 1
    record = workbench.verify(model, HOLDS)
    assert record.outcome == "inconclusive"
    assert "odd_one" in record.reason


def test_a_quantised_model_is_falsified_and_proved():
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "scale"], ["y"]),
    ]
    model = graph_model(nodes, {"x": ["batch", 1]}, constants={"scale": 0.01})
    assert workbench.verify(model, spec_text([(0, 2)], 1, "(<= 1.229 Y_0 1.231)")).outcome == "violated"
    assert workbench.verify(model, spec_text([(0, 2)], 1, "(<= 1.231 Y_0 1.239)")).outcome == "holds"


def test_bounds_enclose_the_true_range_tightly(tmp_path, capsys):
    status, out, _ = run(capsys, "bounds", *save_problem(tmp_path, ABSOLUTE, spec_text([(-1, 2)], 1)))
    low, high = map(float, re.search(r"Y_0  \[(\S+), (\S+)\]", out).groups())
    assert status == 0
    assert -1e-3 < low <= 0
    assert 2 <= high < 2.001


def test_a_yaml_spec_speaks_in_its_own_names(tmp_path, capsys):
    model, _ = save_problem(tmp_path, ABSOLUTE, "")
    (spec := tmp_path / "spec.yaml").write_text(
        "inputs: [tilt]\noutputs: [size]\ndomain: {tilt: [-1, 2]}\nthen: size < 1.5\n"
    )
    status, out, _ = run(capsys, "verify", model, spec, "--result-file", tmp_path / "result")
    assert (status, out.split()[0], (tmp_path / "result").read_text()[:9]) == (1, "violated", "sat\n((X_0")
    assert "tilt" in out
    assert 2 <= workbench.bounds(model, spec).values["size_upper"] < 2.001
    assert run(capsys, "encode", model, spec, "-o", tmp_path / "vc.smt2")[0] == 0
