"""The bound on a compressed model's difference from its parent holds for every run, and its checker is strict."""

import math
from dataclasses import replace

import numpy as np
import pytest
from onnx import helper

from analyses.claims.closeness import with_activations
from analyses.engine.adjoint_search import AdjointSearch
from analyses.engine.decision import Options
from analyses.proofs.adjoint.chain import Interval, NoChain
from analyses.proofs.adjoint.tree import BODY, Closeness, check_closeness
from analyses.proofs.rules import is_relu
from encoders.evaluate import output_values
from encoders.model import load_model
from encoders.network import Affine
from encoders.precision import half_error
from specs.errors import EvidenceError
from tests.support.checks import checked
from tests.support.models import graph_model
from tests.support.quantised import compressed, perceptron, residual_network, runs

CUBE = np.array([[-1.0] * 6, [1.0] * 6])


def kept(model):
    network = load_model(model).network
    relus = [index for index, layer in enumerate(network.layers) if is_relu(layer) and " end)" not in layer.name]
    return with_activations(network, relus, range(len(network.outputs)))


def bounds(claim, centres, radius, arithmetic="model"):
    difference = claim.difference(arithmetic)
    links = difference.links(Interval(centres - radius, centres + radius))
    outputs = range(len(claim.limits))
    return np.column_stack([difference.largest(links, difference.gradients(links, each), each) for each in outputs])


def test_half_error_is_the_largest_that_rounding_makes():
    values = np.sort(np.exp(np.random.default_rng(0).uniform(-16, 11, 200_000)))
    worst = np.maximum.accumulate(abs(values - values.astype(np.float32).astype(np.float16)))
    assert (worst <= half_error(values)).all()
    assert half_error(np.array([1.0, 1.9, 3000.0])) == pytest.approx([2.0**-12, 2.0**-11, 1.0], rel=1e-2)


@pytest.mark.parametrize("widths", [[6, 2, 1], [6, 8, 8, 8, 2]])
@pytest.mark.parametrize(
    "form", ["qdq", "qdq symmetric", "qdq 16 bits", "qoperator", "float16", "float16 ports", "mixed"]
)
def test_every_run_is_within_the_bound(form, widths):
    parent = perceptron(1, widths)
    twin = compressed(parent, form)
    claim = Closeness(kept(parent), kept(twin), CUBE, np.ones(widths[-1]))
    points = np.random.default_rng(0).uniform(-1.2, 1.2, (1500, 6))  # so some saturate
    seen = abs(runs(twin, points, together=True) - runs(parent, points, together=True)).max(axis=0)
    assert (0.15 if len(widths) > 3 else 0.3) < (seen / bounds(claim, points, 0.0)).max() <= 1
    assert (seen <= bounds(claim, points + 0.2, 0.21)).all()


@pytest.mark.parametrize("seed", range(6))
def test_other_weights_are_within_the_bound(seed):
    random, parent = np.random.default_rng(seed), kept(perceptron(seed, [6, 4, 4, 4, 1][: 2 + seed % 3] + [2]))

    def moved(values):
        return values + random.normal(size=values.shape) * 0.1 ** (1 + seed % 2)

    layers = [
        replace(each, weights=moved(each.weights), bias=moved(each.bias)) if isinstance(each, Affine) else each
        for each in parent.layers
    ]
    twin, centres = replace(parent, layers=tuple(layers)), random.uniform(-1, 1, (200, 6))
    for radius in (0.01, 0.2, 1.0):
        points = (centres + radius * random.choice([-1, 0, 1], (60, 200, 6))).reshape(-1, 6)
        seen = abs(output_values(twin, points) - output_values(parent, points)).reshape(60, 200, 2).max(axis=0)
        ratios = seen / bounds(Closeness(parent, twin, CUBE, np.ones(2)), centres, radius, "real")
        assert (0.9 if radius < 0.1 else 0.1) < ratios.max() <= 1


@pytest.mark.parametrize("form", ["qdq per channel", "qoperator", "float16"])
def test_convolutions_are_within_the_bound(form):
    random, node = np.random.default_rng(0), helper.make_node
    nodes = [node("Conv", ["x", "w0", "b0"], ["z"], pads=[1] * 4), node("Relu", ["z"], ["h"])]
    nodes += [node("Flatten", ["h"], ["flat"]), node("MatMul", ["flat", "w1"], ["y"])]
    constants = {name: random.normal(size=size) for name, size in {"w0": (2, 1, 3, 3), "b0": 2, "w1": (12, 1)}.items()}
    parent = graph_model(nodes, {"x": [1, 1, 2, 3]}, constants=constants)
    twin, points = compressed(parent, form), random.uniform(-1, 1, (300, 6))
    seen = abs(runs(twin, points) - runs(parent, points)).max(axis=0)
    assert 0.2 < (seen / bounds(Closeness(kept(parent), kept(twin), CUBE, np.ones(1)), points, 0.0)).max() <= 1


def test_other_forms_are_left_to_other_proofs():
    network = kept(residual_network(0))
    with pytest.raises(NoChain):
        Closeness(network, network, np.zeros((2, 16)), np.ones(3)).difference("model")


def test_a_false_certificate_is_rejected():
    parent = perceptron(2, [6, 12, 12, 1])
    claim = Closeness(kept(parent), kept(compressed(parent, "float16")), CUBE, np.ones(1))
    claim = replace(claim, limits=0.7 * bounds(claim, np.zeros((1, 6)), 1.0)[0])
    body = AdjointSearch(claim, "model", True).decide(Options(certify=True, budget=20_000)).certificate
    check_closeness(claim, "model", body, math.inf)
    leaf, no_input = (np.array(moves, "<i2").tobytes() for moves in ([-1], [6, -1, -1]))
    for false in (BODY, BODY + leaf, BODY + no_input, body[:-2], body[:-1], body + leaf, body[1:]):
        with pytest.raises(EvidenceError):
            check_closeness(claim, "model", false, math.inf)
    for other in (replace(claim, limits=claim.limits / 2), replace(claim, box=CUBE * 1e200)):
        with pytest.raises(EvidenceError):
            check_closeness(other, "model", body, math.inf)
    assert AdjointSearch(replace(claim, limits=claim.limits / 1000), "model").decide(Options()).status == "undecided"


@pytest.mark.parametrize(
    ("reach", "std", "outcome"), [(1, 1, "holds"), (1, 100, "violated"), (7e4, 1e-9, "not proved")]
)
def test_equivalence_in_many_inputs(reach, std, outcome):
    """The last case overflows."""
    parent, outputs = perceptron(4, [12, 16, 16, 1]), [{"name": "y", "std": std}]
    models = {"small": compressed(parent, "float16"), "parent": parent}
    models = {name: {"path": model, "outputs": outputs} for name, model in models.items()}
    settings = {"model": "small", "reference": "parent", "tolerance": 0.05}
    record = checked("equivalence", settings, models, {"X": [-reach, reach]}, budget=200)
    assert record.outcome in ((outcome,) if reach == 1 else ("violated", "inconclusive"))
    assert outcome != "holds" or (record.basis == "certified" and "gradient" in record.method)
