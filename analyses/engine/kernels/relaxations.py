"""Lines that enclose each nonlinear operation. A `choice` in [0, 1] picks one of a family of valid lines."""

import math
from collections.abc import Callable
from typing import Any

from numba.extending import overload

from analyses.engine.kernels.compiler import Lanes, inline, kernel, larger, smaller, where
from analyses.engine.kernels.layout import TINY, LinesJob, Reals
from encoders import functions
from encoders.functions import FUNCTIONS

BISECTIONS = 10
TAIL = 30.0  # where an exponential starts to count as saturated
LARGEST_ANGLE = 1e6  # beyond it, float64 places the bends of a periodic function too coarsely

overload(functions.erf)(lambda z: lambda z: math.erf(z))


def _by_kind(formulas: list[Callable[[Any], Any]]) -> Callable[[int, float], float]:
    """One compiled function that applies the formula at a position in the list."""
    head = inline(formulas[0])
    if len(formulas) == 1:
        return inline(lambda kind, z: head(z))
    tail = _by_kind(formulas[1:])
    return inline(lambda kind, z: head(z) if kind == 0 else tail(kind - 1, z))


_TABLE = list(FUNCTIONS.values())
_value = _by_kind([function.value for function in _TABLE])
_derivative = _by_kind([function.derivative for function in _TABLE])
_CURVATURE = tuple(float(function.curvature) for function in _TABLE)
_INFLECTION = tuple(function.inflection for function in _TABLE)
_TURN = tuple(function.turn for function in _TABLE)
_PERIOD = tuple(function.period for function in _TABLE)
_NEVER_ZERO = tuple(function.never_zero for function in _TABLE)
_POLE = tuple(function.pole for function in _TABLE)
_LIMIT = tuple(function.limit for function in _TABLE)
_POSITIVE = tuple(function.positive for function in _TABLE)


@kernel
def function_value(kind: int, z: float) -> float:
    return _value(kind, z)


@kernel
def function_slope(kind: int, z: float) -> float:
    return _derivative(kind, z)


@kernel
def climbing_slope(kind: int, z: float) -> float:
    """The slope, but an exponential tail is drawn in, so that a saturated Softmax still shows which way is down."""
    slope = function_slope(kind, z)
    if _NEVER_ZERO[kind] and slope < math.exp(-TAIL) and abs(z) > TAIL:
        return function_slope(kind, math.copysign(TAIL * (1.0 + math.log(abs(z) / TAIL)), z))
    return slope


@inline
def relu_choice(low: Lanes, high: Lanes) -> Lanes:
    """The default lower slope: near the line that wastes least area, but continuous, so rounding cannot flip it."""
    return smaller(larger(0.5 + 4.0 * (high + low) / larger(high - low, TINY), 0.0), 1.0)


@inline
def relu_line(low: Lanes, high: Lanes, choice: Lanes, below: Any) -> tuple[Lanes, Lanes]:
    """Slope and intercept of `choice * z <= relu(z)`, or of the chord `relu(z) <= high (z - low) / (high - low)`."""
    left, right = smaller(low, 0.0), larger(high, 0.0)
    chord = right / larger(right - left, TINY)
    lower_slope = where(high <= 0.0, 0.0, where(low >= 0.0, 1.0, choice))
    return where(below, lower_slope, chord), where(below, 0.0, -chord * left)


@inline
def product_plane(
    low: Lanes, high: Lanes, other_low: Lanes, other_high: Lanes, choice: Lanes, below: Any
) -> tuple[Lanes, Lanes, Lanes]:
    """The slopes in x and y, and the intercept, of a plane below or above x y.

    It mixes the two planes of McCormick (1976) on that side, such as `(x - low) (y - other_low) >= 0`.
    """
    near, far = where(below, other_low, other_high), where(below, other_high, other_low)
    rest = 1.0 - choice
    return rest * near + choice * far, rest * low + choice * high, -(rest * low * near + choice * high * far)


@kernel
def is_defined(kind: int, low: float, high: float) -> bool:
    if larger(-low, high) > _LIMIT[kind]:
        return False
    return not (_POLE[kind] and low <= 0.0 <= high) and not (_POSITIVE[kind] and low < 0.0)


@kernel
def function_range(kind: int, low: float, high: float) -> tuple[float, float]:
    """The least and the greatest value on [low, high]: each is at an end or at a turning point."""
    at_low, at_high = function_value(kind, low), function_value(kind, high)
    least, most = smaller(at_low, at_high), larger(at_low, at_high)
    turn, period = _TURN[kind], _PERIOD[kind]
    if period > 0.0:
        if larger(abs(low), abs(high)) > LARGEST_ANGLE:
            return -1.0, 1.0
        turn += period * math.ceil((low - turn) / period)
    for point in (turn, turn + period):
        if low <= point <= high:
            extreme = function_value(kind, point)
            least, most = smaller(least, extreme), larger(most, extreme)
    # A function that only nears zero may have underflowed to it.
    return least, TINY if most == 0.0 and _NEVER_ZERO[kind] else most


@kernel
def _bend(kind: int, low: float, high: float) -> tuple[float, float]:
    """The curvature just right of `low`, and the next inflection."""
    curvature, inflection, period = _CURVATURE[kind], _INFLECTION[kind], _PERIOD[kind]
    if period > 0.0:
        passed = math.floor((low - inflection) / period)
        return (-curvature if passed & 1 else curvature), inflection + (passed + 1) * period
    return (curvature, math.inf) if low >= inflection else (-curvature, inflection)


@kernel
def _tangent_clears(kind: int, sign: float, point: float, end: float) -> bool:
    rise = function_value(kind, end) - function_value(kind, point)
    return sign * (rise - function_slope(kind, point) * (end - point)) >= 0.0


@kernel
def _tangent_points(kind: int, sign: float, low: float, high: float) -> tuple[float, float, float]:
    """Three points whose tangents lie below `sign * f`, the default one in the middle; NaN if the chord is better."""
    curvature, inflection = _bend(kind, low, high)
    middle = 0.5 * (low + high)
    convex_first = sign * curvature > 0.0
    if inflection >= high:
        reach = 0.35 * (high - low)
        return (middle - reach, middle, middle + reach) if convex_first else (math.nan, math.nan, math.nan)
    near, far = (low, high) if convex_first else (high, low)
    if not _tangent_clears(kind, sign, near, far):
        return math.nan, math.nan, math.nan
    valid, invalid = near, inflection
    for _ in range(BISECTIONS):
        point = 0.5 * (valid + invalid)
        if _tangent_clears(kind, sign, point, far):
            valid = point
        else:
            invalid = point
    default = smaller(middle, valid) if convex_first else larger(middle, valid)
    return valid, default, 0.5 * (near + default)


@kernel
def curve_lines(kind: int, low: float, high: float, roundoff: float, lines: Reals) -> None:
    """Write the lines for choices 0, 1/2 and 1, as [below or above, line, slope or intercept]."""
    at_low, at_high = function_value(kind, low), function_value(kind, high)
    reach = larger(abs(low), abs(high))
    period = _PERIOD[kind]
    wavy = period > 0.0 and (reach > LARGEST_ANGLE or _bend(kind, low, high)[1] + period < high)
    chord = (at_high - at_low) / (high - low) if high > low else 0.0
    scale = larger(abs(at_low), abs(at_high))
    for side in range(2):
        sign = 1.0 - 2.0 * side
        points = _tangent_points(kind, sign, low, high)
        for line in range(3):
            point = points[line]
            touches = high > low and not math.isnan(point)
            slope = function_slope(kind, point) if touches else chord
            gap = smaller(sign * (at_low - slope * low), sign * (at_high - slope * high))
            if touches:
                gap = smaller(gap, sign * (function_value(kind, point) - slope * point))
            if wavy:
                slope, gap = 0.0, -1.0
            lines[6 * side + 2 * line], lines[6 * side + 2 * line + 1] = slope, sign * gap
            scale = larger(scale, abs(slope) * reach + abs(gap))
    for line in range(3):
        lines[2 * line + 1] -= 4.0 * roundoff * scale
        lines[2 * line + 7] += 4.0 * roundoff * scale


@kernel
def lines_entry(job: LinesJob) -> int:
    if not is_defined(job.kind, job.low, job.high):
        return 0
    curve_lines(job.kind, job.low, job.high, job.roundoff, job.lines)
    return 1
