"""Follows a batch of parts of the initial region through a loop, and judges the requirement on their enclosures."""

import math
import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analyses.proofs.flows.flow import Condition, Flow, Joined, Test, Timing, initial_box
from analyses.proofs.flows.integrate import integrate
from analyses.proofs.flows.linearise import image, linearise
from analyses.proofs.flows.stages import MOST_NEURONS, stages
from analyses.proofs.flows.zonotope import Zonotope
from encoders.directed import outward
from encoders.network import Arithmetic, Floats
from specs.errors import UnsupportedModel

MOST_ROWS = 64  # states, held values and disturbances
SYMBOLS_A_STATE = 12
PARTS_AT_ONCE = 64


class Slice(NamedTuple):
    """It holds the states and the time of every path, at one instant or from `start` until just before `end`."""

    start: Fraction
    end: Fraction
    states: Zonotope
    after_sample: bool = False  # `start` is then left to the sample's own slice


# Sees a step, its parts, their slices and their least margins. It says which parts to give up.
Watch = Callable[[int, NDArray[np.intp], list[Slice], Floats], NDArray[np.bool_]]


def why_unsupported(flow: Flow) -> str:
    """Nothing if it fits. Within these limits no sum has more than `MOST_TERMS` terms."""
    if (flow.rates or flow.sample).input_count > MOST_ROWS:
        return f"a flowpipe takes at most {MOST_ROWS - 1} states, commands and disturbances"
    if flow.sample.has_trees:
        return "a flowpipe takes no tree ensemble, so write the plant with `next`"
    conditions = (each.network for each in (flow.safe, flow.goal, flow.at_end) if each)
    for network in (flow.sample, flow.rates or flow.sample, *conditions):
        if (size := max([network.size, *(layer.operands.shape[-1] for layer in network.layers)])) > MOST_NEURONS:
            return f"a flowpipe takes at most {MOST_NEURONS:,} neurons, and this loop has {size:,}"
    return ""


class Flowpipe:
    """The deadline is by `time.time()`. Past it, `TimeoutError` is raised."""

    def __init__(self, flow: Flow, arithmetic: Arithmetic, deadline: float = math.inf) -> None:
        self.flow, self.deadline, self._count = flow, deadline, len(flow.initial) + 1
        if why := why_unsupported(flow):
            raise UnsupportedModel(why)
        self._sample, self._rates = stages(flow.sample, arithmetic), flow.rates and stages(flow.rates, arithmetic)
        self._stages = {each: stages(each.network, arithmetic) for each in (flow.safe, flow.goal, flow.at_end) if each}
        self.initial = initial_box(flow)
        self._noise = np.array(outward([low for low, _ in flow.noise], [high for _, high in flow.noise]))

    def start(self, low: Floats, high: Floats, step: int = 0) -> Slice:
        """From boxes [parts, states] at a sample."""
        now = step * self.flow.period
        clock = np.full((len(low), 1), float(now))  # a box has room for that rounding
        return Slice(now, now, Zonotope.box(np.hstack([low, clock]), np.hstack([high, clock])))

    def period(self, now: Slice, substeps: int, noise: Floats | None = None) -> Iterator[Slice]:
        """The tubes of one period, and last its end. `noise` [2, disturbances] takes the place of their ranges."""
        states, count, length = now.states, self._count, self.flow.period / substeps
        ends = (self._noise if noise is None else noise)[:, None].repeat(len(states.centre), axis=1)
        disturbances, kept = Zonotope.box(*ends), min(SYMBOLS_A_STATE * count, 512)
        read = states.above(disturbances, shared=False)
        sampled = image(self._sample, read)
        if self._rates:
            states, field = states.above(sampled, shared=True), None
            for step in range(substeps):
                tube, states, field = integrate(self._rates, states, disturbances, float(length), field)
                begin = now.end + step * length
                yield Slice(begin, begin + length, tube.rows(slice(count)), after_sample=not step)
                states = states.reduced(count, 2 * kept) if states.generators.shape[2] > 3 * kept else states
                self._check_time()
            sampled = states.rows(slice(count))
        self._check_time()
        yield Slice(now.end + self.flow.period, now.end + self.flow.period, sampled.reduced(count, kept))

    def _check_time(self) -> None:
        if time.time() > self.deadline:
            raise TimeoutError

    def margins(self, condition: Condition, during: Slice) -> Floats:
        """[2, parts]: the condition is true throughout if the first is above 0, and false if the second is below."""
        found = linearise(self._stages[condition], during.states)
        return _margins(condition.test, np.array([found.low, found.high]), during) + 0 * found.low[:, 0]

    def meets(self, condition: Condition, during: Slice) -> NDArray[np.bool_]:
        return np.asarray(self.margins(condition, during)[0] > 0)

    @np.errstate(all="ignore")
    def proves(self, boxes: Floats, substeps: int, watch: Watch | None = None) -> NDArray[np.bool_]:
        """For each box [parts, 2, states], whether every path from it meets the requirement."""
        flow, proved, parts = self.flow, np.zeros(len(boxes), bool), np.arange(len(boxes))
        slices = [self.start(boxes[:, 0], boxes[:, 1])]
        for step in range(flow.steps + 1):
            now, is_last = slices[-1], step == flow.steps
            margin = np.min([self.margins(flow.safe, each)[0] for each in slices], axis=0)
            done = self.meets(flow.goal, now) if flow.goal else np.full(len(parts), is_last and not flow.for_ever)
            if is_last and (last := flow.goal or flow.at_end):
                margin = np.minimum(margin, self.margins(last, now)[0])
            proved[parts[done & (margin > 0)]] = True
            going = ~done & (margin > 0)
            if watch:
                going &= ~watch(step, parts, slices, margin)
            if is_last or not going.any():
                break
            parts, slices = parts[going], list(self.period(now._replace(states=now.states.parts(going)), substeps))
        return proved


def _margins(test: Test, bounds: Floats, during: Slice) -> Floats:
    if isinstance(test, Timing):
        instants = (during.start, int(during.after_sample)), (during.end, -int(during.start < during.end))
        excesses = [(test.factor * instant - test.bound, test.factor * side) for instant, side in instants]
        met = [(excess or side) < 0 or (excess == side == 0 and not test.strict) for excess, side in excesses]
        return np.where([[all(met)], [any(met)]], np.inf, -np.inf) + np.zeros(bounds.shape[:2])
    if isinstance(test, Joined):
        parts = np.reshape([_margins(part, bounds, during) for part in test.parts], (-1, *bounds.shape[:2]))
        return parts.min(axis=0, initial=np.inf) if test.conjunction else parts.max(axis=0, initial=-np.inf)
    return bounds[..., test]
