"""Looks for a flowpipe's certificate: halves the initial box, and shortens the steps, until every part is proved.

The enclosures are the checker's own. What is searched for is only where to halve, and how long a step may be.
"""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analyses.engine.decision import Confirm, Decision, Options
from analyses.formal.loops.sampling import RUNS, Simulator
from analyses.formal.loops.tube import Tube
from analyses.parallel import Map, spans
from analyses.proofs.flows.certificate import LEAF, MAGIC, MOST_NODES, MOST_SUBSTEPS, halves
from analyses.proofs.flows.flow import Condition, Flow, initial_box
from analyses.proofs.flows.flowpipe import PARTS_AT_ONCE, Flowpipe, Slice
from analyses.proofs.flows.zonotope import Zonotope, total
from encoders.network import Arithmetic, Floats

METHOD = "flowpipe"
WIDEST = 5  # times the range of the simulated runs
MOST_PROBED = 3  # parts, and at most one in `PROBED_ONE_IN`
PROBED_ONE_IN = 8
MARGIN_WEIGHT = 0.4  # a margin says less than the errors do once an enclosure has burst
BLIND_SUBSTEPS = {False: 16, True: 256}  # the most to try without a gain, by whether an enclosure was lost
NARROWED = 0.3  # the share of the box left open, below which its parts say where to look for a failing path
CAUTION = 1e-3
MOST_DEPTH = 60
PASSES_A_SUBSTEP = 3  # through the equations, with the tries for a tube
LEAST_PRICE = 0.2
WORTHWHILE = 0.02  # the least gain that counts as one
_LOST = "after step {}, a solution may not exist or may leave the domain of a function"


class Outcome(NamedTuple):
    """Of following some parts. Past the step at which a part fails, its entries are NaN."""

    proved: NDArray[np.bool_]
    margins: Floats  # [parts, steps + 1]
    errors: Floats  # likewise: the mean logarithm of what the enclosure adds to the linear image of the box
    given_up: NDArray[np.bool_]
    tube: Tube  # of the proved parts

    def of(self, chosen: NDArray[np.intp]) -> "Outcome":
        return Outcome(self.proved[chosen], self.margins[chosen], self.errors[chosen], self.given_up[chosen], self.tube)

    def is_lost(self, part: int) -> bool:
        """Whether it has no enclosure, rather than one that reaches a limit."""
        return not self.proved[part] and not self.given_up[part] and not self.margins[part, self.ends[part]] <= 0

    @property
    def ends(self) -> NDArray[np.intp]:
        """The last step at which each part has an enclosure."""
        return np.maximum(np.isfinite(self.errors).sum(axis=1) - 1, 0)


class _CautiousFlowpipe(Flowpipe):
    """It demands a little more than the checker, whose errors may come out a little larger on another processor."""

    def margins(self, condition: Condition, during: Slice) -> Floats:
        generators = during.states.generators.copy()
        generators[..., len(self.flow.initial) :] *= 1 + CAUTION
        return super().margins(condition, during._replace(states=Zonotope(during.states.centre, generators)))


def follow(
    flow: Flow, arithmetic: Arithmetic, deadline: float, widest: Floats, substeps: int, boxes: Floats
) -> Outcome:
    """A part is given up once a state's radius passes `widest`."""
    count, (margins, errors) = len(flow.initial), np.full((2, len(boxes), flow.steps + 1), np.nan)
    tube, given_up = Tube.empty(flow, len(boxes)), np.zeros(len(boxes), bool)

    def watch(step: int, parts: NDArray[np.intp], slices: list[Slice], margin: Floats) -> NDArray[np.bool_]:
        states = slices[-1].states.rows(slice(count))
        added = total(states.generators[..., count:]) + 1e-3 * states.radius + 1e-9 * states.radius.max(axis=1)[:, None]
        margins[parts, step], errors[parts, step] = margin, np.log(added).mean(axis=1)
        tube.add(step, parts, slices)
        given_up[parts] = (states.radius > widest).any(axis=1)
        return given_up[parts]

    proved = _CautiousFlowpipe(flow, arithmetic, deadline).proves(boxes, substeps, watch)
    return Outcome(proved, margins, errors, given_up, tube.hull(proved))


@dataclass
class Splitter:
    """A breadth-first search, which a later call takes up where an earlier one stopped."""

    flow: Flow
    simulator: Simulator
    spread: Map = map
    tube: Tube | None = None  # of the proved parts
    note: str = ""  # why it gave up
    lost_solution: bool = False  # it gave up because a solution may end
    _nodes: dict[int, int] = field(default_factory=dict)  # the certificate's; the halves of node n are 2n and 2n + 1
    _open: dict[int, Floats] = field(default_factory=dict)
    _substeps: int = 1
    _rounds: int = 0
    _next_shortening: int = 0  # the round in which shorter steps are tried again

    def __call__(self, confirm: Confirm, options: Options) -> Decision:
        widest = WIDEST * np.maximum(self.simulator.spans, self.simulator.spans.max() / WIDEST**2)
        self._run = partial(follow, self.flow, options.arithmetic, time.time() + options.timeout, widest)
        self._followed, self._budget = 0, math.inf if options.budget is None else options.budget
        if not self._nodes:
            self._open = {1: initial_box(self.flow)}
        decision = Decision("timeout")
        with suppress(TimeoutError):
            decision = self._search(confirm, options)
        return replace(decision, method=METHOD, subproblems=self._followed, proved_share=1 - self._open_share)

    @property
    def _open_share(self) -> float:
        return sum(2.0 ** (1 - node.bit_length()) for node in self._open)

    @property
    def is_done(self) -> bool:
        return bool(self._nodes) and not self._open

    def _search(self, confirm: Confirm, options: Options) -> Decision:
        if self.flow.rates and not self._nodes and (step := self._step_before_an_end()) is not None:
            self.lost_solution, self.note = True, _LOST.format(step)
            return Decision("undecided", note=self.note)
        while self._open:
            numbers, boxes = list(self._open), np.array(list(self._open.values()))
            outcome = self._follow(boxes, self._substeps)
            self.tube = outcome.tube.joined(self.tube)
            for index in np.flatnonzero(outcome.proved):
                self._nodes[numbers[index]] = LEAF + self._substeps.bit_length() - 1
                del self._open[numbers[index]]
            if not self._open:
                break
            failed = np.flatnonzero(~outcome.proved)
            is_narrowed = self._open_share < NARROWED or len(failed) > RUNS
            if (
                options.falsify
                and is_narrowed
                and any(map(confirm, self.simulator.failing_from(boxes[failed].mean(axis=1))))
            ):
                return Decision("violated")
            if max(numbers).bit_length() > MOST_DEPTH or len(self._nodes) + 4 * len(failed) > MOST_NODES:
                return Decision("undecided", note="the initial region cannot be split any further")
            worst_first = failed[np.argsort(outcome.ends[failed], kind="stable")]
            count = min(MOST_PROBED, 1 + len(failed) // PROBED_ONE_IN)
            probed = worst_first[np.unique(np.linspace(0, 0.7 * (len(failed) - 1), count).astype(int))]
            if not self._refine(boxes[probed], outcome.of(probed)):
                self.note = self._why_stuck(outcome.of(worst_first[:1]))
                return Decision("undecided", note=self.note)
        return Decision("holds", certificate=self._certificate() if options.certify else None)

    def _step_before_an_end(self) -> int | None:
        """No splitting helps if a simulated run stops being finite, and the shortest steps do not prove its start."""
        if (start := self.simulator.first_to_end) is None:
            return None
        most = min(BLIND_SUBSTEPS[True], 1 << (MOST_SUBSTEPS // self.flow.steps).bit_length() - 1)
        for substeps in (max(most // 16, 1), most):
            if (alone := self._follow(np.array([[start, start]]), substeps)).proved[0]:
                return None
        return int(alone.ends[0])

    def _follow(self, boxes: Floats, substeps: int) -> Outcome:
        if self._followed + len(boxes) > self._budget:
            raise TimeoutError
        tasks = [boxes[span] for span in spans(len(boxes), PARTS_AT_ONCE)]
        done = list((self.spread if tasks[3:] else map)(partial(self._run, substeps), tasks))
        self._followed += len(boxes)
        tube = done[0].tube
        for each in done[1:]:
            tube = tube.joined(each.tube)
        proved, margins, errors, given_up = (np.concatenate([each[index] for each in done]) for index in range(4))
        return Outcome(proved, margins, errors, given_up, tube)

    def _refine(self, boxes: Floats, before: Outcome) -> bool:
        """Try each move on these failed parts, and make the best on all. Whether any gains."""
        free = np.flatnonzero((np.diff(np.array(self.flow.initial, dtype=float)) > 0).ravel())
        gains = np.zeros((len(free) + 1, 2))
        if len(free):
            after = self._follow(
                np.concatenate([half for state in free for half in halves(boxes, state)]), self._substeps
            )
            both = _gains(before.of(np.tile(np.arange(len(boxes)), 2 * len(free))), after)
            both = both.reshape(len(free), 2, len(boxes), 2)
            gains[:-1] = np.stack([both[..., 0].min(axis=1), both[..., 1].mean(axis=1)], axis=-1).mean(axis=1)
        scores = gains.sum(axis=1)
        may_shorten = self.flow.rates and 2 * self._substeps * self.flow.steps <= MOST_SUBSTEPS
        if may_shorten and (self._rounds >= self._next_shortening or scores.max() < WORTHWHILE):
            gains[-1] = _gains(before, self._follow(boxes, 2 * self._substeps)).mean(axis=0)
            gains[-1] /= self._price_of_shortening
            scores = gains.sum(axis=1)
            self._next_shortening = self._rounds + (1 if scores[-1] > scores.max() / 2 else 3)
        self._rounds += 1
        move = int(scores.argmax()) if scores.max() >= WORTHWHILE else self._blind_move(free, bool(may_shorten), before)
        if move is None:
            return False
        if move == len(free):
            self._substeps *= 2
            return True
        self._nodes |= dict.fromkeys(self._open, int(free[move]))
        split = ((node, halves(box, free[move])) for node, box in self._open.items())
        self._open = {2 * node + side: half for node, both in split for side, half in enumerate(both)}
        return True

    @property
    def _price_of_shortening(self) -> float:
        """In doublings of the work, of which halving the parts costs one. A large controller runs once a period."""
        assert self.flow.rates
        integration = PASSES_A_SUBSTEP * self._substeps * self.flow.rates.size
        return max(LEAST_PRICE, math.log2(1 + integration / (integration + self.flow.sample.size)))

    def _blind_move(self, free: NDArray[np.intp], may_shorten: bool, before: Outcome) -> int | None:
        """Where no one move gains, several may. That is hopeless if even a single state cannot be followed."""
        box = next(iter(self._open.values()))
        centre = box.mean(axis=0, keepdims=True).repeat(2, axis=0)[None]
        if len(free) and self._follow(centre, self._substeps).proved[0]:
            return int((np.diff(box, axis=0)[0, free] / np.diff(initial_box(self.flow), axis=0)[0, free]).argmax())
        return len(free) if may_shorten and self._substeps < BLIND_SUBSTEPS[before.is_lost(0)] else None

    def _why_stuck(self, worst: Outcome) -> str:
        step = int(worst.ends[0])
        self.lost_solution = worst.is_lost(0)
        if self.lost_solution:
            return _LOST.format(step)
        return f"at step {step}, the enclosure reaches a limit however finely it is computed"

    def _certificate(self) -> bytes:
        body, pending = bytearray(MAGIC), [1]
        while pending:
            body.append(self._nodes[node := pending.pop()])
            pending += [2 * node + 1, 2 * node] if body[-1] < LEAF else []
        return bytes(body)


@np.errstate(all="ignore")
def _gains(before: Outcome, after: Outcome) -> Floats:
    """[parts, 2]: the share of the missing margin that a move wins, and by how much it shrinks the errors."""
    rows, ends = np.arange(len(before.proved)), before.ends
    was, now = before.margins[rows, ends], after.margins[rows, ends]
    margin = np.where(was <= 0, np.nan_to_num(1 - now / was), after.ends > ends).clip(0, 1)
    margin = np.where(after.proved, 1, margin)
    shrunk = np.nan_to_num(before.errors - after.errors)[:, 1:].clip(-1, 1)
    return np.column_stack([MARGIN_WEIGHT * margin, shrunk.sum(axis=1) / np.maximum(ends, 1)])
