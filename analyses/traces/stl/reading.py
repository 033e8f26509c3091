"""Turns a table into traces: finds its time, its unit and its runs."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from analyses.traces.stl.trace import Floats, Indices, Trace, read_duration
from specs.errors import InputError
from specs.expressions.tree import SECONDS, Expression, Operation, names, walk
from specs.tables.names import split_unit
from specs.tables.read import TableSource, read_table
from specs.tables.table import DataTable, may_be_serial_dates

_UNIT_WORDS = {
    "s": "sec secs second seconds",
    "ms": "msec millis millisecond milliseconds",
    "us": "μs usec micros microseconds",
    "ns": "nsec nanos nanoseconds",
    "min": "mins minute minutes",
    "h": "hr hrs hour hours",
    "d": "day days",
}
UNITS = {word: unit for unit in SECONDS for word in (unit, *_UNIT_WORDS.get(unit, "").split())}
_CLOCKS = ("time", "timestamp", "datetime", "t", "elapsed")
TIME_NAMES = (*_CLOCKS, *(f"{clock}_{word}" for clock in ("time", "timestamp") for word in UNITS), "t_s", "t_ms")
TIME_NAMES += ("date", "step", "timestep")
LATEST_EPOCH_SECONDS = 1e11  # the year 5138, and in milliseconds 1973
RUN_NAMES = ("run", "run_id", "trace", "trace_id", "episode", "episode_id", "trial")
OWNER_NAMES = ("id", "subject", "subject_id", "patient", "patient_id", "scenario")  # runs only where time restarts


@dataclass(frozen=True)
class Needs:
    """What the caller wants of a table."""

    signals: tuple[str, ...]
    time: bool = True  # whether the order of the rows is not enough
    unit: bool = False  # whether the time has to be in a known unit

    @classmethod
    def of(cls, formula: Expression) -> "Needs":
        windows = [node.window for node in walk(formula) if isinstance(node, Operation) and node.window]
        return cls(names(formula), bool(windows), any(window.unit for window in windows))


@dataclass(frozen=True)
class Layout:
    """What the user says about a table. The rest is found from its header."""

    time: str | None = None
    run: str | None = None
    time_unit: str | None = None
    period: str | float | None = None  # the time between rows, for a table that has no time

    def __post_init__(self) -> None:
        if self.time_unit is not None and self.time_unit not in UNITS:
            raise InputError(f"unknown time unit '{self.time_unit}'; use one of {', '.join(SECONDS)}")
        if self.time is not None and self.period is not None:
            raise InputError("give either a time column or a period, not both")

    @property
    def time_names(self) -> tuple[str, ...]:
        return () if self.period is not None else (self.time,) if self.time else TIME_NAMES

    def refuse_serial_dates(self, time: Floats, column: str, source: str) -> None:
        if not self.time_unit and not unit_in_name(column) and may_be_serial_dates(time):
            advice = "put the unit in the column's name, as in 'time (d)' or 'time (s)'"
            raise InputError(f"the times may be a spreadsheet's dates, which count days; {advice}", source)

    def clock(self, column: str | None, needs: Needs, source: str, first: float) -> tuple[float, str]:
        """The time between rows, for want of a column, and the unit of time. `first` is the first row's time."""
        if column is None:
            if self.time or (needs.time and self.period is None):
                cause = f"there is no time column '{self.time or 'time'}'; name it with --time, or give --period"
                raise InputError(cause, source)
            period, unit = read_duration(1 if self.period is None else self.period)
            return period, unit or UNITS[self.time_unit or "s"]
        if self.time_unit:
            return 1.0, UNITS[self.time_unit]
        if named := unit_in_name(column):
            return 1.0, named
        advice = "put the unit in its name, as in 'time (ms)', or give `stl` a --time-unit"
        if needs.unit and (split_unit(column)[1] or column.lower().endswith("step")):
            raise InputError(f"the unit of '{column}' is not one of time; {advice}", source)
        if needs.unit and first > LATEST_EPOCH_SECONDS:
            raise InputError(f"'{column}' starts at {first:.3g}, too late for seconds since 1970; {advice}", source)
        return 1.0, "s"


def unit_in_name(column: str) -> str | None:
    """The unit of time that ends a name such as `time (ms)`, `time_ms`, `t/ms` or `elapsedMs`."""
    name, bracketed = split_unit(column)
    last_word = re.split(r"[\W_]+|(?<=[a-z]{2})(?=[A-Z])|(?i:^timestamp|^time)", name)[-1]
    return UNITS.get((bracketed or last_word).casefold())


def _runs(table: DataTable, column: str | None) -> dict[str, Indices | slice]:
    """Each run's rows by the run's name, in the order of the file."""
    if column is None:
        return {"": slice(None)}
    labels, first, codes = np.unique(table.labels(column), return_index=True, return_inverse=True)
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return {f"{column} {labels[code]}": rows[code] for code in np.argsort(first)}


def _run_column(table: DataTable, layout: Layout, time: Floats) -> str | None:
    if layout.run:
        return table.column(layout.run)
    column = table.find(*RUN_NAMES)
    if column is None and (owner := table.find(*OWNER_NAMES)) and not (time[1:] > time[:-1]).all():
        column = owner
    # A column that numbers the rows would make each of them a run, and hide every fault of the time.
    return column if column and 2 * len(np.unique(table.labels(column))) <= len(table) else None


def _midnights(table: DataTable, column: str, runs: Iterable[Indices | slice]) -> Floats | float:
    """What to add to times of day, where a `date` column beside them changes within a run."""
    date = table.find("date")
    if date is None or not table.is_dated(date) or not re.match(r"\d+:", table.texts(column)[0]):
        return 0.0
    days = np.array(table.texts(date))
    if all(len(set(days[rows]) - {""}) <= 1 for rows in runs):
        return 0.0
    midnights = table.times(date)
    return 0.0 if (midnights % float(SECONDS["d"])).any() else midnights


def _check_order(table: DataTable, column: str | None, time: Floats, rows: Indices | slice) -> None:
    if (wrong := time[1:] <= time[:-1]).any():
        at = int(wrong.argmax())
        fault = "repeats" if time[at] == time[at + 1] else "runs backwards"
        cause = f"time {fault}; sort the rows by time or, if the file has several runs, name their column with --run"
        raise table.error(cause, np.arange(len(table))[rows][at + 1], column)


def _stamp(table: DataTable, column: str, rows: Indices | slice, sample: int) -> str:
    return table.texts(column)[np.arange(len(table))[rows][sample]]


def read_traces(source: TableSource, name: str, needs: Needs, layout: Layout) -> Iterator[Trace]:
    """The runs of one table."""
    table = read_table(source, name)
    signals = {signal: table.numbers(signal, missing=True, infinite=True) for signal in needs.signals}
    column = table.column(layout.time) if layout.time else table.find(*layout.time_names)
    dated = column is not None and table.is_dated(column)
    time = table.times(column) if column else np.arange(len(table), dtype=float)
    period, unit = (1.0, "s") if dated else layout.clock(column, needs, table.source, time[0])
    if column and not dated:
        layout.refuse_serial_dates(time, column, table.source)
    run_column = _run_column(table, layout, time)
    runs = _runs(table, None if run_column in signals and not layout.run else run_column)
    if column and dated:
        time = time + _midnights(table, column, runs.values())
    for label, rows in runs.items():
        own = time[rows] if column else period * np.arange(len(time[rows]), dtype=float)
        _check_order(table, column, own, rows)
        stamp = partial(_stamp, table, column, rows) if column and dated else None
        shown = f"{name}, {label}" if len(runs) > 1 else name
        yield Trace(own, {signal: values[rows] for signal, values in signals.items()}, shown, unit, stamp)
