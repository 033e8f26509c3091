import math

import numpy as np
import pytest
from scipy.stats import qmc, truncnorm

from analyses.binding.logs import Trace
from analyses.judging.judge import judge
from analyses.simulation.campaign import Campaign
from analyses.simulation.cases import ranked_failures
from analyses.simulation.finding import campaign_finding
from analyses.simulation.settings import Parameter
from analyses.simulation.space import Space, halton, truncated_normal
from analyses.simulation.stored import Recording
from analyses.simulation.trials import Trial, TrialJudge
from analyses.traces.stl.trace import Options
from specs.expressions.parser import parse_formula


def space_of(**parameters):
    return Space({name: Parameter.model_validate(given) for name, given in parameters.items()})


def conducted(value, space, search=0, explore=0, estimate=0, seed=0, seconds=math.inf, formula="always(y > 0)"):
    judged = TrialJudge(parse_formula(formula), Options())

    def trial(scenario):
        y = value(scenario)
        return (
            Trial(crash=y) if isinstance(y, str) else judged(scenario, Trace(np.zeros(1), {"y": np.array([y], float)}))
        )

    bench = Recording(lambda batch, _: list(map(trial, batch)))
    campaign = Campaign(parse_formula(formula), space, bench, seed, seconds)
    campaign.conduct([], search, explore, estimate)
    return campaign


def recorded(campaign, at_most=None):
    return judge(campaign_finding(campaign, ranked_failures(campaign.runs), "", True, at_most))


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_a_failure_of_one_in_fifty_thousand(seed):
    def distance(scenario):
        return math.dist([scenario[name] for name in "abcd"], (0.3, 0.7, 0.6, 0.15)) - 0.045

    record = recorded(conducted(distance, space_of(**dict.fromkeys("abcd", [0, 1])), search=120, seed=seed))
    assert record.outcome == "violated"
    assert "failure_probability" not in record.values


def test_the_search_leaves_a_shallow_valley():
    def valleys(scenario):
        point = scenario["a"], scenario["b"]
        return min(0.1 + 0.3 * math.dist(point, (0.2, 0.2)), 2 * math.dist(point, (0.8, 0.7)) - 0.01)

    campaigns = (conducted(valleys, space_of(a=[0, 1], b=[0, 1]), 200, 32, seed=seed) for seed in range(20))
    # About half of all seeds find the failure, and random search would on 2%.
    assert sum(recorded(campaign).outcome == "violated" for campaign in campaigns) >= 6


def test_the_estimate_does_not_depend_on_the_search():
    records = [recorded(conducted(lambda s: s["a"] - 0.1, space_of(a=[0, 1]), search, 0, 100)) for search in (0, 40)]
    assert records[0].intervals == records[1].intervals
    assert records[1].values["failures"] > records[0].values["failures"] + 10


def test_the_interval_covers_a_known_probability():
    space = space_of(a={"range": [0, 1], "normal": {"mean": 0.6, "std": 0.3}})
    truth = truncnorm.cdf(0.3, -2, 4 / 3, 0.6, 0.3)
    campaigns = (conducted(lambda s: s["a"] - 0.3, space, estimate=40, seed=seed) for seed in range(60))
    intervals = [recorded(campaign).intervals["failure_probability"] for campaign in campaigns]
    assert sum(low <= truth <= high for low, high in intervals) >= 56
    assert np.mean([high - low for low, high in intervals]) < 0.3


def test_choices_are_drawn_by_their_weights():
    space = space_of(road={"choices": ["dry", "wet"], "weights": [9, 1]})
    roads = [space.scenario(point)["road"] for point in space.drawn(4000, np.random.default_rng(0))]
    assert roads.count("wet") == pytest.approx(400, abs=60)


def test_exploration_has_every_corner_and_covers_the_pairs():
    campaign = conducted(lambda s: 1, space_of(a=[0, 1], b=[2, 3], c={"choices": ["x", "y"]}, d=7), explore=64)
    corners = {(a, b, c, 7) for a in (0, 1) for b in (2, 3) for c in "xy"}
    assert corners <= {tuple(run.scenario[name] for name in "abcd") for run in campaign.runs}
    assert recorded(campaign).values["coverage"] == 1
    assert campaign.space.coverage(np.zeros((1, 3))) == 3 / (16 + 8 + 8)


def test_failures_that_are_alike_are_listed_once():
    campaign = conducted(lambda s: -1 - (s["road"] == "wet"), space_of(road={"choices": ["dry", "wet"]}), explore=32)
    assert [run.scenario["road"] for run in ranked_failures(campaign.runs)] == ["wet", "dry"]


def test_what_is_unknown_never_passes():
    space = space_of(a=[0, 1])
    crashing = conducted(lambda s: "it broke" if s["a"] > 0.8 else 1, space, estimate=100)
    assert recorded(crashing).outcome == recorded(crashing, at_most=0.1).outcome == "inconclusive"
    assert recorded(conducted(lambda s: math.nan if s["a"] > 0.8 else 1, space, explore=20)).outcome == "inconclusive"
    assert recorded(conducted(lambda s: 1, space, estimate=100, seconds=0), at_most=0.9).outcome == "inconclusive"
    vacuous = conducted(lambda s: 1, space, explore=20, formula="always(a > 2 -> y > 0)")
    assert recorded(vacuous).reason.startswith("Vacuous")


def test_an_accepted_probability():
    campaign = conducted(lambda s: s["a"] - 0.1, space_of(a=[0, 1]), estimate=300)
    assert [recorded(campaign, limit).outcome for limit in (0.2, 0.1, 0.02)] == ["holds", "inconclusive", "violated"]


@pytest.mark.parametrize(
    ("threshold", "response", "outcome"), [(0.98, -1, "inconclusive"), (2, 1, "inconclusive"), (0.5, 1, "holds")]
)
def test_runs_that_never_trigger_do_not_dilute_the_rate(threshold, response, outcome):
    campaign = conducted(
        lambda s: response, space_of(a=[0, 1]), estimate=300, formula=f"always(a > {threshold} -> y > 0)"
    )
    record = recorded(campaign, at_most=0.1)
    assert record.intervals["failure_probability"][1] < 0.1
    assert record.outcome == outcome


def test_a_rate_of_at_most_everything_is_no_pass():
    assert recorded(conducted(lambda s: -1, space_of(a=[0, 1]), estimate=20), at_most=1).outcome == "inconclusive"


@pytest.mark.parametrize("dimensions", [1, 2, 5, 12])
def test_the_exploration_is_as_even_as_scipys_halton_sequence(dimensions):
    def mean_discrepancy(draw):
        return np.mean([qmc.discrepancy(draw(np.random.default_rng(seed))) for seed in range(20)])

    ours = mean_discrepancy(lambda rng: halton(96, dimensions, rng))
    assert ours < 1.3 * mean_discrepancy(lambda rng: qmc.Halton(dimensions, seed=rng).random(96))
    assert ours < 0.7 * mean_discrepancy(lambda rng: rng.random((96, dimensions)))


@pytest.mark.parametrize(("low", "high"), [(-2, 1), (-1e-3, 1e-3), (40, 45), (-60, -50), (-100, 100)])
def test_normal_draws_equal_scipys(low, high):
    shares = np.linspace(0, 1, 101)
    assert truncated_normal(shares, low, high) == pytest.approx(truncnorm.ppf(shares, low, high), abs=1e-9)
