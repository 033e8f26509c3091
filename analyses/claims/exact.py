"""The exact arithmetic that judges a replayed point against the requirement as it was written."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from specs.expressions.numeric import FUNCTIONS
from specs.expressions.tree import Expression, Name, Number, is_condition

_RATIONAL = ("+", "neg", "*", "/", "abs", "min", "max", "relu", "clip", "if", "sign")


def exact_value(expression: Expression, values: Mapping[str, Fraction | float]) -> Any:
    """Rational arithmetic is exact, and other functions are computed in float64. What is undefined is NaN."""
    if isinstance(expression, Number):
        return expression.value
    if isinstance(expression, Name):
        return values[expression.name]
    operands = [exact_value(operand, values) for operand in expression.operands]
    if expression.operator == "^" and isinstance(operands[1], Fraction) and operands[1] in range(65):
        return operands[0] ** operands[1]
    rational = is_condition(expression) or expression.operator in _RATIONAL
    if not rational or any(value != value for value in operands) or (expression.operator == "/" and not operands[1]):
        operands = [float(value) if isinstance(value, Fraction) else value for value in operands]
    with np.errstate(all="ignore"):
        return np.asarray(FUNCTIONS[expression.operator](*operands)).item()


def fails(given: Expression, then: Expression, values: Mapping[str, Fraction | float]) -> bool:
    """Whether `given` is true and `then` is not."""
    return bool(exact_value(given, values) and not exact_value(then, values))
