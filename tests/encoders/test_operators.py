"""Attribute combinations and forms that ONNX's node cases leave out, against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node as node

from analyses.engine.bounds import neuron_bounds
from encoders.evaluate import output_values
from encoders.model import load_model
from encoders.network import Affine
from encoders.operators import softmax
from specs.errors import UnsupportedModel
from tests.support.models import graph_model
from tests.support.onnx_checks import assert_encloses_runtime, single_node


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("seed", range(30))
def test_random_convolutions(operator, seed):
    rng = np.random.default_rng(seed)
    rank, (groups, reads, writes) = seed % 3 + 1, rng.integers(1, 3, 3).tolist()
    kernel, strides, dilations = rng.integers(1, 4, (3, rank)).tolist()
    settings = {"group": groups, "strides": strides}
    if seed % 4:
        settings |= {"dilations": dilations, "pads": rng.integers(0, 3, 2 * rank).tolist()}
    else:
        settings["auto_pad"] = ["SAME_UPPER", "SAME_LOWER", "VALID"][seed // 12]
    if operator == "ConvTranspose" and seed % 4 == 1:
        settings["output_padding"] = [stride - 1 for stride in strides]
    channels = (groups * writes, reads) if operator == "Conv" else (groups * reads, writes)
    weights, bias = rng.normal(size=(*channels, *kernel)), rng.normal(size=groups * writes)
    shape = [2 if rank < 3 else 1, groups * reads, *[7] * rank]
    model = load_model(single_node(operator, shape, weights, bias, **settings))
    assert_encloses_runtime(model, rng.normal(size=(2, model.input_count)))
    assert len(model.network.layers) == 1


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("seed", range(12))
def test_random_pooling(operator, seed):
    rng = np.random.default_rng(seed)
    kernel, strides = rng.integers(2, 4, 2).tolist(), rng.integers(1, 4, 2).tolist()
    settings = {
        "kernel_shape": kernel,
        "strides": strides,
        "pads": rng.integers(0, 2, 4).tolist(),
        "ceil_mode": seed % 2,
    }
    if operator == "AveragePool":
        settings["count_include_pad"] = seed // 2 % 2
    assert_encloses_runtime(single_node(operator, [1, 2, 6, 5], **settings))


@pytest.mark.parametrize("operator", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("variant", range(3))
def test_recurrent_layers(operator, direction, variant):
    rng = np.random.default_rng(variant)
    ways, gates = 1 + (direction == "bidirectional"), {"RNN": 1, "GRU": 3, "LSTM": 4}[operator]
    operands = [rng.normal(size=(ways, 3 * gates, 2)), rng.normal(size=(ways, 3 * gates, 3)) / 2]
    operands += [rng.normal(size=(ways, 6 * gates)), None, rng.normal(size=(ways, 2, 3))]
    if operator == "LSTM":
        operands += [rng.normal(size=(ways, 2, 3)), rng.normal(size=(ways, 9))]
    squash = {"RNN": ["Relu"], "GRU": ["HardSigmoid", "Softsign"], "LSTM": ["HardSigmoid", "Tanh", "Softsign"]}
    flag = {"RNN": {}, "GRU": {"linear_before_reset": 1}, "LSTM": {"input_forget": 1}}
    hard = {"activations": squash[operator] * ways, "activation_alpha": [0.25] * ways, "activation_beta": [0.5] * ways}
    settings = [{}, {"clip": 0.7, **flag[operator]}, hard][variant]
    assert_encloses_runtime(single_node(operator, [3, 2, 2], *operands, hidden_size=3, direction=direction, **settings))


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 5, -1, -2, 0.5, 1.5, -0.5, 0.3, [2, 0.7, -3]])
def test_powers(exponent):
    inputs = np.random.default_rng(0).uniform(0.1, 5, (300, 3))
    assert_encloses_runtime(single_node("Pow", [1, 3], np.array(exponent, float)), inputs)


@pytest.mark.parametrize(
    ("low", "high"), [(0, 6), (-1, 1), (2, 1), (None, 0.1), (0.1, None), (-1e30, 1e30), (-np.inf, 0), (1e-20, 1)]
)
def test_clip_keeps_every_digit(low, high):
    bounds = [None if bound is None else np.array(bound, float) for bound in (low, high)]
    assert_encloses_runtime(single_node("Clip", [1, 4], *bounds), widest=1e-13)


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("width", [1, 2, 7])
@pytest.mark.parametrize("most_pairs", [0, softmax.MOST_PAIRS])
def test_both_forms_of_softmax(monkeypatch, operator, width, most_pairs):
    monkeypatch.setattr(softmax, "MOST_PAIRS", most_pairs)
    inputs = np.random.default_rng(0).normal(size=(600, 2 * width)) * np.geomspace(0.01, 40, 600)[:, None] + 1000
    assert_encloses_runtime(single_node(operator, [1, width, 2], axis=1), inputs)


@pytest.mark.parametrize("mask", [-np.inf, float(np.finfo(np.float32).min)])
@pytest.mark.parametrize("most_pairs", [0, softmax.MOST_PAIRS])
def test_masked_softmax(monkeypatch, mask, most_pairs):
    monkeypatch.setattr(softmax, "MOST_PAIRS", most_pairs)
    nodes = [node("Add", ["x", "mask"], ["scores"]), node("Softmax", ["scores"], ["y"])]
    assert_encloses_runtime(graph_model(nodes, {"x": [3, 3]}, constants={"mask": np.where(np.tri(3), 0.5, mask)}))
    with pytest.raises(UnsupportedModel, match="a whole row is masked"):
        _ = load_model(graph_model(nodes, {"x": [1, 3]}, constants={"mask": np.full(3, mask)})).network


@pytest.mark.parametrize("comparison", ["Greater", "GreaterOrEqual", "Less", "LessOrEqual"])
@pytest.mark.parametrize("choices", [["x", "c"], ["c", "x"], ["x", "other"]])
def test_where_jumps_only_if_it_must(comparison, choices):
    nodes = [node(comparison, ["x", "c"], ["test"], "switch"), node("Where", ["test", *choices], ["y"])]
    model = graph_model(nodes, {"x": [1, 3]}, constants={"c": 0.25, "other": 0.26})
    assert_encloses_runtime(model)
    assert load_model(model).network.jumps == ("other" in choices)


def subgraph(nodes, inputs, outputs):
    def ports(names):
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]

    return helper.make_graph(nodes, "body", ports(inputs), ports(outputs))


@pytest.mark.parametrize("condition", [True, False])
def test_if_takes_its_constant_branch(condition):
    branches = {
        f"{side}_branch": subgraph([node(op, ["x"], ["z"])], [], ["z"])
        for side, op in (("then", "Relu"), ("else", "Sin"))
    }
    assert_encloses_runtime(
        graph_model([node("If", ["c"], ["y"], **branches)], {"x": [1, 3]}, constants={"c": condition})
    )


def test_scan_runs_along_its_axes():
    body = subgraph([node("Add", ["s", "v"], ["t"]), node("Tanh", ["t"], ["u"])], ["s", "v"], ["u", "t"])
    settings = {"scan_input_axes": [1], "scan_input_directions": [1], "scan_output_axes": [1]}
    scan = node("Scan", ["start", "x"], ["last", "y"], body=body, num_scan_inputs=1, **settings)
    assert_encloses_runtime(graph_model([scan], {"x": [2, 4]}, ["last", "y"], {"start": [0.5, -1.0]}))


def test_feature_vectoriser_pads_and_cuts():
    join = node("FeatureVectorizer", ["a", "b"], ["y"], domain="ai.onnx.ml", inputdimensions=[3, 1])
    assert_encloses_runtime(graph_model([join], {"a": [1, 2], "b": [1, 2]}))


def test_a_mostly_zero_matrix_keeps_only_its_entries():
    rng = np.random.default_rng(0)
    weights = np.zeros((64, 40))
    weights[rng.integers(0, 64, 60), rng.integers(0, 40, 60)] = rng.normal(size=60)
    model = load_model(single_node("MatMul", [3, 64], weights))
    assert_encloses_runtime(model)
    (layer,) = model.network.layers
    assert isinstance(layer, Affine)
    assert layer.weights.shape == (40, 1, np.count_nonzero(weights, axis=0).max())


def test_trilu_clears_its_triangle():
    assert_encloses_runtime(single_node("Trilu", [3, 4], np.array(1), upper=0))


def test_zero_padding_before_max_pool_counts():
    nodes = [node("Pad", ["x", "pads"], ["t"]), node("MaxPool", ["t"], ["y"], kernel_shape=[2, 2])]
    network = load_model(graph_model(nodes, {"x": [1, 1, 2, 2]}, constants={"pads": [0, 0, 1, 1] * 2})).network
    assert output_values(network, np.array([[-1.0, -2.0, -3.0, 4.0]])).tolist() == [[0, 0, 0, 0, 4, 4, 0, 4, 4]]


def test_padding_with_minus_infinity_before_max_pool_never_wins():
    nodes = [node("Pad", ["x", "pads", "fill"], ["t"]), node("MaxPool", ["t"], ["y"], kernel_shape=[2, 2])]
    assert_encloses_runtime(
        graph_model(nodes, {"x": [1, 1, 2, 2]}, constants={"pads": [0, 0, 1, 1] * 2, "fill": -np.inf})
    )


def output_bounds(model, lower, upper):
    network = load_model(model).network
    return [ends[network.outputs] for ends in neuron_bounds(network, lower, upper)]


def test_a_classifier_is_bounded_however_far_apart_its_scores_are():
    model = single_node("Softmax", [1, 3])
    assert_encloses_runtime(model, np.random.default_rng(0).normal(size=(200, 3)) * np.geomspace(1, 1e4, 200)[:, None])
    lower, upper = output_bounds(model, [5000, 0, -1], [6000, 1, 0])
    assert lower[0] > 0.9999 and upper[1] < 1e-30


@pytest.mark.parametrize(("second", "defined"), [("Add", True), ("Sub", False)])
def test_a_distance_is_defined_at_zero(second, defined):
    nodes = [node("Mul", ["a", "a"], ["p"]), node("Pow", ["b", "two"], ["q"]), node(second, ["p", "q"], ["s"])]
    model = graph_model([*nodes, node("Sqrt", ["s"], ["y"])], {"a": [1], "b": [1]}, constants={"two": 2.0})
    _, upper = output_bounds(model, [-3, -4], [3, 4])
    assert upper[0] == pytest.approx(5 if defined else np.inf, rel=1e-5)
