"""The tighter error of dot products, against float32 sums in orders that are chosen to lose the most."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import onnxruntime
import pytest
from onnx.helper import make_node

from analyses.engine.bounds import neuron_bounds
from analyses.proofs.checker import check
from analyses.proofs.enclosure import Enclosure
from analyses.proofs.exact import _Box, _Rules, check_exactly
from analyses.proofs.rules import Rules
from encoders.model import load_model
from encoders.network import FAINT, Affine, Error, Network
from tests.support.models import graph_model
from tests.support.networks import box_query, row
from tests.support.proofs import listed, proof_by_boxes, rejection

UNIT, WIDTH = 2.0**-24, 64
ONE_BOX = b"B" + listed(-1) + b"E"


def product_model(weights, bias=0.0, scale=1.0):
    nodes = [make_node("MatMul", ["x", "w"], ["z"]), make_node("Mul", ["z", "s"], ["scaled"])]
    constants = {"w": np.float32(weights)[:, None], "s": np.float32([scale]), "b": np.float32([bias])}
    return graph_model(
        [*nodes, make_node("Add", ["scaled", "b"], ["y"])], {"x": [1, len(weights)]}, constants=constants
    )


def allowed_errors(network, x):
    """At one point: by the checker, the exact checker and the engine."""
    (output,), point = network.outputs, [0.0, *map(float, x)]
    low, high = np.full((2, 1, network.size), [[[-np.inf]], [[np.inf]]])
    low[0, : len(point)] = high[0, : len(point)] = point
    known = Enclosure(Rules(network, "model"), low, high)
    exact = _Box(_Rules(network, "model"), {index: (Fraction(value),) * 2 for index, value in enumerate(point)})
    assert len(network.layers) == 1 and exact.refresh()
    known.enclose(0)
    least, most = neuron_bounds(network, point[1:], point[1:], optimise=False)
    return np.array([known.error[0, output], float(exact.error[output]), (most - least)[output] / 2])


def rounded(value):
    return float(np.float32(value))


def float32_sums(rng, terms):
    """Running sums that pile up one sign first, or greedily stray furthest, and random trees; each also fused."""
    for fused in (False, True):
        leaves = terms if fused else list(map(rounded, terms))
        for sign in (1, -1):
            total = 0.0
            for leaf in sorted(leaves, key=lambda leaf: -sign * leaf):
                total = rounded(total + leaf)
            yield total
            for direction in (1, -1):
                left = sorted(leaves, key=lambda leaf: sign * leaf)
                total, left = rounded(left.pop()), np.array(left)
                while len(left):
                    best = np.argmax(direction * (np.float32(total + left) - (total + left)))
                    total, left = rounded(total + left[best]), np.delete(left, best)
                yield total
        parts = list(leaves)
        while len(parts) > 1:
            one, other = (parts.pop(rng.integers(len(parts))) for _ in range(2))
            parts.append(rounded(rounded(one) + other))
        yield parts[0]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("small", [UNIT * 0.999, UNIT * 1.001])
@pytest.mark.parametrize("zeros", [0, 24])
def test_the_worst_order_comes_within_a_tenth_of_the_bound(sign, small, zeros):
    """Each small term loses half a unit in the last place of 1, before -1 cancels that."""
    x = np.float32([1, *[small] * (WIDTH - zeros - 2), -1, *[FAINT] * zeros]) * sign
    errors = allowed_errors(load_model(product_model(np.ones(WIDTH))).network, x)
    worst = max(abs(total - math.fsum(x)) for total in float32_sums(np.random.default_rng(0), x.tolist()))
    assert (worst <= errors).all() and (worst > 0.9 * errors).all()


@pytest.mark.parametrize("seed", range(40))
def test_no_order_of_summation_passes_the_bound(seed):
    rng = np.random.default_rng(seed)
    weights, x = np.float32(rng.normal(size=(2, WIDTH)))
    x *= np.float32(rng.choice([1, UNIT, FAINT / 8], WIDTH, p=rng.dirichlet([0.3] * 3)))
    bias, scale = rounded(rng.choice([0, 0.1, 30]) * rng.normal()), rounded(rng.choice([1, rng.normal()]))
    if scale == 1:  # a faint operand may yet matter
        weights[abs(x) <= FAINT] *= np.float32(rng.choice([1, 2.0**70]))
    model, products = product_model(weights, bias, scale), weights.astype(float) * x
    folded = (weights * np.float32(scale)).astype(float) * x
    runtime = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x[None]})[0].item()
    results = [rounded(rounded(total * scale) + bias) for total in float32_sums(rng, products.tolist())]
    results += [*float32_sums(rng, [*folded.tolist(), bias]), runtime]
    worst = abs(np.array(results) - math.fsum([*products * scale, bias])).max()
    assert (worst <= allowed_errors(load_model(model).network, x)).all()


def difference(is_dot_product, weights=(1, 1, -1, -1), operands=(1, 1, 1, 1)):
    error = Error(per_term=0.001, is_dot_product=is_dot_product)
    layer = Affine("dense", np.array([[weights]], float), np.array([operands]), np.zeros(1), error)
    return Network(2, (layer,), np.array([3]))


def reaches(network, level, second=0):
    return box_query(network, [1, second], [1, second], [row({2: -1}, -Fraction(level))])


@pytest.mark.parametrize("checker", [check, check_exactly])
def test_the_rule_needs_both_the_promise_of_the_layer_and_the_letter(checker):
    """Four terms of size 1 may be off by 0.016 in any sum, and by 0.010 in a dot product."""
    promised, other = difference(True), difference(False)
    assert rejection(promised, reaches(promised, 0.0101), b"D" + ONE_BOX, checker=checker) is None
    assert rejection(promised, reaches(promised, 0.0099), b"D" + ONE_BOX, checker=checker)
    for network, letter in ((promised, b""), (other, b"D")):
        assert rejection(network, reaches(network, 0.0161), letter + ONE_BOX, checker=checker) is None
        assert rejection(network, reaches(network, 0.0159), letter + ONE_BOX, checker=checker)
    assert rejection(promised, reaches(promised, 1), b"DD" + ONE_BOX, checker=checker)


@pytest.mark.parametrize("checker", [check, check_exactly])
def test_a_faint_operand_pays_with_its_size_and_any_other_as_a_term(checker):
    light, heavy = (difference(True, (1, weight), (1, 2)) for weight in (1, 0.25 / FAINT))
    assert rejection(light, reaches(light, 1.0011, FAINT), b"D" + ONE_BOX, checker=checker) is None
    assert rejection(light, reaches(light, 1.0019, 2 * FAINT), b"D" + ONE_BOX, checker=checker)
    assert rejection(heavy, reaches(heavy, 2.2, FAINT), b"D" + ONE_BOX, checker=checker)


def test_the_search_asks_for_the_rule_once_for_all_regions():
    query = reaches(network := difference(True), 0.0101)
    query = replace(query, regions=query.regions * 2)
    assert rejection(network, query, proof_by_boxes(network, query)) is None


@pytest.mark.parametrize(
    ("nodes", "promises"),
    [
        ([make_node("MatMul", ["x", "w"], ["y"])], True),
        ([make_node("Gemm", ["x", "w", "b"], ["y"])], True),
        ([make_node("ReduceMean", ["x"], ["y"])], False),
        ([make_node("LayerNormalization", ["x", "b"], ["y"])], False),
        ([make_node("DequantizeLinear", ["q", "s"], ["v"]), make_node("MatMul", ["x", "v"], ["y"])], False),
    ],
)
def test_only_products_in_floating_point_make_the_promise(nodes, promises):
    constants = {"w": np.ones((16, 16), "f4"), "b": np.ones(16, "f4"), "q": np.ones((16, 16), "i1"), "s": np.float32(3)}
    layers = load_model(graph_model(nodes, {"x": [1, 16]}, constants=constants)).network.layers
    assert {layer.rounding.is_dot_product for layer in layers if layer.rounding.per_term} == {promises}
