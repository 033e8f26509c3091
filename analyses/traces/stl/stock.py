"""Compares our visitor with rtamt's own, as a recorded cross-check."""

import math
from types import SimpleNamespace

import numpy as np
from rtamt.semantics.abstract_discrete_time_offline_interpreter import discrete_time_offline_interpreter_factory
from rtamt.semantics.stl.discrete_time.offline.ast_visitor import StlDiscreteTimeOfflineAstVisitor

from analyses.binding.logs import Trace
from analyses.traces.stl.timeline import DRIFT, discrete_timeline
from analyses.traces.stl.trace import window_ends
from analyses.traces.stl.tree import Node, build
from analyses.traces.stl.visitor import HIGH, LOW, Evaluation
from analyses.traces.stl.watch import runs
from specs.errors import EvidenceError
from specs.expressions.tree import Expression

MAX_SAMPLES = 100_000
MAX_STEPS = 20_000_000  # a few seconds: stock `until` takes the square of its window at every sample


class _Stock(discrete_time_offline_interpreter_factory(StlDiscreteTimeOfflineAstVisitor)):  # type: ignore[misc]
    def __init__(self, windows: dict[Node, tuple[int, int]], margins: dict[str, list[float]]) -> None:
        super().__init__()
        self.windows, self.ast = windows, SimpleNamespace(var_object_dict=margins, offline_results={})

    def time_unit_transformer(self, node: Node) -> tuple[int, int]:
        return self.windows[node]

    def visit(self, node: Node) -> list[float]:
        """A copy, since the stock visitor changes its operands."""
        known = self.ast.offline_results
        return list(known[node] if node in known else super().visit(node))


def _even_stretch(trace: Trace) -> Trace:
    """The longest stretch that is evenly sampled and complete: stock rtamt reads nothing else rightly."""
    periods = np.diff(trace.time)
    usable = np.isclose(periods, np.sort(periods)[len(periods) // 2 :][:1], rtol=DRIFT, atol=0)
    for values in trace.signals.values():
        usable &= np.isfinite(values[:-1]) & np.isfinite(values[1:])
    starts, stops = runs(usable)
    if not len(starts):
        return trace[:0]
    longest = np.argmax(stops - starts)
    return trace[starts[longest] : stops[longest] + 1][:MAX_SAMPLES]


def cross_check(formula: Expression, trace: Trace) -> int:
    """On how many samples stock rtamt confirms every sub-formula. A disagreement is an error."""
    stretch, nodes = _even_stretch(trace), build(formula)
    if not len(stretch.time):
        return 0
    period, windows, steps = stretch.time[1] - stretch.time[0], {}, 1
    for node in nodes:
        if node.source.window:
            low, high = (min(end / period, len(stretch.time)) for end in window_ends(node.source.window, trace.unit))
            first, last = windows[node] = math.ceil(low - DRIFT), math.floor(high + DRIFT)
            if first > last:
                return 0
            steps += last ** len(node.children)
    stretch = stretch[: max(2, MAX_STEPS // steps)]
    ours = Evaluation(stretch, discrete_timeline(stretch.time, math.inf), {})
    stock = _Stock(windows, {node.var: ours.visit(node, LOW)[:-1].tolist() for node in nodes if not node.children})
    for node in nodes:
        theirs = np.array(stock.visit(node))[: len(stretch.time)]
        if (differs := (theirs < ours.visit(node, LOW)[:-1]) | (theirs > ours.visit(node, HIGH)[:-1])).any():
            place = f"time {stretch.time[differs.argmax()]:g}"
            raise EvidenceError(f"stock rtamt disagrees about '{node.written}'", trace.name, place)
    return len(stretch.time)
