"""What can be said of a monitor on healthy runs alone."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from analyses.evaluation.calibration import add_calibration
from analyses.evaluation.classification import add_classification
from analyses.evaluation.figures import Figures
from analyses.evaluation.predictions import Classified
from analyses.evidence import Cell, Plot, Series, Table
from analyses.monitors.manifest import Detector
from analyses.monitors.monitor import Monitor
from analyses.monitors.runs import Run, Windows
from encoders.network import Floats
from specs.errors import InputError

CLAUSE = "7.2.1 d"
MOST_VALUES = 4_000_000  # beyond this, the windows are thinned evenly
MOST_BARS = 40
TIMED_WINDOWS = 50


def baseline_errors(monitor: Monitor, windows: Floats, columns: Sequence[str]) -> Floats:
    truth = windows[:, -1, [columns.index(name) for name in monitor.manifest.truth]]
    return np.asarray(np.linalg.norm(monitor.outputs(windows) - truth, axis=1))


def complete_windows(monitor: Monitor, runs: Sequence[Run]) -> tuple[Floats, np.ndarray]:
    """The windows, and the number of each one's run."""
    step = max(sum(run.values.size for run in runs) * monitor.window // MOST_VALUES, 1)
    complete = Windows.of(runs, [monitor.complete(run) for run in runs], monitor.window)
    if not complete:
        raise InputError(f"no run has a complete window of {monitor.window} samples")
    _, firsts, places = np.unique(complete.numbers, return_index=True, return_inverse=True)
    thinned = complete.only(np.flatnonzero((np.arange(len(complete)) - firsts[places]) % step == 0))
    return thinned.values(), thinned.numbers


def figure_name(monitor: Monitor, detector: Detector, name: str) -> str:
    return name if len(monitor.detectors) == 1 else f"{detector.name}.{name}"


def add_description(figures: Figures, monitor: Monitor) -> None:
    sizes = {name: len(model.content) for name, model in monitor.models.items()}
    figures.add_count("parameters", sum(detector.parameters for detector in monitor.detectors))
    figures.add_count("size_bytes", sum(sizes.values()))
    rows: list[list[Cell]] = []
    for each in monitor.detectors:
        seen = ", ".join([*each.signals, *each.context, *each.tensors])
        rows.append([each.name, each.method, seen, each.parameters, sizes[each.name], each.low, each.high])
    columns = ["Monitor", "Method", "Sees", "Parameters", "Bytes", "Alarms below", "Alarms above"]
    figures.tables.append(Table("Monitors", columns, rows, f"A window has {monitor.window} samples."))
    figures.details["shares_all_inputs"] = [each.name for each in filter(monitor.shares_all_inputs, monitor.detectors)]
    figures.assumptions += shared_input_warnings(monitor)


def shared_input_warnings(monitor: Monitor) -> list[str]:
    warning = "shares all its inputs with the baseline: a fault that leaves them plausible deceives both at once."
    return [f"'{each.name}' {warning}" for each in filter(monitor.shares_all_inputs, monitor.detectors)]


def add_quality(figures: Figures, monitor: Monitor, runs: Sequence[Run]) -> None:
    """A classifier's figures need the truth columns in the runs."""
    windows, groups = complete_windows(monitor, runs)
    scores = monitor.score(windows)
    if not (scored := scores.blind == 0).any():
        raise InputError("the monitor's score is not a number on any window")
    windows, groups = windows[scored], groups[scored]
    labelled = bool(monitor.manifest.truth) and set(runs[0].columns).issuperset(monitor.manifest.truth)
    for detector, values in zip(monitor.detectors, scores.values[scored].T, strict=True):
        figures.add(figure_name(monitor, detector, "median_score"), np.median(values))
        if detector.edges and labelled:
            _add_classifier(figures, monitor, detector, windows, groups, runs[0].columns)


def _add_classifier(
    figures: Figures, monitor: Monitor, detector: Detector, windows: Floats, groups: np.ndarray, columns: Sequence[str]
) -> None:
    truth = np.searchsorted(detector.edges, baseline_errors(monitor, windows, columns))
    probabilities = monitor.parts(detector, windows).clip(0, 1)
    data = Classified.of(probabilities, truth=truth, groups=groups, classes=detector.parts, ordered=True)
    bands = Figures(figures.confidence)
    add_classification(bands, data, [distance for distance in (1, 2) if distance < len(detector.edges)])
    add_calibration(bands, data)
    for name in bands.values:
        if name not in bands.on_request:
            figure = bands[name]
            figures.add(figure_name(monitor, detector, name), figure.value, figure.interval, figure.range)
    figures.tables += [replace(table, title=f"{table.title} of '{detector.name}'") for table in bands.tables]
    figures.plots += [replace(plot, title=f"{plot.title} of '{detector.name}'") for plot in bands.plots]
    figures.assumptions += bands.assumptions


def add_feature_errors(figures: Figures, monitor: Monitor, windows: dict[str, Floats]) -> None:
    """`windows` has some of each kind: healthy, and with each fault."""
    for detector in (each for each in monitor.detectors if each.gives == "reconstruction"):
        errors = np.array([np.sqrt(np.median(monitor.parts(detector, each), axis=0)) for each in windows.values()])
        shown = np.sort(np.argsort(-errors.max(axis=0), kind="stable")[:MOST_BARS])
        names: list[Cell] = [detector.parts[index] for index in shown]
        title = f"Reconstruction error of '{detector.name}' by feature"
        note = "The median size, as the monitor scales it, in the first window that a fault reaches."
        bars = [Series("bar", kind, names, row[shown].tolist()) for kind, row in zip(windows, errors, strict=True)]
        figures.plots.append(Plot(title, bars, "feature", "error", note))
        rows = [[name, *row] for name, row in zip(detector.parts, errors.T.tolist(), strict=True)]
        figures.tables.append(Table(title, ["Feature", *windows], rows, note))


def latency_ms(monitor: Monitor, windows: Floats) -> float:
    """The median time to score one window alone."""
    durations = []
    for window in windows[:TIMED_WINDOWS]:
        start = time.perf_counter()
        monitor.score(window[None])
        durations.append(time.perf_counter() - start)
    return float(np.median(durations)) * 1000
