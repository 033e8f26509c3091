"""Plots of a monitor's scores along a run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from analyses.evidence import Plot, Series
from analyses.monitors.faults import Trials
from analyses.monitors.monitor import Monitor, Scores
from analyses.monitors.runs import Run

MARGIN = 40  # windows on each side of a fault
MOST_POINTS = 1000


def score_series(monitor: Monitor, times: np.ndarray, scores: Scores, label: str = "") -> list[Series]:
    series = []
    for detector, values in zip(monitor.detectors, scores.values.T, strict=True):
        series.append(Series("line", f"{detector.name} {label}".strip(), times.tolist(), values.tolist()))
    if (blind := times[scores.blind > 0]).size:
        level = [monitor.detectors[0].high] * len(blind)
        series.append(Series("scatter", "alarm whatever the score", blind.tolist(), list(level), tone="unknown"))
    return series


def thresholds(monitor: Monitor) -> Series:
    return Series("hline", "threshold", y=monitor.limits[np.isfinite(monitor.limits)].tolist(), tone="bad")


def time_label(run: Run) -> str:
    return f"time of the window's newest sample ({'s' if run.timed else 'rows'})"


def response_plot(monitor: Monitor, trials: Trials, runs: Sequence[Run]) -> Plot:
    """The scores around the first of a fault's positions, with the fault and without."""
    run, start, length = runs[trials.runs[0]], int(trials.starts[0]), trials.clean.shape[1]
    first = max(start - MARGIN, 0)
    healthy = run[first : start + length + MARGIN]
    faulty = replace(healthy, values=healthy.values.copy())
    faulty.values[start - first : start - first + length] = trials.faulty()[0]
    times = healthy.time[monitor.window - 1 :]
    during = trials.times[0, [trials.onset, -1]].tolist()
    series = [Series("vspan", "windows that hold the fault", low=during[:1], high=during[1:], tone="reference")]
    series += score_series(monitor, times, monitor.score_run(faulty), "with the fault")
    series += score_series(monitor, times, monitor.score_run(healthy), "without")
    title = f"Response to the fault '{trials.fault.label}'"
    return Plot(title, [*series, thresholds(monitor)], time_label(run), "score", f"In {run.name}.")


def run_plot(monitor: Monitor, run: Run, around: int) -> Plot:
    """`around` is the number of a window."""
    first = max(around - MOST_POINTS // 2, 0)
    shown = run[first : first + MOST_POINTS + monitor.window]
    series = score_series(monitor, shown.time[monitor.window - 1 :], monitor.score_run(shown))
    return Plot("Scores", [*series, thresholds(monitor)], time_label(run), "score", f"In {run.name}.")
