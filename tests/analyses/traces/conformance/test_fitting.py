from importlib.resources import files

import numpy as np
import pytest
import yaml
from scipy.linalg import expm
from scipy.optimize import approx_fprime, least_squares

from analyses.traces.conformance import kernels
from analyses.traces.conformance.identifiability import identifiable
from analyses.traces.conformance.mining import Miner
from analyses.traces.conformance.settings import Physics
from analyses.traces.conformance.structure import Structure
from tests.support.conformance import SPRING, spring_run


def example(name):
    file = "linearised.yaml" if name == "insulin" else "physics.yaml"
    return yaml.safe_load((files("workbench") / "examples" / name / file).read_text())


def miner_of(physics, noise=0.01, stride=4, **changes):
    structure = Structure(Physics(**physics | changes))
    reference = np.array([*structure.physics.coefficients.values()])
    noises, variation = np.full(len(structure.physics.observed), noise), np.full(len(reference), 0.02)
    return Miner(structure, reference, noises, variation, stride, structure.physics.window / 6, 0.05)


def respond(rates, initial, times, inputs):
    """States by scipy's matrix exponential, with each input held."""
    square = np.vstack([rates, np.zeros((inputs.shape[1], len(rates[0])))])
    path = [np.array(initial)]
    for step, held in zip(np.diff(times), inputs, strict=False):
        path.append((expm(square * step) @ [*path[-1], *held])[: len(rates)])
    return np.array(path)


def spring_rates(k, c):
    return [[0, 1, 0], [-k / 2, -c / 2, 0.5]]


def signals(run):
    return np.column_stack([run["force"], run["x"]])


@pytest.mark.parametrize("seed", range(12))
def test_the_step_is_the_matrix_exponential(seed):
    random = np.random.default_rng(seed)
    states, step = 1 + seed % 4, 10.0 ** random.uniform(-3, 0.5)
    rates = random.normal(0, 3, (states, states + 2)) * [*[1] * states, 1e4, 1]
    expected = expm(np.vstack([rates, np.zeros((2, states + 2))]) * step) - np.eye(states + 2)
    assert kernels.exact_increment(rates, step) == pytest.approx(expected[:states], rel=1e-9, abs=1e-12)


def test_the_fit_is_scipys_optimum_with_uneven_steps_and_missing_values():
    random = np.random.default_rng(0)
    times, force = np.cumsum(random.uniform(0.05, 0.25, 24)), random.normal(0, 2, (24, 1))
    x = random.normal(respond(spring_rates(5, 0.4), [0.5, -1], times, force)[:, 0], 0.01)
    x[[0, 7, 8]] = np.nan

    def misfits(unknowns):
        predicted = respond(spring_rates(*[4, 0.6] * np.exp(unknowns[2:])), unknowns[:2], times, force)[:, 0]
        return [*np.nan_to_num(predicted - x) / 0.01, *unknowns[2:] / 0.05]

    expected = [4, 0.6] * np.exp(least_squares(misfits, np.zeros(4)).x[2:])
    windows = miner_of(SPRING).feed(times, np.column_stack([force, x]), last=True)
    assert windows.coefficients[-1] == pytest.approx(expected, rel=1e-3)


CASES = {
    "insulin": (
        5.0,
        lambda n, p4, p1, p2, g, p3, v: [[-n, 0, 0, p4, 0], [p2, -p1, 0, 0, 0], [0, -g, -p3, 0, 1 / v]],
        [1, 500],
        lambda n, p4, p1, p2, g, p3, v: [n, p1, p3, v, p2 * p4 * g],
    ),
    "aircraft": (
        0.05,
        lambda aa, aq, ad, qa, qq, qd, tq: [[aa, aq, 0, ad], [qa, qq, 0, qd], [0, tq, 0, 0]],
        [0.4],
        lambda aa, aq, ad, qa, qq, qd, tq: [aa + qq, aa * qq - aq * qa, tq * qd, tq * (qa * ad - aa * qd)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_without_noise_the_transfer_function_is_recovered_within_a_percent(name):
    period, rates, sizes, invariants = CASES[name]
    miner, random = miner_of(example(name), noise=1e-6, stride=1000), np.random.default_rng(1)
    truth = miner.reference * random.uniform(0.92, 1.08, len(miner.reference))
    times = np.arange(0, miner.structure.physics.window + period / 2, period)
    inputs = np.repeat(random.normal(0, sizes, (len(times), len(sizes))), 6, axis=0)[: len(times)]
    output = respond(rates(*truth), [0.1, 0.01, 0.3], times, inputs)[:, 2]
    windows = miner.feed(times, np.column_stack([inputs, output]), last=True)
    assert invariants(*windows.coefficients[-1]) == pytest.approx(invariants(*truth), rel=0.01)
    found = identifiable(miner.totals.equations[:-1, :-1], list(miner.structure.physics.coefficients))
    assert len(found) == len(invariants(*truth))
    if name == "insulin":
        assert set(map(str, found)) == {"n", "p1", "p3", "VoI", "p4 * p2 * G_b"}
    else:
        assert all(len(combination.powers) > 1 for combination in found)


def test_backpropagation_gives_the_gradient_of_the_euler_network():
    run, terms = spring_run(0, samples=15), miner_of(SPRING).structure.terms([4, 0.6])
    inputs = np.column_stack([run["force"], np.ones(15)])
    window = kernels.Samples(run["time"], inputs, run["x"][:, None].copy(), np.full((15, 1), 3.0))

    def cost(unknowns):
        state, total, rates = unknowns[:2], 0, np.array(spring_rates(*[4, 0.6] * np.exp(unknowns[2:])))
        for force, x in signals(run):
            total += (3 * (state[0] - x)) ** 2 / 2
            state = state + 0.2 * rates @ [*state, force]
        return total

    point = np.array([0.2, -0.1, 0.1, -0.2])
    assert kernels.euler_gradient(terms, point, window) == pytest.approx(approx_fprime(point, cost), rel=1e-4)


def test_backpropagation_recovers_the_coefficients_of_euler_data():
    force, state, path = np.repeat([2.0, -2, 1, 3], 6)[:21], np.array([0.5, 0.2]), []
    for push in force:
        path.append(state[0])
        state = state + 0.2 * np.array(spring_rates(4.6, 0.8)) @ [*state, push]
    miner = miner_of(SPRING, noise=1e-3, stride=20, method="backpropagation")
    windows = miner.feed(0.2 * np.arange(21), np.column_stack([force, path]))
    assert windows.coefficients[-1] == pytest.approx([4.6, 0.8], rel=0.03)


@pytest.mark.parametrize("seed", range(8))
def test_pieces_give_the_same_windows_and_gaps_as_the_whole(seed):
    random, run = np.random.default_rng(seed), spring_run(seed, samples=120)
    times, values = run["time"] + np.cumsum(random.random(120) < 0.02), signals(run)
    values[random.random((120, 2)) < [0.01, 0.2]] = np.nan
    whole, in_pieces = miner_of(SPRING), miner_of(SPRING)
    expected = whole.feed(times, values, last=True)
    pieces = [*np.split(np.arange(120), np.sort(random.integers(0, 120, 15 * seed))), np.arange(0)]
    found = [in_pieces.feed(times[part], values[part], last=part is pieces[-1]) for part in pieces]
    assert np.array_equal(np.concatenate([each.times for each in found]), expected.times)
    assert np.concatenate([each.coefficients for each in found]) == pytest.approx(expected.coefficients, rel=1e-6)
    assert (in_pieces.gaps, in_pieces.first_gap) == (whole.gaps, whole.first_gap)


def test_the_induced_network_has_an_edge_for_each_entry_of_a_and_b():
    network = Structure(Physics(**example("insulin"))).network()
    assert {(source, state): label for source, state, label in network.edges(data="label")} == {
        ("i", "i"): "-n",
        ("insulin", "i"): "p4",
        ("i_s", "i_s"): "-p1",
        ("i", "i_s"): "p2",
        ("i_s", "G"): "-G_b",
        ("G", "G"): "-p3",
        ("meal", "G"): "1 / VoI",
    }
    assert [state for state, observed in network.nodes(data="observed") if observed] == ["G"]


def test_sums_powers_and_constant_terms_are_multiplied_out():
    equations = {"x'": "v", "v": "-(k + 2*c) * (x - rest) * sqrt(k) - c^2 / k * v + force"}
    terms = Structure(Physics(**SPRING | {"equations": equations, "constants": {"rest": 3}})).terms([4, -0.5])
    rates = np.zeros((2, 4))
    np.add.at(rates, (terms.rows, terms.columns), terms.factors * np.exp(terms.powers @ np.log([4, 2])))
    assert rates == pytest.approx(np.array([[0, 1, 0, 0], [-56, -1 / 16, 1, 168]]))
