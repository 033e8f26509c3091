"""Where a formula's names get their values: from the simulator, or from the scenario.

A parameter is often the first value of a signal. Judging a formula on it in that signal's place would pass whatever the
simulator did, so a bare name means a parameter only where it can mean nothing else.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from analyses.binding.logs import Layout, Needs, Trace, read_traces
from analyses.binding.time import Floats
from specs.errors import InputError
from specs.expressions.tree import Expression, Operation, conjuncts, names
from specs.tables.table import DataTable

Scenario = dict[str, Any]  # by parameter: a number, a choice, or a list of numbers that follow each other in time

PREFIX = "scenario."


def explicit(parameters: Collection[str]) -> list[str]:
    """The names that always mean the parameters."""
    return [PREFIX + name for name in parameters]


def held(values: float | list[float], elapsed: Floats) -> Floats:
    """A parameter at these shares of a run's duration, each of its values being held for an equal part."""
    parts = np.array(values, float, ndmin=1)
    return parts[np.minimum((elapsed * len(parts) + 1e-9).astype(int), len(parts) - 1)]


def with_parameters(trace: Trace, scenario: Scenario, wanted: Collection[str]) -> Trace:
    """The trace with some of the scenario's parameters as signals."""
    signals = dict(trace.signals)
    for name in wanted:
        value = scenario[name if name in scenario else name.removeprefix(PREFIX)]
        if np.asarray(value).dtype.kind == "U":
            raise InputError(f"the formula names '{name}', whose choices are not numbers")
        signals[name] = held(value, (trace.time - trace.time[0]) / (np.ptp(trace.time) or 1.0))
    return replace(trace, signals=signals)


def _demands(formula: Expression) -> Iterator[Expression]:
    """The parts that must each hold."""
    for part in conjuncts(formula):
        if isinstance(part, Operation) and part.operator in ("always", "eventually"):
            yield from _demands(part.operands[0])
        else:
            yield part


def refuse_idle_demands(formula: Expression, parameters: Collection[str]) -> None:
    """`parameters` are the formula's names that the simulator does not give."""
    for part in _demands(formula):
        if (named := names(part)) and all(name in parameters for name in named):
            raise InputError(f"the simulator computes no column '{named[0]}', so '{part}' is about the scenario alone")


class TraceReader:
    """Turns a simulator's table into a trace, without the signals that the scenario is to give."""

    def __init__(self, formula: Expression, parameters: Collection[str], layout: Layout) -> None:
        self._formula, self._parameters, self._layout = formula, frozenset(parameters), layout
        needs = replace(Needs.of(formula), equations=(), texts=frozenset())  # a stored trial has numbers only
        self.needs = replace(needs, signals=tuple(name for name in needs.signals if name not in explicit(parameters)))
        self._explicit = set(needs.signals) - set(self.needs.signals)
        refuse_idle_demands(formula, self._explicit)

    def __call__(self, table: DataTable) -> Trace:
        needs = self.needs
        if absent := [name for name in needs.signals if name in self._parameters and name not in table.columns]:
            needs = replace(needs, signals=tuple(name for name in needs.signals if name not in absent))
            self._refuse_stand_ins(table, absent, needs.signals)
        trace, *others = read_traces(table, table.source, needs, self._layout)
        if others:
            raise InputError("a simulation gives one run, but the table has several", table.source)
        return replace(trace, stamp=None, origin=None, sampled={}, period=None)  # as it is stored

    def _refuse_stand_ins(self, table: DataTable, absent: list[str], signals: Collection[str]) -> None:
        known = {self._layout.time_column(table, self.needs), *map(table.find, signals), *self._parameters, "seed"}
        spare = [column for column in table.columns if column not in known and table.is_numeric(column)]
        if spare:
            name = next((name for name in absent if table.find(name) in spare), absent[0])
            listed = ", ".join(f"'{column}'" for column in spare[:5])
            cause = f"there is no column '{name}', but there is {listed}; name a column in the formula"
            raise InputError(f"{cause}, or write {PREFIX}{name} for the parameter '{name}'", table.source)
        refuse_idle_demands(self._formula, self._explicit.union(absent))
