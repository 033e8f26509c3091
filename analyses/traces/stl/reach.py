"""How far a formula looks ahead and back from the instant at which it is judged."""

import math
from collections.abc import Sequence

import numpy as np

from analyses.binding.time import Floats
from analyses.traces.stl.timeline import Timeline
from analyses.traces.stl.trace import window_ends
from analyses.traces.stl.tree import STEPS, WINDOWS_AHEAD, WINDOWS_BACK, Node
from specs.errors import InputError
from specs.expressions.tree import Operation

MAX_OFFSETS = 200


def shifts(node: Node, unit: str) -> tuple[float, float]:
    return shifts_of(node.source, unit)


def shifts_of(formula: Operation, unit: str) -> tuple[float, float]:
    """The earliest and latest time, from the formula's own, at which it reads its last operand."""
    operator = formula.operator
    if operator in STEPS:
        return (0.0, math.inf) if STEPS[operator] > 0 else (-math.inf, 0.0)
    low, high = window_ends(formula.window, unit)
    if operator in (*WINDOWS_AHEAD, "unless"):
        return low, high
    return (-high, -low) if operator in WINDOWS_BACK else (0.0, 0.0)


def has_endless_past(node: Node, unit: str) -> bool:
    return node.source.operator in WINDOWS_BACK and shifts(node, unit)[0] == -math.inf


def fitting_cells(nodes: Sequence[Node], timeline: Timeline, unit: str) -> int:
    """How many leading cells have all their windows inside the trace, so that no later sample can change them."""
    fitting: dict[Node, int] = {}
    for node in nodes:
        count = min((fitting[child] for child in node.children), default=len(timeline) - 1)
        if node.source.operator in WINDOWS_AHEAD:
            _, stop = timeline.windows(*shifts(node, unit), past=False)
            count = min(count, int(np.searchsorted(stop, count, "right")))
        fitting[node] = max(0, count - (STEPS.get(node.source.operator) == 1))
    return fitting[nodes[-1]]


def earliest_cell(nodes: Sequence[Node], timeline: Timeline, unit: str, start: int) -> int:
    """The first cell that the formula reads from `start` on, given a summary for each endless past operator."""
    earliest = dict.fromkeys(nodes, start)
    for node in reversed(nodes):
        cell = earliest[node]
        if node.source.operator in WINDOWS_BACK:
            time = timeline.instants[cell] + shifts(node, unit)[has_endless_past(node, unit)]
            cell = timeline.between(time, time).start
        if node.source.operator in (*WINDOWS_BACK, "prev", "s_prev"):
            cell = max(0, cell - 1)
        for child in node.children:
            earliest[child] = min(earliest[child], cell)
    return min(earliest.values())


def dense_offsets(nodes: Sequence[Node], unit: str) -> Floats:
    """The times from a sample to the instants at which some sub-formula may change because of it."""
    offsets: dict[Node, set[float]] = {}
    for node in nodes:
        if node.source.operator in STEPS:
            raise InputError("next, prev, rise and fall count samples, so they need discrete time")
        inner = {0.0}.union(*(offsets[child] for child in node.children))
        offsets[node] = inner | {own - shift for own in inner for shift in shifts(node, unit) if math.isfinite(shift)}
        if len(offsets[node]) > MAX_OFFSETS:
            raise InputError(f"in dense time, the ends of nested windows may add up in at most {MAX_OFFSETS} ways")
    return np.array(sorted(offsets[nodes[-1]]))
