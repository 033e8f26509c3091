"""Runs a monitor on recorded runs or on a live stream."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from analyses.binding.logs import Layout, Needs, Trace
from analyses.binding.streams import STREAM, bind_stream
from analyses.binding.time import PERIODS_FOR_MEDIAN, median_period
from analyses.context import Context
from analyses.evidence import Cell, Table, plain
from analyses.judging.finding import Finding, Open
from analyses.judging.observation import Observation
from analyses.monitors.monitor import BLINDNESS, GAP, UNTRAINED_GAP_PERIODS, Monitor, Scores
from analyses.monitors.plots import run_plot
from analyses.monitors.quality import CLAUSE, figure_name, shared_input_warnings
from analyses.monitors.runs import Run, sliding
from analyses.traces.stl.trace import Options
from encoders.network import Floats
from specs.expressions.parser import parse_formula
from specs.expressions.tree import SECONDS, Expression, names

if TYPE_CHECKING:
    from analyses.traces.stl.online import Alarm

MOST_LISTED = 1000

Event = dict[str, Any]
Emit = Callable[[Event], object]


def _score_signals(monitor: Monitor) -> list[str]:
    return [*(figure_name(monitor, detector, "score") for detector in monitor.detectors), "alarm"]


def _ranges(monitor: Monitor) -> dict[str, tuple[float, float]]:
    """A score is a miss or an expected band. Only that of an imported model can be anything."""
    ranges = {"alarm": (0.0, 1.0)}
    for name, detector in zip(_score_signals(monitor), monitor.manifest.detectors, strict=False):
        if detector.gives == "probabilities":
            ranges[name] = (0.0, 1.0)
        elif detector.gives == "reconstruction" or detector.method != "imported":
            ranges[name] = (0.0, np.inf)
    return ranges


def computed_signals(monitor: Monitor) -> list[str]:
    return [*_score_signals(monitor), *monitor.baseline.outputs.names]


def needs_of(monitor: Monitor, formula: str | None) -> Needs:
    """A formula may name any column of the log."""
    asked = Needs((), time=False) if formula is None else Needs.of(parse_formula(formula))
    logged = (name for name in asked.signals if name not in computed_signals(monitor))
    texts = asked.texts.difference(monitor.columns, computed_signals(monitor))
    signals = tuple(dict.fromkeys([*monitor.columns, *logged]))
    return replace(asked, texts=texts, signals=signals, units=monitor.manifest.units)


def signals_of(monitor: Monitor, run: Run, scores: Scores, *, outputs: bool) -> dict[str, Floats]:
    """Each window's signals, as of its newest sample."""
    signals = dict(zip(run.columns, run.values[monitor.window - 1 :].T, strict=True))
    values = [*scores.trusted.T, scores.alarms.astype(float)]
    if outputs:
        known = monitor.outputs(sliding(run.values, monitor.window))
        values += list(np.where(np.isfinite(known), known, np.nan).T)
    return signals | dict(zip(computed_signals(monitor), values, strict=False))


@dataclass
class Tally:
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

    def late_gap(self, first_times: Floats, longest: float, time: float) -> list[Event]:
        """Without a trained period, a stream's own is known only at its end. A short window cannot tell it."""
        if self.events or not longest > UNTRAINED_GAP_PERIODS * median_period(first_times):
            return []
        self.events.append({"event": "unscored", "run": STREAM, "time": time, "cause": BLINDNESS[GAP]})
        return self.events[-1:]

    def silence(self) -> Finding:
        """The finding on whether the monitor stayed silent."""
        counts, first = self.counts, {event["event"]: event for event in reversed(self.events)}
        failure = pending = ""
        if counts["alarms"]:
            failure = f"The monitor alarms on {counts['alarm_windows']:,} of {counts['windows']:,} windows"
            failure += f", first {_place(first['alarm'])}." if "alarm" in first else "."
        elif "unscored" in first:
            pending = f"No score is beyond its threshold, but none can be trusted {_place(first['unscored'])}."
        met = f"The monitor is silent on all {counts['windows']:,} windows."
        ground = Observation(chances=counts["windows"], met=met, failure=failure, pending=pending)
        return self._described(Finding(CLAUSE, "run-time monitor", [ground]))

    def with_formula(self, finding: Finding) -> Finding:
        """Windows without a score are missing values to the formula. A run that is too short never reaches it."""
        finding.clause = CLAUSE
        if short := self.counts["short_runs"]:
            finding.grounds.append(Open(f"{short} of the runs are shorter than the monitor's window.", "observed"))
        return self._described(finding)

    def _described(self, finding: Finding) -> Finding:
        shown = ("runs", "short_runs", "windows", "alarms", "alarm_windows", "unscored_windows")
        finding.values |= {name: self.counts[name] for name in shown}
        if calibration := self.monitor.manifest.calibration:
            finding.assumptions.append(f"{calibration.promise()}.")
        finding.assumptions += shared_input_warnings(self.monitor)
        if self.events:
            rows: list[list[Cell]] = [[each[key] for key in ("run", "time", "event", "cause")] for each in self.events]
            finding.tables.append(
                Table("Alarms", ["Run", "Time", "Event", "Cause"], rows, "Where each episode begins.")
            )
        return finding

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


def _options(monitor: Monitor, timed: bool) -> Options:
    return Options(monitor.manifest.max_gap if timed else np.inf)


def _names_outputs(monitor: Monitor, formula: Expression) -> bool:
    return not set(names(formula)).isdisjoint(monitor.baseline.outputs.names)


def _starts_with_the_log(monitor: Monitor, formula: Expression) -> bool:
    """Before the first whole window there are the log's columns and no alarm, but neither scores nor outputs."""
    named = set(names(formula)) - {"alarm"}
    return bool(named) and named.isdisjoint(computed_signals(monitor))


def _before_first_window(run: Run, window: int) -> Trace:
    early = run[: window - 1]
    signals = dict(zip(run.columns, early.values.T, strict=True))
    return Trace(early.time, signals | {"alarm": np.zeros(len(early))}, run.name)


def check_runs(monitor: Monitor, runs: Sequence[Run], formula: str | None, context: Context) -> Finding:
    tally, traces, worst = Tally(monitor), [], None
    temporal = None if formula is None else parse_formula(formula)
    if temporal is None or set(names(temporal)).intersection(_score_signals(monitor)):
        monitor.require_unseen(runs, calibration=True)
    for run in runs:
        if len(run) >= monitor.window:
            scores, times = monitor.score_run(run), run.time[monitor.window - 1 :]
            tally.add(run.name, times, scores)
            alarms = scores.alarms
            if worst is None or alarms.sum() > worst[0]:
                worst = alarms.sum(), run, int(alarms.argmax())
            if temporal is not None:
                signals = signals_of(monitor, run, scores, outputs=_names_outputs(monitor, temporal))
                trace = Trace(times, signals, run.name, states=run.states)
                if _starts_with_the_log(monitor, temporal):
                    trace = _before_first_window(run, monitor.window).followed_by(trace)
                traces.append(trace)
        tally.end_run(run.name, len(run))
    if temporal is not None and traces:
        from analyses.traces.stl.finding import formula_finding
        from analyses.traces.stl.second_opinion import SecondOpinion

        options, second = _options(monitor, any(run.timed for run in runs)), SecondOpinion.by_default(context)
        return tally.with_formula(formula_finding(temporal, traces, options, ranges=_ranges(monitor), second=second))
    finding = tally.silence()
    finding.plots += [] if worst is None else [run_plot(monitor, *worst[1:])]
    return finding


def _violation(alarm: "Alarm") -> Event:
    return alarm.to_json() | {"event": "violation"}


def check_stream(
    context: Context,
    monitor: Monitor,
    lines: Iterable[str],
    layout: Layout,
    formula: str | None,
    emit: Emit,
    *,
    windows: bool = False,
) -> Finding:
    """Emits each event as soon as its row has arrived, in bounded memory. `windows` adds one with each score."""
    tally, needs = Tally(monitor), needs_of(monitor, formula)
    columns = needs.signals
    temporal, judge = None if formula is None else parse_formula(formula), None
    times, values, count = np.zeros(monitor.window), np.zeros((monitor.window, len(columns))), 0
    first_times: list[float] = []
    longest = (0.0, 0.0)  # step, and where it ends
    for count, row in enumerate(bind_stream(context, lines, needs, layout), 1):
        if count == 1:
            timed = row.time is not None or layout.period is not None
            period, unit = layout.clock(row.clock or None, needs, STREAM)
            if temporal is not None:
                from analyses.traces.stl import online

                judge = online.Monitor(temporal, _options(monitor, timed))
        time = ((count - 1) * period if row.time is None else row.time) * float(SECONDS[unit])
        if monitor.manifest.period is None and monitor.window > 1:
            longest = max(longest, (float(time - times[-1]), time)) if count > 1 else longest
            first_times += [time] if count <= PERIODS_FOR_MEDIAN else []
        times[:-1], values[:-1] = times[1:], values[1:]
        times[-1], values[-1] = time, row.values
        if count < monitor.window:
            continue
        run = Run(STREAM, times, values, columns, timed)
        scores = monitor.score(values[None], monitor.gaps(run))
        events = tally.add(STREAM, times[-1:], scores)
        if judge or windows:
            outputs = windows or (temporal is not None and _names_outputs(monitor, temporal))
            signals = signals_of(monitor, run, scores, outputs=outputs)
            if judge:
                if count == monitor.window and _starts_with_the_log(monitor, judge.formula):
                    early = _before_first_window(run, monitor.window)
                    events += map(_violation, judge.extend(early.time, early.signals))
                events += map(_violation, judge.extend(times[-1:], signals))
            if windows:
                computed = {name: signals[name][0] for name in computed_signals(monitor)}
                events.insert(0, plain({"event": "window", "time": time, "signals": computed}))
        for event in events:
            emit(event)
    for event in tally.end_run(STREAM, count) + tally.late_gap(np.array(first_times), *longest):
        emit(event)
    if judge is None or not judge.samples:
        return tally.silence()
    for alarm in judge.close():
        emit(_violation(alarm))
    return tally.with_formula(judge.finding(_ranges(monitor)))
