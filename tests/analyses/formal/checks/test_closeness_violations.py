"""A difference planted just past the limit is never proved away. No falsifier takes part."""

import math
from dataclasses import replace

import numpy as np
import pytest

from analyses.engine.adjoint_search import AdjointSearch
from analyses.engine.decision import Options
from analyses.proofs.adjoint.chain import ACTIVATION
from analyses.proofs.adjoint.tree import BODY, Closeness, check_closeness
from encoders.evaluate import output_values
from encoders.network import Affine
from specs.errors import EvidenceError
from tests.analyses.formal.checks.test_closeness import CUBE, bounds, kept
from tests.support.quantised import compressed, perceptron, runs

ONE_LEAF = BODY + np.array([-1], "<i2").tobytes()


def refuses(claim, arithmetic):
    with pytest.raises(EvidenceError):
        check_closeness(claim, arithmetic, ONE_LEAF, math.inf)
    assert AdjointSearch(claim, arithmetic).decide(Options(budget=20, threads=1)).status != "holds"


def with_first_layer(network, **changes):
    return replace(network, layers=(replace(network.layers[0], **changes), *network.layers[1:]))


@pytest.mark.parametrize("form", ["qdq", "qoperator", "float16", "float16 ports"])
@pytest.mark.parametrize("reach", [1e-5, 1, 30])  # subnormal in float16, ordinary, and saturated
def test_the_worst_run_seen(form, reach):
    parent = perceptron(3, [6, 3, 3, 1])
    twin, points = compressed(parent, form), np.random.default_rng(0).uniform(-reach, reach, (2000, 6))
    seen = abs(runs(twin, points, together=True) - runs(parent, points, together=True)).max(axis=0)
    claim = Closeness(kept(parent), kept(twin), reach * CUBE, seen.max(axis=0) * (1 - 1e-9))
    assert (seen <= bounds(claim, points, 0.0)).all()
    refuses(claim, "model")


@pytest.mark.parametrize("seed", range(12))
def test_weights_whose_change_cancels_far_from_the_origin(seed):
    """Single precision loses much of this difference."""
    random, parent = np.random.default_rng(seed), kept(perceptron(seed, [6, 4, 1]))
    at, (first, relu, last) = random.uniform(1e6, 2e6, 6), parent.layers
    assert relu.name == ACTIVATION and isinstance(last, Affine)
    parent = with_first_layer(parent, bias=10 - first.weights[0] @ at)
    weights = last.weights * random.uniform(-1, 0, last.weights.shape)
    bias = last.bias + 10 * (last.weights - weights).sum() + 1
    twin = replace(parent, layers=(*parent.layers[:2], replace(last, weights=weights, bias=bias)))
    seen = abs(output_values(twin, at[None]) - output_values(parent, at[None]))[0]
    refuses(Closeness(parent, twin, np.array([at, at]), seen * (1 - 1e-6)), "real")


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
def test_what_is_no_ordinary_number(value):
    parent = kept(perceptron(0, [6, 4, 4, 1]))
    box, bias = CUBE.copy(), parent.layers[0].bias.copy()
    box[int(value > 0), 0] = bias[0] = value
    for claim in (
        Closeness(parent, parent, box, np.ones(1)),
        Closeness(parent, with_first_layer(parent, bias=bias), CUBE, np.full(1, 1e6)),
    ):
        with pytest.raises(EvidenceError):
            check_closeness(claim, "model", ONE_LEAF, math.inf)
