"""Quantised and float16 models: their bounds enclose what onnxruntime computes, with its optimisers on and off."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from analyses.engine.bounds import Bounder
from encoders.model import load_model
from encoders.operators import pair_sums
from specs.errors import UnsupportedModel
from tests.support.models import graph_model
from tests.support.onnx_checks import EXPORTS
from tests.support.quantised import FORMS, compressed, perceptron, residual_network, runs

node = helper.make_node
RANDOM = np.random.default_rng(0)
CONSTANTS = {
    "w": RANDOM.integers(-64, 65, (32, 8)).astype(np.int8),
    "wide": np.full((32, 8), 127, np.int8),
    "b": RANDOM.normal(size=8),
    "whole": np.arange(8, dtype=np.int32) * 50,
    "s": 0.01,
    "by row": np.linspace(0.01, 0.08, 8)[:, None],
    "t": 0.023,
    "fine": 0.0009,
    "share": 1 / 1200.9,
    "wide zero": np.int16(0),
    "z": np.int8(0),
    "lowest": np.int8(-128),
}
WEIGHTS = node("DequantizeLinear", ["w", "s", "z"], ["W"])


def pair(source, result, scale="s", zero="z"):
    return [
        node("QuantizeLinear", [source, scale, zero], [f"{result} as integers"]),
        node("DequantizeLinear", [f"{result} as integers", scale, zero], [result]),
    ]


def made(nodes, **constants):
    model = graph_model(nodes, {"x": [1, 32]}, constants=CONSTANTS | constants, opset=21)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def assert_encloses(model, count=40):
    """Of single points, some beyond the calibrated range, and of boxes around them. Returns the points' widths."""
    network, random = load_model(model).network, np.random.default_rng(1)
    points = random.uniform(-1.3, 1.3, (count, network.input_count)).astype(np.float32).astype(float)
    actual, bounder, reach = runs(model, points), Bounder(network), random.uniform(0, 0.02, (2, *points.shape))
    for low, high in (bounder.outputs(points - reach[0], points + reach[1]), bounder.outputs(points, points)):
        assert (low <= actual).all() and (actual <= high).all()
    return np.median(high - low) / actual.std()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("parent", [perceptron(0, [12, 32, 32, 4]), residual_network(0)], ids=["dense", "residual"])
def test_bounds_enclose_every_run_and_are_narrow(parent, form):
    assert assert_encloses(compressed(parent, form)) < (1.5 if "dynamic" in form else 0.25)


@pytest.mark.parametrize(
    "nodes",
    [
        [WEIGHTS, node("MatMul", ["x", "W"], ["y"])],  # which onnxruntime runs with activations in int8
        [WEIGHTS, node("Gemm", ["x", "W", "b"], ["y"])],
        [WEIGHTS, *pair("x", "a"), node("MatMul", ["a", "W"], ["y"])],
        [WEIGHTS, *pair("x", "a"), node("Gemm", ["a", "W", "b"], ["c"]), *pair("c", "y", "t")],
        [
            WEIGHTS,
            *pair("x", "a"),
            node("MatMul", ["a", "W"], ["c"]),
            node("Add", ["c", "b"], ["d"]),
            *pair("d", "y", "t"),
        ],
        [  # an integer kernel ignores the bias's own scale
            WEIGHTS,
            *pair("x", "a"),
            node("DequantizeLinear", ["whole", "t"], ["B"]),
            node("Gemm", ["a", "W", "B"], ["c"]),
            *pair("c", "y", "t"),
        ],
        [*pair("x", "a"), node("Relu", ["a"], ["c"]), *pair("c", "y", "t", "lowest")],
        [*pair("x", "a"), *pair("a", "y")],
        [
            *pair("x", "a", "fine", "wide zero"),
            node("Cast", ["a"], ["half"], to=TensorProto.FLOAT16),
            node("Cast", ["half"], ["single"], to=TensorProto.FLOAT),
            *pair("single", "y", "fine", "wide zero"),
        ],
        [
            *pair("x", "a", "t"),
            node("Softmax", ["a"], ["p"]),
            node("Transpose", ["p"], ["c"]),
            *pair("c", "y", "share"),
        ],
        [WEIGHTS, *pair("x", "a"), node("Relu", ["a"], ["c"]), node("MatMul", ["c", "W"], ["y"])],
        [
            node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]),
            node("DequantizeLinear", ["q", "scale", "zero"], ["y"]),
        ],
        [node("DynamicQuantizeMatMul", ["x", "w", "s", "z", "b"], ["y"], domain="com.microsoft")],
    ],
)
def test_bounds_enclose_what_the_optimisers_make_of_a_pattern(nodes):
    assert_encloses(made(nodes), 200)


@pytest.mark.parametrize(("bits", "level", "zeros"), [(4, 0, False), (4, 4, True), (8, 4, False), (2, 0, True)])
def test_packed_weights(bits, level, zeros):
    settings = {"K": 32, "N": 8, "bits": bits, "block_size": 16, "accuracy_level": level, "domain": "com.microsoft"}
    packed, points = (RANDOM.integers(256, size=shape).astype(np.uint8) for shape in ((8, 2, 2 * bits), (8, 1)))
    product = node("MatMulNBits", ["x", "packed", "scales", *["points"] * zeros], ["y"], **settings)
    model = made([product], packed=packed, points=points, scales=RANDOM.uniform(0.01, 0.1, (8, 2)))
    assert assert_encloses(model) < (0.1 if level else 1e-3)


def test_packed_weights_with_negative_scales():
    """The weights are zero, and what remains is the rounding of the zero points' own sum."""
    settings = {"K": 32, "N": 8, "bits": 4, "block_size": 16, "accuracy_level": 4, "domain": "com.microsoft"}
    product = node("MatMulNBits", ["x", "packed", "scales"], ["y"], **settings)
    with np.errstate(divide="ignore"):  # the width is relative to outputs that may all be zero
        assert_encloses(made([product], packed=np.full((8, 2, 8), 0x88, np.uint8), scales=[[1e-9, -1.0]] * 8))


def on_integers(operator, shape, **settings):
    nodes = [
        node("Reshape", ["x", "shape"], ["shaped"]),
        node("QuantizeLinear", ["shaped", "s", "z"], ["q"]),
        node(operator, ["q", "s", "z", "s", "z"], ["r"], domain="com.microsoft", **settings),
        node("DequantizeLinear", ["r", "s", "z"], ["y"]),
    ]
    return made(nodes, shape=shape)


@pytest.mark.parametrize("settings", [{"opset": 11}, {"opset": 11, "axis": 1}, {"opset": 13, "axis": 1}])
def test_the_axis_of_a_softmax_on_integers(settings):
    assert_encloses(on_integers("QLinearSoftmax", [1, 8, 4], **settings))


def test_an_average_on_integers_that_counts_what_ceil_mode_adds_is_refused():
    settings = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1}
    with pytest.raises(UnsupportedModel, match="ceil_mode adds"):
        load_model(on_integers("QLinearAveragePool", [1, 2, 4, 4], **settings)).network_for(["y"])


@pytest.mark.parametrize("path", sorted(EXPORTS.glob("compressed/*.onnx.gz")), ids=lambda path: path.name)
def test_bounds_enclose_the_runs_of_pytorchs_exports(path):
    model = load_model(path)
    assert assert_encloses(model.proto) < (0.4 if pair_sums.COVERED in model.assumptions_for() else 0.05)


def test_both_roundings_of_a_tie_are_covered_and_nothing_else():
    bounder = Bounder(load_model(made(pair("x", "y", "quarter"), quarter=0.25)).network)
    points = np.resize([0.125, 0.13, 100, -100], (1, 32))
    low, high = (ends[0, :4] for ends in bounder.outputs(points, points))
    assert low == pytest.approx([0, 0.25, 31.75, -32], abs=1e-4)
    assert high == pytest.approx([0.25, 0.25, 31.75, -32], abs=1e-4)


def test_float16_is_not_bounded_where_it_can_overflow():
    casts = [node("Cast", ["x"], ["h"], to=TensorProto.FLOAT16), node("Cast", ["h"], ["y"], to=TensorProto.FLOAT)]
    points = np.array([[60_000.0], [66_000.0]]).repeat(32, axis=1)
    high = Bounder(load_model(made(casts)).network).outputs(points, points)[1]
    assert np.isfinite(high[:, 0]).tolist() == [True, False]


def convolutions(channels, groups):
    shapes = {"w0": (channels, 3, 3, 3), "b0": channels, "w1": (8, channels // groups, 2, 2)}
    nodes = [
        node("Conv", ["x", "w0", "b0"], ["z0"], pads=[1] * 4),
        node("Conv", ["z0", "w1"], ["y"], group=groups, strides=[2, 1]),
    ]
    constants = {name: np.random.default_rng(0).normal(size=shape) for name, shape in shapes.items()}
    return graph_model(nodes, {"x": [1, 3, 4, 4]}, constants=constants)


@pytest.mark.parametrize("form", ["qdq", "qdq per channel", "qoperator", "qoperator signed"])
@pytest.mark.parametrize(
    "parent", [perceptron(0, [13, 32, 4]), convolutions(8, 1), convolutions(6, 2)], ids=["dense", "conv", "groups"]
)
def test_bounds_enclose_the_runs_with_weights_of_8_bits(parent, form):
    """On x86 without VNNI, these saturate their sums of pairs."""
    assert_encloses(compressed(parent, form, whole_range=True))


@pytest.mark.parametrize("form", ["dynamic", "dynamic per channel"])
def test_bounds_enclose_dynamic_runs_with_weights_of_8_bits(form):
    assert_encloses(compressed(perceptron(0, [13, 32, 4]), form, whole_range=True), 200)


@pytest.mark.parametrize("dynamic", [False, True])
def test_sums_of_pairs_are_covered_whether_they_saturate_or_not(dynamic):
    nodes = [node("DequantizeLinear", ["wide", "one", "z"], ["W"]), *pair("x", "a", "one", "lowest")]
    product = node("DynamicQuantizeMatMul", ["x", "wide", "one", "z"], ["y"], domain="com.microsoft")
    model = load_model(made([product] if dynamic else [*nodes, node("MatMul", ["a", "W"], ["y"])], one=1.0))
    points = np.array([[255.0] * 32, [255.0, 200.0] * 16, [255.0, 0.0] * 16])
    pairs = 127 * points.reshape(3, 16, 2).sum(axis=2)
    low, high = (ends[:, 0] for ends in Bounder(model.network).outputs(points, points))
    assert (low <= pairs.clip(max=32767).sum(axis=1)).all() and (pairs.sum(axis=1) <= high).all()
    assert dynamic or high[2] - low[2] < 20  # where no pair comes that far
    assert pair_sums.COVERED in model.assumptions_for()


@pytest.mark.parametrize(("weights", "stated"), [("w", False), ("wide", True)])
def test_sums_of_pairs_that_are_not_covered_are_stated(weights, stated):
    nodes = [node("DequantizeLinear", ["stack", "s", "z"], ["W"]), *pair("x", "a", "one", "lowest")]
    model = made([*nodes, node("MatMul", ["a", "W"], ["y"])], one=1.0, stack=CONSTANTS[weights][None])
    assert (pair_sums.ASSUMED in load_model(model).assumptions_for()) is stated


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        (
            [
                node("QuantizeLinear", ["x", "s", "z"], ["q"]),
                node("Add", ["q", "q"], ["wraps"]),
                node("DequantizeLinear", ["wraps", "s", "z"], ["y"]),
            ],
            "arithmetic on int8",
        ),
        (
            [
                node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]),
                node("DequantizeLinear", ["q", "s", "zero"], ["y"]),
            ],
            "dynamically quantised",
        ),
        (
            [
                node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]),
                node("MatMulInteger", ["q", "w", "zero"], ["sums"]),
                node("Cast", ["sums"], ["floats"], to=TensorProto.FLOAT),
                node("Mul", ["scale", "by row"], ["scales"]),
                node("Mul", ["floats", "scales"], ["y"]),
            ],
            "one for each column",
        ),
    ],
)
def test_what_cannot_be_covered_is_refused(nodes, cause):
    with pytest.raises(UnsupportedModel, match=cause):
        load_model(made(nodes)).network_for(["y"])
