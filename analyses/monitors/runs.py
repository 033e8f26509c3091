"""Reads logs as runs, and cuts runs into windows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from analyses.binding.logs import Layout, Needs, bind_logs
from analyses.binding.sampling import Holding
from analyses.context import Context
from analyses.parallel import spans
from encoders.network import Floats
from specs.expressions.tree import SECONDS
from specs.tables.read import TableSource, read_table
from specs.tables.recordings.formats import with_whole_bags
from specs.tables.table import DataTable

BLOCK_VALUES = 1 << 20


@dataclass(frozen=True)
class Run:
    name: str
    time: Floats  # in seconds or, unless `timed`, in rows
    values: Floats  # [samples, columns]; NaN is missing
    columns: tuple[str, ...]
    timed: bool = True
    states: Mapping[str, Mapping[float, str]] = field(default_factory=dict)  # as in `Trace`
    units: Mapping[str, str] = field(default_factory=dict)  # of the columns, where the log states them

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, samples: slice) -> "Run":
        return replace(self, time=self.time[samples], values=self.values[samples])

    def take(self, columns: Sequence[str]) -> Floats:
        return self.values[:, [self.columns.index(column) for column in columns]]


@dataclass(frozen=True)
class Windows:
    """Some stretches of runs, all of one length. Only those that are asked for are copied."""

    runs: Sequence[Run]
    numbers: NDArray[np.intp]  # of each one's run
    starts: NDArray[np.intp]
    length: int

    @classmethod
    def of(cls, runs: Sequence[Run], kept: Sequence[NDArray[np.bool_]], length: int) -> "Windows":
        """`kept` says for each run at which samples one starts."""
        starts = [np.flatnonzero(flags) for flags in kept]
        numbers = np.repeat(np.arange(len(runs)), list(map(len, starts)))
        return cls(runs, numbers, np.concatenate([np.empty(0, np.intp), *starts]), length)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> Run:
        return self.runs[self.numbers[index]][self.starts[index] : self.starts[index] + self.length]

    def __iter__(self) -> Iterator[Run]:
        return map(self.__getitem__, range(len(self)))

    def only(self, chosen: NDArray[np.intp] | slice) -> "Windows":
        return replace(self, numbers=self.numbers[chosen], starts=self.starts[chosen])

    def drawn(self, count: int, random: np.random.Generator) -> "Windows":
        """Up to `count` distinct ones, in their order."""
        return self.only(np.sort(random.choice(len(self), min(count, len(self)), replace=False)))

    def values(self) -> Floats:
        """[windows, samples, columns]"""
        numbers, firsts = np.unique(self.numbers, return_index=True)
        by_run = zip(numbers, np.split(self.starts, firsts[1:]), strict=True)
        return np.concatenate([sliding(self.runs[number].values, self.length)[starts] for number, starts in by_run])

    def blocks(self) -> Iterator[tuple[int, Floats]]:
        """The values in parts of a bounded size, each with the index of its first window."""
        for span in spans(len(self), BLOCK_VALUES // (self.length * len(self.runs[0].columns))):
            yield span.start, self.only(span).values()


def read_runs(context: Context, sources: Mapping[str, TableSource], needs: Needs, layout: Layout) -> list[Run]:
    """Their columns are `needs.signals`, but for the names of states."""
    tables = {name: read_table(source, name, wanted=needs.wanted) for name, source in with_whole_bags(sources).items()}
    for table in tables.values():
        _require_distinct(table, [name for name in needs.signals if name not in needs.wanted.optional])
    return [
        Run(
            trace.name,
            trace.time * float(SECONDS[trace.unit]),
            np.column_stack(list(trace.signals.values())),
            tuple(trace.signals),
            timed=layout.period is not None or bool(trace.origin and trace.origin.time),
            states=trace.states,
            units=trace.origin.unit_of if trace.origin else {},
        )
        for trace in bind_logs(context, "runs", tables, needs, layout, Holding(even=True))
    ]


def _require_distinct(table: DataTable, names: Sequence[str]) -> None:
    """A second spelling would get its own copy of a column, which no injected fault reaches."""
    spellings: dict[str, str] = {}
    for name in names:
        if (first := spellings.setdefault(table.column(name), name)) != name:
            raise table.error(f"'{name}' and '{first}' are the same column; write '{first}'")


def sliding(samples: np.ndarray, length: int) -> np.ndarray:
    """[samples, ...] -> [windows, length, ...], without a copy."""
    if len(samples) < length:
        return np.empty((0, length, *samples.shape[1:]), samples.dtype)
    return np.moveaxis(sliding_window_view(samples, length, axis=0), -1, 1)


def whole_spans(values: np.ndarray, length: int) -> np.ndarray:
    """[windows, ...] -> [spans, length, ...]: whole spans that do not overlap."""
    count = len(values) // length
    return values[: count * length].reshape(count, length, *values.shape[1:])
