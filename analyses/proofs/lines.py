"""Lines that enclose each nonlinear operation, as arrays [below or above, each slope and then the intercept, ...]."""

import numpy as np

from encoders.functions import Function
from encoders.network import Floats

TINY = 1e-150
LARGEST_ANGLE = 1e6
BISECTIONS = 10


def _lines(below: list[Floats | float], above: list[Floats | float]) -> Floats:
    terms = np.broadcast_arrays(*below, *above)
    return np.array(terms).reshape(2, len(below), *terms[0].shape)


def relu_lines(low: Floats, high: Floats, choice: Floats | None = None) -> Floats:
    """`choice * z <= relu(z) <= high (z - low) / (high - low)` where low < 0 < high; exact elsewhere."""
    if choice is None:
        choice = np.clip(0.5 + 4 * (high + low) / np.maximum(high - low, TINY), 0, 1)
    left, right = np.minimum(low, 0), np.maximum(high, 0)
    chord = right / np.maximum(right - left, TINY)
    return _lines([np.maximum(choice, low >= 0) * (high > 0), 0.0], [chord, -chord * left])


def product_planes(low: Floats, high: Floats, other_low: Floats, other_high: Floats, choice: Floats | float) -> Floats:
    """Planes below and above x y, each a mix of the two planes of McCormick (1976) on its side.

    `(x - low) (y - near)` and `(x - high) (y - far)` have the same known sign, and so has any mix of the two.
    """
    rest = 1 - choice

    def plane(near: Floats, far: Floats) -> list[Floats | float]:
        return [rest * near + choice * far, rest * low + choice * high, -(rest * low * near + choice * high * far)]

    return _lines(plane(other_low, other_high), plane(other_high, other_low))


def function_range(function: Function, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest value on [low, high]; NaN where the function is undefined somewhere in it."""
    turn, period = function.turn, function.period
    first = turn + period * np.ceil((low - turn) / period) if period else turn
    values = np.array([function.value(np.clip(z, low, high)) for z in (low, high, first, first + period)])
    if period:
        values[:2, np.maximum(-low, high) > LARGEST_ANGLE] = [[-1.0], [1.0]]
    values[:, (function.pole & (low <= 0) & (high >= 0)) | (function.positive & (low < 0))] = np.nan
    values[:, np.maximum(-low, high) > function.limit] = np.nan
    return values.min(axis=0), values.max(axis=0)


def curve_lines(function: Function, low: Floats, high: Floats, roundoff: float) -> Floats:
    """The lines for the choices 0, 1/2 and 1, along a new first axis.

    `f(z) - slope * z` is least at an end of a concave stretch, or where a convex one has that slope.
    """
    value, reach = function.value, np.maximum(-low, high)
    at_low, at_high = value(low), value(high)
    if function.period:
        passed = np.floor((low - function.inflection) / function.period)
        flipped, bend = passed % 2 == 1, function.inflection + (passed + 1) * function.period
        wavy = (reach > LARGEST_ANGLE) | (bend + function.period < high)
    else:
        flipped, wavy = low < function.inflection, np.zeros(low.shape, bool)
        bend = np.where(flipped, function.inflection, np.inf)
    chord = np.where(high > low, (at_high - at_low) / (high - low), 0.0)
    lines = np.empty((3, 2, 2, *low.shape))
    for side, sign in enumerate((1.0, -1.0)):
        convex_first = flipped == (sign * function.curvature < 0)
        points, touches = _tangent_points(function, sign, low, high, bend, convex_first)
        slope = np.where(touches, function.derivative(points), chord)
        gap = np.minimum(sign * (at_low - slope * low), sign * (at_high - slope * high))
        gap = np.where(touches, np.minimum(gap, sign * (value(points) - slope * points)), gap)
        lines[:, side, 0], lines[:, side, 1] = np.where(wavy, 0.0, slope), sign * np.where(wavy, -1.0, gap)
    scale = (abs(lines[:, :, 0]) * reach + abs(lines[:, :, 1])).max(axis=(0, 1))
    margin = 4 * roundoff * np.maximum(scale, np.maximum(abs(at_low), abs(at_high)))
    lines[:, 0, 1] -= margin
    lines[:, 1, 1] += margin
    return lines


def _tangent_points(
    function: Function, sign: float, low: Floats, high: Floats, bend: Floats, convex_first: np.ndarray
) -> tuple[Floats, np.ndarray]:
    """Three points where `sign * f` is convex, and whether their tangents are used rather than the chord."""
    middle, step = 0.5 * (low + high), 0.35 * (high - low)
    points, touches = np.array([middle - step, middle, middle + step]), convex_first.copy()
    bent = bend < high
    if bent.any():
        first, middle, invalid = convex_first[bent], middle[bent], bend[bent]
        near, far = np.where(first, low[bent], high[bent]), np.where(first, high[bent], low[bent])
        at_far, valid = function.value(far), near

        def clears(point: Floats) -> np.ndarray:
            return np.asarray(sign * (at_far - function.value(point) - function.derivative(point) * (far - point)) >= 0)

        for _ in range(BISECTIONS):
            point = 0.5 * (valid + invalid)
            is_valid = clears(point)
            valid, invalid = np.where(is_valid, point, valid), np.where(is_valid, invalid, point)
        default = np.where(first, np.minimum(middle, valid), np.maximum(middle, valid))
        points[:, bent], touches[bent] = [valid, default, 0.5 * (near + default)], clears(near)
    return points, touches & (high > low)


def mixed(curves: Floats, choice: Floats) -> Floats:
    """Interpolate between the three lines of `curve_lines`. A convex mix of valid lines is valid."""
    left, right = np.maximum(1 - 2 * choice, 0), np.maximum(2 * choice - 1, 0)
    return np.asarray(left * curves[0] + (1 - left - right) * curves[1] + right * curves[2])
