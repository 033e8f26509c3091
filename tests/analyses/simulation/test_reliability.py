"""Rare failures and Sobol indices, against values that are known in closed form."""

import math

import numpy as np
import pytest
from scipy import stats

import workbench
from analyses.context import Context
from analyses.simulation import rare
from analyses.simulation.check import KIND, Settings
from analyses.simulation.settings import Parameter
from analyses.simulation.space import Space
from benchmarks.rare_events import BETA, PROBLEMS, estimate
from specs.errors import EvidenceError, InputError
from tests.support.checks import rechecked

ONLY = {"search": 0, "explore": 0, "estimate": 0}
STANDARD = {"range": [-9, 9], "normal": {"mean": 0, "std": 1}}


@pytest.mark.parametrize("problem", ["linear", "corner", "noisy", "staircase", "misleading"])
def test_the_interval_covers_a_known_rate_within_a_factor_of_ten(problem):
    _, (low, high), runs = estimate(problem, 100_000, [7])
    assert low <= PROBLEMS[problem][2] <= high <= 10 * low
    assert runs <= 100_000


def _estimated(margin, unsettled=lambda x: np.zeros(len(x), bool)):
    seen = []

    def simulate(points, seeds):
        first = sum(map(len, seen))
        seen.append(points)
        return first + np.arange(len(points)), np.where(
            (margin(points) < 0) | unsettled(points), -np.inf, margin(points)
        )

    subsets = rare.subsets(simulate, 2, 40_000, np.random.default_rng(0))
    points = np.vstack(seen)
    assert len(points) <= 40_000
    return rare.RareEstimate(subsets, None).probability((margin(points) < 0) & ~unsettled(points), unsettled(points))


def test_a_margin_that_stops_falling_bounds_only_as_far_as_it_fell():
    assert _estimated(lambda x: np.ones(len(x))) == (0, (0, pytest.approx(1)))
    _, (low, high) = _estimated(lambda x: np.maximum(1, 4 - x[:, 0]))
    assert low == 0
    assert stats.norm.sf(3) <= high < 0.01


def test_runs_without_a_verdict_count_for_the_upper_end_only():
    _, (low, high) = _estimated(lambda x: 5 - x[:, 0], unsettled=lambda x: x[:, 0] > 3.5)
    assert low == 0
    assert high >= stats.norm.sf(3.5)


@pytest.mark.parametrize("met", [[0.5, 0, 0, 0], [0.5, 5.9, 3, -3]])
def test_a_failure_that_was_met_in_a_thin_region_is_not_estimated_away(met):
    rng, failed = np.random.default_rng(0), []

    def simulate(points, seeds):
        first, margins = sum(map(len, failed)), np.where(abs(points[:, 0] - 0.5) < 1e-5, -1, 6 - points[:, 1])
        failed.append(margins < 0)
        return first + np.arange(len(points)), np.where(margins < 0, -np.inf, margins)

    known = rare.Chains.at(np.array([met], float), simulate, rng)
    found = rare.cross_checked(rare.subsets(simulate, 4, 20_000, rng), simulate, known, 20_000, rng)
    flags = np.concatenate(failed)
    low, high = found.probability(flags, flags)[1]
    assert low <= 2e-5 * stats.norm.pdf(0.5) <= high < 0.01
    assert flags[found.unmeasured].all()


def test_shares_undo_quantiles():
    given = {"a": STANDARD, "b": [0, 1], "c": {"choices": [1, 2, 3], "weights": [1, 8, 1]}, "d": {"choices": [1, 2]}}
    space = Space({name: Parameter.model_validate(each) for name, each in given.items()})
    points = space.snapped(space.drawn(200, np.random.default_rng(0)))
    assert space.snapped(space.quantiles(space.shares(points))) == pytest.approx(points, abs=1e-8)


def test_a_campaign_shows_a_rate_that_its_runs_could_not_show_by_counting(monkeypatch):
    monkeypatch.setattr("analyses.simulation.settings.FEWEST_RARE", 0)
    plant = {"next": {"x": "x"}, "initial": {"x": "(a + b) / sqrt(2)"}, "steps": 1}
    given = {"formula": "x < 3.719016", "scenarios": {"a": STANDARD, "b": STANDARD}, "plant": plant}
    settings, context = Settings.model_validate(given | ONLY | {"rare": 2200, "failure_at_most": 0.002}), Context()
    record = KIND.answer(settings, context)
    low, high = record.intervals["failure_probability"]
    assert (record.outcome, record.basis) == ("holds", "statistical")
    assert 0 < low <= 1e-4 <= high
    record.values["failure_probability"] /= 10
    with pytest.raises(EvidenceError, match="failure_probability"):
        rechecked("simulation", settings, record, context)


def _indices(plant, scenarios, runs):
    settings = {"formula": "always (y < 100)", "scenarios": scenarios, "plant": plant, "sensitivity": runs}
    return workbench.check("simulation", settings | ONLY)


def test_sobol_indices_of_the_ishigami_function():
    plant = {"next": {"y": "y"}, "initial": {"y": "sin(a) + 7 * sin(b)^2 + 0.1 * c^4 * sin(a)"}, "steps": 1}
    record = _indices(plant, dict.fromkeys("abc", (-math.pi, math.pi)), 3100)
    published = {"first_order": (0.3139, 0.4424, 0), "total_effect": (0.5576, 0.4424, 0.2437)}
    for kind, shares in published.items():
        for name, share in zip("abc", shares, strict=True):
            low, high = record.intervals[f"{kind}.{name}"]
            assert low <= share <= high < low + 0.3
    assert "total_effect.seed" not in record.values
    assert record.values["simulations"] <= 3100


def test_a_simulators_own_noise_is_a_factor_and_distributions_count():
    plant = {"next": {"y": "a + w"}, "initial": {"y": -50}, "disturbances": {"w": [-3, 3]}, "steps": 1}
    values = _indices(plant, {"a": STANDARD}, 1024).values
    assert (values["total_effect.a"], values["total_effect.seed"]) == pytest.approx((0.25, 0.75), abs=0.12)


@pytest.mark.parametrize(("key", "least"), [("rare", 20000), ("sensitivity", 256)])
def test_a_budget_too_small_to_mean_anything_is_refused(key, least):
    with pytest.raises(InputError, match=f"{key} to be at least {least}"):
        workbench.simulate("y > 0", lambda scenario: {}, {"a": [0, 1]}, **{key: 100})


def test_a_failure_that_the_seed_alone_causes_is_bounded_by_counting_once_it_is_met(monkeypatch):
    """One seed in 10,000 fails anywhere, a hundred times as often as the margin does."""
    glitches = []

    def margin(points, seeds):
        glitches.append((seeds % 10_000 == 0).any())
        return np.where(seeds % 10_000 == 0, -1, BETA - points[:, 0])

    monkeypatch.setitem(PROBLEMS, "glitch", (3, margin, 1e-4))
    highs = []
    for trial in range(10):
        glitches.clear()
        _, (_, high), _ = estimate("glitch", 100_000, [trial])
        highs += [high] * any(glitches)
    assert len(highs) > 5 and min(highs) >= 1e-4
