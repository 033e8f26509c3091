"""Whether one condition or temporal formula implies another, judged by their form. False means "not shown"."""

import math
from fractions import Fraction
from functools import cache

from specs.errors import InputError
from specs.expressions.linear import Inequality, linear_form
from specs.expressions.tree import SECONDS, Expression, Name, Operation, Window, negative

_FOR_ALL = ("always", "historically")
_FOR_SOME = ("eventually", "once", "until", "since")
_MONOTONE = (*_FOR_ALL, *_FOR_SOME, "unless", "next", "s_next", "prev", "s_prev")


def implies(strong: Expression, weak: Expression) -> bool:
    @cache
    def follows(a: Expression, b: Expression) -> bool:
        if not isinstance(a, Operation) or not isinstance(b, Operation):
            return a == b
        if a == b or a.operator == "false" or b.operator == "true":
            return True
        if b.operator == "and":
            return all(follows(a, part) for part in b.operands)
        if a.operator == "or":
            return all(follows(part, b) for part in a.operands)
        if a.operator == "and" and any(follows(part, b) for part in a.operands):
            return True
        if b.operator == "or":
            return any(follows(a, part) for part in b.operands)
        if a.operator == b.operator == "not":
            return follows(b.operands[0], a.operands[0])
        if b.operator == "implies":
            if a.operator == "implies":
                return follows(b.operands[0], a.operands[0]) and follows(a.operands[1], b.operands[1])
            return follows(a, b.operands[1])
        if a.operator == b.operator and a.operator in _MONOTONE:
            return _window_suffices(a, b) and all(map(follows, a.operands, b.operands))
        needed = _half_spaces(b)
        return bool(needed) and all(any(_is_within(inner, outer) for inner in _half_spaces(a)) for outer in needed)

    return follows(strong, weak)


def _window_suffices(strong: Operation, weak: Operation) -> bool:
    if strong.operator in _FOR_ALL:
        return _contains(strong.window, weak.window)
    return _contains(weak.window, strong.window) if strong.operator in _FOR_SOME else strong.window == weak.window


def _contains(outer: Window | None, inner: Window | None) -> bool:
    """No window is the rest of the trace. That may be shorter than any window, so the two are not compared."""
    if outer is None or inner is None:
        return outer is inner
    if bool(outer.unit) != bool(inner.unit) or (outer.high is None) != (inner.high is None):
        return False
    (outer_low, outer_high), (inner_low, inner_high) = _ends(outer), _ends(inner)
    return outer_low <= inner_low and inner_high <= outer_high


def _ends(window: Window) -> tuple[Fraction, Fraction | float]:
    unit = SECONDS.get(window.unit, Fraction(1))
    return window.low * unit, math.inf if window.high is None else window.high * unit


def _half_spaces(comparison: Operation) -> list[Inequality]:
    """Those that together are a comparison, scaled alike. Each side that is not linear counts as one variable."""
    if comparison.operator not in ("<", "<=", ">", ">=", "=="):
        return []
    left, right = map(_linear_or_opaque, comparison.operands)
    form = linear_form(Operation("+", (left, negative(right))))
    size = max(map(abs, form.terms.values()), default=Fraction(1))
    signs = {"<": [1], ">": [-1], "=": [1, -1]}[comparison.operator[0]]
    return [
        Inequality(
            {name: sign * coefficient / size for name, coefficient in form.terms.items()},
            -sign * form.constant / size,
            strict="=" not in comparison.operator,
        )
        for sign in signs
    ]


def _linear_or_opaque(side: Expression) -> Expression:
    try:
        linear_form(side)
    except InputError:
        return Name(f"\0{side}")
    return side


def _is_within(inner: Inequality, outer: Inequality) -> bool:
    if inner.terms != outer.terms:
        return False
    return inner.bound < outer.bound or (inner.bound == outer.bound and (inner.strict or not outer.strict))
