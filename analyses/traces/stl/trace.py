"""A trace, and the options that say how its time is read."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from specs.errors import InputError
from specs.expressions.tree import SECONDS, Window

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

GAP_PERIODS = 3
PERIODS_FOR_MEDIAN = 10_000  # a fixed number, so that a stream in bounded memory finds the same median


@dataclass(frozen=True)
class Trace:
    """Samples at strictly increasing times. NaN is a missing value."""

    time: Floats
    signals: Mapping[str, Floats]
    name: str = ""
    unit: str = "s"
    stamp: Callable[[int], str] | None = None  # a sample's time as its file spells it, where that is a date

    def __getitem__(self, samples: slice) -> "Trace":
        signals = {name: values[samples] for name, values in self.signals.items()}
        return Trace(self.time[samples], signals, self.name, self.unit)

    def followed_by(self, later: "Trace") -> "Trace":
        signals = {name: np.concatenate((values, later.signals[name])) for name, values in self.signals.items()}
        return Trace(np.concatenate((self.time, later.time)), signals, self.name, self.unit)

    def sample_at(self, time: float) -> int:
        """The last sample that is not later than `time`."""
        return int(np.searchsorted(self.time, time, "right")) - 1


@dataclass(frozen=True)
class Options:
    max_gap: float | None = None  # the longest time between samples that is no gap; by default three median periods
    dense: bool = False  # whether a value holds until the next sample, instead of only at its own
    gap_unit: str = ""  # by default the trace's

    @classmethod
    def read(cls, max_gap: str | float | None, dense: bool) -> "Options":
        longest, unit = (None, "") if max_gap is None else read_duration(max_gap)
        return cls(longest, dense, unit)

    def longest_period(self, time: Floats, unit: str) -> float:
        if self.max_gap is not None:
            return self.max_gap * float(in_unit(Fraction(1), self.gap_unit, unit))
        periods = np.diff(time[: PERIODS_FOR_MEDIAN + 1])
        middle = (len(periods) - 1) // 2
        return GAP_PERIODS * float(np.partition(periods, middle)[middle]) if len(periods) else math.inf


def read_duration(duration: str | float) -> tuple[float, str]:
    """A positive length of time such as `0.5`, `20min` or `inf`, as a number and a unit."""
    found = re.fullmatch(rf"\s*(inf|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*({'|'.join(SECONDS)})?\s*", str(duration))
    if not found or float(found[1]) == 0:
        raise InputError(f"'{duration}' is not a length of time; write it like 0.5, 200ms, 20min or inf")
    return float(found[1]), found[2] or ""


def in_unit(amount: Fraction, written: str, unit: str) -> Fraction:
    return amount * SECONDS[written or unit] / SECONDS[unit]


def window_ends(window: Window | None, unit: str) -> tuple[float, float]:
    """A window in a trace's unit of time."""
    if window is None:
        return 0.0, math.inf
    high = math.inf if window.high is None else float(in_unit(window.high, window.unit, unit))
    return float(in_unit(window.low, window.unit, unit)), high
