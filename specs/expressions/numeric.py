"""Evaluates expressions without temporal operators on NumPy arrays, in float64."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from specs.errors import InputError, suggest
from specs.expressions.tree import CHANGES, COMPARISONS, Expression, Name, Number, Operation

Values = Mapping[str, Any]


def _folded(function: np.ufunc) -> Callable[..., Any]:
    return lambda *operands: reduce(function, operands)


_SAME_IN_NUMPY = ("abs", "sqrt", "exp", "log", "sign", "floor", "ceil", "clip")
_TRIGONOMETRIC = ("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh")
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY + _TRIGONOMETRIC},
    "+": _folded(np.add),
    "neg": np.negative,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "min": _folded(np.minimum),
    "max": _folded(np.maximum),
    "relu": lambda z: np.maximum(z, 0.0),
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "if": np.where,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": lambda left, right: np.less(left, right) | np.greater(left, right),
    "not": np.logical_not,
    "and": _folded(np.logical_and),
    "or": _folded(np.logical_or),
    "implies": np.less_equal,
    "iff": np.equal,
    "xor": np.not_equal,
    "true": lambda: np.True_,
    "false": lambda: np.False_,
}
_KLEENE: dict[str, Callable[..., Any]] = {
    "not": np.negative,
    "and": _folded(np.minimum),
    "or": _folded(np.maximum),
    "implies": lambda left, right: np.maximum(-left, right),
    "iff": np.multiply,
    "xor": lambda left, right: -left * right,
    "true": lambda: 1,
    "false": lambda: -1,
}


def _closure(expression: Expression) -> Callable[[Values], Any]:
    if isinstance(expression, Number):
        constant = np.float64(expression.value)
        return lambda values: constant
    if isinstance(expression, Name):
        return lambda values: _look_up(expression.name, values)
    if expression.operator in CHANGES:  # given among the values, since it takes a whole trace to compute
        return _closure(Name(str(expression)))
    if expression.operator == "if":
        return _applied(_chosen, _truth(expression.operands[0]), *map(_closure, expression.operands[1:]))
    return _applied(FUNCTIONS[expression.operator], *map(_closure, expression.operands))


def _applied(function: Callable[..., Any], *operands: Callable[[Values], Any]) -> Callable[[Values], Any]:
    return lambda values: function(*[operand(values) for operand in operands])


def _truth(condition: Expression) -> Callable[[Values], Any]:
    """Kleene's logic: 1 is true, -1 false, and 0 rests on a comparison with NaN."""
    assert isinstance(condition, Operation)
    if condition.operator not in COMPARISONS:
        return _applied(_KLEENE[condition.operator], *map(_truth, condition.operands))

    def compared(left: Any, right: Any) -> Any:
        return np.where(np.isnan(left) | np.isnan(right), 0, 2 * FUNCTIONS[condition.operator](left, right) - 1)

    return _applied(compared, *map(_closure, condition.operands))


def _chosen(truth: Any, then: Any, otherwise: Any) -> Any:
    return np.where(truth == 0, np.nan, np.where(truth > 0, then, otherwise))


def _look_up(name: str, values: Values) -> Any:
    try:
        return np.asarray(values[name], dtype=np.float64)
    except KeyError:
        raise InputError(f"unknown name '{name}'; {suggest(name, values)}") from None


def compiled(expression: Expression) -> Callable[[Values], Any]:
    """The expression as a function of its names' values. What is undefined is NaN.

    A comparison with NaN is false, but an `if` whose choice rests on one is NaN.
    """
    return np.errstate(all="ignore")(_closure(expression))


def evaluate(expression: Expression, values: Values) -> Any:
    with np.errstate(all="ignore"):
        return _closure(expression)(values)
