"""The solver command line of VNN-LIB 2.0."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import workbench
from specs.errors import InputError
from tests.support.models import dense_model, graph_model
from workbench.api.tool import CAPABILITIES
from workbench.cli import main

RAMP = dense_model([([[1, -1]], [0]), ([[2]], [0])])  # 2 * relu(x0 - x1)
F = '(declare-network f (declare-input X {0} [2]) (declare-hidden H {0} [1] "z0") (declare-output Y {0} [1,1]))'
G = "(declare-network g {1} (declare-input A {0} [2]) (declare-output B {0} [1]))"
BOX = "(and (<= 0.0 X[0]) (<= X[0] 1.0) (<= 0.0 X[1]) (<= X[1] 1.0))"
SAME = "(and (== X[0] A[0]) (== A[1] X[1]))"


def query(*assertions, kind="float32", second=None):
    networks = (F + (G if second is not None else "")).format(kind, second)
    return "(vnnlib-version <2.0>)\n" + networks + "".join(f"\n(assert {item})" for item in (BOX, *assertions))


def solve(tmp_path, capsys, text, *options):
    onnx.save(RAMP, tmp_path / "f.onnx")
    (tmp_path / "q.vnnlib").write_text(text)
    main(["verify", str(tmp_path / "q.vnnlib"), "--network", f"f={tmp_path / 'f.onnx'}", *map(str, options)])
    return capsys.readouterr().out.splitlines()


def test_the_assignment_lists_each_declared_tensor(tmp_path, capsys):
    lines = solve(tmp_path, capsys, query("(<= H[0] -1.0)"), "--timeout", "5.0")
    assert lines == ["sat", "X float32 [2]", "0.0", "1.0", "H float32 [1]", "-1.0", "Y float32 [1,1]", "0.0"]


def test_a_proof_prints_one_word(tmp_path, capsys):
    assert solve(tmp_path, capsys, query("(< Y[0,0] (- H[0] 0.1))")) == ["unsat"]


def test_the_assignment_can_be_serialised(tmp_path, capsys):
    assert solve(tmp_path, capsys, query("(>= Y[0,0] 2.0)"), "--serialise-assignments", tmp_path / "out") == ["sat"]
    y = numpy_helper.to_array(onnx.load_tensor(tmp_path / "out" / "Y.pb"))
    assert (y.dtype, y.tolist()) == (np.float32, [[2.0]])


def test_only_real_is_consent_to_real_arithmetic():
    for kind, arithmetic in (("real", "real"), ("float32", "model")):
        assert workbench.verify(RAMP, query("(>= Y[0,0] 3.0)", kind=kind)).details["arithmetic"] == arithmetic


def test_a_network_can_be_compared_with_itself():
    further = "(and (>= A[0] X[0]) (<= A[0] 1.0) (== A[1] X[1]))"
    for goal, outcome in (("(< B[0] (- Y[0,0] 0.1))", "holds"), ("(> B[0] Y[0,0])", "violated")):
        assert workbench.verify({"f": RAMP}, query(further, goal, second="(equal-to f)")).outcome == outcome


def test_two_networks_are_compared_on_equal_inputs():
    models = {"f": RAMP, "g": dense_model([([[1, -1]], [0]), ([[2.1]], [0])])}
    assert (
        workbench.verify(models, query(SAME, "(> (- B[0] Y[0,0]) 0.11)", second="(isomorphic-to f)")).outcome == "holds"
    )
    x, _, _, a, _ = workbench.verify(models, query(SAME, "(> (- B[0] Y[0,0]) 0.09)", second="")).details["assignment"]
    assert x["values"] == a["values"]


def test_inputs_are_bound_by_their_node_names():
    model = graph_model([helper.make_node("Sub", ["p", "q"], ["y"])], {"p": [1], "q": [1]})
    text = """(vnnlib-version <2.0>)
        (declare-network f (declare-input Q real [1] "q") (declare-input P real [1] "p") (declare-output Y real [1]))
        (assert (== Q[0] 1.0)) (assert (== P[0] 3.0)) (assert (> Y[0] 0.0))"""
    assert [tensor["values"] for tensor in workbench.verify(model, text).details["assignment"]] == [[1], [3], [2]]


@pytest.mark.parametrize(("limit", "outcome"), [(0.49, "violated"), (0.51, "holds")])
def test_polynomial_assertions(limit, outcome):
    assert workbench.verify(RAMP, query(f"(>= (* Y[0,0] X[1]) {limit})")).outcome == outcome


@pytest.mark.parametrize(
    ("models", "text", "message"),
    [
        ({"f": RAMP}, query(kind="float64"), "X is declared as float64, but is float32"),
        ({"f": RAMP}, query().replace("[2]", "[3]"), r"X has shape \[3\]"),
        ({"f": RAMP}, query().replace('"z0"', '"nowhere"'), "nowhere"),
        ({"f": RAMP}, query(SAME, second=""), "--network g="),
        ({"f": RAMP, "g": RAMP}, query(SAME, second="(equal-to f)"), "no network 'g' needs a model"),
        ({"f": RAMP}, query("(> B[0] 0.0)", second="(equal-to f)"), r"A\[0\] has no lower bound"),
    ],
    ids=range(6),
)
def test_declarations_must_match_the_models(models, text, message):
    with pytest.raises(InputError, match=message):
        workbench.verify(models, text)


def test_every_capability_has_an_answer(capsys):
    answers = {}
    for name in CAPABILITIES:
        assert main(["supports", f"--{name}"]) == 0
        answers[name] = capsys.readouterr().out.splitlines()
    assert len(answers) == 11
    assert all(answers.values())
    assert {"Gemm", "Relu"} <= set(answers["onnx-operators"])


def test_an_input_that_nothing_depends_on_needs_no_bounds():
    model = graph_model([helper.make_node("Relu", ["x"], ["y"])], {"x": [2]})
    text = """(vnnlib-version <2.0>) (declare-network f (declare-input X real [2]) (declare-output Y real [2]))
        (assert (<= 0.0 X[0] 1.0)) (assert (>= Y[{}] 2.0))"""
    assert workbench.verify(model, text.format(0)).outcome == "holds"
    with pytest.raises(InputError, match=r"X\[1\] has no lower bound"):
        workbench.verify(model, text.format(1))
