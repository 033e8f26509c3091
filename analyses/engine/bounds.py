"""Sound bounds of neurons, outputs and functions, for those who need more than a verdict."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from analyses.engine.crew import Crew
from analyses.engine.kernels import native
from analyses.engine.kernels.layout import CURVE_TERMS, FEEDS_CURVE, LinesJob, RangeJob
from analyses.engine.packing import pack_network, roles
from analyses.engine.root import TUNING_STEPS, narrow_bounds
from analyses.engine.workspace import new_domain, new_work
from encoders.directed import outward
from encoders.functions import FUNCTIONS
from encoders.network import Arithmetic, Floats, Network

Line = tuple[float, float]  # slope, intercept

LIBRARY_ERROR = 2.0**-44


def neuron_bounds(
    network: Network,
    lower: Sequence[Fraction | float],
    upper: Sequence[Fraction | float],
    arithmetic: Arithmetic = "model",
    optimise: bool = True,
    crew: Crew | None = None,
) -> tuple[Floats, Floats]:
    """`low <= neuron <= high` [neurons] for all real inputs of a box, by CROWN and, with `optimise`, alpha-CROWN.

    They are infinite from the first layer that may be undefined or overflow.
    """
    if network.has_trees:
        from analyses.engine.trees.bounds import interval_bounds

        return interval_bounds(network, arithmetic, *outward(lower, upper))
    packed = pack_network(network, arithmetic)
    box = network.input_layer(arithmetic).bounds(*outward(lower, upper))
    role = roles(network, np.flatnonzero(box[0] < box[1]))
    role[network.outputs] |= FEEDS_CURVE
    domain = new_domain(packed, role, *box)
    with crew or Crew() as threads:
        bounded = narrow_bounds(packed, domain, threads)
        if optimise and bounded == packed.layer_count:
            narrow_bounds(packed, domain, threads, TUNING_STEPS)
    unknown = packed.start[max(bounded, 0)]
    domain.low[unknown:], domain.high[unknown:] = -np.inf, np.inf
    return domain.low, domain.high


class Bounder:
    """Bounds one network's outputs over many boxes, by CROWN."""

    def __init__(self, network: Network, arithmetic: Arithmetic = "model") -> None:
        self._network, self._input_layer = network, network.input_layer(arithmetic)
        self._arithmetic = arithmetic
        if not network.has_trees:
            packed = pack_network(network, arithmetic)
            domain = new_domain(packed, roles(network, network.inputs - 1))
            self._work = new_work(packed, domain, np.zeros(1, np.int64))

    def outputs(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """From the corners [box, input] to `low <= output <= high` [box, output]; infinite where there is no bound."""
        network = self._network
        if network.has_trees:
            each = [neuron_bounds(network, *box, self._arithmetic) for box in zip(lower, upper, strict=True)]
            ranges = np.reshape(each, (-1, 2, network.size))[:, :, network.outputs]
            return ranges[:, 0], ranges[:, 1]
        ends = self._input_layer.bounds(np.asarray(lower, float), np.asarray(upper, float))
        boxes = np.ascontiguousarray(np.stack(ends, axis=1)).reshape(-1, 2, network.input_count)
        ranges = np.empty((len(boxes), 2, len(network.outputs)))
        ranges[:, 0], ranges[:, 1] = -np.inf, np.inf
        outputs = np.ascontiguousarray(network.outputs, np.int64)
        native.run(RangeJob(self._work, len(boxes), len(outputs), outputs, boxes, ranges))
        return ranges[:, 0], ranges[:, 1]


def enclosing_lines(function: str, low: float, high: float) -> tuple[list[Line], list[Line]]:
    """Lines below and above a smooth function on [low, high]; none where it is undefined or overflows there."""
    lines = np.zeros(CURVE_TERMS)
    defined = native.run(LinesJob(list(FUNCTIONS).index(function), low, high, LIBRARY_ERROR, lines))
    if not defined or not np.isfinite(lines).all():
        return [], []
    pairs = [(slope, intercept) for slope, intercept in lines.reshape(-1, 2).tolist()]
    return list(dict.fromkeys(pairs[:3])), list(dict.fromkeys(pairs[3:]))
