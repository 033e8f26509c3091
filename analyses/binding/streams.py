"""Reads one run from a live stream of lines, by the rules for a log as far as its first rows allow."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from analyses.binding.columns import refuse_percentage
from analyses.binding.logs import LEARNT_FROM, ROW_ORDER, Layout, Needs, agreed_units, choose_time, refuse_bare_lengths
from analyses.binding.states import code_of, text_signals
from analyses.binding.time import (
    COARSE_TIME_NAMES,
    NAME_THE_TIME,
    PERIODS_FOR_MEDIAN,
    TIME_NAMES,
    clock_like,
    refuse_hidden_gap,
)
from analyses.binding.units import names_runs
from analyses.context import Context
from specs.errors import InputError
from specs.tables.names import Header, split_unit
from specs.tables.stream import Row, first_row, read_rows

STREAM = "the stream"
MOST_STATES_NAMED = 1000

States = dict[str, dict[float, str]]  # for each signal of text, the states seen so far by their codes


class _Counters:
    """The columns of a stream without a time that have risen at every row, of which one may be its clock."""

    def __init__(self, columns: Iterable[str]) -> None:
        self._steps: dict[str, list[float]] = {column: [] for column in columns}
        self._latest: dict[str, float] = {}

    def add(self, cells: Mapping[str, object]) -> None:
        for column, steps in list(self._steps.items()):
            try:
                value = float(str(cells.get(column)).replace(",", "."))
            except ValueError:
                value = math.nan
            step, self._latest[column] = value - self._latest.get(column, -math.inf), value
            if not step > 0:
                del self._steps[column]
            elif len(steps) > PERIODS_FOR_MEDIAN:
                steps[-1] = max(steps[-1], step)
            elif step < math.inf:
                steps.append(step)

    def refuse_gaps(self) -> None:
        for column, steps in self._steps.items():
            refuse_hidden_gap(column, np.array(steps), STREAM)


def find_states(lines: Iterable[str], needs: Needs) -> tuple[Iterable[str], States]:
    """The lines, and the signals that the first row shows to be text."""
    if not any(side.quoted for pair in needs.equations for side in pair):
        return lines, {}
    table, lines = first_row(lines, STREAM)
    return lines, {signal: {} for signal in text_signals(table, needs.equations, needs.texts)}


def _code(seen: dict[float, str], cell: str) -> float:
    code = code_of(cell)
    if len(seen) < MOST_STATES_NAMED and not math.isnan(code):
        seen[code] = cell.strip()
    return code


def read_samples(lines: Iterable[str], needs: Needs, layout: Layout, states: States) -> Iterator[Row]:
    """At least one row, with the values of `needs.signals`. Their times, if they have any, increase."""

    def signals(header: Header) -> set[str]:
        return {header.names[at] for at in map(header.find, needs.signals) if at is not None}

    def time_column(header: Header) -> list[str]:
        if layout.time or layout.period is not None:
            return [layout.time] if layout.time else []
        usual, coarse = (header.find(*names) for names in (TIME_NAMES, COARSE_TIME_NAMES))
        clocks = clock_like(header.names, signals(header)) if usual is None else [header.names[usual]]
        column = choose_time(clocks, None if coarse is None else header.names[coarse], needs, STREAM)
        return [column] if column else []

    def run_column(header: Header) -> list[str]:
        named = [] if layout.run == "none" else filter(names_runs, header.names)
        return [name for name in named if name not in signals(header)]

    count, latest, run, lasting = 0, -math.inf, "", False
    first_times: list[float] = []
    coded = {signal: partial(_code, seen) for signal, seen in states.items()}
    rows = read_rows(lines, needs.signals, time=time_column, run=run_column, name=STREAM, coded=coded)
    for count, row in enumerate(rows, 1):
        if lasting and row.run != run:
            raise InputError(
                "another run begins; a stream is one run, so give this as a file", STREAM, f"line {row.line}"
            )
        run, lasting = row.run, count > 1 and row.run == run  # a column that numbers the rows names no runs
        if count == 1:
            units = {signal: split_unit(name)[1] for signal, name in zip(needs.signals, row.columns, strict=True)}
            agreed_units(needs.units, {signal: unit for signal, unit in units.items() if unit}, STREAM, LEARNT_FROM)
            layout.clock(row.clock or None, needs, STREAM)  # refuses the want of a time
            refuse_bare_lengths(needs, ["s", row.written_unit], STREAM)
            unused = set(row.cells) - signals(Header(list(row.cells), STREAM))
            counters = _Counters(sorted(unused) if layout.period is None else ())
        counters.add(row.cells)
        for signal, limit in needs.percentages:
            if signal in needs.signals:
                refuse_percentage(signal, limit, np.array([row.values[needs.signals.index(signal)]]), STREAM)
        if row.time is not None:
            if row.time <= latest:
                cause = f"the time in '{row.clock}' repeats or runs backwards; a stream is one run"
                raise InputError(f"{cause}. If that is not its time, {NAME_THE_TIME}", STREAM, f"line {row.line}")
            if count <= 2:
                first_times.append(row.time)
                layout.refuse_doubtful_unit(row.clock, np.array(first_times), math.nan, needs, STREAM)
            latest = row.time
        yield row
    if not count:
        raise InputError("the table is empty: it has no rows of data", STREAM)
    counters.refuse_gaps()
    if first_times:
        layout.refuse_doubtful_unit(row.clock, np.array(first_times), latest - first_times[0], needs, STREAM)


def bind_stream(
    context: Context, lines: Iterable[str], needs: Needs, layout: Layout, states: States | None = None
) -> Iterator[Row]:
    """`read_samples`, shown in the record once the stream has ended."""
    count, clock = 0, ""
    for row in read_samples(lines, needs, layout, states or {}):
        count, clock = count + 1, row.clock
        yield row
    context.bind("stream", rows=count, units=1, time=clock or ROW_ORDER)
