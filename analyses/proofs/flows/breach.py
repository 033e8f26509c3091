"""Confirms by validated integration that one path breaks the requirement."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from analyses.proofs.flows.flow import Flow
from analyses.proofs.flows.flowpipe import Flowpipe, Slice
from encoders.directed import outward

MOST_STEPS, MOST_SUBSTEPS = 2**14, 2**12  # of one path, and of one period
SHORT_STEPS = 16  # a period: with so many, an enclosure that shorter steps do not shrink is given up


class Breach(NamedTuple):
    """What is certain to be false at this time, however the controller rounds."""

    requirement: Literal["safe", "reach", "at_end"]
    time: Fraction
    state: list[float]  # the middle of its enclosure


@np.errstate(all="ignore")
def find_breach(flow: Flow, path: Sequence[Fraction]) -> Breach | None:
    """Ever shorter steps are tried, until the path is known to fail or known not to."""
    pipe, substeps, before = Flowpipe(flow, "model"), 1, np.inf
    while substeps <= min(MOST_STEPS // flow.steps, MOST_SUBSTEPS):
        breach, doubt = _follow(pipe, path, substeps)
        if breach or doubt == 0 or (substeps >= SHORT_STEPS and doubt > before / 2):
            return breach
        substeps, before = 4 * substeps, doubt
    return None


def _follow(pipe: Flowpipe, path: Sequence[Fraction], substeps: int) -> tuple[Breach | None, float]:
    """Also the doubt that is left: 0 if the path is known not to fail, and else the size of its largest enclosure."""
    flow, count = pipe.flow, len(pipe.flow.initial)
    ends = np.array(outward(path, path))
    noise = ends[:, count:].reshape(2, flow.steps, len(flow.noise))
    now, is_safe, doubt = pipe.start(*ends[:, None, :count]), True, 0.0

    def breach(requirement: Literal["safe", "reach", "at_end"], during: Slice) -> tuple[Breach, float]:
        return Breach(requirement, (during.start + during.end) / 2, during.states.centre[0, :count].tolist()), 0

    for step in range(flow.steps + 1):
        for now in pipe.period(now, substeps, noise[:, step - 1]) if step else [now]:  # noqa: B020
            least, most = pipe.margins(flow.safe, now)[:, 0]
            if np.isnan(now.states.radius).any():
                return None, np.nan
            if most < 0:
                return breach("safe", now)
            is_safe, doubt = is_safe and bool(least > 0), max(doubt, now.states.radius.sum())
        if flow.goal and not (there := pipe.margins(flow.goal, now)[:, 0])[1] < 0:
            return None, 0 if is_safe and there[0] > 0 else doubt
    if flow.goal and not flow.for_ever:
        return breach("reach", now)
    least, most = pipe.margins(flow.at_end, now)[:, 0] if flow.at_end else (1, 1)
    return breach("at_end", now) if most < 0 else (None, 0 if is_safe and least > 0 else doubt)
