"""The inputs of a region that the runtime can be given."""

import numpy as np

from encoders.directed import is_below
from encoders.network import Floats
from specs.query import Region


def representable_box(region: Region, element_type: type[np.floating]) -> tuple[Floats, Floats]:
    """The least and the greatest input [inputs] of the element type in the box; its rounded ends if there is none."""
    with np.errstate(over="ignore"):
        lower, upper = np.nan_to_num(np.array([region.lower, region.upper], np.float64).astype(element_type))
    below = list(map(is_below, lower.tolist(), region.lower))
    above = list(map(is_below, region.upper, upper.tolist()))
    with np.errstate(over="ignore"):
        low = np.where(below, np.nextafter(lower, np.inf), lower)
        high = np.where(above, np.nextafter(upper, -np.inf), upper)
    return np.where(low <= high, low, lower).astype(np.float64), np.where(low <= high, high, upper).astype(np.float64)
