"""Times checks on a large seeded tree ensemble, and prints a Markdown table.

python -m benchmarks.trees [--trees 1000] [--depth 6] [--features 50]

The trees are random, full, and rise in their first ten features as those trained with monotone constraints do.
The times include importing the model and checking the certificates, but not importing the libraries.
"""

import argparse
import time
from typing import Any

import numpy as np

import workbench
from analyses.engine.kernels import native
from tests.support.trees import first_generation, tree_model

CONSTRAINED = 10
BINS = 256
LEAF_SIZE = 0.05


def constrained_tree(rng: np.random.Generator, features: int, depth: int, low: float, high: float) -> Any:
    """A split on a constrained feature also splits the range of the leaves' values, as in XGBoost and LightGBM."""
    if not depth:
        return [float(rng.uniform(low, high))]
    feature, middle = int(rng.integers(features)), rng.uniform(low, high)
    ranges = [(low, middle), (middle, high)] if feature < CONSTRAINED else [(low, high)] * 2
    children = [constrained_tree(rng, features, depth - 1, *ends) for ends in ranges]
    return "BRANCH_LT", feature, int(rng.integers(1, BINS)) / BINS, *children, 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("--trees", 1000), ("--depth", 6), ("--features", 50)):
        parser.add_argument(name, type=int, default=default)
    size, rng = parser.parse_args(), np.random.default_rng(0)
    trees = [constrained_tree(rng, size.features, size.depth, -LEAF_SIZE, LEAF_SIZE) for _ in range(size.trees)]
    model = tree_model(first_generation(trees), size.features)
    native.load(native.TREE_KERNELS)
    print("| Monotonic in | Outcome | Basis | Seconds |\n|---|---|---|---|")
    for title, inputs in (
        ("one constrained input", [0]),
        ("all ten", range(CONSTRAINED)),
        ("a free input", [CONSTRAINED]),
    ):
        start = time.perf_counter()
        record = workbench.monotonic(model, domain={"X": [0, 1]}, increasing_in=[f"X_{index}" for index in inputs])
        print(f"| {title} | {record.outcome} | {record.basis} | {time.perf_counter() - start:.1f} |")


if __name__ == "__main__":
    main()
