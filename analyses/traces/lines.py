"""A signal as a line of a plot."""

import math

import numpy as np

from analyses.binding.time import Floats
from analyses.evidence import Series

MAX_POINTS = 600


def line(label: str, time: Floats, values: Floats) -> Series:
    """A long signal is thinned to the extremes of each stretch, so that no spike is lost."""
    if len(time) > MAX_POINTS:
        starts = np.linspace(0, len(time), MAX_POINTS // 2, endpoint=False).astype(int)
        extremes = np.column_stack((np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)))
        time, values = np.repeat(time[starts], 2), extremes.ravel()
    return Series("line", label, time.tolist(), [value if math.isfinite(value) else None for value in values.tolist()])
