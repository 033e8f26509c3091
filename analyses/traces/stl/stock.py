"""Has stock rtamt evaluate a formula's nodes. It is the only module that imports rtamt, which not every Python has.

rtamt gets a tree, since its own text reader misreads arithmetic and skips characters.
"""

import math
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from rtamt.semantics.enumerations.comp_oper import StlComparisonOperator as Comparison
from rtamt.semantics.interval.interval import Interval
from rtamt.semantics.stl.discrete_time.offline.ast_visitor import StlDiscreteTimeOfflineAstVisitor
from rtamt.syntax.node.ltl.always import Always
from rtamt.syntax.node.ltl.conjunction import Conjunction
from rtamt.syntax.node.ltl.disjunction import Disjunction
from rtamt.syntax.node.ltl.eventually import Eventually
from rtamt.syntax.node.ltl.historically import Historically
from rtamt.syntax.node.ltl.implies import Implies
from rtamt.syntax.node.ltl.neg import Neg
from rtamt.syntax.node.ltl.next import Next
from rtamt.syntax.node.ltl.once import Once
from rtamt.syntax.node.ltl.predicate import Predicate
from rtamt.syntax.node.ltl.previous import Previous
from rtamt.syntax.node.ltl.since import Since
from rtamt.syntax.node.ltl.strong_next import StrongNext
from rtamt.syntax.node.ltl.strong_previous import StrongPrevious
from rtamt.syntax.node.ltl.until import Until
from rtamt.syntax.node.ltl.variable import Variable
from rtamt.syntax.node.stl.timed_always import TimedAlways
from rtamt.syntax.node.stl.timed_eventually import TimedEventually
from rtamt.syntax.node.stl.timed_historically import TimedHistorically
from rtamt.syntax.node.stl.timed_once import TimedOnce
from rtamt.syntax.node.stl.timed_since import TimedSince
from rtamt.syntax.node.stl.timed_until import TimedUntil

from analyses.binding.logs import Trace
from analyses.binding.time import Floats
from analyses.traces.stl.tree import STEPS, WINDOWS_AHEAD, WINDOWS_BACK, Node
from analyses.traces.stl.visitor import compares_states, margins
from specs.expressions.numeric import evaluate
from specs.expressions.tree import Operation

_WINDOWED = WINDOWS_AHEAD + WINDOWS_BACK
_UNTIMED = {
    "not": Neg,
    "and": Conjunction,
    "or": Disjunction,
    "implies": Implies,
    **dict(zip(STEPS, (Next, StrongNext, Previous, StrongPrevious), strict=True)),
    **dict(zip(_WINDOWED, (Always, Eventually, Until, Historically, Once, Since), strict=True)),
}
_TIMED = dict(
    zip(_WINDOWED, (TimedAlways, TimedEventually, TimedUntil, TimedHistorically, TimedOnce, TimedSince), strict=True)
)
_COMPARISONS = {
    "<": Comparison.LESS,
    "<=": Comparison.LEQ,
    ">": Comparison.GREATER,
    ">=": Comparison.GEQ,
    "==": Comparison.EQ,
    "!=": Comparison.NEQ,
}


class _OneOperator(StlDiscreteTimeOfflineAstVisitor):
    """The stock visitor on one operator, whose operands are the variables `0` and `1`."""

    def __init__(self, operands: Sequence[Floats], window: tuple[int, int] | None) -> None:
        variables = {str(position): values.tolist() for position, values in enumerate(operands)}
        self.window, self.ast = window, SimpleNamespace(var_object_dict=variables, offline_results={})

    def time_unit_transformer(self, node: Any) -> tuple[int, int] | None:
        return self.window


def _apply(kind: Any, operands: Sequence[Floats], *extra: Any, window: tuple[int, int] | None = None) -> Floats:
    node = kind(*(Variable(str(position)) for position in range(len(operands))), *extra)
    return np.array(_OneOperator(operands, window).visit(node))[: len(operands[0])]


def _margins(atom: Operation, trace: Trace) -> Floats:
    """rtamt knows no missing value. It gets 0 for such a margin, which our bounds must allow like any other."""
    ours = np.empty(len(trace.time))
    margins(atom, trace, ours)
    if not atom.operands:
        return ours
    sides = [np.broadcast_to(evaluate(side, trace.signals), len(ours)) for side in atom.operands]
    theirs = _apply(Predicate, sides, _COMPARISONS[atom.operator])
    if compares_states(atom, trace):  # which have no margin
        return np.where((theirs == 0) == (atom.operator == "=="), math.inf, -math.inf)
    return np.where(np.isnan(theirs), np.where(np.isinf(ours), ours, 0.0), theirs)


def stock_robustness(
    nodes: Sequence[Node], trace: Trace, windows: Mapping[Node, tuple[int, int]]
) -> dict[Node, Floats]:
    """Each node's robustness at each sample. `windows` count samples, and one that is not listed is endless."""
    found: dict[Node, Floats] = {}
    for node in nodes:
        operator, operands = node.source.operator, [found[child] for child in node.children]
        if not operands:
            found[node] = _margins(node.source, trace)
        elif node in windows:
            found[node] = _apply(_TIMED[operator], operands, Interval(0, math.inf), window=windows[node])
        else:
            found[node] = _apply(_UNTIMED[operator], operands)
    return found
