"""Knows a formula that every trace satisfies, such as `always(x > 0 or x <= 0)` or `always(a -> eventually[0,2] a)`.

The formula becomes one of real arithmetic about a single instant. Each temporal sub-formula is a Boolean variable,
tied to its operand by what holds on every trace. If z3 finds no way to make that false, no trace does.
"""

import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from specs.errors import InputError
from specs.expressions.linear import linear_form
from specs.expressions.tree import COMPARISONS, TEMPORAL, Expression, Name, Number, Operation, names, walk

Ranges = Mapping[str, tuple[float, float]]  # of the signals that cannot take every value

EFFORT = 200_000  # in z3's own count of steps, so that the answer does not depend on the machine
_IMAGES = {
    **dict.fromkeys(("sin", "cos", "tanh", "sign"), (-1.0, 1.0)),
    **dict.fromkeys(("sqrt", "exp", "acos"), (0.0, math.inf)),
    "sigmoid": (0.0, 1.0),
    "cosh": (1.0, math.inf),
}
_OPERATORS: dict[str, Callable[..., Any]] = {
    **dict(zip(COMPARISONS, (getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")), strict=True)),
    "+": lambda *terms: reduce(operator.add, terms),
    "neg": operator.neg,
    "*": operator.mul,
    "/": operator.truediv,
    "iff": operator.eq,
    "xor": operator.ne,
}


def cannot_fail(formula: Expression, ranges: Ranges) -> bool:
    """False also where z3 cannot tell."""
    return not _has_free_comparisons(formula, ranges) and _Instant(ranges).always_true(formula)


def _has_free_comparisons(formula: Expression, ranges: Ranges) -> bool:
    """Whether each comparison is linear in signals of its own, so that a trace can make any of them true or false."""
    seen = set(ranges)
    for node in walk(formula):
        if isinstance(node, Operation) and node.operator in ("true", "false"):
            return False
        if isinstance(node, Operation) and node.operator in COMPARISONS:
            try:
                form = linear_form(Operation("+", (node.operands[0], Operation("neg", node.operands[1:]))))
            except InputError:
                return False
            if not form.terms or not seen.isdisjoint(names(node)):
                return False
            seen.update(names(node))
    return True


class _Instant:
    def __init__(self, ranges: Ranges) -> None:
        import z3

        self._z3, self._context, self._ranges = z3, z3.Context(), ranges
        self._solver = z3.Solver(ctx=self._context)
        self._solver.set("rlimit", EFFORT)
        self._terms: dict[Expression, Any] = {}

    def always_true(self, formula: Expression) -> bool:
        return self._impossible(self._z3.Not(self._term(formula)))

    def _impossible(self, condition: Any) -> bool:
        return bool(self._solver.check(condition) == self._z3.unsat)

    def _term(self, node: Expression) -> Any:
        if node not in self._terms:
            self._terms[node] = self._translated(node)
        return self._terms[node]

    def _unknown(self, low: float = -math.inf, high: float = math.inf) -> Any:
        value = self._z3.FreshReal(ctx=self._context)
        self._solver.add(*[value >= low] if math.isfinite(low) else [], *[value <= high] if math.isfinite(high) else [])
        return value

    def _translated(self, node: Expression) -> Any:
        z3 = self._z3
        if isinstance(node, Number):
            return z3.RealVal(str(node.value), self._context)
        if isinstance(node, Name):
            return self._unknown(*self._ranges.get(node.name, ()))
        parts = [self._term(operand) for operand in node.operands]
        if node.operator in TEMPORAL:
            return self._temporal(node, parts)
        if node.operator in _OPERATORS:
            return _OPERATORS[node.operator](*parts)
        match node.operator, parts:
            case "true" | "false", _:
                return z3.BoolVal(node.operator == "true", self._context)
            case "not" | "and" | "or" | "implies" | "if", _:
                return getattr(z3, node.operator.capitalize())(*parts)
            case "abs" | "relu", [value]:
                return z3.If(value >= 0, value, -value if node.operator == "abs" else 0)
            case "min" | "max", _:
                return reduce(lambda a, b: z3.If(a <= b if node.operator == "min" else a >= b, a, b), parts)
            case "clip", [value, low, high]:
                return z3.If(z3.Or(value >= high, low >= high), high, z3.If(value <= low, low, value))
            case "^", _ if isinstance(power := node.operands[1], Number) and power.value % 2 == 0:
                return self._unknown(0.0)
        return self._unknown(*_IMAGES.get(node.operator, ()))

    def _temporal(self, node: Operation, parts: list[Any]) -> Any:
        z3, word = self._z3, node.operator
        truth, goal = z3.FreshBool(ctx=self._context), parts[-1]
        from_now = node.window is None or node.window.low == 0
        facts = []
        if word in ("always", "historically", "rise", "fall") and from_now:
            facts.append(z3.Implies(truth, z3.Not(goal) if word == "fall" else goal))
        if word in ("eventually", "once", "until", "unless", "since") and from_now:
            facts.append(z3.Implies(goal, truth))
        if word in ("always", "historically", "eventually", "next", "s_next", "prev") and self._impossible(
            z3.Not(goal)
        ):
            facts.append(truth)
        if word in ("eventually", "once", "always", "until", "since", "next", "s_next") and self._impossible(goal):
            facts.append(z3.Not(truth))
        self._solver.add(*facts)
        return truth
