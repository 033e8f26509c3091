"""The engine, z3 and HiGHS on the same problems, judged by each other and by onnxruntime."""

from decimal import Decimal

import numpy as np
import pytest
from onnx import helper

import workbench
from encoders.model import load_model
from tests.support.models import dense_model, graph_model, random_layers
from tests.support.vnnlib import spec_text

SOLVERS = ["smt", "milp"]
METHODS = ["auto", *SOLVERS]
UNIT = [(0, 1)]


def status(model, text, method, arithmetic="model", timeout=60):
    record = workbench.verify(model, text, method=method, arithmetic=arithmetic, falsify=False, timeout=timeout)
    return record.details["status"]


def chain(*layers):
    return dense_model([(np.array(weights, float), np.array(bias, float)) for weights, bias in layers])


def sampled_maximum(model, inputs):
    points = np.clip(np.random.default_rng(0).uniform(-1.3, 1.3, (4000, inputs)), -1, 1)
    return load_model(model).run(points)[:, 0].max()


@pytest.mark.parametrize("seed", range(8))
def test_all_methods_agree_on_random_networks(seed):
    rng = np.random.default_rng(seed)
    inputs = int(rng.integers(1, 4))
    model = load_model(dense_model(random_layers(rng, [inputs, 5, 4, 2])))
    top, arithmetic = sampled_maximum(model, inputs), ["model", "real"][seed % 2]
    link = ["(<= (+ X_0 X_1) 0.5)"] * (inputs > 1 and seed % 3 == 0)
    for threshold in (top - 0.01, top + 0.002, top + 0.3):
        goal = f"(or (>= Y_0 {threshold}) (and (> Y_1 50) (<= Y_0 Y_1)))"
        answers = {status(model, spec_text([(-1, 1)] * inputs, 2, goal, *link), m, arithmetic) for m in METHODS}
        assert answers == {"violated"} if threshold < top and not link else answers in ({"holds"}, {"violated"})


@pytest.mark.parametrize("method", SOLVERS)
@pytest.mark.parametrize("activation", ["Sigmoid", "Tanh"])
def test_envelopes_are_refined_until_they_decide(activation, method):
    model = load_model(dense_model(random_layers(np.random.default_rng(3), [2, 3, 1]), activation))
    top = sampled_maximum(model, 2)
    assert status(model, spec_text([(-1, 1)] * 2, 1, f"(>= Y_0 {top + 0.02})"), method) == "holds"
    assert status(model, spec_text([(-1, 1)] * 2, 1, f"(>= Y_0 {top - 0.02})"), method) == "violated"


@pytest.mark.parametrize("method", SOLVERS)
def test_products_are_refined_until_they_decide(method):
    nodes = [helper.make_node("Sub", ["one", "x"], ["rest"]), helper.make_node("Mul", ["x", "rest"], ["y"])]
    model = graph_model(nodes, {"x": [1, 1]}, ["y"], {"one": np.ones(1, np.float32)})
    assert status(model, spec_text(UNIT, 1, "(>= Y_0 0.26)"), method) == "holds"
    assert status(model, spec_text(UNIT, 1, "(>= Y_0 0.24)"), method) == "violated"


@pytest.mark.parametrize("method", METHODS)
def test_a_proof_about_reals_is_not_reported_for_float32(method):
    absorbing = chain(([[1]], [2**25]), ([[1]], [-(2**25)]))  # the identity over the reals, and 0 in float32
    text = spec_text([(0.25, 0.5)], 1, "(<= Y_0 0.1)")
    assert status(absorbing, text, method) == "violated"
    assert status(absorbing, text, method, "real") == "holds" or method == "milp"


def test_a_real_proof_alone_is_answered_with_rounding():
    text = spec_text(UNIT, 1, "(> Y_0 1.5)")
    record = workbench.verify(chain(([[3]], [0]), ([[0.25]], [0.75])), text, method="smt")
    assert (record.outcome, record.details["status"]) == ("inconclusive", "rounding")
    assert "--arithmetic real" in record.reason


def test_a_tie_goes_to_exact_arithmetic_and_never_to_tolerances():
    model, strict = chain(([[1]], [0])), spec_text(UNIT, 1, "(> Y_0 1)")
    assert [status(model, strict, method, "real") for method in METHODS] == ["holds", "holds", "undecided"]
    assert {status(model, spec_text(UNIT, 1, "(>= Y_0 1)"), method) for method in METHODS} == {"violated"}


@pytest.mark.parametrize("method", SOLVERS)
@pytest.mark.parametrize("power", [10, 20, 30, 45])
def test_a_narrow_spike_is_never_proved_away(power, method):
    steep = 2.0**power
    model = chain(([[steep]] * 3, [1, 0, -1]), ([[1, -2, 1]], [0]))
    answer = status(model, spec_text([(-1, 2)], 1, "(>= Y_0 0.5)"), method, "real")
    assert answer == "violated" or (method, answer) == ("milp", "undecided")


@pytest.mark.parametrize("method", METHODS)
def test_rows_that_no_input_meets_together_are_vacuous(method):
    links = ["(<= (+ X_0 X_1 X_2) 1.4)", "(>= (+ X_0 X_1) 1)", "(>= (+ X_1 X_2) 1)", "(>= (+ X_0 X_2) 1)"]
    assert status(chain(([[1, 1, 1]], [0])), spec_text(UNIT * 3, 1, "(>= Y_0 0)", *links), method) == "vacuous"


@pytest.mark.parametrize("method", SOLVERS)
def test_a_later_region_may_hold_the_violation(method):
    boxes = "(or (and (>= X_0 0) (<= X_0 1)) (and (>= X_0 2) (<= X_0 3)))"
    assert status(chain(([[1]], [0])), spec_text([(0, 3)], 1, boxes, "(>= Y_0 2.5)"), method) == "violated"
    assert status(chain(([[1]], [0])), spec_text([(0, 3)], 1, boxes, "(<= 1.2 Y_0 1.8)"), method) == "holds"


@pytest.mark.parametrize("method", SOLVERS)
def test_a_solver_is_stopped_at_the_time_limit(method):
    model = load_model(dense_model(random_layers(np.random.default_rng(0), [8, 40, 40, 40, 1])))
    text = spec_text([(-1, 1)] * 8, 1, f"(>= Y_0 {abs(sampled_maximum(model, 8)) * 2 + 1})")
    assert status(model, text, method, timeout=0.5) == "timeout"


def planted(seed):
    """An ill-scaled network, and a spec that the best of some sampled inputs only just violates on onnxruntime."""
    rng = np.random.default_rng(seed)
    layers = [
        (weights * 10 ** rng.uniform(-3, 5, weights.shape), bias * 10 ** rng.uniform(-3, 5, bias.shape))
        for weights, bias in random_layers(rng, [2, 4, 3, 1])
    ]
    model = load_model(dense_model(layers, ["Relu", "Relu", "Tanh"][seed % 3]))
    points = np.clip(rng.uniform(-2, 2, (200, 2)), -1, 1)
    top = model.replay(points[model.run(points).argmax()])[0]
    return model, spec_text([(-1, 1)] * 2, 1, f"(>= Y_0 {Decimal(top)})")


@pytest.mark.parametrize("method", SOLVERS)
@pytest.mark.parametrize("seed", [0, 1, 3, 4, 6, 7])
def test_a_planted_counterexample_is_never_proved_away(seed, method):
    assert status(*planted(seed), method) != "holds"
