"""One question for the engine, and the exact arithmetic that judges a point against the original requirement."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from analyses.engine.blackbox import BlackBox
from encoders.evaluate import output_values
from encoders.network import Floats, Network
from specs.expressions.numeric import FUNCTIONS
from specs.expressions.tree import Expression, Name, Number, is_condition
from specs.formula import is_met
from specs.query import Query, Region

Witness = list[Fraction]
_RATIONAL = ("+", "neg", "*", "/", "abs", "min", "max", "relu", "clip", "if", "sign")


@dataclass(frozen=True)
class Claim:
    """No input violates the query.

    `is_violation` replays a point on the runtime and judges it by the requirement as it was written. A claim without
    one is a lemma: it may help to prove the requirement, but a point that breaks it refutes nothing.
    """

    network: Network | BlackBox
    query: Query
    is_violation: Callable[[Witness], bool] | None = None

    def witness(self, point: Floats) -> Witness | None:
        """The exact point of a region that is nearest to a rounded one, if that is a violation."""
        if not np.isfinite(point).all():
            return None
        exact = [Fraction(value) for value in point.tolist()]
        nearest = {tuple(_clamped(exact, region)) for region in self.query.regions}
        candidates = sorted(nearest, key=lambda moved: (np.abs(np.array(moved, dtype=float) - point).sum(), moved))
        return next((list(moved) for moved in candidates[:2] if self.is_broken_by(list(moved))), None)

    def is_broken_by(self, witness: Witness) -> bool:
        if len(witness) != self.query.input_count:
            return False
        regions = [region for region in self.query.regions if _clamped(witness, region) == witness]
        if self.is_violation:
            return bool(regions) and self.is_violation(witness)
        assert isinstance(self.network, Network)  # a black box proves no lemma
        point = [*witness, *output_values(self.network, np.array([witness], dtype=float))[0].tolist()]
        return any(all(is_met(row, point) for row in case) for region in regions for case in region.cases)


def _clamped(point: Sequence[Fraction], region: Region) -> Witness:
    return [min(max(value, low), high) for value, low, high in zip(point, region.lower, region.upper, strict=True)]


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
