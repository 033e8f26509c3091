"""Checks a live stream of rows, in bounded memory and with the same windows as a file gives."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from analyses.binding.logs import Layout, Needs
from analyses.binding.streams import STREAM, bind_stream
from analyses.context import Context
from analyses.evidence import plain
from analyses.judging.finding import Finding
from analyses.traces.conformance.calibration import Calibration
from analyses.traces.conformance.finding import alarm_finding, temporal_finding
from analyses.traces.conformance.reading import time_scale
from analyses.traces.conformance.summary import RunSummary, read_formula, signal_ranges, stream_signals
from analyses.traces.stl.online import Monitor

ROWS_FOR_PERIOD = 20

Event = dict[str, Any]


class Watcher:
    """Turns one run into events: `alarm`, `gap`, and a `window` for each fit."""

    def __init__(self, calibration: Calibration, formula: str | None = None, allow_gaps: bool = False) -> None:
        self._calibration = calibration
        self._summary = RunSummary(STREAM, calibration, calibration.miner(), allow_gaps)
        self._monitor = None
        if formula is not None:
            self._monitor = Monitor(
                *read_formula(formula, calibration, allow_gaps), calibration.physics.time_unit or "s"
            )
        self._waiting: list[list[float]] = []
        self._first_times: list[float] = []
        self._count = 0

    def read(self, context: Context, lines: Iterable[str], layout: Layout, emit: Callable[[Event], object]) -> Finding:
        """Read CSV or JSON lines until they end, and emit each event as soon as it is known."""
        physics, scale = self._calibration.physics, 0.0
        needs = Needs(tuple(physics.signals), units=self._calibration.units)
        for row in bind_stream(context, lines, needs, layout):
            assert row.time is not None
            scale = scale or time_scale(physics, row.clock, row.dated, STREAM)
            for event in self._push(row.time * scale, row.values):
                emit(event)
        for event in self._close():
            emit(event)
        return self._finding()

    def _push(self, time: float, values: list[float]) -> list[Event]:
        self._waiting.append([time, *values])
        self._count += 1
        if self._count <= ROWS_FOR_PERIOD:
            self._first_times.append(time)
        if self._count == ROWS_FOR_PERIOD:
            self._calibration.require_period(STREAM, np.array(self._first_times))
        return self._fit() if (self._count - 1) % self._calibration.stride == 0 else []

    def _close(self) -> list[Event]:
        self._calibration.require_period(STREAM, np.array(self._first_times))
        events = self._fit(last=True)
        if self._monitor and self._summary.windows:
            events += [alarm.to_json() for alarm in self._monitor.close()]
        return events

    def _finding(self) -> Finding:
        monitor = self._monitor
        if monitor is None or not self._summary.windows:
            return alarm_finding([self._summary])
        return temporal_finding(monitor.formula, monitor.finding(signal_ranges(self._calibration)), [self._summary])

    def _fit(self, *, last: bool = False) -> list[Event]:
        miner, gaps = self._summary.miner, self._summary.miner.gaps
        rows = np.array(self._waiting).reshape(-1, 1 + len(self._calibration.physics.signals))
        self._waiting = []
        windows = miner.feed(rows[:, 0], rows[:, 1:], last=last)
        signals = stream_signals(self._calibration, windows)
        events: list[Event] = [{"event": "gap", "detected": rows[-1, 0]}] if miner.gaps > gaps else []
        for at, time in enumerate(windows.times):
            events.append({"event": "window", "time": time, "signals": {name: signals[name][at] for name in signals}})
        alarms = [{"event": "alarm", **plain(alarm)} for alarm in self._summary.add(windows)]
        if self._monitor:
            alarms = [alarm.to_json() for alarm in self._monitor.extend(windows.times, signals)]
        return [plain(event) for event in events + alarms]
