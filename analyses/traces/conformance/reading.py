"""Turns tables into runs whose times are in the equations' unit."""

from collections.abc import Mapping

import numpy as np

from analyses.binding.logs import Layout, Needs, bind_logs
from analyses.binding.sampling import Holding
from analyses.binding.time import unit_in_name
from analyses.context import Context
from analyses.traces.conformance.mining import Run
from analyses.traces.conformance.settings import Physics
from specs.errors import InputError
from specs.expressions.tree import SECONDS
from specs.tables.read import TableSource


def time_scale(physics: Physics, column: str, dated: bool, source: str) -> float:
    """What to multiply a time column by. Numbers are in the equations' unit, unless the column's name has another."""
    if dated and not physics.time_unit:
        raise InputError("the times are dates, so the physics needs a time_unit, such as s or min", source)
    unit = "s" if dated else unit_in_name(column)
    return float(SECONDS[unit] / SECONDS[physics.time_unit]) if unit and physics.time_unit else 1.0


def read_runs(
    context: Context,
    role: str,
    tables: Mapping[str, TableSource],
    physics: Physics,
    layout: Layout,
    fault: str | None = None,
    units: Mapping[str, str] | None = None,
) -> list[Run]:
    """`fault` names a column that is 0 while a run is healthy. A log may not contradict `units`."""
    labels = (fault,) if fault else ()
    clock = physics.time_unit or "s"
    needs = Needs((*physics.signals, *labels), finite=True, complete=labels, units=units or {}, usual_unit=clock)
    # A held output would be a measurement that nobody made.
    holding = Holding(physics.max_gap, physics.time_unit or "", never=physics.observed)
    runs = []
    for trace in bind_logs(context, role, tables, needs, layout, holding):
        assert trace.origin and trace.origin.time
        times = trace.time * time_scale(physics, trace.origin.time, trace.origin.dated, trace.name)
        signals = np.column_stack([trace.signals[signal] for signal in physics.signals])
        faulty = times[trace.signals[fault] != 0] if fault else times[:0]
        runs.append(Run(trace.name, times, signals, float(faulty[0]) if len(faulty) else None, trace.origin.unit_of))
    return runs
