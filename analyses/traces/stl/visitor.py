"""Evaluates a formula's nodes on all cells of a timeline at once.

A visit gives one bound of a node's robustness at every cell: the lowest (side -1) or the highest (side 1) that any
values for what was not seen would give. The sign is the verdict, because a margin of 0 is moved just to the side
that its comparison takes. So a formula is true where its low bound is positive, false where its high bound is
negative, and otherwise unknown.
"""

import math
from collections.abc import Callable

import numpy as np

from analyses.binding.logs import Trace
from analyses.binding.time import Floats
from analyses.traces.stl.kernels import until
from analyses.traces.stl.timeline import Timeline
from analyses.traces.stl.trace import window_ends
from analyses.traces.stl.tree import STEPS, WINDOWS_BACK, Node
from specs.expressions.numeric import FUNCTIONS, evaluate
from specs.expressions.tree import Name, Operation

LOW, HIGH = -1, 1
BARELY = 1e-300

# The first cells of the two operands of each endless past operator, by node and side.
History = dict[tuple[Node, int], tuple[Floats, Floats]]


def robustness(bound: float) -> float:
    """A bound without its mark for the verdict."""
    return 0.0 if abs(bound) <= BARELY else float(bound)


def margins(atom: Operation, trace: Trace, out: Floats) -> None:
    """By how much a comparison is met at each sample; NaN where that is unknown."""
    if not atom.operands:
        out[:] = math.inf if atom.operator == "true" else -math.inf
        return
    left, right = (evaluate(operand, trace.signals) for operand in atom.operands)
    with np.errstate(all="ignore"):
        np.subtract(*((right, left) if atom.operator[0] == "<" else (left, right)), out=out)
    if atom.operator in ("==", "!="):
        np.copysign(out, -1 if atom.operator == "==" else 1, out=out)
    if (ties := (out < BARELY) & (out > -BARELY)).any():
        np.copyto(out, np.where(FUNCTIONS[atom.operator](left, right), BARELY, -BARELY), where=ties)
    if compares_states(atom, trace):
        with np.errstate(invalid="ignore"):
            out *= math.inf


def compares_states(atom: Operation, trace: Trace) -> bool:
    """No state is nearer to one than to another, so such a comparison has no margin."""
    return any(isinstance(side, Name) and side.name in trace.states for side in atom.operands)


class Evaluation:
    """A formula on one stretch of a trace. `visit(node, side)` gives a bound at every cell."""

    def __init__(
        self, trace: Trace, timeline: Timeline, history: History, *, hopeful: bool = False, ended: bool = False
    ) -> None:
        """`history` is what an earlier part of the trace, since dropped, has settled.

        `hopeful`: the time after the trace is taken to turn out well, so that only missing data is unknown.
        `ended`: there is taken to be no time after the trace, so that what is still awaited is false.
        """
        self.trace, self.timeline, self.history = trace, timeline, history
        self.hopeful, self.ended = hopeful, ended
        self.operands: History = {}
        self.results: dict[tuple[Node, int], Floats] = {}
        # Whether nothing was unknown so far but the time after the trace.
        self.complete = len(timeline.unseen) == 1 and not history

    def visit(self, node: Node, side: int) -> Floats:
        if (node, side) not in self.results:
            rule = _RULES[node.source.operator] if node.children else Evaluation._comparison
            bound = self.results[node, side] = rule(self, node, side)
            bound[-1 if self.timeline.dense else self.timeline.unseen] = side * math.inf
            if self.hopeful:
                bound[-1] = -side * math.inf
        return self.results[node, side]

    def _comparison(self, node: Node, side: int) -> Floats:
        bound = np.zeros(len(self.trace.time) + 1)
        margins(node.source, self.trace, bound[:-1])
        if math.isnan(bound.min()):
            bound[np.isnan(bound)], self.complete = side * math.inf, False
        if self.timeline.samples is not None:
            bound = np.append(bound[self.timeline.samples], 0.0)
        bound[self.timeline.unseen] = side * math.inf
        return bound

    def _not(self, node: Node, side: int) -> Floats:
        return -self.visit(node.children[0], -side)

    def _and(self, node: Node, side: int) -> Floats:
        return np.minimum(*(self.visit(child, side) for child in node.children))

    def _or(self, node: Node, side: int) -> Floats:
        return np.maximum(*(self.visit(child, side) for child in node.children))

    def _implies(self, node: Node, side: int) -> Floats:
        bound = self._not(node, side)
        return np.maximum(bound, self.visit(node.children[1], side), out=bound)

    def _step(self, node: Node, side: int) -> Floats:
        operator = node.source.operator
        bound = np.roll(self.visit(node.children[0], side), -STEPS[operator])
        if STEPS[operator] < 0:
            bound[0] = math.inf if operator == "prev" else -math.inf
        elif self.ended:
            bound[-2] = math.inf if operator == "next" else -math.inf
        return bound

    def _throughout(self, node: Node, side: int) -> Floats:
        bound = self._reach(node, -side, None, -self.visit(node.children[0], side))
        return np.negative(bound, out=bound)

    def _sometime(self, node: Node, side: int) -> Floats:
        return self._reach(node, side, None, self.visit(node.children[0], side))

    def _until(self, node: Node, side: int) -> Floats:
        return self._reach(node, side, self.visit(node.children[0], side), self.visit(node.children[1], side))

    def _reach(self, node: Node, side: int, held: Floats | None, goal: Floats) -> Floats:
        """`held until goal`, or `since`. Without `held`, it is `eventually goal` or `once goal`."""
        low, high = window_ends(node.source.window, self.trace.unit)
        past = node.source.operator in WINDOWS_BACK
        left, right = np.full(len(goal), math.inf) if held is None else held, goal
        if self.timeline.dense and held is not None:  # an instant in an open cell has a part of that cell before it
            right = goal.copy()
            np.minimum(goal[1::2], held[1::2], out=right[1::2])
        if self.ended and not past:
            right = np.append(right[:-1], -math.inf)
        if past:
            left, right = (operand[::-1].copy() for operand in self._recalled(node, side, left, right))
        first, stop = self.timeline.windows(low, high, past)
        bound = until(left, right, first, stop)
        if low:
            # A window that falls between two samples has seen nothing. One before the trace is truly empty.
            if (unseen := (first >= stop) & (first < len(goal))).any():
                bound[unseen], self.complete = side * math.inf, False
            if held is not None:
                lead_in = -until(np.full(len(goal), math.inf), -left, np.arange(len(goal)), first)
                np.minimum(bound, lead_in, out=bound)
        bound = bound[::-1] if past else bound
        return np.maximum(bound, goal) if self.timeline.dense and not low else bound

    def _recalled(self, node: Node, side: int, left: Floats, right: Floats) -> tuple[Floats, Floats]:
        if (node, side) in self.history:
            early_left, early_right = self.history[node, side]
            left, right = (
                np.append(early_left, left[len(early_left) :]),
                np.append(early_right, right[len(early_left) :]),
            )
        self.operands[node, side] = left, right
        return left, right

    def summary(self, node: Node, cells: slice) -> History:
        """What an endless past operator must remember, if the trace is cut before `cells` and they are settled."""
        history: History = {}
        for side in (LOW, HIGH):
            self.visit(node, side)
        for side in (LOW, HIGH):
            left, right = self.operands[node, side]
            earlier = (operand[cells.start :: -1].copy() for operand in (left, right))
            folded = until(*earlier, np.array([0]), np.array([cells.start + 1]))
            history[node, side] = left[cells].copy(), np.append(folded, right[cells][1:])
        return history


_RULES: dict[str, Callable[[Evaluation, Node, int], Floats]] = {
    "not": Evaluation._not,
    "and": Evaluation._and,
    "or": Evaluation._or,
    "implies": Evaluation._implies,
    **dict.fromkeys(STEPS, Evaluation._step),
    **dict.fromkeys(("always", "historically"), Evaluation._throughout),
    **dict.fromkeys(("eventually", "once"), Evaluation._sometime),
    **dict.fromkeys(("until", "since"), Evaluation._until),
}
