"""Confirms by validated integration that one path breaks the requirement."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from analyses.proofs.flows.flow import Flow
from analyses.proofs.flows.flowpipe import Flowpipe, Slice
from encoders.directed import outward

MOST_STEPS = 4096  # in all; a long horizon still gets `FEWEST_SUBSTEPS`
FEWEST_SUBSTEPS = 16


class Breach(NamedTuple):
    """What is certain to be false at this time, however the controller rounds."""

    requirement: Literal["safe", "reach", "at_end"]
    time: Fraction
    state: list[float]  # the middle of its enclosure


@np.errstate(all="ignore")
def find_breach(flow: Flow, path: Sequence[Fraction]) -> Breach | None:
    """Ever shorter steps are tried, until the path is known to fail or known not to."""
    pipe, substeps = Flowpipe(flow, "model"), 1
    while substeps <= max(MOST_STEPS // flow.steps, FEWEST_SUBSTEPS):
        breach, is_settled = _follow(pipe, path, substeps)
        if breach or is_settled:
            return breach
        substeps *= 4
    return None


def _follow(pipe: Flowpipe, path: Sequence[Fraction], substeps: int) -> tuple[Breach | None, bool]:
    flow, count = pipe.flow, len(pipe.flow.initial)
    ends = np.array(outward(path, path))
    noise = ends[:, count:].reshape(2, flow.steps, len(flow.noise))
    now, is_safe = pipe.start(*ends[:, None, :count]), True

    def breach(requirement: Literal["safe", "reach", "at_end"], during: Slice) -> tuple[Breach, bool]:
        return Breach(requirement, (during.start + during.end) / 2, during.states.centre[0, :count].tolist()), True

    for step in range(flow.steps + 1):
        for now in pipe.period(now, substeps, noise[:, step - 1]) if step else [now]:  # noqa: B020
            least, most = pipe.margins(flow.safe, now)[:, 0]
            if most < 0:
                return breach("safe", now)
            if np.isnan(now.states.radius).any():
                return None, False
            is_safe &= bool(least > 0)
        if flow.goal and not (there := pipe.margins(flow.goal, now)[:, 0])[1] < 0:
            return None, is_safe and there[0] > 0
    if flow.goal and not flow.for_ever:
        return breach("reach", now)
    least, most = pipe.margins(flow.at_end, now)[:, 0] if flow.at_end else (1, 1)
    return breach("at_end", now) if most < 0 else (None, is_safe and least > 0)
