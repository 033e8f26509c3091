"""The range and the lines of a step or a rounding, whose value rises from k to k + 1 at `threshold + k`."""

import numpy as np

from encoders.functions import STAIRCASES
from encoders.network import Floats

STEEPEST = 16  # times the mean slope; a steeper line gains little, and is hard to tune

Open = tuple[np.ndarray | bool, np.ndarray | bool]  # whether the operand is known to differ from `low`, and from `high`


def staircase_range(
    function: str, threshold: Floats, low: Floats, high: Floats, is_open: Open = (False, False)
) -> tuple[Floats, Floats]:
    """The least and the greatest value. An open end that lies on a jump leaves out the value beyond the jump."""
    least, most = (STAIRCASES[function](end, threshold) for end in (low, high))
    least = least + (is_open[0] & (least < most) & (threshold + least == low))
    return least, most - (is_open[1] & (least < most) & (threshold + (most - 1) == high))


def staircase_lines(
    threshold: Floats, low: Floats, high: Floats, least: Floats, most: Floats, roundoff: float
) -> Floats:
    """The lines for the choices 0, 1/2 and 1, as `curve_lines` gives them. No slope is negative.

    `f(z) - slope * z` then falls along each tread, so it is least at a tread's right end and greatest at a left one.
    The ends at jumps lie on one line, so the first and the last of them stand for all.
    """
    first, last, jumps = threshold + least, threshold + (most - 1), most - least
    reach, width = np.maximum(-low, high), high - low
    shortest = np.maximum(width / (STEEPEST * np.maximum(jumps, 1)), 2.0**-20 * reach + 1e-30)
    lines = np.empty((3, 2, 2, *least.shape))
    for side, tread in enumerate((high - last, first - low)):
        steep = 1 / np.maximum(tread, shortest)
        share = np.clip(8 * tread / np.maximum(width, shortest) - 3.5, 0, 1 - 1 / STEEPEST)
        slope = np.array([np.zeros(least.shape), np.where(jumps > 1, 1.0, share * steep), steep])
        if side == 0:
            intercept = np.minimum(np.minimum(least - slope * first, most - 1 - slope * last), most - slope * high)
        else:
            intercept = np.maximum(np.maximum(least - slope * low, least + 1 - slope * first), most - slope * last)
        margin = 4 * roundoff * (slope * reach + np.maximum(-least, most))
        lines[:, side, 0] = np.where(jumps > 0, slope, 0.0)
        lines[:, side, 1] = np.where(jumps > 0, intercept + (2 * side - 1) * margin, least)
    return lines
