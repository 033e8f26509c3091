"""Proofs that the search wrote, on random graphs. The exact checker is the oracle where it applies."""

import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from analyses.engine.bounds import neuron_bounds
from analyses.proofs import boxes
from analyses.proofs.backward import refresh
from analyses.proofs.cases import starting_bounds
from analyses.proofs.enclosure import Enclosure
from analyses.proofs.exact import _Box, _Rules, check_exactly
from analyses.proofs.lines import curve_lines, function_range, mixed
from analyses.proofs.rules import Rules
from encoders.functions import FUNCTIONS
from encoders.network import Affine, Elementwise, Error, Network, opposite_pairs
from tests.support.networks import OPERATIONS, box_query, random_network, row
from tests.support.proofs import mutated, near_miss, proof_by_boxes, proof_by_splits, rejection

LINEAR = [("relu", "relu"), ("maximum",), ("convolution",)]


@pytest.mark.parametrize("prove", [proof_by_boxes, proof_by_splits])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_proof_fits_its_property_and_not_a_false_neighbour(operation, prove):
    seed = OPERATIONS.index(operation)
    arithmetic = ("model", "real")[seed % 2]
    miss = near_miss(np.random.default_rng(seed), ("relu", operation), prove, arithmetic)
    assert rejection(miss.network, miss.true, miss.content, arithmetic) is None
    assert "region 0" in rejection(miss.network, miss.false, miss.content, arithmetic)


@pytest.mark.parametrize("prove", [proof_by_boxes, proof_by_splits])
@pytest.mark.parametrize("operations", [*LINEAR, ("tanh", "product"), ("sin", "log")])
def test_no_mutation_proves_a_false_property(operations, prove):
    rng = np.random.default_rng(1)
    miss = near_miss(rng, operations, prove)
    assert all(rejection(miss.network, miss.false, mutated(rng, miss.content)) for _ in range(30))


@pytest.mark.parametrize("prove", [proof_by_boxes, proof_by_splits])
@pytest.mark.parametrize("operations", LINEAR)
def test_the_exact_checker_agrees(operations, prove):
    rng = np.random.default_rng(2)
    miss = near_miss(rng, operations, prove, width=4)
    assert rejection(miss.network, miss.true, miss.content, checker=check_exactly) is None
    assert rejection(miss.network, miss.false, miss.content, checker=check_exactly)
    for content in (mutated(rng, miss.content) for _ in range(10)):
        exact = rejection(miss.network, miss.true, content, checker=check_exactly)
        assert exact is None or rejection(miss.network, miss.true, content)


@pytest.mark.parametrize("slack", [0.0, 1e-3, 1.5])
@pytest.mark.parametrize("operations", LINEAR)
def test_bounds_hold_the_exact_ones_closely(operations, slack):
    network = random_network(np.random.default_rng(3), 3, operations, 4)
    error = Error(slack, slack / 10)
    layers = (replace(layer, slack=error) if isinstance(layer, Affine) else layer for layer in network.layers)
    network = replace(network, layers=tuple(layers))
    rules, region = Rules(network, "real"), box_query(network, -0.5, 1).regions[0]
    known = Enclosure(rules, *starting_bounds(rules, [region]))
    refresh(known, rules.roles(np.ones(3, bool)))
    ends = Fraction(-1, 2), Fraction(1)
    exact = _Box(_Rules(network, "real"), {0: (Fraction(0), Fraction(0)), 1: ends, 2: ends, 3: ends})
    assert exact.refresh()
    low, high = np.array([exact.bounds[neuron] for neuron in range(network.size)], float).T
    assert (known.low[0] <= low).all() and (high <= known.high[0]).all()
    np.testing.assert_allclose([known.low[0], known.high[0]], [low, high], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "relu"])
def test_lines_and_ranges_enclose_their_function(name):
    rng, function = np.random.default_rng(4), FUNCTIONS[name]
    low = rng.normal(size=2000) * 10 ** rng.uniform(-3, 1.5, 2000)
    high = low + rng.choice([0, 1, 1, 1], 2000) * 10 ** rng.uniform(-15, 1.3, 2000)
    with np.errstate(all="ignore"):
        least, most = function_range(function, low, high)
        low, high, least, most = (each[~np.isnan(least)] for each in (low, high, least, most))
        below, above = mixed(curve_lines(function, low, high, 2.0**-40), rng.uniform(size=len(low)))
    z = np.clip(low + np.linspace(0, 1, 101)[:, None] * (high - low), low, high)
    values, rounding = function.value(z), 2.0**-48 * np.maximum(-least, most)
    assert len(low) > 900
    assert (below[0] * z + below[1] <= values).all() and (values <= above[0] * z + above[1]).all()
    assert (least - rounding <= values).all() and (values <= most + rounding).all()


@pytest.mark.parametrize("width", [1 << 18, 400])
def test_regions_share_batches_and_each_is_judged(monkeypatch, width):
    monkeypatch.setattr(boxes, "BATCH_NEURONS", width)
    monkeypatch.setattr("analyses.engine.transcript.BATCH_NEURONS", width)
    miss = near_miss(np.random.default_rng(0), ("relu", "relu"), proof_by_boxes)
    (true,), (false,) = miss.true.regions, miss.false.regions
    easy = box_query(miss.network, [0, 0], [0, 1], [row({2: 1}, -99)]).regions[0]
    regions = [true, replace(true, cases=()), true, easy, true, true]
    content = proof_by_boxes(miss.network, query := replace(miss.true, regions=tuple(regions)))
    assert rejection(miss.network, query, content) is None
    for number in (0, 2, 4, 5):
        broken = replace(query, regions=(*regions[:number], false, *regions[number + 1 :]))
        assert rejection(miss.network, broken, content).startswith(f"region {number}, box ")


@pytest.mark.parametrize("operation", ["maximum", "convolution", "product", "tanh"])
def test_the_sparse_pass_gives_the_bounds_of_the_dense_one(monkeypatch, operation):
    network = random_network(np.random.default_rng(5), 3, ("relu", operation, "relu"))
    rules, regions = Rules(network, "model"), [box_query(network, low, 1).regions[0] for low in (-1, 0.5)]
    monkeypatch.setattr("analyses.proofs.sparse.MOST_TERMS", 100)
    bounds = []
    for is_sparse in (False, True):
        monkeypatch.setattr(rules, "is_sparse_up_to", lambda _, answer=is_sparse: answer)
        refresh(known := Enclosure(rules, *starting_bounds(rules, regions)), rules.roles(np.ones(3, bool)))
        bounds.append([known.low, known.high])
    np.testing.assert_allclose(*bounds, rtol=1e-11, atol=1e-12)


def test_the_checker_loads_none_of_the_search():
    code = "import sys, analyses.proofs.checker, analyses.proofs.exact; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"analyses.engine", "numba", "llvmlite", "z3", "highspy", "scipy"} & set(loaded)


def differences(operands, bias=0.0, **errors):
    return Affine("d", np.array([[[1.0, -1.0]]]), np.array(operands), np.full(len(operands), bias), **errors)


def test_only_exact_negations_are_opposites():
    operands = [[1, 2], [2, 3], [2, 1], [1, 2], [3, 3], [3, 3], [3, 2], [2, 1]]
    assert opposite_pairs(differences(operands)).tolist() == [[2, 6, 7], [0, 1, 0]]
    uneven = replace(differences(operands), weights=np.array([[[1.0, -2.0]]]))
    inexact = differences(operands, rounding=Error(1e-7)), differences(operands, slack=Error(1e-7))
    assert not any(opposite_pairs(layer).size for layer in (uneven, differences(operands, 1.0), *inexact))


def test_one_pass_bounds_both_of_two_opposites():
    """(x + 1) - (2 x - 1) lies in [1, 3], where intervals give [-1, 5]."""
    lines = Affine("lines", np.array([[[1.0], [2.0]]]), np.array([[1]]), np.array([1.0, -1.0]))
    layers = lines, differences([[2, 3], [3, 2]]), Elementwise("e", "exp", np.array([4, 5]))
    network = Network(1, layers, np.array([6, 7]))
    rules = Rules(network, "real")
    known = Enclosure(rules, *starting_bounds(rules, box_query(network, -1, 1).regions))
    refresh(known, rules.roles(np.ones(1, bool)))
    for low, high in ((known.low[0], known.high[0]), neuron_bounds(network, [-1], [1], "real", optimise=False)):
        assert [*low[4:6], *high[4:6]] == pytest.approx([1, -3, 3, -1])
