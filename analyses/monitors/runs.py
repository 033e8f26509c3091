"""Reads logs as runs, and cuts runs into windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from analyses.binding.logs import Layout, Needs, read_traces
from encoders.network import Floats
from specs.expressions.tree import SECONDS
from specs.tables.read import TableSource, read_table
from specs.tables.table import DataTable


@dataclass(frozen=True)
class Run:
    name: str
    time: Floats  # in seconds or, unless `timed`, in rows
    values: Floats  # [samples, columns]; NaN is missing
    columns: tuple[str, ...]
    timed: bool = True

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, samples: slice) -> "Run":
        return replace(self, time=self.time[samples], values=self.values[samples])

    def take(self, columns: Sequence[str]) -> Floats:
        return self.values[:, [self.columns.index(column) for column in columns]]


def read_runs(
    tables: Mapping[str, TableSource], columns: Sequence[str], layout: Layout, *, needs_unit: bool = False
) -> list[Run]:
    wanted, runs = tuple(dict.fromkeys(columns)), []
    for name, source in tables.items():
        table = read_table(source, name)
        _require_distinct(table, wanted)
        timed = layout.time_column(table, Needs(wanted)) is not None
        for trace in read_traces(table, name, Needs(wanted, time=False, unit=needs_unit), layout):
            values = np.column_stack([trace.signals[column] for column in wanted])
            runs.append(Run(trace.name, trace.time * float(SECONDS[trace.unit]), values, wanted, timed))
    return runs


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


def spans(values: np.ndarray, length: int) -> np.ndarray:
    """[windows, ...] -> [spans, length, ...]: whole spans that do not overlap."""
    count = len(values) // length
    return values[: count * length].reshape(count, length, *values.shape[1:])
