"""A condition as SMT-LIB 2, in exact linear real arithmetic."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from encoders.solvers.condition import Condition, Constraint, Number


def assertions(condition: Condition) -> Iterator[str]:
    """The lines of the script, up to its `(check-sat)`."""
    names = [variable.name for variable in condition.variables]
    yield "(set-logic QF_LRA)"
    for variable in condition.variables:
        yield f"(declare-const {variable.name} Real)"
        yield f"(assert (<= {number(variable.lower)} {variable.name} {number(variable.upper)}))"
    for part in condition.parts:
        if isinstance(part, Constraint):
            yield f"(assert {_constraint(part, names)})"
        else:
            options = [_applied("and", [_constraint(row, names) for row in option], "true") for option in part]
            yield f"(assert {_applied('or', options, 'false')})"


def number(value: Number) -> str:
    top, bottom = value.as_integer_ratio()
    text = f"{abs(top)}.0" if bottom == 1 else f"(/ {abs(top)}.0 {bottom}.0)"
    return f"(- {text})" if top < 0 else text


def _constraint(row: Constraint, names: list[str]) -> str:
    terms = [
        names[variable] if factor == 1 else f"(* {number(factor)} {names[variable]})"
        for variable, factor in zip(row.variables, row.factors, strict=True)
    ]
    total = _applied("+", terms, "0.0")
    if row.error:
        low, high = (number(Fraction(row.bound) + Fraction(error)) for error in (-row.error, row.error))
        return f"(<= {low} {total} {high})"
    return f"({'=' if row.error == 0 else '<' if row.strict else '<='} {total} {number(row.bound)})"


def _applied(operator: str, operands: Sequence[str], neutral: str) -> str:
    return f"({operator} {' '.join(operands)})" if len(operands) > 1 else operands[0] if operands else neutral
