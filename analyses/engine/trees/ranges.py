"""Guaranteed ranges of the outputs of a network with tree ensembles."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from analyses.engine.decision import Options
from analyses.engine.trees.bounds import interval_bounds
from analyses.engine.trees.search import decide_trees
from encoders.directed import outward
from encoders.network import Arithmetic, Ensemble, Floats, Network
from specs.query import Query, Region, Row

HALVINGS = 12
EFFORT = 2e7  # nodes times subproblems, for all outputs: about a second, and the same result on every machine


def narrowed_ranges(network: Network, region: Region, arithmetic: Arithmetic) -> tuple[Floats, Floats]:
    """Each end of an output's interval moves inwards by bisection, as far as short proofs allow."""
    ends = np.array(interval_bounds(network, arithmetic, *outward(region.lower, region.upper)))[:, network.outputs]
    size = sum(len(layer.tree) for layer in network.layers if isinstance(layer, Ensemble))
    budget = int(EFFORT / size / ends.size / HALVINGS)
    options = Options(timeout=np.inf, budget=budget, arithmetic=arithmetic)
    for side, output in np.ndindex(ends.shape) if budget and np.isfinite(ends).all() else ():
        sign, inner = Fraction(1 - 2 * side), ends[1 - side, output]
        for _ in range(HALVINGS):
            middle = inner / 2 + ends[side, output] / 2
            beyond = Row(((network.input_count + output, sign),), sign * Fraction(middle))
            query = Query(network.input_count, len(network.outputs), (replace(region, cases=((beyond,),)),))
            if decide_trees(network, query, lambda _: True, options).status == "holds":
                ends[side, output] = middle
            else:
                inner = middle
    return ends[0], ends[1]
