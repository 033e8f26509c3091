"""Gathers a check's figures, tables and plots, and hands them to the judge."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from analyses.evidence import Basis, Cell, Plot, Series, Table
from analyses.intervals import CONFIDENCE, Interval
from analyses.judging.finding import Finding, Ground, Open
from analyses.judging.statistic import ANY_NUMBER, SHARE, Figure, Statistic
from specs.expressions.tree import Expression, names

Estimate = tuple[float, Interval]


def parsed(condition: str) -> Expression:
    from specs.expressions.parser import parse_condition  # a check that only measures starts sooner without it

    return parse_condition(condition)


def figures_named(require: str | None) -> list[str]:
    return [] if require is None else list(names(parsed(require)))


def limits_on(require: str | None) -> dict[str, list[float]]:
    """The numbers with which each figure is compared."""
    if require is None:
        return {}
    from analyses.limits import limits

    return {name: sorted(set(limits(parsed(require), name))) for name in figures_named(require)}


@dataclass
class Figures:
    confidence: float = CONFIDENCE
    units: int = 1  # the independent rows, groups or runs behind the figures
    values: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, Interval] = field(default_factory=dict)
    ranges: dict[str, Interval] = field(default_factory=dict)
    exact: set[str] = field(default_factory=set)
    tables: list[Table] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    on_request: set[str] = field(default_factory=set)  # figures of one class or input: many, and shown in a table

    def add(
        self,
        name: str,
        value: float,
        interval: Interval | Literal["exact"] | None = None,
        range: Interval = ANY_NUMBER,
        *,
        on_request: bool = False,
    ) -> None:
        """The arguments are those of `Figure`. One that has no interval and is not exact can settle nothing."""
        self.values[name], self.ranges[name] = float(value), range
        if isinstance(interval, str):
            self.exact.add(name)
        elif interval is not None:
            self.intervals[name] = float(interval[0]), float(interval[1])
        if on_request:
            self.on_request.add(name)

    def add_share(
        self, name: str, value: float, interval: Interval | Literal["exact"], *, on_request: bool = False
    ) -> None:
        self.add(name, value, interval, SHARE, on_request=on_request)

    def add_count(self, name: str, value: float, most: float = math.inf, least: float = 0) -> None:
        self.add(name, value, "exact", (least, most))

    def __getitem__(self, name: str) -> Figure:
        interval: Interval | Literal["exact"] | None = "exact" if name in self.exact else self.intervals.get(name)
        return Figure(self.values[name], self.ranges[name], interval, self.units)

    def row(self, name: str) -> list[Cell]:
        """The value and the two ends of its interval."""
        return [self.values.get(name), *self.intervals.get(name, (None, None))]

    @property
    def size(self) -> str:
        """Such as "n = 200 in 20 groups, 95% intervals"."""
        size = f"n = {self.values['n']:,.0f}" if "n" in self.values else ""
        size += f" in {self.values['groups']:,.0f} groups" if "groups" in self.values else ""
        size += f" and {self.values['unfamiliar_n']:,.0f} unfamiliar" if "unfamiliar_n" in self.values else ""
        return (size + (f", {self.confidence * 100:g}% intervals" if self.intervals else "")).lstrip(", ")

    def statistic(self, require: str, lead: str = "", basis: Basis = "statistical") -> Statistic:
        return Statistic(parsed(require), {name: self[name] for name in self.values}, lead, self.size, basis)

    def finding(
        self, require: str | None, clause: str, method: str, headline: Sequence[str], basis: Basis = "statistical"
    ) -> Finding:
        """Without a requirement the check only measures, and its reason gives the `headline` figures."""
        if require is None:
            summary = ", ".join(f"{name} is {self[name]}" for name in headline if name in self.values)
            ground: Ground = Open(f"{summary} ({self.size})." if self.size else f"{summary}.", basis)
        else:
            ground = self.statistic(require, basis=basis)
        hidden = self.on_request - set(figures_named(require))
        kept = [name for name in self.values if name not in hidden]
        return Finding(
            clause,
            method,
            [ground],
            required=require is not None,
            values={name: self.values[name] for name in kept},
            intervals={name: self.intervals[name] for name in kept if name in self.intervals},
            details=self.details | ({"confidence": self.confidence} if self.intervals else {}),
            assumptions=self.assumptions,
            tables=self.tables,
            plots=self.plots,
        )


def estimates(label: str, rows: Mapping[str, Sequence[Any]], kind: Literal["scatter", "bar"] = "scatter") -> Series:
    """Named points with error bars, from rows of a value and the ends of its interval."""
    values, low, high = (list(column) for column in zip(*rows.values(), strict=True))
    return Series(kind, label, list(rows), values, low, high)
