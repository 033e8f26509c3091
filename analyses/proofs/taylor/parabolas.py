"""Parabolas that enclose an activation, tabulated for windows of its argument."""

import pickle
from typing import Any

import numpy as np

from analyses.proofs.backward import Objectives, refresh
from analyses.proofs.enclosure import Enclosure
from analyses.proofs.lines import TINY
from analyses.proofs.rules import Rules
from encoders.network import Arithmetic, Floats, Network

# Times the sizes of a result's terms. A sum of 2^17 products loses 1/64 of that at most, in any order.
ROUNDOFF = 2.0**-30
LEVELS, STRIDES = 6, 32  # a window is up to so many strides of 2^level cells
CELLS = STRIDES << (LEVELS - 1)
MARGIN = 2.0**-10  # of a cell: far more than finding one can be off by
MOST_KEPT = 48  # tables, of 2.6 MB each
NODES = np.array([0.067, 0.5, 0.933])  # Chebyshev's, where the best parabola nearly meets the function


def parabolas(function: Network, arithmetic: Arithmetic, low: float, high: float) -> "Parabolas":
    """For a network of one input and one output, on at least [low, high]. Equal activations share a table."""
    first, last = np.arcsinh([low, high])
    room = 2.0**-16 * (1 + abs(first) + abs(last))
    unit = 2.0 ** np.frexp(last - first + room)[1] / 8
    ends = np.floor((first - room) / unit) * unit, np.ceil((last + room) / unit) * unit
    if (table := _KEPT.get(key := (pickle.dumps(function), arithmetic, *ends))) is None:
        if len(_KEPT) >= MOST_KEPT:
            _KEPT.clear()
        table = _KEPT[key] = Parabolas(Rules(function, arithmetic), *ends)
    return table


class Parabolas:
    """The cells are even in `asinh(z)` from `first` to `last`, and so finest near 0, where activations bend."""

    def __init__(self, rules: Rules, first: float, last: float) -> None:
        self._first, self._step = first, (last - first) / CELLS
        points = np.sinh(first + self._step * np.arange(CELLS + 1))
        below, above = _polylines(rules, points)
        self._table = np.full((5, STRIDES * 2 * CELLS), np.nan)
        for level, length in np.ndindex(LEVELS, STRIDES):
            if level == 0 or 2 * (length + 2) >= STRIDES:
                starts = np.arange(CELLS >> level)
                windows = np.minimum((starts[:, None] << level) + np.arange(1 + ((length + 1) << level)), CELLS)
                self._table[:, _entry(level, starts, length)] = _fit(points[windows], below[windows], above[windows])

    def around(self, centre: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """`a, b, c, e` such that `|f(centre + s) - (a + b s + c s^2)| <= e` wherever `low <= centre + s <= high`.

        `low` and `high` must lie in the table's range.
        """
        first, last = (
            ((np.arcsinh(end) - self._first) / self._step + side).clip(0, CELLS - 1).astype(np.int64)
            for end, side in ((low, -MARGIN), (high, MARGIN))
        )
        level = np.frexp(np.maximum(last - first - 1, 0) // (STRIDES - 1))[1].clip(max=LEVELS - 1)
        start, end = first >> level, np.maximum(first, last) >> level
        middle, a, b, c, e = self._table.take(_entry(level, start, end - start), axis=1)
        shift = centre - middle
        size = abs(shift) + np.maximum(high - middle, middle - low)
        e = e + ROUNDOFF * (abs(a) + (abs(b) + abs(c) * size) * size)
        return a + (b + c * shift) * shift, b + 2 * c * shift, c, e


_KEPT: dict[tuple[object, ...], Parabolas] = {}


def _entry(level: Any, start: Any, length: Any) -> Any:
    """Of the window from stride `start` to stride `start + length`, both included."""
    return length * 2 * CELLS + (CELLS >> level) + start


def _polylines(rules: Rules, points: Floats) -> tuple[Floats, Floats]:
    """Values at the points, whose straight joins lie below and above the function. Infinite near where it has none."""
    low, high = np.full((2, CELLS, rules.network.size), [[[-np.inf]], [[np.inf]]])
    low[:, 0] = high[:, 0] = 0.0
    low[:, 1], high[:, 1] = points[:-1], points[1:]
    enclosure, sides = Enclosure(rules, low, high), []
    refresh(enclosure, rules.roles(np.ones(1, bool)))
    for sign in (1.0, -1.0):
        objectives = Objectives(enclosure, np.arange(CELLS))
        objectives.add(rules.network.outputs, np.full((CELLS, 1), sign))
        least, (_, slopes) = objectives.least()
        rise = slopes.sum(axis=1) * np.diff(points)
        least = least - ROUNDOFF * abs(rise)
        left, right = least + np.maximum(-rise, 0), least + np.maximum(rise, 0)
        sides.append(sign * np.minimum(np.append(left, np.inf), np.append(np.inf, right)))
    return sides[0], sides[1]


def _fit(points: Floats, below: Floats, above: Floats) -> Floats:
    """For each row, `m, a, b, c, e` such that the function is within e of `a + b (z - m) + c (z - m)^2`."""
    rows, values = np.arange(len(points))[:, None], (below + above) / 2
    targets = points[:, :1] + NODES * (points[:, -1:] - points[:, :1])
    nearest = abs(points[:, None] - targets[..., None]).argmin(axis=2)
    (left, middle, right), (at_left, a, at_right) = points[rows, nearest].T, values[rows, nearest].T
    b = (at_right - at_left) / np.maximum(right - left, TINY)
    c = ((at_right - a) / (right - middle) - b) / (middle - left)
    c = np.where((left < middle) & (middle < right), c, 0.0)
    b, s = b + c * (2 * middle - left - right), points - middle[:, None]
    curve, reach = (b[:, None] + c[:, None] * s) * s, abs(s).max(axis=1)
    least, most = (below - curve).min(axis=1), (above - curve).max(axis=1)
    sag = abs(c) * np.diff(points).max(axis=1) ** 2 / 4  # of the parabola, between two points
    size = abs(least) + abs(most) + (abs(b) + abs(c) * reach) * reach
    return np.array([middle, (least + most) / 2, b, c, (most - least) / 2 + sag + ROUNDOFF * size + TINY])
