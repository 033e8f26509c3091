"""Two-sided confidence intervals, and the rule that compares one with a threshold."""

import math
from bisect import bisect_left
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analyses.evidence import Outcome

Interval = tuple[float, float]

CONFIDENCE = 0.95
FEWEST_UNITS = 10  # for a mean without limits: fewer rows or groups show too little of its tail
# The heaviest tails that a mean without limits allows for, as Pareto shapes. Student's t with 3 degrees has 1/3.
TAIL, TAIL_OF_SQUARES = 0.4, 0.8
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
    """The share of true rows. Rows of one group may depend on each other.

    With groups, the interval also leaves room for a kind of group that was not drawn: a few runs that all went
    well say little about how often a whole run fails, however many rows they have.
    """
    values = np.asarray(hits, dtype=np.float64)
    if groups is None or not len(values):
        return binomial(values.sum(), len(values), confidence)
    share, trials = float(values.mean()), effective_trials(values, groups, confidence)
    low, high = binomial(share * trials, trials, confidence)
    unseen = binomial(0, independent_units(len(values), groups), confidence)[1]
    return min(low, share * (1 - unseen)), max(high, share + (1 - share) * unseen)


def effective_trials(hits: NDArray[Any], groups: ArrayLike | None, confidence: float = CONFIDENCE) -> float:
    """Korn and Graubard's count of independent trials that would give a share the same variance."""
    if groups is None:
        return len(hits)
    sizes, sums = group_sums(hits, groups)
    share, variance = float(hits.mean()), _variance_of_mean(sizes, sums)
    trials = min(share * (1 - share) / variance, len(hits)) if variance > 0 else 0.0
    few_groups = (student(math.inf, confidence) / student(max(1, len(sizes) - 1), confidence)) ** 2
    return max(trials * few_groups, independent_units(len(hits), groups))


def independent_units(rows: int, groups: ArrayLike | None) -> float:
    """How many units are left if each group acts as one row. Unequal groups count for fewer (Kish)."""
    if groups is None:
        return rows
    sizes, _ = group_sums(np.zeros(rows), groups)
    return float(sizes.sum() ** 2 / dot(sizes, sizes))


def typical_weight(weights: NDArray[Any], groups: ArrayLike | None) -> float:
    """The share of a weighted mean that a typical unit has: one over Kish's number of units."""
    shares = group_sums(weights, groups)[1] / weights.sum()
    return dot(shares, shares)


def mean(values: ArrayLike, groups: ArrayLike | None = None, confidence: float = CONFIDENCE) -> Interval:
    """Student's interval, with a cluster-robust variance where rows of one group may depend on each other."""
    numbers = np.asarray(values, dtype=np.float64)
    return around(float(numbers.mean()), numbers, groups, (0, 0), confidence) if len(numbers) else UNKNOWN


def skewed_mean(
    values: NDArray[Any],
    groups: ArrayLike | None,
    confidence: float = CONFIDENCE,
    limits: Interval = UNKNOWN,
    *,
    tail: float = TAIL,
    unseen: Interval = (math.inf, -math.inf),
) -> Interval:
    """The mean of a loss, which rare large values decide. It leaves room for a few units beyond all that were drawn.

    Such a unit lies at a limit. Without one it lies 1 / (1 - tail) times as far out as the most extreme unit, which is
    its mean under a Pareto tail of that shape, or at the end of `unseen` if that is further.
    """
    sizes, sums = group_sums(values, groups)
    centre, units = float(values.mean()), independent_units(len(values), groups)
    seen = (np.min(sums / sizes), np.max(sums / sizes)) if len(sizes) >= FEWEST_UNITS else UNKNOWN
    low, high = (centre + (end - centre) / (1 - tail) for end in seen)
    beyond = min(low, unseen[0]), max(high, unseen[1])
    lowest, highest = (limit if math.isfinite(limit) else end for limit, end in zip(limits, beyond, strict=True))
    steps = (centre - lowest) / units, (highest - centre) / units
    return clipped(around(centre, values, groups, steps, confidence), *limits)


def around(
    estimate: float, influence: NDArray[Any], groups: ArrayLike | None, steps: Interval, confidence: float = CONFIDENCE
) -> Interval:
    """The interval of a figure whose error is, to first order, that of the mean of `influence`.

    `steps` say how far one more unit could move the figure down and up.
    """
    sizes, sums = group_sums(influence, groups)
    variance = _variance_of_mean(sizes, sums)
    below, above = (margin(variance, step, len(sizes), confidence) for step in steps)
    return estimate - below, estimate + above


def margin(variance: float, step: float, units: float, confidence: float = CONFIDENCE) -> float:
    """The d with d^2 = t^2 (variance + d step). As in Wilson's interval, a truth further off has more variance."""
    if units < 2:
        return math.inf
    reach = student(units - 1, confidence) ** 2
    return float(reach * step / 2 + math.sqrt((reach * step / 2) ** 2 + reach * variance))


def quantile(
    values: NDArray[Any], level: float, groups: ArrayLike | None = None, confidence: float = CONFIDENCE
) -> Interval:
    """Order statistics that enclose a quantile of any distribution. With too few rows, an end is infinite."""
    from scipy.special import bdtr

    units, tail = int(independent_units(len(values), groups) + 1e-9), (1 - confidence) / 2
    below, above = (bisect_left(range(units + 1), p, key=lambda k: bdtr(k, units, level)) for p in (tail, 1 - tail))
    padded = np.concatenate([[-math.inf], np.sort(values), [math.inf]])
    return float(padded[below * len(values) // units]), float(padded[-(-above * len(values) // units) + 1])


def clipped(interval: Interval, lowest: float = 0.0, highest: float = 1.0) -> Interval:
    return max(lowest, interval[0]), min(highest, interval[1])


def jointly(count: int, confidence: float = CONFIDENCE) -> float:
    """The confidence that each of several intervals needs for all to hold together (Bonferroni)."""
    return 1 - (1 - confidence) / max(1, count)


def student(freedom: float, confidence: float = CONFIDENCE) -> float:
    """How many standard errors a two-sided interval reaches to each side."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + confidence) / 2))


def group_sums(values: NDArray[Any], groups: ArrayLike | None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each group's number of rows and sum of values. Without groups, each row is its own."""
    if groups is None:
        return np.ones(len(values)), values
    codes = np.asarray(groups)
    if codes.dtype.kind != "i" or not len(codes) or codes.min() < 0 or codes.max() > 4 * len(codes):
        codes = np.unique(codes, return_inverse=True)[1]
    sizes = np.bincount(codes).astype(np.float64)
    return sizes[sizes > 0], np.bincount(codes, values)[sizes > 0]


def dot(one: NDArray[Any], other: NDArray[Any]) -> float:
    """Without BLAS, whose threads wait for each other far longer than this takes when the cores are busy."""
    return float(np.einsum("i,i", one, other))


def _variance_of_mean(sizes: NDArray[Any], sums: NDArray[Any]) -> float:
    if len(sizes) < 2:
        return math.inf
    residuals = sums - sizes * (sums.sum() / sizes.sum())
    return float(dot(residuals, residuals) / sizes.sum() ** 2 * len(sizes) / (len(sizes) - 1))
