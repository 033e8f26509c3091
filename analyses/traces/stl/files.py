"""Judges tables and live streams of rows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from io import BufferedIOBase, BufferedReader, RawIOBase, TextIOWrapper
from typing import Any

import numpy as np

from analyses.binding.logs import Layout, Needs, Trace, bind_logs
from analyses.binding.sampling import Holding
from analyses.binding.streams import STREAM, bind_stream, find_states
from analyses.context import Context
from analyses.judging.finding import Finding
from analyses.traces.stl.finding import formula_finding
from analyses.traces.stl.offline import judge
from analyses.traces.stl.online import Alarm, Monitor
from analyses.traces.stl.second_opinion import SecondOpinion
from analyses.traces.stl.trace import Options
from specs.expressions.states import with_states
from specs.expressions.tree import Expression, names
from specs.tables.read import TableSource

CHUNK_BYTES = 1 << 20


def _needs(formula: Expression, options: Options) -> Needs:
    needs, bare_gap = Needs.of(formula), not options.gap_unit and options.max_gap not in (None, math.inf)
    return replace(needs, bare=bare_gap or any((each.low or each.high) and not each.unit for each in needs.windows))


def assess_tables(
    formula: Expression,
    context: Context,
    tables: Mapping[str, TableSource],
    layout: Layout,
    options: Options,
    at_least: float | None = None,
    cross_check: bool = False,
) -> Finding:
    def fails(trace: Trace) -> bool:
        return judge(formula, trace, options).low < 0

    holding = Holding(options.max_gap, options.gap_unit)
    traces = bind_logs(context, "traces", tables, _needs(formula, options), layout, holding, matters=fails)
    second = SecondOpinion(context, thorough=True) if cross_check else SecondOpinion.by_default(context)
    return formula_finding(formula, traces, options, at_least, second=second)


class _Pausing(RawIOBase):
    """Calls `pause` whenever all the bytes that have arrived are used up, before it waits for more."""

    def __init__(self, stream: BufferedIOBase, pause: Callable[[], None]) -> None:
        self._stream, self._pause, self._arrived = stream, pause, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._arrived:
            self._pause()
            self._arrived = memoryview(self._stream.read1(CHUNK_BYTES))
        size = min(len(buffer), len(self._arrived))
        buffer[:size], self._arrived = self._arrived[:size], self._arrived[size:]
        return size


def assess_stream(
    formula: Expression,
    context: Context,
    stream: BufferedIOBase,
    layout: Layout,
    options: Options,
    on_alarm: Callable[[Alarm], None],
) -> Finding:
    """Rows that arrive together are judged together, and none waits for a later one."""
    waiting = list[tuple[float, ...]]()
    monitor: Monitor | None = None

    def flush() -> None:
        if monitor and waiting:
            time, *columns = np.array(waiting).T
            waiting.clear()
            for alarm in monitor.extend(time, dict(zip(signals, columns, strict=True))):
                on_alarm(alarm)

    text = TextIOWrapper(BufferedReader(_Pausing(stream, flush)), encoding="utf-8", errors="replace")
    lines, states = find_states(text, Needs.of(formula))
    formula = with_states(formula, states)
    signals = names(formula)
    try:
        for index, row in enumerate(bind_stream(context, lines, _needs(formula, options), layout, states)):
            if monitor is None:
                period, unit = layout.clock(row.clock or None, Needs.of(formula), STREAM)
                monitor = Monitor(formula, options, unit, states)
            waiting.append((index * period if row.time is None else row.time, *row.values))
    finally:
        flush()  # a bad row does not swallow the alarms before it
    assert monitor
    for alarm in monitor.close():
        on_alarm(alarm)
    finding = monitor.finding()
    finding.values["samples"] = monitor.samples
    return finding
