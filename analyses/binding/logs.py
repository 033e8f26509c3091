"""The one reader of logs: turns tables into runs, each with its time in a known unit."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache, partial

import numpy as np

from analyses.binding.columns import refuse_percentage
from analyses.binding.sampling import Holding, Samples, held, sparse_cells, with_events, without_copied_rows
from analyses.binding.states import read_states, text_signals
from analyses.binding.time import (
    COARSE_TIME_NAMES,
    NAME_THE_TIME,
    ROS_TIME,
    TIME_NAMES,
    Floats,
    clock_columns,
    is_in_seconds,
    median_period,
    read_duration,
    refuse_unnamed_clock,
    sole_clock,
    unit_in_name,
)
from analyses.binding.units import Indices, content_of, find_runs, owners, refuse_interleaved
from analyses.context import Context
from specs.errors import InputError
from specs.expressions.states import equations, only_equated, state_in
from specs.expressions.tree import SECONDS, Expression, Name, Operation, Window, changes, names, percent_limits, walk
from specs.tables.names import fold, split_unit
from specs.tables.read import TableSource, read_table
from specs.tables.recordings.channels import Recording, Wanted
from specs.tables.recordings.formats import with_whole_bags
from specs.tables.table import SAMPLE_CELLS, DataTable, Flags, may_be_serial_dates
from specs.tables.times import unit_in
from specs.time_units import UNITS

LATEST_EPOCH_SECONDS = 1e11  # the year 5138, and in milliseconds 1973
EPOCH_SECONDS = (6e8, 4e9)  # 1989 to 2096
FINE_PERIOD = 0.002  # a step of two minutes counted in days, or a tenth of a second in minutes, is below this
MOST_LISTED = 5
_STEPS = ("next", "s_next", "prev", "s_prev")
ROW_ORDER = "the order of the rows"
LEARNT_FROM = "the runs of the training or calibration"


@dataclass(frozen=True)
class Origin:
    """How a run was read from its file."""

    time: str | None  # the column
    dated: bool
    runs_by: tuple[str, ...]  # the columns that tell the file's runs apart
    owner: str  # what it may share with other runs, such as `patient = 7`; or empty
    digest: Callable[[], bytes]  # of all that the run says, and not only of the signals that were asked for
    has_only_flags: Callable[[], bool]  # whether all but its time is 0 or 1, so that runs are equal by nature
    units: tuple[str, ...] = ()  # a recording's signals that have one, such as `speed (km/h)`
    held: tuple[str, ...] = ()  # the signals that have no sample of their own in some rows
    unit_of: Mapping[str, str] = field(default_factory=dict)  # each signal's, where the file states one


@dataclass(frozen=True)
class Trace:
    """One run: samples at strictly increasing times. NaN is a missing value."""

    time: Floats
    signals: Mapping[str, Floats]
    name: str = ""
    unit: str = "s"
    stamp: Callable[[int], str] | None = None  # a sample's time as its file spells it, where that is a date
    origin: Origin | None = field(default=None, compare=False)
    sampled: Mapping[str, Flags] = field(default_factory=dict)  # where a signal with a clock of its own is not held
    period: float | None = None  # of the fastest signal, where that is not the median time between samples
    states: Mapping[str, Mapping[float, str]] = field(default_factory=dict)  # the signals of text, and their codes

    @property
    def usual_period(self) -> float:
        return self.period or median_period(self.time)

    def __getitem__(self, samples: slice) -> "Trace":
        signals = {name: values[samples] for name, values in self.signals.items()}
        sampled = {name: flags[samples] for name, flags in self.sampled.items()}
        return Trace(self.time[samples], signals, self.name, self.unit, sampled=sampled, states=self.states)

    def followed_by(self, later: "Trace") -> "Trace":
        signals = {name: np.concatenate((values, later.signals[name])) for name, values in self.signals.items()}
        sampled = {name: np.concatenate((flags, later.sampled[name])) for name, flags in self.sampled.items()}
        time = np.concatenate((self.time, later.time))
        return Trace(time, signals, self.name, self.unit, sampled=sampled, states=later.states)

    def sample_at(self, time: float) -> int:
        """The last sample that is not later than `time`."""
        return int(np.searchsorted(self.time, time, "right")) - 1


@dataclass(frozen=True)
class Needs:
    """What the caller wants of a table."""

    signals: tuple[str, ...]
    time: bool = True  # whether the order of the rows is not enough
    unit: bool = False  # whether the time has to be in a known unit
    windows: tuple[Window, ...] = ()  # those that will be laid over the time
    finite: bool = False  # whether an infinite value is refused
    complete: tuple[str, ...] = ()  # the signals that may have no missing value
    percentages: tuple[tuple[str, Fraction], ...] = ()  # the signals that are compared with one, and its value
    equations: tuple[tuple[Name, Name], ...] = ()  # of which one side may be a state, and so no signal
    texts: frozenset[str] = frozenset()  # the names that are in nothing but those
    changing: tuple[str, ...] = ()  # the signals under `prev(y)` or `rate(y)`
    rates: bool = False  # whether a change is divided by the time
    stepping: tuple[str, ...] = ()  # those in a condition under `next` or `prev`
    bare: bool = False  # whether a length of time has no unit, and so counts in the log's
    units: Mapping[str, str] = field(default_factory=dict)  # of the signals, in the logs that were learnt from
    usual_unit: str = "s"  # of a time column, where neither its name nor the user says

    @classmethod
    def of(cls, formula: Expression) -> "Needs":
        windows = tuple(node.window for node in walk(formula) if isinstance(node, Operation) and node.window)
        unit, percentages = any(window.unit for window in windows), tuple(percent_limits(formula).items())
        rates = any(change.operator == "rate" for change in changes(formula))
        return cls(
            names(formula),
            bool(windows) or rates,
            unit or rates,
            windows,
            percentages=percentages,
            equations=equations(formula),
            texts=only_equated(formula),
            changing=tuple(names(change)[0] for change in changes(formula)),
            rates=rates,
            stepping=tuple(
                name for node in walk(formula) if getattr(node, "operator", "") in _STEPS for name in names(node)
            ),
        )

    @property
    def wanted(self) -> Wanted:
        """Of `"a" == "b"`, the left side is taken to be a signal."""
        sure = {left.name if right.quoted else right.name for left, right in self.equations}
        words = {side.name for pair in self.equations for side in pair if side.quoted} - sure
        return Wanted(self.signals, self.texts, words & self.texts)

    def given_texts(self, texts: list[str]) -> "Needs":
        """Without the names that are states, now that these signals are known to be text."""
        signals = {side.name for pair in self.equations for side in pair if side is not state_in(pair, texts)}
        return replace(self, signals=tuple(name for name in self.signals if name in signals or name not in self.texts))


@dataclass(frozen=True)
class Layout:
    """What the user says about a log. The rest is found from the log itself."""

    time: str | None = None
    run: str | None = None
    time_unit: str | None = None
    period: str | float | None = None  # the time between rows, for a table that has no time

    def __post_init__(self) -> None:
        if self.time_unit is not None and self.time_unit not in UNITS:
            raise InputError(f"unknown time unit '{self.time_unit}'; use one of {', '.join(SECONDS)}")
        if self.time is not None and self.period is not None:
            raise InputError("give either a time column or a period, not both")

    def time_column(self, table: DataTable, needs: Needs) -> str | None:
        if self.time or self.period is not None:
            return table.column(self.time) if self.time else None
        clocks = clock_columns(table, set(map(table.find, needs.signals)))
        return choose_time(clocks, table.find(*COARSE_TIME_NAMES), needs, table.source)

    def clock(self, column: str | None, needs: Needs, source: str) -> tuple[float, str]:
        """The time between rows, for want of a column, and the unit of time."""
        if column is not None:
            named = unit_in_name(column)
            if column == ROS_TIME and any(window.high and not window.unit for window in needs.windows):
                raise InputError(f"'{column}' counts nanoseconds; give each window a unit, as in [0,2s]", source)
            if named and self.time_unit and named != UNITS[self.time_unit]:
                raise InputError(f"`time_unit` is {self.time_unit}, but the name of '{column}' says {named}", source)
            return 1.0, named or UNITS[self.time_unit or needs.usual_unit]
        if self.time or (needs.time and self.period is None):
            cause = f"there is no time column '{self.time or 'time'}'; {NAME_THE_TIME}"
            raise InputError(f"{cause}, or give `stl` a `period` (--period)", source)
        period, unit = read_duration(1 if self.period is None else self.period)
        return period, unit or UNITS[self.time_unit or "s"]

    def refuse_doubtful_unit(self, column: str, time: Floats, span: float, needs: Needs, source: str) -> None:
        """Numbers without a stated unit are seconds, unless they look like something else.

        `time` has at least a run's start. `span` is its whole duration, or NaN while that is not known.
        """
        if self.time_unit or unit_in_name(column):
            return
        if doubt := _doubt_of_seconds(column, time, span, needs):
            advice = "give `time_unit` (--time-unit), or put the unit in the column's name, as in 'time (ms)'"
            raise InputError(f"{doubt}; {advice}", source)


def choose_time(clocks: list[str], coarse: str | None, needs: Needs, source: str) -> str | None:
    """A clock outranks a count of steps. With an unusual name, it leaves open which one a bare window counts in."""
    unusual = bool(clocks) and not _is_usual(clocks[0])
    bare = any(not window.unit for window in needs.windows)
    rival = [coarse] if coarse and coarse not in clocks and unusual and bare and fold(coarse) != "date" else []
    return sole_clock(clocks + rival, source) or coarse


def refuse_bare_lengths(needs: Needs, units: Iterable[str], source: str) -> None:
    """`units` are those that a length of time without one could be meant in."""
    if needs.bare and len(rivals := sorted(set(units))) > 1:
        cause = f"a window or `max_gap` without a unit could count {' or '.join(rivals)}"
        raise InputError(f"{cause}; give it one, as in [0,2s]", source)


def _is_same_unit(first: str, second: str) -> bool:
    """Letter case is spelling, as in `m/s` and `M/S`, except where it tells milli from mega, as in `mW` and `MW`."""
    upper, lower = sorted((first, second))
    is_spelling = lower.islower() and upper in (lower.upper(), lower.title(), lower.capitalize())
    return fold(first) == fold(second) and (is_spelling or (upper[:1], lower[:1]) != ("M", "m"))


def agreed_units(known: Mapping[str, str], stated: Mapping[str, str], source: str, other: str) -> dict[str, str]:
    """Each signal's unit, by either. `other` is where the `known` ones come from."""
    for signal, unit in stated.items():
        if not _is_same_unit(known.get(signal, unit), unit):
            cause = f"'{signal}' is in {unit} here, but in {known[signal]} in {other}"
            raise InputError(f"{cause}; nothing is converted, so give them in one unit", source)
    return {**stated, **known}


def _is_usual(column: str) -> bool:
    return fold(split_unit(column)[0]) in map(fold, TIME_NAMES)


def _doubt_of_seconds(column: str, time: Floats, span: float, needs: Needs) -> str:
    time = time[:100]
    period, whole = median_period(time), len(time) > 1 and bool((time == np.round(time)).all())
    if may_be_serial_dates(time):
        return "the times may be a spreadsheet's dates, which count days"
    if needs.unit and (split_unit(column)[1] or column.lower().endswith(("step", "date"))):
        return f"the unit of '{column}' is not one of time"
    if needs.unit and time[0] > LATEST_EPOCH_SECONDS:
        return f"'{column}' starts at {time[0]:.3g}, too late for seconds since 1970"
    lengths = [float(window.high * SECONDS[window.unit or "s"]) for window in needs.windows if window.high]
    if len(time) > 1 and period >= 10 and min(lengths, default=np.inf) < period:
        return f"if '{column}' is in seconds, a window of {min(lengths):g} s holds a single sample"
    since_1970 = EPOCH_SECONDS[0] < time[0] < EPOCH_SECONDS[1] and period <= 3600
    if needs.unit and whole and period > 1 and fold(column) not in ("time", "t") and not since_1970:
        return f"'{column}' counts in steps of {period:.6g}, which need not be seconds"
    if needs.rates and len(time) > 1 and period > 1 and period % 60 and not since_1970:
        return f"'{column}' has steps of {period:.6g}, and a rate would be far too small if they are milliseconds"
    if not needs.unit or since_1970 or not lengths or len(time) < 2:
        return ""
    if period > 1 and period % 60 and span >= 1000 * min(lengths):
        return f"'{column}' has steps of {period:.6g}, and is long enough to count milliseconds"
    if period < FINE_PERIOD and span < max(lengths) and abs(float(f"{period:.2g}") / period - 1) > 1e-3:
        return f"if '{column}' is in seconds, the whole run lasts {span:.3g} s; it may count days, hours or minutes"
    return ""


def _refuse_other_period(table: DataTable, period: float, unit: str) -> None:
    """A `period` may stand in for a clock that jitters or stalls, but not contradict one that runs."""
    if (column := table.find(*TIME_NAMES)) is None:
        return
    try:
        time = table.times(column)
    except InputError:
        return
    own = "s" if is_in_seconds(table, column) else unit_in_name(column)
    if len(time) > 1 and (np.diff(time) > 0).mean() > 0.9:
        ratios = [
            median_period(time) * float(SECONDS[each] / SECONDS[unit]) / period
            for each in SECONDS
            if own in (each, None)
        ]
        if not np.isclose(ratios, 1, rtol=0.25).any():
            raise table.error("its steps are not the `period`; leave that out to use this time", column=column)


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


def _row_at(table: DataTable, rows: Indices | slice, times: Floats, time: float) -> int:
    """The last of a run's rows at this time, or else the first after it."""
    index = max(int(np.searchsorted(times, time)), int(np.searchsorted(times, time, "right")) - 1)
    return int(np.arange(len(table))[rows][min(index, len(times) - 1)])


def _stamp(table: DataTable, column: str, rows: Indices | slice, times: Floats, kept: Floats, sample: int) -> str:
    return table.texts(column)[_row_at(table, rows, times, kept[sample])]


def _in_order(
    table: DataTable,
    column: str | None,
    rows: Indices | slice,
    given: Samples,
    hold: Callable[[Samples], Samples],
    one_run: bool,
) -> Samples:
    """With a strictly increasing time. Where most times repeat, the rows may be those of runs that take turns."""
    several = "if the file has several runs, name their column with `run` (--run)"
    if (backwards := given.time[1:] < given.time[:-1]).any():
        row = np.arange(len(table))[rows][backwards.argmax() + 1]
        raise table.error(f"time runs backwards; sort the rows by time or, {several}", row, column)
    samples = hold(given) if given.sampled else given
    if not (again := samples.time[1:] == samples.time[:-1]).any():
        return samples
    repeated, distinct = np.unique(samples.time[1:][again]), len(samples.time) - again.sum()
    if distinct > 1 and (one_run or 2 * len(repeated) < distinct):
        samples = with_events(without_copied_rows(samples))
        if (np.diff(samples.time) > 0).all():
            return samples
    advice = f"{several}; if these are the values before and after events, give `run: none`"
    raise table.error(f"time repeats; {advice}", _row_at(table, rows, given.time, repeated[0]), column)


def _refuse_steps(table: DataTable, needs: Needs, waiting: tuple[str, ...], changes_too: bool) -> None:
    """A held value is the same sample again, and must not pass for the next one."""
    for signal in waiting:
        cause = f"'{signal}' is not sampled together with the other signals, so"
        if signal in needs.stepping:
            raise table.error(f"{cause} `next` and `prev` could mean the samples of either; write a window of time")
        if changes_too and signal in needs.changing:
            raise table.error(f"{cause} only `stl` can take its `prev(...)` or `rate(...)`")


def read_traces(
    source: TableSource, name: str, needs: Needs, layout: Layout, holding: Holding | None = None
) -> Iterator[Trace]:
    """The runs of one table. Without `holding`, every empty cell is a missing value."""
    table = read_table(source, name, wanted=needs.wanted)
    recorded = isinstance(table, Recording)
    texts = {
        text: read_states(table, text, needs.equations) for text in text_signals(table, needs.equations, needs.texts)
    }
    needs, states = needs.given_texts(list(texts)), {text: found for text, (_, found) in texts.items()}
    signals = {
        signal: texts[signal][0] if signal in texts else table.numbers(signal, True, not needs.finite)
        for signal in needs.signals
    }
    if recorded:
        if layout.time or layout.period is not None or layout.run not in (None, "none"):
            raise table.error("a recording is one run with its own clocks; leave out `time`, `period` and `run`")
        layout = replace(layout, time=table.columns[0], run="none")
    for signal, limit in needs.percentages:
        if signal in signals:
            refuse_percentage(table.column(signal), limit, signals[signal], table.source)
    used = set(map(table.find, needs.signals))
    column = layout.time_column(table, needs)
    dated = column is not None and is_in_seconds(table, column)
    period, unit = (1.0, "s") if dated else layout.clock(column, needs, table.source)
    if column and dated and needs.bare:
        written = map(unit_in, table.distinct(column)[0][:SAMPLE_CELLS]) if table.has_time_units(column) else ()
        refuse_bare_lengths(needs, ["s", UNITS[layout.time_unit or "s"], *written], table.source)
    time = table.times(column) if column else None
    runs, runs_by = find_runs(table, time, layout.run, used)
    if column is None and layout.period is None:
        refuse_unnamed_clock(table, used.union(runs_by))
    if needs.windows and layout.period is not None:
        _refuse_other_period(table, period, unit)
    if needs.windows and layout.run is None:
        refuse_interleaved(table, next(iter(runs.values())), used)
    if column and dated and time is not None:
        time = time + _midnights(table, column, runs.values() if runs_by else [slice(None)])
        if not runs_by:
            runs, runs_by = find_runs(table, time, layout.run, used)
    seconds = float(SECONDS[unit])
    owner_of = owners(table, used if layout.run is None else table.columns)
    content = cache(lambda: content_of(table, [*runs_by, None if dated else column]))
    sampled: dict[str, Flags] = {}
    if recorded and not all(table.sampled(signal).all() for signal in signals):
        sampled = {signal: table.sampled(signal) for signal in signals}
    elif holding and column and not recorded:
        sampled = sparse_cells(table, signals, [column, *runs_by])
    hold = partial(held, holding=holding or Holding(), unit=unit, certain=recorded)

    def origin(rows: Indices | slice, waiting: tuple[str, ...]) -> Origin:
        return Origin(
            column,
            dated,
            tuple(runs_by),
            owner_of(rows),
            digest=lambda: content().digest(rows, None if time is None or dated else time[rows] * seconds),
            has_only_flags=lambda: content().has_only_flags(rows),
            units=tuple(table.column(signal) for signal in signals if recorded and table.unit(signal)),
            held=waiting,
            unit_of={signal: table.unit(signal) for signal in signals if table.unit(signal)},
        )

    for number, (label, rows) in enumerate(runs.items()):
        count = len(table) if isinstance(rows, slice) else len(rows)
        own = period * np.arange(count, dtype=float) if time is None else time[rows]
        given = Samples(
            own, {each: signals[each][rows] for each in signals}, {each: sampled[each][rows] for each in sampled}
        )
        found = _in_order(table, column, rows, given, hold, one_run=layout.run == "none")
        for signal in needs.complete:
            if (missing := np.isnan(found.signals[signal])).any():
                row = _row_at(table, rows, own, found.time[missing.argmax()])
                raise table.error("the value is missing or NaN", row, table.column(signal))
        heard = np.logical_or.reduce(list(found.sampled.values()))
        waiting = tuple(signal for signal in sampled if (found.sampled[signal] != heard).any())
        _refuse_steps(table, needs, waiting, changes_too=bool(holding and holding.even))
        if column and not dated and number == 0:
            layout.refuse_doubtful_unit(column, own, own[-1] - own[0], needs, table.source)
        stamp = partial(_stamp, table, column, rows, own, found.time) if column and dated else None
        shown = f"{name}, {label}" if len(runs) > 1 else name
        yield Trace(
            found.time, found.signals, shown, unit, stamp, origin(rows, waiting), found.sampled, found.period, states
        )


def _digest(trace: Trace, precision: str) -> bytes:
    digest = hashlib.sha256()
    with np.errstate(over="ignore"):
        for values in ((trace.time - trace.time[0]) * float(SECONDS[trace.unit]), *trace.signals.values()):
            digest.update(values.astype(precision).tobytes())
    return digest.digest()


class _Repeats:
    """Knows a run again, in whatever file and format."""

    def __init__(self, matters: Callable[[Trace], bool]) -> None:
        self._matters = matters
        self._first_file: dict[bytes, str] = {}
        self._exact: set[bytes] = set()

    def is_copy(self, trace: Trace, file: str) -> bool:
        assert trace.origin
        rough = trace.origin.digest() + _digest(trace, "float32")
        exact, first_file = rough + _digest(trace, "float64"), self._first_file.get(rough)
        same = exact in self._exact
        self._first_file.setdefault(rough, file)
        self._exact.add(exact)
        if first_file is None or (first_file == file and trace.origin.has_only_flags()):
            return False
        return same or not self._matters(trace)


def bind_logs(
    context: Context,
    role: str,
    sources: Mapping[str, TableSource],
    needs: Needs,
    layout: Layout,
    holding: Holding,
    matters: Callable[[Trace], bool] = lambda trace: False,
) -> Iterator[Trace]:
    """The runs of some logs, one file at a time and without copies. The record shows them once all have been read.

    A run that equals an earlier one only after rounding is kept if it `matters`, as one that fails does.
    """
    sources, repeats, rows, units = with_whole_bags(sources), _Repeats(matters), 0, 0
    facts: dict[str, dict[str, None]] = defaultdict(dict)
    unit_of: dict[str, str] = {}
    for name, source in sources.items():
        traces = list(read_traces(source, name, needs, layout, holding))
        for trace in traces:
            assert trace.origin
            agreed_units(needs.units, trace.origin.unit_of, name, LEARNT_FROM)
            unit_of = agreed_units(unit_of, trace.origin.unit_of, name, "another log")
            refuse_bare_lengths(needs, [trace.unit, *facts.get("time_unit", ())], name)
            if (len(sources) > 1 or len(traces) > 1) and repeats.is_copy(trace, name):
                facts["repeated_runs"]["counted once"] = None
                continue
            rows, units = rows + len(trace.time), units + 1
            facts["time"][trace.origin.time or ROW_ORDER] = None
            facts["time_unit"] |= dict.fromkeys([trace.unit] if trace.origin.time or layout.period else [])
            facts["runs_by"] |= dict.fromkeys(trace.origin.runs_by)
            facts["signal_units"] |= dict.fromkeys(trace.origin.units)
            facts["held"] |= dict.fromkeys(trace.origin.held)
            yield trace
    if sources:
        shown = {fact: ", ".join(list(found)[:MOST_LISTED]) for fact, found in facts.items() if found}
        context.bind(role, rows=rows, units=units, **shown)
