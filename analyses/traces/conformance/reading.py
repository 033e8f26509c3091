"""Turns tables into runs whose times are in the equations' unit."""

from collections.abc import Mapping

import numpy as np

from analyses.binding.logs import Layout, Needs, read_traces
from analyses.binding.time import unit_in_name
from analyses.traces.conformance.mining import Run
from analyses.traces.conformance.settings import Physics
from specs.errors import InputError
from specs.expressions.tree import SECONDS
from specs.tables.read import TableSource, read_table


def time_scale(physics: Physics, column: str, dated: bool, source: str) -> float:
    """What to multiply a time column by. Numbers are in the equations' unit, unless the column's name has another."""
    if dated and not physics.time_unit:
        raise InputError("the times are dates, so the physics needs a time_unit, such as s or min", source)
    unit = "s" if dated else unit_in_name(column)
    return float(SECONDS[unit] / SECONDS[physics.time_unit]) if unit and physics.time_unit else 1.0


def no_time(layout: Layout, source: str) -> InputError:
    return InputError(f"there is no time column '{layout.time or 'time'}'; name it with the option 'time'", source)


def read_runs(
    tables: Mapping[str, TableSource], physics: Physics, layout: Layout, fault: str | None = None
) -> list[Run]:
    """`fault` names a column that is 0 while a run is healthy."""
    wanted = Needs((*physics.signals, *filter(None, [fault])))
    runs = []
    for name, source in tables.items():
        table = read_table(source, name)
        column = layout.time_column(table, wanted)
        if column is None:
            raise no_time(layout, table.source)
        scale = time_scale(physics, column, table.is_dated(column), table.source)
        if fault:
            table.numbers(fault)  # refuses a missing label
        for trace in read_traces(table, name, wanted, layout):
            times = trace.time * scale
            signals = np.column_stack([trace.signals[signal] for signal in physics.signals])
            if np.isinf(signals).any():
                table.matrix(physics.signals, missing=True)  # refuses, with the line
            faulty = times[trace.signals[fault] != 0] if fault else times[:0]
            runs.append(Run(trace.name, times, signals, float(faulty[0]) if len(faulty) else None))
    return runs
