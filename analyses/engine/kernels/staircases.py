"""The range and the lines of a step or a rounding, whose value rises from k to k + 1 at `threshold + k`."""

from analyses.engine.kernels.compiler import inline, kernel, larger, smaller
from analyses.engine.kernels.layout import STAIRCASE, Reals
from encoders.functions import STAIRCASES

STEEPEST = 16.0  # times the mean slope; a steeper line gains little, and is hard to tune

_above, _at_least, _round, _floor, _ceil = map(inline, STAIRCASES.values())


@kernel
def staircase_value(kind: int, z: float, threshold: float) -> float:
    if kind <= STAIRCASE + 1:
        return _above(z, threshold) if kind == STAIRCASE else _at_least(z, threshold)
    if kind == STAIRCASE + 2:
        return _round(z, threshold)
    return _floor(z, threshold) if kind == STAIRCASE + 3 else _ceil(z, threshold)


@kernel
def staircase_range(
    kind: int, threshold: float, low: float, high: float, low_is_open: bool, high_is_open: bool
) -> tuple[float, float]:
    """The least and the greatest value. An open end that lies on a jump leaves out the value beyond the jump."""
    least, most = staircase_value(kind, low, threshold), staircase_value(kind, high, threshold)
    if low_is_open and least < most and threshold + least == low:
        least += 1.0
    if high_is_open and least < most and threshold + (most - 1.0) == high:
        most -= 1.0
    return least, most


@kernel
def staircase_lines(
    threshold: float, low: float, high: float, least: float, most: float, roundoff: float, lines: Reals
) -> None:
    """Write the lines as `curve_lines` does: a flat one, the default, and a steep one through the outermost tread.

    With a slope of 0 or more, `f(z) - slope * z` is least at a tread's right end and greatest at a left one.
    """
    first, last, jumps = threshold + least, threshold + (most - 1.0), most - least
    reach, width = larger(-low, high), high - low
    shortest = larger(width / (STEEPEST * larger(jumps, 1.0)), 2.0**-20 * reach + 1e-30)
    for side in range(2):
        tread = first - low if side else high - last
        steep = 1.0 / larger(tread, shortest)
        # Near the line that wastes least area, but continuous, so rounding cannot flip it.
        share = smaller(larger(8.0 * tread / larger(width, shortest) - 3.5, 0.0), 1.0 - 1.0 / STEEPEST)
        slopes = 0.0, 1.0 if jumps > 1.0 else share * steep, steep
        for line in range(3):
            slope, at = slopes[line], 6 * side + 2 * line
            margin = 4.0 * roundoff * (slope * reach + larger(-least, most))
            if jumps <= 0.0:
                slope, intercept = 0.0, least
            elif side:
                intercept = (
                    larger(larger(least - slope * low, least + 1.0 - slope * first), most - slope * last) + margin
                )
            else:
                intercept = smaller(smaller(least - slope * first, most - 1.0 - slope * last), most - slope * high)
                intercept -= margin
            lines[at], lines[at + 1] = slope, intercept
