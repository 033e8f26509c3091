"""Rounding in a chosen direction, so that a box never loses a point."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from encoders.network import Floats


def is_below(left: Fraction | float, right: Fraction | float) -> bool:
    """`left < right` for finite numbers, several times quicker than `Fraction` does it."""
    (a, b), (c, d) = left.as_integer_ratio(), right.as_integer_ratio()
    return a * d < c * b


def directed(values: Sequence[Fraction | float], toward: float) -> Floats:
    """Exact values as float64, moved one step toward `toward` where float64 cannot hold them."""
    ratios = [value.as_integer_ratio() if isinstance(value, Fraction) else (value, None) for value in values]
    nearest = [top / (bottom or 1) for top, bottom in ratios]
    exact = [ratio[1] is None or near.as_integer_ratio() == ratio for near, ratio in zip(nearest, ratios, strict=True)]
    return np.where(exact, nearest, np.nextafter(nearest, toward))


def outward(lower: Sequence[Fraction | float], upper: Sequence[Fraction | float]) -> tuple[Floats, Floats]:
    """A box with float64 corners that holds an exact one."""
    return directed(lower, -np.inf), directed(upper, np.inf)
