"""The stated errors cover floating-point execution, and no more than they must."""

from fractions import Fraction

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node as node

from encoders.deviation import deviations
from encoders.evaluate import neuron_values
from encoders.model import load_model
from encoders.network import EXACT
from encoders.precision import ACCURACY
from tests.support.models import dense_model, graph_model
from tests.support.onnx_checks import assert_encloses_runtime, single_node

UNIT = 2.0**-24


def wild(rng, *shape):
    """Values of very different sizes, so that sums cancel and absorb."""
    return rng.normal(size=shape) * 10.0 ** rng.integers(-4, 5, shape)


def dense_samples(low, high):
    rng = np.random.default_rng(0)
    spread = rng.choice([-1, 1], 50_000) * 10 ** rng.uniform(-37, 12, 50_000)
    values = np.concatenate([np.linspace(-20, 20, 150_000), np.linspace(-100, 100, 20_000), spread])
    return values[(low <= values) & (values <= high)]


@pytest.mark.parametrize("function", sorted(ACCURACY.keys() - {"square"}))
def test_stated_accuracy_is_twice_what_onnxruntime_needs(function):
    low, high = {"exp": (-200, 60), "log": (1e-37, 1e30), "sqrt": (0, 1e30), "reciprocal": (1e-29, 1e30)}.get(
        function, (-0.9999, 0.9999) if function == "asin" else (-1e30, 1e30)
    )
    model = single_node(function.capitalize(), ["n", 1])
    assert assert_encloses_runtime(model, dense_samples(low, high), widest=1e-5) <= 0.51


@pytest.mark.parametrize("operator", ["Sigmoid", "Tanh", "Exp", "Sin", "Cos"])
def test_stated_accuracy_in_float64(operator):
    assert_encloses_runtime(single_node(operator, ["n", 1], dtype=np.float64), dense_samples(-200, 60), widest=1e-13)


@pytest.mark.parametrize(
    "operator",
    ["Abs", "Celu", "Cosh", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Selu", "Sinh", "Softsign"],
)
def test_composed_functions_are_enclosed(operator):
    assert_encloses_runtime(single_node(operator, ["n", 1]), dense_samples(-60, 60), widest=1e-5)


def test_approximate_gelu_and_tangent_are_enclosed():
    assert_encloses_runtime(single_node("Gelu", ["n", 1], approximate="tanh"), dense_samples(-60, 60), widest=1e-5)
    assert_encloses_runtime(single_node("Tan", ["n", 1]), dense_samples(-1.5, 1.5), widest=1e-4)


@pytest.mark.parametrize("gate", [0, 2])
def test_gates_of_a_gru_are_enclosed(gate):
    x = dense_samples(-30, 30)[::8]
    weights, bias = np.eye(3)[gate].reshape(1, 3, 1), np.zeros((1, 6))
    bias[0, 2 - gate] = -0.5 if gate else 30
    model = single_node("GRU", [1, len(x), 1], weights, 0 * weights, bias, hidden_size=1)
    assert_encloses_runtime(model, x, widest=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(20))
def test_large_cancelling_weights(seed, dtype):
    rng = np.random.default_rng(seed)
    width, hidden = rng.choice([1, 2, 5, 9, 300], 2)
    first, second = wild(rng, hidden, width), wild(rng, 3, hidden)
    layers = [
        (np.vstack([first, first * (1 + 1e-6)]), np.tile(wild(rng, hidden), 2)),
        (np.hstack([second, -second]), wild(rng, 3)),
    ]
    assert_encloses_runtime(dense_model(layers, dtype=dtype), wild(rng, 40, width), widest=np.inf)


@pytest.mark.parametrize("seed", range(40))
def test_chains_that_are_fused_here_or_by_the_runtime(seed):
    """A convolution, then random constant steps and a skip connection, with biases that cancel."""
    rng = np.random.default_rng(seed)
    big = wild(rng, 16) * 1e3
    constants = {"w": wild(rng, 16, 16, 3, 3), "b": big}
    nodes = [node("Conv", ["x", "w", "b"], ["t0"], pads=[1] * 4)]
    steps = rng.choice(["Add", "Sub", "Mul", "Div", "BatchNormalization", "skip", "by pixel"], rng.integers(1, 5))
    for index, step in enumerate(steps):
        previous, result, c = f"t{index}", ["y" if index == len(steps) - 1 else f"t{index + 1}"], f"c{index}"
        if step == "BatchNormalization":
            statistics = {f"{c}g": wild(rng, 16), f"{c}b": wild(rng, 16), f"{c}m": big, f"{c}v": np.abs(wild(rng, 16))}
            constants |= statistics
            nodes.append(node(step, [previous, *statistics], result))
        elif step == "skip":
            nodes.append(node("Add", [previous, "x"], result))
        else:
            by_channel = {"Add": -big, "Sub": big}.get(step, rng.normal(size=16))[:, None, None]
            constants[c] = wild(rng, 3, 3) if step == "by pixel" else by_channel
            nodes.append(node("Mul" if step == "by pixel" else step, [previous, c], result))
    model = graph_model(nodes, {"x": [1, 16, 3, 3]}, constants=constants)
    assert_encloses_runtime(model, wild(rng, 24, 144) * 10.0 ** rng.integers(-6, 0, (24, 1)), widest=np.inf)


@pytest.mark.parametrize("variable_addend", [False, True])
def test_the_worst_order_of_summation_is_covered_and_nearly_reached(variable_addend):
    """Starting from the addend, as a fused kernel may, each of the terms is just too small to count."""
    terms, nodes = 100, [node("MatMul", ["x", "w"], ["t"]), node("Add", ["t", "b"], ["y"])]
    inputs, constants = {"x": [1, terms], "b": [1, 1]}, {"w": np.ones((terms, 1)), "b": [1.0]}
    (constants if variable_addend else inputs).pop("b")
    network = load_model(graph_model(nodes, inputs, constants=constants)).network
    point = np.array([UNIT] * terms + [1.0])
    in_order = np.cumsum(point[::-1], dtype=np.float32)[-1]
    values = neuron_values(network, point[None, : network.input_count])
    lost = values[0, network.outputs[0]] - in_order
    assert lost <= deviations(network, values)[0, network.outputs[0]] <= 1.05 * lost


def test_underflow_is_covered_even_if_flushed_to_zero():
    network = load_model(dense_model([([[1e-20, 1e20]], [0.0])])).network
    values = neuron_values(network, np.array([[1e-19, 0.0], [0.0, 1e-39]]))
    assert (deviations(network, values)[:, network.outputs] >= values[:, network.outputs]).all()


def test_fusing_does_not_hide_an_overflow():
    nodes = [node("Mul", ["x", "up"], ["t"]), node("Mul", ["t", "down"], ["y"])]
    model = load_model(graph_model(nodes, {"x": [1, 1]}, constants={"up": 1e25, "down": 1e-25}))
    assert model.replay([1e15]) == [np.inf]
    assert np.isinf(deviations(model.network, neuron_values(model.network, np.array([[1e15]])))).all()


def test_a_neuron_that_only_zero_weights_read_stays():
    nodes = [node("Exp", ["x"], ["t"]), node("MatMul", ["t", "w"], ["y"])]
    model = load_model(graph_model(nodes, {"x": [1, 16]}, constants={"w": np.eye(16, 1)}))
    assert np.isnan(model.replay([0] * 15 + [100]))
    assert model.network.layers[0].size == 16


@pytest.mark.parametrize("offset", [0, 3, 30])
@pytest.mark.parametrize("spelled_out", [False, True])
def test_layer_normalisation_far_from_zero(offset, spelled_out):
    steps = [
        node("ReduceMean", ["x", "axes"], ["mean"]),
        node("Sub", ["x", "mean"], ["centred"]),
        node("Pow", ["centred", "two"], ["squares"]),
        node("ReduceMean", ["squares", "axes"], ["variance"]),
        node("Add", ["variance", "epsilon"], ["padded"]),
        node("Sqrt", ["padded"], ["deviation"]),
        node("Div", ["centred", "deviation"], ["standard"]),
        node("Mul", ["standard", "gain"], ["scaled"]),
        node("Add", ["scaled", "gain"], ["y"]),
    ]
    nodes = steps if spelled_out else [node("LayerNormalization", ["x", "gain", "gain"], ["y"])]
    constants = {"axes": [-1], "two": 2.0, "epsilon": 1e-5, "gain": np.linspace(0.5, 2, 12)}
    inputs = np.random.default_rng(0).normal(size=(500, 12)) + offset
    assert_encloses_runtime(graph_model(nodes, {"x": ["n", 12]}, constants=constants), inputs, widest=0.05)


def test_a_cast_down_to_float32_is_charged():
    nodes = [
        node("Mul", ["x", "c"], ["t"]),
        node("Cast", ["t"], ["s"], to=TensorProto.FLOAT),
        node("Cast", ["s"], ["y"], to=TensorProto.DOUBLE),
    ]
    assert assert_encloses_runtime(graph_model(nodes, {"x": [1, 4]}, constants={"c": 0.1}, dtype=np.float64)) > 0.1


def test_exact_operations_are_free():
    nodes = [node("Add", ["x", "zero"], ["a"]), node("Mul", ["a", "one"], ["b"]), node("Neg", ["b"], ["c"])]
    nodes += [node("Abs", ["c"], ["d"]), node("Clip", ["d", "zero", "one"], ["e"]), node("ReduceMax", ["e"], ["y"])]
    network = load_model(graph_model(nodes, {"x": [1, 3]}, constants={"zero": 0.0, "one": 1.0})).network
    assert all(layer.rounding is EXACT and getattr(layer, "slack", EXACT) is EXACT for layer in network.layers)
    (halving,) = load_model(dense_model([([[0.5, 0.0]], [0.0])])).network.layers
    assert np.all(halving.rounding.relative == 0)


@pytest.mark.parametrize("seed", range(30))
def test_slack_covers_the_exact_rational_value_of_a_fused_layer(seed):
    rng = np.random.default_rng(seed)
    dtype, operators = [np.float32, np.float64][seed % 2], rng.choice(["Add", "Mul", "Div"], 4)
    constants = {f"c{index}": dtype(rng.normal()) for index in range(4)}
    names = ["x", "t1", "t2", "t3", "y"]
    nodes = [node(operator, [names[i], f"c{i}"], [names[i + 1]]) for i, operator in enumerate(operators)]
    (layer,) = load_model(graph_model(nodes, {"x": [1, 1]}, constants=constants, dtype=dtype)).network.layers
    slope, offset = Fraction(1), Fraction(0)
    for operator, value in zip(operators, (Fraction(float(c)) for c in constants.values()), strict=True):
        factor = {"Add": 1, "Mul": value, "Div": 1 / value}[operator]
        slope, offset = slope * factor, offset * factor + (value if operator == "Add" else 0)
    weight, bias = Fraction(layer.weights.item()), Fraction(layer.bias.item())
    relative, absolute = (Fraction(float(np.max(part))) for part in (layer.slack.relative, layer.slack.absolute))
    assert abs(weight - slope) <= relative * abs(weight)
    assert abs(bias - offset) <= relative * abs(bias) + absolute
