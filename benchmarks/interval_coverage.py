"""Measures on simulated data how often 95% intervals cover, and how often drift tests raise a false alarm.

python benchmarks/interval_coverage.py [--trials 1000] [--tails]
"""

import argparse
import math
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


def outliers(rng: np.random.Generator, rows: int, share: float, size: float) -> np.ndarray:
    return rng.normal(size=rows) * np.where(rng.random(rows) < share, size, 1)


NORMAL_MAE = math.sqrt(2 / math.pi)
# How errors are drawn, and their true RMSE and MAE.
ERRORS: dict[str, tuple[Callable[[np.random.Generator, int], np.ndarray], float, float]] = {
    "Normal": (lambda rng, rows: rng.normal(size=rows), 1, NORMAL_MAE),
    "Lognormal": (lambda rng, rows: rng.lognormal(size=rows), math.e, math.sqrt(math.e)),
    "Student's t, 3 degrees": (lambda rng, rows: rng.standard_t(3, rows), math.sqrt(3), 2 * math.sqrt(3) / math.pi),
    "5% are 5 times as large": (partial(outliers, share=0.05, size=5), math.sqrt(2.2), 1.2 * NORMAL_MAE),
    "1% are 10 times as large": (partial(outliers, share=0.01, size=10), math.sqrt(1.99), 1.09 * NORMAL_MAE),
}
TAIL_ROWS = (30, 100, 300, 1000)
SURE, MISTAKES = 0.9999, 0.01


def print_tails(rng: np.random.Generator, trials: int) -> None:
    """How often an upper end is below the truth, so that a false limit would hold. The stated level is 2.5%."""

    def missed(name: str, truth: float, found: list[dict[str, tuple[float, float]]]) -> str:
        return f"{np.mean([ends[name][1] < truth for ends in found]):.1%}"

    print(f"| Simulated errors | {' | '.join(f'{rows:,} rows' for rows in TAIL_ROWS)} |")
    for title, (draw, rmse, mae) in ERRORS.items():
        cells = []
        for truth in (np.arange(rows) / 7 for rows in TAIL_ROWS):
            tables = ({"y": truth, "pred": truth + draw(rng, len(truth))} for _ in range(trials))
            found = [workbench.evaluate(table, group="none").intervals for table in tables]
            reach = np.median([ends["rmse"][1] for ends in found]) / rmse
            cells.append(f"{missed('rmse', rmse, found)}; {missed('mae', mae, found)}; {reach:.2f}")
        print(f"| {title}: RMSE; MAE; RMSE's upper end over the truth | {' | '.join(cells)} |")
    loss, cells = -MISTAKES * math.log(1 - SURE) - (1 - MISTAKES) * math.log(SURE), []
    for rows in TAIL_ROWS:
        tables = ({"label": rng.random(rows) > MISTAKES, "probability": np.full(rows, SURE)} for _ in range(trials))
        cells.append(missed("log_loss", loss, [workbench.evaluate(table, group="none").intervals for table in tables]))
    print(f"| {SURE:.2%} sure and {MISTAKES:.0%} wrong: log loss | {' | '.join(cells)} |")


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
    parser.add_argument("--tails", action="store_true", help="measure the means of heavy-tailed losses instead")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    trials = arguments.trials
    if arguments.tails:
        print_tails(rng, trials)
        return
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
