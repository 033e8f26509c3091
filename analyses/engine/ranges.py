"""Guaranteed ranges of a network's outputs over the boxes of a query."""

from collections.abc import Sequence

import numpy as np

from analyses.engine.bounds import Bounder, neuron_bounds
from encoders.directed import outward
from encoders.evaluate import neuron_values
from encoders.network import Affine, Arithmetic, Floats, Network
from specs.query import Region

FEW_INPUTS = 16  # with more, halving the box gains little
FEW_REGIONS = 4
EFFORT = 2e11  # boxes times neurons times weights: about a second, and the same result on every machine
MOST_BOXES = 20_000
ROUNDS = 60


def output_ranges(network: Network, regions: Sequence[Region], arithmetic: Arithmetic) -> tuple[Floats, Floats]:
    """The lowest and highest value of each output; infinite where it may be undefined or overflow."""
    if network.has_trees:
        from analyses.engine.trees.ranges import narrowed_ranges

        ends = np.array([narrowed_ranges(network, region, arithmetic) for region in regions])
        return ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
    lower, upper = np.array([outward(region.lower, region.upper) for region in regions]).swapaxes(0, 1)
    reach = np.full(2 * len(network.outputs), np.inf)  # the negated lowest values, then the highest
    if len(regions) <= FEW_REGIONS:
        bounds = np.array([neuron_bounds(network, *box, arithmetic) for box in zip(lower, upper, strict=True)])
        reach = _reach(bounds[:, 0, network.outputs], bounds[:, 1, network.outputs]).max(axis=0)
    few_inputs = 0 < np.count_nonzero((upper > lower).any(axis=0)) <= FEW_INPUTS
    if few_inputs or len(regions) > FEW_REGIONS:
        weights = sum(layer.size * layer.weights.shape[2] for layer in network.layers if isinstance(layer, Affine))
        halvings = int(min(EFFORT / (network.size * weights + 1), MOST_BOXES) / 2 / ROUNDS) if few_inputs else 0
        reach = np.minimum(reach, _refined(network, arithmetic, lower, upper, halvings))
    return -reach[: len(network.outputs)], reach[len(network.outputs) :]


def _reach(lowest: Floats, highest: Floats) -> Floats:
    return np.hstack([-lowest, highest])


def _influence(network: Network, low: Floats, high: Floats) -> Floats:
    """How much the neurons move for a unit step of each input."""
    free = np.flatnonzero(high > low)
    points = np.tile(low / 2 + high / 2, (2, len(free), 1))
    points[:, range(len(free)), free] = low[free], high[free]
    influence = np.zeros(len(low))
    with np.errstate(all="ignore"):
        below, above = (neuron_values(network, side)[:, network.starts[0] :] for side in points)
        influence[free] = np.nan_to_num(np.abs(above - below).sum(axis=1) / (high - low)[free], nan=1.0, posinf=1.0)
    return np.maximum(influence, influence.max() / 100 or 1.0)  # symmetry or a flat centre can hide an input


def _refined(network: Network, arithmetic: Arithmetic, lower: Floats, upper: Floats, halvings: int) -> Floats:
    """Each round halves the boxes that reach furthest for some output, across the side that matters most."""
    bounder = Bounder(network, arithmetic)
    influence = _influence(network, lower.min(axis=0), upper.max(axis=0)) if halvings else np.ones(0)
    reach = _reach(*bounder.outputs(lower, upper))
    for _ in range(ROUNDS if halvings else 0):
        chosen = np.unique(np.argsort(-reach, axis=0)[: max(halvings // reach.shape[1], 1)].ravel()[:halvings])
        low, high = lower[chosen], upper[chosen]
        side = np.arange(len(influence)) == ((high - low) * influence).argmax(axis=1)[:, None]
        middle = np.clip(low / 2 + high / 2, low, high)
        halves = np.vstack([low, np.where(side, middle, low)]), np.vstack([np.where(side, middle, high), high])
        found = np.minimum(_reach(*bounder.outputs(*halves)), np.tile(reach[chosen], (2, 1)))
        lower, upper, reach = (
            np.vstack([np.delete(old, chosen, axis=0), new])
            for old, new in zip((lower, upper, reach), (*halves, found), strict=True)
        )
    return reach.max(axis=0)
