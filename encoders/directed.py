"""Rounding in a chosen direction, so that a box never loses a point."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from encoders.network import Arithmetic, Floats, Network


def directed(values: Sequence[Fraction | float], toward: float) -> Floats:
    """Exact values as float64, moved one step toward `toward` where float64 cannot hold them."""
    ratios = [value.as_integer_ratio() if isinstance(value, Fraction) else (value, None) for value in values]
    nearest = [top / (bottom or 1) for top, bottom in ratios]
    exact = [ratio[1] is None or near.as_integer_ratio() == ratio for near, ratio in zip(nearest, ratios, strict=True)]
    return np.where(exact, nearest, np.nextafter(nearest, toward))


def with_rounded_inputs(network: Network, arithmetic: Arithmetic, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """A box that also holds its own points as a caller would round them, and as a processor may flush them to zero.

    Both are monotonic, so the ends do.
    """
    if arithmetic == "real":
        return low, high
    element_type = network.element_type
    with np.errstate(over="ignore"):
        low, high = np.minimum(low, low.astype(element_type)), np.maximum(high, high.astype(element_type))
    tiny = float(np.finfo(element_type).tiny)
    return np.where(low < tiny, np.minimum(low, 0.0), low), np.where(high > -tiny, np.maximum(high, 0.0), high)
