"""Measures run-time monitors on the simulated vessel task.

python -m benchmarks.monitors detection [--seeds 5] [--plot FILE.svg]     against the presets and a Kalman gate
python -m benchmarks.monitors speed
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

import workbench
from analyses.binding.logs import Layout, Needs
from analyses.conformal import upper_threshold
from analyses.context import Context
from analyses.monitors import storage
from analyses.monitors.assessment import MULTIPLES, Response, false_alarms
from analyses.monitors.faults import Fault, Trials, draw, span_of
from analyses.monitors.monitor import Flags, Monitor
from analyses.monitors.runs import Run, read_runs, whole_spans
from encoders.network import Floats
from scripts.train_vessel_monitors import ALPHA, FOLDER, PRESETS, SPAN, make, training_runs
from workbench.examples.linear import Columns, write_tables
from workbench.examples.vessel import simulation
from workbench.examples.vessel.generate import healthy, log

FAULTS = [Fault(kind="zero"), Fault(kind="dropout"), Fault(kind="outlier", size="outlier_size")]
COLUMNS = ["x", "y", "range", "outlier_size"]
POSITIONS, LEAD = 1000, 20  # the lead lets the Kalman filter settle
ACCELERATIONS = (1, 2, 4, 8, 16, 32)  # m per period squared

Results = dict[tuple[str, str], list[float]]


class KalmanGate:
    """A constant-velocity filter on each axis, and a threshold on its normalised innovation."""

    def __init__(self, training: Floats, calibration: Floats, *, knows_range: bool) -> None:
        self.knows_range = knows_range
        self.acceleration = min(ACCELERATIONS, key=lambda each: np.abs(self._filter(training, each)[0]).mean())
        peaks = whole_spans(self.scores(calibration).T, SPAN).max(axis=1)
        self.threshold = upper_threshold(peaks, ALPHA)

    def scores(self, runs: Floats) -> Floats:
        """[runs, samples, columns] -> [runs, windows]"""
        innovations, variances = self._filter(runs, self.acceleration)
        return (np.square(innovations).sum(axis=2) / variances)[:, simulation.WINDOW - 2 :]

    def _filter(self, runs: Floats, acceleration: float) -> tuple[Floats, Floats]:
        ranges = runs[..., 2] if self.knows_range else np.full(runs.shape[:2], 1400.0)
        along = simulation.RANGE_SCALE + simulation.RANGE_SCALE_PER_METRE * ranges
        noise = (along**2 + (simulation.BEARING_SCALE * ranges) ** 2) / 2  # the true variance on one axis
        step, push = np.array([[1.0, 1.0], [0.0, 1.0]]), np.array([[0.25, 0.5], [0.5, 1.0]]) * acceleration**2
        state = np.stack([runs[:, 0, :2], np.zeros((len(runs), 2))], axis=1)
        covariance = noise[:, 0, None, None] * np.diag([1.0, 0.0]) + np.diag([0.0, 30.0**2])
        innovations, variances = [], []
        for sample in range(1, runs.shape[1]):
            state, covariance = step @ state, step @ covariance @ step.T + push
            innovations.append(runs[:, sample, :2] - state[:, 0])
            variances.append(covariance[:, 0, 0] + noise[:, sample])
            gain = covariance[:, :, :1] / variances[-1][:, None, None]
            state, covariance = state + gain * innovations[-1][:, None], covariance - gain * covariance[:, :1]
        return np.stack(innovations, axis=1), np.stack(variances, axis=1)


def _runs(table: Columns) -> list[Run]:
    return read_runs(Context(), {"simulation": table}, Needs(tuple(COLUMNS)), Layout())


def _stacked(runs: Sequence[Run]) -> Floats:
    return np.array([run.values for run in runs])


def _add(
    results: Results,
    name: str,
    detect: Callable[[Trials, float], Flags],
    alarms: Sequence[Flags],
    trials: Sequence[Trials],
) -> None:
    for each in trials:
        detected, is_homing = detect(each, 1.0), each.runs >= len(alarms) * 4 // 5
        results[name, each.fault.label].append(detected.mean())
        results[name, f"{each.fault.label}, homing"].append(detected[is_homing].mean())
    for span in sorted({span_of(fault, simulation.WINDOW) for fault in FAULTS}):
        results[name, f"false, {span} windows"].append(false_alarms(alarms, span)[0].mean())
    for multiple in MULTIPLES:
        results[name, f"× {multiple}"].append(detect(trials[-1], multiple).mean())


def _add_monitor(results: Results, name: str, monitor: Monitor, runs: Sequence[Run], trials: Sequence[Trials]) -> None:
    alarms = [monitor.score_run(run).alarms for run in runs]
    _add(results, name, lambda each, multiple: Response.of(monitor, each, multiple).detected, alarms, trials)
    for each in trials[:2]:
        results[name, f"{each.fault.label}, by score"].append(Response.of(monitor, each).by_score.mean())


def _add_gate(results: Results, name: str, gate: KalmanGate, runs: Sequence[Run], trials: Sequence[Trials]) -> None:
    def detect(each: Trials, multiple: float) -> Flags:
        scores = gate.scores(each.faulty(multiple))[:, -span_of(each.fault, simulation.WINDOW) :]
        return (scores > gate.threshold).any(axis=1)

    _add(results, name, detect, list(gate.scores(_stacked(runs)) > gate.threshold), trials)


def _one_seed(seed: int, folder: Path, results: Results) -> None:
    """Everything is drawn anew but the tracker: the runs, the weights and the faults."""
    random = np.random.default_rng(seed)
    training, calibration, unseen = training_runs(random), healthy(500, random), _runs(healthy(500, random))
    monitors = {}
    for method in ("forecaster", *PRESETS):
        make(method, training, calibration, folder / "monitor.zip", seed)
        monitors[method] = storage.load(folder / "monitor.zip")
    trials = [draw(fault, monitors["forecaster"], unseen, POSITIONS, random, LEAD) for fault in FAULTS]
    for name, monitor in monitors.items():
        _add_monitor(results, name, monitor, unseen, trials)
    for name, knows_range in (("Kalman gate", False), ("Kalman gate, told the noise", True)):
        gate = KalmanGate(_stacked(_runs(training)), _stacked(_runs(calibration)), knows_range=knows_range)
        _add_gate(results, name, gate, unseen, trials)


def detection(seeds: int, plot: Path | None) -> None:
    results: Results = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(seeds):
            _one_seed(seed, Path(folder), results)
    for (name, figure), shares in results.items():
        print(f"{name:28} {figure:18} {np.mean(shares):6.1%}  ({min(shares):.1%} to {max(shares):.1%})")
    if plot:
        from matplotlib.figure import Figure

        axes = Figure(figsize=(6.5, 3.6), layout="constrained").subplots()
        for name in dict.fromkeys(name for name, _ in results):
            axes.plot(MULTIPLES, [np.mean(results[name, f"× {each}"]) for each in MULTIPLES], "o-", label=name)
        axes.set(xlabel="outlier size, in multiples of the noise's 99.9th percentile", ylabel="share detected")
        axes.legend(fontsize="small")
        axes.figure.savefig(plot)


def speed(samples: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "long.csv")
        write_tables(table.parent, long=log(simulation.survey(samples // 1000, 1000, np.random.default_rng(0))))
        lines = table.read_text().splitlines()[:1001]
        for name in ("forecaster", "paper-10"):
            path, start = FOLDER / f"{name}.zip", time.perf_counter()
            subprocess.run([sys.executable, "-m", "workbench", "monitor", "run", path, table], capture_output=True)
            rate = samples * (1 - (simulation.WINDOW - 1) / 1000) / (time.perf_counter() - start)
            print(f"{name}: {rate:,.0f} windows a second from a CSV file, with the command's start")
            for formula in (None, "always (score > 1 implies eventually[0, 60] (score <= 1))"):
                moments: list[float] = []
                workbench.monitor(path, stream=_timed(lines, moments), formula=formula)
                median, slow = np.percentile(np.diff(moments)[20:], [50, 99]) * 1000
                print(f"{name}: {median:.2f} ms a sample live, {slow:.2f} ms at the 99th percentile; STL: {formula}")


def _timed(lines: Sequence[str], moments: list[float]) -> Iterator[str]:
    for line in lines:
        moments.append(time.perf_counter())
        yield line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["detection", "speed"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--samples", type=int, default=1_000_000)
    arguments = parser.parse_args()
    if arguments.what == "detection":
        detection(arguments.seeds, arguments.plot)
    else:
        speed(arguments.samples)


if __name__ == "__main__":
    main()
