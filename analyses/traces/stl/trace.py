"""How a formula reads a trace's time: its gaps and its windows."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from analyses.binding.time import GAP_PERIODS, read_duration
from specs.expressions.tree import SECONDS, Window


@dataclass(frozen=True)
class Options:
    max_gap: float | None = None  # the longest time between samples that is no gap; by default three median periods
    dense: bool = False  # whether a value holds until the next sample, instead of only at its own
    gap_unit: str = ""  # by default the trace's

    @classmethod
    def read(cls, max_gap: str | float | None, dense: bool) -> "Options":
        longest, unit = (None, "") if max_gap is None else read_duration(max_gap)
        return cls(longest, dense, unit)

    def longest_period(self, period: float, unit: str) -> float:
        """`period` is the usual time between samples."""
        if self.max_gap is not None:
            return self.max_gap * float(in_unit(Fraction(1), self.gap_unit, unit))
        return GAP_PERIODS * period


def in_unit(amount: Fraction, written: str, unit: str) -> Fraction:
    return amount * SECONDS[written or unit] / SECONDS[unit]


@lru_cache(maxsize=1024)
def window_ends(window: Window | None, unit: str) -> tuple[float, float]:
    """A window in a trace's unit of time."""
    if window is None:
        return 0.0, math.inf
    high = math.inf if window.high is None else float(in_unit(window.high, window.unit, unit))
    return float(in_unit(window.low, window.unit, unit)), high
