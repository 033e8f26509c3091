"""Sobol indices: the shares of the margin's variance that each parameter accounts for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analyses.binding.time import Floats
from analyses.evidence import Cell, Plot, Series, Table
from analyses.intervals import CONFIDENCE, Interval, clipped
from analyses.judging.finding import Finding
from analyses.simulation.space import Space, halton

NOISE = "seed"
RESAMPLES = 200
MOST_BARS = 20
TITLE = "What drives the margin"


@dataclass(frozen=True)
class Index:
    factor: str
    first_order: float
    total: float
    first_order_interval: Interval
    total_interval: Interval


def factors_of(space: Space) -> list[str]:
    """A signal's values are one factor, and so is all that the simulator draws by itself."""
    return [*dict.fromkeys(space.axes), NOISE]


def design(space: Space, budget: int, rng: np.random.Generator) -> tuple[Floats, NDArray[np.int64]]:
    """Saltelli's points and seeds: samples A and B, and then for each factor A with that factor from B."""
    factors, axes = factors_of(space), np.array(space.axes)
    count = 2 ** int(math.log2(budget / (len(factors) + 2)))
    first, second = map(space.quantiles, np.hsplit(halton(count, 2 * space.dimensions, rng), 2))
    own, other = rng.integers(2**31, size=(2, count))
    points = [first, second, *(np.where(axes == factor, second, first) for factor in factors)]
    return np.vstack(points), np.concatenate([own, other, *(other if each == NOISE else own for each in factors)])


def indices(factors: Sequence[str], margins: Floats, rng: np.random.Generator) -> list[Index]:
    """From the margins of `design`, the most influential first. The intervals are the bootstrap's."""
    from scipy.stats import sobol_indices

    blocks = margins.reshape(len(factors) + 2, 1, -1)
    count = blocks.shape[2]

    def estimate(rows: NDArray[np.int64]) -> Floats:
        chosen = blocks[..., rows]
        result = sobol_indices(func={"f_A": chosen[0], "f_B": chosen[1], "f_AB": chosen[2:]}, n=count)
        return np.array([result.first_order, result.total_order])

    with np.errstate(invalid="ignore"):  # a resample may have no variance
        found = np.clip(estimate(np.arange(count)), 0, 1).T.tolist()
        resampled = [estimate(rng.integers(count, size=count)) for _ in range(RESAMPLES)]
    ends = np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0).T.clip(0, 1).tolist()
    listed = [
        Index(factor, first, total, clipped(first_ends), clipped(total_ends))
        for factor, (first, total), (first_ends, total_ends) in zip(factors, found, ends, strict=True)
        if factor != NOISE or total
    ]
    return sorted(listed, key=lambda index: -round(index.total, 6))


def report(finding: Finding, space: Space, margins: Floats, seed: int) -> None:
    """Add the indices, or why there are none."""
    if lacking := int((~np.isfinite(margins)).sum()):
        finding.assumptions.append(f"There are no Sobol indices: {lacking} of their runs have no finite margin.")
        return
    if not np.ptp(margins):
        finding.assumptions.append("There are no Sobol indices: all of their runs have the same margin.")
        return
    found = indices(factors_of(space), margins, np.random.default_rng(seed))
    rows: list[list[Cell]] = []
    for index in found:
        finding.values |= {
            f"first_order.{index.factor}": index.first_order,
            f"total_effect.{index.factor}": index.total,
        }
        finding.intervals[f"first_order.{index.factor}"] = index.first_order_interval
        finding.intervals[f"total_effect.{index.factor}"] = index.total_interval
        rows.append([index.factor, index.first_order, index.total, *index.total_interval])
    note = (
        f"Sobol indices from {len(margins)} runs (clause 7.3.2): the share of the margin's variance that a parameter "
        f"causes alone, and in total with its interactions. The {CONFIDENCE:.0%} interval is the total's. "
        f"'{NOISE}' is what the simulator draws by itself."
    )
    finding.tables.append(Table(TITLE, ["Parameter", "Alone", "In total", "low", "high"], rows, note))
    names, alone, total = map(list, [*zip(*rows[:MOST_BARS], strict=True)][:3])
    bars = [Series("bar", "alone", names, alone), Series("bar", "in total", names, total)]
    finding.plots.append(Plot(TITLE, bars, "parameter", "share of the variance"))
