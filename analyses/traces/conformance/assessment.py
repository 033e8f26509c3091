"""Measures the detector, and the baselines beside it, on runs that are labelled with their faults."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from analyses import intervals
from analyses.evidence import Cell, Table
from analyses.judging.finding import Finding
from analyses.judging.observation import Observation
from analyses.judging.statistic import NOT_NEGATIVE, SHARE, Figure, Statistic
from analyses.traces.conformance import figures
from analyses.traces.conformance.calibration import Calibration, Detector
from analyses.traces.conformance.finding import Checked, calibration_finding, deviations, doubts
from analyses.traces.conformance.kernels import Floats
from specs.expressions.parser import parse_condition

DETECTORS: dict[Detector, str] = {
    "deviation": "deviation alone",
    "mean_deviation": "mean deviation alone",
    "least_deviation": "least deviation alone",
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
    each = {label: alone(name) for name, label in DETECTORS.items() if name in calibration.peaks}
    return {" + ".join(calibration.thresholds): together} | each


def assessment_finding(checked: Sequence[Checked], require: str | None) -> Finding:
    calibration = checked[0].summary.calibration
    performances = compare(calibration, checked)
    ours = next(iter(performances.values()))
    finding = calibration_finding(calibration)
    measured, words = _figures(ours), _in_words(ours, calibration)
    known = {name: figure for name, figure in measured.items() if not math.isnan(figure.value)}
    finding.values = {name: figure.value for name, figure in known.items()} | finding.values
    finding.intervals = {name: figure.interval for name, figure in known.items() if isinstance(figure.interval, tuple)}
    finding.values |= deviations([each.summary for each in checked])
    finding.required = require is not None
    if require is None:
        finding.grounds = [Observation(chances=len(checked), met=words, basis="statistical")]
    else:
        statistic = Statistic(parse_condition(require), measured, lead=f"{words} ", size="95% intervals")
        finding.grounds = [*doubts([each.summary for each in checked]), statistic]
    faulty = [each for each in checked if each.run.fault_time is not None]
    detectors = Table(
        "The detector and its baselines",
        ["detector", "faults detected", "healthy runs with an alarm", "median delay"],
        [[label, *performance.cells()] for label, performance in performances.items()],
        f"Each is calibrated for false alarms in {100 * calibration.alpha:g}% of runs. An empty delay means that "
        "half of the faults or more were missed, or that there were none.",
    )
    finding.tables[:0] = [
        detectors,
        _fault_table(faulty, ours) if faulty else figures.run_table([c.summary for c in checked]),
    ]
    shown = faulty[int(ours.delays.argmax())] if faulty else checked[0]
    finding.plots[:0] = figures.run_plots(shown.run, shown.windows, shown.summary)
    return finding


def _figures(performance: Performance) -> dict[str, Figure]:
    """A figure that these runs cannot give is NaN, so that a requirement on it is not settled."""
    delays, healthy = performance.delays, performance.healthy
    faulty = len(delays)

    def rate(count: int, runs: int) -> Figure:
        return Figure(
            count / runs if runs else math.nan, SHARE, intervals.binomial(count, runs) if runs else None, runs
        )

    def of_faults(value: float, most: float) -> Figure:
        return Figure(value if faulty else math.nan, (0, most or math.inf), "exact", faulty)

    median = intervals.clipped(intervals.quantile(delays, 0.5), 0, math.inf) if faulty else None
    return {
        "faulty_runs": Figure(faulty, NOT_NEGATIVE, "exact", faulty + healthy),
        "missed": of_faults(faulty - performance.detected, faulty),
        "detection_rate": rate(performance.detected, faulty),
        "median_delay": Figure(performance.median_delay, NOT_NEGATIVE, median, faulty),
        "longest_delay": of_faults(float(delays.max(initial=0)), math.inf),
        "early_alarms": of_faults(performance.early, faulty),
        "healthy_runs": Figure(healthy, NOT_NEGATIVE, "exact", faulty + healthy),
        "false_alarm_rate": rate(performance.false_alarms, healthy),
    }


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
    scores = list(faulty[0].summary.calibration.thresholds)
    rows: list[list[Cell]] = [
        [each.run.name, each.run.fault_time, delay if math.isfinite(delay) else "missed"]
        + [each.summary.peaks[score] for score in scores]
        for each, delay in zip(faulty, performance.delays.tolist(), strict=True)
    ]
    columns = ["run", "fault begins", "delay", *(f"peak {score}" for score in scores)]
    return Table("Faulty runs", columns, rows[: figures.MOST_ROWS], "The plots show the run with the longest delay.")
