"""Runs a monitor on recorded runs or on a live stream."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from analyses.binding.logs import Layout, Needs, Trace
from analyses.binding.streams import STREAM, read_samples
from analyses.evidence import Cell, Record, Table, plain
from analyses.monitors.monitor import BLINDNESS, Monitor, Scores
from analyses.monitors.plots import run_plot
from analyses.monitors.quality import CLAUSE, SHARED_INPUTS, figure_name
from analyses.monitors.runs import Run, sliding
from analyses.traces.stl.trace import Options
from encoders.network import Floats
from specs.errors import InputError
from specs.expressions.parser import parse_formula
from specs.expressions.tree import SECONDS, Expression, names

MOST_LISTED = 1000

Event = dict[str, Any]
Emit = Callable[[Event], object]


def _findings_signals(monitor: Monitor) -> list[str]:
    return [*(figure_name(monitor, detector, "score") for detector in monitor.detectors), "alarm"]


def own_signals(monitor: Monitor) -> list[str]:
    return [*_findings_signals(monitor), *monitor.baseline.outputs.names]


def needs_of(monitor: Monitor, formula: str | None) -> Needs:
    """A formula may name any column of the log."""
    asked = Needs(()) if formula is None else Needs.of(parse_formula(formula))
    logged = (name for name in asked.signals if name not in own_signals(monitor))
    return Needs(tuple(dict.fromkeys([*monitor.columns, *logged])), time=False, unit=asked.unit)


def signals_of(monitor: Monitor, run: Run, scores: Scores, *, outputs: bool) -> dict[str, Floats]:
    """Each window's signals, as of its newest sample."""
    signals = dict(zip(run.columns, run.values[monitor.window - 1 :].T, strict=True))
    values = [*scores.trusted.T, scores.alarms.astype(float)]
    if outputs:
        known = monitor.outputs(sliding(run.values, monitor.window))
        values += list(np.where(np.isfinite(known), known, np.nan).T)
    return signals | dict(zip(own_signals(monitor), values, strict=False))


@dataclass
class Findings:
    """Counts windows, and turns each change into an alarm, or into having no score, into an event."""

    monitor: Monitor
    counts: Counter[str] = field(default_factory=Counter)
    events: list[Event] = field(default_factory=list)
    _state: int = 0

    def add(self, name: str, times: Floats, scores: Scores) -> list[Event]:
        beyond = scores.any_beyond
        self.counts.update(windows=len(times), alarm_windows=int(beyond.sum()))
        self.counts.update(unscored_windows=int(np.count_nonzero(scores.blind)))
        states = np.where(beyond, -1, scores.blind)
        starts = np.flatnonzero((states != 0) & (states != np.concatenate([[self._state], states[:-1]])))
        self._state = int(states[-1])
        self.counts.update(alarms=int(beyond[starts].sum()))
        events = [self._event(name, float(times[at]), scores, at) for at in starts[:MOST_LISTED]]
        self.events += events[: max(MOST_LISTED - len(self.events), 0)]
        return events

    def end_run(self, name: str, samples: int) -> list[Event]:
        self._state = 0
        self.counts.update(runs=1, short_runs=int(samples < self.monitor.window))
        if samples >= self.monitor.window:
            return []
        cause = f"a run of {samples} samples, where a window needs {self.monitor.window}"
        self.events.append({"event": "unscored", "run": name, "time": None, "cause": cause})
        return self.events[-1:]

    def record(self) -> Record:
        counts, first = self.counts, {event["event"]: event for event in reversed(self.events)}
        if counts["alarms"]:
            reason = f"The monitor alarms on {counts['alarm_windows']:,} of {counts['windows']:,} windows"
            reason += f", first {_place(first['alarm'])}." if "alarm" in first else "."
            record = Record("violated", "observed", CLAUSE, reason)
        elif counts["unscored_windows"] or counts["short_runs"]:
            reason = f"No score is beyond its threshold, but none can be trusted {_place(first['unscored'])}."
            record = Record("inconclusive", "observed", CLAUSE, reason)
        else:
            record = Record("holds", "observed", CLAUSE, f"The monitor is silent on all {counts['windows']:,} windows.")
        record.method = "run-time monitor"
        return self.described(record)

    def described(self, record: Record) -> Record:
        shown = ("runs", "short_runs", "windows", "alarms", "alarm_windows", "unscored_windows")
        record.values |= {name: self.counts[name] for name in shown}
        calibration = self.monitor.manifest.calibration
        record.assumptions += [f"{calibration.promise()}."] if calibration else []
        shared = filter(self.monitor.shares_all_inputs, self.monitor.detectors)
        record.assumptions += [SHARED_INPUTS.format(detector.name) for detector in shared]
        if self.events:
            rows: list[list[Cell]] = [[each[key] for key in ("run", "time", "event", "cause")] for each in self.events]
            record.tables.append(Table("Alarms", ["Run", "Time", "Event", "Cause"], rows, "Where each episode begins."))
        return record

    def _event(self, name: str, time: float, scores: Scores, at: int) -> Event:
        if not scores.beyond[at].any():
            return {"event": "unscored", "run": name, "time": time, "cause": BLINDNESS[int(scores.blind[at])]}
        alarming = np.flatnonzero(scores.beyond[at])
        found = {self.monitor.detectors[index].name: float(scores.values[at, index]) for index in alarming}
        cause = ", ".join(f"'{detector}' scores {score:.4g}" for detector, score in found.items())
        return {"event": "alarm", "run": name, "time": time, "cause": cause, "scores": found}


def _place(event: Event) -> str:
    time = "" if event["time"] is None else f" at time {event['time']:.12g}"
    return f"in {event['run']}{time} ({event['cause']})"


def _temporal(record: Record, findings: Findings) -> Record:
    """Windows without a score are missing values to the formula. A run that is too short never reaches it."""
    record.clause = CLAUSE
    if record.outcome == "holds" and findings.counts["short_runs"]:
        record.outcome, record.reason = "inconclusive", "The formula holds, but a run is shorter than the window."
    return findings.described(record)


def _options(monitor: Monitor, timed: bool) -> Options:
    return Options(monitor.manifest.max_gap if timed else np.inf)


def _names_outputs(monitor: Monitor, formula: Expression) -> bool:
    return not set(names(formula)).isdisjoint(monitor.baseline.outputs.names)


def _require_time(formula: Expression, timed: bool, source: str) -> None:
    if not timed and Needs.of(formula).time:
        raise InputError("the formula has a window of time, and there is no time column; name it with --time", source)


def check_runs(monitor: Monitor, runs: Sequence[Run], formula: str | None = None) -> Record:
    findings, traces, worst = Findings(monitor), [], None
    temporal = None if formula is None else parse_formula(formula)
    if temporal is None or set(names(temporal)).intersection(_findings_signals(monitor)):
        monitor.require_unseen(runs, calibration=True)
    for run in runs:
        if len(run) >= monitor.window:
            scores, times = monitor.score_run(run), run.time[monitor.window - 1 :]
            findings.add(run.name, times, scores)
            alarms = scores.alarms
            if worst is None or alarms.sum() > worst[0]:
                worst = alarms.sum(), run, int(alarms.argmax())
            if temporal is not None:
                _require_time(temporal, run.timed, run.name)
                signals = signals_of(monitor, run, scores, outputs=_names_outputs(monitor, temporal))
                traces.append(Trace(times, signals, run.name))
        findings.end_run(run.name, len(run))
    if temporal is not None and traces:
        from analyses.traces.stl.record import assess

        return _temporal(assess(temporal, traces, _options(monitor, runs[0].timed)), findings)
    record = findings.record()
    record.plots += [] if worst is None else [run_plot(monitor, *worst[1:])]
    return record


def check_stream(
    monitor: Monitor, lines: Iterable[str], layout: Layout, formula: str | None, emit: Emit, *, windows: bool = False
) -> Record:
    """Emits each event as soon as its row has arrived, in bounded memory. `windows` adds one with each score."""
    findings, needs = Findings(monitor), needs_of(monitor, formula)
    columns = needs.signals
    temporal, judge = None if formula is None else parse_formula(formula), None
    times, values, count = np.zeros(monitor.window), np.zeros((monitor.window, len(columns))), 0
    for count, row in enumerate(read_samples(lines, needs, layout), 1):
        if count == 1:
            timed = row.time is not None
            scale = float(SECONDS[layout.clock(row.clock or None, needs, STREAM)[1]])
            if temporal is not None:
                from analyses.traces.stl import online

                _require_time(temporal, timed, STREAM)
                judge = online.Monitor(temporal, _options(monitor, timed))
        time = count - 1.0 if row.time is None else row.time * scale
        times[:-1], values[:-1] = times[1:], values[1:]
        times[-1], values[-1] = time, row.values
        if count < monitor.window:
            continue
        run = Run(STREAM, times, values, columns, timed)
        scores = monitor.score(values[None], monitor.gaps(run))
        events = findings.add(STREAM, times[-1:], scores)
        if judge or windows:
            outputs = windows or (temporal is not None and _names_outputs(monitor, temporal))
            signals = signals_of(monitor, run, scores, outputs=outputs)
            if judge:
                events += [alarm.to_json() | {"event": "violation"} for alarm in judge.extend(times[-1:], signals)]
            if windows:
                own = {name: signals[name][0] for name in own_signals(monitor)}
                events.insert(0, plain({"event": "window", "time": time, "signals": own}))
        for event in events:
            emit(event)
    for event in findings.end_run(STREAM, count):
        emit(event)
    if judge is None or not judge.samples:
        return findings.record()
    for alarm in judge.close():
        emit(alarm.to_json() | {"event": "violation"})
    return _temporal(judge.record(), findings)
