"""The elementwise functions of the graph, one record each.

The formulas take arrays here, and scalars once the engine has compiled them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Function:
    """A function and where it bends, which is all that its relaxation needs.

    It is convex (`curvature` 1) or concave (-1) just right of `inflection`, and changes curvature there and, if it
    has a `period`, at every whole period from there. It is monotonic except at `turn`, which has the same period.
    With a `pole` it is undefined at 0; with `positive`, below 0; and in any case farther than `limit` from 0.
    """

    value: Callable[[Any], Any]
    derivative: Callable[[Any], Any]
    curvature: int
    inflection: float = -math.inf
    turn: float = math.inf
    period: float = 0.0
    pole: bool = False
    positive: bool = False
    limit: float = math.inf
    never_zero: bool = False  # although its float64 value can underflow to 0


def erf(z: Any) -> Any:
    from scipy import special

    return special.erf(z)


FUNCTIONS: dict[str, Function] = {
    "relu": Function(lambda z: np.maximum(z, 0.0), lambda z: (z > 0) * 1.0, 1),
    "sigmoid": Function(
        lambda z: 1 / (1 + np.exp(-z)), lambda z: 0.25 / np.cosh(z / 2) ** 2, -1, inflection=0.0, never_zero=True
    ),
    "tanh": Function(lambda z: np.tanh(z), lambda z: 1 / np.cosh(z) ** 2, -1, inflection=0.0),
    "erf": Function(lambda z: erf(z), lambda z: 2 / math.sqrt(math.pi) * np.exp(-z * z), -1, inflection=0.0),
    "softplus": Function(
        lambda z: np.maximum(z, 0.0) + np.log1p(np.exp(-np.abs(z))), lambda z: 1 / (1 + np.exp(-z)), 1, never_zero=True
    ),
    "exp": Function(lambda z: np.exp(z), lambda z: np.exp(z), 1, never_zero=True),
    "log": Function(lambda z: np.log(z), lambda z: 1 / z, -1, pole=True, positive=True),
    "sqrt": Function(lambda z: np.sqrt(z), lambda z: 0.5 / np.sqrt(z), -1, positive=True),
    "square": Function(lambda z: z * z, lambda z: 2 * z, 1, turn=0.0),
    "reciprocal": Function(lambda z: 1 / z, lambda z: -1 / (z * z), 1, inflection=0.0, pole=True),
    "sin": Function(lambda z: np.sin(z), lambda z: np.cos(z), -1, inflection=0.0, turn=math.pi / 2, period=math.pi),
    "cos": Function(lambda z: np.cos(z), lambda z: -np.sin(z), 1, inflection=math.pi / 2, turn=0.0, period=math.pi),
    "atan": Function(lambda z: np.arctan(z), lambda z: 1 / (1 + z * z), -1, inflection=0.0),
    "asinh": Function(lambda z: np.arcsinh(z), lambda z: 1 / np.sqrt(1 + z * z), -1, inflection=0.0),
    "asin": Function(lambda z: np.arcsin(z), lambda z: 1 / np.sqrt((1 - z) * (1 + z)), 1, inflection=0.0, limit=1.0),
}

# The staircases: functions of an operand z and a threshold t whose values are whole, and rise from k to k + 1 at
# z = t + k. A step has only the jump from 0 to 1, at any t. The others have every jump, and the t of WHOLE_THRESHOLDS.
STAIRCASES: dict[str, Callable[[Any, Any], Any]] = {
    "above": lambda z, t: (z > t) * 1.0,
    "at_least": lambda z, t: (z >= t) * 1.0,
    "round": lambda z, t: np.rint(z),
    "floor": lambda z, t: np.floor(z),
    "ceil": lambda z, t: np.ceil(z),
}
WHOLE_THRESHOLDS = {"round": 0.5, "floor": 1.0, "ceil": 0.0}
LARGEST_WHOLE = 2.0**50  # below it, float64 holds every jump exactly
