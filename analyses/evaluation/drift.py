"""Whether, and how far, one column's distribution differs between two independent samples."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encoders.network import Floats

LEAST_EXPECTED = 5  # rows in a cell of the chi-squared test
MOST_LEARNED, MOST_SCORED = 5000, 50_000  # rows of each sample
KOLMOGOROV_MEAN = 0.87  # the mean of sqrt(n) sup |empirical - true| is below this


@dataclass(frozen=True)
class Shift:
    """`distance` is the largest difference in the share of rows below any value, or in any set of categories."""

    test: str
    distance: float
    p_value: float
    bias: float  # the most that noise is expected to add to the distance
    sizes: tuple[int, int]

    def margin(self, confidence: float) -> float:
        """One row moves the distance by at most one over its sample's size (McDiarmid's inequality)."""
        if not all(self.sizes):
            return math.inf
        return math.sqrt(math.log(2 / (1 - confidence)) / 2 * sum(1 / size for size in self.sizes))


def numeric_shift(reference: Floats, current: Floats) -> Shift:
    from scipy import stats

    sizes = len(reference), len(current)
    if not all(sizes):
        return Shift("Kolmogorov-Smirnov", 0.0, 1.0, 0.0, sizes)
    result = stats.ks_2samp(reference, current, method="exact" if max(sizes) <= 200 else "asymp")
    bias = KOLMOGOROV_MEAN * sum(size**-0.5 for size in sizes)
    return Shift("Kolmogorov-Smirnov", float(result.statistic), float(result.pvalue), bias, sizes)


def category_counts(reference: NDArray[Any], current: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The categories, and [2, categories] their rows in each sample."""
    names, codes = np.unique(np.concatenate([reference, current]), return_inverse=True)
    return names, np.array([np.bincount(part, minlength=len(names)) for part in np.split(codes, [len(reference)])])


def categorical_shift(reference: NDArray[Any], current: NDArray[Any]) -> Shift:
    """Categories too rare for the test are pooled."""
    from scipy import stats

    sizes, (_, counts) = (len(reference), len(current)), category_counts(reference, current)
    shares = counts / np.array(sizes)[:, None]
    bias = sum(math.sqrt(counts.shape[1] / size) / 2 for size in sizes)
    common = counts.sum(axis=0) * min(sizes) / sum(sizes) >= LEAST_EXPECTED
    cells = np.column_stack([counts[:, common], counts[:, ~common].sum(axis=1)]) if counts.shape[1] > 2 else counts
    cells = cells[:, cells.any(axis=0)]
    exact = cells.shape[1] == 2
    p_value = (stats.fisher_exact if exact else stats.chi2_contingency)(cells).pvalue
    return Shift(
        "Fisher" if exact else "chi-squared", np.abs(shares[0] - shares[1]).sum() / 2, float(p_value), bias, sizes
    )


def separating_scores(reference: Floats, current: Floats, *, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The classifier two-sample test (Lopez-Paz and Oquab): one column in which two samples of [rows, columns] differ.

    A forest learns on half of each sample and scores the other half, so a test on the scores keeps its level.
    """
    from sklearn.ensemble import ExtraTreesClassifier

    if not (size := min(len(reference) // 2, len(current) // 2, MOST_LEARNED)):
        return np.empty(0), np.empty(0)
    sides = [side[rng.permutation(len(side))[: size + MOST_SCORED]].astype(float) for side in (reference, current)]
    # The forest cuts a column anywhere between its extremes, so one outlier would blind it. Ranks have none.
    for columns in zip(*(side.T for side in sides), strict=True):
        levels = np.unique([column[:size] for column in columns])
        for column in columns:
            column[:] = np.searchsorted(levels, column)
    forest = ExtraTreesClassifier(min_samples_leaf=5, random_state=int(rng.integers(2**31)))
    forest.fit(np.vstack([side[:size] for side in sides]), np.repeat([0, 1], size))
    before, after = (forest.predict_proba(side[size:])[:, 1] for side in sides)
    return before, after


def holm(p_values: Floats) -> Floats:
    """Adjusted so that the chance of any false alarm stays at the level, however the tests depend on each other."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
