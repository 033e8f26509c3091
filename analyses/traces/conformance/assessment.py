"""Measures the detector, and the baselines beside it, on runs that are labelled with their faults."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from analyses import intervals
from analyses.evaluation.require import judge
from analyses.evidence import Cell, Record, Table
from analyses.traces.conformance import figures
from analyses.traces.conformance.calibration import Calibration, Detector
from analyses.traces.conformance.kernels import Floats
from analyses.traces.conformance.record import Checked, calibration_record, conclude

DETECTORS: dict[Detector, str] = {
    "deviation": "deviation alone",
    "change": "change alone",
    "residual": "residual alone",
    "nominal": "baseline: misfit of the reference model",
    "envelope": "baseline: envelope of the outputs",
}


@dataclass(frozen=True)
class Performance:
    delays: Floats  # of each faulty run, from the fault's beginning to the next alarm; infinite if there is none
    early: int  # faulty runs with an alarm before the fault
    false_alarms: int
    healthy: int

    @classmethod
    def of(cls, checked: Sequence[Checked], alarm_times: Callable[[Checked], Floats]) -> "Performance":
        runs = [(each.run.fault_time, alarm_times(each)) for each in checked]
        since_fault = [times - onset for onset, times in runs if onset is not None]
        healthy = [times for onset, times in runs if onset is None]
        delays = np.array([times[times >= 0].min(initial=np.inf) for times in since_fault])
        early = sum(bool((times < 0).any()) for times in since_fault)
        return cls(delays, early, sum(bool(len(times)) for times in healthy), len(healthy))

    @property
    def detected(self) -> int:
        return int(np.isfinite(self.delays).sum())

    @property
    def median_delay(self) -> float:
        """A missed fault counts as an endless delay."""
        return float(np.median(self.delays)) if len(self.delays) else math.nan

    def cells(self) -> list[Cell]:
        return [f"{self.detected} of {len(self.delays)}", f"{self.false_alarms} of {self.healthy}", self.median_delay]


def compare(calibration: Calibration, checked: Sequence[Checked]) -> dict[str, Performance]:
    """First the configured detector, then each score and baseline with all of the false-alarm level to itself."""

    def alone(detector: Detector) -> Performance:
        limit = calibration.alone(detector)
        if detector == "envelope":
            return Performance.of(checked, lambda each: each.run.times[calibration.envelope.excess(each.run) > limit])
        return Performance.of(checked, lambda each: each.windows.times[getattr(each.windows, detector) > limit])

    together = Performance.of(checked, lambda each: each.windows.times[calibration.alarms(each.windows)])
    return {" + ".join(calibration.thresholds): together} | {label: alone(name) for name, label in DETECTORS.items()}


def assessment_record(checked: Sequence[Checked], require: str | None) -> Record:
    calibration = checked[0].findings.calibration
    performances = compare(calibration, checked)
    ours = next(iter(performances.values()))
    record = calibration_record(calibration)
    values, record.intervals = _figures(ours)
    record.values = {name: value for name, value in values.items() if not math.isnan(value)} | record.values
    record.reason = _in_words(ours, calibration)
    if require is not None:
        outcome, verdict = judge(require, values, record.intervals)
        conclude(record, outcome, f"{verdict}. {record.reason}", [each.findings for each in checked])
        record.required, record.basis = True, "none" if record.outcome == "inconclusive" else "statistical"
    faulty = [each for each in checked if each.run.fault_time is not None]
    detectors = Table(
        "The detector and its baselines",
        ["detector", "faults detected", "healthy runs with an alarm", "median delay"],
        [[label, *performance.cells()] for label, performance in performances.items()],
        f"Each is calibrated for false alarms in {100 * calibration.alpha:g}% of runs. An empty delay means that "
        "half of the faults or more were missed, or that there were none.",
    )
    record.tables[:0] = [
        detectors,
        _fault_table(faulty, ours) if faulty else figures.run_table([c.findings for c in checked]),
    ]
    shown = faulty[int(ours.delays.argmax())] if faulty else checked[0]
    record.plots[:0] = figures.run_plots(shown.run, shown.windows, shown.findings)
    return record


def _figures(performance: Performance) -> tuple[dict[str, float], dict[str, intervals.Interval]]:
    """A figure that these runs cannot give is NaN, so that a requirement on it is not settled."""
    faulty, healthy, detected = len(performance.delays), performance.healthy, performance.detected
    values = {
        "faulty_runs": faulty,
        "missed": faulty - detected if faulty else math.nan,
        "detection_rate": detected / faulty if faulty else math.nan,
        "median_delay": performance.median_delay,
        "longest_delay": performance.delays.max() if faulty else math.nan,
        "early_alarms": performance.early if faulty else math.nan,
        "healthy_runs": healthy,
        "false_alarm_rate": performance.false_alarms / healthy if healthy else math.nan,
    }
    ranges = {}
    if faulty:
        ranges["detection_rate"] = intervals.binomial(detected, faulty)
        ranges["median_delay"] = intervals.clipped(intervals.quantile(performance.delays, 0.5), 0, math.inf)
    if healthy:
        ranges["false_alarm_rate"] = intervals.binomial(performance.false_alarms, healthy)
    return values, ranges


def _in_words(performance: Performance, calibration: Calibration) -> str:
    sentences = []
    if len(performance.delays):
        delay = performance.median_delay
        after = f", after a median of {calibration.physics.spelt(delay)}" if math.isfinite(delay) else ""
        sentences.append(f"{performance.detected} of {len(performance.delays)} faults are detected{after}.")
    if performance.healthy:
        sentences.append(f"{performance.false_alarms} of {performance.healthy} healthy runs raise an alarm.")
    return " ".join(sentences)


def _fault_table(faulty: Sequence[Checked], performance: Performance) -> Table:
    scores = list(faulty[0].findings.calibration.thresholds)
    rows: list[list[Cell]] = [
        [each.run.name, each.run.fault_time, delay if math.isfinite(delay) else "missed"]
        + [each.findings.peaks[score] for score in scores]
        for each, delay in zip(faulty, performance.delays.tolist(), strict=True)
    ]
    columns = ["run", "fault begins", "delay", *(f"peak {score}" for score in scores)]
    return Table("Faulty runs", columns, rows[: figures.MOST_ROWS], "The plots show the run with the longest delay.")
