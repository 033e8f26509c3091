import numpy as np
import pytest

from analyses.conformal import lower_threshold, scores_needed, upper_threshold
from specs.errors import InputError


@pytest.mark.parametrize(("count", "alpha", "rank"), [(19, 0.05, 19), (199, 0.05, 190), (99, 0.43, 57), (2, 1 / 3, 2)])
def test_threshold_is_the_conformal_order_statistic(count, alpha, rank):
    scores = np.random.default_rng(0).permutation(count) + 1
    assert upper_threshold(scores, alpha) == rank
    assert lower_threshold(scores, alpha) == count + 1 - rank


@pytest.mark.parametrize("count", [20, 40, 57, 100])
def test_at_most_alpha_of_all_leave_one_out_scores_fall_outside(count):
    scores = np.random.default_rng(count).standard_cauchy(count)
    above = below = 0
    for index, score in enumerate(scores):
        others = np.delete(scores, index)
        above += score > upper_threshold(others, 0.1)
        below += score < lower_threshold(others, 0.05)
    assert (above, below) == (count // 10, count // 20)


def test_too_few_scores_are_refused_with_the_number_that_would_do():
    assert scores_needed(0.05) == 19
    with pytest.raises(InputError, match="18 runs are too few.*at least 19"):
        upper_threshold(np.arange(18), 0.05, unit="runs")
    with pytest.raises(InputError, match="at least 39"):
        upper_threshold(np.arange(38), 0.025)
    with pytest.raises(InputError, match="at least 19"):
        lower_threshold([], 0.05)


@pytest.mark.parametrize("alpha", [0, 1, -0.1, 5, float("nan")])
def test_a_level_outside_the_unit_interval_is_refused(alpha):
    with pytest.raises(InputError, match="between 0 and 1"):
        upper_threshold(np.arange(100), alpha)


def test_nan_is_refused_and_infinity_is_a_score():
    with pytest.raises(InputError, match="not numbers"):
        upper_threshold([1.0] * 30 + [np.nan], 0.05)
    assert upper_threshold([1.0] * 18 + [np.inf], 0.05) == np.inf
