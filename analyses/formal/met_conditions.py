"""Says which of a VNN-LIB spec's conditions a counterexample meets."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction

from specs.formula import Formula, is_met
from specs.query import Row
from specs.vnnlib.read import Vnnlib

MOST_CONDITIONS = 3


def met_conditions(spec: Vnnlib, point: Sequence[float | Fraction]) -> str:
    """The comparisons of outputs that make a point of the spec's variables a violation, or nothing if none does."""
    declared = spec.declarations
    named = declared.input_count + declared.output_count

    if not is_met(spec.violation, point):
        return ""

    def name(variable: int) -> str:
        return declared.name(variable) if variable < named else "(a product)"

    rows = [row for row in _met_rows(spec.violation, point) if any(v >= declared.input_count for v, _ in row.terms)]
    if len(rows) <= MOST_CONDITIONS + 1:
        return " and ".join(_text(row, name) for row in rows)
    shown = " and ".join(_text(row, name) for row in rows[:MOST_CONDITIONS])
    return f"{shown} and {len(rows) - MOST_CONDITIONS} more conditions"


def _met_rows(formula: Formula, point: Sequence[float | Fraction]) -> Iterator[Row]:
    """Of a formula that is met: every part of an `and`, and the first part of an `or` that is."""
    if isinstance(formula, Row):
        yield formula
        return
    parts = formula.parts if formula.conjunction else [next(part for part in formula.parts if is_met(part, point))]
    for part in parts:
        yield from _met_rows(part, point)


def _text(row: Row, name: Callable[[int], str]) -> str:
    sign = 1 if row.terms[0][1] > 0 else -1
    terms = []
    for variable, factor in row.terms:
        times = "" if abs(factor) == 1 else f"{float(abs(factor)):.12g} * "
        terms.append(f"{'+' if sign * factor > 0 else '-'} {times}{name(variable)}")
    operator = ("<" if sign > 0 else ">") + ("" if row.strict else "=")
    return f"{' '.join(terms).removeprefix('+ ')} {operator} {float(sign * row.bound):.12g}"
