"""A neuron has one error for all its readers. Where onnxruntime rounds for each on its own, differences show it."""

from fractions import Fraction

import numpy as np
import onnxruntime
import pytest
from onnx.parser import parse_node

from analyses.proofs.checker import check
from analyses.proofs.exact import check_exactly
from encoders.model import load_model
from encoders.rewrites.refusal import RuntimeDiffers
from tests.support.models import graph_model
from tests.support.networks import box_query, row
from tests.support.proofs import listed, proof_by_boxes, rejection

UNIT = 2.0**-24


def model_of(nodes, x, constants, outputs=("y",)):
    return graph_model(list(map(parse_node, nodes.split(";"))), {"x": x.shape}, list(outputs), constants, x.dtype.type)


def run(model, x):
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    return np.concatenate([result.ravel() for result in results]).astype(float)


def assert_the_difference_is_not_ruled_out(model, x):
    """That of the first two outputs, as onnxruntime has them. One that is off by 0.01 is."""
    network, point, (one, other, *_) = load_model(model).network, x.astype(float).ravel(), run(model, x)
    for sign in (1, -1):
        terms, level = {x.size: sign, x.size + 1: -sign}, sign * (Fraction(one) - Fraction(other))
        met, missed = (box_query(network, point, point, [row(terms, level - gap)]) for gap in (0, Fraction(1, 100)))
        assert not proof_by_boxes(network, met)
        for checker in (check, check_exactly):
            assert rejection(network, met, b"DB" + listed(-1) + b"E", checker=checker)
            assert rejection(network, missed, b"DB" + listed(-1) + b"E", checker=checker) is None


@pytest.mark.parametrize("terms", [1, 2, 16])
@pytest.mark.parametrize("operator", ["Mul", "Div"])
def test_a_scalar_before_a_matmul_may_round_each_sum(operator, terms):
    """Of many columns that are nearly the same, the two that stray furthest apart."""
    rng, columns = np.random.default_rng(0), 20_000
    nodes, scale = f"a = {operator}(x, s); y = MatMul(a, w)", 1.004 if operator == "Mul" else 0.996
    x = np.float32([[1.01] + [1] * (terms - 1)] * 2)
    weights = np.float32([1 + rng.random(columns) / 64, *[UNIT * rng.choice([0.999, 1.001], columns)] * (terms - 1)])
    sums = x[0].astype(float) @ weights
    gains = run(model_of(nodes, x, {"s": scale, "w": weights}), x)[:columns] / sums
    furthest = weights[:, [gains.argmax(), gains.argmin()]]
    assert_the_difference_is_not_ruled_out(model_of(nodes, x, {"s": scale, "w": furthest}), x)


@pytest.mark.parametrize(
    ("nodes", "outputs"),
    [
        ("a = Mul(x, s); y = Sub(a, c)", ["a", "y"]),
        ("a = Mul(x, s); b = Sub(a, c); y = Concat<axis=1>(a, b)", ["y"]),
        ("p = MatMul(x, s); a = Relu(p); y = Sub(a, c)", ["a", "y"]),
    ],
)
def test_a_float16_result_may_be_rounded_for_one_reader_only(nodes, outputs):
    x, constants = np.float16([[1.0225]]), {"s": np.float16([[1.0205]]), "c": np.float16([[1.043]])}
    assert_the_difference_is_not_ruled_out(model_of(nodes, x, constants, outputs), x)


def test_a_rewrite_is_found_across_a_float16_result_with_two_readers():
    x, nodes = np.ones((4, 4), np.float16), "r = Tanh(x); a = Transpose(r); y = MatMul(a, g)"
    with pytest.raises(RuntimeDiffers, match="product with a vector"):
        load_model(model_of(nodes, x, {"g": x[0]}, ["y", "a", "r"])).network  # noqa: B018
