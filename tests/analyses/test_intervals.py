import math

import numpy as np
import pytest
from scipy import stats

from analyses import intervals

TRIALS = 400
LEAST_COVERAGE = 0.925  # 95% less the noise of this many trials


def coverage(interval_of, truth):
    rng = np.random.default_rng(0)
    return np.mean([low <= truth <= high for low, high in (interval_of(rng) for _ in range(TRIALS))])


@pytest.mark.parametrize(("hits", "trials"), [(0, 20), (7, 20), (20, 20), (9356, 10000)])
def test_binomial_is_scipys_exact_interval(hits, trials):
    assert intervals.binomial(hits, trials) == pytest.approx(tuple(stats.binomtest(hits, trials).proportion_ci()))


def test_mean_is_students_interval():
    values = np.random.default_rng(0).normal(size=12)
    assert intervals.mean(values) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_no_data_says_nothing():
    assert intervals.binomial(0, 0) == intervals.proportion([], []) == (0, 1)
    assert intervals.mean([3.0]) == intervals.mean([1.0, 2.0], ["run", "run"]) == intervals.UNKNOWN


@pytest.mark.parametrize(
    ("interval", "operator", "outcome"),
    [
        ((0, 1), "<=", "holds"),
        ((0, 1), "<", "inconclusive"),
        ((1, 2), "<", "violated"),
        ((1, 2), "<=", "inconclusive"),
        ((1, 2), ">=", "holds"),
        ((0, 0.9), ">=", "violated"),
        ((0, 1), ">", "violated"),
        ((math.nan, math.nan), ">=", "inconclusive"),
        (intervals.UNKNOWN, "<=", "inconclusive"),
    ],
)
def test_a_threshold_holds_only_when_the_interval_meets_it(interval, operator, outcome):
    assert intervals.meets(interval, operator, 1) == outcome


@pytest.mark.parametrize(("runs", "a", "b"), [(8, 9, 1), (30, 0.9, 0.1), (100, 0.49, 0.01)])
def test_grouped_proportion_covers_where_the_plain_one_does_not(runs, a, b):
    def draw(rng):
        groups = np.repeat(np.arange(runs), rng.integers(20, 100, runs))
        return rng.random(len(groups)) < rng.beta(a, b, runs)[groups], groups

    assert coverage(lambda rng: intervals.proportion(*draw(rng)), a / (a + b)) >= LEAST_COVERAGE
    assert coverage(lambda rng: intervals.proportion(draw(rng)[0]), a / (a + b)) < 0.75


def test_groups_of_one_row_change_little():
    hits = np.random.default_rng(0).random(2000) < 0.9
    assert intervals.proportion(hits, np.arange(2000)) == pytest.approx(intervals.proportion(hits), abs=1e-4)


def test_skewed_mean_covers_a_heavy_tail():
    assert coverage(lambda rng: intervals.skewed_mean(rng.lognormal(size=40), None), math.exp(0.5)) >= LEAST_COVERAGE


def test_quantile_covers_and_admits_too_few_rows():
    assert coverage(lambda rng: intervals.quantile(rng.random(200), 0.95), 0.95) >= LEAST_COVERAGE
    assert intervals.quantile(np.arange(71.0), 0.95)[1] == math.inf
    assert intervals.quantile(np.arange(72.0), 0.95)[1] == 71
