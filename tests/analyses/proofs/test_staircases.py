"""Steps and roundings: their lines, their splits, and what must be rejected at a jump."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

from analyses.engine.crew import Crew
from analyses.engine.decision import Options
from analyses.engine.driver import decide
from analyses.engine.falsify import Falsifier
from analyses.engine.kernels import native
from analyses.engine.solve import solve
from analyses.engine.target import Target, Violation
from analyses.proofs.lines import mixed
from analyses.proofs.staircases import staircase_lines, staircase_range
from encoders.builder import NetworkBuilder
from encoders.evaluate import output_values
from encoders.functions import STAIRCASES, WHOLE_THRESHOLDS
from encoders.network import Error
from tests.support.networks import box_query, on_graph, row, samples
from tests.support.proofs import doubles, listed, mutated, near_miss, proof_by_splits, rejection, singles, unpacked


def staircase(builder, function, x, threshold=0.5):
    if function in WHOLE_THRESHOLDS:
        return builder.whole(function, x, function)
    return builder.step(function, x, threshold, strict=function == "above")


def reaches(network, bound, low, high):
    return box_query(network, low, high, [row({network.input_count: -1}, -Fraction(bound))])


def certified(network, query, arithmetic="model", budget=4000):
    options = Options(budget=budget, certify=True, falsify=False, threads=1, arithmetic=arithmetic)
    decision = decide(network, query, lambda _: False, options)
    if decision.status == "holds":
        assert rejection(network, query, unpacked(decision.certificate), arithmetic) is None
    return decision.status == "holds"


@pytest.mark.parametrize("function", STAIRCASES)
def test_every_line_encloses_every_value(function):
    threshold, grid = np.array(WHOLE_THRESHOLDS.get(function, 0.5)), np.arange(-12, 13) / 4
    grid = np.sort(np.concatenate([grid, np.nextafter(grid, 9), np.nextafter(grid, -9)]))
    low, high = np.array(list(itertools.combinations_with_replacement(grid, 2))).T
    z = grid[:, None]
    values = STAIRCASES[function](z, threshold)
    for is_open in itertools.product([False, True], repeat=2):
        outside = (z < low) | (z > high) | (is_open[0] & (z == low)) | (is_open[1] & (z == high))
        least, most = staircase_range(function, threshold, low, high, is_open)
        assert (outside | ((least <= values) & (values <= most))).all()
        for choice in (0, 0.3, 0.5, 0.8, 1):
            below, above = mixed(staircase_lines(threshold, low, high, least, most, 1e-12), np.array(choice))
            assert (outside | (below[0] * z + below[1] <= values + 1e-15)).all()
            assert (outside | (above[0] * z + above[1] >= values - 1e-15)).all()


def pair(first, second):
    """Neuron 2 minus neuron 3, both steps of the input at 1/2."""
    builder = NetworkBuilder(1)
    one, other = (staircase(builder, function, builder.inputs) for function in (first, second))
    return builder.build(builder.combine("difference", [(1.0, one), (-1.0, other)]))


def one_split(move, point=0.5):
    head = b"N" + listed(0) + listed(2, 3) + listed(move) + doubles(point)
    return head + listed(-1, -1) + singles(1, 1) + singles(0, 0) + bytes(4) + b"E"


POINT_BELOW, POINT_ABOVE = 1, 6  # moves that split the input of a `pair`


@pytest.mark.parametrize(
    ("first", "second", "accepted"),
    [
        ("above", "above", {POINT_BELOW}),
        ("at_least", "at_least", {POINT_ABOVE}),
        ("above", "at_least", {POINT_BELOW, POINT_ABOVE}),
        ("at_least", "above", set()),  # violated at 1/2 and nowhere else
    ],
)
def test_the_point_of_a_split_lies_in_exactly_one_part(first, second, accepted):
    network = pair(first, second)
    query = reaches(network, 0.5, 0, 1)
    assert {move for move in range(11) if not rejection(network, query, one_split(move))} == accepted
    for move, beside in itertools.product((POINT_BELOW, POINT_ABOVE), np.nextafter(0.5, [0, 1])):
        assert rejection(network, query, one_split(move, beside)) or (first, second) == ("above", "at_least")
    assert certified(network, query) == bool(accepted)


@pytest.mark.parametrize("method", ["auto", "smt", "milp"])
@pytest.mark.parametrize(
    ("function", "high", "most"),
    [("above", 0.5, 0), ("at_least", 0.5, 1), ("round", 0.5, 0), ("round", 1.5, 2), ("floor", 2, 2), ("ceil", 2, 2)],
)
def test_a_tie_at_the_end_of_the_region_is_decided_exactly(function, high, most, method):
    builder = NetworkBuilder(1)
    network = builder.build(staircase(builder, function, builder.inputs))
    for bound, status in ((most + 0.5, "holds"), (most - 0.5, "violated")):
        query = reaches(network, bound, -1, high)
        assert solve(network, query, on_graph(network, query), method, Options(timeout=20)).status == status


def test_an_operand_with_an_error_may_fall_on_either_side():
    builder = NetworkBuilder(1)
    x = builder.combine("scale", [(1.0, builder.inputs)], rounding=Error(1e-7))
    network = builder.build(builder.step("step", x, 0.5))
    query, one_box = reaches(network, 0.5, 0, 0.5 - 2.0**-25), b"B" + listed(-1) + b"E"
    assert rejection(network, query, one_box, "real") is None
    assert rejection(network, query, one_box, "model") and not certified(network, query)


def test_an_input_may_be_rounded_onto_the_jump():
    builder = NetworkBuilder(1)
    network = builder.build(builder.step("step", builder.inputs, 0.5, strict=False))
    query = reaches(network, 0.5, 0, 0.5 - 2.0**-40)
    assert certified(network, query, "real") and rejection(network, query, b"B" + listed(-1) + b"E")


def test_a_rounding_is_blocked_where_float64_cannot_hold_its_jumps():
    builder = NetworkBuilder(1, np.float64)
    network = builder.build(builder.whole("round", builder.inputs))
    assert "overflow" in rejection(network, reaches(network, 2.0**60, 0, 2.0**52), b"B" + listed(-1) + b"E")


@pytest.mark.parametrize("function", [*STAIRCASES, "select"])
@pytest.mark.parametrize("inputs", [2, 70])
def test_random_networks_are_certified_just_above_their_maximum_and_never_below(function, inputs):
    rng, builder = np.random.default_rng(inputs), NetworkBuilder(inputs)
    plane = builder.affine("plane", np.eye(2, inputs), builder.inputs)
    z, other = builder.affine("dense", rng.normal(size=(8, 2)), plane, rng.normal(size=8) / 3).reshape(2, 4)
    if function == "select":
        x = builder.select("select", builder.step("step", z), other, other[::-1])
    else:
        x = staircase(builder, function, z)
    network = builder.build(builder.affine("dense", rng.normal(size=(1, 6)), np.append(x, plane)))
    most = output_values(network, samples(rng, -1, 1, inputs, 20_000)).max()
    assert certified(network, reaches(network, most + 0.15, -1, 1))
    query = reaches(network, most - 0.05, -1, 1)
    assert not certified(network, query, budget=300)
    for method in ("auto", "milp"):
        assert solve(network, query, on_graph(network, query), method, Options(timeout=20)).status == "violated"


@pytest.mark.parametrize("function", STAIRCASES)
def test_no_mutation_of_a_proof_with_jumps_proves_a_false_property(function):
    rng = np.random.default_rng(1)
    miss = near_miss(rng, ("relu", function), proof_by_splits, width=4)
    assert rejection(miss.network, miss.true, miss.content) is None
    assert rejection(miss.network, miss.false, miss.content)
    assert all(rejection(miss.network, miss.false, mutated(rng, miss.content)) for _ in range(20))


def test_gradient_steps_get_through_steps_and_a_saturated_sigmoid():
    rng, builder = np.random.default_rng(0), NetworkBuilder(200)
    signs = rng.choice([-1.0, 1.0], 200)
    steps = builder.step("step", builder.combine("flip", [(signs, builder.inputs)]))
    logit = builder.affine("count", np.full((1, 200), 100.0), steps, -19_000)
    network = builder.build(builder.elementwise("sigmoid", "sigmoid", logit))
    query = reaches(network, 0.5, -1, 1)
    with Crew(1) as crew, pytest.raises(Violation):
        native.load()
        Falsifier(Target(network, query.regions[0], "model", on_graph(network, query), crew), 0).attempt()
