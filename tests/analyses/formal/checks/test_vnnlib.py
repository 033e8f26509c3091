import pytest
from onnx import helper

from specs.errors import InputError
from tests.support.checks import checked
from tests.support.models import dense_model, graph_model
from tests.support.vnnlib import spec_text

# The plan's scaling and domain would give other answers.
SUM = {"path": dense_model([([[1, 1]], [0])]), "inputs": [{"name": "x", "size": 2, "std": 100}]}
NETWORK = "(declare-network {0} (declare-input {0}X real [2]) (declare-output {0}Y real [1]))"


def answer(tmp_path, text):
    (tmp_path / "spec.vnnlib").write_text(text)
    return checked("vnnlib", {"spec": tmp_path / "spec.vnnlib"}, SUM, {"x": (0, 0.1)})


@pytest.mark.parametrize(
    ("assertions", "outcome"),
    [
        (["(>= Y_0 2.5)"], "holds"),
        (["(>= Y_0 1.5)"], "violated"),
        (["(>= Y_0 1)", "(<= Y_0 0.5)"], "inconclusive"),
        (["(> Y_0 X_0)", "(< Y_0 0)"], "inconclusive"),
        (["(>= X_0 2)"], "inconclusive"),
        (["(> X_0 X_1)", "(< X_0 X_1)"], "inconclusive"),
    ],
)
def test_outcomes(tmp_path, assertions, outcome):
    record = answer(tmp_path, spec_text([(0, 1), (0, 1)], 1, *assertions))
    assert record.outcome == outcome
    if outcome == "violated":
        assert sum(record.counterexample.inputs) == pytest.approx(record.counterexample.outputs[0])
        assert record.counterexample.outputs[0] >= 1.5


def test_the_spec_settles_a_free_axis(tmp_path):
    (spec := tmp_path / "spec.vnnlib").write_text(spec_text([(0, 1)] * 3, 1, "(>= Y_0 2.5)"))
    model = graph_model([helper.make_node("ReduceSum", ["x"], ["y"])], {"x": [1, "steps"]})
    assert checked("vnnlib", {"spec": spec}, {"path": model}).outcome == "violated"


def test_version_2_with_one_network(tmp_path):
    text = "(vnnlib-version <2.0>)" + NETWORK.format("f")
    assertions = "(assert (<= 0 fX[0] 1)) (assert (== fX[0] fX[1])) (assert (>= fY[0] 2))"
    assert answer(tmp_path, text + assertions).counterexample.inputs == pytest.approx([1, 1])
    with pytest.raises(InputError, match=r"no model 'f'.*`networks: \{f: MODEL\}`"):
        answer(tmp_path, text + NETWORK.format("g") + assertions)


@pytest.mark.parametrize(
    ("assertion", "met"),
    [
        ("(or (<= Y_0 -1) (>= Y_0 1.5))", "Y_0 >= 1.5"),
        ("(or (and (< Y_0 0.25) (> Y_0 0.1)) (>= Y_0 3))", "Y_0 < 0.25 and Y_0 > 0.1"),
        ("(>= (* 2 Y_0) (+ X_0 2.5))", "X_0 - 2 * Y_0 <= -2.5"),
    ],
)
def test_the_reason_names_the_condition_that_was_met(tmp_path, assertion, met):
    record = answer(tmp_path, spec_text([(0, 1), (0, 1)], 1, assertion))
    point = "X_0 = {:.6g}, X_1 = {:.6g}".format(*record.counterexample.inputs)
    assert record.reason == f"The input {point} gives {met}, which violates spec.vnnlib."
    assert record.counterexample.units == "tensor"


def test_a_long_counterexample_starts_with_the_free_inputs(tmp_path):
    model, spec = dense_model([([[1] * 100], [0])]), tmp_path / "spec.vnnlib"
    spec.write_text(spec_text([(0, int(index in (70, 99))) for index in range(100)], 1, "(>= Y_0 1.5)"))
    (table,) = checked("vnnlib", {"spec": spec}, {"path": model}, {}).tables
    expected = [("X_70", "input"), ("X_99", "input"), ("X_0", "fixed input"), ("Y_0", "output")]
    assert [(name, role) for name, _, role in [*table.rows[:3], table.rows[-1]]] == expected


def test_the_counterexample_of_a_scaled_model_is_in_the_units_that_it_states():
    found = checked("range", {"at_most": 1.5}, SUM, {"x": (0, 100)}).counterexample
    assert found.units == "plan"
    assert sum(found.inputs) / 100 == pytest.approx(found.outputs[0])
