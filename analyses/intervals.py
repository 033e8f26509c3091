"""Two-sided confidence intervals, and the rule that compares one with a threshold."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analyses.evidence import Outcome

Interval = tuple[float, float]

CONFIDENCE = 0.95
UNKNOWN: Interval = (-math.inf, math.inf)


def meets(interval: Interval, operator: str, threshold: float) -> Outcome:
    """A threshold holds only when the whole interval meets it, and is violated only when none of it does."""
    low, high = interval
    if operator in (">=", ">"):
        return meets((-high, -low), operator.replace(">", "<"), -threshold)
    if {"<=": high <= threshold, "<": high < threshold}[operator]:
        return "holds"
    return "violated" if (low > threshold if operator == "<=" else low >= threshold) else "inconclusive"


def binomial(successes: float, trials: float, confidence: float = CONFIDENCE) -> Interval:
    """Clopper and Pearson's exact interval. The counts may be effective ones, which need not be whole."""
    low, high = binomials(successes, trials, confidence)
    return float(low), float(high)


def binomials(
    successes: ArrayLike, trials: ArrayLike, confidence: float = CONFIDENCE
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The lower and the upper ends of `binomial` for arrays of counts."""
    from scipy.special import betaincinv

    hits = np.asarray(successes, dtype=np.float64)
    misses = np.asarray(trials) - hits
    tail = (1 - confidence) / 2
    low = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0.0)
    return low, np.where(misses > 0, 1 - betaincinv(misses, hits + 1, tail), 1.0)


def proportion(hits: ArrayLike, groups: ArrayLike | None = None, confidence: float = CONFIDENCE) -> Interval:
    """The share of true rows, or the mean of values in [0, 1]. Rows of one group may depend on each other.

    With groups, the count of trials is Korn and Graubard's effective one. One more group is imagined to have gone
    the other way, since a few runs that all went well say nothing about how whole runs fail.
    """
    values = np.asarray(hits, dtype=np.float64)
    if groups is None or not len(values):
        return binomial(values.sum(), len(values), confidence)
    sizes, sums = group_sums(values, groups)
    share = float(values.mean())
    independent = sizes.sum() ** 2 / (sizes @ sizes)  # the trials that are left if each group acts as one row
    variance = _variance_of_mean(sizes, sums)
    trials = share * (1 - share) / variance if variance > 0 else math.inf
    trials = min(max(min(trials, len(values)) * _few_groups_factor(len(sizes), confidence), independent), len(values))
    low, high = binomial(share * trials, trials, confidence)
    unseen = binomial(0, independent, confidence)[1]
    return min(low, share * (1 - unseen)), max(high, share + (1 - share) * unseen)


def mean(values: ArrayLike, groups: ArrayLike | None = None, confidence: float = CONFIDENCE) -> Interval:
    """Student's interval, with a cluster-robust variance where rows of one group may depend on each other."""
    numbers = np.asarray(values, dtype=np.float64)
    sizes, sums = group_sums(numbers, groups)
    if len(sizes) < 2:
        return UNKNOWN
    margin = student(len(sizes) - 1, confidence) * math.sqrt(_variance_of_mean(sizes, sums))
    return float(numbers.mean() - margin), float(numbers.mean() + margin)


def student(freedom: float, confidence: float = CONFIDENCE) -> float:
    """How many standard errors a two-sided interval reaches to each side."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + confidence) / 2))


def group_sums(values: NDArray[Any], groups: ArrayLike | None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each group's number of rows and sum of values. Without groups, each row is its own."""
    if groups is None:
        return np.ones(len(values)), values
    _, codes, sizes = np.unique(np.asarray(groups), return_inverse=True, return_counts=True)
    return sizes.astype(np.float64), np.bincount(codes, values)


def _variance_of_mean(sizes: NDArray[Any], sums: NDArray[Any]) -> float:
    if len(sizes) < 2:
        return math.inf
    residuals = sums - sizes * (sums.sum() / sizes.sum())
    return float(residuals @ residuals / sizes.sum() ** 2 * len(sizes) / (len(sizes) - 1))


def _few_groups_factor(count: int, confidence: float) -> float:
    return (student(math.inf, confidence) / student(count - 1, confidence)) ** 2 if count > 1 else 0.0
