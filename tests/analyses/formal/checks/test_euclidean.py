"""Robustness within a Euclidean distance, against the exact distance to a plane and against attacks."""

import math
from fractions import Fraction

import numpy as np
import pytest
from onnx import helper

import workbench
from analyses.claims.argument import Claim
from analyses.claims.ball import BallClaim
from analyses.proofs.ball import BODY, Ball
from encoders.builder import NetworkBuilder
from encoders.evaluate import output_values
from specs.errors import EvidenceError
from specs.query import Query, Region, Row
from tests.support.models import graph_model

EUCLIDEAN = {"perturbation": "euclidean", "threshold": 0}


def plane(count, *after):
    """At the origin, the score changes sign at a distance of exactly 1."""
    weights = np.random.default_rng(0).normal(size=(count, 1))
    nodes = [helper.make_node("Gemm", ["x", "w", "b"], ["z" if after else "y"]), *after]
    return graph_model(nodes, {"x": [1, count]}, ["y"], {"w": weights / np.linalg.norm(weights), "b": [1.0]})


@pytest.mark.parametrize("count", [2, 3, 100])
def test_the_verdict_changes_at_the_distance_to_a_plane(count):
    origin = np.zeros((1, count))
    record = workbench.robustness(plane(count), origin, 0.98, search_up_to=0, **EUCLIDEAN)
    assert (record.outcome, record.basis) == ("holds", "certified")
    record = workbench.robustness(plane(count), origin, 1.1, **EUCLIDEAN)
    assert record.outcome == "violated"
    assert 1 - 1e-6 <= np.linalg.norm(record.counterexample.inputs) <= 1.1
    assert 0.9 <= record.values["smallest_radius"] < 1


def test_a_model_without_proofs_is_attacked_within_the_ball_only():
    origin = np.zeros((1, 3))
    model = plane(3, helper.make_node("Shrink", ["z"], ["s"], lambd=0.0), helper.make_node("Det", ["s"], ["y"]))
    assert workbench.robustness(model, origin, 0.98, search_up_to=0, budget=2, **EUCLIDEAN).outcome == "inconclusive"
    assert workbench.robustness(model, origin, 1.1, search_up_to=0, budget=2, **EUCLIDEAN).outcome == "violated"


def accepts(network, ball, limit, body=BODY):
    """Whether the checker confirms that the output stays above the limit."""
    lower, upper = (tuple(map(Fraction, ball.centre + sign * 1.01 * ball.radii)) for sign in (-1, 1))
    row = Row(((len(lower), Fraction(1)),), Fraction(limit))
    claim = BallClaim(Claim(network, Query(len(lower), 1, (Region(lower, upper, ((row,),)),))), ball)
    try:
        claim.check(body, "model", math.inf, map)
    except EvidenceError:
        return False
    return True


@pytest.mark.parametrize("function", ["relu", "tanh"])
@pytest.mark.parametrize("seed", range(6))
def test_the_checker_rejects_a_limit_that_a_point_of_the_ball_reaches(seed, function):
    random, builder = np.random.default_rng(seed), NetworkBuilder(3)
    values = builder.inputs
    for width in (8, 8):
        sums = builder.affine("", random.normal(size=(width, len(values))), values, random.normal(size=width))
        values = builder.elementwise("", function, sums)
    network = builder.build(builder.affine("", random.normal(size=(1, 8)), values))
    ball = Ball(random.normal(size=3), random.uniform(0.2, 1, 3) * 10.0 ** -(seed % 3))
    directions = random.normal(size=(5000, 3))
    outputs = output_values(
        network, ball.centre + ball.radii * directions / np.linalg.norm(directions, axis=1)[:, None]
    )
    assert not accepts(network, ball, outputs.min())
    if seed % 3 == 2:  # so small a ball leaves little slack
        assert accepts(network, ball, outputs.min() - 0.2 * np.ptp(outputs))
        assert not accepts(network, ball, outputs.min() - 1, b"ball 2\n")


def test_the_checker_allows_for_the_rounding_of_the_inputs():
    builder = NetworkBuilder(2)
    network, ball = builder.build(builder.affine("", [[1.0, 1.0]], builder.inputs)), Ball(np.ones(2), np.full(2, 7e-8))
    assert 2 * float(np.float32(1 - 4.9e-8)) < 2 - 1.1e-7 < 2 - 7e-8 * math.sqrt(2)
    assert not accepts(network, ball, 2 - 1.1e-7)
    assert accepts(network, ball, 2 - 1e-6)
