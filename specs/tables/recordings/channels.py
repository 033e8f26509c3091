"""Finds the channels that a check asks for, and lays them side by side as a table."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specs.errors import InputError, suggest
from specs.tables.arrays import as_column
from specs.tables.names import fold, split_unit
from specs.tables.table import DataTable, Flags, Floats, check_size

TIME = "time (s)"
PERIODS_SEEN = 10_000
MANY_PERIODS = 20  # fewer may be alike by chance, and must jitter less to show a rate


@dataclass(frozen=True)
class Wanted:
    """The signals to take from a recording, which may have thousands."""

    names: tuple[str, ...]
    texts: Collection[str] = ()  # those that may be states, so that a code is better given by its name
    optional: Collection[str] = ()

    def among(self, channels: Collection[str], source: str) -> dict[str, str]:
        """Each signal's channel. A whole name outranks the end of one."""
        chosen, ends = {}, {channel: endings(channel) for channel in channels}
        for name in self.names:
            key = _key(name)
            found = [channel for channel in channels if key in ends[channel]]
            whole = [channel for channel in found if key in ends[channel][:2]]
            found = [name] if name in found else whole or found
            if len(found) > 1 and name not in self.optional:
                raise InputError(f"'{name}' could be '{found[0]}' or '{found[1]}'; write the whole name", source)
            if found:
                chosen[name] = found[0]
            elif name not in self.optional:
                raise InputError(f"there is no channel '{name}'; {suggest(name, channels)}", source)
        return chosen

    def may_mean(self, channel: str) -> bool:
        return not set(endings(channel)).isdisjoint(map(_key, self.names))


def _key(name: str) -> str:
    return fold(name.replace("/", "."))


def endings(channel: str) -> list[str]:
    """`odom.twist.x (m)` is also `twist.x` and `x`, each with and without its unit. The longest come first."""
    name, unit = split_unit(channel)
    parts = re.split(r"[./]", name)
    return [_key(".".join(parts[start:]) + end) for start in range(len(parts)) for end in (f" ({unit})", "")]


@dataclass(frozen=True)
class Channel:
    time: Floats  # in seconds
    values: NDArray[Any]  # numbers or text
    unit: str = ""
    states: tuple[str, ...] = ()  # all its texts, if the file declares them


def steady_period(time: Floats) -> float:
    """Infinite for a signal without a rate, such as one that is logged when it changes."""
    steps = np.diff(np.unique(time[:PERIODS_SEEN]))
    if len(steps) < 3:
        return np.inf
    usual = float(np.quantile(steps, 0.5, method="lower"))
    jitter = np.quantile(np.abs(steps / usual - 1), 0.9, method="higher")
    return usual if jitter <= (1 if len(steps) >= MANY_PERIODS else 0.25) else np.inf


class Recording(DataTable):
    """A row for each sample of each clock, in the order of time. Nothing is resampled."""

    def __init__(self, source: str, channels: Mapping[str, Channel], span: tuple[float, float]) -> None:
        """`span` is that of all the file's channels. An empty row marks an end at which those given were silent."""
        clocks, clock_of = _clocks(channels, source)
        first, last = min(clock[0] for clock in clocks), max(clock[-1] for clock in clocks)
        period = min((np.median(np.diff(clock[:PERIODS_SEEN])) for clock in clocks if len(clock) > 1), default=0)
        lead = np.nan_to_num(min(map(steady_period, clocks)), posinf=0)
        silent = (first - span[0] > lead, span[1] - last > period)
        clocks += [np.array([end]) for end, is_silent in zip(span, silent, strict=True) if is_silent]
        check_size(len(channels), sum(map(len, clocks)) * len(channels), source)
        time, owner = clocks[0], None
        if clocks[1:]:
            order = np.argsort(time := np.concatenate(clocks), kind="stable")
            time, owner = time[order], np.repeat(np.arange(len(clocks), dtype=np.int32), list(map(len, clocks)))[order]
        self._sampled: dict[str, Flags] = {}
        self._states: dict[str, tuple[str, ...]] = {}
        names, columns = [TIME], [as_column(time, TIME, source)]
        for name, channel in channels.items():
            names.append(f"{name} ({channel.unit})" if channel.unit and not split_unit(name)[1] else name)
            sampled = self._sampled[names[-1]] = np.ones(len(time), bool) if owner is None else owner == clock_of[name]
            self._states[names[-1]] = channel.states
            columns.append(as_column(_spread(channel.values, sampled), name, source))
        super().__init__(source, names, columns, lambda row: f"time {time[row]:.13g} s")

    def numbers(self, name: str, missing: bool = False, infinite: bool = False) -> Floats:
        """Without a copy where none is needed, since a channel can take hundreds of megabytes."""
        column = self._get_single(name)
        if isinstance(column, np.ndarray) and column.dtype == np.float64 and np.isfinite(column).all():
            return column
        return super().numbers(name, missing, infinite)

    def declared_states(self, name: str) -> Sequence[str]:
        return self._states[self.column(name)]

    def sampled(self, name: str) -> Flags:
        return self._sampled[self.column(name)]


def _clocks(channels: Mapping[str, Channel], source: str) -> tuple[list[Floats], dict[str, int]]:
    clocks: list[Floats] = []
    clock_of = {}
    for name, channel in channels.items():
        time = channel.time
        if not len(time):
            raise InputError(f"the channel '{name}' has no samples", source)
        if not np.isfinite(time).all() or (time[1:] < time[:-1]).any():
            raise InputError(f"the time of the channel '{name}' runs backwards or is not a number", source)
        clock_of[name] = next((at for at, clock in enumerate(clocks) if np.array_equal(clock, time)), len(clocks))
        clocks += [time] * (clock_of[name] == len(clocks))
    return clocks, clock_of


def _spread(values: NDArray[Any], rows: Flags) -> NDArray[Any]:
    if rows.all():
        return values
    empty = np.nan if values.dtype.kind in "biuf" else None
    spread = np.full((len(rows), *values.shape[1:]), empty)
    spread[rows] = values
    return spread


def as_values(cells: Sequence[object]) -> NDArray[Any]:
    """Numbers if all are. None is a missing value."""
    if any(isinstance(cell, str) for cell in cells):
        return np.array(cells, object)
    return np.array(cells, np.float64)
