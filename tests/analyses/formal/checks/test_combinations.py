"""Claims in which features meet: ports of different types, missing values, and outputs that are not numbers."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from analyses.claims.argument import Claim
from specs.errors import InputError
from tests.support.checks import checked
from tests.support.models import graph_model
from tests.support.trees import first_generation, tree_model

BOTH = {"model": "m", "reference": "other", "tolerance": 0.1}
TO_FLOAT = helper.make_node("Cast", ["x"], ["y"], to=TensorProto.FLOAT)


def on_port(kind, nodes, **declared):
    model = graph_model(nodes, {"x": [1, 1]})
    model.graph.input[0].type.tensor_type.elem_type = kind
    return {"path": model, **declared}


def stump(threshold, missing_is_true=0):
    return first_generation([("BRANCH_LEQ", 0, threshold, [-1.0], [1.0], missing_is_true)])


@pytest.mark.parametrize("order", [("m", "other"), ("other", "m")])
def test_a_float64_port_does_not_share_the_rounding_of_a_float32_one(order, monkeypatch):
    relu = helper.make_node("Relu", ["x"], ["y"])
    single_beside = helper.make_node("Cast", ["x"], ["z"], to=TensorProto.FLOAT)
    wide = graph_model([relu, single_beside], {"x": [1, 1]}, ("y", "z"), dtype=np.float64)
    wide.graph.output[1].type.tensor_type.elem_type = TensorProto.FLOAT
    sides = {"path": wide, "output_ports": ["y"]}, on_port(TensorProto.FLOAT, [relu])
    models, large = dict(zip(order, sides, strict=True)), {"X": [2**24, 2**24 + 3]}
    assert checked("equivalence", BOTH, models, {"X": [0, 1]}).basis == "certified"
    assert checked("equivalence", BOTH, models, large).outcome == "violated"
    monkeypatch.setattr(Claim, "_replay", lambda *_: False)  # so that no counterexample hides a wrong proof
    assert checked("equivalence", BOTH, models, large, budget=20).outcome == "inconclusive"


@pytest.mark.parametrize(("kind", "most"), [(TensorProto.UINT8, 255), (TensorProto.BOOL, 1)])
def test_the_reference_must_hold_every_whole_number(kind, most):
    models = {"m": on_port(TensorProto.INT64, [TO_FLOAT]), "other": on_port(kind, [TO_FLOAT])}
    assert checked("equivalence", BOTH, models, {"X": [0, most]}).basis == "certified"
    with pytest.raises(InputError, match="cannot hold the whole range"):
        checked("equivalence", BOTH, models, {"X": [0, most + 1]})


def test_a_scaled_reference_does_not_read_a_missing_value_as_a_number():
    models = {
        "m": {"path": tree_model(stump(5, missing_is_true=1), 1), "inputs": ["a"]},
        "other": {"path": tree_model(stump(2.5), 1), "inputs": [{"name": "b", "std": 2}]},
    }
    assert checked("equivalence", BOTH, models, {"a": {"values": [1, 9]}}).basis == "certified"
    with pytest.raises(InputError, match="'a' cannot be missing"):
        checked("equivalence", BOTH, models, {"a": {"values": [1, 9], "missing": True}})


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("independence", {"input": "b", "tolerance": 0.1}),
        ("stability", {"radius": {"b": 0.1}, "tolerance": 0.1}),
        ("monotonic", {"increasing_in": "b"}),
    ],
)
def test_an_output_that_both_runs_share_must_still_be_a_number(kind, settings):
    root = helper.make_node("Sqrt", ["y"], ["output"])
    model = {"path": tree_model(stump(0.5), 2, after=[root]), "inputs": ["a", "b"]}
    assert checked(kind, settings, model, {"a": [0.6, 1], "b": [0, 1]}).basis == "certified"
    assert checked(kind, settings, model, {"a": [0, 1], "b": [0, 1]}, budget=50).outcome == "violated"


def test_a_float16_port_keeps_its_missing_value():
    cast = helper.make_node("Cast", ["input"], ["x"], to=TensorProto.FLOAT)
    model = {"path": tree_model(stump(5), 1, before=[cast], element=TensorProto.FLOAT16)}
    domain = {"X": {"range": [-3, 2], "missing": True}}
    assert checked("range", {"at_most": 1.5}, model, domain).basis == "certified"
    assert "X_0 = missing" in checked("range", {"at_most": 0}, model, domain).reason
