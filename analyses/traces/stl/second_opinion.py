"""Compares our robustness with stock rtamt's, on a bounded stretch around the instant that decides a run."""

import math
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from analyses.binding.logs import Trace
from analyses.binding.time import Floats
from analyses.context import Context
from analyses.traces.stl.changes import Changes
from analyses.traces.stl.grounds import telling_moment
from analyses.traces.stl.judgement import Satisfaction
from analyses.traces.stl.reach import earliest_cell, has_endless_past
from analyses.traces.stl.timeline import DRIFT, discrete_timeline
from analyses.traces.stl.trace import window_ends
from analyses.traces.stl.tree import Node, build
from analyses.traces.stl.visitor import BARELY, HIGH, LOW, Evaluation
from analyses.traces.stl.watch import Moment
from specs.errors import EvidenceError
from specs.expressions.tree import Expression

# The most samples, and the most steps of rtamt's loops. Its `until` takes the square of its window at every sample.
BRIEF, THOROUGH = (10_000, 2_000_000), (100_000, 20_000_000)
NO_RTAMT = "There was none: rtamt is not installed, and needs a Python below 3.13."
UNSETTLED = " It does not confirm the verdict at that instant, which rests on other samples, an unknown value or a tie."


class SecondOpinion:
    """Stock rtamt's, on the worst run or, if `thorough`, on every run. A disagreement is an `EvidenceError`."""

    def __init__(self, context: Context, thorough: bool = False) -> None:
        self._context, self.thorough = context, thorough
        self._samples, self._sentence = 0, NO_RTAMT

    @classmethod
    def by_default(cls, context: Context) -> "SecondOpinion | None":
        return cls(context) if context.second_opinion else None

    def ask(self, formula: Expression, trace: Trace, found: Satisfaction, worst: bool) -> None:
        if find_spec("rtamt") is None:
            return
        samples, sentence = _compare(formula, trace, found, *(THOROUGH if self.thorough else BRIEF))
        self._samples += samples
        if worst:
            self._sentence = sentence

    def recorded(self) -> tuple[int, str]:
        """The samples confirmed, and what to say. A recheck says what was stored, whether or not it has rtamt."""
        if self._samples and self._context.stored is not None:
            self._context.confirmed.append("stock rtamt agrees here")
        samples, sentence = self._context.recall("second_opinion", lambda: [self._samples, self._sentence])
        return samples, sentence


def _deciding_moment(found: Satisfaction) -> Moment | None:
    """Where the formula is first violated or unknown, or else where it comes nearest to failing or is first met."""
    moments = filter(None, (watch.first_violation or watch.nearest_miss for watch in found.watches))
    return telling_moment(found) or min(moments, key=lambda moment: abs(_bounds(moment)[1]), default=None)


def _bounds(moment: Moment) -> tuple[float, float]:
    low, high = (float(moment.evaluation.visit(moment.node, side)[moment.cell]) for side in (LOW, HIGH))
    return low, high


def _windows(nodes: Sequence[Node], unit: str, period: float, length: int) -> dict[Node, tuple[int, int]]:
    """In samples, for a stretch of so many."""
    windows = {}
    for node in nodes:
        if (ends := window_ends(node.source.window, unit)) != (0, math.inf):
            low, high = (min(end / period, length) for end in ends)
            windows[node] = math.ceil(low - DRIFT), math.floor(high + DRIFT)
    return windows


def _steps(nodes: Sequence[Node], windows: dict[Node, tuple[int, int]]) -> float:
    """For one sample. The window of `always` or `eventually` is a builtin's loop, which is ten times as fast."""
    return len(nodes) + sum(last**2 / 2 if node.children[1:] else last / 10 for node, (_, last) in windows.items())


def _unmarked(values: Floats) -> Floats:
    return np.where(np.abs(values) <= BARELY, 0.0, values)


def _compare(formula: Expression, trace: Trace, found: Satisfaction, length: int, steps: int) -> tuple[int, str]:
    """The number of samples on which rtamt confirms every sub-formula, and a sentence that says which they are."""
    from analyses.traces.stl.stock import stock_robustness

    moment, nodes = _deciding_moment(found), build(formula)
    period = trace.usual_period if len(trace.time) > 1 else 1.0
    length = min(length, len(trace.time))
    while length > 2 and length * _steps(nodes, _windows(nodes, trace.unit, period, length)) > steps:
        length = length * 3 // 4
    windows = _windows(nodes, trace.unit, period, length)
    if any(first > last for first, last in windows.values()):
        return 0, "There was none: stock rtamt cannot judge a window that falls between two samples."
    deciding = trace.sample_at(moment.time) if moment else 0
    start = max(0, min(deciding - length // 2, len(trace.time) - length))
    lead = min(start, length)  # for the samples that `prev(y)` and `rate(y)` read
    stretch = Changes(formula).added_to(trace[start - lead : start + length])[lead:]
    even = replace(stretch, time=period * np.arange(float(length)))
    ours, theirs = Evaluation(even, discrete_timeline(even.time, math.inf), {}), stock_robustness(nodes, even, windows)

    def disagreement(node: Node, sample: int) -> EvidenceError:
        place = f"time {stretch.time[sample]:g}"
        return EvidenceError(f"stock rtamt disagrees about '{node.written}'", trace.name, place)

    for node in nodes:
        low, high, value = map(_unmarked, (ours.visit(node, LOW)[:-1], ours.visit(node, HIGH)[:-1], theirs[node]))
        if not (agrees := (low <= value) & (value <= high)).all():
            raise disagreement(node, int(agrees.argmin()))
    drift = np.abs(stretch.time - stretch.time[0] - even.time).max()
    as_recorded = drift <= DRIFT * period / 4 and not any(watch.evaluation.timeline.dense for watch in found.watches)
    # The verdict came from the whole trace, block by block. Its figure must be one that the stretch allows.
    unsettled = ""
    if moment:
        body = build(moment.node.written)
        sees_its_past = not any(has_endless_past(node, trace.unit) for node in body) and earliest_cell(
            body, ours.timeline, trace.unit, deciding - start
        )
        (floor, ceiling), (least, most) = _bounds(moment), _bounds(Moment(ours, body[-1], deciding - start))
        if as_recorded and (start == 0 or sees_its_past) and (ceiling < least or most < floor):
            raise disagreement(body[-1], deciding - start)
        if not (start == 0 or sees_its_past) or (least <= BARELY and most >= -BARELY):
            unsettled = UNSETTLED
    span = f"{stretch.time[0]:.13g} to {stretch.time[-1]:.13g} {trace.unit}"
    around = f", around the deciding instant {moment.time:.13g} {trace.unit}" if moment else ""
    where = f"{length} of the {len(trace.time)} samples of {trace.name or 'the trace'}: {span}{around}"
    timing = " Both took these samples as evenly spaced instants, so that confirms the operators but not the timing."
    return length, f"Stock rtamt agrees on every sub-formula at {where}.{unsettled}{'' if as_recorded else timing}"
