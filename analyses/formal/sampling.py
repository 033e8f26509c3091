"""Random points of a box, to try before a search and to draw."""

import numpy as np

from analyses.claims.subject import float_box
from analyses.claims.terms import Box
from encoders.network import Floats


def samples(box: Box, count: int, seed: int) -> Floats:
    """Points of the box, with about a third of their coordinates on its faces."""
    lower, upper = float_box(box)
    shares = np.random.default_rng(seed).uniform(-0.25, 1.25, (count, len(lower)))
    return np.clip(lower + shares * (upper - lower), lower, upper)
