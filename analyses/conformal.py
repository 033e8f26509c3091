"""Split-conformal thresholds.

If the calibration scores and a new score are exchangeable, the new one lies beyond the threshold with probability at
most `alpha`, whatever their distribution. Give one score for each independent unit: overlapping windows of one run
are not exchangeable with those of another, but the runs' maxima are.
"""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from specs.errors import InputError


def scores_needed(alpha: float) -> int:
    """The fewest calibration scores that give a one-sided threshold at this level: 19 for 5%."""
    return math.ceil(1 / _level(alpha)) - 1


def upper_threshold(scores: ArrayLike, alpha: float, *, unit: str = "calibration scores") -> float:
    """A new score is strictly above this with probability at most `alpha`. `unit` names the scores in a refusal."""
    values = np.asarray(scores, dtype=float).ravel()
    if np.isnan(values).any():
        raise InputError(f"{np.isnan(values).sum()} of the {values.size} {unit} are not numbers")
    rank = math.ceil((values.size + 1) * (1 - _level(alpha)))
    if rank > values.size:
        raise InputError(
            f"{values.size} {unit} are too few for a threshold that a share of {alpha:.4g} may exceed: give at least "
            f"{scores_needed(alpha)}, or accept a larger share"
        )
    return float(np.partition(values, rank - 1)[rank - 1])


def lower_threshold(scores: ArrayLike, alpha: float, *, unit: str = "calibration scores") -> float:
    """A new score is strictly below this with probability at most `alpha`."""
    return -upper_threshold(-np.asarray(scores, dtype=float), alpha, unit=unit)


def _level(alpha: float) -> Fraction:
    """`alpha` as the fraction that was meant: in floating point, 1 - alpha can push the rank one too high."""
    if not 1e-9 <= alpha < 1:
        raise InputError(f"the level alpha must lie between 0 and 1, such as 0.05, and is {alpha:g}")
    return Fraction(alpha).limit_denominator(10**9)
