"""Finds a log's time column and its unit."""

import re
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from specs.errors import InputError
from specs.expressions.tree import SECONDS
from specs.tables.names import fold, split_unit
from specs.tables.table import DataTable
from specs.time_units import UNITS

Floats = NDArray[np.float64]

ROS_TIME = "%time"  # as `rostopic echo -p` writes it, in nanoseconds
_CLOCKS = ("time", "timestamp", "datetime", "t", "elapsed", ROS_TIME)
TIME_NAMES = (*_CLOCKS, *(f"{clock}_{word}" for clock in ("time", "timestamp") for word in UNITS), "t_s", "t_ms")
COARSE_TIME_NAMES = ("date", "step", "timestep")  # taken only where no column is a clock
_CLOCK_LIKE = re.compile(r"(time|stamp|clock|elapsed|^ts|^t|^utc)(utc|local)?$|^(timestamp|timesince|elapsed)")
_OTHER_CLOCKS = ("timeboot", "timeunix", "timein")  # MAVLink's, and `time in minutes`
_SYSTEM_CLOCK = re.compile(r"(sim|simulation|ros|wall|up|gps|log|system|unix|elapsed)time|.*stamp")

GAP_PERIODS = 3
PERIODS_FOR_MEDIAN = 10_000  # a fixed number, so that a stream in bounded memory finds the same median
NAME_THE_TIME = "name the time column with `time` (--time)"


def read_duration(duration: str | float) -> tuple[float, str]:
    """A positive length of time such as `0.5`, `20min` or `inf`, as a number and a unit."""
    found = re.fullmatch(rf"\s*(inf|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*({'|'.join(SECONDS)})?\s*", str(duration))
    if not found or float(found[1]) == 0:
        raise InputError(f"'{duration}' is not a length of time; write it like 0.5, 200ms, 20min or inf")
    return float(found[1]), found[2] or ""


def median_period(time: Floats) -> float:
    """Infinite for a single sample."""
    periods = np.diff(time[: PERIODS_FOR_MEDIAN + 1])
    middle = (len(periods) - 1) // 2
    return float(np.partition(periods, middle)[middle]) if len(periods) else np.inf


def _last_word(name: str) -> str:
    return re.split(r"[\W_]+|(?<=[a-z]{2})(?=[A-Z])|(?i:^timestamp|^time)", name)[-1]


def unit_in_name(column: str) -> str | None:
    """The unit of time that ends a name such as `time (ms)`, `time_ms`, `t/ms` or `elapsedMs`."""
    name, bracketed = split_unit(column)
    return "ns" if column == ROS_TIME else UNITS.get((bracketed or _last_word(name)).casefold())


def _is_named_like_a_clock(column: str) -> bool:
    """Such as `sim_time`, `header.stamp`, `uptimeMs` or `seconds`."""
    name = split_unit(column)[0]
    word = _last_word(name)
    has_unit = word.casefold() in UNITS
    stem = fold(name.removesuffix(word) if has_unit else name)
    return bool(_CLOCK_LIKE.search(stem)) or stem in _OTHER_CLOCKS or (has_unit and name == word and len(word) > 3)


def clock_like(columns: Sequence[str], signals: Collection[str | None]) -> list[str]:
    """A signal that is asked about, such as `lap_time`, is a measurement unless it has a system clock's name."""
    named = filter(_is_named_like_a_clock, columns)
    return [column for column in named if column not in signals or _SYSTEM_CLOCK.match(fold(column))]


def sole_clock(candidates: Sequence[str], source: str) -> str | None:
    if len(candidates) > 1:
        raise InputError(f"'{candidates[0]}' and '{candidates[1]}' could each be the time; {NAME_THE_TIME}", source)
    return candidates[0] if candidates else None


def is_in_seconds(table: DataTable, column: str) -> bool:
    """Whether the cells say their own unit, as dates do."""
    return table.is_dated(column) or table.has_time_units(column)


def _steps(table: DataTable, column: str) -> Floats:
    """Between the rows that have a value. There are none for a column that cannot be a time."""
    try:
        values = table.times(column) if is_in_seconds(table, column) else table.numbers(column, missing=True)
    except InputError:
        return np.empty(0)
    return np.diff(values[~np.isnan(values)])


def _advances(steps: Floats) -> bool:
    """A clock may restart or stall, but a measured duration such as `reaction_time` falls as often as it rises."""
    return bool((steps > 0).sum() > 2.5 * (steps < 0).sum())


def clock_columns(table: DataTable, signals: Collection[str | None] = ()) -> list[str]:
    """The column with a usual name for time or, without one, those whose name and values are a clock's."""
    if usual := table.find(*TIME_NAMES):
        return [usual]
    date = table.find("date")
    others = [column for column in table.columns if column != date]
    named = clock_like(others, signals)
    named += [column for column in others if column not in signals and column not in named and table.is_dated(column)]
    return [column for column in named if _advances(_steps(table, column))]


def refuse_hidden_gap(column: str, steps: Floats, source: str) -> None:
    """For a log without a time column: one that counts up evenly and then jumps may be a clock with a gap."""
    if not _advances(steps):
        return
    usual = np.quantile(steps, 0.5, method="lower")
    even = usual > 0 and np.isclose(steps, usual, rtol=0.25, atol=0).mean() >= 0.5
    if even and steps.max() > GAP_PERIODS * usual:
        cause = f"'{column}' may be the time, and it has a gap; {NAME_THE_TIME}"
        raise InputError(f"{cause}, or give a `period` (--period) if the rows are evenly spaced", source)


def refuse_unnamed_clock(table: DataTable, signals: Collection[str | None]) -> None:
    for column in table.columns:
        if column not in signals and table.is_numeric(column):
            refuse_hidden_gap(column, _steps(table, column), table.source)
