"""The bounds of a flowpipe over time, to draw."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analyses.proofs.flows.certificate import halves
from analyses.proofs.flows.flow import Flow
from analyses.proofs.flows.flowpipe import PARTS_AT_ONCE, Flowpipe, Slice
from encoders.network import Arithmetic, Floats

SHOWN_SPANS = 128
WIDEST = 3  # times the range of the simulated runs


def spans_a_step(steps: int) -> int:
    """A power of two, so that the spans line up with the steps of integration."""
    return 1 << max(SHOWN_SPANS // steps, 1).bit_length() - 1


@dataclass
class Tube:
    """`ends` is [2, parts, spans, states]: the least values, and the greatest negated. Both are inf where no path is.

    A discrete plant has one span for each sample.
    """

    ends: Floats
    spans_a_step: int  # 0 for a discrete plant

    @staticmethod
    def empty(flow: Flow, parts: int) -> "Tube":
        each = spans_a_step(flow.steps) if flow.rates else 0
        return Tube(np.full((2, parts, each * flow.steps or flow.steps + 1, len(flow.initial)), np.inf), each)

    def add(self, step: int, parts: NDArray[np.intp], slices: list[Slice]) -> None:
        """The slices of the period that ends at `step`, the last of which is that sample."""
        each, tubes = self.spans_a_step, slices[:-1] if self.spans_a_step else slices
        for index, during in enumerate(tubes):
            first = (step - 1) * each + index * each // len(tubes) if each else step
            where = np.s_[:, parts, first : first + max(each // len(tubes), 1)]
            low, high = during.states.bounds
            self.ends[where] = np.minimum(self.ends[where], np.array([low, -high])[:, :, None, :-1])

    def hull(self, chosen: NDArray[np.bool_] | slice = slice(None)) -> "Tube":
        return Tube(self.ends[:, chosen].min(axis=1, keepdims=True, initial=np.inf), self.spans_a_step)

    def joined(self, other: "Tube | None") -> "Tube":
        return Tube(np.minimum(self.ends, other.ends), self.spans_a_step) if other else self

    @property
    def bounds(self) -> Floats:
        """Of a hull: [2, spans, states]."""
        return np.array([self.ends[0, 0], -self.ends[1, 0]])


@np.errstate(all="ignore")
def reachable(flow: Flow, arithmetic: Arithmetic, runs: Floats) -> Floats:
    """Bounds [2, spans, states] from a coarse grid on the initial region. They end where they grow far wider than the
    runs [runs, instants, states], and so say nothing."""
    pipe = Flowpipe(flow, arithmetic)
    boxes, free = pipe.initial[None], np.flatnonzero([low < high for low, high in flow.initial])
    for state in np.resize(free, PARTS_AT_ONCE.bit_length() - 1) if len(free) else ():
        boxes = np.concatenate(halves(boxes, state))
    tube, parts, slices = Tube.empty(flow, len(boxes)), np.arange(len(boxes)), [pipe.start(boxes[:, 0], boxes[:, 1])]
    widest = WIDEST * np.ptp(runs, axis=(0, 1)) + 1e-3 * np.ptp(runs)
    for step in range(flow.steps + 1):
        low, high = slices[-1].states.bounds
        if not ((high.max(axis=0) - low.min(axis=0))[:-1] <= widest).all():
            break
        tube.add(step, parts, slices)
        slices = list(pipe.period(slices[-1], max(tube.spans_a_step, 2)))
    return tube.hull().bounds
