"""Judges a condition such as `ece <= 0.05 and accuracy >= 90%` on the intervals of its figures."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, combinations
from typing import Literal

from analyses.evidence import Basis, Outcome
from analyses.intervals import Interval
from analyses.judging.finding import Ground, Verdict
from analyses.outward import interval_text
from specs.errors import InputError
from specs.expressions.linear import Inequality, comparison_cases
from specs.expressions.tree import Expression, Name, Number, Operation, conjuncts, names, percent_limits, require_known
from specs.plan.settings import exact_number

SHARE: Interval = (0.0, 1.0)
NOT_NEGATIVE: Interval = (0.0, math.inf)
ANY_NUMBER: Interval = (-math.inf, math.inf)
_WORDS = {"holds": "is met", "violated": "is not met", "inconclusive": "is not settled by this data"}


@dataclass(frozen=True)
class Figure:
    value: float
    range: Interval  # every value that it could take, whatever the model and the data
    interval: Interval | Literal["exact"] | None  # None: an estimate whose uncertainty is unknown
    units: int  # the independent rows, groups or runs behind it

    @property
    def possible(self) -> Interval:
        """Where the true value may lie, given the data."""
        ends = (self.value, self.value) if self.interval == "exact" else self.interval
        if ends is None or self.units < 1 or any(map(math.isnan, (self.value, *ends))):
            return self.range
        return ends

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "undefined"
        if self.interval is None:
            return f"{self.value:.4g}, with no interval"
        return f"{self.value:.4g}" + ("" if self.interval == "exact" else f" {interval_text(self.interval, '.4g')}")


@dataclass(frozen=True)
class Statistic:
    """The condition holds if it does wherever the figures may lie, and would not wherever they could have lain."""

    condition: Expression
    figures: Mapping[str, Figure]
    lead: str = ""  # starts the reason, such as "In the slice 'night', "
    size: str = ""  # ends it, in brackets, such as "n = 200, 95% intervals"
    basis: Basis = "statistical"

    def __post_init__(self) -> None:
        require_known(self.condition, self.figures, "figure")
        if not names(self.condition):
            raise InputError("the requirement names no figure")
        for name, limit in percent_limits(self.condition).items():
            if self.figures[name].range[1] == math.inf:
                cause = f"'{name}' is an amount and not a share, so a percentage would not be relative to anything"
                raise InputError(f"{cause}; give the limit in its own unit, as {Number(limit)} if that is meant")

    @classmethod
    def limit(
        cls, name: str, figure: Figure, operator: str, limit: float, lead: str = "", size: str = ""
    ) -> "Statistic":
        return cls(Operation(operator, (Name(name), Number(exact_number(limit)))), {name: figure}, lead, size)

    def verdict(self) -> Verdict:
        possible = {name: figure.possible for name, figure in self.figures.items()}
        outcomes = {part: _outcome(part, possible) for part in conjuncts(self.condition)}
        outcome: Outcome = next((each for each in ("violated", "inconclusive") if each in outcomes.values()), "holds")
        if outcome == "holds" and (idle := next(self._parts_that_cannot_fail(), None)):
            return Verdict("inconclusive", self.basis, f"{self.lead}{self._vacuity(idle)}")
        deciding = [part for part in outcomes if outcomes[part] == outcome]
        named = dict.fromkeys(name for part in deciding for name in names(part))
        found = ", ".join(f"{name} is {self.figures[name]}" for name in named)
        reason = f"{self.lead}{' and '.join(map(str, deciding))} {_WORDS[outcome]}: {found}"
        return Verdict(outcome, self.basis, f"{reason} ({self.size})." if self.size else f"{reason}.")

    def _parts_that_cannot_fail(self) -> Iterator[Expression]:
        """The first half of `0 <= ece <= 0.05` is let through: it restates the range of a figure that is limited."""
        ranges = {name: figure.range for name, figure in self.figures.items()}
        wider = {name: (low - 1e-9, high + 1e-9) for name, (low, high) in ranges.items()}
        parts = conjuncts(self.condition)
        idle = [part for part in parts if _outcome(part, ranges) == "holds"]
        limited = {name for part in parts if part not in idle for name in names(part)}
        return (part for part in idle if not limited.issuperset(names(part)) or _outcome(part, wider) == "holds")

    def _vacuity(self, part: Expression) -> str:
        ranges = [
            f"{name} always lies in [{low:g}, {high:g}]"
            for name in names(part)
            for low, high in [self.figures[name].range]
        ]
        return f"{part} cannot fail, so a pass would be vacuous" + (f": {', '.join(ranges)}." if ranges else ".")


@dataclass(frozen=True)
class InEach:
    """A ground that each of several parts, such as the slices of a data set, must meet."""

    noun: str  # for the parts, in the plural
    parts: Mapping[str, Ground]  # by title; their reasons continue a sentence
    met: str

    def verdict(self) -> Verdict:
        verdicts = {title: ground.verdict() for title, ground in self.parts.items()}
        for outcome in ("violated", "inconclusive"):
            if failing := [title for title, verdict in verdicts.items() if verdict.outcome == outcome]:
                first, count = verdicts[failing[0]], f"{len(failing)} of {len(verdicts)} {self.noun}"
                return replace(first, reason=f"In {count}, such as {failing[0]}, {first.reason}")
        if not verdicts:
            return Verdict("inconclusive", "none", f"There are no {self.noun}.")
        return Verdict("holds", "statistical", f"In each of the {len(verdicts)} {self.noun}, {self.met}.")


def limits_from_above(condition: Expression, name: str, figure: Figure) -> bool:
    """Whether some part of the condition fails, whatever the other figures, once this one is as high as it can be."""
    highest = dict.fromkeys(names(condition), ANY_NUMBER) | {name: (figure.range[1], figure.range[1])}
    return _outcome(condition, highest) == "violated"


def _outcome(condition: Expression, ranges: Mapping[str, Interval]) -> Outcome:
    def impossible(negate: bool) -> bool:
        return all(_contradictory(case, ranges) for case in comparison_cases(condition, negate))

    return "holds" if impossible(negate=True) else "violated" if impossible(negate=False) else "inconclusive"


def _contradictory(rows: list[Inequality], ranges: Mapping[str, Interval]) -> bool:
    """Whether one inequality, or a sum of two that cancels a figure, cannot hold: as `a < 0.9` with `a >= 0.95`."""
    sums = (row for one, other in combinations(rows, 2) for row in _eliminations(one, other))
    return any(_cannot_hold(row, ranges) for row in chain(rows, sums))


def _eliminations(one: Inequality, other: Inequality) -> Iterator[Inequality]:
    """A step of Fourier-Motzkin elimination for each figure that the two bound from opposite sides."""
    for name, factor in one.terms.items():
        if factor * other.terms.get(name, 0) < 0:
            weight = -factor / other.terms[name]
            terms = {key: one.terms.get(key, 0) + weight * other.terms.get(key, 0) for key in one.terms | other.terms}
            yield Inequality(terms, one.bound + weight * other.bound, one.strict or other.strict)


def _cannot_hold(row: Inequality, ranges: Mapping[str, Interval]) -> bool:
    least = sum(min(float(factor) * end for end in ranges[name]) for name, factor in row.terms.items() if factor)
    return least >= float(row.bound) if row.strict else least > float(row.bound)
