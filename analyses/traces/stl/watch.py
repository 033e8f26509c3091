"""Follows `always[start, end] body` along a trace that comes in blocks, and keeps only the samples it still needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, reduce

import numpy as np
from numpy.typing import NDArray

from analyses.binding.logs import Trace
from analyses.binding.time import Floats
from analyses.binding.units import Indices
from analyses.traces.stl import reach
from analyses.traces.stl.changes import too_early
from analyses.traces.stl.promises import Literal, Promise, has_operator, promises
from analyses.traces.stl.timeline import dense_timeline, discrete_timeline
from analyses.traces.stl.trace import window_ends
from analyses.traces.stl.tree import Node, build
from analyses.traces.stl.visitor import HIGH, LOW, Evaluation, History
from specs.expressions.tree import Expression, Operation, changes, names

MAX_EPISODES_LISTED = 100

_nodes, _promises = lru_cache(maxsize=256)(build), lru_cache(maxsize=256)(promises)


@dataclass(frozen=True)
class Moment:
    """A node at one cell of an evaluation."""

    evaluation: Evaluation
    node: Node
    cell: int
    valid_from: int = 0  # earlier cells are only there for the sake of windows into the past

    @property
    def time(self) -> float:
        return float(self.evaluation.timeline.instants[self.cell])


def runs(marked: NDArray[np.bool_]) -> tuple[Indices, Indices]:
    """Where each run of marked cells starts and stops."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return edges[::2], edges[1::2]


class Watch:
    """A cell is settled once all its windows fit in the trace. The others, the tail, are judged anew at each block."""

    def __init__(
        self, body: Expression, window: tuple[float, float], unit: str, dense: bool, asserted: bool, lenient: bool
    ) -> None:
        """`asserted`: the whole formula needs the body to be true. `lenient`: an undecided tail does not count."""
        self.nodes, self.window, self.unit, self.lenient = _nodes(body), window, unit, lenient
        self.root = self.nodes[-1]
        self._offsets = reach.dense_offsets(self.nodes, unit) if dense else None
        self._endless_past = [node for node in self.nodes if reach.has_endless_past(node, unit)]
        self._changes, self._has_begun = changes(body), False
        self._unfired = self._promises = _promises(body, asserted, unit)
        self._node_of: dict[Expression, Node] = {node.written: node for node in self.nodes}
        for trigger in {literal.formula for promise in self._promises for literal in promise.trigger}:
            if trigger not in self._node_of:  # the condition of an `if`
                self._node_of[trigger] = _nodes(trigger)[-1]
        self.fired = {promise.key: False for promise in self._promises}
        self.unanswered: tuple[float, Promise] | None = None  # the first trigger that the trace ends too soon to answer

        self.kept: Trace | None = None
        self._history: History = {}
        self._origin, self._settled_until = math.nan, -math.inf
        self._low = self._high = math.inf  # over the settled cells
        self._any_settled = self._finished = False
        self.evaluation: Evaluation
        self.fresh = self.tail = slice(0, 0)  # the cells that the last block judged, and the unsettled ones among them
        self.continuing = self._in_episode = False  # whether the cell before `fresh`, or before `tail`, is violated
        self.first_violation: Moment | None = None
        self.nearest_miss: Moment | None = None
        self.first_unknown: Moment | None = None
        self.episodes: list[tuple[float, float]] = []
        self.episode_count = 0
        self.undecided_tail = 0.0

    def feed(self, block: Trace, longest_period: float, settle: bool = True) -> None:
        """With `settle` off, nothing becomes final: what counts as a gap may still change."""
        self.continuing = self._in_episode
        if self._finished:
            self.fresh = self.tail
            return
        if self.kept is None:
            self._origin = float(block.time[0])
        trace = self.kept = block if self.kept is None else self.kept.followed_by(block)
        if self._offsets is None:
            timeline = discrete_timeline(trace.time, longest_period)
        else:
            timeline = dense_timeline(trace.time, longest_period, self._offsets)
        self.evaluation = Evaluation(trace, timeline, self._history)

        scope = timeline.between(self._origin + self.window[0], self._origin + self.window[1])
        done = int(np.searchsorted(timeline.instants, self._settled_until, "right"))
        fitting = max(done, reach.fitting_cells(self.nodes, timeline, self.unit)) if settle else done
        start, stop = max(done, scope.start), min(scope.stop, len(timeline) - 1)
        self.fresh = slice(start, max(start, stop))
        self.tail = slice(min(max(start, fitting), self.fresh.stop), self.fresh.stop)
        if self._changes:
            self._excuse_start()
        if settle:
            self._note_triggers(done)
            self._settle(slice(start, self.tail.start))
            self._finished = scope.stop <= fitting
        if fitting > done:
            self._settled_until = timeline.instants[fitting - 1] + timeline.slack * timeline.dense
            self._forget(fitting)

    def _excuse_start(self) -> None:
        """At a signal's first sample, `prev(y)` and `rate(y)` are unknown. That alone leaves no instant undecided."""
        seen = self.evaluation
        samples = seen.timeline.samples if seen.timeline.samples is not None else slice(None)
        early = {each: np.append(seen.trace.signals[too_early(each)][samples] > 0, False) for each in self._changes}
        some = np.logical_or.reduce(list(early.values()))
        self._has_begun |= not some[self.fresh].all()
        some[seen.timeline.unseen] = False
        if not len(cells := np.flatnonzero(some)):
            return

        @cache
        def excused(node: Node, side: int) -> Floats:
            operator, bound = node.source.operator, seen.visit(node, side)[cells]
            if not node.children and (own := changes(node.source)):
                present = ~np.isnan([seen.trace.signals[name][samples][cells] for name in names(node.source)]).any(
                    axis=0
                )
                return np.where(present & np.any([early[each][cells] for each in own], axis=0), -side * math.inf, bound)
            if operator not in ("not", "and", "or", "implies"):
                return bound
            signs = (-1 if operator in ("not", "implies") else 1, 1)
            parts = [sign * excused(child, sign * side) for sign, child in zip(signs, node.children, strict=False)]
            return reduce(np.minimum if operator == "and" else np.maximum, parts)

        seen.visit(self.root, LOW)[cells] = np.minimum(excused(self.root, LOW), seen.visit(self.root, HIGH)[cells])

    def bound(self, side: int, cells: slice) -> Floats:
        return self.evaluation.visit(self.root, side)[cells] if cells.stop > cells.start else np.empty(0)

    def open_bounds(self) -> tuple[float, float]:
        """The bounds on the robustness, whatever samples may follow."""
        high = min(self._high, self.bound(HIGH, self.tail).min(initial=math.inf))
        timeline = self.evaluation.timeline
        passed = self._finished or timeline.starts[-1] > self._origin + self.window[1] + timeline.slack
        if (
            not passed
            or (self._changes and not self._has_begun)
            or not (self._any_settled or self.tail.stop > self.tail.start)
        ):
            return -math.inf, high
        return min(self._low, self.bound(LOW, self.tail).min(initial=math.inf)), high

    def close(self) -> tuple[float, float]:
        """The bounds on the robustness, now that the trace has ended."""
        low, high = self.open_bounds()
        undecided = (self.bound(LOW, self.tail) < 0) & (self.bound(HIGH, self.tail) > 0)
        if undecided.any():
            instants = self.evaluation.timeline.instants
            self.undecided_tail = float(instants[-2] - instants[self.tail][undecided.argmax()])
        self._note_violations(self.tail)
        if self._changes and not self._has_begun:
            return -math.inf, high
        if self.lenient and self._any_settled:
            if high < 0:
                return min(self._low, high), high
            unsettled = undecided.any() and (self._tail_lacks_data() or self._leaves_trigger_unanswered())
            return -math.inf if unsettled else self._low, self._high
        if self.lenient and self.tail.stop > self.tail.start:
            low = self.bound(LOW, self.tail).min()
        if undecided.any() and self.first_unknown is None:
            self.first_unknown = Moment(self.evaluation, self.root, self.tail.start + int(undecided.argmax()))
        return low, high

    def _tail_lacks_data(self) -> bool:
        """Whether a missing value or a gap leaves a cell of the tail unknown, however the trace might go on."""
        seen = self.evaluation
        if seen.complete:
            return False
        lacking = Evaluation(seen.trace, seen.timeline, seen.history, hopeful=True).visit(self.root, LOW)[self.tail] < 0
        if lacking.any() and self.first_unknown is None:
            self.first_unknown = Moment(seen, self.root, self.tail.start + int(lacking.argmax()))
        return bool(lacking.any())

    def _leaves_trigger_unanswered(self) -> bool:
        """Whether a response is still awaited. One that has only to last, such as `always[0,5] b`, is not."""
        seen = self.evaluation
        ended = Evaluation(seen.trace, seen.timeline, seen.history, ended=True)
        first = seen.timeline.instants[self.tail.start]
        for promise in self._promises:
            cells = seen.timeline.between(first + promise.reach[0], math.inf)
            awaited = self._all_true(seen, promise.trigger, cells)
            if awaited.any():
                awaited &= self._all_true(ended, [literal.negated() for literal in promise.response], cells)
            if awaited.any():
                time = float(seen.timeline.instants[cells][awaited.argmax()])
                self.unanswered = min(self.unanswered or (time, promise), (time, promise), key=lambda each: each[0])
        return self.unanswered is not None

    def _all_true(self, evaluation: Evaluation, literals: Sequence[Literal], cells: slice) -> NDArray[np.bool_]:
        """The cells at which each of the literals is certainly true."""
        truths = (
            evaluation.visit(self._node_of[formula], LOW)[cells] > 0
            if positive
            else evaluation.visit(self._node_of[formula], HIGH)[cells] < 0
            for formula, positive in literals
        )
        return reduce(np.logical_and, truths)

    def _settle(self, cells: slice) -> None:
        if cells.stop == cells.start:
            return
        worst = cells.start + int(self.bound(HIGH, cells).argmin())
        high = self.evaluation.visit(self.root, HIGH)[worst]
        if 0 < high < self._high:
            self.nearest_miss = Moment(self.evaluation, self.root, worst, self.fresh.start)
        low = high if self.evaluation.complete else self.bound(LOW, cells).min()
        self._low, self._high, self._any_settled = min(self._low, low), min(self._high, high), True
        if high < 0:
            self._note_violations(cells)
        else:
            self._in_episode = False
        if low < 0 < high and self.first_unknown is None:
            cell = cells.start + int(np.argmax(self.bound(LOW, cells) < 0))
            self.first_unknown = Moment(self.evaluation, self.root, cell)

    def _note_violations(self, cells: slice) -> None:
        violated = self.bound(HIGH, cells) < 0
        starts, stops = runs(violated)
        if len(starts) and self.first_violation is None:
            self.first_violation = Moment(self.evaluation, self.root, cells.start + int(starts[0]), self.fresh.start)
        instants = self.evaluation.timeline.instants[cells]
        if len(starts) and starts[0] == 0 and self._in_episode:
            if self.episode_count == len(self.episodes):
                self.episodes[-1] = (self.episodes[-1][0], float(instants[stops[0] - 1]))
            starts, stops = starts[1:], stops[1:]
        room = MAX_EPISODES_LISTED - len(self.episodes)
        self.episodes += zip(instants[starts[:room]].tolist(), instants[stops[:room] - 1].tolist(), strict=True)
        self.episode_count += len(starts)
        self._in_episode = bool(violated[-1:].any())

    def _note_triggers(self, done: int) -> None:
        """A trigger counts where the formula reads it and the implication is decided."""
        seen, unfired = self.evaluation, []
        for promise in self._unfired:
            start, end = (self._origin + own + shift for own, shift in zip(self.window, promise.reach, strict=True))
            scope = seen.timeline.between(start, end)
            cells = slice(max(done, scope.start), scope.stop)
            tested = self._all_true(seen, promise.trigger, cells)
            if any(has_operator(literal.formula, ("rise", "fall")) for literal in promise.trigger):
                tested &= seen.timeline.instants[cells] > self._origin  # no edge can be seen at the first sample
            if past := min(self._past_needed(literal.formula) for literal in promise.response):
                tested &= seen.timeline.instants[cells] - self._origin >= past
            if tested.any():
                met = (self._all_true(seen, [literal], cells) for literal in promise.response)
                missed = self._all_true(seen, [literal.negated() for literal in promise.response], cells)
                tested &= reduce(np.logical_or, met, missed)
            if tested.any():
                self.fired[promise.key] = True
            else:
                unfired.append(promise)
        self._unfired = unfired

    def _past_needed(self, response: Expression) -> float:
        """For how long after the trace's start a response reads no sample, and so cannot fail."""
        match response:
            case Operation("prev" | "s_prev"):
                return math.ulp(0)
            case Operation("historically" | "once", _, window):
                return max(0.0, window_ends(window, self.unit)[0] - self.evaluation.timeline.slack)
            case Operation("not" | "and" | "or", operands):
                return min(map(self._past_needed, operands))
        return 0.0

    def _forget(self, settled: int) -> None:
        timeline = self.evaluation.timeline
        if timeline.dense and self._endless_past:
            return  # dense cells are cut anew for each block, so they cannot carry a summary
        sample = timeline.sample(reach.earliest_cell(self.nodes, timeline, self.unit, settled - 1))
        self.kept = self.evaluation.trace[sample:]
        cells = slice(int(np.searchsorted(timeline.instants, self.kept.time[0])), settled)
        self._history = {}
        for node in self._endless_past:
            self._history |= self.evaluation.summary(node, cells)
