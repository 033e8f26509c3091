"""Gathers a check's figures, tables and plots, and turns them into its record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from analyses.evaluation.require import describe, figures_named, judge
from analyses.evidence import Basis, Cell, Plot, Record, Series, Table
from analyses.intervals import CONFIDENCE, Interval

Estimate = tuple[float, Interval]


@dataclass
class Figures:
    confidence: float = CONFIDENCE
    values: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, Interval] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    on_request: set[str] = field(default_factory=set)  # figures of one class or input: many, and shown in a table

    def add(self, name: str, value: float, interval: Interval | None = None, *, on_request: bool = False) -> None:
        self.values[name] = float(value)
        if interval is not None:
            self.intervals[name] = float(interval[0]), float(interval[1])
        if on_request:
            self.on_request.add(name)

    def row(self, name: str) -> list[Cell]:
        """The value and the two ends of its interval."""
        return [self.values.get(name), *self.intervals.get(name, (None, None))]

    def record(
        self, require: str | None, clause: str, method: str, headline: Sequence[str], basis: Basis = "statistical"
    ) -> Record:
        """Without a requirement the record only measures, and its reason gives the `headline` figures."""
        size = f"n = {self.values['n']:,.0f}" if "n" in self.values else ""
        size += f" in {self.values['groups']:,.0f} groups" if "groups" in self.values else ""
        size += f", {self.confidence * 100:g}% intervals" if self.intervals else ""
        if require is None:
            shown = [name for name in headline if name in self.values]
            outcome = None
            reason = ", ".join(f"{name} is {describe(self.values[name], self.intervals.get(name))}" for name in shown)
        else:
            outcome, reason = judge(require, self.values, self.intervals)
        hidden = self.on_request - set(figures_named(require))
        kept = [name for name in self.values if name not in hidden]
        return Record(
            outcome or "inconclusive",
            basis,
            clause,
            f"{reason} ({size.lstrip(', ')})." if size else f"{reason}.",
            method=method,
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
