import gc
import time
import weakref
from fractions import Fraction

import numpy as np
import pytest

from analyses.engine import split_tree, subproblems
from analyses.engine.crew import Crew
from analyses.engine.decision import Options
from analyses.engine.driver import decide
from analyses.engine.lemmas import Effort, prove_lemmas
from analyses.engine.root import narrow_bounds
from analyses.engine.solve import solve
from analyses.engine.target import Target
from analyses.engine.workspace import new_domain
from encoders.builder import NetworkBuilder
from encoders.evaluate import neuron_values, output_values
from encoders.network import Error
from specs.query import Query
from tests.support.networks import OPERATIONS, box_query, on_graph, random_network, row, samples

# Few inputs are split, many have their neurons split, and in between both searches run.
INPUT_COUNTS = (2, 10, 70)


def problem(seed, inputs, operations):
    rng = np.random.default_rng(seed)
    network = random_network(rng, inputs, operations)
    radius = 1.0 / np.sqrt(inputs)
    points = samples(rng, -radius, radius, inputs).astype(np.float32).astype(float).clip(-radius, radius)
    return network, radius, points, output_values(network, points)


def status(network, query, confirm=None, **options):
    return decide(network, query, confirm or on_graph(network, query), Options(**{"timeout": 60, **options})).status


@pytest.mark.parametrize("inputs", INPUT_COUNTS)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_planted_violation_is_never_proved(operation, inputs):
    network, radius, _, outputs = problem(3, inputs, ("relu", operation))
    worst = outputs[outputs[:, 0].argmin()]
    planted = [row({inputs: 1}, worst[0] + 1e-9), row({inputs + 1: -1}, -worst[1] + 1e-9)]
    query = box_query(network, -radius, radius, [row({inputs: 1}, -1e6)], planted)
    # Nothing replays, so the search has to go on through the violating part.
    assert status(network, query, lambda _: False, falsify=False, budget=1500) in ("timeout", "undecided")


@pytest.mark.parametrize("inputs", INPUT_COUNTS)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_clear_cases_are_decided(operation, inputs):
    network, radius, _, outputs = problem(4, inputs, (operation, "relu"))
    least, span = outputs[:, 0].min(), np.ptp(outputs[:, 0])
    beyond = span * (0.02 if inputs == 2 else 2.0)
    assert status(network, box_query(network, -radius, radius, [row({inputs: 1}, least - beyond)])) == "holds"
    assert status(network, box_query(network, -radius, radius, [row({inputs: 1}, least + span / 50)])) == "violated"


@pytest.mark.parametrize("inputs", INPUT_COUNTS)
def test_rows_that_only_conflict_together(inputs):
    network, radius, _, outputs = problem(5, inputs, ("relu", "relu"))
    middle = np.median(outputs[:, 0])
    case = [row({inputs: 1}, middle - 0.01), row({inputs: -1}, -middle - 0.01)]
    assert status(network, box_query(network, -radius, radius, case)) == "holds"


@pytest.mark.parametrize("inputs", INPUT_COUNTS)
def test_more_cases_than_lanes_with_only_the_last_violated(inputs):
    network, radius, _, outputs = problem(6, inputs, ("relu", "relu"))
    far = [[row({inputs + index % 2: 1}, -20 - index)] for index in range(40)]
    assert status(network, box_query(network, -radius, radius, *far)) == "holds"
    assert (
        status(network, box_query(network, -radius, radius, *far, [row({inputs: 1}, outputs[:, 0].mean())]))
        == "violated"
    )


def identity(rounding=None):
    builder = NetworkBuilder(1)
    return builder.build(builder.affine("copy", [[1.0]], builder.inputs, rounding=rounding or Error()))


def test_a_margin_within_rounding_is_proved_only_over_the_reals():
    network = identity(Error(1e-3))
    query = box_query(network, 1, 2, [row({1: 1}, 0.9999)])
    assert status(network, query) == "rounding"
    assert status(network, query, arithmetic="real") == "holds"


def test_rounding_an_input_can_leave_the_region():
    network, tenth = identity(), Fraction(1, 10)
    query = box_query(network, 0, tenth, [row({1: -1}, -tenth - Fraction(1, 10**10))])  # float32(0.1) is larger
    assert status(network, query, lambda _: False) == "rounding"


def test_a_tie_is_left_undecided():
    network = identity()
    assert status(network, box_query(network, 0, 1, [row({1: 1}, 0, strict=True)]), lambda _: False) == "undecided"


def test_no_region_is_vacuous_and_no_row_is_a_violation():
    network = identity()
    assert status(network, Query(1, 1, ())) == "vacuous"
    assert status(network, box_query(network, 0, 1, []), falsify=False) == "violated"


def hard_query():
    network = random_network(np.random.default_rng(7), 12, ("relu",) * 6, width=60)
    return network, box_query(network, -3, 3, [row({12: 1}, -7)])


def test_a_budget_ends_at_the_same_place_on_any_number_of_threads():
    network, query = hard_query()
    one, other = (decide(network, query, lambda _: False, Options(budget=2000, threads=count)) for count in (1, 3))
    assert one.status == "timeout"
    assert (one.subproblems, one.proved_share) == (other.subproblems, other.proved_share)


def test_an_interruption_stops_the_search():
    def interrupt(_share):
        raise KeyboardInterrupt

    network, query = hard_query()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        decide(network, query, lambda _: False, Options(timeout=600, progress=interrupt))
    assert time.monotonic() - start < 300  # it did not wait for the timeout


def least_output(network, radius):
    """The exact minimum of the first output, by bisection with the MILP encoding."""
    low, high = -8.0, 8.0
    while high - low > 4e-3:
        query = box_query(network, -radius, radius, [row({network.input_count: 1}, (low + high) / 2)])
        status = solve(network, query, on_graph(network, query), "milp", Options(arithmetic="real")).status
        low, high = ((low + high) / 2, high) if status == "holds" else (low, (low + high) / 2)
    return low, high


@pytest.mark.parametrize("seed", [1, 2])
def test_neuron_splitting_is_complete_near_the_true_minimum(seed):
    network = random_network(np.random.default_rng(seed), 70, ("relu",) * 3, width=6)
    low, high = least_output(network, 0.25)
    assert status(network, box_query(network, -0.25, 0.25, [row({70: 1}, low - 1e-3)]), falsify=False) == "holds"
    assert status(network, box_query(network, -0.25, 0.25, [row({70: 1}, high + 1e-3)]), falsify=False) == "violated"


@pytest.mark.parametrize("operation", ["relu", "tanh", "product"])
def test_lemmas_tighten_deep_bounds_and_still_enclose(operation):
    rng = np.random.default_rng(8)
    network = random_network(rng, 3, (operation,) * 4, width=10)
    with Crew(2) as crew:
        target = Target(network, box_query(network, -1, 1, []).regions[0], "real", bool, crew)
        domain = new_domain(target.packed, target.role, target.low, target.high)
        for steps in (0, 15):
            narrow_bounds(target.packed, domain, crew, steps)
        tuned = (domain.high - domain.low)[network.outputs]
        list(prove_lemmas(target, domain, Effort(16, 4), None))
    values = neuron_values(network, samples(rng, -1, 1, 3, 20000))
    assert (domain.low <= values).all() and (values <= domain.high).all()
    assert ((domain.high - domain.low)[network.outputs] < 0.98 * tuned).all()


def test_an_lp_settles_what_gradient_ascent_leaves(monkeypatch):
    monkeypatch.setattr(subproblems, "STEPS", 0)
    monkeypatch.setattr(split_tree, "ROOT_STEPS", 0)
    builder = NetworkBuilder(70)
    sums = builder.affine("sums", np.kron(np.eye(2), np.ones(35)), builder.inputs)
    network = builder.build(builder.elementwise("relu", "relu", sums))
    # Each row can be met, and so can their plain sum. Only unequal weights show that they conflict.
    rows = [row({70: -1}, -1), row({71: -1}, -1), row({70: 3, 71: 5}, 7.9)]
    assert status(network, box_query(network, -1, 1, rows), falsify=False) == "holds"
    rows[2] = row({70: 3, 71: 5}, 8.1)
    query = box_query(network, -1, 1, rows)
    decision = decide(network, query, on_graph(network, query), Options(falsify=False))
    assert output_values(network, decision.counterexample[None])[0] == pytest.approx([1, 1], abs=0.04)


def test_rows_that_conflict_by_a_hair_along_a_whole_plane():
    builder = NetworkBuilder(3)
    both_signs = builder.affine("sum", [[0.3, -0.5, 0.2], [-0.3, 0.5, -0.2]], builder.inputs)
    size = builder.affine("abs", [[1.0, 1.0]], builder.elementwise("relu", "relu", both_signs))
    network = builder.build([size[0], both_signs[0]])
    assert (
        status(network, box_query(network, 5, 15, [row({3: 1}, 0.158), row({4: -1}, -0.15801)]), budget=10**5)
        == "holds"
    )


def test_a_softmax_of_many_inputs_stays_below_one():
    builder = NetworkBuilder(70)
    leads = builder.affine("leads", np.random.default_rng(9).normal(size=(4, 70)) / 10, builder.inputs)
    total = builder.affine("sum", np.ones((1, 4)), builder.elementwise("exp", "exp", leads), 1.0)
    network = builder.build(builder.elementwise("share", "reciprocal", total))
    assert status(network, box_query(network, -1, 1, [row({70: -1}, -1.001)]), budget=2000) == "holds"


@pytest.mark.parametrize("inputs", INPUT_COUNTS)
@pytest.mark.parametrize("threshold", [-50, 50])
def test_a_decision_lets_go_of_its_network_without_the_garbage_collector(inputs, threshold):
    network = random_network(np.random.default_rng(0), inputs)
    reference = weakref.ref(network)
    gc.disable()
    try:
        status(network, box_query(network, -1, 1, [row({inputs: 1}, threshold)]))
        del network
        assert reference() is None
    finally:
        gc.enable()


def test_the_operand_of_a_relu_that_feeds_a_curve_is_tightened():
    """Each total is near 100 by cancellation, and anything from 30 to 170 by intervals."""
    builder = NetworkBuilder(70, np.float32)
    copies = builder.combine("copies", [(1.0, builder.inputs)])
    kink = builder.elementwise("kink", "relu", copies[0])
    totals = builder.combine("totals", [(70.0, copies), (-70.0, builder.inputs), (0.01, kink)], 100.0)
    squares = builder.elementwise("squares", "square", builder.elementwise("relu", "relu", totals))
    network = builder.build(builder.affine("sum", np.ones((1, 70)), squares))
    query = box_query(network, -0.5, 0.5, [row({70: -1}, -701_000)])
    assert status(network, query, budget=500, falsify=False) == "holds"
