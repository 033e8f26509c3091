"""How often the rare-event interval covers a known failure probability, and how wide it is.

python benchmarks/rare_events.py [--trials 200] [--runs 100000] [--seed 0] [--problems linear ...]

The margins are formulas of standard normal variables, so that the estimator runs without a campaign around it.
"""

import argparse
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from analyses.binding.time import Floats
from analyses.intervals import Interval
from analyses.simulation import rare

BETA = stats.norm.isf(1e-6)
TAIL = stats.norm.sf


def _noise(seeds: rare.Whole) -> Any:
    """A standard normal number that depends on the seed alone."""
    return special.ndtri((seeds + 0.5) / 2**31)


# Each has its dimensions, its margin of points and seeds, and its failure probability.
PROBLEMS: dict[str, tuple[int, Callable[[Any, Any], Any], float]] = {
    "linear": (2, lambda x, _: BETA - x.sum(axis=1) / 2**0.5, 1e-6),
    "linear-100": (100, lambda x, _: BETA - x.sum(axis=1) / 10, 1e-6),
    "sphere": (10, lambda x, _: special.chdtri(10, 1e-6) - (x**2).sum(axis=1), 1e-6),
    "four-regions": (2, lambda x, _: 5 - abs(x).max(axis=1), 1 - (1 - 2 * TAIL(5)) ** 2),
    "corner": (6, lambda x, _: 0.9 - special.ndtr(x).min(axis=1), 1e-6),
    "small-ball": (3, lambda x, _: ((x - 1.5) ** 2).sum(axis=1) - 0.048**2, stats.ncx2.cdf(0.048**2, 3, 6.75)),
    "exponentials": (8, lambda x, _: special.gammainccinv(8, 1e-6) + special.log_ndtr(-x).sum(axis=1), 1e-6),
    "noisy": (3, lambda x, seeds: BETA - (x.sum(axis=1) + _noise(seeds)) / 2, 1e-6),
    "staircase": (4, lambda x, _: np.floor(2 * (BETA - x.sum(axis=1) / 2)) + 0.5, 1e-6),
    # The margin falls along the first axis, but the likely failures lie behind a cliff on the second.
    "misleading": (2, lambda x, _: np.minimum(6 - x[:, 0], 50 * (BETA - x[:, 1])), 1e-6 + TAIL(6)),
}


def estimate(problem: str, runs: int, seed: list[int]) -> tuple[float, Interval, int]:
    """The estimate, its interval and the runs that it took."""
    dimensions, margin, _ = PROBLEMS[problem]
    rng, failed = np.random.default_rng(seed), list[rare.Flags]()

    def simulate(points: Floats, seeds: rare.Whole) -> tuple[rare.Whole, Floats]:
        margins, first = margin(points, seeds), sum(map(len, failed))
        failed.append(margins < 0)
        return first + np.arange(len(points)), np.where(margins < 0, -math.inf, margins)

    subsets = rare.subsets(simulate, dimensions, runs, rng)
    none = rare.Chains(np.empty((0, dimensions)), np.empty(0, int), np.empty(0, int), np.empty(0))
    found = rare.cross_checked(subsets, simulate, none, runs, rng)
    flags = np.concatenate(failed)
    return *found.probability(flags, flags), len(flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--problems", nargs="+", default=list(PROBLEMS), choices=PROBLEMS)
    options = parser.parse_args()
    print("| Problem | Variables | Covered | Covered, within a factor of 10 | Median high / low | Most runs |")
    print("|---|---|---|---|---|---|")
    for problem in options.problems:
        dimensions, _, truth = PROBLEMS[problem]
        _, ends, runs = zip(
            *(estimate(problem, options.runs, [options.seed, n]) for n in range(options.trials)), strict=True
        )
        low, high = np.array(ends).T
        covered = (low <= truth) & (truth <= high)
        ratios = np.divide(high, low, out=np.full(len(low), math.inf), where=low > 0)
        shares = f"{covered.mean():.1%} | {(covered & (ratios <= 10)).mean():.1%}"
        print(f"| `{problem}` | {dimensions} | {shares} | {np.median(ratios):.2g} | {max(runs):,} |", flush=True)


if __name__ == "__main__":
    main()
