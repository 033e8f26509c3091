"""Measures on simulated data how often 95% intervals cover, and how often drift tests raise a false alarm.

python benchmarks/interval_coverage.py [--trials 1000]
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import softmax

import workbench

POPULATION = 1_000_000
Table = dict[str, np.ndarray]
Draw = Callable[[np.random.Generator, int], Table]


def classifier(rng: np.random.Generator, rows: int, classes: int, sharpness: float, run: int = 1) -> Table:
    """Above a sharpness of 1 it is too sure. The rows of a run share half of their scores and of their luck."""
    runs = np.arange(rows) // run

    def shared(draw: Callable[..., np.ndarray]) -> np.ndarray:
        own, of_run = draw(size=(rows, classes)), draw(size=(runs[-1] + 1, classes))[runs]
        return np.where(rng.random((rows, 1)) < 0.5, own, of_run)

    logits = 2 * shared(rng.normal) + np.linspace(0, 1.5, classes)
    table = {
        "label": (logits + shared(rng.gumbel)).argmax(axis=1),
        "probabilities": softmax(sharpness * logits, axis=1),
    }
    return table | ({"run": runs} if run > 1 else {})


def regression(rng: np.random.Generator, rows: int) -> Table:
    truth = rng.normal(size=rows)
    return {"target": truth, "predicted": truth + rng.laplace(0.1, 0.3, rows)}


def operating(rng: np.random.Generator, rows: int) -> Table:
    return {f"x{at}": rng.normal(size=rows) for at in range(9)} | {"weather": rng.choice(["dry", "fog", "rain"], rows)}


CASES: dict[str, tuple[Draw, int]] = {
    "2 classes, calibrated": (partial(classifier, classes=2, sharpness=1), 100),
    "5 classes, too sure": (partial(classifier, classes=5, sharpness=2), 5000),
    "3 classes, too sure, runs of 20 rows": (partial(classifier, classes=3, sharpness=2, run=20), 4000),
    "regression, Laplace errors": (regression, 200),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials, rng = parser.parse_args().trials, np.random.default_rng(0)
    print("| Simulated case | Rows | Lowest coverage | Its figure |\n|---|---|---|---|")
    for title, (draw, rows) in CASES.items():
        truth = workbench.evaluate(draw(rng, POPULATION)).values
        found = [workbench.evaluate(draw(rng, rows)).intervals for _ in range(trials)]
        names = found[0].keys() - {"max_error"}
        covered = {name: np.mean([ends[name][0] <= truth[name] <= ends[name][1] for ends in found]) for name in names}
        worst = min(sorted(covered), key=covered.__getitem__)
        print(f"| {title} | {rows:,} | {covered[worst]:.1%} | `{worst}` |")
    alarms = [
        workbench.drift(operating(rng, 1000), operating(rng, 500)).values["drifted_columns"] > 0 for _ in range(trials)
    ]
    print(f"False drift alarms over 10 columns: {np.mean(alarms):.1%}")


if __name__ == "__main__":
    main()
