"""Measures coefficient conformance, and its baselines, on the three simulated case studies.

python benchmarks/conformance.py detection [--seed N] [--healthy 1000] [--cases insulin ...]
python benchmarks/conformance.py fitting [--seed N]
"""

import argparse
import time
from dataclasses import replace
from importlib import import_module
from importlib.resources import files
from unittest.mock import patch

import numpy as np
import yaml

from analyses.binding.logs import Layout
from analyses.context import Context
from analyses.traces.conformance.assessment import compare
from analyses.traces.conformance.calibration import Calibration, calibrate
from analyses.traces.conformance.finding import examine
from analyses.traces.conformance.mining import Run
from analyses.traces.conformance.reading import read_runs
from analyses.traces.conformance.settings import Physics
from analyses.traces.conformance.structure import Structure
from workbench.examples.insulin.generate import HARDER, LINEARISED, USUAL
from workbench.examples.linear import Columns, varied

CASES = ("insulin", "aircraft", "braking", "harder-insulin", "nonlinear-insulin")
CONDITIONS = {"insulin": LINEARISED, "harder-insulin": HARDER, "nonlinear-insulin": USUAL}
CALIBRATION_RUNS, ALPHA = 199, 0.05


class Case:
    def __init__(self, name: str, seed: int) -> None:
        self.name, example = name, name.rpartition("-")[2]
        self.simulator = import_module(f"workbench.examples.{example}.generate")
        self.random = np.random.default_rng([seed, CASES.index(name)])
        self.options = {"conditions": CONDITIONS[name]} if name in CONDITIONS else {}
        file = "linearised.yaml" if self.options and CONDITIONS[name].linearised else "physics.yaml"
        physics = yaml.safe_load((files("workbench") / "examples" / example / file).read_text())
        self.physics = Physics(**physics | ({"noise": {"G": CONDITIONS[name].noise}} if self.options else {}))

    def runs(self, table: Columns) -> list[Run]:
        return read_runs(Context(), "runs", {self.name: table}, self.physics, Layout(), "fault")

    def healthy(self, count: int) -> list[Run]:
        return self.runs(self.simulator.healthy(count, self.random, **self.options))

    def faulty(self, repeats: int, **options: bool) -> list[Run]:
        return self.runs(self.simulator.faulty(self.random, repeats=repeats, **self.options, **options))

    def calibrate(self, count: int) -> Calibration:
        return calibrate(Structure(self.physics), self.healthy(count), [], ALPHA)


def detection(case: Case, healthy: int) -> None:
    calibration = case.calibrate(CALIBRATION_RUNS)
    once = compare(calibration, examine(calibration, case.faulty(1)))
    repeated = compare(calibration, examine(calibration, case.faulty(20) + case.healthy(healthy)))
    print(f"\n{case.name}\n| detector | scenarios | 20 repeats | false alarms | median delay |\n|---|---|---|---|---|")
    for label, result in repeated.items():
        scenarios = f"{once[label].detected}/{len(once[label].delays)}"
        print(
            f"| {label} | {scenarios} | {result.detected / len(result.delays):.1%} "
            f"| {result.false_alarms / result.healthy:.1%} | {case.physics.spelt(round(result.median_delay, 2))} |"
        )
    if case.name == "aircraft":
        control = next(iter(compare(calibration, examine(calibration, case.faulty(10, log_trim=True))).values()))
        print(f"With the true elevator logged: {control.detected} of {len(control.delays)} detected")


def fitting(case: Case) -> None:
    calibration, runs = case.calibrate(62), case.healthy(5) + case.faulty(1)[:5]
    for method in ("exact", "backpropagation") if calibration.structure.links else ("exact",):
        stored = calibration.model_dump()
        stored["physics"]["method"] = method
        chosen = Calibration(**stored)
        sample = runs if method == "exact" else runs[4:6]
        chosen.mine(sample[:1], threads=1)
        start = time.process_time()
        windows = sum(len(windows.times) for windows, _ in chosen.mine(sample, threads=1))
        milliseconds = 1e3 * (time.process_time() - start) / windows
        error = _error_without_noise(case, chosen)
        print(f"{case.name}, {method}: {milliseconds:.3f} ms a window; without noise, off by at most {error:.3%}")


def _error_without_noise(case: Case, calibration: Calibration, count: int = 20) -> float:
    """The worst identifiable combination of any run, each from its best-excited window, with 2% variation."""
    simulator, names = case.simulator, list(case.physics.coefficients)
    truths = varied(list(case.physics.coefficients.values()), count, 0.02, case.random)
    silence = {"NOISE": 0 * np.array(simulator.NOISE)} if not case.options else {}
    options = {key: replace(conditions, noise=0.0) for key, conditions in case.options.items()}
    with patch.multiple(simulator, varied=lambda *_: truths, **silence):
        runs = case.runs(simulator.healthy(count, case.random, **options))
    worst, length = 0.0, round(case.physics.window / calibration.period) + 1
    for run, truth in zip(runs, truths.T, strict=True):
        moving = np.flatnonzero(run.signals.any(axis=1))[0]
        miner = calibration.miner()
        miner = replace(miner, noise=miner.noise / 1e4, stride=length - 1)
        windows = miner.feed(run.times[moving:][:length], run.signals[moving:][:length])
        mined, true = (dict(zip(names, values, strict=True)) for values in (windows.coefficients[-1], truth))
        worst = max(
            worst, *(abs(each.magnitude(mined) / each.magnitude(true) - 1) for each in calibration.identifiable)
        )
    return worst


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["detection", "fitting"])
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--healthy", type=int, default=1000, help="runs for the false-alarm rate")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    arguments = parser.parse_args()
    for name in arguments.cases:
        if arguments.measure == "detection":
            detection(Case(name, arguments.seed), arguments.healthy)
        elif name != "harder-insulin":
            fitting(Case(name, arguments.seed))


if __name__ == "__main__":
    main()
