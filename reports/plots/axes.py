"""An axis: its range, its ticks, and the place of a value on the page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from analyses.evidence import Cell
from reports.text import cell_text, one_line

Floats = NDArray[np.float64]
_LARGEST = 1e300  # leaves room for the difference of two values


@dataclass
class Axis:
    """Maps values to coordinates (a category's index, a logarithm, or the value), and those to the page."""

    log: bool = False
    categories: dict[str, int] = field(default_factory=dict)
    low: float = 0.0
    high: float = 1.0
    start: float = 0.0
    end: float = 1.0

    def coordinates(self, values: Sequence[Cell]) -> Floats:
        """NaN for a gap, and for a value that the axis cannot show."""
        if self.categories:
            return np.array([self.categories.get(cell_text(value, None), np.nan) for value in values], dtype=float)
        numbers = np.array(values, dtype=float).clip(-_LARGEST, _LARGEST)
        return np.log10(np.where(numbers > 0, numbers, np.nan)) if self.log else numbers

    def cover(self, coordinates: Floats, margin: float) -> None:
        known = coordinates[np.isfinite(coordinates)]
        if self.categories:
            self.low, self.high = -0.5, len(self.categories) - 0.5
        elif known.size:
            low, high = float(known.min()), float(known.max())
            spread, size = high - low, max(abs(low), abs(high))
            room = margin * spread if spread > max(1e-13 * size, 1 / _LARGEST) else max(0.05 * size, 0.5)
            self.low, self.high = low - (0 if low == 0 < margin * spread else room), high + room

    def place(self, coordinates: Floats) -> Floats:
        return self.start + (coordinates - self.low) / (self.high - self.low) * (self.end - self.start)

    def ticks(self, most: int) -> tuple[Floats, list[str]]:
        """The coordinates and labels of round values, or of evenly chosen categories."""
        if self.categories:
            names = list(self.categories)
            chosen = range(0, len(names), math.ceil(len(names) / most))
            return np.array(chosen, dtype=float), [one_line(names[index]) for index in chosen]
        if not self.log:
            values, labels = _round_values(self.low, self.high, most)
            return np.array(values), labels
        powers = range(math.ceil(self.low), math.floor(self.high) + 1)
        if len(powers) >= 2:
            chosen = powers[:: math.ceil(len(powers) / most)]
            labels = [f"{10.0**power:g}" if -4 < power < 6 else f"1e{power}" for power in chosen]
            return np.array(chosen, dtype=float), labels
        values, labels = _round_values(10**self.low, 10 ** min(self.high, 301), most)
        return self.coordinates(values), labels


def make_axis(values: Sequence[Sequence[Cell]], *, log: bool, named: bool = False) -> Axis:
    """An axis of categories if it is `named` or a value is text, otherwise of numbers."""
    if named or any(str in set(map(type, column)) for column in values):
        names = dict.fromkeys(cell_text(value, None) for column in values for value in column if value is not None)
        return Axis(categories={name: index for index, name in enumerate(names)})
    return Axis(log=log)


@lru_cache(1024)  # many axes, such as those of shares, have the same range
def _round_values(low: float, high: float, most: int) -> tuple[list[float], list[str]]:
    rough = max((high - low) / most, 1e-307)
    power = math.floor(math.log10(rough))
    step = next(factor * 10.0**power for factor in (1, 2, 5, 10) if factor * 10.0**power >= rough * (1 - 1e-9))
    values = [index * step for index in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]
    size = max(abs(low), abs(high), step)
    last = math.floor(math.log10(step) + 1e-9)  # the decimal place in which neighbouring ticks differ
    if 1e-3 <= size < 1e7:
        return values, [f"{value:.{max(-last, 0)}f}" for value in values]
    return values, [f"{value:.{math.floor(math.log10(size)) - last + 1}g}" for value in values]
