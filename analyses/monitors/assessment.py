"""Measures a monitor by injecting faults into healthy runs that it has not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from analyses import intervals
from analyses.evaluation.classification import share
from analyses.evaluation.figures import Figures
from analyses.evidence import Cell, Plot, Series, Table
from analyses.judging.statistic import NOT_NEGATIVE
from analyses.monitors.faults import SIZED, Fault, Trials, draw, span_of
from analyses.monitors.monitor import Flags, Monitor
from analyses.monitors.plots import response_plot
from analyses.monitors.quality import add_description, add_feature_errors, add_quality
from analyses.monitors.runs import Run, whole_spans
from encoders.network import Floats
from specs.errors import InputError

Limits = Mapping[str, Sequence[float]]  # by figure
MULTIPLES = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0)
MOST_VALUES = 100_000_000  # in the windows of one fault's trials
SIMULATED = "The faults are simulated: they are injected into the logged columns, and the system does not react."


@dataclass(frozen=True)
class Response:
    trials: Trials
    alarms: Flags  # [trials, span]
    beyond: Flags  # [trials, span]: the alarms that a score raises

    @classmethod
    def of(cls, monitor: Monitor, trials: Trials, multiple: float = 1.0) -> "Response":
        windows = trials.windows(trials.faulty(multiple), monitor.window)
        scores = monitor.score(windows.reshape(-1, *windows.shape[2:]))
        return cls(trials, scores.alarms.reshape(len(windows), -1), scores.any_beyond.reshape(len(windows), -1))

    @property
    def detected(self) -> Flags:
        return np.asarray(self.alarms.any(axis=1))

    @property
    def by_score(self) -> Flags:
        return np.asarray(self.beyond.any(axis=1))

    @property
    def delays(self) -> Floats:
        """From the fault's first sample to the first alarm; endless for a miss."""
        times, onset = self.trials.times, self.trials.onset
        first = times[np.arange(len(times)), onset + self.alarms.argmax(axis=1)]
        return np.where(self.detected, first - times[:, onset], np.inf)


def measure(
    monitor: Monitor, runs: Sequence[Run], faults: Sequence[Fault], positions: int, seed: int, limits: Limits
) -> Figures:
    monitor.require_independent(runs, calibration=True)
    figures, random = Figures(units=len(runs)), np.random.default_rng(seed)
    longest = max(span_of(fault, monitor.window) for fault in faults)
    if positions * longest * monitor.window * len(runs[0].columns) > MOST_VALUES:
        raise InputError(f"a fault's windows would have more than {MOST_VALUES:,} values; use fewer `positions`")
    responses = [Response.of(monitor, draw(fault, monitor, runs, positions, random)) for fault in faults]
    healthy = [monitor.score_run(run).alarms for run in runs]
    for response in responses:
        _add_fault(figures, response, healthy, span_of(response.trials.fault, monitor.window))
    labels = [fault.label for fault in faults]
    for name, sign in (("detection_rate", -1), ("false_alarm_rate", 1), ("median_delay", 1)):
        _add_worst(figures, name, labels, sign)
    alarming_runs = np.array([alarms.any() for alarms in healthy if len(alarms)])
    figures.add_share("run_alarm_rate", *share(alarming_runs, None, figures.confidence))
    figures.add_count("n", min(len(response.alarms) for response in responses))
    figures.add_count("groups", len(runs))
    figures.tables.append(_table(figures, responses, monitor.window, runs[0].timed))
    add_description(figures, monitor)
    _add_sizes(figures, monitor, responses, limits)
    figures.plots += [response_plot(monitor, response.trials, runs) for response in responses]
    first = {"healthy": responses[0].trials.windows(responses[0].trials.clean, monitor.window)[:, 0]}
    for trials in (response.trials for response in responses):
        first[trials.fault.label] = trials.windows(trials.faulty(), monitor.window)[:, 0]
    add_feature_errors(figures, monitor, first)
    add_quality(figures, monitor, runs)
    figures.assumptions += [SIMULATED, "A window that cannot be scored counts as an alarm, with a fault or without."]
    return figures


def false_alarms(healthy: Sequence[Flags], span: int) -> tuple[Flags, np.ndarray]:
    """Whether each healthy span alarms, and the number of its run."""
    each = [np.asarray(whole_spans(alarms, span).any(axis=1)) for alarms in healthy]
    return np.concatenate(each), np.repeat(np.arange(len(each)), list(map(len, each)))


def _add_fault(figures: Figures, response: Response, healthy: Sequence[Flags], span: int) -> None:
    label, groups, level = response.trials.fault.label, response.trials.runs, figures.confidence
    figures.add_share(f"detection_rate.{label}", *share(response.detected, groups, level))
    figures.add_share(f"detection_by_score.{label}", *share(response.by_score, groups, level), on_request=True)
    figures.add_share(f"false_alarm_rate.{label}", *share(*false_alarms(healthy, span), level))
    low, high = intervals.quantile(response.delays, 0.5, groups, level)
    figures.add(
        f"median_delay.{label}", np.quantile(response.delays, 0.5, method="higher"), (max(low, 0), high), NOT_NEGATIVE
    )


def _add_worst(figures: Figures, name: str, labels: Sequence[str], sign: int) -> None:
    """The figure of the fault that fares worst, so that a requirement on it is one on every fault."""
    each = sign * np.array([figures.row(f"{name}.{label}") for label in labels], dtype=float)
    ends = np.sort(each[:, 1:], axis=1).max(axis=0)
    low, high = sorted(sign * ends)
    figures.add(name, sign * each[:, 0].max(), (low, high), figures.ranges[f"{name}.{labels[0]}"])


def _table(figures: Figures, responses: Sequence[Response], window: int, timed: bool) -> Table:
    rows: list[list[Cell]] = []
    for response in responses:
        fault = response.trials.fault
        size = float(np.median(response.trials.sizes)) if fault.kind in SIZED else None
        rates = [
            cell for name in ("detection_rate", "false_alarm_rate") for cell in figures.row(f"{name}.{fault.label}")
        ]
        delay = figures.values[f"median_delay.{fault.label}"]
        by_score = figures.values[f"detection_by_score.{fault.label}"]
        rows.append([fault.label, size, span_of(fault, window), len(response.alarms), *rates, delay, by_score])
    columns = ["Fault", "Size", "Span", "n", "Detected", "low", "high", "False alarms", "low", "high"]
    note = (
        "A fault is detected if any window that holds it alarms. False alarms are counted on healthy spans of as many "
        "windows. Size and delay are medians, and a miss has an endless delay. The last column leaves out the alarms "
        "for constant windows and for zeros."
    )
    return Table("Injected faults", [*columns, f"Delay ({'s' if timed else 'rows'})", "By score"], rows, note)


def _add_sizes(figures: Figures, monitor: Monitor, responses: Sequence[Response], limits: Limits) -> None:
    series = []
    for trials in (response.trials for response in responses if response.trials.fault.kind in SIZED):
        rates = [
            share(Response.of(monitor, trials, each).detected, trials.runs, figures.confidence) for each in MULTIPLES
        ]
        low, high = map(list, zip(*(ends for _, ends in rates), strict=True))
        label = trials.fault.label
        series += [Series("band", label, list(MULTIPLES), low=low, high=high)]
        series += [Series("line", label, list(MULTIPLES), [rate for rate, _ in rates])]
    for name in ("detection_rate", *(f"detection_rate.{label}" for label in dict.fromkeys(s.label for s in series))):
        if series and (found := limits.get(name)):  # a mark, since the limit is on the faults at their own size
            series.append(Series("scatter", f"limit on {name}", [1.0] * len(found), [*found], tone="unknown"))
    if series:
        figures.plots.append(Plot("Detection against size", series, "multiple of the fault's size", "share detected"))
