"""A requirement that an honest mistake has emptied, or that can be read in two ways, does not pass."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from specs.errors import InputError
from tests.support.checks import checked
from tests.support.models import dense_model, graph_model

node = helper.make_node
NAMES = {"inputs": ["a", "b"]}
DIFFERENCE = {"path": dense_model([([[1.0, -1.0]], [0.0])]), "outputs": "logits", **NAMES}
DOMAIN = {"a": [0, 200], "b": [0, 200]}
NEAR_TIE = {"a": [100.0], "b": [99.0]}


def ending_in(operator, width, **declared):
    nodes = [node("MatMul", ["x", "w"], ["z"]), node(operator, ["z"], ["y"])]
    return {"path": graph_model(nodes, {"x": ["batch", 2]}, constants={"w": np.eye(2)[:, :width]}), **NAMES, **declared}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("robustness", {"data": NEAR_TIE, "radius": "5%"}),
        ("robustness", {"data": NEAR_TIE, "radius": {"a": "5%"}}),
        ("robustness", {"data": NEAR_TIE, "radius": 0.001, "tolerance": "1%"}),
        ("noise_tolerance", {"data": NEAR_TIE, "at_least": "5%", "noise": "independent"}),
        ("stability", {"radius": {"a": "5%"}, "tolerance": 1}),
        ("monotonic", {"increasing_in": "a", "tolerance": "1%"}),
    ],
)
def test_a_percentage_is_not_an_amount(kind, settings):
    with pytest.raises(InputError, match="does not say of what it is a share"):
        checked(kind, settings, DIFFERENCE, DOMAIN)


def test_a_relative_radius_is_a_percentage():
    settings = {"data": NEAR_TIE, "radius": "5%", "perturbation": "relative"}
    assert checked("robustness", settings, DIFFERENCE).outcome == "violated"


@pytest.mark.parametrize(("kind", "settings"), [("robustness", {"data": NEAR_TIE}), ("stability", {"tolerance": 1})])
@pytest.mark.parametrize(
    ("radius", "fixed", "outcome"),
    [
        (1e-9, {}, "inconclusive"),
        ({"a": 0.1, "b": 1e-9}, {}, "inconclusive"),
        ({"a": 0.1, "b": 50}, {"b": 99}, "inconclusive"),
        ({"a": 0.1, "b": 0}, {"b": 99}, "holds"),
        (0.1, {"b": 99}, "holds"),
        (1e-4, {}, "holds"),
    ],
)
def test_what_a_radius_names_must_move(kind, settings, radius, fixed, outcome):
    assert np.float32(99 + 1e-9) == 99 != np.float32(99 + 1e-4)
    assert checked(kind, settings | {"radius": radius}, DIFFERENCE, DOMAIN | fixed).outcome == outcome


def test_what_a_counterfactual_varies_must_move():
    settings = {"point": [100, 50], "vary": ["a", "b"], "at_least": 0.1}
    assert checked("counterfactual", settings, DIFFERENCE, DOMAIN).outcome == "holds"
    assert "keeps b from moving" in checked("counterfactual", settings, DIFFERENCE, DOMAIN | {"b": 50}).reason


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("robustness", {"data": NEAR_TIE, "radius": 0.01}),
        ("noise_tolerance", {"data": NEAR_TIE, "at_least": "0.1%"}),
        ("counterfactual", {"point": [100, 99], "at_least": 0.001}),
    ],
)
def test_points_in_other_units_than_the_domain_do_not_pass(kind, settings):
    assert checked(kind, settings, DIFFERENCE, {"a": [0, 90], "b": [0, 90]}).outcome == "holds"
    record = checked(kind, settings, DIFFERENCE, {"a": [0, 1], "b": [0, 1]})
    assert record.outcome == "inconclusive" and "a is 100, far outside" in record.reason


def test_a_value_head_is_no_class():
    nodes = [node("MatMul", ["x", "w"], ["policy"]), node("MatMul", ["x", "v"], ["value"])]
    path = graph_model(nodes, {"x": ["batch", 2]}, ["policy", "value"], {"w": np.eye(2), "v": np.ones((2, 1))})
    model, settings = {"path": path, **NAMES}, {"data": NEAR_TIE, "radius": 1, "winner": "highest"}
    with pytest.raises(InputError, match="several heads"):
        checked("robustness", settings, model)
    assert checked("robustness", settings, model | {"output_ports": ["policy"]}).outcome == "violated"


def test_several_decisions_are_not_taken_for_one():
    nodes = [node("MatMul", ["x", "w"], ["z"]), node("Reshape", ["z", "shape"], ["y"])]
    pixels = graph_model(nodes, {"x": [1, 2]}, constants={"w": np.eye(2, 4), "shape": [1, 2, 2]})
    settings = {"data": {"a": [3.0], "b": [0.01]}, "radius": 0.1}
    for model in (ending_in("Sigmoid", 2, outputs="probabilities"), {"path": pixels, "outputs": "logits", **NAMES}):
        with pytest.raises(InputError, match="several decisions"):
            checked("robustness", settings, model)
        assert checked("robustness", settings | {"winner": "highest"}, model).outcome == "holds"


def test_a_logit_is_not_cut_at_one_half():
    settings, model = {"data": {"a": [0.01], "b": [0.0]}, "radius": 0.05}, DIFFERENCE | {"outputs": "probabilities"}
    with pytest.raises(InputError, match="need not give a probability"):
        checked("robustness", settings, model)
    assert checked("robustness", settings, DIFFERENCE).outcome == "violated"


def test_a_final_sigmoid_needs_no_declaration_to_be_a_probability():
    settings, domain = {"input": "a", "threshold": 50}, {"a": [-1, 1], "b": [0, 1]}
    with pytest.raises(InputError, match="never crosses"):
        checked("independence", settings, ending_in("Sigmoid", 1), domain)
    in_percent = ending_in("Sigmoid", 1, outputs={"name": "p", "std": 100})
    assert checked("independence", settings, in_percent, domain).outcome == "violated"


@pytest.mark.parametrize(("limit", "outcome"), [(95, "inconclusive"), ("95%", "holds"), (1, "holds")])
def test_a_limit_in_percent_does_not_pass_on_a_probability(limit, outcome):
    model = ending_in("Softmax", 2, outputs="probabilities")
    assert checked("range", {"at_most": limit}, model, {"a": [0, 1], "b": [0, 1]}).outcome == outcome


def linear_classifier(classes):
    given = {"coefficients": [1.0, 0, 0, 1], "intercepts": [0.0, 0], "classlabels_strings": classes}
    decide = node("LinearClassifier", ["x"], ["label", "p"], domain="ai.onnx.ml", **given)
    path = graph_model([decide], {"x": ["batch", 2]}, ["label", "p"])
    path.graph.output[0].type.tensor_type.elem_type = TensorProto.STRING
    return {"path": path, **NAMES}


def test_models_with_other_classes_are_not_matched_by_position():
    settings = {"model": "m", "reference": "other", "tolerance": 0.01}
    models = {"m": linear_classifier(["approve", "reject"]), "other": linear_classifier(["denied", "granted"])}
    with pytest.raises(InputError, match="name them alike"):
        checked("equivalence", settings, models, DOMAIN)
    models["m"]["classes"] = models["other"]["classes"] = ["denied", "granted"]
    record = checked("equivalence", settings, models, DOMAIN)
    assert record.outcome == "holds" and record.bound["model m"]["classes_in_file"] == "approve, reject"


def test_an_output_that_stays_zero_is_monotonic():
    nodes = [node("Gemm", ["x", "w", "c"], ["z"]), node("Clip", ["z", "low", "high"], ["y"])]
    path = graph_model(nodes, {"x": [1, 2]}, constants={"w": [[-0.01], [0.02]], "c": [0.5], "low": 0.0, "high": 1.0})
    record = checked("monotonic", {"decreasing_in": "a"}, {"path": path, **NAMES}, {"a": [150, 200], "b": [0, 40]})
    assert record.outcome == "holds" and record.values["tolerance"] < 1e-5


@pytest.mark.parametrize(("read", "outcome"), [("x", "inconclusive"), ("seen", "violated")])
def test_sensor_noise_must_reach_the_controller(read, outcome):
    controller = {"path": dense_model([([[-0.5]], [0.0])]), "inputs": read, "outputs": "u"}
    loop = {"next": {"x": "x + u"}, "let": {"seen": "x + noise"}, "disturbances": {"noise": [-5, 5]}, "steps": 3}
    record = checked("closed_loop", loop | {"initial": {"x": [0, 1]}, "safe": "abs(x) < 2"}, controller)
    assert record.outcome == outcome
