"""What a floating-point type can lose in one operation, and how such errors compound."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from encoders.network import EXACT, Error, Floats

# Fusing layers hides the values between them. Proofs stop this far short of overflow, so that those stay finite too.
HEADROOM = 2.0**28
HALF_UNIT = 2.0**-11  # float16's unit roundoff
# Only of a layer that copies its operands, perhaps rounded to float16 (also by way of float32) or flushed to zero.
TO_HALF = Error(HALF_UNIT * (1 + 2.0**-10), 2.0**-14)

# The stated accuracy of each function as (relative, absolute), in unit roundoffs: at least twice
# the worst seen in onnxruntime.
ACCURACY = {
    "sigmoid": (0, 8),
    "tanh": (0, 16),
    "erf": (0, 4),
    "softplus": (10, 0),
    "exp": (6, 0),
    "log": (8, 0),
    "sqrt": (2, 0),
    "square": (1, 0),
    "reciprocal": (2, 0),
    "sin": (0, 12),
    "cos": (0, 12),
    "atan": (10, 0),
    "asinh": (8, 0),
    "asin": (16, 0),
}

# onnxruntime replaces the formulas of GELU by kernels with constants of their own, if the model's are this near.
GELU_CONSTANTS = np.array([0.5, 1.0, 2**0.5, 0.044715, (2 / np.pi) ** 0.5, 0.044715 * (2 / np.pi) ** 0.5])
MATCHING = 2e-5


def overflow_limit(element_type: type[np.floating]) -> float:
    """No proof covers floating-point execution where a magnitude can pass this."""
    return float(np.finfo(element_type).max) / HEADROOM


def coarsest(types: Iterable[type[np.floating]]) -> type[np.floating]:
    """The type whose every value all of these can hold."""
    return min(types, key=lambda kind: np.finfo(kind).bits, default=np.float64)


class Precision:
    def __init__(self, element_type: type[np.floating]) -> None:
        self.unit = float(np.finfo(element_type).eps) / 2
        self.limit = overflow_limit(element_type)
        self.smallest = float(np.finfo(element_type).smallest_subnormal)
        # All that flushing to zero can lose. The floor keeps the verifier's own float64 clear of slow subnormals.
        self.tiny = max(float(np.finfo(element_type).tiny), 2.0**-500)

    def gamma(self, roundings: Any) -> Any:
        """Higham's `n u / (1 - n u)`, the relative error of n roundings. The last factor covers evaluating it."""
        return roundings * self.unit / (1 - roundings * self.unit) * (1 + 2.0**-40)

    def error(self, roundings: Any, absolute_units: Any = 0.0) -> Error:
        """Some roundings, each of which may underflow, and an absolute error in unit roundoffs."""
        return Error(self.gamma(roundings), absolute_units * self.unit + 2 * float(np.max(roundings) + 1) * self.tiny)

    def replacement_roundings(self, constant: ArrayLike) -> int:
        """How many roundings cover the difference to a constant that the runtime may use in place of this one."""
        if np.size(constant) != 1:
            return 0
        gap = float(np.abs(np.ravel(constant) / GELU_CONSTANTS - 1).min())
        return int(np.ceil(gap * (1 + MATCHING) / self.unit)) if gap < MATCHING else 0

    def of_function(self, function: str) -> Error:
        return EXACT if function == "relu" else self.error(*ACCURACY[function])


def stored(roundings: int) -> Error:
    """The slack of coefficients that took so many float64 operations to compute."""
    return Error(roundings * 2.0**-52, 2.0**-500) if roundings else EXACT


def worst_relative(error: Error, terms: int) -> float | Floats:
    """The relative error of a sum in which all of so many terms are non-zero."""
    return error.relative + error.per_term * terms


def compound(first: Error, second: Error, gain: float | Floats = 1.0) -> Error:
    """The error of a layer whose result is multiplied by `gain` and then suffers `second`."""
    if first is EXACT:
        return second
    if second is EXACT and np.all(gain == 1):
        return first
    growth = (1 + float(np.max(second.relative))) * (1 + 2.0**-40)
    absolute = first.absolute * gain * growth + second.absolute
    return Error(first.relative * growth + second.relative, absolute, first.per_term * growth, first.is_dot_product)


def is_power_of_two(values: ArrayLike) -> NDArray[np.bool_]:
    """Zero counts too: multiplying by any of these is exact, short of underflow."""
    return np.abs(np.frexp(values)[0]) <= 0.5


def product_is_exact(left: Floats, right: Floats) -> bool:
    """Whether float64 is sure to hold every product: one factor is a power of two, or both have 26 bits at most."""
    if is_power_of_two(right).all() or is_power_of_two(left).all():
        return True
    return not any((np.frexp(factor)[0] * 2.0**26 % 1).any() for factor in (left, right))


def sum_residual(left: Any, right: Any) -> Any:
    """The size of what float64 loses in `left + right`, by Knuth's two-sum."""
    total = left + right
    part = total - left
    return np.abs((left - (total - part)) + (right - part))


def half_error(reach: Floats) -> Floats:
    """What `TO_HALF` stands for, on values up to this size: half the spacing of float16, or a flush to zero."""
    power = np.ldexp(0.5, np.frexp(reach)[1]) * (reach > 0)  # the last power of two, which is itself a float16
    spacing = np.clip(reach - power, power * HALF_UNIT / 2, power * HALF_UNIT)
    return np.maximum(spacing * (TO_HALF.relative / HALF_UNIT), TO_HALF.absolute)
