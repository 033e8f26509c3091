"""Judges a requirement such as `ece <= 0.05 and accuracy >= 90%` on the intervals of its figures."""

import math
from collections.abc import Iterable, Mapping

from analyses.evidence import Outcome
from analyses.intervals import UNKNOWN, Interval, meets
from analyses.outward import interval_text
from specs.errors import InputError
from specs.expressions.linear import Inequality, comparison_cases
from specs.expressions.tree import Expression, conjuncts, names, require_known

VERDICTS: dict[Outcome, str] = {
    "holds": "is met",
    "violated": "is not met",
    "inconclusive": "is not settled by this data",
}


def parsed(condition: str) -> Expression:
    from specs.expressions.parser import parse_condition  # a check that only measures starts sooner without it

    return parse_condition(condition)


def judge(require: str, values: Mapping[str, float], intervals: Mapping[str, Interval]) -> tuple[Outcome, str]:
    """The outcome and a sentence on it. A value without an interval is exact, and one that is NaN could be anything."""
    condition = parsed(require)
    require_known(condition, values, "figure")
    if not names(condition):
        raise InputError("the requirement names no figure")
    ranges = {name: _range(value, intervals.get(name, (value, value))) for name, value in values.items()}
    outcomes = {part: _outcome(part, ranges) for part in conjuncts(condition)}
    outcome = worst(outcomes.values())
    deciding = [part for part in outcomes if outcomes[part] == outcome]
    figures = dict.fromkeys(name for part in deciding for name in names(part))
    found = ", ".join(f"{name} is {describe(values[name], intervals.get(name))}" for name in figures)
    return outcome, f"{' and '.join(map(str, deciding))} {VERDICTS[outcome]}: {found}"


def _range(value: float, interval: Interval) -> Interval:
    return UNKNOWN if any(map(math.isnan, (value, *interval))) else interval


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    seen = set(outcomes)
    return "violated" if "violated" in seen else "inconclusive" if "inconclusive" in seen else "holds"


def describe(value: float, interval: Interval | None) -> str:
    if math.isnan(value):
        return "undefined"
    return f"{value:.4g}" + ("" if interval is None else " " + interval_text(interval, ".4g"))


def _outcome(condition: Expression, ranges: Mapping[str, Interval]) -> Outcome:
    def impossible(negate: bool) -> bool:
        return all(any(_fails(row, ranges) for row in case) for case in comparison_cases(condition, negate))

    return "holds" if impossible(negate=True) else "violated" if impossible(negate=False) else "inconclusive"


def _fails(row: Inequality, ranges: Mapping[str, Interval]) -> bool:
    terms = [sorted(float(factor) * end for end in ranges[name]) for name, factor in row.terms.items() if factor]
    total = sum(term[0] for term in terms), sum(term[1] for term in terms)
    return meets(total, "<" if row.strict else "<=", float(row.bound)) == "violated"


def figures_named(require: str | None) -> list[str]:
    return [] if require is None else list(names(parsed(require)))
