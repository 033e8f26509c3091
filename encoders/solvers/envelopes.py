"""Piecewise-linear envelopes of smooth functions and products, refined where a solver's answer leaves the graph."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from encoders.functions import FUNCTIONS
from encoders.solvers.condition import Condition, Constraint, Number

Line = tuple[float, float]  # slope and intercept
EnclosingLines = Callable[[str, float, float], tuple[Sequence[Line], Sequence[Line]]]
Piece = tuple[tuple[float, float], ...]  # an interval of each operand

MAX_SPLITS = 16  # in one round of refinement
LEAST_GAP = 1e-9  # relative to the neuron's magnitude: closer to the graph, a split gains nothing


@dataclass(frozen=True)
class Curve:
    """A variable within `error` of a function of one operand or, without a `function`, of the product of two."""

    function: str | None
    variable: int
    operands: tuple[int, ...]
    error: float

    def gap(self, values: Sequence[float]) -> float:
        point = np.array([values[operand] for operand in self.operands])
        with np.errstate(all="ignore"):
            exact = FUNCTIONS[self.function].value(point[0]) if self.function else point.prod()
        return float(abs(values[self.variable] - exact) - self.error)


class Envelopes:
    def __init__(self, lines: EnclosingLines) -> None:
        self._lines = lines
        self._pieces: dict[Curve, list[Piece]] = {}

    def add(self, curve: Curve, condition: Condition) -> None:
        """Constrain the curve's variable to the envelope over the whole range, and to that over one of its pieces."""
        whole = _whole(curve, condition)
        condition.parts += self._enclosure(curve, whole)
        if len(pieces := self._pieces.setdefault(curve, [whole])) > 1:
            condition.choose([_membership(curve, piece) + self._enclosure(curve, piece) for piece in pieces])

    def refine(self, condition: Condition, values: Sequence[float]) -> bool:
        """Split the pieces in which `values` is furthest from the graph. False if it is on the graph already."""
        gaps = {
            curve: curve.gap(values) / (condition.variables[curve.variable].magnitude or 1.0) for curve in self._pieces
        }
        worst = sorted((curve for curve in gaps if gaps[curve] > LEAST_GAP), key=gaps.__getitem__)[-MAX_SPLITS:]
        for curve in worst:
            pieces, point = self._pieces[curve], [values[operand] for operand in curve.operands]
            index = int(np.argmin([_distance(piece, point) for piece in pieces]))
            pieces[index : index + 1] = _split(pieces[index], _whole(curve, condition), point)
        return bool(worst)

    def _enclosure(self, curve: Curve, piece: Piece) -> list[Constraint]:
        if curve.function:
            below, above = self._lines(curve.function, *piece[0])
            sides = [(sign, line) for sign, lines in ((-1, below), (1, above)) for line in lines]
            return [_plane(curve, sign, [line[0]], line[1]) for sign, line in sides if all(map(math.isfinite, line))]
        # McCormick: at each corner (a, b), the sign of (x - a) * (y - b) is known.
        return [
            _plane(curve, -1 if i == j else 1, [b, a], -Fraction(a) * Fraction(b))
            for i, a in enumerate(piece[0])
            for j, b in enumerate(piece[1])
        ]


def _plane(curve: Curve, sign: int, slopes: list[float], intercept: Number) -> Constraint:
    """The curve's variable is below the plane, or with a negative `sign` above it."""
    factors = [float(sign), *(-sign * slope for slope in slopes)]
    bound = sign * Fraction(intercept) + Fraction(curve.error)
    return Constraint([curve.variable, *curve.operands], factors, bound, defines=True)


def _whole(curve: Curve, condition: Condition) -> Piece:
    operands = [condition.variables[operand] for operand in curve.operands]
    return tuple((_outward(operand.lower, -math.inf), _outward(operand.upper, math.inf)) for operand in operands)


def _outward(bound: Number, direction: float) -> float:
    return float(bound) if float(bound) == bound else math.nextafter(bound, direction)


def _membership(curve: Curve, piece: Piece) -> list[Constraint]:
    return [
        Constraint([operand], [sign], sign * end)
        for operand, interval in zip(curve.operands, piece, strict=True)
        for sign, end in zip((-1.0, 1.0), interval, strict=True)
    ]


def _distance(piece: Piece, point: list[float]) -> float:
    return max(max(low - x, x - high) for (low, high), x in zip(piece, point, strict=True))


def _split(piece: Piece, whole: Piece, point: list[float]) -> list[Piece]:
    """Cut the relatively widest side at the point, but away from its ends, so that pieces always shrink."""
    axis = int(np.argmax([(high - low) / (b - a or 1.0) for (low, high), (a, b) in zip(piece, whole, strict=True)]))
    low, high = piece[axis]
    cut = min(max(point[axis], low + (high - low) / 4), high - (high - low) / 4)
    return [(*piece[:axis], half, *piece[axis + 1 :]) for half in ((low, cut), (cut, high))]
