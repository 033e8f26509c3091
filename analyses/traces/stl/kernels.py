"""The two loops behind every temporal operator. Each takes time linear in the trace, whatever the window."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from analyses.binding.time import Floats
from analyses.binding.units import Indices

# Python gets through these sooner than numba starts. It is less than a block, so a long trace never runs as Python.
INTERPRETED_CELLS = 60_000


class _Kernel:
    """Runs a function as Python until it has had enough work to be worth compiling."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._cells = function, 0

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        from analyses.jit import jit

        return jit(self._function)

    def __call__(self, cells: Floats, *rest: Any) -> Any:
        self._cells += len(cells)
        if self._cells >= INTERPRETED_CELLS:
            return self._compiled(cells, *rest)
        return self._function(*(each.tolist() if isinstance(each, np.ndarray) else each for each in (cells, *rest)))


@_Kernel
def count_below(edges: Floats, instants: Floats, offset: float) -> Indices:
    """For each instant, how many edges lie below `instant + offset`. Both are sorted."""
    counts = np.empty(len(instants), np.intp)
    count = 0
    for index in range(len(instants)):
        limit = instants[index] + offset
        while count < len(edges) and edges[count] < limit:
            count += 1
        counts[index] = count
    return counts


@_Kernel
def until(left: Floats, right: Floats, first: Indices, stop: Indices) -> Floats:
    """For each window, the maximum over j in [first, stop) of min(right[j], left[first:j]). Windows only move on.

    A run of cells acts on what follows it as `v -> max(reached, min(held, v))`, and such maps compose. So a window is
    a front part, whose every suffix was folded in one backward pass, and a back part, which grows cell by cell.
    """
    results = np.empty(len(first))
    front_reached, front_held = np.empty(len(left)), np.empty(len(left))
    split = end = 0
    reached, held = -np.inf, np.inf
    for index in range(len(first)):
        if first[index] >= stop[index]:
            results[index] = -np.inf
            continue
        if first[index] >= split:
            split = end = stop[index]
            reached, held = -np.inf, np.inf
            for cell in range(split - 1, first[index] - 1, -1):
                reached = front_reached[cell] = max(right[cell], min(left[cell], reached))
                held = front_held[cell] = min(left[cell], held)
            reached, held = -np.inf, np.inf
        while end < stop[index]:
            reached = max(reached, min(held, right[end]))
            held = min(held, left[end])
            end += 1
        results[index] = max(front_reached[first[index]], min(front_held[first[index]], reached))
    return results
